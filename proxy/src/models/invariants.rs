//! States what must hold for any body of a call to a model, and for any reply. The first byte of an
//! input chooses the API.

use std::sync::LazyLock;
use std::time::Duration;

use ringwall_policy::Policy;
use serde_json::Value;

use super::{Asked, Inference, ReplyReader, Stage, Usage, judge};

const PATHS: [&str; 4] =
    ["/v1/messages", "/v1/responses", "/v1/chat/completions", "/v1beta/models/m:generateContent"];

/// By the providers' SDKs, what is under these keys is the client's own data, or only cites a page.
const INERT: [&str; 52] = [
    "acknowledgedsafetychecks",
    "action",
    "actions",
    "annotations",
    "arguments",
    "audio",
    "audiometadata",
    "cachecontrol",
    "caller",
    "chattemplatekwargs",
    "citations",
    "clientmetadata",
    "codeexecutionresult",
    "compaction",
    "computeruse",
    "configs",
    "contextmanagement",
    "diagnostics",
    "executablecode",
    "format",
    "functioncall",
    "functiondeclarations",
    "generationconfig",
    "inputexamples",
    "inputschema",
    "internalchatmessagemetadatapassthrough",
    "labels",
    "logitbias",
    "logprobs",
    "metadata",
    "operation",
    "outputconfig",
    "outputformat",
    "outputschema",
    "parameters",
    "promptcachebreakpoint",
    "promptcacheoptions",
    "reasoning",
    "reasoningdetails",
    "remove",
    "response",
    "responseformat",
    "safeguards",
    "safetysettings",
    "streamoptions",
    "text",
    "thinking",
    "toolcalls",
    "toolchoice",
    "toolconfig",
    "transformations",
    "usage",
];

/// A tool of one of these types, or under one of these keys, uses the web or is hosted.
const FETCHERS: [&str; 9] = [
    "web_fetch",
    "web_search_2",
    "web_search_preview",
    "mcp_toolset",
    "code_interpreter",
    "mcpservers",
    "urlcontext",
    "googlesearch",
    "websearchoptions",
];

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    Policy::parse("version = 1\nmodels = { web = 'none', allow = ['m*'] }").expect("a valid policy")
});

/// What is forwarded means what was judged. A body that passes is read by another parser too, which
/// keeps the last of two equal keys. Written anew from that, it must be judged the same. And a reader
/// that ignores case and underscores must find in it no fetch, and no other model.
pub fn call(input: &[u8]) {
    let Some((route, body)) = split(input) else { return };
    let models = POLICY.models.as_ref().expect("the table");
    let Ok(asked) = judge(&POLICY, models, &route, body) else { return };
    let value: Value = serde_json::from_slice(body).expect("JSON to any parser");
    let again =
        judge(&POLICY, models, &route, value.to_string().as_bytes()).expect("the same verdict");
    assert_eq!(
        (&again.model, &again.tiers, again.is_streamed),
        (&asked.model, &asked.tiers, asked.is_streamed)
    );
    assert!(asked.web.is_empty());
    for (key, field) in value.as_object().expect("an object") {
        let model = field.as_str().map(|model| model.strip_prefix("models/").unwrap_or(model));
        assert!(lenient(key) != "model" || model.is_none() || model == asked.model.as_deref());
    }
    assert_no_fetch(&value, "");
}

/// A reply is charged the same however its bytes are split, and no text in it is free.
pub fn reply(input: &[u8]) {
    let Some((route, body)) = split(input) else { return };
    let most = Usage { input: 100, output: 1000, ..Usage::default() };
    let charge = |size: usize, has_ended: bool| {
        let mut reader = ReplyReader::new(route.api);
        reader.set_stage(Stage::Running);
        body.chunks(size).for_each(|chunk| reader.bytes(chunk));
        has_ended.then(|| reader.end());
        reader.charge(&Asked::default(), most, Duration::ZERO)
    };
    for has_ended in [false, true] {
        let (usage, is_estimate) = charge(usize::MAX, has_ended);
        assert_eq!(
            charge(usize::from(input[0]) / PATHS.len() + 1, has_ended),
            (usage, is_estimate)
        );
        assert!(!is_estimate || usage.all_input() > 0);
    }
}

fn split(input: &[u8]) -> Option<(Inference, &[u8])> {
    let (&choice, body) = input.split_first()?;
    Some((Inference::at(PATHS[usize::from(choice) % PATHS.len()])?, body))
}

fn lenient(key: &str) -> String {
    key.to_uppercase().to_lowercase().replace(['_', '-'], "")
}

/// `around` is the type of the object that holds `value`.
fn assert_no_fetch(value: &Value, around: &str) {
    for member in value.as_array().into_iter().flatten() {
        assert_no_fetch(member, around);
    }
    let Some(fields) = value.as_object() else { return };
    let kind = value["type"].as_str().unwrap_or(around);
    let is_empty = |field: &Value| field.is_null() || field.as_array().is_some_and(Vec::is_empty);
    for (key, field) in fields.iter().filter(|(_, field)| !is_empty(field)) {
        let key = lenient(key);
        let text = field.as_str().unwrap_or_default();
        let is_tool = |name: &str| {
            FETCHERS.iter().any(|start| name.starts_with(start)) && !name.contains("result")
        };
        assert!(!(field.is_object() || field.is_array()) || !is_tool(&key), "{key}");
        assert!(
            key != "type" || !is_tool(text) || !around.is_empty() && value.get("name").is_none(),
            "{text}"
        );
        let is_cited = kind.ends_with("result")
            || ["text", "refusal", "content"].iter().any(|end| kind.ends_with(end));
        let is_address = ["url", "uri"].iter().any(|end| key.ends_with(end));
        assert!(!is_address || is_cited || !text.contains("://"), "{key}: {text}");
        if !INERT.contains(&key.as_str()) && (key != "input" || !kind.ends_with("tool_use")) {
            assert_no_fetch(field, kind);
        }
    }
}
