//! These tests read `[forge]`.

use ringwall_policy::{Forge, Policy};

fn parse(keys: &str) -> Result<Forge, String> {
    let policy = Policy::parse(&format!("version = 1\n[forge]\n{keys}"));
    policy.map(|policy| policy.forge.clone()).map_err(|error| error.invalid.cause)
}

#[test]
fn a_url_is_the_front_page_however_it_is_written() {
    for url in ["https://A.test/git", "https://a.test/git/", " https://a.test/git/api/v1/"] {
        let read = parse(&format!("url = '{url}'")).unwrap().url.unwrap();
        assert_eq!(read.as_str(), "https://a.test/git/");
    }
}

#[test]
fn a_value_that_could_mislead_git_or_the_reader_is_refused() {
    assert!(parse("remote = 'upstream'\nbranch = 'bot/{unit}_{title}'").is_ok());
    for keys in [
        "url = 'a.test'",
        "url = 'https://github.com@a.test'",
        "url = 'ssh://a.test'",
        "remote = '--upload-pack=x'",
        "remote = 'https://a.test/x'",
        "base = 'a:b'",
        "repository = 'app'",
        "repository = 'acme/../other'",
        "branch = '{type}/{title}'",
        "branch = '{id}-{name}'",
        "branch = '-{id}'",
        "merge = true",
        "validate = ' '",
    ] {
        assert!(parse(keys).is_err(), "{keys}");
    }
}
