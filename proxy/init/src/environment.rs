//! Decides which variables the command is given.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use ringwall_protocol::compose::REPLACED;
use ringwall_protocol::page::Settings;
use rustix::fs::{Access, access};
use rustix::io::Errno;

use crate::files;

pub(crate) type Environment = BTreeMap<OsString, OsString>;

/// These variables are removed. The engine's client copies them from the host, where they name a
/// proxy that the cell cannot reach and may hold its password.
const PROXY_VARIABLES: [&str; 5] =
    ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"];

/// Package managers put programs in these folders of the home. They come first on `PATH`, so that a
/// newer version wins over the image's.
const TOOL_FOLDERS: [&str; 6] =
    [".local/bin", ".local/share/pnpm", ".yarn/bin", ".bun/bin", ".cargo/bin", "go/bin"];

/// The usual images of Rust and Go name a folder of their own for downloads and programs. It is
/// read-only, so it is only of use if it has one of these already.
const IMAGES_FOLDERS: [(&str, &[&str]); 2] =
    [("CARGO_HOME", &["registry", "git", "config.toml"]), ("GOPATH", &["pkg/mod"])];

/// The runner puts its wrappers of `sudo`, apt and git here.
const WRAPPERS: &str = "/ringwall/bin";

/// Finds a program on the command's `PATH`.
pub(crate) fn find_program(program: &str, environment: &Environment) -> Option<PathBuf> {
    let folders = env::split_paths(environment.get(&OsString::from("PATH"))?);
    folders.map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Undoes what a Compose file sets for a plain `exec`, and says whether there was any of that. The
/// file's values are only what was expected when it was written.
pub(crate) fn restore_replaced(variables: &mut Environment) -> bool {
    let replaced = variables.remove(OsStr::new(REPLACED)).unwrap_or_default();
    let replaced = serde_json::from_slice(replaced.as_encoded_bytes());
    let replaced: BTreeMap<String, Option<String>> = replaced.unwrap_or_default();
    for (name, value) in &replaced {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(OsStr::new(name)),
        };
    }
    !replaced.is_empty()
}

/// Makes the command's variables from the container's. The policy's `env` replaces the container's
/// value, and a secret's placeholder replaces both.
pub(crate) fn for_command(mut variables: Environment, settings: &Settings) -> Environment {
    variables
        .retain(|name, _| !PROXY_VARIABLES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy)));
    variables.insert("HOME".into(), files::home().into());
    install_in_home(&mut variables, &files::home());
    variables.extend(settings.env.iter().map(|(name, value)| (name.into(), value.into())));
    add_tool_folders(&mut variables, &files::home());
    variables.extend(
        settings.secrets.iter().map(|(name, placeholder)| (name.into(), placeholder.into())),
    );
    variables
}

/// Makes package managers install in the home, since the image is read-only.
fn install_in_home(variables: &mut Environment, home: &Path) {
    variables.insert("NPM_CONFIG_PREFIX".into(), home.join(".local").into());
    variables.insert("PNPM_HOME".into(), home.join(".local/share/pnpm").into());
    variables.entry("PIP_BREAK_SYSTEM_PACKAGES".into()).or_insert("1".into());
    for (name, contents) in IMAGES_FOLDERS {
        let is_of_no_use = |folder: &Path| {
            matches!(access(folder, Access::WRITE_OK), Err(Errno::ROFS | Errno::ACCESS))
                && !contents.iter().any(|name| folder.join(name).exists())
        };
        variables.retain(|own, folder| own != name || !is_of_no_use(folder.as_ref()));
    }
}

fn add_tool_folders(variables: &mut Environment, home: &Path) {
    let folders = TOOL_FOLDERS.map(|folder| home.join(folder).into_os_string());
    let tools = [&[WRAPPERS.into()], &folders[..]].concat().join(OsStr::new(":"));
    if let Some(path) = variables.get_mut(OsStr::new("PATH")) {
        *path = [tools.as_os_str(), path].join(OsStr::new(":"));
    }
    // A login shell sets `PATH` anew, and the runner's profile then adds these again.
    variables.insert("RINGWALL_PATH".into(), tools);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_policy_wins_over_the_image_and_a_placeholder_wins_over_both() {
        let image = [("HTTPS_PROXY", "host"), ("no_proxy", "host"), ("A", "image"), ("B", "image")];
        let policy = [("A", "policy"), ("KEY", "policy"), ("http_proxy", "policy")];
        let settings = Settings {
            env: policy.map(|(name, value)| (name.into(), value.into())).into(),
            secrets: [("KEY".into(), "ringwall-placeholder-KEY".into())].into(),
            ..Settings::default()
        };
        let made =
            for_command(image.map(|(name, value)| (name.into(), value.into())).into(), &settings);
        for (name, expected) in [
            ("A", Some("policy")),
            ("B", Some("image")),
            ("KEY", Some("ringwall-placeholder-KEY")),
            ("http_proxy", Some("policy")),
            ("HTTPS_PROXY", None),
            ("no_proxy", None),
        ] {
            assert_eq!(made.get(OsStr::new(name)).and_then(|value| value.to_str()), expected);
        }
    }
}
