use std::fs;
use std::os::unix::fs::symlink;

use ringwall_base::state::ProjectState;
use serde_json::Value;
use tempfile::TempDir;

use super::*;

/// Every planted credential has this in it.
const PLANTED: &str = "planted7";

struct Homes(TempDir);

impl Homes {
    fn with(files: &[(&str, &str)]) -> Homes {
        let homes = Homes(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| homes.write(path, text));
        homes
    }

    fn users(&self, path: &str) -> PathBuf {
        self.0.path().join("user").join(path)
    }

    fn agents(&self, path: &str) -> PathBuf {
        self.0.path().join("agent").join(path)
    }

    /// A text that starts with an arrow makes a link.
    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.users(path).parent().unwrap()).unwrap();
        match text.strip_prefix("-> ") {
            Some(target) => symlink(self.users(target), self.users(path)).unwrap(),
            None => fs::write(self.users(path), text).unwrap(),
        }
    }

    fn find(&self, entries: &[&str]) -> Result<HomeFiles> {
        let entries: Vec<_> = entries.iter().map(ToString::to_string).collect();
        let home = self.0.path().join("user");
        HomeFiles::find(&home, &self.users("app"), &entries, &[self.users("tokens/deploy")])
    }

    fn copy(&self, entries: &[&str], policy: &str) -> Findings {
        let policy = Policy::parse(&format!("version = 1\n{policy}")).unwrap();
        let state = ProjectState::at(&self.0.path().join("state"));
        let mut mirror = Mirror::lasting(&state, &self.agents("")).unwrap();
        let findings = self.find(entries).unwrap().copy(&mut mirror, &policy, &[]);
        mirror.finish().unwrap();
        findings
    }

    /// Lists the agent's files, none of which may have a planted credential.
    fn copied(&self) -> String {
        let walk = walkdir::WalkDir::new(self.agents("")).sort_by_file_name().into_iter().flatten();
        let names = walk.filter(|entry| !entry.file_type().is_dir()).map(|entry| {
            let text = fs::read_to_string(entry.path()).unwrap();
            assert!(!text.contains(PLANTED), "{text}");
            entry.path().strip_prefix(self.agents("")).unwrap().display().to_string()
        });
        names.collect::<Vec<_>>().join(" ")
    }

    fn settings(&self, path: &str) -> Value {
        settings::parse(path, &fs::read(self.agents(path)).unwrap()).unwrap()
    }
}

