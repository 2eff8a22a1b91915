//! Decides which variables the command is given.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use ringwall_protocol::page::Settings;

use crate::files;

pub(crate) type Environment = BTreeMap<OsString, OsString>;

/// These variables are removed. The engine's client copies them from the host, where they name a
/// proxy that the cell cannot reach and may hold its password.
const PROXY_VARIABLES: [&str; 5] =
    ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"];

/// Finds a program on the command's `PATH`.
pub(crate) fn find_program(program: &str, environment: &Environment) -> Option<PathBuf> {
    let folders = env::split_paths(environment.get(&OsString::from("PATH"))?);
    folders.map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Makes the command's variables from the container's. The policy's `env` replaces the container's
/// value, and a secret's placeholder replaces both.
pub(crate) fn for_command(mut variables: Environment, settings: &Settings) -> Environment {
    variables
        .retain(|name, _| !PROXY_VARIABLES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy)));
    variables.insert("HOME".into(), files::home().into());
    variables.extend(settings.env.iter().map(|(name, value)| (name.into(), value.into())));
    variables.extend(
        settings.secrets.iter().map(|(name, placeholder)| (name.into(), placeholder.into())),
    );
    variables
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
        let mut made =
            for_command(image.map(|(name, value)| (name.into(), value.into())).into(), &settings);
        made.remove(&OsString::from("HOME")).unwrap();
        let expected = [
            ("A", "policy"),
            ("B", "image"),
            ("KEY", "ringwall-placeholder-KEY"),
            ("http_proxy", "policy"),
        ];
        assert_eq!(made, expected.map(|(name, value)| (name.into(), value.into())).into());
    }
}
