//! This module answers what a harness asks at its first start, in the files where the harness keeps
//! the answers.
//!
//! A home lasts, and holds what its user chose. So an answer is added only where there is none, and
//! a file is written only if that changes it. The exceptions are the two choices that would leave a
//! harness without the credential that its sandbox has.

use anyhow::{Context, Result};
use ringwall_base::ui;
use ringwall_policy::Policy;
use ringwall_protocol::page::placeholder;
use serde_json::{Map, Value as Json, json};
use toml_edit::{DocumentMut, TableLike};

use super::home::AgentHome;
use super::preset;

/// Claude Code's state file is the largest, at some tens of kilobytes.
const MAX_FILE_BYTES: u64 = 4 << 20;

const CLAUDE_STATE: &str = ".claude.json";
/// Claude Code remembers a key by this many of its last characters.
const CLAUDE_KEY_END: usize = 20;

const CODEX_SETTINGS: &str = ".codex/config.toml";

const GEMINI_SETTINGS: &str = ".gemini/settings.json";
const GEMINI_LOGIN: &str = ".gemini/oauth_creds.json";
const GEMINI_BY_KEY: &str = "gemini-api-key";
const GEMINI_BY_LOGIN: &str = "oauth-personal";

type JsonObject = Map<String, Json>;

/// Writes the answers of every harness, since an image may have one that the policy does not name.
/// The logins must be in the home already.
pub(super) fn answer(home: &AgentHome, policy: &Policy) {
    for (path, answers) in preset::all().flat_map(|(_, preset)| &preset.answers) {
        update(home, path, |text| match path.as_str() {
            CODEX_SETTINGS => toml_with(text, answers),
            CLAUDE_STATE => json_with(text, answers, |state| approve_claude_key(state, policy)),
            GEMINI_SETTINGS => json_with(text, answers, |settings| {
                choose_gemini_login(settings, policy, home.has(GEMINI_LOGIN));
            }),
            _ => json_with(text, answers, |_| {}),
        });
    }
}

/// Gives the text with which a harness's file of settings starts out in a new home.
pub fn initial_settings(path: &str) -> Option<&'static String> {
    preset::all().find_map(|(_, preset)| preset.settings.get(path))
}

/// Replaces the file at `path` with what `edit` makes of its text. A file that cannot be edited
/// stays as it is and stops no sandbox, since the user may want a shell to repair it.
fn update(home: &AgentHome, path: &str, edit: impl FnOnce(&str) -> Result<String>) {
    let try_update = || {
        let old = home.has(path).then(|| read(home, path)).transpose()?;
        let initial = initial_settings(path);
        let text = old.as_ref().or(initial).map_or("", |text| text.trim_start_matches('\u{feff}'));
        let new = edit(text)?;
        if old.is_some() && new == text { Ok(()) } else { home.write(path, new.as_bytes()) }
    };
    if let Err(error) = try_update() {
        ui::warn(format_args!(
            "~/{path} in the sandbox is left as it is, so its harness may ask questions: {error}"
        ));
    }
}

fn read(home: &AgentHome, path: &str) -> Result<String> {
    let file = home.read_at_most(path, MAX_FILE_BYTES);
    let too_odd = || format!("it is no plain file of at most {} MiB", MAX_FILE_BYTES >> 20);
    String::from_utf8(file.with_context(too_odd)?.bytes).context("it is not UTF-8 text")
}

/// Returns the JSON `text` with the `answers` that it lacks, and with what `adjust` changes.
fn json_with(text: &str, answers: &str, adjust: impl FnOnce(&mut JsonObject)) -> Result<String> {
    let old: JsonObject = match text.trim() {
        "" => JsonObject::new(),
        text => serde_json::from_str(text).context("it is not a plain JSON object")?,
    };
    let mut new = old.clone();
    for (key, answer) in serde_json::from_str::<JsonObject>(answers)? {
        new.entry(key).or_insert(answer);
    }
    adjust(&mut new);
    Ok(if new == old { text.to_owned() } else { serde_json::to_string_pretty(&new)? })
}

