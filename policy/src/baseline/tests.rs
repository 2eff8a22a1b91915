//! These tests hold projects to baselines.

use ringwall_rules::{Decision, Question, Refusal};

use super::*;

const STRICT: &str = r#"
version = 1

[baseline] # its own table
name = "Example Ltd"
learn = false
locked = [
  "secret",
  "service",
  "sandbox",
]

[network]
allow = ["a.test", "*.cdn.test"]
deny = ["up.cdn.test"]
mode = "enforce"
private_ranges = ["10.20.0.0/16"]

[[network.rule]]
host = "api.test"
requests = ["GET /v1/**"]
upload_limit = "1 MiB"

[proof]
hosts = "fail"

[pipeline]
security_threshold = "high"
"#;

fn baseline(body: &str) -> Baseline {
    Baseline::parse(&format!("version = 1\n{body}")).unwrap()
}

fn keys(baseline: &Baseline, body: &str) -> Vec<&'static str> {
    let policy = Policy::parse_snapshot(&format!("version = 1\n{body}")).unwrap();
    baseline.violations(&policy).iter().map(|violation| violation.key).collect()
}

fn bind(baseline: &Baseline, body: &str) -> Result<Policy, Vec<Violation>> {
    match baseline.bind(&format!("version = 1\n{body}")).unwrap() {
        Binding::Bound(text) => Ok(Policy::parse_snapshot(&text).unwrap()),
        Binding::Refused(violations) => Err(violations),
    }
}

fn decide(policy: &Policy, target: &str) -> Decision {
    policy.decide(Question::Connection(&target.parse().unwrap()))
}

#[test]
fn each_way_of_widening_is_refused_under_a_baseline_that_forbids_it() {
    let strict = Baseline::parse(STRICT).unwrap();
    let api = |rest| format!("[[network.rule]]\nhost = 'api.test'\n{rest}");
    for within in [
        "",
        "pipeline.rounds = 9\ngate = [{ name = 'unit', run = 'make' }]",
        "network.allow = ['a.test', 'x.cdn.test', '*.y.cdn.test']",
        "network = { allow = ['*.cdn.test'], deny = ['up.cdn.test'] }",
        "network.private_ranges = ['10.20.1.0/24']\nsandbox.memory = '1 GiB'",
        &api("requests = ['GET /v1/items']\nupload_limit = '1 KiB'"),
    ] {
        assert_eq!(keys(&strict, within), [""; 0], "{within}");
        assert!(bind(&strict, within).is_ok(), "{within}");
    }
    for (beyond, key) in [
        ("network.allow = ['b.test']", "network.allow"),
        ("network.allow = ['a.test:8443']", "network.allow"),
        ("network.allow = ['http://a.test']", "network.allow"),
        ("network.allow = ['tcp://a.test:443']", "network.allow"),
        ("network.allow = ['*.a.test']", "network.allow"),
        ("network.presets = ['gitlab']", "network.allow"),
        ("sandbox = { setup = 'make', setup_allow = ['b.test'] }", "network.allow"),
        ("network.allow = ['up.cdn.test']", "network.deny"),
        ("network.allow = ['api.test']", "network.rule.inspect"),
        (&api("inspect = true\nupload_limit = 1"), "network.rule.requests"),
        (&api("requests = ['POST /v1/**']\nupload_limit = 1"), "network.rule.requests"),
        (&api("requests = []\nupload_limit = '2 MiB'"), "network.rule.upload_limit"),
        (&api("requests = []"), "network.rule.upload_limit"),
        ("network.mode = 'ask'", "network.mode"),
        ("snapshot.learn = true", "baseline.learn"),
        ("network.private_ranges = ['10.0.0.0/8']", "network.private_ranges"),
        ("network.resolvers = ['10.20.0.53']", "network.resolvers"),
        ("network.extra_roots = ['a.pem']", "network.extra_roots"),
        ("network.upstream_proxy = 'http://b.test:3128'", "network.upstream_proxy"),
        ("service = [{ name = 'm', port = 1, to = 'host:1' }]", "service.to"),
        ("service = [{ name = 'm', port = 1, compose = 'db' }]", "service.compose"),
        ("secret.K.hosts = ['a.test']", "secret.hosts"),
        ("secret.K = { hosts = ['a.test'], command = 'id' }", "secret.command"),
        ("secret.K = { hosts = ['a.test'], file = 'key' }", "secret.file"),
        ("sandbox.image = 'node:22'", "sandbox.image"),
        ("sandbox.dockerfile = 'Dockerfile'", "sandbox.dockerfile"),
        ("sandbox.memory = '9 GiB'", "sandbox.memory"),
        ("sandbox.cpus = 5", "sandbox.cpus"),
        ("sandbox.pids = 5000", "sandbox.pids"),
        ("sandbox.env.A = 'b'", "sandbox.env"),
        ("sandbox.publish = [3000]", "sandbox.publish"),
        ("sandbox.landlock = 'optional'", "sandbox.landlock"),
        ("sandbox.covers = 'optional'", "sandbox.covers"),
        ("proof.hosts = 'warn'", "proof.hosts"),
        ("pipeline.notify = 'id'", "pipeline.notify"),
        ("pipeline.security_threshold = 'critical'", "pipeline.security_threshold"),
    ] {
        assert!(keys(&strict, beyond).contains(&key), "{beyond}: {:?}", keys(&strict, beyond));
        let refused = bind(&strict, beyond).unwrap_err();
        assert!(refused.iter().any(|violation| violation.key == key), "{beyond}");
    }
}

