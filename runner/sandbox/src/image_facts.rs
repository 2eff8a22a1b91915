//! Facts about an image that take a container to find out. Each is kept under the image's id.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ringwall_base::error::Exit;
use ringwall_base::sha256;
use ringwall_base::state::{make_private_folder, state_home, write_with_mode};

use crate::engine::{Command, Engine, Finished, Limits, OfflineDescription};
use crate::{Launcher, is_from_outside, labels};

const LACKING_SCRIPT: &str =
    r#"for name; do command -v -- "$name" >/dev/null || printf '%s\n' "$name"; done"#;

/// The largest answer is an archive of locales, each of which has about 3 MiB.
const ANSWER_BYTES: u64 = 64 << 20;

/// The largest job is to compile one locale.
const LIMITS: Limits = Limits { memory: 512 << 20, cpus: 1.0, pids: 64 };

/// The folder in which facts about `image` are kept.
pub async fn image_folder(engine: &dyn Engine, image: &str) -> Result<PathBuf> {
    let folder = facts_folder(&engine.image_id(image).await?)?;
    make_private_folder(&folder)?;
    Ok(folder)
}

/// The place of that folder for the image with this id.
pub fn facts_folder(id: &str) -> Result<PathBuf> {
    Ok(state_home()?.join("images").join(id.replace(':', "-")))
}

impl Launcher {
    /// Those of `programs` that a shell in `image` does not find.
    pub async fn lacking_programs(
        &self,
        image: &str,
        programs: &BTreeSet<&str>,
    ) -> Result<BTreeSet<String>> {
        if programs.is_empty() {
            return Ok(BTreeSet::new());
        }
        let names: Vec<_> = programs.iter().copied().collect();
        let answer = self.ask_image(image, LACKING_SCRIPT, &names).await?;
        Ok(String::from_utf8_lossy(&answer).lines().map(str::to_owned).collect())
    }

    /// What a shell script prints in `image`. It runs only once for each image.
    pub async fn ask_image(
        &self,
        image: &str,
        script: &str,
        arguments: &[&str],
    ) -> Result<Vec<u8>> {
        let command = Command::new(["sh", "-c", script, "sh"].iter().chain(arguments));
        let question = sha256::short(command.arguments.join("\0"), 32);
        let kept = image_folder(self.engine(), image).await?.join(format!("answer-{question}"));
        if !kept.is_file() {
            write_with_mode(&kept, self.run_offline(image, command).await?, 0o644)?;
        }
        std::fs::read(&kept).with_context(|| format!("cannot read {}", kept.display()))
    }

    /// What `image` has at `path`. A file that it lacks is empty.
    pub(crate) async fn file_of_image(&self, image: &str, path: &str) -> Result<Vec<u8>> {
        let name = path.trim_start_matches('/').replace('/', "-");
        let copy = image_folder(self.engine(), image).await?.join(name);
        if !copy.is_file() {
            let file = self.engine().read_image_file(self.project(), image, path).await?;
            write_with_mode(&copy, file.unwrap_or_default(), 0o644)?;
        }
        std::fs::read(&copy).with_context(|| format!("cannot read {}", copy.display()))
    }

    /// The command has no network, and none of the user's files. If it fails, as in an image with no
    /// shell, its answer is empty.
    async fn run_offline(&self, image: &str, command: Command) -> Result<Vec<u8>> {
        let description = OfflineDescription {
            project: self.project().clone(),
            user: self.user(),
            labels: labels::of_project(self.project()),
            image: image.to_owned(),
            limits: LIMITS,
            shares: Vec::new(),
        };
        let offline = self.engine().start_offline(description).await?;
        let finished = offline.run(command, ANSWER_BYTES).await;
        offline.stop().await?;
        let Finished { code, mut stdout, stderr } = finished?;
        // Such a failure is the machine's, and must not be remembered as the image's answer.
        let is_machines = code != 0 && (Exit(code) == Exit::SANDBOX || is_from_outside(code));
        ensure!(!is_machines, "cannot run a script in the image: {stderr} (exit {code})");
        let mut answer = Vec::new();
        if code == 0 {
            stdout.read_to_end(&mut answer)?;
        }
        Ok(answer)
    }
}
