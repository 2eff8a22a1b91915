//! These tests read good and bad policy files.

use ringwall_policy::{MAX_FILE_BYTES, Policy, snapshot};

use crate::{expect, policy};

fn error(text: &str) -> String {
    Policy::parse(text).unwrap_err().to_string()
}

#[test]
fn a_bad_entry_is_named_with_its_line_and_its_corrected_form() {
    for (entry, fix) in [
        ("", "\"api.example.com\""),
        ("192.0.2.1", "private_ranges"),
        ("10.0.0.0/8", "private_ranges"),
        ("[2001:db8::1]:443", "private_ranges"),
        ("https://a.test/docs/page", "write \"a.test\""),
        ("a.test:22", "write \"tcp://a.test:22\""),
        ("a.test:80", "write \"http://a.test\""),
        ("a.test:0", "such as :8443"),
        ("a.test:65536", "such as :8443"),
        ("ssh://a.test", "write \"tcp://a.test:22\""),
        ("tcp://a.test", "tcp://a.test:22"),
        ("tcp://*.a.test:22", "tcp://host.a.test:22"),
        (".a.test", "write \"*.a.test\""),
        ("*a.test", "write \"*.a.test\""),
        ("*", "write \"*.example.com\""),
        ("*.com", "*.example.com"),
        ("*.co.uk", "*.example.co.uk"),
        ("*.github.io", "*.example.github.io"),
        ("a.test, b.test", "one name in each entry"),
        ("localhost:3000", "[[service]]"),
    ] {
        let error =
            error(&format!("version = 1\n[network]\nallow = [\n  'ok.test',\n  '{entry}',\n]"));
        assert!(error.starts_with(&format!("line 5: {entry:?}")) && error.contains(fix), "{error}");
    }
}

#[test]
fn each_entry_that_a_hint_proposes_is_valid() {
    let mut proposed = 0;
    for start in ["", "tcp://", "ssh://", "http://", "mongodb+srv://", "git@", "https://me:pw@"] {
        for name in ["a.test", "a.db.test", "*.db.test", "*.github.io", "localhost", "10.0.0.1"] {
            for end in ["", ":80", ":22", ":27017", ":x", "/path", ":22/path"] {
                let text = format!("{start}{name}{end}");
                let Err(invalid) = text.parse::<ringwall_policy::Entry>() else { continue };
                let quoted = invalid.fix.split('"').skip(1).step_by(2);
                for entry in quoted.filter(|_| !invalid.fix.contains("[[service]]")) {
                    assert!(entry.parse::<ringwall_policy::Entry>().is_ok(), "{text}: {invalid}");
                    proposed += 1;
                }
            }
        }
    }
    assert!(proposed > 100, "{proposed}");
}

