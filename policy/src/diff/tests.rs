//! These tests compare policy files, and read the words of the diff.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use ringwall_rules::{Decision, Entry, Question, Route, Target};

use super::changes::list;
use super::*;

fn policy(body: &str) -> Policy {
    Policy::parse_snapshot(&format!("version = 1\n{body}")).unwrap()
}

fn diff_text(old: &str, new: &str) -> String {
    Diff::between(&policy(old), &policy(new)).to_string()
}

fn rule(host: &str, rest: &str) -> String {
    format!("[[network.rule]]\nhost = '{host}'\n{rest}\n")
}

#[test]
fn each_grant_widens_and_taking_it_back_does_not() {
    for (grant, said) in [
        ("network.allow = ['a.test']", "allows a.test"),
        ("network.allow = ['*.a.test']", "allows *.a.test (every name below a.test)"),
        ("network.allow = ['tcp://a.test:22']", "raw TCP"),
        (
            "network.presets = ['gitlab']",
            "allows gitlab.com (anyone can receive data there; from the preset gitlab)",
        ),
        ("network.mode = 'ask'", "asks about hosts"),
        ("network.private_ranges = ['10.0.0.0/8']", "private range 10.0.0.0/8"),
        ("network.extra_roots = ['a.pem']", "trusts the certificates in \"a.pem\""),
        ("service = [{ name = 'm', port = 1, to = 'host:2' }]", "opens port 2 of this machine"),
        ("secret.K.hosts = ['a.test']", "use the secret K at a.test"),
        ("sandbox.memory = '9 GiB'", "raises memory from 8 GiB to 9 GiB"),
        ("sandbox.cpus = 5", "from 4 to 5"),
        ("sandbox.pids = 5000", "from 4096 to 5000"),
        ("sandbox.browser = true", "installs a browser"),
        ("sandbox.publish = [3000]", "port 3000"),
        ("sandbox.landlock = 'optional'", "without Landlock"),
        ("sandbox.covers = 'optional'", "can read .env files"),
        ("proof.hosts = 'warn'", "starts even when"),
        ("snapshot.learn = true", "every public host"),
        ("pipeline.rounds = 4", "rounds from 3 to 4"),
        ("pipeline.security_threshold = 'critical'", "from critical up"),
    ] {
        let (forth, back) = (diff_text("", grant), diff_text(grant, ""));
        assert!(forth.starts_with("widens") && forth.contains(said), "{grant}: {forth}");
        assert!(back.starts_with("narrows"), "{grant}: {back}");
    }
}

#[test]
fn losing_its_last_secret_widens_a_host_however_that_host_is_reached() {
    let secret = "secret.K.hosts = ['*.a.test']";
    for (rest, is_reached) in [
        ("network.allow = ['x.a.test']", true),
        ("network.mode = 'ask'", true),
        ("sandbox = { setup = 'true', setup_allow = ['*.a.test'] }", true),
        ("network.allow = ['a.test', 'b.test']", false),
        ("network.allow = ['x.a.test']\nsecret.L.hosts = ['*.a.test']", false),
    ] {
        let said = diff_text(&format!("{rest}\n{secret}"), rest);
        assert_eq!(said.contains("any credential"), is_reached, "{rest}: {said}");
    }
}

#[test]
fn removing_a_restriction_widens_and_adding_it_does_not() {
    let plain = "network.allow = ['a.test']\n";
    for restricted in [
        format!("{plain}network.deny = ['b.test']"),
        format!("{plain}network.ech = 'refuse'"),
        format!("{plain}network.upload_limit = '1 MiB'"),
        format!("{plain}proof.blocked = ['b.test']"),
        format!("{plain}snapshot.ceiling = ['a.test']"),
        format!("{plain}role.reviewer.allow = []"),
        format!("{plain}role.reviewer.deny_tools = ['WebSearch']"),
        format!("{plain}pipeline.protected = ['api/**']"),
        format!("{plain}pipeline.run_cost = 5"),
        rule("a.test", "inspect = true"),
        rule("a.test", "requests = ['GET /**']"),
        rule("a.test", "upload_limit = '1 MiB'"),
    ] {
        assert!(diff_text(&restricted, plain).starts_with("widens"), "{restricted}");
        assert!(diff_text(plain, &restricted).starts_with("narrows"), "{restricted}");
    }
}

