//! This module removes keys, tokens, email addresses, IP addresses and home paths from text that is
//! about to be stored.
//!
//! It recognises them by their form, so it can miss one. Each pass takes time linear in the text.

mod patterns;

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

pub(crate) use self::patterns::replace_keys;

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

/// These are the values that this process knows to be private, longest first, each with its
/// replacement.
static KNOWN: LazyLock<Vec<(String, &str)>> = LazyLock::new(|| {
    let secrets = std::env::vars_os().filter_map(|(name, value)| {
        let is_secret = SECRET_VARIABLES.iter().any(|end| name.to_string_lossy().ends_with(end));
        let value = value.into_string().ok().filter(|value| value.len() >= LEAST_SECRET_BYTES)?;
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
    let text = KNOWN
        .iter()
        .fold(text.to_owned(), |text, (value, replacement)| text.replace(value, replacement));
    let text = patterns::replace_matches(text);
    let text = each_word(&text, "+_-", |word| is_random(word).then(|| SECRET.to_owned()));
    let is_key =
        |word: &str| (word.len() == AWS_KEY_BYTES && is_random(word)).then(|| SECRET.to_owned());
    // In text that was escaped as a string, `\n` is joined to the word that follows it.
    let text = each_word(&text, "+/", is_key);
    let lines = text.split("\\n").map(|line| each_word(line, ".:_", without_address));
    lines.collect::<Vec<_>>().join("\\n")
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
mod tests;
