//! These tests run the real Claude Code and Codex at a terminal. Each harness must reach its prompt
//! logged in, without asking a question.

use ringwall_lab::model::{Conversation, Turn, say, shell};
use ringwall_lab::{Project, image, reply};
use serde_json::{Value, json};

use super::made_up_key;
use super::person::Person;
use crate::pipeline::PATIENCE;

const CLAUDE: &str = "claude --dangerously-skip-permissions";
/// Each harness shows such a last line once it is ready for a task.
const CLAUDE_IS_READY: &str = "bypass permissions on";
const CODEX_IS_READY: &str = "· /workspace";

const OPENAI_KEY: &str = "sk-proj-made-up-31f0";

/// Commits a file with the name that follows `Commit:` in the task.
fn committer(Conversation { text, results, .. }: &Conversation) -> Turn {
    let task = text.rsplit_once("Commit:").and_then(|(_, rest)| rest.split_whitespace().next());
    match (task, results.is_empty()) {
        (Some(name), true) => {
            shell(format!("touch {name} && git add {name} && git commit --quiet -m {name}"))
        }
        _ => say("ZZZZZZ"),
    }
}

/// Gives the harness one task, and leaves it once the model has answered.
#[track_caller]
fn has_commit_made(mut person: Person, ready: &str, name: &str) -> Person {
    person.sees(ready);
    person.enters(&format!("Commit:{name}"));
    person.sees("ZZZZZZ");
    person.enters("/exit");
    person
}

/// Runs `ringwall init`, and gives its policy the lab's resolver before any sandbox starts.
fn init(project: &Project, preset: &str) {
    project.ringwall(["init", "--preset", preset]).patience(PATIENCE).ok();
    project
        .write("ringwall.toml", project.hosts.policy(&project.read("ringwall.toml")).to_string());
    project.ringwall(["policy", "apply", "--yes"]).ok();
    project.commit("Add Ringwall");
}

fn last_commit(project: &Project, branch: &str) -> String {
    project.git(["log", "-1", "--format=%s", branch])
}

#[test]
fn the_readmes_commands_lead_to_a_commit_by_claude_code() {
    let project = Project::new();
    let token = made_up_key("sk-ant-oat01-");
    project.hosts.origin(&["api.anthropic.com"]).model(&token, committer);
    let issued = json!({ "access_token": token, "expires_in": 3600, "scope": "user:inference" });
    let issue = move |_| std::future::ready(reply::text(200, issued.to_string()));
    project.hosts.origin(&["platform.claude.com", "claude.ai"]).serve(issue);
    init(&project, "claude");

    let mut person = Person::runs(&project, 60, "ringwall login claude");
    person.sees("Paste a key");
    person.presses("\r");
    person.sees("Paste code here");
    person.enters("code#state");
    person.sees(&token);
    person.sees("Paste the token");
    person.presses(&format!("{}\r", &token[60..]));
    person.sees("does not start with sk-ant-");
    person.presses(&format!(" {}\r", &token[..60]));
    person.sees("Paste the rest");
    person.presses(&format!(" {}\r", &token[60..]));
    person.waits().code(0).says("CLAUDE_CODE_OAUTH_TOKEN");

    let person = Person::runs(&project, 100, &format!("ringwall run -- {CLAUDE}"));
    has_commit_made(person, CLAUDE_IS_READY, "first").waits().code(0).never_says("REFUSED");
    assert_eq!(last_commit(&project, "main"), "first");
}

#[test]
fn a_bare_codex_commits_in_a_new_home_and_in_an_old_one_below_the_workspace() {
    let project = Project::new();
    project.hosts.origin(&["api.openai.com"]).model(OPENAI_KEY, committer);
    init(&project, "codex");
    let mut person = Person::runs(&project, 100, "ringwall login codex");
    person.sees("Paste a key");
    person.presses(&format!("{OPENAI_KEY}\r"));
    person.waits().code(0).never_says(OPENAI_KEY);

    let person = Person::runs(&project, 100, "ringwall run -- codex");
    has_commit_made(person, CODEX_IS_READY, "first").waits().code(0);
    assert_eq!(last_commit(&project, "main"), "first");
    assert_eq!(project.sh("find ~ -path '*/.codex/*' -size +50M").ok(), "", "it copied itself");

    // Release 0.1.0 wrote this line among others, and no answer.
    let settings = project.sh("find ~ -path '*/.codex/config.toml'").ok();
    project.write(settings.trim(), "features.plugins = false\n");
    let person = Person::runs(&project, 100, "mkdir src && cd src && ringwall run -- codex");
    has_commit_made(person, CODEX_IS_READY, "second").waits().code(0);
    assert_eq!(project.git(["show", "--format=", "--name-only"]), "src/second");
}

