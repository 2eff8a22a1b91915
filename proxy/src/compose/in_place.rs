//! Readies a checkout that has changed since its owner's Compose file was written.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ringwall_policy::without_runner::taken_back;
use ringwall_policy::{Policy, snapshot};
use ringwall_protocol::compose::exit;

use super::{CHECKOUT, POLICY_FILE, POLICY_FOLDER, conclude, read_in_checkout};

const REMEDY: &str = "run `ringwall policy apply` on the host";

#[derive(clap::Args)]
pub struct Options {
    service: String,
    /// A folder of the checkout that a container mounts, or mounts over.
    #[arg(long)]
    folder: Vec<PathBuf>,
    /// The same for a file.
    #[arg(long)]
    file: Vec<PathBuf>,
}

impl Options {
    pub(super) fn run(self) -> Result<u8> {
        // The engine makes what is still missing as root, even for an agent that refuses to start. So
        // every path is tried, whatever fails.
        let folders = self.folder.iter().map(|path| make_mount_point(path, true));
        let files = self.file.iter().map(|path| make_mount_point(path, false));
        let mut notes: Vec<_> = folders.chain(files).collect();
        notes.push(compare_policy());
        conclude(&self.service, notes.into_iter().collect(), exit::PROOF)
    }
}

/// Makes `path` if it has gone. Fails if a link is on the way, since the engine would mount its target.
fn make_mount_point(path: &Path, is_folder: bool) -> Result<String> {
    let mut note = String::new();
    let mut reached = PathBuf::new();
    for name in path {
        reached.push(name);
        let (whole, shown) = (Path::new(CHECKOUT).join(&reached), reached.display());
        let made = match whole.symlink_metadata() {
            Ok(found) if found.is_symlink() => bail!("{shown} has become a link: {REMEDY}"),
            Ok(_) => Ok(()),
            Err(_) if is_folder || reached != path => fs::create_dir(whole),
            Err(_) => {
                note = format!(
                    "{shown} had gone, so it is now an empty file. To be rid of it, remove it and {REMEDY}.\n"
                );
                fs::File::create_new(whole).map(drop)
            }
        };
        made.with_context(|| format!("cannot make {shown}"))?;
    }
    Ok(note)
}

/// Fails if the sandbox would have something that the project's file no longer gives it.
fn compare_policy() -> Result<String> {
    let accepted = fs::read_to_string(Path::new(POLICY_FOLDER).join(POLICY_FILE))?;
    let accepted = Policy::parse_snapshot(&accepted)?;
    let changed = || format!("{POLICY_FILE} has changed since it was accepted: {REMEDY}");
    let path = Path::new(CHECKOUT).join(POLICY_FILE);
    let text = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        real => Some(read_in_checkout(&real?).with_context(changed)?),
    };
    let now = snapshot(text.as_deref()).and_then(|text| Policy::parse_snapshot(&text));
    let now = now.with_context(changed)?;
    if now.snapshot.source == accepted.snapshot.source {
        return Ok(String::new());
    }
    if taken_back(&accepted, &now).widens() {
        bail!(changed());
    }
    let is_wider = taken_back(&now, &accepted).widens();
    let note =
        format!("{POLICY_FILE} allows more than was accepted. To put that in force, {REMEDY}.");
    Ok(if is_wider { note } else { String::new() })
}
