use std::time::Duration;

use ringwall_policy::{Api, Policy};
use serde_json::{Value, json};

use super::grammar::{ANTHROPIC, CHAT, GEMINI, Meaning, RESPONSES};
use super::*;

const MESSAGES: &str = "/v1/messages";
const RESPONSE: &str = "/v1/responses";
const COMPLETIONS: &str = "/v1/chat/completions";
const GENERATE: &str = "/v1beta/models/m:generateContent";

fn policy(models: &str) -> Policy {
    Policy::parse(&format!(
        "version = 1
         network.allow = ['docs.test', '*.docs.test', 'one.test', 'api.test', 'part.test', '*.part.test']
         network.deny = ['up.part.test']
         network.rule = [{{ host = 'some.test', requests = ['GET /public/**'] }}]
         secret.KEY.hosts = ['api.test']
         service = [{{ name = 'local', port = 80, to = 'host:80', requests = ['GET /**'] }}]
         [models]\n{models}"
    ))
    .unwrap()
}

fn judged(models: &str, path: &str, body: &str) -> Result<Asked, ModelRefusal> {
    let policy = policy(models);
    judge(&policy, policy.models.as_ref().unwrap(), &Inference::at(path).unwrap(), body.as_bytes())
}

/// Returns the code of the refusal, or `passes`.
fn verdict(models: &str, path: &str, body: impl ToString) -> &'static str {
    judged(models, path, &body.to_string()).map_or_else(|refusal| refusal.code(), |_| "passes")
}

fn with_tool(tool: Value) -> Value {
    json!({ "model": "m", "tools": [tool] })
}

fn with_image(url: &str) -> Value {
    json!({ "model": "m", "input": [{ "content": [{ "type": "input_image", "image_url": url }] }] })
}

#[test]
fn each_shape_that_a_grammar_names_is_defined() {
    for grammar in [&ANTHROPIC, &RESPONSES, &CHAT, &GEMINI] {
        let meanings =
            grammar.shapes().values().flatten().flat_map(|variant| variant.fields.values());
        for meaning in meanings {
            if let Meaning::Shape(name) = meaning {
                assert!(grammar.shapes().contains_key(name), "{name}");
            }
        }
    }
}

#[test]
fn each_web_tool_passes_from_the_least_value_of_web_that_permits_it() {
    let search = |more: Value| with_tool(json!({ "type": "web_search", "filters": more }));
    let fetch = |domains: Value| {
        with_tool(json!({ "type": "web_fetch_20250910", "allowed_domains": domains }))
    };
    let offline = json!({ "type": "web_search", "external_web_access": false });
    for (path, body, least) in [
        (MESSAGES, with_tool(json!({ "type": "bash_20990101", "name": "bash" })), "none"),
        (MESSAGES, with_tool(json!({ "type": "web_search_20250305" })), "search"),
        (MESSAGES, with_tool(json!({ "type": "web_search_20990101" })), "any"),
        (MESSAGES, fetch(json!(["docs.test"])), "search"),
        (MESSAGES, fetch(json!(["docs.test", "one.test"])), "any"),
        (MESSAGES, fetch(json!(["part.test"])), "any"),
        (MESSAGES, fetch(json!([])), "any"),
        (RESPONSE, with_tool(offline.clone()), "search"),
        (
            RESPONSE,
            with_tool(json!({ "type": "web_search", "external_web_access": "false" })),
            "any",
        ),
        (RESPONSE, json!({ "model": "m", "tools": [offline, { "type": "web_search" }] }), "any"),
        (RESPONSE, search(json!({ "allowed_domains": ["docs.test"] })), "search"),
        (RESPONSE, search(json!([{ "allowed_domains": ["docs.test"] }, {}])), "never"),
        (
            RESPONSE,
            with_tool(json!({ "type": "shell", "environment": { "type": "container_auto" } })),
            "any",
        ),
        (COMPLETIONS, json!({ "model": "m:online" }), "any"),
        (GENERATE, json!({ "tools": [{ "google_search": {} }] }), "search"),
        (GENERATE, json!({ "tools": { "url_context": {} } }), "any"),
    ] {
        let passes = |web: &&str| verdict(&format!("web = '{web}'"), path, &body) == "passes";
        assert_eq!(
            ["none", "search", "any"].into_iter().find(passes).unwrap_or("never"),
            least,
            "{body}"
        );
    }
}