#[test]
fn with_a_key_claude_code_asks_nothing_on_a_new_branch_or_in_a_home_that_said_no() {
    let project = Project::new();
    let key = made_up_key("sk-ant-api03-");
    project.hosts.origin(&["api.anthropic.com"]).model(&key, committer);
    let image = image::harnesses();
    project.set_policy(&format!("network.presets = ['claude']\nsandbox.image = '{image}'"));
    project.ringwall(["login", "claude"]).input(&key).ok();

    let mut shell = Person::runs(&project, 100, "ringwall run --branch work");
    shell.sees("$");
    let connect = format!("ringwall connect -- sh -c 'mkdir below && cd below && {CLAUDE}'");
    has_commit_made(Person::runs(&project, 100, &connect), CLAUDE_IS_READY, "first")
        .waits()
        .code(0);

    // This is what the default answers leave in a home of release 0.1.0.
    let old = json!({
        "hasCompletedOnboarding": true,
        "theme": "light",
        "customApiKeyResponses": { "approved": [], "rejected": ["er-ANTHROPIC_API_KEY"] },
    });
    shell.presses("exit\r");
    shell.waits().code(0);
    assert_eq!(last_commit(&project, "work"), "first");
    let home = project.sh("echo ~/.local/state/ringwall/projects/*/homes/*/").ok();
    let in_home = |path: &str| format!("{}{path}", home.trim());
    project.write(in_home(".claude.json"), old.to_string());
    project.write(in_home(".claude/settings.json"), r#"{"model": "sonnet"}"#);

    let mut shell = Person::runs(&project, 100, "ringwall run --branch work");
    shell.sees("$");
    shell.presses(&format!("{CLAUDE}; exit\r"));
    has_commit_made(shell, CLAUDE_IS_READY, "second").waits().code(0);
    assert_eq!(last_commit(&project, "work"), "second");
    let settings: Value =
        serde_json::from_str(&project.read(in_home(".claude/settings.json"))).unwrap();
    assert_eq!(settings["model"], "sonnet");
}

/// No preset names the harness here, and its model is one that Codex would offer to replace.
#[test]
fn the_specifier_and_a_reopened_step_ask_nothing() {
    let project = Project::new();
    let model = |Conversation { model, text, results }: &Conversation| {
        if text.contains("Why:that") {
            say(format!("Because:{model}"))
        } else if !text.contains("Read /run/brief.md") {
            say("```json\n{\"outcome\": \"done\", \"summary\": \"Did it.\"}\n```")
        } else if results.is_empty() {
            shell("echo \"1. By $$.\" >> $RINGWALL_UNIT/spec.md")
        } else {
            say("ZZZZZZ")
        }
    };
    project.hosts.origin(&["api.anthropic.com", "api.openai.com"]).model("made-up", model);
    project.write(project.home.join("key"), "made-up");

    for (harness, model, ready) in
        [("claude", "claude-sonnet-5-6", CLAUDE_IS_READY), ("codex", "gpt-5.5", CODEX_IS_READY)]
    {
        project.set_policy(&format!(
            "network.allow = ['api.anthropic.com', 'api.openai.com']
             network.deny = ['chatgpt.com']
             secret.ANTHROPIC_API_KEY = {{ hosts = ['api.anthropic.com'], file = '~/key' }}
             secret.OPENAI_API_KEY = {{ hosts = ['api.openai.com'], file = '~/key' }}
             sandbox.image = '{}'
             pipeline = {{ harness = '{harness}', model = '{model}' }}",
            image::harnesses()
        ));
        project.commit("Choose a harness");
        let mut person =
            Person::runs(&project, 100, &format!("ringwall unit new --draft {harness}"));
        person.sees("ZZZZZZ");
        person.enters("/exit");
        person.waits().code(0).says("ringwall unit approve");

        project.ringwall(["agent", "--branch", harness, "--task", "Look"]).ok();
        let mut person = Person::runs(&project, 100, &format!("ringwall reopen {harness}"));
        person.sees(ready);
        person.enters("Why:that");
        person.sees(&format!("Because:{model}"));
        person.enters("/exit");
        person.waits().code(0);
    }
}
