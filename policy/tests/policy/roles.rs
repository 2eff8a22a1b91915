//! These tests narrow a policy file to a role.

use ringwall_policy::{Decision, Policy, Question, Target};

const FILE: &str = r#"
    version = 1
    [network]
    presets = ["claude"]
    allow = ["*.a.test", "x.b.test", "c.test"]
    mode = "ask"
    [[network.rule]]
    host = "*.b.test:8443"
    requests = ["GET /**"]
    [[service]]
    name = "db"
    port = 5432
    to = "host:5432"
    [secret.ONE]
    hosts = ["api.a.test"]
    [secret.TWO]
    hosts = ["c.test"]
    [role.reviewer]
    allow = ["api.a.test", "no.a.test", "x.b.test"]
    deny = ["no.a.test"]
    secrets = ["TWO"]
    services = []
"#;

fn policy(snapshot: &str) -> Policy {
    Policy::parse_snapshot(&format!("{FILE}\n[snapshot]\n{snapshot}")).unwrap()
}

fn allows(policy: &Policy, target: &str, method: &str) -> bool {
    let target: Target = target.parse().unwrap();
    let decision = policy.decide(Question::Request { target: &target, method, path: "/" });
    !matches!(decision, Decision::Deny(_))
}

#[test]
fn a_role_reaches_only_what_it_lists_and_is_not_asked_about_the_rest() {
    let (whole, role) = (policy(""), policy("role = 'reviewer'"));
    assert!(allows(&role, "api.a.test", "GET"));
    for target in ["y.a.test", "no.a.test", "api.anthropic.com", "tcp://db:5432", "new.test"] {
        assert!(allows(&whole, target, "GET") && !allows(&role, target, "GET"), "{target}");
    }
    assert_eq!(role.secrets.keys().collect::<Vec<_>>(), ["TWO"]);
}

#[test]
fn what_restricts_a_host_still_binds_a_role() {
    let role = policy("role = 'reviewer'");
    assert!(allows(&role, "x.b.test", "GET") && !allows(&role, "x.b.test", "POST"));
    let target = "api.a.test".parse().unwrap();
    let decision = role.decide(Question::Connection(&target));
    assert!(matches!(decision, Decision::Allow(permit) if permit.is_inspected()));

    let capped = policy("role = 'reviewer'\nceiling = ['*.b.test']");
    assert!(allows(&capped, "x.b.test", "GET") && !allows(&capped, "api.a.test", "GET"));
}

#[test]
fn a_role_that_loses_a_service_does_not_reach_the_real_host_of_that_name() {
    let service =
        "service = [{ name = 'm.a.test', port = 80, to = 'host:1', requests = ['GET /'] }]";
    for opening in
        ["network.allow = ['http://*.a.test']", "network.mode = 'ask'", "snapshot.learn = true"]
    {
        let project = format!("{opening}\n{service}\nrole.reviewer.services = []");
        let whole = crate::policy(&project);
        assert!(allows(&whole, "http://m.a.test", "GET"), "{opening}");
        assert!(!allows(&whole, "http://m.a.test", "POST"), "{opening}");
        let role = crate::policy(&format!("{project}\nsnapshot.role = 'reviewer'"));
        assert!(!allows(&role, "http://m.a.test", "GET"), "{opening}");
        assert!(!allows(&role, "http://m.a.test", "POST"), "{opening}");
        assert!(allows(&role, "http://n.a.test", "POST"), "{opening}");
    }
}

#[test]
fn gates_keep_the_hosts_and_lose_every_secret() {
    let gates = policy("role = 'gates'");
    assert!(gates.secrets.is_empty() && allows(&gates, "c.test", "GET"));
}
