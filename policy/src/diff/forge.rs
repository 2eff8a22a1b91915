//! This module compares `[forge]`.

use ringwall_rules::Effect;

use super::changes::{Changes, list};
use crate::tables::forge::Forge;

impl Changes {
    pub(super) fn forge(&mut self, old: &Forge, new: &Forge) {
        let Forge {
            declared,
            kind,
            url,
            repository,
            remote,
            base,
            branch,
            merge_when_green,
            method,
            checks,
            wait,
            validate,
            label,
        } = new;
        let (on, off) = ("pushes every unit to the forge", "pushes only issues to the forge");
        self.switch("forge", (old.declared, *declared), on, off);
        self.any_change("forge.kind", "the kind of forge, whose token is used,", (old.kind, *kind));
        let urls = (old.url.as_ref(), url.as_ref());
        self.any_change("forge.url", "the address that gets your forge token", urls);
        for (key, what, old, new) in [
            ("forge.repository", "the forge's repository", &old.repository, repository),
            ("forge.remote", "the remote that is pushed to", &old.remote, remote),
            ("forge.base", "the branch that is merged into", &old.base, base),
            ("forge.validate", "the command that runs after a merge", &old.validate, validate),
        ] {
            self.any_change(key, what, (old.as_ref(), new.as_ref()));
        }
        // CI may deploy from branches of some names.
        self.any_change("forge.branch", "branch names", (Some(&old.branch), Some(branch)));
        self.any_change("forge.label", "the watched label", (Some(&old.label), Some(label)));
        let (on, off) = ("merges without a person", "leaves merging to a person");
        self.switch("forge.merge", (old.merge_when_green, *merge_when_green), on, off);
        match (&old.checks, checks) {
            (Some(old), Some(new)) => self.members(
                "forge.checks",
                (old, new),
                |check| format!("waits for the check {check:?}"),
                (Effect::Narrows, Effect::Widens),
            ),
            (old, new) => {
                let [old, new] = [old, new]
                    .map(|checks| checks.as_ref().map(|checks| format!("[{}]", list(checks))));
                self.any_change("forge.checks", "the checks that must report", (old, new));
            }
        }
        if old.method != *method {
            self.note(Effect::Neutral, "forge.method", format!("merges by {}", method.name()));
        }
        if old.wait != *wait {
            let text = format!("waits {} for the forge", humantime::format_duration(*wait));
            self.note(Effect::Neutral, "forge.wait", text);
        }
    }
}
