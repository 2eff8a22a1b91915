//! This module works out the key of a setup: a digest of all that its result is known to depend on.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};
use ringwall_base::project::Project;
use ringwall_base::state::{random_id, read_stored, write_whole};
use ringwall_base::{sha256, ui};
use ringwall_policy::{PathPattern, Setup};
use ringwall_sandbox::{Launcher, Plan, WORKSPACE};

use super::FOLDER;
use super::tree::Fingerprint;
use crate::in_place::scan;

/// Raise this when a stored result changes its form or its meaning.
const FORMAT: u32 = 1;

/// Inputs are read at every start. Lockfiles, and even vendored archives, are far smaller.
const MAX_INPUT_BYTES: u64 = 4 << 30;

/// This works out keys under one policy and one image.
pub(super) struct Keys<'a> {
    pub(super) inputs: &'a [PathPattern],
    settings: String,
}

pub(super) struct Key {
    pub(super) digest: String,
    /// These patterns match no file.
    idle: Vec<String>,
}

impl<'a> Keys<'a> {
    /// Returns `None` if the policy lists no inputs.
    pub(super) async fn of(
        launcher: &Launcher,
        plan: &Plan,
        setup: &'a Setup,
    ) -> Result<Option<Keys<'a>>> {
        let Setup { command, inputs: Some(inputs), allow, secrets } = setup else {
            return Ok(None);
        };
        let texts = |all: &mut dyn Iterator<Item = String>| all.collect::<Vec<_>>();
        let settings = serde_json::to_string(&(
            FORMAT,
            epoch(launcher.project())?,
            command,
            launcher.engine().image_id(&plan.image).await?,
            &plan.accepted.policy().sandbox.env,
            texts(&mut allow.iter().map(ToString::to_string)),
            texts(&mut secrets.keys().cloned()),
            texts(&mut inputs.iter().map(ToString::to_string)),
        ))?;
        Ok(Some(Keys { inputs, settings }))
    }

    /// Returns the key for the files at `top`. An agent may have written them, so no link is
    /// followed.
    pub(super) fn of_files(&self, top: &Path) -> Result<Key> {
        let mut idle: Vec<_> = self.inputs.iter().collect();
        let mut files = BTreeMap::new();
        let mut bytes = 0;
        let mut pending = Vec::from_iter((!self.inputs.is_empty()).then(PathBuf::new));
        while let Some(folder) = pending.pop() {
            for entry in scan::list(&top.join(&folder))? {
                let path = folder.join(entry.file_name());
                let text = path.to_string_lossy();
                let is_input = self.inputs.iter().any(|input| input.covers(&text));
                if entry.file_name() == ".git" {
                    continue;
                } else if entry.file_type()?.is_dir() {
                    // What setup installs has manifests too, which are no inputs.
                    if is_input || !scan::is_built(top, &path) {
                        pending.push(path);
                    }
                } else if is_input {
                    idle.retain(|input| !input.covers(&text));
                    self.check_link(top, &path)?;
                    bytes += entry.metadata()?.len();
                    if bytes > MAX_INPUT_BYTES {
                        bail!("`setup_inputs` are larger than {} GiB", MAX_INPUT_BYTES >> 30);
                    }
                    let name = hex::encode(path.as_os_str().as_encoded_bytes());
                    files.insert(name, Fingerprint::of(&entry.path())?);
                }
            }
        }
        let digest = sha256::short(serde_json::to_vec(&(&self.settings, files))?, 32);
        Ok(Key { digest, idle: idle.iter().map(ToString::to_string).collect() })
    }

    /// Fails if the input at `path` is a link to something in the project that is no input, since a
    /// change to that would go unseen.
    fn check_link(&self, top: &Path, path: &Path) -> Result<()> {
        let Ok(link) = top.join(path).read_link() else { return Ok(()) };
        let mut target = path.with_file_name("");
        for part in
            link.strip_prefix(WORKSPACE).inspect(|_| target.clear()).unwrap_or(&link).components()
        {
            match part {
                Component::Normal(name) => target.push(name),
                Component::CurDir => {}
                Component::ParentDir if target.pop() => {}
                // What is outside the project is part of the image.
                _ => return Ok(()),
            }
        }
        let target = target.to_string_lossy();
        if !self.inputs.iter().any(|input| input.covers(target.trim_end_matches('/'))) {
            bail!("{} is a link to {target}, which `setup_inputs` must list too", path.display());
        }
        Ok(())
    }
}

impl Key {
    /// Warns of a mistyped pattern, with which a result would outlive a change to its real input.
    pub(super) fn warn_of_idle_patterns(&self) {
        for pattern in &self.idle {
            ui::warn(format_args!("{pattern:?} in `setup_inputs` matches no file"));
        }
    }
}

/// Returns a text that stays the same until [`super::forget`] is called.
fn epoch(project: &Project) -> Result<String> {
    let _alone = project.state().lock(FOLDER)?;
    let path = project.state().folder(FOLDER)?.join("epoch");
    if let Some(epoch) = read_stored(&path)? {
        return Ok(epoch);
    }
    let epoch = random_id()?;
    write_whole(&path, &epoch).map(|()| epoch)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use ringwall_base::git::sample::Sample;

    use super::*;

    #[test]
    fn a_key_follows_the_inputs_and_nothing_else() {
        let sample = Sample::new();
        let top = sample.repository.top();
        let inputs = ["package.json", "scripts/", "typo"].map(|text| text.parse().unwrap());
        let keys = Keys { inputs: &inputs, settings: String::new() };
        let mut seen = vec![keys.of_files(top).unwrap().digest];
        let mut is_new = || {
            let digest = keys.of_files(top).unwrap().digest;
            let is_new = !seen.contains(&digest);
            seen.push(digest);
            is_new
        };
        for (path, text, counts) in [
            ("package.json", "1", true),
            ("package.json", "2", true),
            ("web/package.json", "", true),
            ("scripts/deep/install.sh", "", true),
            ("scripts/node_modules/tool.js", "", true),
            ("src/index.js", "", false),
            ("node_modules/left/package.json", "", false),
            (".git/package.json", "", false),
        ] {
            sample.write(path, text);
            assert_eq!(is_new(), counts, "{path}");
        }
        fs::rename(top.join("web"), top.join("app")).unwrap();
        assert!(is_new());
        symlink("../package.json", top.join("scripts/link")).unwrap();
        symlink("/etc/passwd", top.join("scripts/outside")).unwrap();
        assert!(is_new());
        assert_eq!(keys.of_files(top).unwrap().idle, ["typo"]);
        symlink("../src/index.js", top.join("scripts/unlisted")).unwrap();
        let refusal = keys.of_files(top).err().unwrap().to_string();
        assert!(refusal.contains("a link to src/index.js"), "{refusal}");
    }
}
