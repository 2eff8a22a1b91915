//! This module reads the project's own Compose files. An agent may have written them.

mod copy;
pub mod place;
mod scalar;

use std::path::Path;

use anyhow::{Context, Result, bail};
use ringwall_base::checkout::real_path;
use ringwall_base::error::Failure;
use ringwall_base::policy_file;
use ringwall_base::yaml::{self, Yaml};

pub use self::copy::{ServiceCopy, below_top, read_copies};
pub use self::place::FILES;

/// Says whether the project has a service with one of `names`. If its files cannot be read, the
/// answer is yes.
pub fn has_service(root: &Path, names: &[&str]) -> bool {
    let Ok(documents) = documents(root, &[]) else { return true };
    names.iter().any(|name| !definitions(&documents, name).is_empty())
}

/// Says whether any of the project's files has `text`, or cannot be read.
pub fn mention(root: &Path, text: &str) -> bool {
    FILES.iter().any(|file| match policy_file::read_if_present(&root.join(file)) {
        Ok(found) => found.is_some_and(|found| found.contains(text)),
        Err(_) => true,
    })
}

/// Returns the YAML documents of the `named` files, or else of those that Compose loads, in the order
/// in which Compose merges them.
pub fn documents(root: &Path, named: &[String]) -> Result<Vec<Yaml>> {
    let mut files: Vec<_> = named.iter().map(String::as_str).collect();
    if let Some(file) = files.iter().find(|file| real_path(root, file.as_ref()).is_none()) {
        bail!(Failure::usage(format!("{file} is missing, or is behind a link")));
    }
    if files.is_empty() {
        files = place::own_files(root);
    }
    let mut documents = Vec::new();
    for file in files {
        let text = policy_file::read_if_present(&root.join(file))?.unwrap_or_default();
        let read = yaml::documents(text.trim_start_matches('\u{feff}'));
        documents.extend(read.with_context(|| Failure::usage(format!("cannot read {file}")))?);
    }
    Ok(documents)
}

/// Returns each document's definition of `service`, starting at the last one that replaces the
/// earlier ones.
pub fn definitions<'a>(documents: &'a [Yaml], service: &str) -> Vec<&'a Yaml> {
    let mut found = Vec::new();
    for document in documents {
        let definition = document.get("services").get(service);
        if replaces(definition) {
            found.clear();
        }
        found.extend(unless_reset(definition));
    }
    found
}

/// Says whether `value` replaces what earlier documents say, instead of merging with it.
fn replaces(value: &Yaml) -> bool {
    matches!(value, Yaml::Tagged(tag, _) if ["reset", "override"].contains(&&**tag))
}

/// Returns the value, unless it is null or is only there to remove an earlier one.
fn unless_reset(value: &Yaml) -> Option<&Yaml> {
    let is_reset = matches!(value, Yaml::Tagged(tag, _) if &**tag == "reset");
    Some(value.untagged()).filter(|value| !is_reset && **value != Yaml::Null)
}
