//! These tests read the policy of the sandbox that runs setup.

use ringwall_policy::diff::Diff;
use ringwall_policy::{Decision, Policy, Question};

const FILE: &str = "version = 1\n[network]\nallow = ['a.test']\ndeny = ['no.test']\n\
    [secret.MODEL]\nhosts = ['a.test']\n[secret.MIRROR]\nhosts = ['mirror.test']\n\
    [sandbox]\nsetup = 'make'\nsetup_secrets = ['MIRROR']\n\
    setup_allow = ['mirror.test', 'no.test']\n";

fn gets(snapshot: &str) -> String {
    let policy = Policy::parse_snapshot(&format!("{FILE}[snapshot]\n{snapshot}")).unwrap();
    let hosts = ["a.test", "mirror.test", "no.test"].into_iter().filter(|host| {
        let target = host.parse().unwrap();
        matches!(policy.decide(Question::Connection(&target)), Decision::Allow(_))
    });
    hosts.chain(policy.secrets.keys().map(String::as_str)).collect::<Vec<_>>().join(" ")
}

#[test]
fn only_setup_has_its_hosts_and_secrets_and_deny_and_the_ceiling_bind_it() {
    assert_eq!(gets(""), "a.test MODEL");
    assert_eq!(gets("setup = true"), "a.test mirror.test MIRROR MODEL");
    assert_eq!(gets("setup = true\nrole = 'gates'"), "a.test mirror.test MIRROR");
    let narrow = "setup = true\nrole = 'gates'\n[role.gates]\nallow = []";
    assert_eq!(gets(narrow), "mirror.test MIRROR");
    assert_eq!(gets("setup = true\nceiling = ['a.test']"), "a.test MIRROR MODEL");
}

#[test]
fn a_new_command_host_or_secret_for_setup_widens() {
    for (old, new) in [
        ("'make'", "'make all'"),
        ("'make'", "'make'\nsetup_inputs = []"),
        ("'no.test']\n", "'no.test', 'b.test']\n"),
        ("hosts = ['mirror.test']", "hosts = ['mirror.test', 'a.test']"),
        ("setup_secrets = ['MIRROR']", ""),
    ] {
        let (start, end) = FILE.rsplit_once(old).unwrap();
        let changed = Policy::parse(&format!("{start}{new}{end}")).unwrap();
        assert!(Diff::between(&Policy::parse(FILE).unwrap(), &changed).widens(), "{new}");
    }
}

#[test]
fn a_secret_that_is_not_declared_and_hosts_with_no_command_are_refused() {
    let cause = |text: String| Policy::parse(&text).unwrap_err().invalid.cause;
    assert!(cause(FILE.replace("['MIRROR']", "['MIROR']")).contains("no secret \"MIROR\""));
    assert!(cause(FILE.replace("setup = 'make'", "")).contains("no command"));
    assert!(cause("version = 1\nsandbox.setup_inputs = []".into()).contains("no command"));
}
