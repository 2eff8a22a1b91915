//! This module finds the package registries that a project uses, from its files and the user's
//! settings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;

use ringwall_base::{host, ui};
use ringwall_docker::image::cargo_mirror;
use ringwall_policy::Entry;
use url::Url;

use super::cargo;
use super::ecosystem::{self, Ecosystem};
use crate::init::files::{ProjectFiles, folder_of, pattern, text_of};

pub struct Registries<'a> {
    files: &'a ProjectFiles,
    user: &'a UserEnvironment,
    ecosystems: BTreeMap<String, Ecosystem>,
    found: BTreeMap<Entry, Registry>,
}

/// This is a registry, with the place that names it. An agent may have written a project's file, so
/// the user must be shown both.
#[derive(Debug)]
pub struct Registry {
    pub source: String,
    /// Reading from it takes these requests, besides GET and HEAD.
    pub reads: BTreeSet<String>,
    ecosystems: BTreeSet<String>,
}

/// This gives access to what the user has set up outside the project.
pub struct UserEnvironment {
    pub home: PathBuf,
    pub variable: fn(&str) -> Option<String>,
    pub output: fn(&str, &[&str]) -> String,
}

/// This is a place that names registries, with their URLs.
type Finding = (String, Vec<String>);

impl UserEnvironment {
    pub fn real() -> UserEnvironment {
        let home = env::home_dir().unwrap_or("/".into());
        UserEnvironment { home, variable: |name| env::var(name).ok(), output: host::output }
    }

    fn cargo_home(&self) -> PathBuf {
        (self.variable)("CARGO_HOME").map_or(self.home.join(".cargo"), PathBuf::from)
    }

    fn in_variable(&self, ecosystem: &Ecosystem, name: &str) -> Finding {
        (format!("${name}"), ecosystem.urls(&(self.variable)(name).unwrap_or_default(), "(.+)"))
    }

    fn ask(&self, ecosystem: &Ecosystem, command: &[String], wanted: &str) -> Option<Finding> {
        let (program, arguments) = command.split_first()?;
        let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
        let urls = ecosystem.urls(&(self.output)(program, &arguments), wanted);
        Some((format!("`{}`", command.join(" ")), urls))
    }
}

