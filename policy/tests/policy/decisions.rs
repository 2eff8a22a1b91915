//! These tests decide on connections under policy files.

use ringwall_policy::{Decision, Policy, presets};

use crate::{expect, permit, policy};

#[test]
fn with_no_file_or_an_empty_list_nothing_is_allowed() {
    for nothing in [Policy::default(), policy(""), policy("network.allow = []")] {
        expect(
            &nothing,
            &[
                ("a.test", "not-listed"),
                ("http://a.test", "not-listed"),
                ("tcp://a.test:22", "not-listed"),
            ],
        );
    }
}

#[test]
fn an_entry_allows_one_port_and_protocol() {
    let policy =
        policy("network.allow = ['a.test', 'b.test:8443', 'http://c.test', 'tcp://d.test:22']");
    expect(
        &policy,
        &[
            ("a.test", "allowed"),
            ("a.test:9999", "not-listed"),
            ("http://a.test", "not-listed"),
            ("tcp://a.test:443", "not-listed"),
            ("x.a.test", "not-listed"),
            ("b.test:8443", "allowed"),
            ("b.test", "not-listed"),
            ("http://c.test", "allowed"),
            ("c.test", "not-listed"),
            ("tcp://d.test:22", "allowed"),
            ("tcp://d.test:23", "not-listed"),
        ],
    );
}

#[test]
fn a_wildcard_covers_whole_labels_below_and_deny_wins_on_every_port() {
    let policy = policy(
        "[network]\nallow = ['*.a.test', 'tcp://x.a.test:22', 'y.z.a.test']\ndeny = ['x.a.test', '*.z.a.test']",
    );
    expect(
        &policy,
        &[
            ("x.y.a.test", "allowed"),
            ("nota.test", "not-listed"),
            ("a.test", "not-listed"),
            ("a.test.b.test", "not-listed"),
            ("X.A.Test.", "denied"),
            ("tcp://x.a.test:22", "denied"),
            ("y.z.a.test", "denied"),
            ("z.a.test", "allowed"),
        ],
    );
    let lookup = policy.decide_lookup(&"x.a.test".parse().unwrap());
    assert!(matches!(lookup, Decision::Deny(refusal) if refusal.code() == "denied"));
}

#[test]
fn the_most_specific_rule_is_the_one_named() {
    let policy = policy("network.allow = ['*.a.test', '*.b.a.test', 'c.b.a.test']");
    let rule = |target| permit(&policy, target).rule().unwrap().to_string();
    assert_eq!(
        [rule("c.b.a.test"), rule("d.b.a.test"), rule("b.a.test")],
        ["c.b.a.test", "*.b.a.test", "*.a.test"]
    );
}

#[test]
fn inspection_and_limits_bind_a_name_whichever_entry_allows_it() {
    let policy = policy(
        "[network]\nallow = ['x.a.test:8443', 'b.test', 'c.test']\n\
         [[network.rule]]\nhost = '*.a.test'\ninspect = true\nupload_limit = '1k'\n\
         [secret.KEY]\nhosts = ['b.test']",
    );
    let bound = permit(&policy, "x.a.test:8443");
    assert_eq!(bound.upload_limit(), Some(&("*.a.test".parse().unwrap(), 1024)));
    assert!(bound.is_inspected() && permit(&policy, "b.test").is_inspected());
    assert!(!permit(&policy, "c.test").is_inspected());
}

#[test]
fn asking_learning_and_grants_never_pass_a_deny_inspection_or_the_ceiling() {
    let base = "proof.blocked = ['blocked.test']\nsecret.KEY.hosts = ['key.test']\nnetwork.deny = ['denied.test']\n\
                snapshot.ceiling = ['open.test', 'denied.test', 'blocked.test', 'tcp://key.test:22']\n";
    let refused = [
        ("denied.test", "denied"),
        ("tcp://key.test:22", "inspection-required"),
        ("other.test", "baseline"),
        ("open.test:8443", "baseline"),
    ];
    let grants = refused
        .iter()
        .map(|(target, _)| *target)
        .chain(["open.test"])
        .map(|entry| entry.parse().unwrap());
    for (policy, open) in [
        (policy(&format!("{base}network.mode = 'ask'")), "ask"),
        (policy(&format!("{base}snapshot.learn = true")), "learning"),
        (policy(base).with_grants(grants), "allowed"),
    ] {
        expect(&policy, &refused);
        expect(&policy, &[("open.test", open), ("blocked.test", "not-listed")]);
    }
}

