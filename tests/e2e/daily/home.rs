//! These tests follow the user's own files into sandboxes.

use std::sync::{Arc, Mutex};

use ringwall_lab::model::{Conversation, Turn, in_order, say};
use ringwall_lab::{Program, Project, Terminal, image};
use serde_json::json;

use super::{agents_container, project, set_user_settings};
use crate::pipeline::{PATIENCE, add_units, set_agent};

const PLANTED: &str = "planted-3f9a1c77";

#[test]
fn claude_code_has_the_users_instruction_and_mcp_server_and_no_planted_credential() {
    let project =
        project(&format!("network.presets = ['claude']\nsandbox.image = '{}'", image::harnesses()));
    let told = Arc::new(Mutex::new(String::new()));
    let (heard, turns) =
        (told.clone(), in_order([Turn::Tool("mcp__own__greet".into()), say("Done.")]));
    project.hosts.origin(&["api.anthropic.com"]).model(
        "made-up",
        move |conversation: &Conversation| {
            heard.lock().unwrap().push_str(&conversation.text);
            turns(conversation)
        },
    );
    let server = project.home.join("bin/server.py");
    let own = json!({ "command": "python3", "args": [server], "env": { "OWN_TOKEN": PLANTED } });
    let state = json!({ "primaryApiKey": PLANTED, "mcpServers": { "own": own } });
    let settings = json!({ "env": { "HTTPS_PROXY": "http://proxy.test", "DEPLOY_KEY": PLANTED } });
    for (path, text) in [
        (".claude/CLAUDE.md", "Answer in limericks."),
        (".claude/commands/greet.md", "Greet with the tool."),
        (".claude/settings.json", &settings.to_string()),
        (".claude/.credentials.json", PLANTED),
        (".claude/projects/app/1.jsonl", PLANTED),
        (".claude.json", &state.to_string()),
        (".ssh/id_ed25519", PLANTED),
        ("bin/server.py", include_str!("mcp_server.py")),
    ] {
        project.write(project.home.join(path), text);
    }
    project.sh("ln -s ~/.ssh/id_ed25519 ~/.claude/commands/key.md").ok();
    set_user_settings(&project, "home.files = ['~/.claude', '~/bin']");

    let script = "claude -p --dangerously-skip-permissions /greet < /dev/null
        echo changed > ~/.claude/commands/greet.md; echo paused; read -r _";
    let mut running =
        project.sandbox(script).env("ANTHROPIC_API_KEY", "made-up").interactive().start();
    running.wait_for("paused");
    let agent = agents_container(&project).inspect();
    let files_with = |text: &str| {
        let places = "tmp var/tmp dev/shm run home workspace etc ringwall proc/[0-9]*/environ proc/[0-9]*/cmdline";
        let search =
            format!("cd /proc/{}/root && grep -rlF -e '{text}' {places}", agent["State"]["Pid"]);
        Program::new("sh").args(["-c", &search]).run().stdout
    };
    assert_eq!(files_with(PLANTED), "", "a credential is in the sandbox");
    assert!(files_with("limericks").contains(".claude/CLAUDE.md"), "the search can find it");
    running.send("\n");
    let ran = running.finish().code(0).never_says(PLANTED);
    ran.says("[secret.OWN_TOKEN]").says("not copied: ~/.claude/commands/key.md");

    let told = told.lock().unwrap();
    for text in [
        "Answer in limericks.",
        "Greet with the tool.",
        "hello from the user's server",
        "Do not retry it",
        "- api.anthropic.com",
    ] {
        assert!(told.contains(text), "the model was not told {text:?}");
    }
    assert_eq!(
        project.read(project.home.join(".claude/commands/greet.md")),
        "Greet with the tool."
    );
}

#[test]
fn an_author_has_the_users_files_and_no_reviewer_gate_or_setup_does() {
    let project = Project::new();
    project.write(project.home.join(".bashrc"), "mine");
    set_user_settings(&project, "home.files = ['~/.bashrc']");
    let policy = "pipeline.steps = ['implement', 'gates', 'review']
        sandbox = { setup = 'test ! -e ~/.bashrc', setup_inputs = ['ringwall.toml'] }
        gates.bare = 'test ! -e ~/.bashrc'";
    let script = "case $RINGWALL_ROLE in
        implementer) put answer $(cat ~/.bashrc) ;;
        *) [ ! -e ~/.bashrc ] || end '\"findings\": [{\"blocking\": true, \"summary\": \"The reviewer has the file.\"}]' ;;
        esac
        end";
    set_agent(&project, policy, script);
    add_units(&project, &["answer"]);
    project.ringwall(["work", "1"]).patience(PATIENCE).ok();
    assert_eq!(project.git(["show", "feature-0001-answer:answer"]), "mine");
}

#[test]
fn the_first_run_at_a_terminal_offers_the_files_once_and_a_listed_store_stops_the_start() {
    let project = project("");
    project.write(project.home.join(".claude/CLAUDE.md"), "Be brief.\n");
    let line = "run --branch work -- head -n 1 /home/agent/.claude/CLAUDE.md";
    let mut first = Terminal::start(&project, line);
    first.shows("Copy ~/.claude into each sandbox?");
    first.types("y\r");
    first.shows("Be brief.");
    assert_eq!(first.ends(), Some(0));
    assert_eq!(Terminal::start(&project, line).ends(), Some(0));

    project.write(project.home.join(".aws/config"), PLANTED);
    set_user_settings(&project, "home.files = ['~/.aws']");
    project.sandbox("true").run().code(125).says("~/.aws is refused");
}
