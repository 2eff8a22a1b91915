//! This module looks for keys in a folder that is about to be mounted.

use std::fs;
use std::path::{Path, PathBuf};

/// Common tools keep keys and tokens in files and folders with these names.
const KEY_NAMES: &str = ".ssh .gnupg .aws .azure .kube .docker .password-store .netrc .npmrc \
    .pypirc .git-credentials .credentials.json credentials credentials.toml auth.json gcloud \
    Keychains .env";
const KEY_ENDINGS: [&str; 5] = [".pem", ".key", ".p12", ".pfx", ".kdbx"];
const KEY_STARTS: [&str; 4] = ["id_rsa", "id_ecdsa", "id_ed25519", ".env."];

/// The search for keys goes level by level and stops after this many entries, so that a large
/// folder does not hold up a start.
const SEARCHED_ENTRIES: usize = 20_000;

/// Returns the first path in or above `source` whose name suggests a key.
pub(super) fn first_key(source: &Path) -> Option<PathBuf> {
    let is_key = |path: &&Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        KEY_NAMES.split_whitespace().any(|known| known == name)
            || KEY_ENDINGS.iter().any(|ending| name.ends_with(ending))
            || KEY_STARTS.iter().any(|start| name.starts_with(start) && name != ".env.example")
    };
    let mut found = vec![source.to_owned()];
    let mut next = 0;
    while let Some(path) = found.get(next) {
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            found.extend(entries.take(SEARCHED_ENTRIES - found.len()).map(|entry| entry.path()));
        }
        next += 1;
    }
    source.ancestors().chain(found.iter().map(PathBuf::as_path)).find(is_key).map(Path::to_owned)
}
