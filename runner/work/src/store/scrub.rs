//! This module removes keys, tokens, email addresses, IP addresses and home paths from text that is
//! about to be stored.
//!
//! It recognises them by their form, so it can miss one. Each pass takes time linear in the text.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

const SECRET: &str = "[secret]";
const ADDRESS: &str = "[ip]";

/// A variable's value that is shorter than this may well be a common word.
const LEAST_SECRET_BYTES: usize = 8;

/// A run of mixed letters and digits of at least this length is treated as a key, even with no
/// other sign.
const LEAST_RANDOM_BYTES: usize = 32;

/// An AWS secret key may have slashes, so only its length tells it from a path.
const AWS_KEY_BYTES: usize = 40;

/// A variable whose name has one of these endings holds a secret, such as a forge's token.
const SECRET_VARIABLES: [&str; 4] = ["TOKEN", "KEY", "SECRET", "PASSWORD"];

struct Rule {
    /// The pattern is tried only on text that has one of these signs, which are in lower case.
    signs: &'static [&'static str],
    /// The pattern's group `private` is the part that is replaced.
    pattern: Regex,
    with: &'static str,
    applies: fn(&str) -> bool,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rule = |signs, pattern, with, applies| Rule {
        signs,
        pattern: Regex::new(pattern).expect("a valid pattern"),
        with,
        applies,
    };
    let always: fn(&str) -> bool = |_| true;
    vec![
        rule(
            &["private key"],
            r"(?s)(?<it>-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END [A-Z ]*-----|$))",
            SECRET,
            always,
        ),
        rule(
            &["private key"],
            r"(?<it>([A-Za-z0-9+/=]+\r?\n)+-----END [A-Z ]*PRIVATE KEY-----)",
            SECRET,
            always,
        ),
        rule(&["://"], r"://(?<it>[^/\s]+)@", SECRET, always),
        rule(
            &[
                "sk-", "k_", "gh", "_pat_", "glpat-", "xox", "npm_", "pypi-", "hf_", "lin_",
                "akia", "asia", "aiza", "ya29", "eyj",
            ],
            concat!(
                r"(\b|\\[nt])(?<it>(sk-|[rs]k_(live|test)_|gh[oprsu]_|github_pat_|glpat-|xox[a-z]-|lin_api_|AIza|ya29\.)[\w-]{12,}",
                r"|(npm_|hf_|pypi-)[A-Za-z0-9]{30}[\w-]*|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w.-]{8,})"
            ),
            SECRET,
            always,
        ),
        rule(
            &["authorization", "cookie"],
            r#"(?i)(authorization|cookie)[\\"']*: *[\\"']*(?<it>[^\r\n\\"']+)"#,
            SECRET,
            always,
        ),
        // These rules are for curl only. In other programs the same flags name an account, as in
        // `docker run -u 1000:1000`.
        rule(
            &["curl"],
            r#"(^|\s)(-[A-Za-z]*[uU] *|--(proxy-)?user[= ]+)\\?["'](?<it>[^\s\\"':]*:[^\r\n\\"']*)\\?["']"#,
            SECRET,
            always,
        ),
        rule(
            &["curl"],
            r#"(^|[\s\\"'])(-[A-Za-z]*[uU][\s\\"',]*|--(proxy-)?user[=\s\\"',]+)(?<it>([^\s\\"':-][^\s\\"':]*)?:[^\s\\"']*)"#,
            SECRET,
            always,
        ),
        rule(&["bearer ", "token "], r"(?i)\b(bearer|token) +(?<it>[\w.~+/=-]+)", SECRET, is_key),
        rule(
            &["pass", "secret"],
            r#"(?i)((password|passwd|_pass)[\\"']* *[:=] *[\\"']*|--password +|secret(=|[\\"']* *[:=] *[\\"']+))(?<it>[^\s\\"'&=:][^\s\\"'&]*)"#,
            SECRET,
            always,
        ),
        rule(
            &["key", "token", "secret", "passw", "credential"],
            r#"(?i)(key|token|secret|password|passwd|credential)(s|_base)?[\\"']* *[:=] *[\\"']*(?<it>[\w+/][^\s\\"',;&]*)"#,
            SECRET,
            is_key,
        ),
        rule(&["@"], r"(?<it>[\w.%+-]+@([A-Za-z0-9-]+\.)+[A-Za-z]{2,})\b", "[email]", always),
        rule(
            &["/home/", "/users/", "/root", r"\users\"],
            r#"(^|[^\w.~-])(?<it>(/var)?/(home|Users)/[^/\s"':,;)\]]+|/root\b|[A-Z]:\\+Users\\+[^\\\s"']+)"#,
            "~",
            always,
        ),
    ]
});