#[test]
fn only_known_parts_of_a_harnesss_folder_are_copied_whichever_link_leads_there() {
    let files = [
        ("CLAUDE.md", "Be brief."),
        ("commands/fix.md", "Fix it."),
        ("settings.json", r#"{"model": "opus", "env": {"A_TOKEN": "planted7"}}"#),
        (".credentials.json", PLANTED),
        ("history.jsonl", PLANTED),
        ("projects/app/1.jsonl", PLANTED),
        ("skills/deploy/.env", PLANTED),
        ("plugins/data/token", PLANTED),
        ("plugins/marketplaces/own/.git/config", PLANTED),
    ];
    let homes = Homes::with(&[(".claude", "-> dotfiles/claude")]);
    files.iter().for_each(|(path, text)| homes.write(&format!("dotfiles/claude/{path}"), text));
    homes.copy(&["~/.claude/", "dotfiles"], "");
    let expected = [".claude", "dotfiles/claude"]
        .map(|top| format!("{top}/CLAUDE.md {top}/commands/fix.md {top}/settings.json"));
    assert_eq!(homes.copied(), expected.join(" "));
    assert_eq!(homes.settings(".claude/settings.json"), json!({ "model": "opus", "env": {} }));
}

#[test]
fn stores_of_credentials_and_links_that_lead_outside_the_list_are_refused() {
    let homes = Homes::with(&[
        (".ssh/config", PLANTED),
        (".config/gh/hosts.yml", PLANTED),
        (".config/gh/config.yml", "editor: vi"),
        (".codex/auth.json", "-> notes/login"),
        (".codex/sessions/1", PLANTED),
        ("tokens/deploy", PLANTED),
        ("private", PLANTED),
        ("notes/login", PLANTED),
        ("notes/own", "mine"),
        ("notes/same", "-> notes/own"),
        ("notes/out", "-> private"),
        ("notes/keys", "-> .ssh"),
        ("notes/loop", "-> notes"),
        ("notes/broken", "-> nothing"),
    ]);
    for entry in [
        "~/.ssh",
        "~/.ssh/config",
        "~/.codex/sessions",
        "~/tokens/deploy",
        "~/notes/out",
        "~",
        "/etc",
        "~/../x",
    ] {
        assert!(homes.find(&[entry]).is_err(), "{entry}");
    }
    let entries = ["~/notes", "$HOME/.config", "~/tokens", "~/absent"];
    homes.copy(&entries, "");
    assert_eq!(homes.copied(), ".config/gh/config.yml notes/own notes/same");
    let selection = homes.find(&entries).unwrap().selection;
    assert_eq!((selection.refused.len(), selection.missing.len()), (7, 1), "{selection:?}");
}

#[test]
fn a_key_in_settings_is_left_out_and_the_secret_that_would_replace_it_is_named() {
    let homes = Homes::with(&[(".claude/CLAUDE.md", "")]);
    let long = "planted7a1b2c3d4e5f6a7b8c9d0e1f2";
    let state = json!({
        "primaryApiKey": PLANTED,
        "oauthAccount": { "emailAddress": PLANTED },
        "mcpServers": {
            "own": {
                "command": homes.users("bin/server"),
                "args": ["--api-key", PLANTED, "--port", "80", "postgres://me:planted7@db/", long, "--token=planted7x"],
                "env": { "GITHUB_PAT": PLANTED, "DB_PASSWORD_PROD": PLANTED, "https_proxy": PLANTED, "WORKSPACE_ID": long, "MAX_TOKENS": "9", "B_KEY": "${B_KEY}" },
            },
            "docs": { "url": format!("https://mcp.test/{long}"), "headers": { "Authorization": "Bearer planted7" } },
        },
        "projects": {
            homes.users("app").to_str().unwrap(): { "mcpServers": { "near": {} }, "history": [PLANTED] },
            "/other": { "mcpServers": { "planted7": {} } },
        },
    });
    homes.write(".claude.json", &state.to_string());
    homes.write(".codex/config.toml", "sandbox_mode = 'read-only'\n[model_providers.a]\nenv_key = 'A_KEY'\nexperimental_bearer_token = 'planted7'");
    homes.write(".gemini/settings.json", "{ \"apiKey\": \"planted7\"");

    let findings = homes.copy(&["~/.claude", "~/.codex", "~/.gemini"], "");
    assert_eq!(homes.copied(), ".claude/CLAUDE.md .claude.json .codex/config.toml");
    assert_eq!(findings.left_out, ["~/.gemini/settings.json: it does not parse"]);
    let wanted = Vec::from_iter(findings.wanted.keys());
    assert_eq!(
        wanted,
        ["A_TOKEN", "DB_PASSWORD_PROD", "DOCS_TOKEN", "GITHUB_PAT", "OWN_TOKEN", "WORKSPACE_ID"]
    );
    assert_eq!(findings.wanted["DOCS_TOKEN"].1.as_deref(), Some("mcp.test"));
    let state = homes.settings(".claude.json");
    let own = &state["mcpServers"]["own"];
    assert_eq!(
        (&own["command"], &own["args"][3]),
        (&json!("/home/agent/bin/server"), &json!("80"))
    );
    assert_eq!(
        (&own["env"]["MAX_TOKENS"], &own["env"]["B_KEY"]),
        (&json!("9"), &json!("${B_KEY}"))
    );
    assert_eq!(state["projects"], json!({ "/workspace": { "mcpServers": { "near": {} } } }));
    let codex = homes.settings(".codex/config.toml");
    assert_eq!(codex["model_providers"], json!({ "a": { "env_key": "A_KEY" } }));
    assert_eq!(
        (&codex["sandbox_mode"], &codex["analytics"]["enabled"]),
        (&Value::Null, &json!(false))
    );

    let policy = "network.allow = ['mcp.test']\nsecret.DOCS_TOKEN.hosts = ['mcp.test']";
    assert!(!homes.copy(&["~/.claude"], policy).wanted.contains_key("DOCS_TOKEN"));
    assert_eq!(
        homes.settings(".claude.json")["mcpServers"]["docs"]["headers"]["Authorization"],
        "Bearer ringwall-placeholder-DOCS_TOKEN"
    );
}

#[test]
fn another_file_goes_as_it_is_with_a_warning_if_it_seems_to_hold_a_key() {
    let texts = [
        (".bashrc", "export NPM_TOKEN=4f9a1c77e2\n"),
        (
            ".profile",
            "export NPM_TOKEN=$(pass npm) PASSWORD=$OTHER\nalias g='git clone ssh://git@a.test/'\n",
        ),
    ];
    let homes = Homes::with(&texts);
    assert_eq!(homes.copy(&["~/.bashrc", "~/.profile"], "").may_hold_keys, ["~/.bashrc"]);
    for (path, text) in texts {
        assert_eq!(fs::read_to_string(homes.agents(path)).unwrap(), text);
    }
}

#[test]
fn what_the_user_removes_goes_and_what_the_agent_adds_stays() {
    let settings = ".claude/settings.json";
    let homes = Homes::with(&[
        (settings, r#"{"a": {"old": 1, "kept": 1}}"#),
        (".claude/commands/old.md", ""),
    ]);
    homes.copy(&["~/.claude"], "");
    fs::write(homes.agents(".claude/commands/own.md"), "").unwrap();
    fs::write(homes.agents(settings), r#"{"a": {"old": 1, "kept": 2}, "own": 1}"#).unwrap();
    fs::remove_file(homes.users(".claude/commands/old.md")).unwrap();
    homes.write(settings, "\u{feff}{\r\n// Why.\r\n\"a\": {\"kept\": 1,},}");

    homes.copy(&["~/.claude"], "");
    assert_eq!(homes.copied(), ".claude/commands/own.md .claude/settings.json");
    assert_eq!(homes.settings(settings), json!({ "a": { "kept": 1 }, "own": 1 }));
    homes.copy(&[], "");
    assert_eq!(homes.settings(settings), json!({ "own": 1 }));

    fs::write(homes.agents(settings), "{ damaged").unwrap();
    assert!(homes.copy(&["~/.claude"], "").left_out[0].contains("left alone"));
    assert_eq!(fs::read_to_string(homes.agents(settings)).unwrap(), "{ damaged");
}
