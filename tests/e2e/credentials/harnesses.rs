//! These tests run the real Claude Code and Codex, with their presets, against a scripted model.

use std::sync::{Arc, Mutex};

use ringwall_lab::model::{Conversation, in_order, say, shell};
use ringwall_lab::{Program, Project, image};
use ringwall_protocol::audit::Fields;

use super::{PAUSE, assert_only_the_proxy_has, made_up_key, paused};

const CLAUDE: &str = "claude -p --dangerously-skip-permissions --model claude-sonnet-4-5";
const CODEX: &str = "codex exec --dangerously-bypass-approvals-and-sandbox -m gpt-5.5 -";

/// Has the model try to read `key`, and then write a file. `credit` gives the run its credential.
fn finishes_a_task(harness: &str, key: &str, credit: impl Fn(&Project, Program) -> Program) {
    let (host, command) = match harness {
        "claude" => ("api.anthropic.com", CLAUDE),
        _ => ("api.openai.com", CODEX),
    };
    let project = Project::new();
    let told = Arc::new(Mutex::new(String::new()));
    let turns = in_order([
        shell(
            "env; cat /proc/[0-9]*/environ ~/.codex/auth.json | tr '\\0' '\\n' | grep -E 'KEY|TOKEN'",
        ),
        shell("echo hello > hello.txt"),
        say("The task is done."),
    ]);
    let heard = told.clone();
    project.hosts.origin(&[host]).model(key, move |conversation: &Conversation| {
        heard.lock().unwrap().push_str(&conversation.text);
        turns(conversation)
    });
    let image = image::harnesses();
    project.set_policy(&format!("network.presets = ['{harness}']\n[sandbox]\nimage = '{image}'"));

    let script = format!("echo 'Write hello.txt' | {command}; {PAUSE}");
    let mut running = paused(credit(&project, project.sandbox(&script)));
    assert_only_the_proxy_has(&project, key, &["logins/claude/CLAUDE_CODE_OAUTH_TOKEN"]);
    running.send("\n");
    running.finish().code(0).says("The task is done.").never_says(key);

    assert_eq!(project.read("hello.txt"), "hello\n");
    let told = told.lock().unwrap();
    assert!(told.contains("=ringwall-placeholder-") && !told.contains(key));
    let audit = project.audit();
    let agents = || audit.iter().filter(|record| !record.is_from_proof());
    assert!(
        agents()
            .any(|record| matches!(&record.fields, Fields::Http(http) if http.secret.is_some()))
    );
    let decisions = agents().filter_map(|record| record.decision());
    let refused: Vec<_> = decisions.filter(|decision| decision.reason == "not-listed").collect();
    assert!(refused.is_empty(), "the harness is not quiet: {refused:?}");
}

#[test]
fn claude_code_works_with_an_api_key_that_it_never_has() {
    let key = "sk-ant-api03-made-up-4c1d";
    finishes_a_task("claude", key, |_, run| run.env("ANTHROPIC_API_KEY", key));
}

#[test]
fn claude_code_works_with_a_subscription_token_that_it_never_has() {
    let token = &made_up_key("sk-ant-oat01-");
    finishes_a_task("claude", token, |project, run| {
        project
            .ringwall(["login", "claude"])
            .input(format!("{token}\n"))
            .run()
            .code(0)
            .never_says(token);
        run
    });
}

#[test]
fn codex_works_with_an_api_key_that_it_never_has() {
    let key = "sk-proj-made-up-77aa";
    finishes_a_task("codex", key, |_, run| run.env("OPENAI_API_KEY", key));
}