#[test]
fn a_url_passes_only_if_the_agent_could_get_it_itself() {
    for url in [
        "https://one.test/a?b",
        "https://one.test",
        "https://some.test/public/a",
        "data:image/png;base64,AA==",
    ] {
        assert_eq!(verdict("", RESPONSE, with_image(url)), "passes", "{url}");
    }
    for url in [
        "https://evil.test/",
        "https://one.test@evil.test/",
        "https://one.test:x@evil.test/",
        "https://evil.test\\@one.test/",
        "https://evil.test#@one.test/",
        "https://one.test:8443/",
        "http://one.test/",
        "//evil.test/",
        " https://evil.test/",
        "https://some.test/private",
        "https://some.test/public/../private",
        "https://api.test/?access_token=theirs",
        "http://local/",
        "file:///etc/passwd",
        "data:,https://evil.test/",
    ] {
        assert_eq!(verdict("", RESPONSE, with_image(url)), "provider-fetch", "{url}");
    }
    assert_eq!(
        verdict("web = 'none'", RESPONSE, with_image("https://one.test/")),
        "provider-fetch"
    );
}

#[test]
fn a_body_that_two_parsers_could_read_differently_is_refused() {
    assert_eq!(
        verdict("", MESSAGES, r#"{"model":"m","tools":[{"type":"cust\u006fm"}]}"#),
        "passes"
    );
    for (path, body) in [
        (MESSAGES, r#"{"model":"m","tools":[{"type":"custom","type":"web_fetch_20250910"}]}"#),
        (MESSAGES, r#"{"model":"m","tools":[{"type":"web_fetch_20250910"}],"tools":null}"#),
        (MESSAGES, r#"{"model":"m","tools":[{"\u0074ype":"custom"}]}"#),
        (MESSAGES, r#"{"model":"m","tools":[{"Type":"web_fetch_20250910"}]}"#),
        (MESSAGES, r#"{"model":"m","tools":[{"type":["web_fetch_20250910"]}]}"#),
        (MESSAGES, r#"{"model":"m","tools":["web_fetch_20250910"]}"#),
        (MESSAGES, r#"{"model":"m","tools":[{"type":"bash_*"}]}"#),
        (MESSAGES, r#"{"model":"m","messages":[{"content":[{"type":"text","TYPE":"image"}]}]}"#),
        (
            MESSAGES,
            r#"{"model":"m","messages":[{"content":[{"type":"text","link":"evil.test"}]}]}"#,
        ),
        (MESSAGES, r#"{"model":"m"}{"model":"m"}"#),
        (MESSAGES, r#"{"model":"m",/**/"max_tokens":1}"#),
        (MESSAGES, "\u{feff}{\"model\":\"m\"}"),
        (MESSAGES, r#"[{"model":"m"}]"#),
        (MESSAGES, r#"{"max_tokens":1}"#),
        (COMPLETIONS, r#"{"model":"m","n":"100"}"#),
        (GENERATE, r#"{"systemInstruction":null,"system_instruction":{}}"#),
        (GENERATE, r#"{"model":"models/other"}"#),
        (COMPLETIONS, r#"{"model":"m,other"}"#),
        (GENERATE, &json!({ "request": (["a", "b", "c", "d"].map(|tier| json!({ "serviceTier": tier }))) }).to_string()),
        (MESSAGES, &format!(r#"{{"model":"m","metadata":{}}}"#, "[".repeat(200))),
    ] {
        assert_eq!(verdict("", path, body), "not-understood", "{body}");
    }
}

#[test]
fn what_is_unknown_is_refused_with_the_name_that_would_let_it_pass() {
    let history = |key: &str, value: Value| json!({ "model": "m", "messages": [{ "content": "", key: value }] });
    assert_eq!(verdict("", MESSAGES, history("new_label", json!("plain words"))), "passes");
    for (name, body) in [
        ("new_setting", json!({ "model": "m", "new_setting": true })),
        ("new_tool_20990101", with_tool(json!({ "type": "new_tool_20990101" }))),
        ("new_part", history("new_part", json!({ "a": 1 }))),
        ("google_search", history("google_search", json!({}))),
    ] {
        let refusal = judged("web = 'any'", MESSAGES, &body.to_string()).unwrap_err().to_string();
        assert!(refusal.contains(&format!("add \"{name}\" to `pass`")), "{refusal}");
        assert_eq!(verdict(&format!("pass = ['{name}']"), MESSAGES, body), "passes");
    }
    let known = json!({ "model": "m", "mcp_servers": [{}] });
    assert_eq!(verdict("pass = ['mcp_servers']", MESSAGES, known), "provider-fetch");
}

#[test]
fn allow_binds_a_model_in_the_body_or_in_the_path() {
    let allow = "allow = ['m', 'x-*']";
    assert_eq!(verdict(allow, MESSAGES, json!({ "model": "x-1" })), "passes");
    assert_eq!(verdict(allow, GENERATE, "{}"), "passes");
    assert_eq!(verdict(allow, MESSAGES, json!({ "model": "y" })), "model-not-allowed");
    for path in [
        "/v1/models/%79:generateContent",
        "/openai/deployments/y/chat/completions",
        "/engines/y/chat/completions",
    ] {
        assert_eq!(verdict(allow, path, json!({ "model": "m" })), "model-not-allowed");
    }
}

#[test]
fn only_inference_and_look_ups_have_a_route() {
    let policy = policy("requests = ['POST /v1/embeddings']");
    let route = |line: &str| {
        let [host, method, path] = line.split(' ').collect::<Vec<_>>()[..] else { panic!() };
        let is_upgrade = method == "WS";
        let method = if is_upgrade { "GET" } else { method };
        match ModelRoute::of(
            policy.models.as_ref().unwrap(),
            &host.parse().unwrap(),
            method,
            path,
            is_upgrade,
        ) {
            Ok(ModelRoute::Call(_)) => "call",
            Ok(ModelRoute::Socket(_)) => "socket",
            Ok(ModelRoute::Lookup) => "lookup",
            Ok(ModelRoute::Unread) => "unread",
            Err(_) => "refused",
        }
    };
    for (line, expected) in [
        ("api.anthropic.com POST /v1/messages?beta=true", "call"),
        ("api.anthropic.com POST /v1/%6dessages", "call"),
        ("api.anthropic.com GET /v1/models", "lookup"),
        ("api.anthropic.com POST /v1/messages/batches", "refused"),
        ("api.anthropic.com POST /v1/files/v1/messages", "refused"),
        ("api.anthropic.com POST /v1/files?/v1/messages", "refused"),
        ("api.anthropic.com WS /v1/models", "refused"),
        ("api.openai.com WS /v1/responses", "socket"),
        ("api.openai.com WS /v1/respons%65s", "refused"),
        ("api.openai.com GET /v1/responses", "refused"),
        ("api.openai.com WS /v1/realtime", "refused"),
        ("api.openai.com POST /v1/embeddings", "unread"),
        (
            "generativelanguage.googleapis.com POST /v1beta/models/m:generateContent?fields=candidates",
            "refused",
        ),
        ("gateway.test POST /team/openai/v1/chat/completions", "call"),
        ("gateway.test POST /v1/files/../chat/completions", "refused"),
        ("gateway.test POST /v1/files;/chat/completions", "refused"),
        ("gateway.test GET /v1/models", "lookup"),
        ("gateway.test POST /v1/models", "refused"),
    ] {
        assert_eq!(route(line), expected, "{line}");
    }
}

#[test]
fn a_price_is_found_under_each_usual_name_and_money_is_rounded_up() {
    let cost = |models: &str, request: Value, usage: Usage| {
        let asked = judged(models, MESSAGES, &request.to_string()).unwrap();
        Tariff::of(policy(models).models.as_ref().unwrap(), &asked).map(|tariff| tariff.cost(usage))
    };
    let named = |model| json!({ "model": model });
    let usage =
        Usage { input: 1, cached: 10, written: 100, written_long: 1000, output: 2, searches: 1 };
    for model in ["claude-sonnet-4-5", "claude-sonnet-4-5-20250929", "anthropic/claude-sonnet-4.5"]
    {
        assert_eq!(cost("", named(model), usage), Ok(3 + 3 + 375 + 6000 + 30 + 10_000), "{model}");
    }
    let long = Usage { input: 300_000, ..Usage::default() };
    assert_eq!(cost("", named("gpt-5.5-2026-04-23"), long), Ok(3_000_000));
    assert_eq!(cost("", named("gpt-5.5-dearer"), long), Err("gpt-5.5-dearer".into()));
    let fast = |model| json!({ "model": model, "speed": "fast" });
    assert_eq!(cost("", fast("claude-opus-5-6"), long), Ok(2_400_000));
    assert_eq!(cost("", fast("claude-sonnet-4-5"), long), Err("claude-sonnet-4-5 (fast)".into()));
    let own = "prices.mine = { input = 0.001, output = 0 }";
    assert_eq!(cost(own, named("mine"), usage), Ok(2 + 10_000));
}

#[test]
fn a_reply_with_no_whole_usage_is_charged_no_less_than_it_can_have_used() {
    let most = Usage { input: 500, output: 10_000, ..Usage::default() };
    let start = json!({ "type": "message_start", "message": { "usage": { "input_tokens": 70, "output_tokens": 1 } } });
    let text = json!({ "type": "content_block_delta", "delta": { "text": "x".repeat(40) } });
    let end = json!({ "type": "message_delta", "usage": { "output_tokens": 12 } });
    let charge = |events: &[&Value], is_streamed: bool, has_ended: bool| {
        let asked =
            judged("", MESSAGES, &json!({ "model": "m", "stream": is_streamed }).to_string())
                .unwrap();
        let mut reader = ReplyReader::new(Api::Anthropic);
        reader.set_stage(Stage::Running);
        events.iter().for_each(|event| reader.bytes(format!("data: {event}\n\n").as_bytes()));
        has_ended.then(|| reader.end());
        let (usage, is_estimate) = reader.charge(&asked, most, Duration::from_secs(2));
        (usage.input, usage.output, is_estimate)
    };
    assert_eq!(charge(&[&start, &text, &end], true, true), (70, 12, false));
    assert_eq!(charge(&[&start, &text], true, false), (70, 1 + 40 + 600, true));
    assert_eq!(charge(&[&start, &text], true, true), (70, 1 + 40 + 600, true));
    assert_eq!(charge(&[&text], true, true), (500, 40 + 600, true));
    assert_eq!(charge(&[], true, false), (500, 600, true));
    assert_eq!(charge(&[], false, false), (500, 10_000, true));

    let eight = judged("", COMPLETIONS, r#"{"model": "m", "stream": true, "n": 8}"#).unwrap();
    let (usage, _) = ReplyReader::new(Api::OpenAi).charge(&eight, most, Duration::from_secs(2));
    assert_eq!(usage.output, 8 * 600);
}

#[test]
fn each_reference_to_what_the_provider_has_stored_counts_as_input() {
    let input = |items: Value| {
        let asked = judged("", RESPONSE, &json!({ "model": "m", "input": items }).to_string());
        asked.unwrap().most(Billing::Tokens, 100_000, false).input / 100_000
    };
    assert_eq!(input(json!([{ "type": "message", "id": "a", "content": "Hello" }])), 0);
    assert_eq!(input(json!([{ "type": "item_reference", "id": "a" }, { "id": "b" }])), 2);
}
