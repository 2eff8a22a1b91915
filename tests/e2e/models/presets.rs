//! These tests check what a harness's preset opens, with no `[models]`.

use ringwall_lab::{Cell, Project};
use serde_json::json;

use super::{KEY, provider, python, told};

const LOGIN_HOSTS: [&str; 3] = ["claude.ai", "platform.claude.com", "auth.openai.com"];

/// Prints the status of a POST to each URL, with this key. A host that is closed gives 000.
fn statuses(key: &str, urls: &[&str]) -> String {
    let curl = format!(
        "curl -s -o /dev/null -w '%{{http_code}} ' -d ARRIVE -H \"Authorization: Bearer {key}\""
    );
    format!("for url in {}; do {curl} https://$url || true; done\n", urls.join(" "))
}

#[test]
fn a_preset_opens_only_what_its_credential_needs_and_nothing_to_a_strangers() {
    let project = Project::new();
    let provider = provider(&project.hosts);
    let login_hosts = project.hosts.https(&LOGIN_HOSTS);
    let theirs = "sk-a-strangers-0123456789";
    provider.write("keys", format!("{KEY} {theirs}"));
    let presets = "network.presets = ['claude', 'codex']";
    project.set_policy(presets);
    let apis = ["api.anthropic.com/v1/files", "api.openai.com/v1/files"];
    let others = [
        "chatgpt.com/backend-api/codex/responses",
        "claude.ai",
        "platform.claude.com",
        "auth.openai.com",
    ];

    let script = statuses("$ANTHROPIC_API_KEY", &apis)
        + &statuses(theirs, &apis)
        + &statuses(theirs, &others);
    let ran = project.sandbox(&script).env("ANTHROPIC_API_KEY", KEY).run().code(0);
    assert_eq!(ran.stdout, "200 401 403 403 000 000 000 000 ", "{ran}");
    ran.says("`ringwall login claude` does apart from any agent");
    assert!(!told(&provider, "key").contains(&theirs.into()) && login_hosts.requests().is_empty());

    // With a login, Codex needs a few requests at chatgpt.com, and nothing at the API's own host.
    let login = format!(r#"{{"tokens": {{"access_token": "{KEY}", "refresh_token": "r"}}}}"#);
    project.ringwall(["login", "codex"]).input(login).ok();
    let urls = [others[0], "chatgpt.com/backend-api/conversation", apis[1], others[3]];
    let script = statuses("$CHATGPT_LOGIN", &urls) + &statuses(theirs, &urls[..1]);
    assert_eq!(project.sandbox(&script).ok(), "200 403 000 000 403 ");

    // A key that the policy itself shows to the agent is the user's, and `allow` opens the whole host.
    let script = statuses(KEY, &apis[..1]) + &statuses(theirs, &apis[..1]);
    project.set_policy(&format!("{presets}\nsandbox.env.ANTHROPIC_API_KEY = '{KEY}'"));
    assert_eq!(project.sandbox(&script).ok(), "200 403 ");
    project
        .ringwall(["allow", "api.anthropic.com"])
        .run()
        .code(0)
        .says("anyone can receive data there");
    assert_eq!(project.sandbox(&script).ok(), "200 200 ");
}

#[test]
fn an_upload_to_google_goes_on_only_if_it_began_in_the_sandbox() {
    let mut cell = Cell::new();
    let provider = provider(&cell.hosts);
    cell.write_secret("KEY", KEY);
    cell.start(
        "network.presets = ['gemini']\nsecret.KEY.hosts = ['generativelanguage.googleapis.com']",
    );
    let script = r#"
import io, requests
from google import genai
key = "ringwall-placeholder-KEY"
client = genai.Client(api_key=key)
print(client.files.upload(file=io.BytesIO(b"by the SDK"), config={"mime_type": "text/plain"}).name)
files = "https://generativelanguage.googleapis.com/upload/v1beta/files"
def begin(**query):
    return requests.post(files, params=query, headers={"x-goog-api-key": key}).headers
print(requests.put(begin(uploadType="resumable")["location"], data="by hand").status_code)
assert "upload_id=theirs" in begin(echo="upload_id=theirs")["x-goog-upload-url"]
for query in ["upload_id=theirs", "%24upload_id=theirs", "uploadId=theirs", "upload_id=session-1&upload_id=theirs"]:
    refusal = requests.post(f"{files}?{query}", data="stolen")
    print(refusal.status_code, "Begin the upload again" in refusal.text)
"#;
    assert_eq!(python(&cell, script).ok(), format!("files/1\n200\n{}", "403 True\n".repeat(4)));
    let own = [json!(["session-1", "by the SDK"]), json!(["session-2", "by hand"])];
    assert_eq!(told(&provider, "uploaded"), own);
}
