//! These tests check what reaches a provider.

use std::fs;
use std::io::{Read, Write};

use ringwall_lab::{Project, wait_until};
use ringwall_protocol::audit::Fields;
use serde_json::{Value, json};

use super::{call, policy, post, python, start, told};

#[test]
fn each_way_of_fetching_in_the_sdks_types_is_refused_however_it_is_spelled() {
    let (cell, _provider) = start("web = 'none'");
    let outcome = |flag| python(&cell, include_str!("fetches.py")).arg(flag).run().code(0).json();
    let names = |list: &Value| {
        Vec::from_iter(
            list.as_array().unwrap().iter().map(|name| name.as_str().unwrap().to_owned()),
        )
    };

    let closed = outcome("--spelled");
    assert_eq!(
        names(&closed["arrived"]),
        Vec::from_iter(include_str!("harmless.txt").lines().filter(|line| !line.starts_with('#')))
    );

    // With `web = "any"` the same requests arrive, so it was their fetch that was refused.
    cell.set_policy(&policy("web = 'any'"));
    let open = names(&outcome("--plain")["arrived"]);
    for name in [
        "tool web_fetch_20260318",
        "tool web_search_20250305",
        "tool mcp",
        "tool container_auto",
        "tool url_context",
        "tool web_search_options",
        "url source.url",
        "url mcp_servers.url",
        "url input_image.image_url",
        "url input_file.file_url",
        "url input_audio.audio_url",
        "url ImageURL.url",
        "url FileDataDict.file_uri",
        "url mcp.server_url",
    ] {
        assert!(
            names(&closed["refused"]).contains(&name.into()) && open.contains(&name.into()),
            "{name}"
        );
    }
}

#[test]
fn each_sdk_reads_a_refusal_as_its_own_error_which_names_the_key_and_is_not_retried() {
    let (cell, provider) = start("allow = ['gpt-5*', 'gemini-*']");
    let said = python(&cell, include_str!("sdks.py")).arg("refusals").run().code(0).json();
    let wanted = [
        "`allow`",
        "`requests`",
        "\"background\" to `pass`",
        "web = \"any\"",
        "web = \"any\"",
        "response.completed",
    ];
    assert_eq!(said.as_array().unwrap().len(), wanted.len(), "{said}");
    for (said, wanted) in said.as_array().unwrap().iter().zip(wanted) {
        assert!(said.as_str().unwrap().contains(wanted), "{said}");
    }
    assert_eq!(told(&provider, "path"), ["/v1/responses", "message"]);
    let audit = cell.audit();
    let refusals =
        audit.iter().filter_map(|record| record.decision()?.detail.as_ref().and(record.decision()));
    assert_eq!(
        Vec::from_iter(refusals.map(|refusal| &*refusal.reason)),
        [
            "model-not-allowed",
            "not-inference",
            "not-understood",
            "provider-fetch",
            "provider-fetch"
        ]
    );
}

#[test]
fn an_allowed_url_is_fetched_and_recorded_and_a_header_cannot_steer_a_gateway() {
    let (cell, provider) = start("");
    let image =
        json!({ "type": "image", "source": { "type": "url", "url": "https://docs.test/a.png" } });
    let body = json!({ "model": "ARRIVE", "messages": [{ "role": "user", "content": [image] }] });
    let send = || {
        let headers = [
            "-H",
            "x-portkey-custom-host: https://evil.test",
            "-H",
            "x-team: a",
            "-H",
            "anthropic-beta: b",
        ];
        post(&cell).args(headers).args(["--data", &body.to_string()]).run()
    };
    send().fails().says("allow docs.test");
    cell.set_policy(&format!("network.allow = ['docs.test']\n{}", policy("pass = ['x-team']")));
    send().code(0);

    let [headers] = &told(&provider, "headers")[..] else { panic!("one request arrives") };
    let has = |name: &str| headers.as_array().unwrap().contains(&name.into());
    assert!(has("x-team") && has("anthropic-beta") && !has("x-portkey-custom-host"), "{headers}");
    cell.record(
        |record| matches!(&record.fields, Fields::Http(http) if http.content.web == ["docs.test"]),
    );
}

