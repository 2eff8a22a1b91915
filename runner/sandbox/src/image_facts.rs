//! Facts about an image that take a container to find out. Each is kept under the image's id.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ringwall_base::sha256;
use ringwall_base::state::{
    make_private_folder, read_if_present, state_home, write_whole, write_with_mode,
};

use crate::engine::{Command, Engine, Limits, OfflineDescription};
use crate::{Launcher, labels};

const LACKING_SCRIPT: &str =
    r#"for name; do command -v -- "$name" >/dev/null || printf '%s\n' "$name"; done"#;

/// The script's answer is at most the names that were asked for.
const ANSWER_BYTES: u64 = 64 << 10;

/// The script is one shell that starts no program.
const LIMITS: Limits = Limits { memory: 256 << 20, cpus: 1.0, pids: 64 };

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
        let question = sha256::short(names.join("\n"), 32);
        let kept = image_folder(self.engine(), image).await?.join(format!("lacks-{question}"));
        let answer = match read_if_present(&kept)? {
            Some(answer) => answer,
            None => {
                let answer = self.ask_shell(image, &names).await?;
                write_whole(&kept, &answer).map(|()| answer)?
            }
        };
        Ok(answer.lines().map(str::to_owned).collect())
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

    /// The shell has no network, and none of the user's files.
    async fn ask_shell(&self, image: &str, names: &[&str]) -> Result<String> {
        let description = OfflineDescription {
            project: self.project().clone(),
            user: self.user(),
            labels: labels::of_project(self.project()),
            image: image.to_owned(),
            limits: LIMITS,
            shares: Vec::new(),
        };
        let offline = self.engine().start_offline(description).await?;
        let command = Command::new(["sh", "-c", LACKING_SCRIPT, "sh"].iter().chain(names));
        let finished = offline.run(command, ANSWER_BYTES).await;
        offline.stop().await?;
        finished?.text()
    }
}
