//! A recipe describes one build: a Dockerfile, its arguments and its files. An image is named by
//! the digest of its recipe and of all that it is built on, so a stale image is simply a missing
//! one.

use ringwall_sandbox::build_context::{BuildContext, digest};

use super::harness::Release;
use super::programs::Program;
use super::stage;

/// A tag has enough of the digest that two recipes never share one, and is short enough to read.
const TAG_DIGITS: usize = 20;

pub(super) const DOCKERFILE: &str = "Dockerfile";

macro_rules! embedded {
    ($path:literal) => {
        include_str!(concat!("../../../../images/", $path))
    };
}

/// This is one of Ringwall's own recipes.
pub(super) enum Recipe {
    System,
    Appliance(Vec<Program>),
    /// This builds the appliance, with programs that are compiled in the image called `rust`.
    Compiled {
        rust: String,
    },
    Tools,
    Adopted,
    Browser,
    /// This adds the Debian packages of a policy.
    Packages(Vec<String>),
    Harness(Release),
    /// This holds the runner's own program.
    Runner(Vec<u8>),
    /// This adds the files of a tar archive, for a committed Compose file.
    Shared(Vec<u8>),
}

impl Recipe {
    /// Returns the name of the image that this recipe makes on top of `parent`.
    pub(super) fn image_name(&self, parent: &str) -> String {
        let texts = self.texts().digest();
        let programs = self.programs().iter().map(Program::digest);
        let repository = match self {
            Recipe::System => "ringwall-system",
            Recipe::Appliance(_) | Recipe::Compiled { .. } => "ringwall-appliance",
            Recipe::Tools => "ringwall-tools",
            Recipe::Adopted => "ringwall-adopted",
            Recipe::Browser => "ringwall-browser",
            Recipe::Packages(_) | Recipe::Harness(_) => "ringwall-agent",
            Recipe::Runner(_) => "ringwall-runner",
            Recipe::Shared(_) => "ringwall-shared",
        };
        tagged(repository, &digest([parent, &texts].into_iter().chain(programs)))
    }

    /// Returns what messages call the image while it is being built.
    pub(super) fn title(&self) -> String {
        match self {
            Recipe::System => "the appliance's system image".into(),
            Recipe::Appliance(_) => "the appliance image".into(),
            Recipe::Compiled { rust } => format!("the appliance image with {rust}"),
            Recipe::Tools => "the agent image".into(),
            Recipe::Adopted => "on the project's image".into(),
            Recipe::Browser => "the agent image with Chromium".into(),
            Recipe::Packages(names) => format!("the agent image with {}", names.join(", ")),
            Recipe::Harness(release) => format!("the agent image with {release}"),
            Recipe::Runner(_) => "the runner's image".into(),
            Recipe::Shared(_) => "an image to share".into(),
        }
    }

    /// Says whether the build installs packages, and so needs this machine's package sources.
    pub(super) fn downloads(&self) -> bool {
        !matches!(
            self,
            Recipe::Appliance(_) | Recipe::Adopted | Recipe::Runner(_) | Recipe::Shared(_)
        )
    }

    pub(super) fn files(&self) -> anyhow::Result<BuildContext> {
        let mut files = self.texts();
        for program in self.programs() {
            files.add_program(program.name(), program.read()?);
        }
        Ok(files)
    }

    pub(super) fn programs(&self) -> &[Program] {
        match self {
            Recipe::Appliance(programs) => programs,
            _ => &[],
        }
    }

    fn texts(&self) -> BuildContext {
        let mut files = BuildContext::default();
        let dockerfile = match self {
            Recipe::System => embedded!("system.Dockerfile"),
            Recipe::Appliance(_) => embedded!("appliance.Dockerfile"),
            Recipe::Compiled { .. } => embedded!("compiled.Dockerfile"),
            Recipe::Tools => embedded!("tools.Dockerfile"),
            Recipe::Adopted => embedded!("adopted.Dockerfile"),
            Recipe::Browser => embedded!("browser.Dockerfile"),
            Recipe::Packages(_) => embedded!("packages.Dockerfile"),
            Recipe::Harness(_) => embedded!("harness.Dockerfile"),
            Recipe::Runner(_) => embedded!("runner.Dockerfile"),
            Recipe::Shared(_) => embedded!("shared.Dockerfile"),
        };
        files.add(DOCKERFILE, dockerfile);
        if self.downloads() {
            files.add("build/with-sources.sh", embedded!("build/with-sources.sh"));
        }
        if matches!(self, Recipe::Tools | Recipe::Browser) {
            files.add("build/link-chromium-policy.sh", embedded!("build/link-chromium-policy.sh"));
        }
        if matches!(self, Recipe::System | Recipe::Tools | Recipe::Browser | Recipe::Packages(_)) {
            files.add("build/install-packages.sh", embedded!("build/install-packages.sh"));
        }
        match self {
            Recipe::System | Recipe::Appliance(_) | Recipe::Adopted | Recipe::Browser => {}
            Recipe::Runner(program) => files.add_program("ringwall", program.clone()),
            Recipe::Shared(archive) => files.add("files.tar", archive.clone()),
            Recipe::Tools => {
                files.add("build/install-managers.sh", embedded!("build/install-managers.sh"));
            }
            Recipe::Packages(names) => files.add("build/packages", names.join("\n")),
            Recipe::Harness(release) => {
                files.add("build/install-harness.sh", embedded!("build/install-harness.sh"));
                files.add("build/harness", release.install_line());
            }
            Recipe::Compiled { rust } => {
                files.add("build/compile-programs.sh", embedded!("build/compile-programs.sh"));
                // Nothing reads this file. It is there so that another compiler gives the image
                // another name.
                files.add("build/rust-image", rust.as_str());
                stage::add_sources(&mut files);
            }
        }
        files
    }
}

pub(super) fn tagged(repository: &str, digest: &str) -> String {
    format!("{repository}:{}", &digest[..TAG_DIGITS])
}

/// Says whether an image has a name such as Ringwall gives, and so can be built again.
pub(super) fn is_own_name(name: &str) -> bool {
    let parts = name.strip_prefix("ringwall-").and_then(|rest| rest.split_once(':'));
    parts.is_some_and(|(kind, tag)| {
        kind.chars().all(|letter| letter.is_ascii_lowercase())
            && tag.len() == TAG_DIGITS
            && tag.chars().all(|digit| digit.is_ascii_hexdigit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_renamed_by_another_parent_or_harness_version() {
        let codex = |version| Recipe::Harness(Release::find("codex", Some(version)).unwrap());
        let name = codex("1.0.0").image_name("tools:a");
        assert_eq!(name, codex("1.0.0").image_name("tools:a"));
        assert_ne!(name, codex("1.0.0").image_name("tools:b"));
        assert!(is_own_name(&name) && !is_own_name("ringwall-myapp:v1"));
        assert_ne!(name, codex("1.0.1").image_name("tools:a"));
    }
}
