//! Checks that the container matches the policy that the proxy follows.

use std::path::Path;
use std::{env, fs, io};

use anyhow::{Context, ensure};
use ring::digest::{SHA256, digest};
use ringwall_protocol::page::{PLACEHOLDER_PREFIX, Settings};

use super::checks::{CheckResult, Observation};

/// The names of credentials usually end in one of these ways.
const CREDENTIAL_ENDINGS: [&str; 3] = ["_API_KEY", "_TOKEN", "_SECRET_ACCESS_KEY"];

/// Checks that the container was given no secret's real value. Overwriting such a value would not
/// be enough, because the container's settings still hold it, and a plain `docker exec` passes it
/// on.
pub(super) fn secrets(settings: &Settings) -> CheckResult {
    for (name, placeholder) in &settings.secrets {
        ensure!(
            env::var_os(name).is_none_or(|value| value.is_empty() || value == **placeholder),
            "the container was given a value for {name}, which only the proxy may hold"
        );
    }
    let mut undeclared: Vec<_> = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .chain(settings.env.clone())
        .filter(|(name, _)| CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending)))
        .filter(|(_, value)| !value.is_empty() && !value.starts_with(PLACEHOLDER_PREFIX))
        .filter(|(_, value)| !settings.secrets.values().any(|placeholder| placeholder == value))
        .map(|(name, _)| name)
        .collect();
    undeclared.sort();
    undeclared.dedup();
    Ok(if !undeclared.is_empty() {
        let names = undeclared.join(", ");
        Observation::Warn(format!(
            "the agent can read {names}: declare a credential as [secret.NAME]"
        ))
    } else if settings.secrets.is_empty() {
        Observation::Pass("none is declared; the swap works against the canary".into())
    } else {
        let names = Vec::from_iter(settings.secrets.keys().map(String::as_str)).join(", ");
        Observation::Pass(format!(
            "only placeholders for {names}; the swap works against the canary"
        ))
    })
}

/// Compares the project's policy file with the accepted one. Under plain Compose there is no runner
/// to do that.
pub(super) fn policy_file(settings: &Settings) -> Option<CheckResult> {
    let path = env::var_os("RINGWALL_POLICY_FILE").filter(|path| !path.is_empty())?;
    Some(compare(Path::new(&path), settings))
}

fn compare(path: &Path, settings: &Settings) -> CheckResult {
    let name = path.display();
    ensure!(path.is_file() || !path.exists(), "{name} is not a regular file");
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        result => result.with_context(|| format!("cannot read {name}"))?,
    };
    ensure!(
        settings.source_digest == Some(hex::encode(digest(&SHA256, &bytes))),
        "{name} has changed since it was accepted: run `ringwall policy apply` on the host"
    );
    Ok(Observation::Pass("the project's file is the one that was accepted".into()))
}
