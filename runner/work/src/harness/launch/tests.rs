use super::super::tests::agent;
use super::*;

fn launch(project: &str) -> Launch {
    agent(project, "").unwrap().unattended(Some(1.5))
}

#[test]
fn claude_gets_its_model_tools_and_budget() {
    let role = "harness = 'claude', model = 'opus', tools = ['Bash', 'Read']";
    assert_eq!(
        launch(&format!("role.reviewer = {{ {role} }}")).command.join(" "),
        "claude -p --output-format stream-json --verbose --max-budget-usd 1.5000 \
             --tools Bash,Read --model opus --dangerously-skip-permissions"
    );
}

#[test]
fn codex_uses_a_key_where_there_is_one_and_its_login_otherwise() {
    let line = |more: &str| launch(&format!("pipeline.harness = 'codex'\n{more}")).command;
    let keyed = line("secret.OPENAI_API_KEY.hosts = ['api.openai.com']");
    assert!(keyed.contains(&r#"model_providers.ringwall.env_key="OPENAI_API_KEY""#.into()));
    assert_eq!(keyed.last().unwrap(), "-");
    assert!(!line("").join(" ").contains("model_provider"));
}

#[test]
fn opencode_reaches_another_provider_with_a_placeholder() {
    let launch = launch(
        "harness.router = { base = 'opencode', url = 'https://r.test/v1', key = 'KEY' }
             secret.KEY.hosts = ['r.test']
             role.reviewer = { model = 'qwen/coder', tools = ['read'] }",
    );
    assert!(launch.command.join(" ").ends_with("--model ringwall/qwen/coder"));
    let config: Value = serde_json::from_str(&launch.env["OPENCODE_CONFIG_CONTENT"]).unwrap();
    assert_eq!(
        config["provider"]["ringwall"]["options"],
        json!({ "baseURL": "https://r.test/v1", "apiKey": "ringwall-placeholder-KEY" })
    );
    assert_eq!(config["permission"].to_string(), r#"{"*":"deny","read":"allow"}"#);
}

#[test]
fn gemini_is_told_how_to_log_in_and_which_tools_are_denied() {
    let launch = launch(
        "role.reviewer = { harness = 'gemini', deny_tools = ['web_fetch'] }
             secret.GEMINI_API_KEY.hosts = ['g.test']",
    );
    assert!(launch.home_files[0].1.contains("gemini-api-key"));
    let policy: toml_edit::DocumentMut = launch.home_files[1].1.parse().unwrap();
    assert_eq!(policy["rule"][0]["toolName"].as_str(), Some("web_fetch"));
}

#[test]
fn a_plain_command_is_run_as_written() {
    let agent = agent("harness.mine.command = ['my-agent', '--yes']", "").unwrap();
    assert_eq!(agent.unattended(None).command, ["my-agent", "--yes"]);
    assert_eq!(agent.reopening("id"), None);
}
