//! This module checks a git bundle. Its objects stay in quarantine until every check has passed.

mod pack;

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use anyhow::{Context, Result, bail};
use ringwall_base::git::{
    Commit, FileMode, Git, Repository, Scratch, TooMuchOutput, TreeEntry, quoted,
};

use super::lfs;

/// A bundle may be as large as the largest push that forges take.
pub(super) const BUNDLE_BYTES: u64 = 2 << 30;

/// This limits both the new objects and the files that checking them out would write. A small pack
/// can unpack to far more.
const UNPACKED_BYTES: u64 = 8 << 30;

/// This limits the size of one object, since git holds an object in memory to compare or merge it.
const OBJECT_BYTES: u64 = 1 << 30;

/// A bundle's header has room for a thousand prerequisites, each with its subject.
const HEADER_BYTES: u64 = 1 << 20;

/// This error means that the commits themselves are at fault, so only other commits can pass. Its
/// text says what is wrong with them. Any other error of [`check`] is a fault of this machine.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsound(pub(super) String);

/// This is a bundle that passed the checks. Only [`CheckedBundle::admit`] puts its objects in the
/// repository.
pub(super) struct CheckedBundle<'a> {
    repository: &'a Repository,
    quarantine: Scratch,
    /// These are the submodule commits that the new commits name.
    pub(super) submodules: BTreeSet<TreeEntry>,
    /// These are the LFS objects that the new commits point to and that the user lacks.
    pub(super) large_files: BTreeSet<lfs::LfsObject>,
}

/// Checks that `bundle` holds sound history within the size limits, for some of `wanted` and
/// nothing else. The repository already has the history of the commits in `known`.
pub(super) fn check<'a>(
    repository: &'a Repository,
    mut bundle: File,
    wanted: &[Commit],
    known: &[Commit],
) -> Result<CheckedBundle<'a>> {
    let tips = read_header(&mut bundle, wanted)?;
    let pack_start = bundle.stream_position()?;
    let id_bytes = tips.first().context("it holds no ref")?.as_str().len() / 2;
    let mut unpacked = 0;
    pack::judge_sizes(BufReader::new(&bundle), id_bytes, |size| {
        if size > OBJECT_BYTES {
            let size = size.div_ceil(1 << 20);
            let limit = OBJECT_BYTES >> 20;
            bail!(Unsound(format!("a commit has a file of {size} MiB, and the limit is {limit}")));
        }
        unpacked += size;
        within_limit(unpacked)
    })?;

    let mut checked = CheckedBundle {
        repository,
        quarantine: repository.scratch()?,
        submodules: BTreeSet::new(),
        large_files: BTreeSet::new(),
    };
    checked.index(&bundle, pack_start)?;

    let range = tips.iter().map(|tip| format!("{tip}\n"));
    let range: String = range.chain(known.iter().map(|old| format!("^{old}\n"))).collect();
    checked.git(&["rev-list", "--objects", "--quiet", "--stdin"]).input(&*range).run()?;
    let commits = checked.git(&["rev-list", "--stdin"]).input(range).bytes()?;
    let diff = ["diff-tree", "--stdin", "-r", "-t", "-m", "-z", "--root", "--no-commit-id"];
    let diff = checked.git(&diff).args(["--no-renames", "--ignore-submodules=none"]);
    let diff = diff.input(commits).bytes().map_err(|error| match error.is::<TooMuchOutput>() {
        true => Unsound("the commits change too many files to list".to_owned()).into(),
        false => error,
    })?;
    let changes: BTreeSet<_> = TreeEntry::changes(&diff)?.into_iter().collect();

    let files = || changes.iter().filter(|entry| entry.mode == FileMode::File);
    let asked: String = files().map(|entry| format!("{}\n", entry.object)).collect();
    let sizes = checked.git(&["cat-file", "--batch-check=%(objectname) %(objectsize)"]);
    let sizes = sizes.input(asked).text()?;
    let sizes = sizes.lines().filter_map(|line| line.split_once(' '));
    let sizes: HashMap<_, u64> =
        sizes.flat_map(|(id, size)| size.parse().map(|size| (id, size))).collect();
    // One blob can be at many paths, and checking it out writes it to each.
    let written = files().filter_map(|entry| sizes.get(entry.object.as_str()).copied());
    within_limit(written.fold(0, u64::saturating_add))?;

    let small = sizes.iter().filter(|(_, size)| **size <= lfs::POINTER_BYTES).map(|(id, _)| *id);
    checked.large_files = lfs::wanted(repository, checked.git(&["cat-file"]), small)?;
    checked.submodules =
        changes.into_iter().filter(|entry| entry.mode == FileMode::Submodule).collect();
    Ok(checked)
}

