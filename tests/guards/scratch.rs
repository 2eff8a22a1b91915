//! Keeps a copy of the repository, with a build folder of its own, in which the breaks are made.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::list::Break;

/// This file in the copy lists the files that were last put there.
const MANIFEST: &str = "copied";

pub(crate) struct Scratch {
    pub(crate) folder: PathBuf,
    /// The files are read once, so that the repository may be edited during a run.
    files: BTreeMap<String, (Vec<u8>, Permissions)>,
}

impl Scratch {
    /// Reads the repository. The copy is kept between runs, so that each builds only what has
    /// changed.
    pub(crate) fn of(repository: &Path) -> Result<Scratch> {
        let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        let names = output(Command::new("git").args(list).current_dir(repository))?;
        let read = |name: &str| {
            let path = repository.join(name);
            Some((name.to_owned(), (fs::read(&path).ok()?, path.metadata().ok()?.permissions())))
        };
        let files: BTreeMap<_, _> = names.split('\0').filter_map(read).collect();

        let folder = repository.join("target/guards");
        fs::create_dir_all(&folder)?;
        let before = fs::read_to_string(folder.join(MANIFEST)).unwrap_or_default();
        for gone in before.split('\0').filter(|name| !files.contains_key(*name)) {
            let _ = fs::remove_file(folder.join(gone));
        }
        fs::write(folder.join(MANIFEST), names)?;
        Ok(Scratch { folder, files })
    }

    /// Makes the copy the same as the repository, except for these breaks.
    pub(crate) fn write_with(&self, breaks: &[&Break]) -> Result<()> {
        let mut files = self.files.clone();
        for fault in breaks {
            for edit in &fault.edits {
                let (file, _) =
                    files.get_mut(&edit.file).with_context(|| format!("no {}", edit.file))?;
                *file = fault.apply(edit, str::from_utf8(file)?)?.into();
            }
        }
        for (name, (bytes, permissions)) in files {
            let path = self.folder.join(name);
            if fs::read(&path).ok().as_ref() != Some(&bytes) {
                fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
                fs::write(&path, bytes)?;
            }
            fs::set_permissions(path, permissions)?;
        }
        Ok(())
    }

    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env("CARGO_TARGET_DIR", self.folder.join("target"));
        command.env("RUST_BACKTRACE", "0");
        command
    }

    /// Runs `cargo` with `arguments`, and gives the test programs that it built.
    pub(crate) fn cargo(&self, arguments: &str) -> Result<Vec<PathBuf>> {
        let mut cargo = self.command(env!("CARGO"));
        cargo.args(arguments.split(' ')).args(["--workspace", "--locked", "--message-format=json"]);
        let ran = cargo.output()?;
        let lines = ran.stdout.split(|&byte| byte == b'\n');
        let messages: Vec<serde_json::Value> = lines.flat_map(serde_json::from_slice).collect();
        let errors = messages
            .iter()
            .map(|message| &message["message"])
            .filter(|message| message["level"] == "error");
        let errors: String = errors.filter_map(|error| error["rendered"].as_str()).collect();
        ensure!(ran.status.success(), "{errors}{}", String::from_utf8_lossy(&ran.stderr));
        let tests = messages.iter().filter(|message| message["profile"]["test"] == true);
        Ok(tests.filter_map(|test| Some(test["executable"].as_str()?.into())).collect())
    }

    /// Removes the image that has the proxy and init of the last build.
    pub(crate) fn remove_appliance(&self) -> Result<()> {
        let mut ringwall = self.command(self.folder.join("target/debug/ringwall"));
        ringwall.args(["image", "build", "appliance"]).env("RINGWALL_BASE_IMAGE", "local");
        output(Command::new("docker").args(["rmi", output(&mut ringwall)?.trim()])).map(drop)
    }
}

pub(crate) fn output(command: &mut Command) -> Result<String> {
    let ran = command.stdin(Stdio::null()).output().with_context(|| format!("{command:?}"))?;
    ensure!(ran.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ran.stderr));
    Ok(String::from_utf8(ran.stdout)?)
}
