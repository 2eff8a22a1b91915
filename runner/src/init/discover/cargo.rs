//! This module finds cargo's registries in the user's own folder of cargo, since no file of a project
//! names the default one, or the host from which any of them serves downloads.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::init::files::text_of;

/// Cargo keeps each index in a folder named `HOST-HASH`. The default registry has the first of these
/// hashes from cargo 1.85 on, and had the second before.
const DEFAULT_HASHES: [&str; 2] = ["1949cf8c6b5b557f", "6f17d22bba15001f"];

/// This is an index that cargo has used on this machine.
pub(super) struct CachedIndex {
    pub(super) is_default: bool,
    /// These are the index's URL and that of its downloads.
    pub(super) urls: Vec<String>,
}

pub(super) fn cached_indexes(cargo_home: &Path) -> Vec<CachedIndex> {
    let read = |folder: fs::DirEntry| {
        let name = folder.file_name().into_string().ok()?;
        let (host, hash) = name.rsplit_once('-')?;
        let settings: Value =
            serde_json::from_str(&text_of(&folder.path().join("config.json"))).ok()?;
        let urls = vec![format!("https://{host}/"), settings["dl"].as_str()?.to_owned()];
        Some(CachedIndex { is_default: DEFAULT_HASHES.contains(&hash), urls })
    };
    let folders = fs::read_dir(cargo_home.join("registry/index")).into_iter().flatten();
    folders.flatten().filter_map(read).collect()
}
