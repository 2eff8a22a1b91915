//! This module decides which programs git may run to sign.
//!
//! An agent that worked in place may have written the repository's settings, and any agent's work
//! may be in the checkout. So a program counts only if settings from outside the repository name it.

use std::path::Path;

use anyhow::{Result, bail};

use crate::error::Failure;
use crate::git::Repository;

const KEY_COMMAND: &str = "gpg.ssh.defaultkeycommand";

/// This is one value of one key. Git names the key in lower case.
struct Setting<'a> {
    key: &'a str,
    value: &'a str,
    is_trusted: bool,
}

/// Returns the settings, as `KEY=VALUE`, that name every program that git runs to sign. Given on
/// git's command line, they outrank whatever is written to a file later.
pub(super) fn pinned(repository: &Repository) -> Result<Vec<String>> {
    let list =
        repository.git(["config", "-z", "--list", "--show-scope", "--show-origin"]).text()?;
    let settings = parse(repository, &list);
    let last = |key: &str| settings.iter().rfind(|setting| setting.key == key);
    let format = last("gpg.format").map_or("openpgp", |setting| setting.value);
    let (keys, default): (&[&str], _) = match format {
        "openpgp" => (&["gpg.openpgp.program", "gpg.program"], "gpg"),
        "x509" => (&["gpg.x509.program"], "gpgsm"),
        "ssh" => (&["gpg.ssh.program"], "ssh-keygen"),
        _ => bail!(
            Failure::usage(format!("git cannot sign in the format {format:?}"))
                .hint("set `gpg.format` to openpgp, ssh or x509")
        ),
    };
    let program = trusted_value(&settings, keys, default)?;
    refuse_if_in_repository(repository, program)?;

    let needs_key_command = format == "ssh" && last("user.signingkey").is_none();
    let mut key_command = "";
    if needs_key_command {
        key_command = trusted_value(&settings, &[KEY_COMMAND], "")?;
        let words = shlex::split(key_command).unwrap_or_default();
        let Some(program) = words.first() else {
            bail!(
                Failure::usage("`gpg.format` is ssh, and git's settings name no key to sign with")
                    .hint("run `git config --global user.signingKey PATH`")
            );
        };
        refuse_if_in_repository(repository, program)?;
    }
    Ok(vec![
        format!("gpg.format={format}"),
        format!("gpg.{format}.program={program}"),
        format!("{KEY_COMMAND}={}", if needs_key_command { key_command } else { "false" }),
    ])
}

/// Parses what `git config -z --list --show-scope --show-origin` prints.
fn parse<'a>(repository: &Repository, list: &'a str) -> Vec<Setting<'a>> {
    let fields: Vec<_> = list.split('\0').collect();
    let settings = fields.chunks_exact(3).map(|entry| {
        let (key, value) = entry[2].split_once('\n').unwrap_or((entry[2], ""));
        // The user's own settings may include a file of the checkout.
        let file = entry[1].strip_prefix("file:");
        let is_trusted = matches!(entry[0], "system" | "global" | "command")
            && !file.is_some_and(|file| is_in_repository(repository, Path::new(file)));
        Setting { key, value, is_trusted }
    });
    settings.collect()
}

/// Returns the value that git would take from `keys`, which all mean the same. It fails if the
/// trusted settings alone would give another.
fn trusted_value<'a>(settings: &[Setting<'a>], keys: &[&str], default: &'a str) -> Result<&'a str> {
    let named = || settings.iter().filter(|setting| keys.contains(&setting.key));
    let trusted = named().rfind(|setting| setting.is_trusted).map_or(default, |own| own.value);
    if let Some(Setting { key, value, .. }) = named().next_back()
        && *value != trusted
    {
        let message =
            format!("{key} is {value:?} in the repository's settings, which an agent could write");
        bail!(Failure::usage(message).hint(
            "if you chose that program, move the setting to your global git settings; \
             `includeIf` there can limit it to this repository"
        ));
    }
    Ok(trusted)
}

fn refuse_if_in_repository(repository: &Repository, program: &str) -> Result<()> {
    let is_path = program.contains('/') && !program.starts_with('~');
    if is_path && is_in_repository(repository, Path::new(program)) {
        let message = format!("git would sign with {program}, which an agent could write");
        bail!(
            Failure::usage(message).hint("name a program outside the checkout, by its full path")
        );
    }
    Ok(())
}

/// Says whether `path` starts from the checkout, or leads into the repository.
fn is_in_repository(repository: &Repository, path: &Path) -> bool {
    let is_inside = |path: &Path| {
        path.starts_with(repository.top()) || path.starts_with(repository.common_folder())
    };
    path.is_relative() || is_inside(path) || path.canonicalize().is_ok_and(|real| is_inside(&real))
}