impl<'a> Registries<'a> {
    pub fn find(files: &'a ProjectFiles, user: &'a UserEnvironment) -> Registries<'a> {
        let mut ecosystems = ecosystem::all();
        ecosystems.retain(|_, ecosystem| {
            let mut names = ecosystem.files.iter().map(|(name, _)| name).chain(&ecosystem.markers);
            names.any(|name| files.named(name).next().is_some())
        });
        let mut registries = Registries { files, user, ecosystems, found: BTreeMap::new() };
        for name in Vec::from_iter(registries.ecosystems.keys().cloned()) {
            for finding in registries.named_for(&registries.ecosystems[&name]) {
                registries.add(&name, finding);
            }
            if !registries.has_one_for(&name) {
                registries.default_of(&name).into_iter().for_each(|own| registries.add(&name, own));
            }
        }
        registries
    }

    pub fn has_one_for(&self, ecosystem: &str) -> bool {
        self.found.values().any(|registry| registry.ecosystems.contains(ecosystem))
    }

    /// Adds the registry of those packages of `folder` that name none, and gives its URL. No sandbox has
    /// the user's settings, so the policy must tell the manager.
    pub fn use_default(&mut self, name: &str, folder: &str) -> Option<String> {
        let mut chosen = self.in_files(self.ecosystems.get(name)?, |ecosystem| &ecosystem.chosen);
        chosen.retain(|(path, _)| folder.starts_with(folder_of(path)));
        chosen.sort_by_key(|(path, _)| Reverse(folder_of(path).len()));
        let mut places =
            chosen.into_iter().chain(std::iter::once_with(|| self.default_of(name)).flatten());
        let (source, urls) = places.find(|(_, urls)| !urls.is_empty())?;
        let url = fit_to_commit(&urls[0], &source);
        self.add(name, (source, urls));
        url
    }

    /// Adds the registry that cargo uses in place of its default one, and gives its URL. If there is no
    /// such mirror, this adds the default one.
    pub fn use_cargos_default(&mut self) -> Option<String> {
        let mut own = self.files.named(r"\.cargo/config(?:\.toml)?");
        if own.any(|path| self.files.text(path).contains("replace-with")) {
            return None;
        }
        let source = "cargo's settings";
        if let Some(index) = cargo_mirror(&text_of(&self.user.cargo_home().join("config.toml"))) {
            let url = index.trim_start_matches("sparse+");
            self.add("cargo", (source.into(), vec![url.into()]));
            return fit_to_commit(url, source).map(|_| index);
        }
        let indexes = cargo::cached_indexes(&self.user.cargo_home());
        let urls =
            indexes.into_iter().filter(|index| index.is_default).flat_map(|index| index.urls);
        self.add("cargo", ("cargo's cache".into(), urls.collect()));
        None
    }

    /// Gives all that were found, with the hosts from which they serve downloads.
    pub fn finish(mut self) -> BTreeMap<Entry, Registry> {
        let mut groups = Vec::new();
        for (name, ecosystem) in &self.ecosystems {
            let asked = self.user.ask(ecosystem, &ecosystem.together, "(.+)");
            groups.extend(asked.map(|(_, urls)| (name.clone(), urls)));
            if name == "cargo" {
                let indexes = cargo::cached_indexes(&self.user.cargo_home());
                groups.extend(indexes.into_iter().map(|index| (name.clone(), index.urls)));
            }
        }
        for (name, urls) in groups {
            let first = urls.first().and_then(|url| ecosystem::entry(url));
            if let Some(entry) = first.filter(|entry| self.found.contains_key(entry)) {
                self.add(&name, (format!("{name}'s own record of {entry}"), urls));
            }
        }
        self.found
    }

    fn add(&mut self, name: &str, (source, urls): Finding) {
        for url in urls {
            let Some(entry) = ecosystem::entry(&url) else { continue };
            let registry = self.found.entry(entry).or_insert_with(|| Registry {
                source: source.clone(),
                reads: BTreeSet::new(),
                ecosystems: BTreeSet::new(),
            });
            registry.reads.extend(self.ecosystems[name].reads_at(&url));
            registry.ecosystems.insert(name.to_owned());
        }
    }

    fn named_for(&self, ecosystem: &Ecosystem) -> Vec<Finding> {
        let variables =
            ecosystem.variables.iter().map(|name| self.user.in_variable(ecosystem, name));
        let settings = ecosystem.settings.iter().map(|(path, wanted)| {
            (format!("~/{path}"), ecosystem.urls(&text_of(&self.user.home.join(path)), wanted))
        });
        let in_files = self.in_files(ecosystem, |ecosystem| &ecosystem.files);
        variables.chain(settings).chain(in_files).collect()
    }

    fn in_files(
        &self,
        ecosystem: &Ecosystem,
        patterns: fn(&Ecosystem) -> &Vec<(String, String)>,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (name, wanted) in patterns(ecosystem) {
            let urls = |path: &str| (path.into(), ecosystem.urls(&self.files.text(path), wanted));
            findings.extend(self.files.named(name).map(urls));
        }
        findings
    }

    fn default_of(&self, name: &str) -> Option<Finding> {
        let ecosystem = &self.ecosystems[name];
        let (command, wanted) = ecosystem.default.as_ref()?;
        let asked = self.user.ask(ecosystem, command, wanted).filter(|(_, urls)| !urls.is_empty());
        // The machine may lack the manager.
        asked.or_else(|| Some(self.user.in_variable(ecosystem, ecosystem.variables.first()?)))
    }
}

/// A policy is committed, so it gets no URL that may have a login, or a token in its path.
pub fn fit_to_commit(text: &str, source: &str) -> Option<String> {
    let url = Url::parse(text).ok().filter(|_| ecosystem::entry(text).is_some())?;
    let has_token = pattern(r"[A-Za-z0-9]{16}|(?:[A-Za-z_-]*\d){6}|\$").is_match(url.path());
    if has_token || text.contains(['@', '?', '#']) {
        ui::warn(format_args!(
            "the registry's URL from {source} may hold a login, so it is left out. Put the URL in `env` \
             under [sandbox], and the login in a [secret]"
        ));
        return None;
    }
    Some(text.to_owned())
}

#[cfg(test)]
mod tests;
