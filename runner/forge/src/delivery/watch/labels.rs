//! A label gives an issue to `ringwall watch`. The label counts only as a writer's approval of the
//! issue's text.

use anyhow::Result;
use jiff::Timestamp;
use ringwall_work::pipeline::ProjectContext;
use ringwall_work::unit::{FOLDER, RECORD, SOURCE};

use super::Notices;
use crate::delivery::{ForgeAccess, Intake};
use crate::forge::{Forge, Issue};
use crate::tracker::TrackedIssue;

/// Makes a unit of each issue that a writer has labelled.
pub(super) fn adopt_labelled(
    access: &ForgeAccess,
    forge: &Forge,
    notices: &mut Notices,
) -> Result<()> {
    let context = &access.context;
    let label = &context.policy().forge.label;
    let mut vouched = Vec::new();
    let whole = Intake::choosing(access, |trackers, has_unit| {
        let mut issues = forge.open_issues(label)?;
        issues.retain(|issue| !issue.is_pull && !has_unit(&issue.url));
        issues.sort_by_key(|issue| issue.number);
        for issue in issues {
            if is_merged(context, &issue)? {
                continue;
            }
            match objection(forge, &issue, label)? {
                Some(why) => notices.say(format!("#{} is left alone: {why}.", issue.number)),
                None => vouched.extend(notices.unless_failed(trackers.of_issue(issue))),
            }
        }
        Ok(vouched.clone())
    });
    let of = |items: &[TrackedIssue]| Intake::choosing(access, |_, _| Ok(items.to_vec()));
    let mut intake = match whole {
        // A cycle among some issues must not hold up the others.
        Err(error) if vouched.len() > 1 => {
            notices.unless_failed::<()>(Err(error));
            let all = std::mem::take(&mut vouched);
            for item in all {
                vouched.push(item);
                if of(&vouched).is_err() {
                    vouched.pop();
                }
            }
            of(&vouched)?
        }
        whole => whole?,
    };
    let mut dropped = Vec::new();
    for entry in std::mem::take(&mut intake.batch.entries) {
        if intake.has_had_unit(&entry.item.source) {
            continue;
        }
        let key = &entry.item.key;
        // Anyone can edit an issue of their own, and list any other as its child.
        let is_trusted = vouched.iter().any(|item| item.key == *key);
        if !is_trusted {
            notices.say(format!(
                "The child {key} is left alone: it needs the label {label:?} itself."
            ));
        }
        match is_trusted && !entry.after.iter().any(|source| dropped.contains(source)) {
            true => intake.batch.entries.push(entry),
            false => dropped.push(entry.item.source),
        }
    }
    intake.held().iter().for_each(|reason| notices.say(format!("Not started: {reason}.")));
    intake.adopt(Some(true)).map(drop)
}

/// Says whether the upstream has a unit for this issue. The issue may still be open, since only a
/// merge into the default branch closes it, and the unit's local branch may be gone.
fn is_merged(context: &ProjectContext, issue: &Issue) -> Result<bool> {
    let line = format!("{SOURCE}: \"{}\"", issue.url);
    let tip = context.upstream.tip()?;
    let grep = context.repository.git(["grep", "--quiet", "--fixed-strings", "-e", &line]);
    Ok(grep.args([tip.as_str(), "--", &format!("{FOLDER}/*/{RECORD}")]).answer()?.is_some())
}

/// Says why the issue must not be worked on unasked, if it must not.
fn objection(forge: &Forge, issue: &Issue, label: &str) -> Result<Option<&'static str>> {
    if issue.is_confidential && forge.about.is_public {
        return Ok(Some("it is confidential, and a push would publish it"));
    }
    let labelling = forge.labelling(issue.number, label)?;
    // An issue's template can put a label on, in the name of whoever fills it in.
    let (labeller, time) = labelling.unwrap_or((issue.author.clone(), Timestamp::UNIX_EPOCH));
    if !forge.is_writer(&labeller)? {
        return Ok(Some("it was labelled by someone without write access"));
    }
    for editor in forge.editors(issue, time)? {
        if !forge.is_writer(&editor)? {
            return Ok(Some(
                "someone without write access may have changed it since it was labelled; read it, \
                 and label it again",
            ));
        }
    }
    Ok(None)
}
