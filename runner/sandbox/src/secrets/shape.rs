//! This module checks that a key or a login looks right before it is stored. No message here
//! repeats any part of one.

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::error::Failure;
use ringwall_protocol::page::PLACEHOLDER_PREFIX;
use serde_json::Value as Json;

use super::preset::{self, KeyShape};
use super::value::SecretValue;

/// Returns the key in `text`, for `harness`. If the provider gives all keys one length, the key
/// must have that length, and may come in the pieces that a narrow terminal made. Any other key may
/// be a gateway's, and is refused only for something that no key has.
pub(super) fn key(harness: &str, text: &str) -> Result<SecretValue> {
    let joined = joined(text);
    let Some((owner, shape)) = shape_of(&joined) else { return key_of_any_shape(text) };
    if owner != harness {
        bail!(
            Failure::usage(format!("that is a key for {owner}, not for {harness}"))
                .hint(format!("give it to `ringwall login {owner}`"))
        );
    }
    let KeyShape { start, length } = shape;
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    ensure!(joined.chars().all(is_plain), Failure::usage("other text came with the key"));
    if joined.len() != *length {
        let found = joined.len();
        bail!(
            Failure::usage(format!(
                "it has {found} characters, and a key that starts with {start} has {length}"
            ))
            .hint("copy all of it once, with each line if it wraps")
        );
    }
    SecretValue::new(joined.as_bytes())
}

/// Says whether `text` is only the first part of a key.
pub fn is_cut(text: &str) -> bool {
    let joined = joined(text);
    shape_of(&joined).is_some_and(|(_, shape)| joined.len() < shape.length)
}

/// Checks that `bytes` are a harness's login file, with a token in a field that has one of `names`.
pub(super) fn check_login(bytes: &[u8], names: &[String]) -> Result<()> {
    let login: Json = serde_json::from_slice(bytes).context("it is not JSON")?;
    ensure!(has_token(&login, names), "it has no `{}`", names.join("` or `"));
    Ok(())
}

fn has_token(login: &Json, names: &[String]) -> bool {
    login.as_object().into_iter().flatten().any(|(name, value)| {
        let is_text = value.as_str().is_some_and(|token| !token.is_empty());
        is_text && names.contains(name) || has_token(value, names)
    })
}

fn joined(text: &str) -> String {
    text.trim_start_matches('\u{feff}').split_whitespace().collect()
}

/// Finds the shape whose start matches `key`, and the preset that has that shape.
fn shape_of(key: &str) -> Option<(&'static str, &'static KeyShape)> {
    preset::all().find_map(|(name, preset)| {
        let mut shapes = preset.keys.iter().filter_map(|known| known.shape.as_ref());
        Some((name, shapes.find(|shape| key.starts_with(&shape.start))?))
    })
}

fn key_of_any_shape(text: &str) -> Result<SecretValue> {
    let value = SecretValue::new(text.as_bytes()).context(Failure::usage("that is not a key"))?;
    let key = value.expose();
    let mut variables = preset::all().flat_map(|(_, preset)| &preset.keys);
    let fault = if key.contains(' ') {
        "it has a space in it"
    } else if !key.is_ascii() || key.contains("...") || key.contains("***") {
        "a part of it is hidden, or is not ASCII"
    } else if key.starts_with(['"', '\'', '{', '<', '$']) {
        "it starts with a quote, a bracket or a dollar sign"
    } else if key.starts_with(PLACEHOLDER_PREFIX) {
        "it is a sandbox's placeholder"
    } else if variables.any(|variable| key.starts_with(&format!("{}=", variable.name))) {
        "it starts with a variable's name"
    } else {
        return Ok(value);
    };
    bail!(Failure::usage(format!("that is not a key: {fault}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> String {
        format!("sk-ant-oat01-{}", "k3y-_".repeat(19))
    }

    #[test]
    fn a_token_is_whole_at_any_width_and_no_first_part_of_it_is_a_key() {
        let token = token();
        for width in 13..token.len() {
            let lines: Vec<_> =
                token.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
            for gap in ["\n", "\r", " \r\n ", " "] {
                let text = format!("\u{feff}{}\n", lines.join(gap));
                assert_eq!(key("claude", &text).unwrap().expose(), token);
                assert!(!is_cut(&text));
            }
            assert!(is_cut(&lines[0]) && key("claude", &lines[0]).is_err());
        }
    }

    #[test]
    fn a_slip_is_named_without_being_repeated() {
        let token = token();
        for (harness, text, says) in [
            ("claude", token.repeat(2), "216 characters"),
            ("claude", format!("{token}\nStore this token securely."), "other text"),
            ("claude", format!("\"{token}\""), "a quote"),
            ("claude", format!("CLAUDE_CODE_OAUTH_TOKEN={token}"), "a variable's name"),
            ("codex", token, "a key for claude"),
            ("codex", "sk-k3y\nuser: me".into(), "several lines"),
            ("codex", "Bearer k3y".into(), "a space"),
            ("codex", "sk-...k3y".into(), "hidden"),
            ("codex", "ringwall-placeholder-k3y".into(), "placeholder"),
            ("gemini", "AIzak3y".into(), "has 39"),
            ("openrouter", "sk-or-v1-k3y".into(), "has 73"),
        ] {
            let error = format!("{:#}", key(harness, &text).err().unwrap());
            assert!(error.contains(says) && !error.contains("k3y"), "{error}");
        }
    }

    #[test]
    fn a_gateways_key_is_kept_as_it_is() {
        for text in
            ["sk-1234", "x", "dGVhbTpr+/M=", "eyJh.eyJz.c2ln", "team:k3y", "sk-ant-api04-new"]
        {
            assert_eq!(key("claude", text).unwrap().expose(), text);
        }
    }

    #[test]
    fn a_login_has_a_token() {
        let is_login = |text: &str| check_login(text.as_bytes(), &["refresh".into()]).is_ok();
        assert!(is_login(r#"{"github-copilot": {"type": "oauth", "refresh": "k3y"}}"#));
        assert!(!["", "{}", r#"{"refresh": ""}"#, r#"{"refresh": "k3"#].into_iter().any(is_login));
    }
}