/// Returns the bundle's tips, and leaves the file's position at the start of its pack.
fn read_header(bundle: &mut File, wanted: &[Commit]) -> Result<Vec<Commit>> {
    let mut header = BufReader::new((&*bundle).take(HEADER_BYTES));
    let mut tips = Vec::new();
    let mut length = 0;
    loop {
        let first = length == 0;
        let mut line = Vec::new();
        length += header.read_until(b'\n', &mut line)? as u64;
        match String::from_utf8_lossy(&line).strip_suffix('\n').context("its header is cut")? {
            "# v2 git bundle" | "# v3 git bundle" if first => {}
            _ if first => bail!("it is not a bundle"),
            "" => break,
            // Prerequisites are skipped, because the check of the pack's own links shows more.
            other if other.starts_with('-') || other.starts_with("@object-format=") => {}
            other => {
                let tip = wanted.iter().find(|tip| other == format!("{tip} refs/heads/{tip}"));
                tips.push(tip.context("it holds a ref that was not asked for")?.clone());
            }
        }
    }
    bundle.seek(SeekFrom::Start(length))?;
    Ok(tips)
}

fn within_limit(unpacked: u64) -> Result<()> {
    if unpacked > UNPACKED_BYTES {
        bail!(Unsound(format!("the commits unpack to more than {} GiB", UNPACKED_BYTES >> 30)));
    }
    Ok(())
}

