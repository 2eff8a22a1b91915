//! Starts a sandbox from a committed Compose file. No agent can write this checkout, so its policy is
//! followed as it is.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use ringwall_policy::edit::Editor;
use ringwall_policy::snapshot;
use ringwall_policy::without_runner::containers_digest;
use ringwall_protocol::compose::{exit, replace};
use ringwall_protocol::page;
use rustix::process::{getegid, geteuid};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{CHECKOUT, POLICY_FILE, POLICY_FOLDER, conclude, print, read_in_checkout};

/// This file beside the policy says which checkout the volumes belong to.
const OWNER_FILE: &str = "checkout";

#[derive(clap::Args)]
pub struct Options {
    service: String,
    /// The project's folder, below the top of the checkout.
    #[arg(long, default_value = ".")]
    project: PathBuf,
    /// The digest of the settings from which the Compose file was made.
    #[arg(long)]
    digest: String,
    /// The folder for the policy of setup's proxy.
    #[arg(long)]
    setup: Option<PathBuf>,
}

impl Options {
    pub(super) fn run(self) -> Result<u8> {
        let owner = Path::new(POLICY_FOLDER).join(OWNER_FILE);
        let this = place_of_checkout()?;
        // This alone fails the step, since the other checkout's sandbox may run and must be left alone.
        if let Some(other) = fs::read_to_string(&owner).ok().filter(|other| *other != this) {
            print(&format!(
                "This Compose project belongs to the checkout at {other}. Give this one a name of its \
                 own, with COMPOSE_PROJECT_NAME=NAME in .env. If you moved that checkout here, move \
                 it back, land its work, and run `docker compose down --volumes`."
            ))?;
            return Ok(exit::NAMESAKE);
        }
        let prepared = check_checkout().and_then(|()| {
            replace(&owner, &this)?;
            // A sandbox that runs must not go on under a policy that the checkout no longer has.
            let withdraw = |_: &_| drop(fs::remove_file(owner.with_file_name(POLICY_FILE)));
            self.give_policy()
                .inspect_err(withdraw)
                .with_context(|| format!("cannot use {POLICY_FILE}"))
        });
        conclude(&self.service, prepared.map(|()| String::new()), exit::CHECKOUT)
    }

    fn give_policy(&self) -> Result<()> {
        let project = Path::new(CHECKOUT).join(&self.project);
        let text = snapshot(Some(&read_in_checkout(&project.join(POLICY_FILE))?))?;
        let mut editor = Editor::open(Some(&text))?;
        for name in editor.policy().network.extra_roots.clone() {
            let roots = read_roots(&project.join(&name));
            editor
                .append("snapshot.roots", [roots.with_context(|| format!("cannot use {name}"))?])?;
        }
        if containers_digest(editor.policy()) != self.digest {
            let warning = format!(
                "the Compose file is out of date, so only the rules of {POLICY_FILE} are followed: \
                 run `ringwall init --shared` again"
            );
            editor.set("snapshot.warnings.policy", warning)?;
        }
        let text = editor.finish()?;
        if let Some(folder) = &self.setup {
            let mut editor = Editor::open(Some(&text))?;
            editor.set("snapshot.setup", true)?;
            replace(&folder.join(POLICY_FILE), &editor.finish()?)?;
        }
        Ok(replace(&Path::new(POLICY_FOLDER).join(POLICY_FILE), &text)?)
    }
}

fn check_checkout() -> Result<()> {
    let top = fs::metadata(CHECKOUT)?;
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    let right = format!("{}:{}", top.uid(), top.gid());
    ensure!(
        (uid, gid) == (top.uid(), top.gid()),
        "this checkout's files belong to {right}, and not to {uid}:{gid}. Run `export \
         RINGWALL_USER={right}`, or write RINGWALL_USER={right} in .env, and start again"
    );
    ensure!(
        Path::new(CHECKOUT).join(".git").is_dir(),
        "the agent works on a clone, so this folder must be a clone too: not a download, a linked \
         worktree or a submodule"
    );
    Ok(())
}

/// Gives the checkout's path in the file system that holds it, which is the fourth field of its mount.
fn place_of_checkout() -> Result<String> {
    let mounts = fs::read("/proc/self/mountinfo")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mut fields = mounts.lines().map(|line| line.split(' ').skip(3).take(2).collect::<Vec<_>>());
    let own = fields.find(|fields| fields.last() == Some(&CHECKOUT));
    Ok(own.context("the checkout is not mounted")?[0].to_owned())
}

/// Gives only the certificates of a PEM file, since the agent is shown the result.
fn read_roots(path: &Path) -> Result<String> {
    let text = read_in_checkout(&path.canonicalize()?)?;
    let roots = CertificateDer::pem_slice_iter(text.as_bytes()).map(|root| Ok(page::pem(&root?)));
    let roots: String = roots.collect::<Result<_>>()?;
    Some(roots).filter(|roots| !roots.is_empty()).ok_or(anyhow!("it holds no PEM certificate"))
}
