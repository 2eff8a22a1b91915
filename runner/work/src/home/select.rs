//! This module turns the paths of `[home] files` into a list of files, and refuses what must stay
//! outside.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;

use super::places::{Classifier, Kind, PLACES, is_published};

/// Several marketplaces of plugins, with their Node packages, stay well below these.
const MAX_ENTRIES: usize = 100_000;
const MAX_BYTES: u64 = 1 << 30;

#[derive(Debug, Default)]
pub(super) struct Selection {
    pub(super) files: Vec<Selected>,
    /// Each line names something in a listed folder that is refused, and says why.
    pub(super) refused: Vec<String>,
    pub(super) missing: Vec<PathBuf>,
    /// The user's own links lead to these paths of the home, which are not listed.
    pub(super) unlisted: Vec<PathBuf>,
    entries: usize,
    bytes: u64,
}

/// Both paths start at the home.
#[derive(Debug)]
pub(super) struct Selected {
    pub(super) path: String,
    /// This path leads to the file through no link.
    pub(super) real: PathBuf,
    pub(super) size: u64,
    pub(super) kind: Kind,
}

pub(super) struct Selector<'a> {
    /// This path has no link.
    pub(super) home: &'a Path,
    pub(super) classifier: &'a Classifier,
    pub(super) listed: Vec<PathBuf>,
}

/// Gives the path in `home` that an entry of the list names.
pub(super) fn in_home(entry: &str, home: &Path) -> Result<PathBuf> {
    let below = ["~", "$HOME", "${HOME}"].iter().map(Path::new).chain([home]);
    let below = below.filter_map(|top| Path::new(entry).strip_prefix(top).ok()).next();
    let parts = below.unwrap_or(Path::new(entry)).components();
    let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    if path.file_name().is_none()
        || !path.components().all(|part| matches!(part, Component::Normal(_)))
    {
        let message = format!("{entry:?} is not a file or a folder below your home");
        bail!(Failure::usage(message).hint("write it as in \"~/.bashrc\""));
    }
    Ok(path)
}

impl Selector<'_> {
    pub(super) fn select(mut self) -> Result<Selection> {
        // Claude Code keeps its MCP servers beside its folder.
        for harness in &PLACES.harness {
            if self.listed.contains(&harness.folder) {
                let beside =
                    harness.settings.keys().filter(|file| !file.starts_with(&harness.folder));
                self.listed.extend(beside.filter(|file| self.home.join(file).exists()).cloned());
            }
        }
        let mut selection = Selection::default();
        for path in &self.listed {
            if self.home.join(path).symlink_metadata().is_err() {
                selection.missing.push(path.clone());
            } else if let Some(why) = self.visit(path, &[], &mut selection)? {
                let message = format!("~/{} is refused: {why}", path.display());
                bail!(Failure::usage(message).hint("change `files` under [home]"));
            }
        }
        selection.files.sort_by(|a, b| a.path.cmp(&b.path));
        selection.files.dedup_by(|a, b| a.path == b.path);
        Ok(selection)
    }

    /// Adds what is at or below `path`, or says why that is refused. `above` has the real paths of the
    /// folders that the walk has come through.
    fn visit(
        &self,
        path: &Path,
        above: &[&Path],
        selection: &mut Selection,
    ) -> Result<Option<String>> {
        selection.entries += 1;
        selection.check_limits()?;
        let refusal = |why: &str| Ok(Some(why.to_owned()));
        let whole = self.home.join(path).canonicalize();
        let kind = self.classifier.kind(path, whole.as_deref().unwrap_or(path));
        // What a harness keeps beside its known parts, and a repository, need no warning.
        let is_expected = |folder: &&Path| {
            path.ends_with(".git")
                || self.classifier.kind(folder, &self.home.join(folder)) == Kind::Part
        };
        if kind == Kind::Private && above.last().is_none_or(is_expected) {
            return Ok(above
                .is_empty()
                .then(|| "it is no part that Ringwall knows to be free of credentials".into()));
        }
        let Ok(whole) = whole else { return refusal("it is a link that leads nowhere") };
        let Ok(real) = whole.strip_prefix(self.home) else {
            return refusal("it is behind a link that leads out of your home");
        };
        let kind = kind.max(self.classifier.kind(real, &whole));
        if kind >= Kind::Private {
            return refusal("it may hold credentials, which belong in a [secret]");
        }
        if !self.listed.iter().any(|listed| real.starts_with(listed)) {
            let is_users_link = !is_published(path) && real.file_name().is_some();
            selection.unlisted.extend(is_users_link.then(|| real.to_owned()));
            return refusal(&format!("it leads to ~/{}, which is not listed", real.display()));
        }
        let unreadable = || format!("cannot read ~/{}", path.display());
        let metadata = whole.metadata().with_context(unreadable)?;
        let Some(text) = path.to_str() else { return refusal("its name is not UTF-8") };
        if metadata.is_file() {
            selection.bytes = selection.bytes.saturating_add(metadata.len());
            selection.check_limits()?;
            let (path, real) = (text.to_owned(), real.to_owned());
            selection.files.push(Selected { path, real, size: metadata.len(), kind });
        } else if !metadata.is_dir() {
            return refusal("it is no plain file");
        } else if above.contains(&real) {
            return refusal("it is a link to a folder that contains it");
        } else {
            let entries = fs::read_dir(&whole).and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let above = [above, &[real]].concat();
            for entry in entries.with_context(unreadable)? {
                let inner = path.join(entry.file_name());
                let why = self.visit(&inner, &above, selection)?;
                selection.refused.extend(why.map(|why| format!("~/{}: {why}", inner.display())));
            }
        }
        Ok(None)
    }
}

impl Selection {
    fn check_limits(&self) -> Result<()> {
        if self.entries > MAX_ENTRIES || self.bytes > MAX_BYTES {
            let limits = format!("{MAX_ENTRIES} files or {} GiB", MAX_BYTES >> 30);
            bail!(Failure::usage(format!("they come to more than {limits}")).hint("list less"));
        }
        Ok(())
    }
}
