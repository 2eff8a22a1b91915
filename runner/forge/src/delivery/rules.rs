//! This module holds the policy against the repository's own rules, before any model is paid.

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::Branch;
use ringwall_base::ui;
use ringwall_policy::{Forge as Settings, ForgeKind, MergeMethod};

use crate::forge::{CommitRules, Forge, Rules, covers};

/// This is a rule that the policy does not meet, with the line of `[forge]` that would meet it.
struct Unmet {
    rule: String,
    remedy: String,
}

/// Returns the method of merging: the policy's, or else the first that the repository allows.
pub(super) fn method(rules: &Rules, settings: &Settings) -> MergeMethod {
    settings.method.or(rules.methods.first().copied()).unwrap_or(MergeMethod::Merge)
}

/// Fails if the forge would refuse every push of a run to `branch`.
pub(super) fn check_push(forge: &Forge, settings: &Settings, branch: &Branch) -> Result<()> {
    let unmet = unmet_by_commits(forge.push_rules(branch)?, settings);
    refuse(&format!("Ringwall could not push {branch}"), &unmet)
}

/// Fails if the policy wants a merge that the forge would never make. If a person merges, they may
/// have ways that Ringwall lacks, so they get only a warning.
pub(super) fn check_merge(forge: &Forge, settings: &Settings) -> Result<()> {
    let rules = forge.rules()?;
    let base = &forge.base;
    let mut unmet = unmet_by_commits(rules.commits, settings);
    // Gitea judges only the commit that a squash makes, which it can sign itself.
    let is_squashed =
        forge.site.kind == ForgeKind::Gitea && method(rules, settings) == MergeMethod::Squash;
    if !settings.merge_when_green || is_squashed {
        for Unmet { rule, remedy } in unmet.drain(..) {
            ui::warn(format_args!("for a merge into {base}, {rule}; set `{remedy}` under [forge]"));
        }
    }
    for check in &rules.checks {
        if settings.ignore_checks.iter().any(|pattern| covers(pattern, check)) {
            ui::warn(format_args!("{base} requires the check {check}, so it is not ignored"));
        }
    }
    if !settings.merge_when_green {
        return Ok(());
    }
    unmet.extend(unmet_by_merge(rules, settings));
    refuse(&format!("Ringwall could not merge into {base}"), &unmet)?;
    let needs = needs(rules);
    if !needs.is_empty() {
        ui::note(format_args!("A merge into {base} waits for {}.", needs.join(", and for ")));
    }
    Ok(())
}

fn unmet_by_commits(rules: CommitRules, settings: &Settings) -> Vec<Unmet> {
    let all = [
        (rules.wants_signature && !settings.sign, "signed", "sign"),
        (rules.wants_signoff && !settings.signoff, "signed off", "signoff"),
    ];
    let unmet = all.into_iter().filter(|(is_unmet, ..)| *is_unmet).map(|(_, how, key)| Unmet {
        rule: format!("commits must be {how}"),
        remedy: format!("{key} = true"),
    });
    unmet.collect()
}

fn unmet_by_merge(rules: &Rules, settings: &Settings) -> Option<Unmet> {
    let by_hand = |rule: &str| Unmet { rule: rule.into(), remedy: "merge = \"never\"".into() };
    let method = method(rules, settings);
    if !rules.may_merge {
        return Some(by_hand("the token's account may not merge there"));
    }
    if rules.methods.contains(&method) {
        return None;
    }
    let Some(first) = rules.methods.first() else {
        return Some(by_hand("no method of merging is allowed"));
    };
    let allowed: Vec<_> = rules.methods.iter().map(|method| method.name()).collect();
    Some(Unmet {
        rule: format!("it takes only {}, and not {}", allowed.join(" or "), method.name()),
        remedy: format!("method = \"{}\"", first.name()),
    })
}

/// Lists what the rules need from CI and from people.
fn needs(rules: &Rules) -> Vec<String> {
    let approvals = match rules.approvals {
        1 => "an approval".to_owned(),
        count => format!("{count} approvals"),
    };
    let all = [
        (!rules.checks.is_empty(), format!("CI to report {}", rules.checks.join(", "))),
        (rules.approvals > 0, approvals),
        (rules.wants_code_owners, "the code owners".to_owned()),
        (rules.has_queue, "the merge queue".to_owned()),
    ];
    all.into_iter().filter_map(|(is_needed, text)| is_needed.then_some(text)).collect()
}

fn refuse(doing: &str, unmet: &[Unmet]) -> Result<()> {
    if unmet.is_empty() {
        return Ok(());
    }
    let rules: Vec<_> = unmet.iter().map(|unmet| unmet.rule.as_str()).collect();
    let failure = Failure::usage(format!("{doing}: {}", rules.join(", and ")));
    bail!(unmet.iter().fold(failure, |failure, Unmet { remedy, .. }| {
        failure.hint(format!("set `{remedy}` under [forge] in ringwall.toml"))
    }))
}
