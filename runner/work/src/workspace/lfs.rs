//! This module copies Git LFS objects into and out of a clone by itself. `git lfs` would go to the
//! network for them, at an address that a commit can choose.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ring::digest::{self, SHA256};
use ringwall_base::git::{Git, Repository};
use ringwall_base::ui;

use super::Unsound;
use super::make::FreshRepository;

/// The LFS format sets this limit on a pointer file.
pub(super) const POINTER_BYTES: u64 = 1024;

const FILTER: [(&str, &str); 4] = [
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
];

/// With these settings, `git lfs` leaves a pointer as it is if its object is not on this machine.
/// An agent chose the pointer, and a download that failed would leave the checkout half changed.
pub(super) const NO_DOWNLOADS: [(&str, &str); 2] =
    [("lfs.url", "file:///dev/null"), ("lfs.skipDownloadErrors", "true")];

/// An LFS object is named by the SHA-256 of its content, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LfsObject(String);

impl LfsObject {
    fn of_pointer(pointer: &[u8]) -> Option<LfsObject> {
        let text = str::from_utf8(pointer).ok().filter(|text| text.starts_with("version "))?;
        let id = text.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
        (id.len() == 64 && hex::decode(id).is_ok()).then(|| LfsObject(id.to_ascii_lowercase()))
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}/{}", &self.0[..2], &self.0[2..4], self.0)
    }
}

fn store(repository: &Repository) -> Result<PathBuf> {
    let folder = repository.setting("lfs.storage")?.unwrap_or("lfs".to_owned());
    Ok(repository.common_folder().join(folder).join("objects"))
}

/// Puts the content of each LFS file in the place of its pointer, from the user's own objects.
pub(super) fn fill(source: &Repository, fresh: &FreshRepository) -> Result<()> {
    let listed = fresh.git(["ls-files", "-z", "--", ":(attr:filter=lfs)"]).bytes()?;
    let paths: Vec<_> = listed.split(|&byte| byte == 0).filter(|path| !path.is_empty()).collect();
    let users_objects = store(source)?;
    let clones_objects = fresh.top.join(".git/lfs/objects");
    let mut filled = Vec::new();
    let mut missing = 0;
    for path in paths.iter().map(|path| Path::new(OsStr::from_bytes(path))) {
        let file = fresh.top.join(path);
        let metadata = file.symlink_metadata()?;
        if !metadata.is_file() || metadata.len() > POINTER_BYTES {
            continue;
        }
        let Some(object) = LfsObject::of_pointer(&fs::read(&file)?) else { continue };
        let original = users_objects.join(object.path());
        let copy = clones_objects.join(object.path());
        if !original.exists() {
            missing += 1;
            continue;
        }
        if !copy.exists() {
            fs::create_dir_all(copy.parent().unwrap_or(&clones_objects))?;
            fs::copy(&original, &copy)?;
        }
        io::copy(&mut File::open(original)?, &mut File::create(file)?)?;
        filled.extend([path.as_os_str().as_bytes(), b"\0"].concat());
    }
    if missing > 0 {
        ui::warn(format_args!(
            "{missing} LFS files will be pointers, because your repository lacks their content; \
             `git lfs fetch` for this branch gets it"
        ));
    }
    if !filled.is_empty() {
        // The index has the pointers' sizes, which alone would make git call the files changed.
        // Entering them again forgets the sizes, and git then asks the filter.
        let entries = fresh.git(["ls-files", "--stage", "-z", "--", ":(attr:filter=lfs)"]);
        entries.pipe_into(fresh.git(["update-index", "-z", "--index-info"]))?;
    }
    if !paths.is_empty() || users_objects.exists() {
        FILTER.iter().try_for_each(|(key, value)| fresh.set(key, value))?;
    }
    Ok(())
}

/// Returns the LFS objects that the small `blobs` point to and that the user lacks.
pub(super) fn wanted<'a>(
    repository: &Repository,
    cat_file: Git,
    blobs: impl Iterator<Item = &'a str>,
) -> Result<BTreeSet<LfsObject>> {
    let asked: String = blobs.map(|id| format!("{id}\n")).collect();
    let contents = cat_file.arg("--batch=%(objectsize)").input(asked).bytes()?;
    let store = store(repository)?;
    let mut rest = &contents[..];
    let mut objects = BTreeSet::new();
    while let Some(size) = size_line(&mut rest)? {
        let (blob, after) = rest.split_at_checked(size.try_into()?).context("git cut a blob")?;
        objects.extend(LfsObject::of_pointer(blob).filter(|new| !store.join(new.path()).exists()));
        rest = after.get(1..).unwrap_or_default();
    }
    Ok(objects)
}

/// Stores what the reader sent for `objects`. For each, it sent a line with the size and then the
/// bytes, or an empty line if the clone lacks the object too.
pub(super) fn keep(
    repository: &Repository,
    objects: &BTreeSet<LfsObject>,
    sent: File,
) -> Result<()> {
    let store = store(repository)?;
    let mut sent = BufReader::new(sent);
    for object in objects {
        let Some(size) = size_line(&mut sent)? else { continue };
        repository.make_folder(&store)?;
        let mut file = tempfile::NamedTempFile::new_in(&store)?;
        let mut content = (&mut sent).take(size);
        let mut hash = digest::Context::new(&SHA256);
        while let chunk @ [_, ..] = content.fill_buf()? {
            hash.update(chunk);
            file.write_all(chunk)?;
            let length = chunk.len();
            content.consume(length);
        }
        if hex::encode(hash.finish()) != object.0 {
            bail!(Unsound(format!("the LFS object {} does not match its name", object.0)));
        }
        let path = store.join(object.path());
        repository.make_folder(path.parent().unwrap_or(&store))?;
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.as_file().sync_data()?;
        repository.give_to_owner(file.path())?;
        file.persist(path)?;
    }
    Ok(())
}

fn size_line(input: &mut impl BufRead) -> Result<Option<u64>> {
    const DIGITS: u64 = 32;
    let mut line = String::new();
    input.take(DIGITS).read_line(&mut line)?;
    Ok(Some(line.trim()).filter(|digits| !digits.is_empty()).map(str::parse).transpose()?)
}