/// These are the values that this process knows to be private, longest first, each with its
/// replacement.
static KNOWN: LazyLock<Vec<(String, &str)>> = LazyLock::new(|| {
    let secrets = std::env::vars_os().filter_map(|(name, value)| {
        let is_secret = SECRET_VARIABLES.iter().any(|end| name.to_string_lossy().ends_with(end));
        let value = value.into_string().ok().filter(|it| it.len() >= LEAST_SECRET_BYTES)?;
        is_secret.then_some((value, SECRET))
    });
    // A home directly below the root, such as /app, would match parts of other paths.
    let home = std::env::home_dir().filter(|home| home.components().count() > 2);
    let home =
        home.map(|home| (format!("{}/", home.to_string_lossy().trim_end_matches('/')), "~/"));
    let mut known: Vec<_> = secrets.chain(home).collect();
    known.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    known
});

pub fn scrub(text: &str) -> String {
    // A colour code can be next to a private value or inside it, and would hide it from the
    // patterns.
    if let Cow::Owned(plain) = console::strip_ansi_codes(text) {
        let scrubbed = scrub_plain(&plain);
        if scrubbed != plain {
            return scrubbed;
        }
    }
    scrub_plain(text)
}

fn scrub_plain(text: &str) -> String {
    let mut text = KNOWN.iter().fold(text.to_owned(), |text, (it, with)| text.replace(it, with));
    let lower = text.to_ascii_lowercase();
    for rule in RULES.iter().filter(|rule| rule.signs.iter().any(|sign| lower.contains(sign))) {
        text = rule.pattern.replace_all(&text, |found: &Captures| rule.replace(found)).into_owned();
    }
    let text = each_word(&text, "+_-", |word| is_random(word).then(|| SECRET.to_owned()));
    let is_key =
        |word: &str| (word.len() == AWS_KEY_BYTES && is_random(word)).then(|| SECRET.to_owned());
    // In text that was escaped as a string, `\n` is joined to the word that follows it.
    let text = each_word(&text, "+/", is_key);
    let lines = text.split("\\n").map(|line| each_word(line, ".:_", without_address));
    lines.collect::<Vec<_>>().join("\\n")
}

impl Rule {
    fn replace(&self, found: &Captures) -> String {
        match found.get(0).zip(found.name("it")) {
            Some((all, it)) if (self.applies)(it.as_str()) => {
                let (start, end) = (it.start() - all.start(), it.end() - all.start());
                [&found[0][..start], self.with, &found[0][end..]].concat()
            }
            _ => found[0].to_owned(),
        }
    }
}

/// Returns whether `value` looks like a key. This tells `token: 4f9a1c77` from `unexpected token:
/// identifier`.
fn is_key(value: &str) -> bool {
    let is_plain = !value.contains(|c: char| c.is_ascii_digit()) && value.len() < 20;
    value.len() >= LEAST_SECRET_BYTES && !is_plain && !value.starts_with("ringwall-placeholder-")
}

/// Returns whether `word` looks random. Random text switches between capitals, small letters and
/// digits at three places in five. A long name seldom switches, and a commit's id has only two of
/// the three classes.
fn is_random(word: &str) -> bool {
    if word.len() < LEAST_RANDOM_BYTES {
        return false;
    }
    let class = |byte: u8| (byte.is_ascii_uppercase(), byte.is_ascii_digit());
    let classes: Vec<_> = word.bytes().filter(u8::is_ascii_alphanumeric).map(class).collect();
    let changes = classes.windows(2).filter(|pair| pair[0] != pair[1]).count();
    b"Aa0".iter().all(|&byte| classes.contains(&class(byte))) && 100 * changes > 45 * word.len()
}

fn without_address(word: &str) -> Option<String> {
    if !word.contains(['.', ':']) || !word.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    // A Python slice such as `1::2` is not an address.
    if !word.contains('.') && word.split(':').all(|group| group.len() < 3) {
        return None;
    }
    let bare = word.trim_end_matches(['.', ':']);
    // A label may come before the address, as in `addr:2001:db8::1`.
    let mut starts = [0].into_iter().chain(bare.find(':').map(|at| at + 1));
    if let Some(start) = starts.find(|&start| bare[start..].parse::<IpAddr>().is_ok()) {
        return Some([&word[..start], ADDRESS, &word[bare.len()..]].concat());
    }
    Some(each_word(word, ".", |part| {
        let bare = part.trim_matches('.');
        bare.parse::<Ipv4Addr>().ok().map(|_| part.replace(bare, ADDRESS))
    }))
}