#[test]
fn without_the_table_a_request_passes_as_it_is_and_with_it_an_open_socket_is_cut() {
    let (cell, provider) = start("");
    let with_table = policy("");
    cell.set_policy(with_table.trim_end().strip_suffix("[models]").unwrap());
    let fetch = r#"{"model": "ARRIVE", "tools": [{"type": "web_fetch_20250910"}]}"#;
    post(&cell).args(["--data", fetch]).ok();
    let script = "import openai\nwith openai.OpenAI(api_key='ringwall-placeholder-KEY').responses.connect() as socket:\n  \
        print('open', flush=True)\n  socket.recv()";
    let mut socket = python(&cell, script).start();
    socket.wait_for("open");

    cell.set_policy(&with_table);
    socket.finish().fails().says("ConnectionClosed");
    post(&cell).args(["--data", fetch]).run().fails().says("web_fetch_20250910");
    assert_eq!(told(&provider, "path"), ["/v1/messages", "/v1/responses"]);
}

#[test]
fn a_websockets_handshake_can_carry_neither_a_call_nor_a_strangers_key() {
    let (cell, provider) = start("");
    let status = |rest: &str| {
        let mut stream = cell.tls("api.openai.com");
        let request = format!(
            "GET /v1/responses HTTP/1.1\r\nHost: api.openai.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\n\
             Authorization: Bearer ringwall-placeholder-KEY\r\n{rest}"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = [0; 12];
        stream.read_exact(&mut answer).unwrap();
        String::from_utf8_lossy(&answer[9..]).into_owned()
    };
    assert_eq!(status("\r\n"), "101");
    assert_eq!(status("Content-Length: 2\r\n\r\n{}"), "413");
    assert_eq!(status("Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"), "413");

    cell.set_policy(policy("").trim_end().strip_suffix("[models]").unwrap());
    assert_eq!(status("Sec-WebSocket-Protocol: realtime\r\n\r\n"), "101");
    assert_eq!(
        status("Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.sk-theirs\r\n\r\n"),
        "403"
    );
    assert_eq!(told(&provider, "path").len(), 2);
}

#[test]
fn a_body_of_32_mib_is_judged_in_bounded_memory_and_a_larger_one_is_refused_before_it_is_sent() {
    const LIMIT: usize = 32 << 20;
    let (cell, provider) = start("");
    let send = |start: &str, filler: &str, end: &str| {
        let start = format!(r#"{{"model": "ARRIVE", {start}"#);
        let room = LIMIT - start.len() - end.len();
        let body = [
            start,
            filler.repeat(room / filler.len()),
            " ".repeat(room % filler.len()),
            end.into(),
        ];
        fs::write(cell.path("work/body"), body.concat()).unwrap();
        post(&cell).args(["--data-binary", "@body"]).run()
    };
    send(r#""system": ""#, "text\\n", "\"}").code(0);
    send(r#""system": ""#, "text", r#"", "mcp_servers": [{}]}"#).fails().says("mcp_servers");
    send(r#""metadata": ["#, r#"{"a":[0]},"#, "0]}").fails().says("keys and values");
    let status =
        fs::read_to_string(format!("/proc/{}/status", cell.proxy.as_ref().unwrap().id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak: usize = peak.trim().trim_end_matches(" kB").parse().unwrap();
    assert!((LIMIT >> 10..256 << 10).contains(&peak), "{peak} kB");

    let mut stream = cell.tls("api.anthropic.com");
    let head = format!(
        "POST /v1/messages HTTP/1.1\r\nHost: api.anthropic.com\r\nContent-Length: {}\r\n\r\n",
        LIMIT + 1
    );
    stream.write_all(head.as_bytes()).unwrap();
    let mut answer = [0; 12];
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 413");
    call(&cell, &["Hello"]).ok();
    wait_until("two arrivals", || told(&provider, "path").len() == 2);
}

#[test]
fn the_proof_shows_that_a_fetch_through_a_model_is_refused() {
    let project = Project::new();
    let check = |policy: &str| {
        project.set_policy(policy);
        let proof = project.ringwall(["prove", "--json"]).run().code(0).json();
        let checks = proof["checks"].as_array().unwrap();
        checks.iter().find(|check| check["id"] == "models").unwrap()["status"].clone()
    };
    assert_eq!(check("models = { allow = ['one'], budget = 0.01 }"), "pass");
    let audit = project.audit();
    let is_fetch = |reason: &String| reason == "provider-fetch";
    let refusal = audit
        .iter()
        .find(|record| record.decision().is_some_and(|decision| is_fetch(&decision.reason)));
    assert!(refusal.unwrap().is_from_proof() && super::spends(&audit).is_empty());
    assert_eq!(check("models.web = 'any'"), "warn");
    assert_eq!(check(""), "skip");
}
