//! Keeps the last good version of the policy file, and checks each new version of it.

use super::load::{BadPolicy, Inputs, LoadedPolicy, Sources};
use crate::tls::CertificateAuthority;

pub(crate) struct PolicyFile {
    sources: Sources,
    good: LoadedPolicy,
    /// This holds the inputs that were last refused, and the reason.
    refused: Option<(Result<Inputs, BadPolicy>, BadPolicy)>,
    authority: &'static CertificateAuthority,
}

/// A read of the file has one of these outcomes.
pub(super) enum FileChange {
    /// The file is the last good one, or the one that was last refused.
    Unchanged,
    Accepted,
    Refused(BadPolicy),
}

impl PolicyFile {
    pub(crate) fn new(
        sources: Sources,
        good: LoadedPolicy,
        authority: &'static CertificateAuthority,
    ) -> Self {
        Self { sources, good, refused: None, authority }
    }

    /// Returns the policy of the last good file, without any grants.
    pub(super) fn good(&self) -> &LoadedPolicy {
        &self.good
    }

    /// Returns the reason why the file on disk is not the last good one.
    pub(super) fn error(&self) -> Option<&BadPolicy> {
        self.refused.as_ref().map(|(_, error)| error)
    }

    pub(super) fn read(&self) -> Result<Inputs, BadPolicy> {
        self.sources.read()
    }

    /// Gives the last good policy any new values of its secrets, and says whether there were any. A
    /// value that is about to expire must not wait for a refused file to be mended.
    pub(super) fn renew_secrets(&mut self, inputs: &Result<Inputs, BadPolicy>) -> bool {
        inputs.as_ref().is_ok_and(|inputs| self.good.renew_secrets(inputs))
    }

    /// Takes `inputs` whole as the last good file, or leaves the earlier one in its place.
    pub(super) fn update(&mut self, inputs: Result<Inputs, BadPolicy>) -> FileChange {
        if inputs.as_ref() == Ok(&self.good.inputs) {
            self.refused = None;
            return FileChange::Unchanged;
        }
        if self.refused.as_ref().is_some_and(|(tried, _)| *tried == inputs) {
            return FileChange::Unchanged;
        }
        let loaded =
            inputs.clone().and_then(|inputs| self.sources.load(inputs, &self.good.secrets));
        match loaded.and_then(|new| self.check_change(new)) {
            Ok(new) => {
                self.good = new;
                self.refused = None;
                FileChange::Accepted
            }
            Err(error) => {
                self.refused = Some((inputs, error.clone()));
                FileChange::Refused(error)
            }
        }
    }

    /// Refuses a change that needs a restart, because the cell's programs keep the addresses and
    /// the roots that they were given.
    fn check_change(&self, new: LoadedPolicy) -> Result<LoadedPolicy, BadPolicy> {
        if new.policy.network.synthetic_range != self.good.policy.network.synthetic_range {
            return Err(BadPolicy("`synthetic_range` has changed: restart required".to_owned()));
        }
        match self.authority.lacks(&new.policy) {
            Some(name) => Err(BadPolicy(format!(
                "{name} is now inspected, and the sandbox's CA does not cover it: restart required"
            ))),
            None => Ok(new),
        }
    }
}