#[test]
fn a_secrets_place_must_be_one_that_cannot_be_mistaken() {
    for (settings, fix) in [
        ("query.key = ['* /maps']", "a method and a path"),
        ("form.key = ['POST /**']", "a method and a path"),
        ("path = ['POST /bot/send']", "{} once"),
        ("path = ['POST /*{}/send']", "no star"),
        ("template = 'Token hunter2'", "{} once"),
        ("user = 'me:hunter2'", "no colon"),
        ("placeholder = 'short'", "8 or more"),
        ("placeholder = 'sk-0000000000'", "another secret"),
        ("refresh = '45m'", "add `command`"),
        ("aws_services = ['s3']", "write both"),
        ("aws_services = ['s3']\naws_regions = ['r']\nuser = 'me'", "never sent"),
    ] {
        let error = error(&format!(
            "version = 1\nsecret.A = {{ hosts = ['a.test'], placeholder = 'sk-0000000000' }}
             [secret.B]\nhosts = ['a.test']\n{settings}"
        ));
        assert!(error.contains(fix) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_bad_key_or_value_is_named_with_its_line_and_its_corrected_form() {
    for (body, fix) in [
        ("[network]\nalow = []", "write `allow`"),
        ("[sandbox]\nallow = []", "move it under [network]"),
        ("[network]\nallow = 'a.test'", "allow = [\"a.test\"]"),
        ("[network]\nallow = [“a.test”]", "straight quotes"),
        ("[network]\npresets = ['claud']", "write \"claude\""),
        ("[network]\ndeny = ['a.test:443']", "write \"a.test\""),
        ("[network]\nmode = 'enforcing'", "mode = \"enforce\""),
        ("[network]\nprivate_ranges = ['127.0.0.0/8']", "[[service]]"),
        ("[network]\nprivate_ranges = ['10.1.2.3/8']", "\"10.0.0.0/8\""),
        ("[network]\nresolvers = ['dns.test']", "10.20.0.53:53"),
        ("[network]\nsynthetic_range = '192.0.0.0/16'", "198.18.0.0/15"),
        ("\nservice = [{ name = 'localhost', port = 61001, to = 'host:1' }]", "another port"),
        ("\n[network.rule]\nhost = 'a.test'", "[[network.rule]]"),
        (
            "[network]\nallow = ['tcp://a.test:22']\n[secret.KEY]\nhosts = ['a.test']",
            "remove the tcp:// rule",
        ),
        ("[secret.KEY]\nhosts = ['http://a.test']", "without http://"),
        ("\n[secret.'../KEY']\nhosts = ['a.test']", "API_KEY"),
        ("[sandbox]\nmemory = 8", "\"8 GiB\""),
        ("[sandbox]\npids = -1", "pids = 4096"),
        ("[sandbox]\nimage = '../containers/json'", "node:22"),
        ("\n[snapshot]\nlearn = true", "remove it"),
    ] {
        let error = error(&format!("version = 1\n{body}"));
        assert!(error.starts_with("line 3: ") && error.contains(fix), "{error}");
    }
}

#[test]
fn a_password_that_was_pasted_in_is_never_repeated() {
    for line in [
        "allow = ['https://me:hunter2@a.test']",
        "upstream_proxy = 'http://me:hunter2@proxy.test:3128'",
    ] {
        let error = error(&format!("version = 1\n[network]\n{line}"));
        assert!(error.contains("login") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_missing_or_newer_version_and_a_huge_or_deep_file_are_refused() {
    assert!(error("").contains("version = 1"));
    assert!(error("version = 2\n[later]").contains("upgrade Ringwall"));
    assert!(error(&format!("version = 1\n{}", "#".repeat(MAX_FILE_BYTES))).contains("8 MiB"));
    assert!(
        error(&format!("version = 1\nnetwork.allow = {}", "[".repeat(100_000)))
            .starts_with("line 2")
    );
}

#[test]
fn a_file_as_people_save_and_type_it_is_the_same_policy() {
    let clean = policy(
        "[network]\nallow = ['a.test', 'xn--bcher-kva.test']\n[sandbox]\nmemory = 8589934592\ncpus = 2",
    );
    for memory in ["8g", "8G", "8 GiB", "8gib", "8Gi", "8192m", "8\u{a0}GiB"] {
        let typed = format!(
            "\u{feff}version = 1\r\n[network]\r\n\tallow = [' HTTPS://A.Test.:443/ ', 'Bücher.test',]\r\n[sandbox]\r\nmemory = '{memory}'\r\ncpus = '2'"
        );
        assert_eq!(*Policy::parse(&typed).unwrap(), *clean, "{memory}");
        assert_eq!(
            Policy::parse_snapshot(&snapshot(Some(&typed)).unwrap()).unwrap().sandbox,
            clean.sandbox
        );
    }
}

#[test]
fn a_snapshot_keeps_the_hosts_that_its_presets_had_when_it_was_accepted() {
    let file = "version = 1\n[network]\npresets = ['gitlab']\n";
    let accepted = snapshot(Some(file)).unwrap();
    assert_eq!(
        Policy::parse_snapshot(&accepted).unwrap().network,
        Policy::parse(file).unwrap().network
    );
    let older = Policy::parse_snapshot(&accepted.replace("gitlab.com", "older.test")).unwrap();
    expect(&older, &[("older.test", "allowed"), ("gitlab.com", "not-listed")]);
}
