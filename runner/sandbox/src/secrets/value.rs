//! This module reads a secret's value from a variable, a file or a command.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, str};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ringwall_policy::Secret;
use ringwall_protocol::aws::{AwsKeys, KEY_VARIABLES};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

/// A value goes into one header, and few servers take a longer one.
pub const MAX_BYTES: u64 = 16 << 10;

/// The deadline leaves time to unlock a password manager. An unattended run must not wait for ever.
const COMMAND_DEADLINE: Duration = Duration::from_secs(5 * 60);

/// A secret's value has no `Debug` and no `Display`, so that no message can hold it.
pub(super) struct SecretValue(String);

/// A value must have one of these shapes.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Line,
    AwsKeys,
}

/// A command may ask for a password on the terminal only before the agent has that terminal.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prompts {
    Allowed,
    Never,
}

impl Shape {
    pub(super) fn of(secret: &Secret) -> Shape {
        if secret.is_aws() { Shape::AwsKeys } else { Shape::Line }
    }
}

impl SecretValue {
    /// Checks a value of one line, and drops what editors and `echo` put around it.
    pub(super) fn new(bytes: &[u8]) -> Result<SecretValue> {
        SecretValue::shaped(bytes, Shape::Line)
    }

    fn shaped(bytes: &[u8], shape: Shape) -> Result<SecretValue> {
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is longer than {} KiB", MAX_BYTES >> 10);
        let Ok(text) = str::from_utf8(bytes) else { bail!("it is not UTF-8 text") };
        let text = text.trim_start_matches('\u{feff}').trim();
        ensure!(!text.is_empty(), "it is empty");
        match shape {
            Shape::Line => {
                ensure!(
                    !text.contains(char::is_control),
                    "it has several lines, or a control character"
                );
            }
            Shape::AwsKeys => drop(AwsKeys::read(text).map_err(|fault| anyhow!("it {fault}"))?),
        }
        Ok(SecretValue(text.into()))
    }

    fn read(source: impl Read, shape: Shape) -> Result<SecretValue> {
        let mut bytes = Vec::new();
        source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        SecretValue::shaped(&bytes, shape)
    }

    /// Reads AWS keys from the variables in which AWS's own tools look for them.
    pub(super) fn of_aws_variables() -> Result<SecretValue> {
        let optional = |name| anyhow::Ok(SecretValue::of_variable(name)?.map(|value| value.0));
        let [id, key] =
            KEY_VARIABLES.map(|name| optional(name)?.with_context(|| format!("{name} is not set")));
        let keys = AwsKeys {
            access_key_id: id?,
            secret_access_key: key?,
            session_token: optional("AWS_SESSION_TOKEN")?,
        };
        SecretValue::shaped(&serde_json::to_vec(&keys)?, Shape::AwsKeys)
    }

    /// Returns `None` if the variable is unset or empty. CI systems leave it empty for a secret
    /// that is not defined.
    pub(super) fn of_variable(name: &str) -> Result<Option<SecretValue>> {
        let value = env::var_os(name).filter(|value| !value.is_empty());
        let value = value.map(|value| SecretValue::new(value.as_bytes())).transpose();
        value.with_context(|| format!("cannot use the variable {name}"))
    }

    pub(super) fn of_file(path: &Path, shape: Shape) -> Result<SecretValue> {
        let value =
            File::open(path).map_err(Into::into).and_then(|file| SecretValue::read(file, shape));
        value.with_context(|| format!("cannot use {}", path.display()))
    }

    pub(super) async fn of_command(
        command_line: &[String],
        shape: Shape,
        prompts: Prompts,
    ) -> Result<SecretValue> {
        let (program, arguments) = command_line.split_first().context("its command is empty")?;
        let mut command = Command::new(program);
        if prompts == Prompts::Never {
            // In a group of its own, it cannot take keys from the terminal, and Ctrl-C misses it.
            command.process_group(0).stderr(Stdio::null());
        }
        let is_asked = prompts == Prompts::Allowed && io::stdin().is_terminal();
        let mut child = command
            .args(arguments)
            // In the project, a relative path would run what an agent wrote, outside the wall.
            .current_dir(env::home_dir().filter(|home| home.is_dir()).unwrap_or("/".into()))
            // The command may ask for a password on a terminal, but piped input is meant for the
            // agent.
            .stdin(if is_asked { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot run {program} in your home folder"))?;
        let output = child.stdout.take().context("no pipe from its command")?;
        let finish = async {
            let mut bytes = Vec::new();
            output.take(MAX_BYTES + 1).read_to_end(&mut bytes).await?;
            let status = child.wait().await?;
            ensure!(
                status.success() || bytes.len() as u64 > MAX_BYTES,
                "its command ended with {status}"
            );
            SecretValue::shaped(&bytes, shape).context("cannot use what its command printed")
        };
        let waited = humantime::format_duration(COMMAND_DEADLINE);
        let finished = tokio::time::timeout(COMMAND_DEADLINE, finish).await;
        finished.with_context(|| format!("its command did not end in {waited}"))?
    }

    pub(super) fn expose(&self) -> &str {
        &self.0
    }
}

/// Returns the path of a secret's `file`, with every link resolved.
///
/// A file in the project is refused. Hiding it would not be enough: git may have a copy, and an
/// agent could rename its folder, or leave a link that sends another of the user's files in its
/// place.
pub fn locate(root: &Path, file: &str) -> Result<PathBuf> {
    let home = || env::home_dir().context("cannot find your home folder");
    let written = file
        .strip_prefix("~/")
        .map_or(Ok(root.join(file)), |rest| home().map(|home| home.join(rest)))?;
    let path =
        written.canonicalize().with_context(|| format!("cannot find {}", written.display()))?;
    let folders = written.ancestors().filter(|step| step.is_symlink()).filter_map(Path::parent);
    let mut reached = folders.filter_map(|folder| folder.canonicalize().ok()).chain([path.clone()]);
    ensure!(
        !reached.any(|place| place.starts_with(root)),
        "{file} is in the project, where the agent could read or replace it"
    );
    Ok(path)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_value_is_the_same_however_its_file_was_saved() {
        for saved in ["k3y", "k3y\n", "\u{feff}k3y\r\n", " k3y \n\n"] {
            assert_eq!(SecretValue::new(saved.as_bytes()).unwrap().expose(), "k3y");
        }
    }

    #[test]
    fn a_bad_value_is_refused_without_being_repeated() {
        let long = "k3y".repeat(MAX_BYTES as usize);
        for bad in [&b"k3y\nuser: me"[..], b"k3y\0", b"\xff\xfek3y", b"\n", long.as_bytes()] {
            assert!(
                !format!("{:#}", SecretValue::read(bad, Shape::Line).err().unwrap())
                    .contains("k3y")
            );
        }
    }

    #[test]
    fn a_file_is_refused_in_the_project_or_behind_a_link_in_it() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let root = top.join("project");
        fs::create_dir(&root).unwrap();
        fs::write(root.join("key"), "").unwrap();
        fs::write(top.join("key"), "").unwrap();
        symlink(&top, root.join("out")).unwrap();
        symlink(root.join("key"), top.join("in")).unwrap();
        assert_eq!(locate(&root, "../key").unwrap(), top.join("key"));
        for file in ["key", "out/key", "../in"] {
            assert!(locate(&root, file).unwrap_err().to_string().contains("in the project"));
        }
    }
}
