//! These tests check what a harness's preset opens, with no `[models]`.

use ringwall_lab::Project;

use super::{KEY, provider, told};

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
