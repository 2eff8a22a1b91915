use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use ringwall_base::user::User;
use tempfile::TempDir;

use super::*;

const CLAUDE_KEY: &str = "secret.ANTHROPIC_API_KEY.hosts = ['a.test']";
const GEMINI_KEY: &str = "secret.GEMINI_API_KEY.hosts = ['a.test']";

fn home_with(files: &[(&str, &str)]) -> (TempDir, AgentHome) {
    let top = tempfile::tempdir().unwrap();
    let home = AgentHome::open(&top.path().join("home"), User::current()).unwrap();
    for (path, text) in files {
        home.write(path, text.as_bytes()).unwrap();
    }
    (top, home)
}

fn start(home: &AgentHome, policy: &str) {
    let text = format!("version = 1\nnetwork.allow = ['a.test']\n{policy}");
    answer(home, &Policy::parse(&text).unwrap());
}

fn json_in(home: &AgentHome, path: &str) -> Json {
    serde_json::from_str(&read(home, path).unwrap()).unwrap()
}

fn codex_settings(home: &AgentHome) -> Json {
    toml_edit::de::from_str(&read(home, CODEX_SETTINGS).unwrap()).unwrap()
}

#[test]
fn a_second_start_writes_nothing() {
    let (_top, home) = home_with(&[]);
    let files = || -> Vec<_> {
        let paths = preset::all().flat_map(|(_, preset)| preset.answers.keys());
        paths.map(|path| fs::metadata(home.path.join(path)).unwrap().ino()).collect()
    };
    start(&home, CLAUDE_KEY);
    let first = files();
    start(&home, CLAUDE_KEY);
    assert_eq!(files(), first);
    assert_eq!(codex_settings(&home)["analytics"]["enabled"], false);
    assert_eq!(json_in(&home, GEMINI_SETTINGS)["telemetry"]["enabled"], false);
}

#[test]
fn codex_keeps_what_its_user_chose_in_any_form_of_toml() {
    for chosen in [
        "features.plugins = true\nprojects.'/workspace/a'.trust_level = 'untrusted'",
        "features = { plugins = true }\nprojects = { '/workspace/a' = { trust_level = 'untrusted' } }",
        "[projects.'/workspace/a']\r\ntrust_level = 'untrusted'\r\n[features]\r\nplugins = true",
    ] {
        let text = format!("\u{feff}# Mine.\napproval_policy = 'on-request'\n{chosen}");
        let (_top, home) = home_with(&[(CODEX_SETTINGS, &text)]);
        start(&home, "");

        let settings = codex_settings(&home);
        assert!(read(&home, CODEX_SETTINGS).unwrap().contains("# Mine."));
        assert_eq!(settings["approval_policy"], "on-request");
        assert_eq!(settings["sandbox_mode"], "danger-full-access");
        let features = json!({ "plugins": true, "daemon_auto_start": false, "apps": false, "api_key_model_discovery": false });
        assert_eq!(settings["features"], features);
        assert!(settings["analytics"].is_null(), "{settings}");
        let trust = |folder: &str| &settings["projects"][folder]["trust_level"];
        assert_eq!([trust("/workspace"), trust("/workspace/a")], ["trusted", "untrusted"]);
    }
}

#[test]
fn claude_code_takes_whichever_key_its_sandbox_has_unless_a_token_was_preferred() {
    let said_no = r#"{"theme": "light", "customApiKeyResponses":
        {"rejected": ["another", "er-ANTHROPIC_API_KEY"]}}"#;
    let (_top, home) = home_with(&[(CLAUDE_STATE, said_no)]);
    let responses = |policy: &str| {
        start(&home, policy);
        json_in(&home, CLAUDE_STATE)["customApiKeyResponses"].clone()
    };
    let both = format!("{CLAUDE_KEY}\nsecret.CLAUDE_CODE_OAUTH_TOKEN.hosts = ['a.test']");
    assert_eq!(responses(&both), json!({ "rejected": ["another", "er-ANTHROPIC_API_KEY"] }));
    assert_eq!(
        responses(CLAUDE_KEY),
        json!({ "rejected": ["another"], "approved": ["er-ANTHROPIC_API_KEY"] })
    );
    assert_eq!(
        responses("sandbox.env.ANTHROPIC_API_KEY = 'local'")["approved"],
        json!(["er-ANTHROPIC_API_KEY", "local"])
    );
    assert_eq!(json_in(&home, CLAUDE_STATE)["theme"], "light");
}

#[test]
fn gemini_follows_the_credential_that_there_is_and_keeps_any_other_choice() {
    for (chosen, policy, has_login, expected) in [
        (None, "", false, None),
        (None, GEMINI_KEY, false, Some(GEMINI_BY_KEY)),
        (None, "", true, Some(GEMINI_BY_LOGIN)),
        (Some(GEMINI_BY_LOGIN), GEMINI_KEY, false, Some(GEMINI_BY_KEY)),
        (Some(GEMINI_BY_LOGIN), GEMINI_KEY, true, Some(GEMINI_BY_LOGIN)),
        (Some(GEMINI_BY_KEY), "", true, Some(GEMINI_BY_LOGIN)),
        (Some("vertex-ai"), GEMINI_KEY, true, Some("vertex-ai")),
    ] {
        let settings = json!({ "security": { "auth": { "selectedType": chosen } } }).to_string();
        let files = [(GEMINI_SETTINGS, settings.as_str()), (GEMINI_LOGIN, "{}")];
        let (_top, home) = home_with(&files[..=usize::from(has_login)]);
        start(&home, policy);
        let settings = json_in(&home, GEMINI_SETTINGS);
        assert_eq!(settings["security"]["auth"]["selectedType"].as_str(), expected, "{chosen:?}");
    }
}

#[test]
fn settings_that_are_damaged_or_behind_a_link_are_left_alone() {
    let large = format!("{}{{}}", " ".repeat(MAX_FILE_BYTES as usize));
    let deep = "[".repeat(100_000);
    for odd in ["{\"cut\": ", "[]", &large, &deep, &format!("a = {deep}")] {
        let (_top, home) = home_with(&[(CLAUDE_STATE, odd), (CODEX_SETTINGS, odd)]);
        start(&home, CLAUDE_KEY);
        for path in [CLAUDE_STATE, CODEX_SETTINGS] {
            assert!(fs::read_to_string(home.path.join(path)).unwrap() == odd);
        }
    }

    let (top, home) = home_with(&[]);
    let private = top.path().join("private");
    fs::create_dir(&private).unwrap();
    fs::write(private.join("state"), r#"{"private": 1}"#).unwrap();
    symlink(private.join("state"), home.path.join(CLAUDE_STATE)).unwrap();
    symlink(&private, home.path.join(".codex")).unwrap();
    start(&home, CLAUDE_KEY);
    assert!(home.path.join(CLAUDE_STATE).is_symlink(), "the host's file was copied in");
    assert_eq!(fs::read_to_string(private.join("state")).unwrap(), r#"{"private": 1}"#);
    assert_eq!(fs::read_dir(&private).unwrap().count(), 1);
    assert_eq!(json_in(&home, ".claude/settings.json")["skipDangerousModePermissionPrompt"], true);
}
