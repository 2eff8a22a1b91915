//! This module finds and reads the two policies that `ringwall policy diff` compares.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ring::digest::{SHA256, digest};
use ringwall_base::error::Failure;
use ringwall_base::git::Git;
use ringwall_base::project::POLICY_FILE;
use ringwall_base::{policy_file, small_file};
use ringwall_policy::Policy;
use ringwall_policy::edit::Editor;

pub(super) enum DiffSide {
    File(PathBuf),
    /// The side is a file in git, written as `REVISION:PATH`.
    Blob(String),
    /// The side is the whole project at a revision.
    Revision(String),
    Checkout,
}

pub(super) fn sides(root: &Path, old: &str, new: Option<&str>) -> Result<[DiffSide; 2]> {
    if let Some(new) = new {
        return Ok([DiffSide::named(root, old)?, DiffSide::named(root, new)?]);
    }
    let Some((from, rest)) =
        old.split_once("..").filter(|(from, _)| !from.is_empty() && !old.contains("../"))
    else {
        return Ok([DiffSide::named(root, old)?, DiffSide::Checkout]);
    };
    let to = Some(rest.trim_start_matches('.')).filter(|to| !to.is_empty()).unwrap_or("HEAD");
    let unknown = || Failure::usage(format!("{old} is not a range of this repository's revisions"));
    let [from, to] =
        [from, to].map(|name| object(root, &format!("{name}^{{commit}}")).with_context(unknown));
    let mut from = from?;
    let to = to?;
    if rest.starts_with('.') {
        from = Git::new(root, ["merge-base", &from, &to]).text().with_context(unknown)?;
    }
    Ok([DiffSide::Revision(from), DiffSide::Revision(to)])
}

impl DiffSide {
    fn named(root: &Path, name: &str) -> Result<DiffSide> {
        let in_git = match name.contains(':') {
            true => object(root, name).map(|_| DiffSide::Blob(name.to_owned())),
            false => object(root, &format!("{name}^{{commit}}"))
                .map(|_| DiffSide::Revision(name.to_owned())),
        };
        let path = Path::new(name);
        match (path.exists() && !path.is_dir(), in_git) {
            // A change under review could add a file called `main`, and so be compared with itself.
            (true, Some(_)) => bail!(
                Failure::usage(format!("{name} is both a file and a revision"))
                    .hint(format!("write ./{name} for the file, or {name}~0 for the revision"))
            ),
            (true, None) => Ok(DiffSide::File(path.to_owned())),
            (false, Some(side)) => Ok(side),
            (false, None) => bail!(
                Failure::usage(format!("{name} is neither a file nor a revision"))
                    .hint("a shallow clone may need `git fetch` first")
            ),
        }
    }

    pub(super) fn policy(&self, root: &Path, with_its_files: bool) -> Result<Policy> {
        let (name, bytes) = match self {
            DiffSide::File(path) => {
                (path.display().to_string(), Some(policy_file::read(path)?.into_bytes()))
            }
            DiffSide::Blob(name) => (name.clone(), Some(blob(root, name)?)),
            DiffSide::Revision(name) => {
                (format!("{name}:{POLICY_FILE}"), self.file(root, POLICY_FILE)?)
            }
            DiffSide::Checkout => {
                let text = policy_file::read_if_present(&root.join(POLICY_FILE))?;
                (POLICY_FILE.to_owned(), text.map(String::into_bytes))
            }
        };
        let text = bytes.map(|bytes| policy_file::decode(&name, bytes)).transpose()?;
        let policy = policy_file::parse(&name, text.as_deref())?;
        if !with_its_files {
            return Ok(policy);
        }
        let mut editor = Editor::open(text.as_deref())?;
        let contents = |path: &String| {
            let bytes = self.file(root, path)?.unwrap_or_default();
            // A checkout may have other line ends than the repository.
            anyhow::Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n"))
        };
        let roots = policy.network.extra_roots.iter().map(contents).collect::<Result<Vec<_>>>()?;
        editor.append("snapshot.roots", roots.iter().filter(|pem| !pem.is_empty()))?;
        if let Some(path) = &policy.sandbox.dockerfile {
            let hash = hex::encode(digest(&SHA256, contents(path)?.as_bytes()));
            editor.set("snapshot.dockerfile_digest", hash)?;
        }
        Ok(Policy::parse_snapshot(&editor.finish()?)?)
    }

    /// Reads a file of the project, if this side has it. A path outside the project is in no
    /// revision, and counts as missing.
    fn file(&self, root: &Path, path: &str) -> Result<Option<Vec<u8>>> {
        if Path::new(path).is_absolute() || path.starts_with("../") {
            return Ok(None);
        }
        let DiffSide::Revision(revision) = self else {
            let path = root.join(path);
            let read = path.is_file().then(|| small_file::read(&path, MAX_FILE_BYTES)).transpose();
            return read.with_context(|| Failure::usage(format!("cannot read {}", path.display())));
        };
        let name = format!("{revision}:./{path}");
        object(root, &name).map(|_| blob(root, &name)).transpose()
    }
}

/// This limit fits the largest file that a policy can name, which is a Dockerfile that fills its
/// build context.
const MAX_FILE_BYTES: u64 = 16 << 20;

fn object(root: &Path, name: &str) -> Option<String> {
    Git::new(root, ["rev-parse", "--verify", "--quiet", "--end-of-options", name]).text().ok()
}

fn blob(root: &Path, name: &str) -> Result<Vec<u8>> {
    let show = |what| Git::new(root, ["cat-file", what, "--end-of-options", name]);
    let read = || -> Result<_> {
        small_file::check_size(show("-s").text()?.parse()?, MAX_FILE_BYTES)?;
        show("blob").bytes()
    };
    read().with_context(|| Failure::usage(format!("cannot read {name} as a file")))
}
