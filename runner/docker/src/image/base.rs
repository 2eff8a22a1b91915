//! This module gets the image that Ringwall's recipes start from. It is pulled, or made from this
//! machine's own packages.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::error::Failure;
use ringwall_base::ui;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::builder::Builder;
use super::lock;
use super::progress::{BuildProgress, without_login};
use super::sources::Apt;

const VARIABLE: &str = "RINGWALL_BASE_IMAGE";
pub(super) const PUBLIC: &str = "debian:trixie-slim";
const LOCAL: &str = "ringwall-base:local";

const DPKG_OPTIONS: [&str; 5] = [
    "force-unsafe-io",
    "path-exclude=/usr/share/doc/*",
    "path-include=/usr/share/doc/*/copyright",
    "path-exclude=/usr/share/locale/*",
    "path-exclude=/usr/share/man/*",
];

/// Returns the base that the user asks for. Images are named after this one, whichever base they
/// end up on, so that a machine with no registry does not try one at every start.
pub(super) fn wanted() -> String {
    match env::var(VARIABLE).unwrap_or_default().as_str() {
        "" => PUBLIC.into(),
        "local" => LOCAL.into(),
        name => name.into(),
    }
}

pub(super) fn asks_no_registry() -> bool {
    wanted() == LOCAL
}

impl Builder<'_> {
    /// Gets the base, and returns its name.
    pub async fn base(&self) -> Result<String> {
        let wanted = wanted();
        if wanted != LOCAL {
            let Err(error) = self.pulled(&wanted).await else { return Ok(wanted) };
            ui::note(format_args!(
                "{error:#}\nUsing a base made from this machine's own packages instead. \
                 Set {VARIABLE}=local to go straight to it."
            ));
        }
        let _lock = lock::hold(LOCAL).await;
        if !self.is_current(LOCAL).await? {
            let apt = self.sources().apt.as_ref().with_context(|| {
                Failure::system(
                    "this machine has no Debian or Ubuntu package sources to make a base from",
                )
                .hint(format!("load a Debian image with `docker load`, and name it in {VARIABLE}"))
            })?;
            let doing = format!("Making a base image from this machine's {} packages", apt.release);
            let mut progress = BuildProgress::start(&doing);
            let result = self.make_base(apt, &mut progress).await;
            progress.finish(result).context("cannot make the base image")?;
            self.mark_current(LOCAL);
        }
        Ok(LOCAL.into())
    }

    async fn make_base(&self, apt: &Apt, progress: &mut BuildProgress) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let archive = bootstrap(apt, folder.path(), progress).await?;
        progress.output("importing it");
        self.client.import_image(LOCAL, archive).await
    }
}

/// Runs mmdebstrap and returns its tar file. Without root, mmdebstrap picks a mode that needs none.
async fn bootstrap(apt: &Apt, folder: &Path, progress: &mut BuildProgress) -> Result<Vec<u8>> {
    let list = apt.sources_list();
    let public_list: Vec<_> = list.split(' ').map(without_login).collect();
    fs::write(folder.join("sources.list"), public_list.join(" "))?;
    fs::write(folder.join("apt.conf"), &apt.options)?;
    fs::write(folder.join("auth.conf"), &apt.logins)?;

    let private = "etc/apt/apt.conf.d/00machine etc/apt/auth.conf etc/hostname etc/resolv.conf";
    let spawned = Command::new("mmdebstrap")
        .args(["--variant=minbase", "--format=tar"])
        .args(DPKG_OPTIONS.map(|option| format!("--dpkgopt={option}")))
        .arg("--setup-hook=upload apt.conf /etc/apt/apt.conf.d/00machine")
        .arg("--setup-hook=upload auth.conf /etc/apt/auth.conf")
        .arg("--customize-hook=upload sources.list /etc/apt/sources.list")
        .arg(format!("--customize-hook=cd \"$1\" && rm -f {private}"))
        .args([&apt.release, "base.tar", "-"])
        .current_dir(folder)
        // Without root, mmdebstrap works under other uids, which cannot enter a private temporary
        // folder.
        .env_remove("TMPDIR")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = match spawned {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("mmdebstrap is missing; install it with `sudo apt-get install mmdebstrap uidmap`")
        }
        spawned => spawned.context("cannot run mmdebstrap")?,
    };
    child.stdin.take().context("no pipe to mmdebstrap")?.write_all(list.as_bytes()).await?;
    let messages = child.stderr.take().context("no pipe from mmdebstrap")?;
    let mut lines = BufReader::new(messages).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        progress.output(&String::from_utf8_lossy(&line));
    }
    ensure!(
        child.wait().await?.success(),
        "mmdebstrap failed (without root, it needs the package uidmap and your line in /etc/subuid)"
    );
    Ok(fs::read(folder.join("base.tar"))?)
}
