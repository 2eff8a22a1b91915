//! This module works out how a project is installed and tested, from its lockfiles and manifests.

mod managers;
mod node;
mod python;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Display;

use ringwall_base::git::shell_word;
use ringwall_base::text::escape;
use ringwall_base::ui;
use serde_json::Value;

pub(super) use self::managers::RUST_PACKAGE;
use self::managers::{MANAGERS, Manager};
use super::discover::Registries;
use super::files::{ProjectFiles, capture, folder_of};

/// What is in these folders is not the project itself, whatever lockfile it has.
const SIDE_FOLDERS: [&str; 10] = [
    "benchmarks",
    "doc",
    "docs",
    "example",
    "examples",
    "fuzz",
    "samples",
    "templates",
    "test",
    "tests",
];

/// No more folders than this get a setup and a gate, since people must read the result.
const MAX_PARTS: usize = 20;

/// This is one folder of the project, with one package manager.
pub(super) struct Part {
    pub(super) ecosystem: &'static str,
    /// This is empty, or ends with a slash.
    folder: String,
    /// The manager is known from this file.
    pub(super) sign: String,
    pub(super) recipe: Recipe,
}

/// The commands run in the part's folder, except that `tools` run anywhere.
#[derive(Default)]
pub(super) struct Recipe {
    pub(super) manager: &'static str,
    /// These Debian packages are needed on Ringwall's image.
    pub(super) packages: &'static [&'static str],
    pub(super) env: BTreeMap<&'static str, String>,
    /// These commands install the manager itself.
    pub(super) tools: Vec<String>,
    install: Vec<String>,
    /// These patterns match all that `install` reads. There are none if that cannot be known.
    pub(super) inputs: Option<Vec<String>>,
    test: Option<String>,
}

/// This is what a recipe is made from.
struct Place<'a, 'b> {
    files: &'a ProjectFiles,
    folder: &'a str,
    /// These folders below it are parts of their own.
    apart: Vec<&'a str>,
    registries: &'a mut Registries<'b>,
    /// The image is the project's, so it may lack what Ringwall's has.
    has_own_image: bool,
}

pub(super) fn parts(
    files: &ProjectFiles,
    registries: &mut Registries,
    has_own_image: bool,
) -> Vec<Part> {
    let mut parts = Vec::new();
    for manager in &MANAGERS {
        let found = folders(files, manager);
        for (&folder, &sign) in &found {
            let is_below = |other: &&str| *other != folder && other.starts_with(folder);
            let apart: Vec<_> = found.keys().copied().filter(is_below).collect();
            let is_only_above =
                !apart.is_empty() && !files.named(manager.locks).any(|lock| lock == sign);
            let recipe =
                (manager.recipe)(&mut Place { files, folder, apart, registries, has_own_image });
            // A manifest above the real parts may hold only the settings of their tools.
            if !is_only_above || recipe.test.is_some() {
                let (folder, sign) = (folder.to_owned(), sign.to_owned());
                parts.push(Part { ecosystem: manager.ecosystem, folder, sign, recipe });
            }
        }
    }
    parts.truncate(MAX_PARTS);
    parts
}

/// Finds the folders that have a lockfile, and the topmost that have a manifest, each with that file.
fn folders<'a>(files: &'a ProjectFiles, manager: &Manager) -> BTreeMap<&'a str, &'a str> {
    let named =
        |name| files.named(name).filter(|path| !is_aside(path)).map(|path| (folder_of(path), path));
    let mut found = BTreeMap::new();
    for (folder, lock) in named(manager.locks).take(MAX_PARTS) {
        if named(manager.manifests).any(|(own, _)| own == folder) {
            found.entry(folder).or_insert(lock);
        }
    }
    for (folder, manifest) in named(manager.manifests) {
        if found.len() < MAX_PARTS && !found.keys().any(|above| folder.starts_with(above)) {
            found.insert(folder, manifest);
        }
    }
    found
}

