//! This module compares `[forge]`.

use ringwall_rules::Effect;

use super::changes::{Changes, list};
use crate::tables::forge::{Forge, MergeMethod};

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
            ignore_checks,
            review_bots,
            sign,
            signoff,
            draft,
            tell_issue,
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
        self.grants("forge.ignore_checks", (&old.ignore_checks, ignore_checks), |check| {
            format!("ignores the check {check:?}")
        });
        self.grants("forge.review_bots", (&old.review_bots, review_bots), |bot| {
            format!("works on the threads of the review bot {bot:?}")
        });
        let (on, off) = ("signs the agents' commits with your key", "signs no commit");
        self.switch("forge.sign", (old.sign, *sign), on, off);
        let (on, off) = ("signs off the agents' commits in your name", "signs off no commit");
        self.switch("forge.signoff", (old.signoff, *signoff), on, off);
        let (on, off) = ("comments on issues in your name", "comments on no issue");
        self.switch("forge.tell_issue", (old.tell_issue, *tell_issue), on, off);
        // A draft waits for a person, even under `when-green`.
        let (on, off) = ("opens pull requests as ready", "opens pull requests as drafts");
        self.switch("forge.draft", (!old.draft, !draft), on, off);
        if old.method != *method {
            let method = method.map_or("the first method that is allowed", MergeMethod::name);
            self.note(Effect::Neutral, "forge.method", format!("merges by {method}"));
        }
        if old.wait != *wait {
            let text = format!("waits {} for the forge", humantime::format_duration(*wait));
            self.note(Effect::Neutral, "forge.wait", text);
        }
    }
}
