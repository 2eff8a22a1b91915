//! A snapshot is a policy together with all that it refers to, as one text.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::project::{POLICY_FILE, Project};
use ringwall_policy::{MAX_FILE_BYTES, Policy};
use ringwall_protocol::page;
use toml_edit::{Array, DocumentMut, InlineTable, value};

use crate::compose_files;
use crate::dockerfile::ProjectRecipe;

/// These keys of `[snapshot]` come from other files. They are listed in the order in which they are
/// written.
const READ_FROM_DISK: [&str; 3] = ["copies", "roots", "dockerfile_digest"];

/// This is a valid policy in the form that a proxy follows. It refers to no file that could change.
#[derive(Clone, Debug)]
pub struct Snapshot {
    text: String,
    policy: Arc<Policy>,
}

impl Snapshot {
    pub fn parse(text: String) -> Result<Snapshot, ringwall_policy::Error> {
        Ok(Snapshot { policy: Arc::new(Policy::parse_snapshot(&text)?), text })
    }

    /// Makes the snapshot of a project whose policy file holds the text `file`, or that has no such
    /// file.
    pub fn of(project: &Project, file: Option<&str>) -> Result<Snapshot> {
        let invalid = |error| ringwall_base::policy_file::fault(POLICY_FILE, &error);
        let plain = ringwall_policy::snapshot(file).and_then(Snapshot::parse).map_err(invalid)?;
        let roots = plain.policy.network.extra_roots.iter();
        let roots: Array = roots.map(|path| read_roots(project, path)).collect::<Result<_>>()?;
        let dockerfile = plain.policy.sandbox.dockerfile.as_ref();
        let recipe = dockerfile.map(|path| ProjectRecipe::read(project.root(), Path::new(path)));
        let recipe = recipe.transpose()?;
        let mut copies = InlineTable::new();
        for (name, copy) in compose_files::read_copies(project.root(), &plain.policy)? {
            copies.insert(name, serde_json::to_string(&copy)?.into());
        }
        plain.edit(|document| {
            if !copies.is_empty() {
                document["snapshot"]["copies"] = value(copies);
            }
            if !roots.is_empty() {
                document["snapshot"]["roots"] = value(roots);
            }
            if let Some(recipe) = recipe {
                document["snapshot"]["dockerfile_digest"] = value(recipe.digest());
            }
        })
    }

    /// Makes the snapshot of `file`, which differs from this snapshot's file only in its hosts. No
    /// other file is read again, since an agent may have changed it after the user accepted it.
    pub fn with_file(&self, file: &str) -> Result<Snapshot> {
        let old: DocumentMut = self.text.parse()?;
        Snapshot::parse(ringwall_policy::snapshot(Some(file))?)?.edit(|document| {
            for key in READ_FROM_DISK {
                if let Some(item) = old["snapshot"].get(key) {
                    document["snapshot"][key] = item.clone();
                }
            }
        })
    }

    /// Returns this snapshot with `change` applied to its text.
    pub fn edit(&self, change: impl FnOnce(&mut DocumentMut)) -> Result<Snapshot> {
        let mut document = self.text.parse()?;
        change(&mut document);
        Snapshot::parse(document.to_string()).context(Failure::usage("the policy is not valid"))
    }

    /// Returns this snapshot under the organisation's baseline, which is the form that a proxy is
    /// given.
    pub fn bound(&self) -> Result<Snapshot> {
        Ok(Snapshot::parse(crate::baseline::bind(&self.text)?)?)
    }

    /// Says whether `[models]` holds in this policy's sandboxes, as its own table or as the baseline's.
    /// No sandbox starts under a policy that cannot be bound.
    pub fn has_models(&self) -> bool {
        self.policy.models.is_some()
            || self.bound().is_ok_and(|bound| bound.policy.models.is_some())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }
}

/// Returns the certificates in a PEM file. All else is left out, since the agent is shown the
/// result and such files often hold a private key too.
fn read_roots(project: &Project, path: &str) -> Result<String> {
    let unusable = || {
        Failure::usage(format!("extra_roots: {path} is not a file of PEM certificates"))
            .hint("`openssl x509 -inform DER -in FILE` converts a binary certificate")
    };
    let file = project.root().join(path);
    // The file is read before anyone has accepted the policy, and a pipe or a device might never
    // end.
    if file
        .metadata()
        .is_ok_and(|metadata| !metadata.is_file() || metadata.len() > MAX_FILE_BYTES as u64)
    {
        bail!(unusable());
    }
    let bytes = std::fs::read(file)
        .with_context(|| Failure::usage(format!("extra_roots: cannot read {path}")))?;
    let mut blocks = pem::parse_many(bytes).with_context(unusable)?;
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    if blocks.is_empty() {
        bail!(unusable());
    }
    Ok(blocks.iter().map(|block| page::pem(block.contents())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_a_host_keeps_the_files_that_were_reviewed() {
        let root = tempfile::tempdir().unwrap();
        let project = Project::at(root.path()).unwrap();
        let write = |body| {
            let text = pem::encode(&pem::Pem::new("CERTIFICATE", body));
            std::fs::write(root.path().join("roots.pem"), text).unwrap();
        };
        let file = |roots: &str| format!("version = 1\n[network]\nextra_roots = ['{roots}']\n");
        let wider = file("roots.pem") + "allow = ['a.test']\n";
        write("reviewed");
        let reviewed = Snapshot::of(&project, Some(&file("roots.pem"))).unwrap();
        let expected = Snapshot::of(&project, Some(&wider)).unwrap();
        write("swapped");
        assert_eq!(reviewed.with_file(&wider).unwrap().text(), expected.text());
        assert_ne!(Snapshot::of(&project, Some(&wider)).unwrap().text(), expected.text());
        assert!(Snapshot::of(&project, Some(&file("/dev/zero"))).is_err());
    }
}