impl CheckedBundle<'_> {
    pub(super) fn admit(&self) -> Result<()> {
        let packs = self.repository.common_folder().join("objects/pack");
        self.repository.make_folder(&packs)?;
        let files = fs::read_dir(self.quarantine.path().join("pack"))?;
        let mut files = files.collect::<Result<Vec<_>, _>>()?;
        // Git takes a pack to be whole once its index is there, so the index moves last.
        files.sort_by_key(|file| file.path().extension().is_some_and(|end| end == "idx"));
        for file in files {
            fs::rename(file.path(), packs.join(file.file_name()))?;
        }
        Ok(())
    }

    /// Puts the pack, which is at `start` in `bundle`, in quarantine.
    fn index(&self, mut bundle: &File, start: u64) -> Result<()> {
        let mut index = |options: &[&str]| -> Result<Git> {
            bundle.seek(SeekFrom::Start(start))?;
            let git = self.git(&["index-pack", "--stdin", "--fix-thin"]);
            Ok(git.args(options).stdin(bundle.try_clone()?))
        };
        // `--strict` runs fsck, which refuses `.git` and `..` in trees, a bad `.gitmodules` and
        // broken links.
        let strict = index(&["--strict"])?.attempt()?;
        match strict.code {
            Some(0) => return Ok(()),
            None => bail!("git index-pack was ended by a signal"),
            Some(_) => {}
        }
        // Git has one exit code for a full disk and a bad object. If it also fails without
        // `--strict`, the commits are not blamed.
        index(&[])?.run()?;
        bail!(Unsound(format!("the commits fail `git fsck`: {}", strict.message)))
    }

    fn git(&self, args: &[&str]) -> Git {
        // The variable is a list, so the path is quoted in case it has a colon.
        let objects = self.repository.common_folder().join("objects");
        self.repository
            .git(args)
            .env("GIT_OBJECT_DIRECTORY", self.quarantine.path())
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(&objects.to_string_lossy()))
            .env("GIT_ALLOC_LIMIT", (OBJECT_BYTES + 1).to_string())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use ringwall_base::git::sample::Sample;

    use super::*;

    /// Bundles a commit of the tree that `build` makes elsewhere, and offers it to a new repository.
    fn offer(build: impl Fn(&Repository) -> String, alter: impl Fn(&mut Vec<u8>)) -> Result<()> {
        let agent = Sample::new();
        let user = Sample::new();
        let tree = build(&agent.repository);
        let tip: Commit = agent.git(&format!("commit-tree -m Work {tree}")).parse().unwrap();
        agent.git(&format!("update-ref refs/heads/{tip} {tip}"));
        let create = ["bundle", "create", "-", &format!("refs/heads/{tip}")];
        let mut bytes = agent.repository.git(create).bytes().unwrap();
        alter(&mut bytes);
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&bytes).and_then(|()| file.rewind()).unwrap();

        let before = user.git("count-objects -v");
        let result = check(&user.repository, file, std::slice::from_ref(&tip), &[]);
        assert_eq!(user.git("count-objects -v"), before, "an object left quarantine");
        result?.admit()?;
        assert_eq!(user.repository.resolve(tip.as_str())?, Some(tip));
        Ok(())
    }

    /// Makes a tree with one blob of `size` bytes under each of `names`.
    fn tree(repository: &Repository, size: usize, names: &[String]) -> String {
        let blob = repository.git(["hash-object", "-w", "--stdin"]).input(vec![b'a'; size]);
        let blob = blob.text().unwrap();
        let lines: String =
            names.iter().map(|name| format!("100644 blob {blob}\t{name}\n")).collect();
        repository.git(["mktree"]).input(lines).text().unwrap()
    }

    fn plain(repository: &Repository) -> String {
        tree(repository, 1, &["file".to_owned()])
    }

    #[test]
    fn only_a_whole_bundle_of_what_was_asked_for_is_admitted() {
        offer(plain, |_| {}).unwrap();
        let refusal = |alter: fn(&mut Vec<u8>)| {
            let error = offer(plain, alter).unwrap_err();
            assert!(!error.is::<Unsound>(), "the commits are blamed: {error}");
            error.to_string()
        };
        assert!(refusal(|bytes| bytes.truncate(bytes.len() - 10)).contains("index-pack"));
        refusal(|bytes| bytes.truncate(bytes.len() - 30));
        assert!(refusal(|bytes| bytes[0] = b'x').contains("not a bundle"));
        let with_tag = |bytes: &mut Vec<u8>| {
            let tag = [&bytes[16..56], b" refs/tags/v1\n"].concat();
            bytes.splice(16..16, tag);
        };
        assert!(refusal(with_tag).contains("not asked for"));
    }

    #[test]
    fn a_tree_that_names_git_s_own_folder_or_its_parent_is_refused() {
        for name in [".git", ".GIT", ".."] {
            let error =
                offer(|repository| tree(repository, 1, &[name.to_owned()]), |_| {}).unwrap_err();
            assert!(error.is::<Unsound>() && error.to_string().contains("hasDot"), "{error}");
        }
    }

    #[test]
    fn a_small_bundle_that_would_fill_the_disk_is_refused() {
        let names: Vec<_> = (0..9000).map(|number| number.to_string()).collect();
        let error = offer(|repository| tree(repository, 1 << 20, &names), |_| {}).unwrap_err();
        assert_eq!(error.downcast::<Unsound>().unwrap().0, "the commits unpack to more than 8 GiB");
        offer(|repository| tree(repository, 1 << 20, &names[..100]), |_| {}).unwrap();
    }

    /// Returns an edit that replaces a bundle's objects with `count` copies of `entry`.
    fn with_entries(entry: &[u8], count: u8) -> impl Fn(&mut Vec<u8>) {
        move |bytes| {
            let pack = bytes.windows(4).position(|window| window == b"PACK").unwrap();
            bytes.truncate(pack + 8);
            bytes.extend([0, 0, 0, count].into_iter().chain(entry.repeat(count.into())));
        }
    }

    #[test]
    fn a_file_past_the_limit_is_refused_before_a_byte_of_it_is_unpacked() {
        // These bytes start a blob of 1,100 MiB. No content follows, so unpacking it would give a
        // different error.
        let error = offer(plain, with_entries(&[0xb0, 0x80, 0x80, 0xb0, 0x22], 1)).unwrap_err();
        let refusal = error.downcast::<Unsound>().unwrap().0;
        assert_eq!(refusal, "a commit has a file of 1100 MiB, and the limit is 1024");
    }

    #[test]
    fn deltas_count_as_the_objects_that_they_make() {
        // This is a delta of six bytes, which turns an object of one byte into an object of 1 GiB.
        let mut entry = flate2::write::ZlibEncoder::new(vec![0x66, 1], Default::default());
        entry.write_all(&[1, 0x80, 0x80, 0x80, 0x80, 4]).unwrap();
        let error = offer(plain, with_entries(&entry.finish().unwrap(), 9)).unwrap_err();
        assert_eq!(error.downcast::<Unsound>().unwrap().0, "the commits unpack to more than 8 GiB");

        let alike = |repository: &Repository| {
            let folder = |number: usize| tree(repository, 50_000 + number, &["file".to_owned()]);
            let lines: String = (0..5)
                .map(|number| format!("040000 tree {}\t{number}\n", folder(number)))
                .collect();
            repository.git(["mktree"]).input(lines).text().unwrap()
        };
        offer(alike, |_| {}).unwrap();
    }
}