fn is_aside(path: &str) -> bool {
    folder_of(path).split('/').any(|name| name.starts_with('.') || SIDE_FOLDERS.contains(&name))
}

/// Names a gate for each part that has tests. A project with none may have a `make test`.
pub(super) fn gates(files: &ProjectFiles, parts: &[Part]) -> Vec<(String, String)> {
    let mut gates = Vec::<(String, String)>::new();
    for Part { folder, recipe, .. } in parts {
        let name = format!("{folder}{}", recipe.manager).to_lowercase();
        let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
        let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        if gates.iter().any(|(taken, _)| *taken == name) {
            name += &gates.len().to_string();
        }
        gates.extend(recipe.test.as_ref().map(|test| (name, enter(folder) + test)));
    }
    if gates.is_empty() {
        let target = capture(&files.text("Makefile"), r"(?m)^(test|check)\s*:(?:[^=]|$)");
        gates.extend(target.map(|target| (String::new(), format!("make {target}"))));
    }
    if let [(name, _)] = &mut gates[..] {
        *name = "tests".to_owned();
    }
    gates
}

impl Part {
    /// Gives a command that makes the manager fetch the part's packages.
    pub(super) fn first_download(&self) -> String {
        let Recipe { tools, install, test, .. } = &self.recipe;
        let steps = if install.is_empty() { test.as_slice() } else { install };
        format!("{}{}", enter(&self.folder), [tools, steps].concat().join(" && "))
    }

    /// Gives the lines of `setup` that install this part.
    pub(super) fn install(&self) -> Vec<String> {
        let steps = &self.recipe.install;
        if self.folder.is_empty() || steps.is_empty() {
            return steps.clone();
        }
        vec![format!("({}{})", enter(&self.folder), steps.join(" && "))]
    }
}

fn enter(folder: &str) -> String {
    if folder.is_empty() {
        return String::new();
    }
    let dot = if folder.starts_with('-') { "./" } else { "" };
    format!("cd {dot}{} && ", shell_word(folder.trim_end_matches('/')))
}

impl Place<'_, '_> {
    fn has(&self, name: &str) -> bool {
        self.files.has(&format!("{}{name}", self.folder))
    }

    fn text(&self, name: &str) -> String {
        self.files.text(&format!("{}{name}", self.folder))
    }

    /// Gives what a manifest holds. One that is damaged counts as empty, with a warning.
    fn manifest<E: Display>(&self, name: &str, parse: fn(&str) -> Result<Value, E>) -> Value {
        let parsed = if self.has(name) { parse(&self.text(name)) } else { Ok(Value::Null) };
        parsed.unwrap_or_else(|error| {
            let cause = error.to_string();
            let cause = escape(cause.lines().next().unwrap_or_default());
            let path = format!("{}{name}", self.folder);
            ui::warn(format_args!(
                "cannot read {}, so the proposal ignores it: {cause}",
                escape(&path)
            ));
            Value::Null
        })
    }

    /// Lists the files in and below the folder whose names match `name`, as paths from the folder.
    fn below(&self, name: &str) -> impl Iterator<Item = &str> {
        let is_own = |path: &&str| !self.apart.iter().any(|apart| path.starts_with(apart));
        self.files.named(name).filter(is_own).filter_map(|path| path.strip_prefix(self.folder))
    }

    fn default_registry(&mut self, ecosystem: &str) -> Option<String> {
        self.registries.use_default(ecosystem, self.folder)
    }

    /// Keeps those of `patterns` that match a file here, since setup warns of one that does not.
    fn inputs(&self, patterns: &[&str]) -> Option<Vec<String>> {
        let matches = |pattern: &&&str| {
            let name = regex_lite::escape(pattern).replace(r"\*", "[^/]*");
            self.below(&format!("{name}(?:/.*)?")).next().is_some()
        };
        Some(patterns.iter().filter(matches).map(ToString::to_string).collect())
    }
}
