//! These tests check properties on generated names, entries and policies.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringwall_policy::{Decision, Entry, HostName, Policy, Target};

use crate::{decide, policy};

/// Generates a name from few labels, so that names often overlap.
fn name() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(&["a", "b", "ab"][..]), 1..4)
        .prop_map(|labels| format!("{}.test", labels.join(".")))
}

fn pattern() -> impl Strategy<Value = String> {
    (prop::sample::select(&["", "*."][..]), name()).prop_map(|(star, name)| format!("{star}{name}"))
}

fn port() -> impl Strategy<Value = u16> {
    prop::sample::select(&[443, 8443][..])
}

/// Matches a name in the plainest way, without the code under test.
fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == name, |suffix| name.ends_with(suffix))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_target_is_allowed_just_when_an_entry_matches_and_no_deny_does_in_any_order(
        allow in prop::collection::vec((pattern(), port()), 0..8),
        deny in prop::collection::vec(pattern(), 0..3),
        targets in prop::collection::vec((name(), port()), 8),
    ) {
        let mut entries: Vec<_> = allow.iter().map(|(pattern, port)| format!("{pattern}:{port}")).collect();
        let forwards = policy(&format!("network = {{ allow = {entries:?}, deny = {deny:?} }}"));
        entries.reverse();
        let backwards = policy(&format!("network = {{ deny = {deny:?}, allow = {entries:?} }}"));
        for (name, port) in targets {
            let expected = allow.iter().any(|(pattern, own)| *own == port && matches(pattern, &name))
                && !deny.iter().any(|pattern| matches(pattern, &name));
            let decision = decide(&forwards, &format!("{}.:{port}", name.to_uppercase()));
            prop_assert_eq!(matches!(decision, Decision::Allow(_)), expected);
            prop_assert_eq!(decision, decide(&backwards, &format!("{name}:{port}")));
        }
    }

    #[test]
    fn a_name_that_is_accepted_is_plain_and_already_canonical(bytes in "[a-cA-C0-9x._\\-*:%\\x00\r\n é]{0,12}") {
        if let Ok(name) = HostName::from_wire(bytes.as_bytes()) {
            prop_assert!(name.as_str().bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b'_')));
            prop_assert!(name.as_str().parse::<std::net::IpAddr>().is_err());
            prop_assert_eq!(name.as_str().parse(), Ok(name));
        }
    }

    #[test]
    fn the_line_that_a_target_is_written_as_allows_just_that_target(
        scheme in prop::sample::select(&["https", "http", "tcp"][..]),
        name in name(),
        port in prop_oneof![1..=u16::MAX, prop::sample::select(&[22, 80, 443][..])],
    ) {
        let target: Target = format!("{scheme}://{name}:{port}").parse().unwrap();
        prop_assert_eq!(target.to_string().parse::<Entry>().unwrap().target(), Some(target));
    }

    #[test]
    fn any_entry_gives_a_policy_or_an_error_free_of_control_characters(entry in "(https?://|tcp://|\\*\\.)?[a-b.:/@*\\[\\]0-9\\x1bé ]{0,10}") {
        let written = toml_edit::Value::from(entry);
        if let Err(error) = Policy::parse(&format!("version = 1\nnetwork.allow = [{written}]")) {
            prop_assert_eq!(error.line, 2);
            prop_assert!(!error.to_string().contains(char::is_control));
        }
    }
}