/// Returns the TOML `text` with the `answers` that it lacks. Its comments and its order stay.
fn toml_with(text: &str, answers: &str) -> Result<String> {
    let mut settings: DocumentMut = text.parse().context("it is not TOML")?;
    let added = add_missing(settings.as_table_mut(), answers.parse::<DocumentMut>()?.as_table());
    Ok(if added { settings.to_string() } else { text.to_owned() })
}

/// Adds the `answers` that `settings` lacks, and says whether there were any.
fn add_missing(settings: &mut dyn TableLike, answers: &dyn TableLike) -> bool {
    let mut added = false;
    for (key, answer) in answers.iter() {
        let Some(chosen) = settings.get_mut(key) else {
            settings.insert(key, answer.clone());
            added = true;
            continue;
        };
        if let (Some(chosen), Some(answers)) = (chosen.as_table_like_mut(), answer.as_table_like())
        {
            added |= add_missing(chosen, answers);
        }
    }
    added
}

/// Approves `ANTHROPIC_API_KEY`. Claude Code asks whether to use it, and remembers a No, which is
/// the default. That No stands only where the sandbox has a token to use instead.
fn approve_claude_key(state: &mut JsonObject, policy: &Policy) {
    let Some(key) = variable(policy, "ANTHROPIC_API_KEY") else { return };
    let start = key.chars().count().saturating_sub(CLAUDE_KEY_END);
    let end = Json::from(key.chars().skip(start).collect::<String>());
    let Some(responses) = object_at(state, "customApiKeyResponses") else { return };
    if let Some(rejected) = responses.get_mut("rejected").and_then(Json::as_array_mut) {
        if rejected.contains(&end) && variable(policy, "CLAUDE_CODE_OAUTH_TOKEN").is_some() {
            return;
        }
        rejected.retain(|other| *other != end);
    }
    let approved = responses.entry("approved").or_insert(json!([])).as_array_mut();
    if let Some(approved) = approved.filter(|approved| !approved.contains(&end)) {
        approved.push(end);
    }
}

/// Selects the kind of credential that the sandbox has. Gemini CLI asks which kind to use, and
/// keeps to the answer even when the user has only the other kind.
fn choose_gemini_login(settings: &mut JsonObject, policy: &Policy, has_login: bool) {
    let has_key = variable(policy, "GEMINI_API_KEY").is_some();
    // A role's harness may be given a key for another provider, which is not in the policy.
    let is_role = policy.snapshot.role.is_some();
    let auth = settings.get("security").and_then(|security| security.get("auth"));
    let choice = match auth.and_then(|auth| auth["selectedType"].as_str()) {
        None if has_key => GEMINI_BY_KEY,
        None if has_login => GEMINI_BY_LOGIN,
        Some(GEMINI_BY_LOGIN) if has_key && !has_login => GEMINI_BY_KEY,
        Some(GEMINI_BY_KEY) if has_login && !has_key && !is_role => GEMINI_BY_LOGIN,
        _ => return,
    };
    if let Some(auth) = object_at(settings, "security").and_then(|parent| object_at(parent, "auth"))
    {
        auth.insert("selectedType".to_owned(), choice.into());
    }
}

/// Returns the value that the variable `name` has in the sandbox.
fn variable(policy: &Policy, name: &str) -> Option<String> {
    let secret =
        policy.secrets.get(name).map(|secret| placeholder(name, secret.placeholder.as_deref()));
    secret.or_else(|| policy.sandbox.env.get(name).filter(|value| !value.is_empty()).cloned())
}

/// Returns the object under `key`, and makes one if nothing is there.
fn object_at<'a>(parent: &'a mut JsonObject, key: &str) -> Option<&'a mut JsonObject> {
    parent.entry(key).or_insert(json!({})).as_object_mut()
}

#[cfg(test)]
mod tests;
