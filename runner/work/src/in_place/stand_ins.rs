//! This module chooses what the sandbox shows in place of a `.env` file.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::covers::CoverContent;
use super::repositories::{CheckoutRepository, owner};

/// A `.env` file has a few kilobytes. A larger one is shown empty.
const COPY_BYTES: u64 = 1 << 20;

/// `git ls-files --debug` shows this flag on an entry that `git add --intent-to-add` made.
const INTENT_TO_ADD: u32 = 1 << 29;

pub(super) struct EnvStandIn {
    pub(super) shows: CoverContent,
    pub(super) contents: Vec<u8>,
    pub(super) mode: u32,
}

/// Chooses the stand-in for `file`, which is relative to the top of the checkout. The file needs
/// none if git holds exactly its contents, since hiding those would keep nothing secret.
pub(super) fn choose(
    repositories: &[CheckoutRepository],
    file: &Path,
) -> Result<Option<EnvStandIn>> {
    let empty = |shows| Ok(Some(EnvStandIn { shows, contents: Vec::new(), mode: 0o644 }));
    let Some(repository) = owner(repositories, file) else { return empty(CoverContent::Nothing) };
    let listed = repository.list("--stage", file)?;
    let entry: Vec<_> = listed.split([' ', '\t']).take(3).collect();
    let [mode @ ("100644" | "100755"), object, "0"] = entry[..] else {
        return empty(CoverContent::Nothing);
    };
    let details = repository.list("--debug", file)?;
    let detail = |name| details.rsplit_once(name)?.1.split_whitespace().next();
    let flags = detail("flags: ").and_then(|flags| u32::from_str_radix(flags, 16).ok());
    if flags.is_some_and(|flags| flags & INTENT_TO_ADD != 0) {
        return empty(CoverContent::Intended);
    }
    let size = repository.git(["cat-file", "-s", object]).text().ok();
    if size.and_then(|size| size.parse().ok()).is_none_or(|size: u64| size > COPY_BYTES) {
        return empty(CoverContent::Nothing);
    }

    // Line ends are converted here, because git would run filters while it converted them. The size
    // in the index tells whether the working file has converted ones.
    let blob = repository.git(["cat-file", "blob", object]).bytes()?;
    let converted = blob.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    let was_converted = detail("size: ") == Some(&converted.len().to_string());
    let copy = if was_converted { converted } else { blob };
    let own = repository.top.join(file.strip_prefix(&repository.path)?);
    let is_same = own.metadata()?.len() == copy.len() as u64
        && fs::read(&own).is_ok_and(|contents| contents == copy);
    let mode = if mode == "100755" { 0o755 } else { 0o644 };
    Ok((!is_same).then_some(EnvStandIn { shows: CoverContent::Copy, contents: copy, mode }))
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;
    use crate::in_place::repositories::SandboxView;

    #[test]
    fn only_what_git_holds_is_shown() {
        let sample = Sample::new();
        sample.git("config core.autocrlf true");
        let committed = [(".env", "A=1\n"), (".env.example", "A=\r\n"), (".env.dos", "A=1\r\n")];
        sample.commit(&committed);
        for name in [".env", ".env.dos", ".env.local", ".env.new"] {
            sample.write(name, "A=secret\n");
        }
        sample.git("add --intent-to-add .env.new");
        let repositories =
            [SandboxView::of(sample.repository.top()).repository("".as_ref()).unwrap()];
        for (name, expected) in [
            (".env", Some((CoverContent::Copy, "A=1\n"))),
            (".env.dos", Some((CoverContent::Copy, "A=1\r\n"))),
            (".env.example", None),
            (".env.local", Some((CoverContent::Nothing, ""))),
            (".env.new", Some((CoverContent::Intended, ""))),
        ] {
            let chosen = choose(&repositories, name.as_ref()).unwrap();
            let shown =
                chosen.as_ref().map(|file| (file.shows, str::from_utf8(&file.contents).unwrap()));
            assert_eq!(shown, expected, "{name}");
        }
    }
}