#[test]
fn the_canarys_names_are_decided_the_same_under_any_policy() {
    for body in [
        "",
        "network.deny = ['*.internal']",
        "network.mode = 'ask'",
        "snapshot.learn = true",
        "snapshot.ceiling = []",
    ] {
        let cases = [
            ("n.allowed.canary.ringwall.internal", "canary"),
            ("n.blocked.canary.ringwall.internal", "not-listed"),
        ];
        expect(&policy(body), &cases);
    }
}

#[test]
fn a_service_opens_one_port() {
    let policy = policy("[[service]]\nname = 'models'\nport = 11434\nto = 'host:11434'");
    expect(
        &policy,
        &[
            ("tcp://models:11434", "service"),
            ("tcp://models:22", "not-listed"),
            ("models", "not-listed"),
        ],
    );
}

#[test]
fn no_harness_preset_has_a_forge_or_a_wildcard() {
    let forges: Vec<_> = ["github", "gitlab"]
        .iter()
        .flat_map(|name| presets::rules(name).unwrap())
        .map(|rule| &rule.entry)
        .collect();
    for name in ["claude", "codex", "gemini", "opencode", "openrouter"] {
        let rules = presets::rules(name).unwrap();
        assert!(rules.iter().any(|rule| !rule.optional));
        assert!(
            rules
                .iter()
                .all(|rule| rule.entry.target().is_some() && !forges.contains(&&rule.entry)),
            "{name}"
        );
    }
}

#[test]
fn taking_a_secret_away_never_frees_its_host() {
    let rule = "[[network.rule]]\nhost = 'a.test'\ninspect = true\n";
    let whole =
        format!("network.presets = ['claude', 'gitlab']\nsecret.KEY.hosts = ['a.test']\n{rule}");
    let gates = policy(&format!("snapshot.role = 'gates'\n{whole}"));
    assert!(gates.secrets.is_empty() && gates.withheld[0].hosts == ["a.test".parse().unwrap()]);
    expect(
        &gates,
        &[("a.test", "allowed"), ("gitlab.com", "allowed"), ("api.anthropic.com", "not-listed")],
    );

    let widens = |new| ringwall_policy::diff::Diff::between(&policy(&whole), &policy(new)).widens();
    assert!(widens(rule) && !widens(""));
}

#[test]
fn a_role_cannot_list_a_host_that_the_project_lacks() {
    let with = |entry: &str| {
        let role = format!("role.reviewer.allow = ['{entry}']");
        ringwall_policy::Policy::parse(&format!(
            "version = 1\nnetwork.allow = ['*.a.test']\n{role}"
        ))
    };
    assert!(with("x.a.test").is_ok());
    for wider in ["b.test", "a.test", "x.a.test:8443", "http://x.a.test"] {
        assert!(
            with(wider).is_err_and(|error| error.to_string().contains("only narrow")),
            "{wider}"
        );
    }
}

#[test]
fn records_are_fetched_only_under_a_rule_with_srv_and_never_while_asking_or_learning() {
    let rules = "network.rule = [{ host = 'https://*.db.test:27017', srv = true }]
        network.allow = ['a.test', '*.db.test']\nnetwork.deny = ['denied.db.test']\nnetwork.mode = 'ask'
        role.narrow.allow = ['*.db.test']";
    let permits = |snapshot: &str, name: &str| {
        let policy =
            ringwall_policy::Policy::parse_snapshot(&format!("version = 1\n{rules}\n{snapshot}"));
        policy.unwrap().index().decide_records(&name.parse().unwrap()).is_some()
    };
    for snapshot in ["", "snapshot.learn = true"] {
        for name in ["shop.db.test", "_mongodb._tcp.shop.db.test"] {
            assert!(
                permits(snapshot, name) && !permits("snapshot.role = 'narrow'", name),
                "{name}"
            );
        }
        for name in [
            "a.test",
            "_x._tcp.a.test",
            "unlisted.test",
            "_x._tcp.denied.db.test",
            "_x._tcp.db.test",
        ] {
            assert!(!permits(snapshot, name), "{name}");
        }
    }
}
