//! This module lists the patterns of private text, and replaces what they match.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::{LEAST_SECRET_BYTES, SECRET};

struct ScrubRule {
    /// The pattern is tried only on text that has one of these signs, which are in lower case.
    signs: &'static [&'static str],
    /// The pattern's group `private` is the part that is replaced.
    pattern: Regex,
    replacement: &'static str,
    applies: fn(&str) -> bool,
}

static RULES: LazyLock<Vec<ScrubRule>> = LazyLock::new(|| {
    let rule = |signs, pattern, replacement, applies| ScrubRule {
        signs,
        pattern: Regex::new(pattern).expect("a valid pattern"),
        replacement,
        applies,
    };
    let always: fn(&str) -> bool = |_| true;
    vec![
        rule(
            &["private key"],
            r"(?s)(?<private>-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END [A-Z ]*-----|$))",
            SECRET,
            always,
        ),
        rule(
            &["private key"],
            r"(?<private>([A-Za-z0-9+/=]+\r?\n)+-----END [A-Z ]*PRIVATE KEY-----)",
            SECRET,
            always,
        ),
        rule(&["://"], r"://(?<private>[^/\s]+)@", SECRET, always),
        rule(
            &[
                "sk-", "k_", "gh", "_pat_", "glpat-", "xox", "npm_", "pypi-", "hf_", "lin_",
                "akia", "asia", "aiza", "ya29", "eyj",
            ],
            concat!(
                r"(\b|\\[nt])(?<private>(sk-|[rs]k_(live|test)_|gh[oprsu]_|github_pat_|glpat-|xox[a-z]-|lin_api_|AIza|ya29\.)[\w-]{12,}",
                r"|(npm_|hf_|pypi-)[A-Za-z0-9]{30}[\w-]*|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w.-]{8,})"
            ),
            SECRET,
            always,
        ),
        rule(
            &["authorization", "cookie"],
            r#"(?i)(authorization|cookie)[\\"']*: *[\\"']*(?<private>[^\r\n\\"']+)"#,
            SECRET,
            always,
        ),
        // These rules are for curl only. In other programs the same flags name an account, as in
        // `docker run -u 1000:1000`.
        rule(
            &["curl"],
            r#"(^|\s)(-[A-Za-z]*[uU] *|--(proxy-)?user[= ]+)\\?["'](?<private>[^\s\\"':]*:[^\r\n\\"']*)\\?["']"#,
            SECRET,
            always,
        ),
        rule(
            &["curl"],
            r#"(^|[\s\\"'])(-[A-Za-z]*[uU][\s\\"',]*|--(proxy-)?user[=\s\\"',]+)(?<private>([^\s\\"':-][^\s\\"':]*)?:[^\s\\"']*)"#,
            SECRET,
            always,
        ),
        rule(
            &["bearer ", "token "],
            r"(?i)\b(bearer|token) +(?<private>[\w.~+/=-]+)",
            SECRET,
            is_key,
        ),
        rule(
            &["pass", "secret"],
            r#"(?i)((password|passwd|_pass)[\\"']* *[:=] *[\\"']*|--password +|secret(=|[\\"']* *[:=] *[\\"']+))(?<private>[^\s\\"'&=:][^\s\\"'&]*)"#,
            SECRET,
            always,
        ),
        rule(
            &["key", "token", "secret", "passw", "credential"],
            r#"(?i)(key|token|secret|password|passwd|credential)(s|_base)?[\\"']* *[:=] *[\\"']*(?<private>[\w+/][^\s\\"',;&]*)"#,
            SECRET,
            is_key,
        ),
        rule(&["@"], r"(?<private>[\w.%+-]+@([A-Za-z0-9-]+\.)+[A-Za-z]{2,})\b", "[email]", always),
        rule(
            &["/home/", "/users/", "/root", r"\users\"],
            r#"(^|[^\w.~-])(?<private>(/var)?/(home|Users)/[^/\s"':,;)\]]+|/root\b|[A-Z]:\\+Users\\+[^\\\s"']+)"#,
            "~",
            always,
        ),
    ]
});

/// Replaces everything in `text` that a pattern matches.
pub(super) fn replace_matches(text: String) -> String {
    replace_with(text, |rule, _| Some(rule.replacement))
}

/// Replaces each key or password in `text` for which `is_meant` holds, and nothing else.
pub(crate) fn replace_keys(text: &str, with: &str, is_meant: impl Fn(&str) -> bool) -> String {
    let choose = |rule: &ScrubRule, found: &str| {
        (rule.replacement == SECRET && is_meant(found)).then_some(with)
    };
    replace_with(text.to_owned(), choose)
}

fn replace_with<'a>(
    mut text: String,
    choose: impl Fn(&ScrubRule, &str) -> Option<&'a str>,
) -> String {
    let lower = text.to_ascii_lowercase();
    for rule in RULES.iter().filter(|rule| rule.signs.iter().any(|sign| lower.contains(sign))) {
        let replace = |found: &Captures| {
            let private = found.name("private").filter(|private| (rule.applies)(private.as_str()));
            let with = private.and_then(|private| choose(rule, private.as_str()));
            let (Some(all), Some(private), Some(with)) = (found.get(0), private, with) else {
                return found[0].to_owned();
            };
            let (start, end) = (private.start() - all.start(), private.end() - all.start());
            [&found[0][..start], with, &found[0][end..]].concat()
        };
        text = rule.pattern.replace_all(&text, replace).into_owned();
    }
    text
}

/// Returns whether `value` looks like a key. This tells `token: 4f9a1c77` from `unexpected token:
/// identifier`.
fn is_key(value: &str) -> bool {
    let is_plain = !value.contains(|c: char| c.is_ascii_digit()) && value.len() < 20;
    value.len() >= LEAST_SECRET_BYTES && !is_plain && !value.starts_with("ringwall-placeholder-")
}