#[test]
fn a_baseline_binds_branches_and_each_key_of_models() {
    let push = |rest| {
        format!(
            "network.rule = [{{ host = 'a.test', repositories = ['a/b'], access = 'push'{rest} }}]"
        )
    };
    let company = baseline(&format!(
        "{}\n[models]\nweb = 'none'\nallow = ['a-*']\nbudget = 5\ntokens = 9\nhosts.'llm.test' = 'openai'",
        push(", branches = ['agent/*']")
    ));
    // A project with no table is refused in CI, and takes the baseline's where that is installed.
    assert_eq!(keys(&company, ""), ["models"]);
    assert_eq!(bind(&company, "").unwrap().models, company.file.widest.models);
    assert!(bind(&company, &push(", branches = ['agent/one']")).is_ok());
    for (beyond, key) in [
        ("models.web = 'search'", "models.web"),
        ("models.allow = ['*']", "models.allow"),
        ("models.budget = 6", "models.budget"),
        ("models.tokens = 10", "models.tokens"),
        ("models.hosts = {}", "models.hosts"),
        ("models.prices.a = { input = 0, output = 0 }", "models.prices"),
        ("models.pass = ['x']", "models.pass"),
        ("models.requests = ['POST /v1/files']", "models.requests"),
        (&push(""), "network.rule.requests"),
        (&push(", branches = ['main']"), "network.rule.requests"),
    ] {
        let refused = bind(&company, beyond).unwrap_err();
        assert!(refused.iter().all(|violation| violation.key == key), "{beyond}: {refused:?}");
    }

    let only_budget =
        baseline("models.budget = 5\n[baseline]\nfree = ['models']\nlocked = ['models.budget']");
    assert_eq!(bind(&only_budget, "").unwrap().models.as_ref().unwrap().budget, Some(5.0));
    assert!(bind(&only_budget, "models.web = 'any'").is_ok());
}

#[test]
fn a_baselines_presets_permit_asking_and_logins_but_no_login_host_for_an_agent() {
    let company =
        baseline("network.presets = ['claude', 'codex']\n[baseline]\nlocked = ['secret']");
    let codex = "network.presets = ['codex']\n";
    let secret = format!("{codex}secret.LOGIN.hosts = ['chatgpt.com']\n");
    let login_host = format!("{codex}network.allow = ['auth.openai.com']\n");
    for within in [
        format!("{codex}network.mode = 'ask'"),
        format!("{codex}snapshot = {{ learn = true, closed = ['chatgpt.com'] }}"),
        format!("{secret}snapshot.login_secrets = ['LOGIN']"),
        format!("{login_host}snapshot.login = true"),
    ] {
        assert_eq!(bind(&company, &within).err(), None, "{within}");
    }
    assert!(bind(&company, &secret).is_err() && bind(&company, &login_host).is_err());
}

#[test]
fn a_companys_proxy_cannot_be_changed_or_gone_around() {
    let proxy = "network.upstream_proxy = 'http://proxy.test:3128'\n";
    let company = baseline(proxy);
    assert_eq!(keys(&company, proxy), [""; 0]);
    assert_eq!(keys(&company, ""), ["network.upstream_proxy"]);
    let with = |line| keys(&company, &format!("{proxy}network.{line}"));
    assert_eq!(with("upstream_except = ['a.test']"), ["network.upstream_except"]);
    assert_eq!(with("upstream_resolves = true"), ["network.upstream_resolves"]);
}

#[test]
fn the_files_that_a_baseline_permits_are_permitted_in_a_snapshot() {
    let files = "network.extra_roots = ['a.pem']\nsandbox.dockerfile = 'Dockerfile'\n";
    let snapshot = format!("{files}snapshot = {{ roots = ['PEM'], dockerfile_digest = '00' }}");
    assert!(bind(&baseline(files), &snapshot).is_ok());
    assert_eq!(keys(&baseline(""), &snapshot), ["network.extra_roots", "sandbox.dockerfile"]);
}

