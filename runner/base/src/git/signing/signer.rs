//! This module runs the git command that makes one commit in the user's name.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::{Signing, programs, signoff};
use crate::error::Failure;
use crate::git::{Commit, Git, Repository};

/// This is time enough for a person to touch a key or type a passphrase. With nobody there, a prompt
/// would hold the run for ever.
const PATIENCE: Duration = Duration::from_secs(60);

const KEY_HINT: &str = "`git commit -S` must work with no prompt: check `gpg.format` and \
    `user.signingKey`, and unlock the key in ssh-agent or gpg-agent";

/// A signer exists only once the user's name, and their key if one is needed, have been tried.
#[derive(Debug)]
pub(super) struct Signer {
    /// This is the user, as `Name <email>`.
    pub(super) author: String,
    patience: Duration,
    /// These settings name the programs that sign. There are none if commits are only signed off.
    programs: Option<Vec<String>>,
    signoff: bool,
}

/// A draft is all that a caller may choose of a commit.
pub(super) struct Draft<'a> {
    pub(super) tree: &'a str,
    pub(super) parents: &'a [&'a Commit],
    pub(super) message: &'a [u8],
    /// This is the message's encoding, if it is not the one in the user's settings.
    pub(super) encoding: Option<&'a str>,
    /// This is the author's date, if it is not now.
    pub(super) date: Option<&'a str>,
}

impl Signer {
    /// Reads the user's settings, and tries them on a commit that is thrown away.
    pub(super) fn tried(repository: &Repository, signing: &Signing) -> Result<Signer> {
        let author = identity(repository, "GIT_AUTHOR_IDENT")?;
        identity(repository, "GIT_COMMITTER_IDENT")?;
        let programs = signing.sign.then(|| programs::pinned(repository)).transpose()?;
        let signer = Signer { author, patience: PATIENCE, programs, signoff: signing.signoff };

        let scratch = repository.scratch()?;
        let tree = &repository.git(["hash-object", "-t", "tree", "--stdin"]).text()?;
        let draft = Draft { tree, parents: &[], message: b"Try", encoding: None, date: None };
        let trial = signer.command(repository, &draft).env("GIT_OBJECT_DIRECTORY", scratch.path());
        signer.run(trial).with_context(|| {
            Failure::usage("[forge] asks for signed commits, and git cannot sign").hint(KEY_HINT)
        })?;
        Ok(signer)
    }

    pub(super) fn commit(&self, repository: &Repository, draft: &Draft) -> Result<Commit> {
        let failure = || Failure::system("cannot sign a commit").hint(KEY_HINT);
        self.run(self.command(repository, draft)).with_context(failure)
    }

    fn command(&self, repository: &Repository, draft: &Draft) -> Git {
        let encoding = draft.encoding.map(|name| format!("i18n.commitEncoding={name}"));
        let settings = self.programs.iter().flatten().chain(&encoding);
        let message = match self.signoff {
            true => signoff::add(draft.message, &self.author),
            false => draft.message.to_vec(),
        };
        let git = repository
            .git(settings.flat_map(|setting| ["-c", setting]))
            .args(["commit-tree", draft.tree])
            .args(draft.parents.iter().flat_map(|parent| ["-p", parent.as_str()]))
            .args(self.programs.is_some().then_some("-S"))
            .without_ssh_prompts()
            .input(message);
        match draft.date {
            Some(date) => git.env("GIT_AUTHOR_DATE", format!("@{date}")),
            None => git,
        }
    }

    fn run(&self, git: Git) -> Result<Commit> {
        let started = Instant::now();
        let output = git.attempt_while(|| {
            let seconds = self.patience.as_secs();
            ensure!(started.elapsed() < self.patience, "no signature came in {seconds} seconds");
            Ok(())
        })?;
        ensure!(output.code == Some(0), "{}", output.message);
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().parse()?)
    }
}

/// Returns the `Name <email>` that git's `variable` has. One that git made up from the machine's
/// name does not count, since no forge would know it.
fn identity(repository: &Repository, variable: &str) -> Result<String> {
    let output = repository.git(["-c", "user.useConfigOnly=true", "var", variable]).attempt()?;
    let line = String::from_utf8_lossy(&output.stdout);
    match line.rsplit_once('>') {
        Some((start, _)) if output.code == Some(0) && !start.ends_with('<') => {
            Ok(format!("{start}>"))
        }
        _ => bail!(
            Failure::usage(
                "[forge] asks for commits in your name, and git lacks your name or email"
            )
            .hint("set `user.name` and `user.email` with `git config --global`")
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::sample::Sample;

    #[test]
    fn a_program_that_waits_for_a_person_is_ended() {
        let sample = Sample::new();
        let programs = ["gpg.format=ssh", "gpg.ssh.defaultKeyCommand=sleep 600"];
        let signer = Signer {
            author: String::new(),
            patience: Duration::from_millis(300),
            programs: Some(programs.map(str::to_owned).into()),
            signoff: false,
        };
        let tree = &sample.git("rev-parse HEAD^{tree}");
        let draft = Draft { tree, parents: &[], message: b"It", encoding: None, date: None };
        let git = signer.command(&sample.repository, &draft).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let error = signer.run(git).unwrap_err().to_string();
        assert!(error.contains("no signature came"), "{error}");
    }
}
