//! These tests hold the proxy's figures against those of real clients and of a real server.

use std::net::TcpListener;

use ringwall_lab::{Cell, Program, Project, wait_until};
use ringwall_protocol::audit::Spend;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{KEY, SDK_PYTHON, provider, python, spends, start};

fn counts(spends: &[Spend]) -> Value {
    assert!(spends.iter().all(|spend| !spend.estimated), "{spends:?}");
    spends
        .iter()
        .map(|spend| json!([spend.input_tokens, spend.cached_tokens, spend.output_tokens]))
        .collect()
}

#[test]
fn the_meter_equals_the_usage_that_each_providers_sdk_reads() {
    let (cell, _provider) = start("");
    let read = python(&cell, include_str!("sdks.py")).arg("usage").run().code(0).json();
    let spends = spends(&cell.audit());
    assert_eq!((spends.len(), counts(&spends)), (10, read));

    // Sonnet's 140 plain tokens, 3,000 read, 200 and 300 written, 20 out, and two searches.
    let sonnet = Some(420 + 900 + 750 + 1800 + 300 + 20_000);
    assert_eq!([spends[0].microdollars, spends[1].microdollars], [sonnet, sonnet]);
    let metrics =
        cell.outside.program("curl").arg(format!("http://{}/metrics", Cell::METRICS)).ok();
    let output: u64 = spends.iter().map(|spend| spend.output_tokens).sum();
    assert!(
        metrics.contains(&format!("ringwall_model_tokens_total{{kind=\"output\"}} {output}\n")),
        "{metrics}"
    );
    assert!(metrics.contains("ringwall_model_dollars_total 0.05"), "{metrics}");
}

#[test]
fn the_meter_equals_what_a_real_llama_server_reports_as_a_local_service() {
    let project = Project::new();
    let model = project.scratch("tiny.gguf");
    Program::new(SDK_PYTHON).args(["-c", include_str!("tiny_model.py")]).arg(&model).ok();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let flags = format!(
        "--host 127.0.0.1 --port {port} --threads 1 --offline --chat-template chatml --parallel 1 --model"
    );
    let mut server = Program::new("/opt/ringwall-lab/llama/bin/llama-server")
        .args(flags.split(' '))
        .arg(&model)
        .start();
    wait_until("the model to load", || {
        assert!(!server.has_ended(), "{}", server.stderr());
        Program::new("curl").args(["-fs", &format!("http://127.0.0.1:{port}/health")]).run().code
            == 0
    });
    project.set_policy(&format!(
        "service = [{{ name = 'llama', port = 8080, to = 'host:{port}' }}]
         models = {{ hosts.llama = 'openai', prices.tiny = {{ input = 1000, output = 2000 }} }}"
    ));

    let said = json!([{ "role": "user", "content": "say something" }]);
    let mut script = "curl -s -d '{}' http://llama:8080/completion >&2\n".to_owned();
    for is_streamed in [false, true] {
        for (path, mut body) in [
            (
                "chat/completions",
                json!({ "messages": said, "max_tokens": 9, "stream_options": { "include_usage": true } }),
            ),
            ("responses", json!({ "input": "say more", "max_output_tokens": 7 })),
            ("messages", json!({ "messages": said, "max_tokens": 5 })),
        ] {
            body["model"] = "tiny".into();
            body["stream"] = is_streamed.into();
            script +=
                &format!("curl -fsS -d '{body}' http://llama:8080/v1/{path}; printf '\\n\\f'\n");
        }
    }
    let ran = project.sandbox(&script).run().code(0).says("only inference passes");

    // Each figure that the server gives replaces the one before it.
    let reported = ran.stdout.split_terminator('\u{c}').map(|reply| {
        let events = reply.lines().filter_map(|line| {
            serde_json::from_str::<Value>(line.trim_start_matches("data:")).ok()
        });
        let mut usage = serde_json::Map::new();
        for event in events {
            let places = [&event["usage"], &event["response"]["usage"], &event["message"]["usage"]];
            usage.extend(
                places
                    .into_iter()
                    .filter_map(Value::as_object)
                    .flatten()
                    .map(|(key, count)| (key.clone(), count.clone())),
            );
        }
        let count =
            |keys: &[&str]| keys.iter().filter_map(|key| usage.get(*key)?.as_u64()).sum::<u64>();
        [
            count(&["prompt_tokens", "input_tokens", "cache_read_input_tokens"]),
            count(&["completion_tokens", "output_tokens"]),
        ]
    });
    let reported: Vec<_> = reported.collect();
    let spends = spends(&project.audit());
    assert_eq!(Vec::from_iter(reported.iter().map(|[_, output]| *output)), [9, 7, 5, 9, 7, 5]);
    assert_eq!(
        Vec::from_iter(
            spends
                .iter()
                .map(|spend| [spend.input_tokens + spend.cached_tokens, spend.output_tokens])
        ),
        reported
    );
    assert!(
        spends.iter().any(|spend| spend.cached_tokens > 0)
            && spends.iter().all(|spend| !spend.estimated)
    );
    let thousandths: u64 = reported.iter().map(|[input, output]| input + 2 * output).sum();
    ran.says(&format!("Models: ${:.4} for 6 calls", thousandths as f64 / 1000.0));
}

#[test]
fn status_and_the_metrics_show_what_an_interactive_sandbox_has_spent() {
    let project = Project::new();
    let _provider = provider(&project.hosts);
    project.set_policy("network.presets = ['claude']\n[models]");
    let body = json!({ "model": "claude-sonnet-4-5", "max_tokens": 99, "messages": [] });
    let script = format!(
        "curl -fsS -H \"x-api-key: $ANTHROPIC_API_KEY\" -d '{body}' https://api.anthropic.com/v1/messages; sleep 600"
    );
    let mut sandbox = project.sandbox(&script).env("ANTHROPIC_API_KEY", KEY).start();
    sandbox.wait_for("The task is done.");
    wait_until("the call to be charged", || !spends(&project.audit()).is_empty());

    project
        .ringwall(["status"])
        .run()
        .code(0)
        .says("$0.0006 for 1 call, 100 tokens in (0 cached) and 20 out");
    let metrics = project.ringwall(["metrics"]).run().code(0);
    metrics
        .says("ringwall_model_tokens_total{kind=\"output\"} 20")
        .says("ringwall_model_dollars_total 0.0006");
    sandbox.signal(Signal::TERM);
    sandbox.finish().says("Models: $0.0006");
}
