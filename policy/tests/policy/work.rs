//! These tests read the tables on unattended work, and a user's defaults.

use std::time::Duration;

use ringwall_policy::{Defaults, Detail, HarnessKind, History, Policy};

#[test]
fn roles_harnesses_gates_and_steps_are_read() {
    let policy = Policy::parse(
        r#"version = 1
        role.docs = { harness = "local", writes = ["docs/**"], cost = "$2.50" }
        harness.local = { base = "opencode", url = "http://models:11434/v1/" }
        gate = [{ name = "links", run = "make links", owner = "docs" }]
        pipeline = { steps = ["implement", "docs", "gates"], retries = 0 }"#,
    )
    .unwrap();
    let work = &policy.work;
    assert_eq!(work.roles["docs"].cost, Some(2.5));
    assert_eq!(work.harnesses["local"].base, Some(HarnessKind::OpenCode));
    assert_eq!(work.harnesses["local"].url.as_deref(), Some("http://models:11434/v1"));
    assert_eq!(work.gates[0].owner.as_deref(), Some("docs"));
    assert_eq!((work.pipeline.retries, work.pipeline.rounds), (0, 3));
}

#[test]
fn a_bad_value_is_refused_with_its_line_and_its_fix() {
    for (line, says) in [
        ("role.reviewer.allow = ['a.test']", "can only narrow"),
        ("role.reviewer.presets = ['codex']", "can only narrow"),
        ("role.reviewer.secrets = ['KEY']", "can only narrow"),
        ("role.reviewer.writes = ['src/**']", "is fixed"),
        ("role.gates.secrets = []", "no secrets"),
        ("role.review.model = 'm'", "[role.reviewer]"),
        ("role.'../x'.model = 'm'", "not a name"),
        ("role.reviewer.harness = 'codx'", "\"codex\""),
        ("role.reviewer.model = '--yolo'", "not a flag"),
        ("harness.mine = {}", "`command` is missing"),
        ("pipeline.steps = ['implemnt']", "\"implement\""),
        ("pipeline.steps = ['reviewer']", "\"review\""),
        ("pipeline.rounds = 0", "from 1 to 100"),
        ("pipeline.run_cost = -1", "above 0"),
        ("gate = [{ name = 'a', run = ' ' }]", "a shell command"),
        ("gate = [{ name = 'a', run = 'x', owner = 'reviewer' }]", "the tester"),
    ] {
        let error = Policy::parse(&format!("version = 1\n{line}")).unwrap_err();
        assert!(error.line == 2 && error.to_string().contains(says), "{line}: {error}");
    }
}

#[test]
fn a_users_defaults_choose_models_and_allow_nothing() {
    let work = Defaults::parse("version = 1\nrole.reviewer.harness = 'codex'").unwrap().work;
    assert_eq!(work.roles["reviewer"].harness.as_deref(), Some("codex"));
    for line in ["network.allow = ['a.test']", "role.x.writes = []", "pipeline.rounds = 9"] {
        let error = Defaults::parse(&format!("version = 1\n{line}")).unwrap_err();
        assert!(error.to_string().contains("project's setting"), "{error}");
    }
}

#[test]
fn history_is_a_users_setting_and_a_slip_in_it_is_refused() {
    let parse = |line| Defaults::parse(&format!("version = 1\n[history]\n{line}"));
    let all = "detail = 'Off'\nmax_age = '30 days'\nmax_size = '1g'\nmax_events = 7";
    let (max_age, detail) = (Duration::from_hours(720), Detail::Off);
    let wanted = History { detail, max_age, max_size: 1 << 30, max_events: 7 };
    assert_eq!(parse(all).unwrap().history, wanted);
    assert_eq!(parse("").unwrap().history, History::default());
    for (line, says) in [
        ("max_size = 500", "100 kB or more"),
        ("max_age = 30", "with its unit"),
        ("max_age = '6m'", "in full"),
        ("detail = 'verbos'", "\"verbose\""),
        ("max_event = 1", "max_events"),
    ] {
        let error = parse(line).unwrap_err();
        assert!(error.line == 3 && error.to_string().contains(says), "{line}: {error}");
    }
    let error = Policy::parse("version = 1\n[history]").unwrap_err();
    assert!(error.to_string().contains("config.toml"), "{error}");
}