#[test]
fn what_is_not_known_to_be_harmless_widens_both_ways() {
    for setting in [
        "network.resolvers = ['10.0.0.1']",
        "network.upstream_proxy = 'http://proxy.test:3128'",
        "sandbox.image = 'node:22'",
        "sandbox.dockerfile = 'Dockerfile'",
        "sandbox.harnesses = ['codex']",
        "sandbox.env.A = 'b'",
        "role.reviewer.harness = 'codex'",
        "role.reviewer.skill = 'strict'",
        "pipeline.knowledge = 0",
        "harness.mine.command = ['agent']",
        "gate = [{ name = 'unit', run = 'make' }]",
        "pipeline.steps = ['implement']",
        "pipeline.notify = 'id'",
    ] {
        assert!(diff_text("", setting).starts_with("widens"), "{setting}");
        assert!(diff_text(setting, "").starts_with("widens"), "{setting}");
    }
}

#[test]
fn order_spelling_and_a_covered_entry_widen_nothing() {
    let old = "network.allow = ['a.test', '*.b.test']";
    assert_eq!(diff_text(old, "network.allow = ['*.B.test.', 'https://a.test/']"), "");
    assert_eq!(
        diff_text(old, "network.allow = ['a.test', '*.b.test', 'x.b.test']"),
        "neutral  lists x.b.test, which \"*.b.test\" allowed"
    );
}

#[test]
fn removing_a_whole_rule_narrows_though_its_restrictions_go_with_it() {
    let old = rule("a.test", "requests = ['GET /**']\nupload_limit = '1 MiB'");
    assert_eq!(diff_text(&old, ""), "narrows  no longer allows a.test");
    let setup = "sandbox = { setup = 'make', setup_allow = ['a.test'] }\n";
    assert!(diff_text(&format!("{setup}{old}"), setup).starts_with("widens"));
}

#[test]
fn a_more_specific_rule_that_lifts_a_wildcards_restriction_widens() {
    let old = rule("*.a.test", "requests = ['GET /docs/**']\nupload_limit = '2 MiB'");
    let with = |rest| diff_text(&old, &(old.clone() + &rule("x.a.test", rest)));
    assert!(with("requests = ['POST /x']").starts_with("widens   allows \"POST /x\" at x.a.test"));
    assert!(with("upload_limit = '1 MiB'").contains("limit of x.a.test, from 2 MiB to 3 MiB"));
    assert!(with("requests = ['GET /docs/a']").starts_with("narrows"));
}

#[test]
fn one_repository_is_within_its_owners_but_pushing_and_other_owners_are_not() {
    let all = rule("a.test", "repositories = ['acme/*']");
    let to = |rest| diff_text(&all, &rule("a.test", rest));
    assert!(to("repositories = ['acme/app']").starts_with("narrows"));
    assert!(to("repositories = ['acme/app']\naccess = 'push'").starts_with("widens"));
    assert!(to("repositories = ['other/app']").starts_with("widens"));
}

#[test]
fn a_right_to_push_is_said_in_the_policys_words_and_narrowed_by_branches() {
    let push =
        |rest| rule("a.test", &format!("repositories = ['stranger/*']\naccess = 'push'\n{rest}"));
    let [any, agents, one] = ["", "branches = ['agent/*']", "branches = ['agent/one']"].map(push);
    let said = diff_text("", &any);
    assert!(
        said.contains("may push to any branch of stranger/*") && said.contains("CI definitions"),
        "{said}"
    );
    assert!(diff_text("", &agents).contains("agent/*"));
    for (narrow, wide) in [(&agents, &any), (&one, &agents)] {
        assert!(diff_text(narrow, wide).starts_with("widens"), "{wide}");
        assert!(diff_text(wide, narrow).starts_with("narrows"), "{narrow}");
    }
}

#[test]
fn each_way_of_getting_more_from_a_model_widens() {
    let policy = |rest: &str| {
        format!(
            "network.presets = ['claude', 'codex']\nsecret.K.hosts = ['api.openai.com']\n\
            service = [{{ name = 'm', port = 1, to = 'host:1' }}]\n{rest}"
        )
    };
    let table = "models = {}";
    for (narrow, wide) in [
        (table, ""),
        ("models.web = 'none'", table),
        (table, "models.web = 'any'"),
        ("models.allow = ['a-1*']", "models.allow = ['a-*']"),
        ("models.allow = ['a-*']", table),
        ("models.budget = 1", "models.budget = 2"),
        ("models.tokens = 1", table),
        ("models.hosts.'a.test' = 'openai'", table),
        (table, "models.pass = ['x']"),
        (table, "models.requests = ['POST /v1/files']"),
        (table, "models.prices.a = { input = 0, output = 0 }"),
        (table, "models = {}\nrole.reviewer.allow = ['api.openai.com']"),
        (table, "models = {}\nrole.reviewer.secrets = ['K']"),
        (table, "models = {}\nrole.reviewer.services = ['m']"),
        ("models = {}\npipeline.model = 'anthropic/a'", "models = {}\npipeline.model = 'openai/a'"),
    ] {
        assert!(diff_text(&policy(narrow), &policy(wide)).starts_with("widens"), "{wide}");
    }
    let tighter =
        "models = { web = 'none', allow = ['a'], budget = 1, tokens = 1 }\npipeline.model = 'a'";
    assert!(!diff_text(&policy(table), &policy(tighter)).contains("widens"));
}