/// Replaces each word of `text` for which `change` returns a replacement. A word is a run of ASCII
/// letters, digits and the characters in `more`.
fn each_word(text: &str, more: &str, change: impl Fn(&str) -> Option<String>) -> String {
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && !more.contains(c);
    let mut changed = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_gap) {
        let word = piece.trim_end_matches(is_gap);
        changed.push_str(change(word).as_deref().unwrap_or(word));
        changed.push_str(&piece[word.len()..]);
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_addresses_and_homes_are_removed_and_the_rest_of_the_message_stays() {
        let github = format!("ghp_{}", "made0up".repeat(5));
        for (text, wanted) in [
            ("401 for sk-ant-api03-made-up-51.", "401 for [secret]."),
            (&format!("remote: {github} expired"), "remote: [secret] expired"),
            ("id AKIAMADEUPMADEUP0000!", "id [secret]!"),
            ("jwt eyJtYWRlIjoxfQ.eyJ1cCI6Mn0.c2ln end", "jwt [secret] end"),
            ("Authorization: Basic bWU6cHc=\nnext", "Authorization: [secret]\nnext"),
            ("sent token 0123456789abcdef0123 twice", "sent token [secret] twice"),
            (
                r#"{\"password\":\"pw\",\"key\":\"a1b2c3d4e5\"}"#,
                r#"{\"password\":\"[secret]\",\"key\":\"[secret]\"}"#,
            ),
            (r"a\nsk-made-up-made-up\n10.1.2.3", r"a\n[secret]\n[ip]"),
            (
                "password: horse, DB_PASS=x --password y",
                "password: [secret] DB_PASS=[secret] --password [secret]",
            ),
            ("a: bW/FkZQ\n-----END PRIVATE KEY-----", "a: [secret]"),
            ("got q7Zk2LmX9vRt4/BnW8cYp1HsD6f/Gj3AeU5oKi0x", "got [secret]"),
            ("DB_PASSWORD=hunter make", "DB_PASSWORD=[secret] make"),
            (r#"{"api_key": "a1b2c3d4e5", "n": 1}"#, r#"{"api_key": "[secret]", "n": 1}"#),
            ("GET /x?access_token=a1b2c3d4e5&page=2", "GET /x?access_token=[secret]&page=2"),
            ("curl -u 'pat:correct horse' -s", "curl -u '[secret]' -s"),
            ("curl -u pat:hor$e:1 https://a.test", "curl -u [secret] https://a.test"),
            (
                "curl -fsSupat:pw --user 'key:' -U :pw",
                "curl -fsSu[secret] --user '[secret]' -U [secret]",
            ),
            (r#"["curl","--proxy-user","pat:pw"]"#, r#"["curl","--proxy-user","[secret]"]"#),
            ("postgres://app:p@ss@db.test/x", "postgres://[secret]@db.test/x"),
            (
                "a\n-----BEGIN EC PRIVATE KEY-----\nbWFkZQ\n-----END EC PRIVATE KEY-----\nb",
                "a\n[secret]\nb",
            ),
            ("cut -----BEGIN PRIVATE KEY-----\nbWFkZQ", "cut [secret]"),
            ("got q7Zk2LmX9vRt4BnW8cYp1HsD6fGj3AeU", "got [secret]"),
            ("by <first.last+ci@mail.example.com>.", "by <[email]>."),
            ("dial 10.1.2.3:5432, then 203.0.113.9.", "dial [ip]:5432, then [ip]."),
            ("inet addr:192.168.0.7/24", "inet addr:[ip]/24"),
            (
                "[2001:db8::1]:443 fe80::1%eth0 fd00::1: refused",
                "[[ip]]:443 [ip]%eth0 [ip]: refused",
            ),
            ("peer:2001:db8::7 and ::ffff:10.0.0.1", "peer:[ip] and [ip]"),
            ("to \x1b[31m10.1.2.3\x1b[0m", "to [ip]"),
            ("at /home/pat/app/a.js:3 (/Users/pat)", "at ~/app/a.js:3 (~)"),
            (r"file:///home/pat/x /root/.npm C:\Users\pat\x", r"file://~/x ~/.npm ~\x"),
        ] {
            assert_eq!(scrub(text), wanted);
            assert_eq!(scrub(wanted), wanted);
        }
    }

    #[test]
    fn what_only_looks_like_them_is_kept() {
        for text in [
            "std::fs::read at src/a.rs:10:5, in u8::MAX or f32::EPSILON, at 12:30:45",
            "react@18.2.0 needs 1.2.3, not v1.2.3.4 or 1.2.3.4.5 or 300.1.2.3",
            "commit 7b14e45d0c6a4b1f8e2d9c3a5b7f6e1d2c4a8b90 is not a task-0001-a-long-branch-name",
            "unexpected token: identifier; KeyError: 'name'; Token::Ident2024x; the secret: none",
            "TestHttp2ServerHandlesVeryLargeFrames failed in /workspace/src/home/index.ts",
            "docker run -u 1000:1000 --user app:app",
            "curl -u pat --url https://a.test --user-agent a:b | sort -u -k1:2",
            "x[::2] == a[1::2], in Password::new",
            "GET /users/42 and /rooted, with API_KEY=ringwall-placeholder-API_KEY",
            "\x1b[31mfailed\x1b[0m: é 日本",
        ] {
            assert_eq!(scrub(text), text);
        }
    }
}
