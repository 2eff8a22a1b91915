//! This module makes commits, and signs them or signs them off in the user's name if the policy asks
//! for that. Signing happens only here, on the user's machine.

mod object;
mod programs;
mod signer;
mod signoff;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use ringwall_policy::Forge;

use self::object::CommitObject;
use self::signer::{Draft, Signer};
use super::{Commit, Repository};

/// This says what the policy asks of commits. At least one of the two is true.
#[derive(Debug)]
pub(super) struct Signing {
    sign: bool,
    signoff: bool,
    /// The signer is made at its first use, so a command that commits nothing needs no key.
    signer: OnceLock<Signer>,
}

impl Repository {
    /// Returns the same repository, in which every new commit is signed and signed off as `forge`
    /// says.
    pub fn with_signing(self, forge: &Forge) -> Repository {
        let Forge { sign, signoff, .. } = *forge;
        let signing = Signing { sign, signoff, signer: OnceLock::new() };
        Repository { signing: (sign || signoff).then(|| Arc::new(signing)), ..self }
    }

    /// Returns the same repository, for commits that are never to be on a branch.
    pub fn without_signing(&self) -> Repository {
        Repository { signing: None, ..self.clone() }
    }

    /// Fails if commits are to be signed or signed off, and that does not work.
    pub fn check_signing(&self) -> Result<()> {
        self.signer().map(drop)
    }

    /// Makes a commit of `tree`. No branch moves.
    pub fn commit_tree(&self, tree: &str, parents: &[&Commit], message: &str) -> Result<Commit> {
        if let Some(signer) = self.signer()? {
            let message = message.as_bytes();
            let draft = Draft { tree, parents, message, encoding: None, date: None };
            return signer.commit(self, &draft);
        }
        let parents = parents.iter().flat_map(|parent| ["-p", parent.as_str()]);
        let id = self.git(["commit-tree", tree]).args(parents).input(message).text();
        Ok(id.context("cannot commit")?.parse()?)
    }

    /// Lists, parents first, the commits that [`Repository::sign_new`] would make again. Those are
    /// the commits up to `tip` that neither `start` nor any ref has: whatever a ref has is a
    /// person's, or pushed, or signed already.
    pub fn to_sign(&self, start: &Commit, tip: &Commit) -> Result<Vec<Commit>> {
        if self.signing.is_none() {
            return Ok(Vec::new());
        }
        let list = self.git(["rev-list", "--topo-order", "--reverse", tip.as_str()]);
        let listed = list.args(["--not", start.as_str(), "--all", "--"]).text()?;
        Ok(listed.lines().map(str::parse).collect::<Result<_, _>>()?)
    }

    /// Makes an agent's commits again in the user's name, and returns the one that replaces `tip`.
    ///
    /// Each keeps its tree, its message, its author's date and its place in the history. No other
    /// header is copied, so an agent cannot have a name, a tag or a signature of its choice signed.
    pub fn sign_new(&self, start: &Commit, tip: &Commit) -> Result<Commit> {
        let Some(signer) = self.signer()? else { return Ok(tip.clone()) };
        let mut copies = BTreeMap::new();
        for commit in self.to_sign(start, tip)? {
            let bytes = self.git(["cat-file", "commit", commit.as_str()]).bytes()?;
            let object = CommitObject::parse(&bytes)?;
            let parents: Vec<_> =
                object.parents.iter().map(|parent| copies.get(parent).unwrap_or(parent)).collect();
            let draft = Draft {
                tree: object.tree,
                parents: &parents,
                message: object.message,
                encoding: Some(object.encoding()),
                date: Some(object.date),
            };
            let copy = signer.commit(self, &draft)?;
            copies.insert(commit, copy);
        }
        Ok(copies.remove(tip).unwrap_or_else(|| tip.clone()))
    }

    /// Says whether the user is the author of `commit`, its subject is `subject`, and it lacks a
    /// signature or a sign-off that the policy asks for.
    pub fn lacks_signing(&self, commit: &Commit, subject: &str) -> Result<bool> {
        let (Some(signing), Some(signer)) = (&self.signing, self.signer()?) else {
            return Ok(false);
        };
        let bytes = self.git(["cat-file", "commit", commit.as_str()]).bytes()?;
        let object = CommitObject::parse(&bytes)?;
        let is_own = object.author == signer.author.as_bytes()
            && object.message.split(|&byte| byte == b'\n').next() == Some(subject.as_bytes());
        let lacks_signoff = signoff::add(object.message, &signer.author) != object.message;
        Ok(is_own && (signing.sign && !object.is_signed || signing.signoff && lacks_signoff))
    }

    fn signer(&self) -> Result<Option<&Signer>> {
        let Some(signing) = self.signing.as_deref() else { return Ok(None) };
        if let Some(signer) = signing.signer.get() {
            return Ok(Some(signer));
        }
        let signer = Signer::tried(self, signing)?;
        Ok(Some(signing.signer.get_or_init(|| signer)))
    }
}

#[cfg(test)]
mod tests;