#[test]
fn whatever_sends_a_token_or_code_elsewhere_widens() {
    let widens = |old: &str, new: &str| Diff::between(&policy(old), &policy(new)).widens();
    assert!(widens("", "[forge]") && !widens("[forge]", ""));
    for key in [
        "url = 'https://a.test'",
        "kind = 'github'",
        "repository = 'a/b'",
        "remote = 'other'",
        "base = 'live'",
        "branch = 'release/{id}'",
        "merge = 'when-green'",
        "checks = []",
        "validate = 'true'",
        "label = 'bug'",
        "ignore_checks = ['a']",
        "review_bots = ['a']",
        "sign = true",
        "signoff = true",
        "tell_issue = true",
    ] {
        assert!(widens("[forge]", &format!("[forge]\n{key}")), "{key}");
    }
    assert!(widens("forge.draft = true", "[forge]") && !widens("[forge]", "forge.draft = true"));
    assert!(widens("forge.checks = ['a', 'b']", "forge.checks = ['a']"));
    assert!(!widens("forge.checks = ['a']", "forge.checks = ['a', 'b']"));
    assert!(!widens("forge.merge = 'when-green'", "forge = { wait = '5m', method = 'squash' }"));
}

#[test]
fn a_secret_that_is_withheld_from_a_role_still_guards_its_host() {
    let whole = "network.allow = ['a.test']\nsecret.K.hosts = ['a.test']\n";
    let withheld = format!("{whole}snapshot.role = 'gates'");
    assert_eq!(
        diff_text(whole, &withheld),
        "widens   sets the role to gates\nnarrows  no longer uses the secret K"
    );
    assert_eq!(
        diff_text(&withheld, "network.allow = ['a.test']\nsnapshot.role = 'gates'"),
        "widens   stops inspecting what is sent to a.test\n\
         widens   lets the agent send any credential to a.test"
    );
}

/// Makes every policy from these statements, and derives each kind of sandbox from it.
#[test]
fn a_change_that_gives_the_gates_or_setup_more_is_not_shown_as_harmless() {
    const HOST: &str = "api.anthropic.com";
    let statements = [
        "network.presets = ['claude']".to_owned(),
        format!("network.allow = ['{HOST}']"),
        "network.rule = [{ host = '*.anthropic.com' }]".to_owned(),
        format!("service = [{{ name = '{HOST}', port = 81, to = 'host:1' }}]"),
        format!("sandbox.setup_allow = ['tcp://{HOST}:81']"),
    ];
    let texts: Vec<_> = (0..1 << statements.len())
        .map(|chosen| {
            let kept = statements.iter().enumerate().filter(|(place, _)| chosen >> place & 1 == 1);
            let kept: Vec<_> = kept.map(|(_, statement)| statement.as_str()).collect();
            format!(
                "sandbox.setup = 'true'\ngate = [{{ name = 'g', run = 'true' }}]\n{}",
                kept.join("\n")
            )
        })
        .collect();
    let kinds = ["", "role = 'gates'", "setup = true", "role = 'gates', setup = true"];
    let derive = |text| kinds.map(|kind| policy(&format!("{text}\nsnapshot = {{ {kind} }}")));
    let projects: Vec<_> = texts.iter().map(derive).collect();

    let mut harmless = 0;
    for old in &projects {
        for new in projects.iter().filter(|new| !Diff::between(&old[0], &new[0]).widens()) {
            harmless += 1;
            old.iter().zip(new).for_each(|(old, new)| assert_no_wider(old, new, &[HOST]));
        }
    }
    assert!(harmless > 2 * projects.len(), "only {harmless} changes were harmless");

    let said = diff_text(&texts[0b001], &texts[0b011]);
    assert!(said.contains("allows api.anthropic.com to the gates too"), "{said}");
    let said = diff_text(&statements[0], &statements[..2].join("\n"));
    assert!(said.contains("any credential") && !said.contains("gates"), "{said}");
}

#[test]
fn large_policies_are_compared_rule_by_rule() {
    let many = |from: usize| {
        let hosts = list((from..from + 20_000).map(|number| format!("'h{number}.a.test'")));
        policy(&format!("network.allow = [{hosts}]"))
    };
    let diff = Diff::between(&many(0), &many(1));
    assert_eq!(
        diff.to_string(),
        "widens   allows h20000.a.test\nnarrows  no longer allows h0.a.test"
    );
}

