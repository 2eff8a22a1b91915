//! This module reads `places.toml`, and says what a path in the user's home is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

/// A plugin or an extension lists its MCP servers in a file with one of these names.
const SERVER_LISTS: [&str; 3] = [".mcp.json", "mcp.json", "gemini-extension.json"];

/// A harness downloads plugins to these folders of its own.
const PUBLISHED: [&str; 3] = ["plugins/cache", "plugins/marketplaces", "extensions"];

static WHOLE: SettingsFile = SettingsFile { only: Vec::new(), except: Vec::new() };

pub(super) static PLACES: LazyLock<Places> =
    LazyLock::new(|| toml_edit::de::from_str(include_str!("places.toml")).expect("a valid table"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Places {
    store_names: Vec<String>,
    stores: Vec<PathBuf>,
    pub(super) harness: Vec<HarnessPlaces>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HarnessPlaces {
    pub(super) folder: PathBuf,
    variable: Option<String>,
    pub(super) instructions: String,
    parts: Vec<PathBuf>,
    pub(super) settings: BTreeMap<PathBuf, SettingsFile>,
}

#[derive(Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SettingsFile {
    pub(super) only: Vec<String>,
    pub(super) except: Vec<String>,
}

/// Where a file is of several kinds, the one that comes last here counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Other,
    /// This is a known part of a harness's folder, or a folder on the way to one.
    Part,
    Settings(&'static SettingsFile),
    /// A harness keeps this for itself, as it does transcripts.
    Private,
    Store,
}

/// Tells the kinds of one user's files, whichever links lead to them.
pub(super) struct Classifier {
    /// Each real path is paired with its usual path in a home.
    aliases: Vec<(PathBuf, &'static Path)>,
    further_stores: Vec<PathBuf>,
}

impl Classifier {
    pub(super) fn new(home: &Path, further_stores: &[PathBuf]) -> Classifier {
        let harnesses = PLACES.harness.iter();
        let of_harnesses =
            harnesses.clone().flat_map(|harness| harness.settings.keys().chain([&harness.folder]));
        let usual = PLACES.stores.iter().chain(of_harnesses).map(|path| (home.join(path), path));
        let moved = harnesses.filter_map(|harness| {
            Some((std::env::var_os(harness.variable.as_ref()?)?.into(), &harness.folder))
        });
        let real = |(path, usual): (PathBuf, &'static PathBuf)| {
            Some((path.canonicalize().ok()?, usual.as_path()))
        };
        Classifier {
            aliases: usual.chain(moved).filter_map(real).collect(),
            further_stores: further_stores.iter().flat_map(|path| path.canonicalize()).collect(),
        }
    }

    /// Gives the kind of what is at `path` in the home. Its `real` path is absolute, and has no link.
    pub(super) fn kind(&self, path: &Path, real: &Path) -> Kind {
        if self.further_stores.iter().any(|store| real.starts_with(store)) {
            return Kind::Store;
        }
        let aliases = self.aliases.iter();
        let names =
            aliases.filter_map(|(top, usual)| Some(usual.join(real.strip_prefix(top).ok()?)));
        names.map(|name| kind_of(&name)).fold(kind_of(path), Kind::max)
    }
}

pub(super) fn kind_of(path: &Path) -> Kind {
    let is_named = |name: &std::ffi::OsStr| is_store_name(&name.to_string_lossy());
    let is_store =
        path.iter().any(is_named) || PLACES.stores.iter().any(|store| path.starts_with(store));
    let settings = PLACES.harness.iter().find_map(|harness| harness.settings.get(path));
    let harness = PLACES.harness.iter().find(|harness| path.starts_with(&harness.folder));
    let is_known = |harness: &HarnessPlaces| {
        let parts = harness.parts.iter().map(|part| harness.folder.join(part));
        let mut known = parts.chain(harness.settings.keys().cloned());
        known.any(|part| path.starts_with(&part) || part.starts_with(path))
    };
    match (settings, harness) {
        (Some(settings), _) => Kind::Settings(settings),
        (_, Some(harness)) if !is_known(harness) => Kind::Private,
        // A repository's settings may have a login in a URL.
        _ if path.iter().any(|name| name == ".git") => Kind::Private,
        _ if is_store => Kind::Store,
        _ if SERVER_LISTS.iter().any(|name| path.ends_with(name)) => Kind::Settings(&WHOLE),
        (_, Some(_)) => Kind::Part,
        (_, None) => Kind::Other,
    }
}

/// Says whether common tools keep credentials in a file or a folder of this name.
pub fn is_store_name(name: &str) -> bool {
    let matches = |known: &String| match known.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == known,
    };
    name != ".env.example" && PLACES.store_names.iter().any(matches)
}

/// Says whether `path` is in a plugin, which others have written and published.
pub(super) fn is_published(path: &Path) -> bool {
    let is_in = |harness: &HarnessPlaces| {
        PUBLISHED.iter().any(|folder| path.starts_with(harness.folder.join(folder)))
    };
    PLACES.harness.iter().any(is_in)
}
