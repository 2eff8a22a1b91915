//! This module checks the programs on this machine: Ringwall's own, git and Compose.

use ringwall_base::project::Project;
use ringwall_base::{checkout, host};
use ringwall_docker::image;

use super::DoctorCheck;

/// A version is a major and a minor number.
type Version = (u32, u32);

/// This git has `rev-parse --path-format` and reads settings from the environment. Every clone
/// needs both.
const GIT_FOR_CLONES: Version = (2, 31);

/// This git has `merge-tree --write-tree`, with which the pipeline merges outside any checkout.
const GIT_FOR_MERGES: Version = (2, 38);

/// This is the oldest Compose that Ringwall is tested with.
const OLDEST_COMPOSE: Version = (1, 29);

const INSTALL_GIT: &str = "install git 2.38 or later";

const INSTALL_COMPOSE: &str =
    "for `docker compose up`, install Docker's Compose plug-in, which `podman compose` uses too";

pub(super) fn examine(project: Option<&Project>) -> [DoctorCheck; 4] {
    let [git, identity] = of_git(project);
    [programs(), git, identity, compose()]
}

pub(super) fn of_git(project: Option<&Project>) -> [DoctorCheck; 2] {
    let output = host::output("git", &["--version"]);
    let identity = match project {
        _ if output.is_empty() => DoctorCheck::skip("identity", "git"),
        Some(project) => identity(project),
        None => DoctorCheck::skip("identity", "the state folder"),
    };
    [git(output.trim()), identity]
}

/// Checks the proxy's and init's programs. A fault is only a warning, because the check `images`
/// fails if the appliance cannot be had without them.
fn programs() -> DoctorCheck {
    match image::check_programs() {
        Ok(()) => DoctorCheck::pass("programs", "the proxy and init are here, and static"),
        Err(error) => DoctorCheck::warn("programs", error, image::PROGRAMS_REMEDY),
    }
}

fn git(output: &str) -> DoctorCheck {
    let lack = match version_in(output) {
        None => "git is missing, so only runs in place work".into(),
        Some(version) if version < GIT_FOR_CLONES => format!("{output} is too old for units"),
        Some(version) if version < GIT_FOR_MERGES => {
            format!("{output} is too old for the pipeline to merge or stack work")
        }
        Some(_) => return DoctorCheck::pass("git", output),
    };
    DoctorCheck::warn("git", lack, INSTALL_GIT)
}

/// Checks git's name and email. A sandbox's git gets these two settings, and makes no commit
/// without them.
fn identity(project: &Project) -> DoctorCheck {
    let setting = |key| checkout::git(project.root(), &["config", "--get", key]);
    match ["user.name", "user.email"].map(setting) {
        [Some(name), Some(email)] => DoctorCheck::pass("identity", format!("{name} <{email}>")),
        _ => DoctorCheck::warn(
            "identity",
            "git lacks your name or email, so an agent cannot commit",
            "run `git config --global user.name NAME` and `git config --global user.email EMAIL`",
        ),
    }
}

fn compose() -> DoctorCheck {
    for engine in ["docker", "podman"] {
        let plugin = host::output(engine, &["compose", "version", "--short"]);
        if let [version] = plugin.split_whitespace().collect::<Vec<_>>()[..] {
            return DoctorCheck::pass("compose", format!("{engine} compose {version}"));
        }
    }
    let output = host::output("docker-compose", &["version", "--short"]);
    let found = format!("docker-compose {}", output.trim());
    let lack = match version_in(&output) {
        None => "Compose is missing; `ringwall run` needs none".into(),
        Some(version) if version < OLDEST_COMPOSE => format!("{found} is older than 1.29"),
        Some(_) => return DoctorCheck::pass("compose", found),
    };
    DoctorCheck::warn("compose", lack, INSTALL_COMPOSE)
}

fn version_in(text: &str) -> Option<Version> {
    text.split_whitespace().find_map(|word| {
        let mut numbers = word.trim_start_matches('v').split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_is_judged_by_its_numbers_whoever_built_it() {
        for (output, lack) in [
            ("git version 2.38.0", None),
            ("git version 2.39.5 (Apple Git-154)", None),
            ("git version 3.0.0.rc1", None),
            ("git version 2.37.7", Some("merge")),
            ("git version 2.31.0", Some("merge")),
            ("git version 2.9.5", Some("units")),
            ("", Some("missing")),
        ] {
            let check = git(output);
            assert_eq!(check.fix.is_some(), lack.is_some(), "{output}");
            assert!(check.detail.contains(lack.unwrap_or(output)), "{output}");
        }
    }
}
