//! Asks an image which programs it lacks.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use ringwall_base::sha256;
use ringwall_base::state::{random_id, read_if_present, write_whole};

use super::describe::{INIT, words};
use super::{Launcher, labels};
use crate::engine::{Access, Container, Mount, Stdio};

const SCRIPT: &str =
    r#"for name; do command -v -- "$name" >/dev/null || printf '%s\n' "$name"; done"#;

/// The answer is at most the names that were asked for.
const ANSWER_BYTES: usize = 64 << 10;

impl Launcher {
    /// Those of `programs` that a shell in `image` does not find. The answer is kept by the image.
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
        let kept = self.folder_for(image).await?.join(format!("lacks-{question}"));
        let answer = match read_if_present(&kept)? {
            Some(answer) => answer,
            None => {
                let answer = self.ask_shell(image, &names).await?;
                write_whole(&kept, &answer).map(|()| answer)?
            }
        };
        Ok(answer.lines().map(str::to_owned).collect())
    }

    /// The container has no network, and none of the user's files.
    async fn ask_shell(&self, image: &str, names: &[&str]) -> Result<String> {
        let command = [&[INIT, "confine", "--", "sh", "-c", SCRIPT, "sh"], names].concat();
        let container = Container {
            image: image.to_owned(),
            entrypoint: Some(words(&command)),
            user: Some(self.user.to_string()),
            working_dir: Some("/".to_owned()),
            labels: labels::of_project(&self.project),
            mounts: vec![Mount::bind(self.init_program().await?, INIT, Access::Read)],
            stdio: Stdio::Pipes,
            ..Container::default()
        };
        let id = self.engine.create(&format!("ringwall-read-{}", random_id()?), &container).await?;
        let answer = async {
            let streams = self.engine.attach(&id, Stdio::Pipes).await?;
            self.engine.start(&id).await?;
            let (stdout, stderr) = streams.output.collect(ANSWER_BYTES).await?;
            ensure!(
                self.engine.wait(&id).await? == 0,
                "{}",
                String::from_utf8_lossy(&stderr).trim()
            );
            Ok(String::from_utf8_lossy(&stdout).into_owned())
        };
        let answer = answer.await;
        self.engine.remove(&id).await?;
        answer
    }
}
