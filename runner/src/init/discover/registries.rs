//! This module finds the package registries that a project uses, from its files and the user's
//! settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use ringwall_base::host;
use ringwall_policy::Entry;
use walkdir::WalkDir;

use super::ecosystem::{self, Ecosystem, pattern};

/// The search goes deep enough for `services/api/gradle/wrapper/FILE`.
const MAX_DEPTH: usize = 5;

/// The limit is several times the size of a large monorepo's lockfile.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// These folders hold other people's code, whose lockfiles are not the project's.
const FOREIGN_FOLDERS: [&str; 8] =
    [".git", ".venv", "fixtures", "node_modules", "target", "testdata", "vendor", "venv"];

#[derive(Debug, Default)]
pub struct Registries {
    pub found: Vec<Registry>,
    /// These are the install commands of the project's package managers, to give to
    /// `ringwall learn`. Files seldom name every host: many leave out the default registry and its
    /// download host.
    pub installs: Vec<String>,
}

/// This is a registry, with the place that names it. An agent may have written a project's file, so
/// the user must be shown both.
#[derive(Debug)]
pub struct Registry {
    pub entry: Entry,
    pub source: String,
    /// Reading from it takes these requests, besides GET and HEAD.
    pub reads: BTreeSet<String>,
}

/// This gives access to what the user has set up outside the project.
struct UserEnvironment<'a> {
    home: Option<PathBuf>,
    variable: &'a dyn Fn(&str) -> Option<String>,
    output: &'a dyn Fn(&str, &[&str]) -> String,
}

pub fn registries(root: &Path) -> Registries {
    let variable = |name: &str| env::var(name).ok();
    find(
        root,
        &UserEnvironment { home: env::home_dir(), variable: &variable, output: &host::output },
    )
}

fn find(root: &Path, environment: &UserEnvironment) -> Registries {
    let paths = project_files(root);
    let mut found = BTreeMap::new();
    let mut installs = Vec::new();
    for ecosystem in ecosystem::all() {
        let mut names = ecosystem.files.iter().map(|(name, _)| name).chain(&ecosystem.markers);
        if !names.any(|name| named(&paths, name).next().is_some()) {
            continue;
        }
        for mut registry in of_ecosystem(&ecosystem, root, &paths, environment) {
            let mut reads = std::mem::take(&mut registry.reads);
            found.entry(registry.entry.clone()).or_insert(registry).reads.append(&mut reads);
        }
        installs.push(ecosystem.install);
    }
    Registries { found: found.into_values().collect(), installs }
}

fn of_ecosystem(
    ecosystem: &Ecosystem,
    root: &Path,
    paths: &[String],
    environment: &UserEnvironment,
) -> Vec<Registry> {
    let scan = |source: &str, text: Option<String>, wanted: &str| {
        let entries = ecosystem.entries(&text.unwrap_or_default(), wanted).into_iter();
        entries
            .map(|(entry, reads)| Registry {
                entry,
                source: source.into(),
                reads: BTreeSet::from_iter(reads),
            })
            .collect::<Vec<_>>()
    };
    let mut found = Vec::new();
    for name in &ecosystem.variables {
        found.extend(scan(&format!("${name}"), (environment.variable)(name), "(.+)"));
    }
    for (path, wanted) in &ecosystem.settings {
        let text = environment.home.as_ref().and_then(|home| read(&home.join(path)));
        found.extend(scan(&format!("~/{path}"), text, wanted));
    }
    for (name, wanted) in &ecosystem.files {
        found
            .extend(named(paths, name).flat_map(|path| scan(path, read(&root.join(path)), wanted)));
    }
    if let (true, Some((command, wanted))) = (found.is_empty(), &ecosystem.default) {
        let arguments: Vec<_> = command.iter().map(String::as_str).collect();
        let text = (environment.output)(arguments[0], &arguments[1..]);
        found = scan(&format!("`{}`", arguments.join(" ")), Some(text), wanted);
    }
    found
}

/// Lists the project's regular files, with those nearest the top first. No link is followed.
fn project_files(root: &Path) -> Vec<String> {
    let walk = WalkDir::new(root).min_depth(1).max_depth(MAX_DEPTH).into_iter();
    let own =
        walk.filter_entry(|entry| !FOREIGN_FOLDERS.iter().any(|name| entry.file_name() == *name));
    let mut paths: Vec<String> = own
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.to_owned()))
        .collect();
    paths.sort_by_cached_key(|path| (path.matches('/').count(), path.clone()));
    paths
}

fn named<'a>(paths: &'a [String], name: &str) -> impl Iterator<Item = &'a String> + use<'a> {
    let name = pattern(&format!("(?:^|/)(?:{name})$"));
    paths.iter().filter(move |path| name.is_match(path))
}

fn read(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|file| file.len() <= MAX_FILE_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

#[cfg(test)]
mod tests;