const PATTERNS: &[&str] = &["a.test", "*.a.test", "x.a.test", "*.x.a.test", "y.x.a.test", "b.test"];
const NAMES: &[&str] =
    &["a.test", "x.a.test", "z.a.test", "y.x.a.test", "z.x.a.test", "b.test", "c.test"];
const REQUESTS: &[&str] = &["GET /p/**", "* /p/q", "GET /p/q?r", "POST /**", "GET /p/*", "GET /p"];

/// Generates one statement of a policy, as the list that it goes in and its text.
fn statement() -> impl Strategy<Value = (&'static str, String)> {
    let host =
        (select(&["", "http://", "tcp://"][..]), select(PATTERNS), select(&[":443", ":81"][..]))
            .prop_map(|(scheme, name, port)| format!("{scheme}{name}{port}"))
            .prop_filter("a valid entry", |entry| entry.parse::<Entry>().is_ok());
    let requests = || prop::collection::vec(select(REQUESTS), 0..3);
    let restriction = prop_oneof![
        Just(String::new()),
        Just(", inspect = true".to_owned()),
        requests().prop_map(|rules| format!(", requests = {rules:?}")),
        (1..4).prop_map(|limit| format!(", upload_limit = {limit}")),
    ];
    let served = prop::option::of(requests())
        .prop_map(|rules| rules.map_or(String::new(), |rules| format!(", requests = {rules:?}")));
    prop_oneof![
        8 => (host, restriction).prop_map(|(host, rest)| ("rule", format!("{{ host = '{host}'{rest} }}"))),
        2 => select(PATTERNS).prop_map(|name| ("deny", format!("'{name}'"))),
        1 => select(PATTERNS).prop_map(|name| ("secret", format!("'{name}'"))),
        1 => served.prop_map(|rest| ("service", format!("{{ name = 'x.a.test', port = 81, to = 'host:1'{rest} }}"))),
        1 => select(&["network.mode = 'ask'", "snapshot.learn = true", "snapshot.ceiling = ['*.a.test']"][..])
            .prop_map(|line| ("line", line.to_owned())),
    ]
}

fn assemble<'a>(
    statements: impl Iterator<Item = &'a (&'static str, String)> + Clone,
) -> Option<Policy> {
    let of = |kind| {
        statements.clone().filter(move |(list, _)| *list == kind).map(|(_, text)| text.as_str())
    };
    let [rules, deny, services, secrets] =
        ["rule", "deny", "service", "secret"].map(|kind| list(of(kind)));
    let lines = of("line").collect::<Vec<_>>().join("\n");
    Policy::parse_snapshot(&format!(
        "version = 1\nnetwork.rule = [{rules}]\nnetwork.deny = [{deny}]\nservice = [{services}]\n\
         secret.K.hosts = ['other.test', {secrets}]\n{lines}"
    ))
    .ok()
}

/// Holds `new` to `old` on every connection and request to `names` that the statements can tell
/// apart.
fn assert_no_wider(old: &Policy, new: &Policy, names: &[&str]) {
    let ways = [
        "https://N:443",
        "https://N:81",
        "http://N:443",
        "http://N:81",
        "tcp://N:443",
        "tcp://N:81",
    ];
    for target in names.iter().flat_map(|name| ways.map(|way| way.replace('N', name))) {
        let target: &Target = &target.parse().unwrap();
        let requests = ["GET", "POST"].into_iter().flat_map(|method| {
            ["/p", "/p/", "/p/q", "/p/q?r", "/p/q/s", "/t", "/p/../t"]
                .map(|path| Question::Request { target, method, path })
        });
        for question in requests.chain([Question::Connection(target)]) {
            let Decision::Allow(now) = new.decide(question) else { continue };
            let Decision::Allow(was) = old.decide(question) else { panic!("{question:?} is new") };
            assert_eq!(was.route() == &Route::Named, now.route() == &Route::Named, "{question:?}");
            assert!(now.is_inspected() || !was.is_inspected(), "{question:?}");
            let [was, now] = [was, now]
                .map(|permit| permit.upload_limit().map_or(u64::MAX, |(_, bytes)| *bytes));
            assert!(now <= was, "{question:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn when_nothing_widens_the_new_policy_allows_nothing_that_the_old_refused(
        shared in prop::collection::vec(statement(), 0..6),
        only_old in prop::collection::vec(statement(), 0..3),
        only_new in prop::collection::vec(statement(), 0..2),
    ) {
        let [old, new] = [&only_old, &only_new].map(|own| assemble(shared.iter().chain(own)));
        if let (Some(old), Some(new)) = (old, new) {
            prop_assert!(Diff::between(&old, &old).is_empty());
            for (old, new) in [(&old, &new), (&new, &old)] {
                if !Diff::between(old, new).widens() {
                    assert_no_wider(old, new, NAMES);
                }
            }
        }
    }
}
