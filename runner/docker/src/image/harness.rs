//! This module chooses the version of a harness for the image: the project's pin, else this
//! machine's version, else Ringwall's pin.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ringwall_base::error::Failure;
use serde::Deserialize;

use super::memo;

const CATALOGUE: &str = include_str!("../../../../images/harnesses.toml");

/// Harnesses print their version within a few seconds, even on a cold disk.
const VERSION_DEADLINE: Duration = Duration::from_secs(20);

/// This is one version of a harness, with the packages that hold it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Release {
    name: String,
    version: String,
    npm: String,
    wheel: Option<Wheel>,
}

/// This is an entry of `images/harnesses.toml`.
#[derive(Deserialize)]
struct Packages {
    version: String,
    npm: String,
    wheel: Option<Wheel>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
struct Wheel {
    requirement: String,
    program: String,
}

fn catalogue() -> BTreeMap<String, Packages> {
    toml_edit::de::from_str(CATALOGUE).expect("a valid catalogue")
}

impl Release {
    /// Finds the harness called `name` at `version`, or at Ringwall's own pin.
    pub(super) fn find(name: &str, version: Option<&str>) -> Result<Release> {
        let mut catalogue = catalogue();
        let Packages { version: ours, npm, wheel } = catalogue.remove(name).with_context(|| {
            let known: Vec<_> = catalogue.into_keys().collect();
            Failure::usage(format!("Ringwall cannot install a harness called {name:?}"))
                .hint(format!("it knows {}; others go in `[sandbox] dockerfile`", known.join(", ")))
        })?;
        let version = version.unwrap_or(&ours);
        ensure!(
            is_version(version),
            Failure::usage(format!(
                "{version:?} is not an exact version of {name}, such as {ours:?}"
            ))
        );
        let wheel =
            wheel.filter(|wheel| version == ours || wheel.requirement.contains("{version}"));
        let wheel = wheel.map(|wheel| Wheel {
            requirement: wheel.requirement.replace("{version}", version),
            ..wheel
        });
        Ok(Release { name: name.into(), version: version.into(), npm, wheel })
    }

    /// Finds the version that the user runs on this machine.
    pub(super) async fn of_machine(name: &str, project: &Path) -> Option<Release> {
        // A tool such as direnv may put on PATH a folder that an agent can write.
        let project = project.canonicalize().ok()?;
        let program = which::which_all_global(name).ok()?.find_map(|found| {
            let folder = found.parent()?.canonicalize().ok()?;
            let program = found.canonicalize().ok()?;
            (!folder.starts_with(&project) && !program.starts_with(&project)).then_some(program)
        })?;
        let stamp = memo::Stamp::of(&program).ok()?;
        let version = match stamp.recall() {
            Some(version) => version,
            None => stamp.keep(ask_version(&program).await?),
        };
        Release::find(name, Some(&version)).ok()
    }

    /// Says whether an earlier build could not install this release.
    pub(super) fn is_unavailable(&self) -> bool {
        memo::recall(self.to_string().as_bytes()).is_some_and(|fact| fact == "unavailable")
    }

    pub(super) fn set_available(&self, available: bool) {
        memo::keep(self.to_string().as_bytes(), if available { "" } else { "unavailable" });
    }

    /// Returns the line that `install-harness.sh` reads.
    pub(super) fn install_line(&self) -> String {
        let wheel = self.wheel.iter().flat_map(|wheel| [&wheel.requirement, &wheel.program]);
        let fields = [&self.name, &self.version, &self.npm].into_iter().chain(wheel);
        fields.map(String::as_str).collect::<Vec<_>>().join(" ") + "\n"
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

async fn ask_version(program: &Path) -> Option<String> {
    let mut command = tokio::process::Command::new(program);
    command.arg("--version").current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(VERSION_DEADLINE, command.output()).await.ok()?.ok()?;
    let output = String::from_utf8_lossy(&output.stdout);
    output.split_whitespace().find(|word| is_version(word)).map(str::to_owned)
}

/// Says whether `text` is an exact version. It becomes part of a package's name, so nothing else
/// may pass.
fn is_version(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
        && text.matches('.').count() >= 2
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wheel_is_used_only_for_a_version_that_it_is_known_to_hold() {
        let wheel = |name, version| {
            Release::find(name, version).unwrap().wheel.map(|wheel| wheel.requirement)
        };
        assert!(wheel("claude", None).is_some());
        assert_eq!(wheel("claude", Some("1.0.0")), None);
        assert_eq!(wheel("codex", Some("1.0.0")).unwrap(), "openai-codex-cli-bin==1.0.0");
    }

    #[test]
    fn a_version_that_is_not_exact_is_refused() {
        for version in ["latest", "^1.2.3", "1.2", "1.2.3; id", "1.2.*", ""] {
            assert!(Release::find("codex", Some(version)).is_err(), "{version}");
        }
        assert!(catalogue().keys().all(|name| Release::find(name, None).is_ok()));
    }
}
