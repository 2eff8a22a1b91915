//! This module fetches one commit of a repository that offers skills. The commit goes into an empty
//! repository and is never checked out, so none of its hooks, filters, attributes or submodules
//! takes effect.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::error::Failure;
use ringwall_base::file_tree::FileTree;
use ringwall_base::git::{Git, Repository};

use super::address::SourceAddress;

/// This limit fits one commit of a large repository that has a few skills beside its code.
const MAX_FETCHED_BYTES: u64 = 512 << 20;

const FETCH_DEADLINE: Duration = Duration::from_mins(10);

/// Git may fetch by these protocols only. `ext`, and any other helper that a URL can name, would
/// run a program.
const PROTOCOLS: &str = "https:http:ssh:git:file";

pub(super) fn fetch(
    address: &SourceAddress,
    folder: &Path,
    may_continue: impl Fn() -> Result<()>,
) -> Result<FileTree> {
    let reference = address.reference.as_deref().unwrap_or("HEAD");
    if reference.is_empty()
        || reference.starts_with(['-', '+', '^'])
        || reference.contains([':', '*'])
    {
        bail!(Failure::usage(format!("{reference:?} is not a branch, a tag or a commit")));
    }
    Git::new(folder, ["init", "--quiet", "--template="]).run()?;
    let repository = Repository::around(folder)?;
    let started = Instant::now();
    let fetch = repository
        .git(["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules"])
        .args(["--end-of-options", &address.url, reference])
        .settings(&[("fetch.unpackLimit", "1")])
        .env("GIT_ALLOW_PROTOCOL", PROTOCOLS)
        .without_ssh_prompts();
    let output = fetch.attempt_while(|| {
        let files =
            walkdir::WalkDir::new(folder).into_iter().flatten().flat_map(|entry| entry.metadata());
        if files.map(|metadata| metadata.len()).sum::<u64>() > MAX_FETCHED_BYTES {
            let message = format!("it is larger than {} MiB", MAX_FETCHED_BYTES >> 20);
            bail!(Failure::usage(message).hint("clone it yourself, and name the skill's folder"));
        }
        ensure!(started.elapsed() < FETCH_DEADLINE, "it took more than ten minutes");
        may_continue()
    })?;
    if output.message.contains("find remote ref") || output.message.contains("not our ref") {
        bail!(
            Failure::usage(format!("it has no {reference}"))
                .hint("name a branch, a tag, or a commit by its whole id")
        );
    }
    ensure!(output.code == Some(0), "{}", output.message);
    let commit =
        repository.resolve("FETCH_HEAD")?.with_context(|| format!("{reference} is no commit"))?;
    Ok(FileTree::Commit(repository, commit))
}