#[test]
fn the_sandboxes_of_setup_roles_and_copies_start_under_a_baseline_that_permits_the_project() {
    let shared = "service = [{ name = 'db', port = 1, compose = 'db' }]\n";
    let company = baseline(&format!("{shared}network.allow = ['*.a.test']"));
    let project = format!("{shared}sandbox = {{ setup = 'make', setup_allow = ['x.a.test'] }}\n");
    for own in ["setup = true", "role = 'reviewer'", "copies.db = '{}'"] {
        let bound = bind(&company, &format!("{project}snapshot.{own}")).unwrap();
        let is_allowed = matches!(decide(&bound, "x.a.test"), Decision::Allow(_));
        assert_eq!(is_allowed, bound.snapshot.setup, "{own}");
    }
}

#[test]
fn a_role_that_is_not_given_a_secret_starts_under_a_baseline_that_has_it() {
    let shared = "network.allow = ['a.test']\nsecret.K.hosts = ['a.test']\n";
    let bound = bind(&baseline(shared), &format!("{shared}snapshot.role = 'gates'")).unwrap();
    assert!(matches!(decide(&bound, "a.test"), Decision::Allow(permit) if permit.is_inspected()));
}

#[test]
fn a_projects_own_keys_are_free_until_written_and_others_are_bound_until_freed() {
    let project = "network.allow = ['a.test']\nsandbox = { image = 'node:22', cpus = 8 }\n\
                   secret.K = { hosts = ['a.test'], command = 'id' }";
    assert_eq!(keys(&baseline(""), project), ["secret.command"]);
    let with = |own| keys(&baseline(&format!("sandbox.cpus = 2\n[baseline]\n{own}")), project);
    assert_eq!(with("free = ['secret']"), ["sandbox.cpus"]);
    assert_eq!(with("free = ['secret', 'sandbox']\nlocked = ['sandbox.image']"), ["sandbox.image"]);
}

#[test]
fn what_a_file_must_say_by_itself_an_installed_baseline_adds() {
    let company = baseline(
        "network = { deny = ['up.cdn.test'], ech = 'refuse', upload_limit = '1 GiB' }\n\
         sandbox = { memory = '2 GiB', cpus = 64 }\nproof.blocked = ['paste.test']",
    );
    let project = "network.allow = ['*.cdn.test']";
    assert_eq!(
        keys(&company, project),
        ["network.ech", "network.upload_limit", "sandbox.memory", "network.deny", "proof.blocked"]
    );
    let bound = bind(&company, project).unwrap();
    assert!(matches!(decide(&bound, "x.cdn.test"), Decision::Allow(_)));
    assert!(matches!(decide(&bound, "up.cdn.test"), Decision::Deny(Refusal::Denied(_))));
    assert_eq!(bound.proof.blocked, ["paste.test".parse().unwrap()]);
    assert!(bound.network.refuse_ech);
    assert_eq!((bound.sandbox.memory, bound.sandbox.cpus), (2 << 30, 4.0));
    assert!(bind(&company, "network.ech = 'allow'").is_err());
}

#[test]
fn asking_learning_and_grants_stay_under_the_ceiling() {
    let company = baseline("network.allow = ['*.a.test']\nproof.blocked = ['up.a.test']");
    for open in ["network.mode = 'ask'", "snapshot.learn = true"] {
        let bound = bind(&company, open).unwrap();
        assert!(!matches!(decide(&bound, "x.a.test"), Decision::Deny(_)));
        assert_eq!(decide(&bound, "b.test"), Decision::Deny(Refusal::AboveCeiling));
        assert!(matches!(decide(&bound, "up.a.test"), Decision::Deny(Refusal::Denied(_))));
    }
    let strict = Baseline::parse(STRICT).unwrap();
    let bound = bind(&strict, "").unwrap();
    let may = |entry: &str| strict.violations_of_grant(&bound, &entry.parse().unwrap()).is_empty();
    assert_eq!(
        ["a.test", "b.test", "up.cdn.test", "api.test"].map(may),
        [true, false, false, false]
    );
}

#[test]
fn a_fault_in_a_baseline_names_its_line_however_the_file_was_saved() {
    for (wrong, right, line) in [
        ("learn = 'no'", "learn = false", 6),
        ("lern = false", "learn = false", 6),
        ("\"servce\"", "\"service\"", 7),
        ("mode = \"open\"", "mode = \"enforce\"", 16),
        ("version = 2", "version = 1", 2),
    ] {
        let text = STRICT.replace(right, wrong);
        assert_eq!(Baseline::parse(&text).unwrap_err().line, line, "{wrong}");
    }
    let windows = format!("\u{feff}{}", STRICT.replace('\n', "\r\n"));
    assert_eq!(Baseline::parse(&windows).unwrap().name(), Some("Example Ltd"));
}
