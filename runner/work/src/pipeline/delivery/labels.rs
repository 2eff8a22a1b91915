//! Issues that a label gives to `ringwall watch`. The label must be a writer's approval of the text.

use anyhow::Result;
use jiff::Timestamp;

use super::{Intake, Queue};
use crate::forge::{Forge, Issue};
use crate::pipeline::Crew;
use crate::tracker::TrackedIssue;
use crate::unit::{FOLDER, RECORD, SOURCE};

impl Queue {
    pub(super) fn adopt_labelled(&mut self, crew: &Crew, forge: &Forge) -> Result<()> {
        let label = &crew.policy().forge.label;
        let mut vouched = Vec::new();
        let whole = Intake::choosing(crew, |trackers, has_unit| {
            let mut issues = forge.open_issues(label)?;
            issues.retain(|issue| !issue.is_pull && !has_unit(&issue.url));
            issues.sort_by_key(|issue| issue.number);
            for issue in issues {
                if is_merged(crew, &issue)? {
                    continue;
                }
                match objection(forge, &issue, label)? {
                    Some(why) => self.say(format!("#{} is left alone: {why}.", issue.number)),
                    None => vouched.extend(self.unless_failed(trackers.of_issue(issue))),
                }
            }
            Ok(vouched.clone())
        });
        let of = |items: &[TrackedIssue]| Intake::choosing(crew, |_, _| Ok(items.to_vec()));
        let mut intake = match whole {
            // A cycle among some issues must not hold up the others.
            Err(error) if vouched.len() > 1 => {
                self.unless_failed::<()>(Err(error));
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
                self.say(format!(
                    "The child {key} is left alone: it needs the label {label:?} itself."
                ));
            }
            match is_trusted && !entry.after.iter().any(|source| dropped.contains(source)) {
                true => intake.batch.entries.push(entry),
                false => dropped.push(entry.item.source),
            }
        }
        intake.held().iter().for_each(|reason| self.say(format!("Not started: {reason}.")));
        intake.adopt(Some(true)).map(drop)
    }
}

/// Only a merge into the default branch closes an issue, and the unit's branch here may be gone.
fn is_merged(crew: &Crew, issue: &Issue) -> Result<bool> {
    let (line, tip) = (format!("{SOURCE}: \"{}\"", issue.url), crew.trunk_tip()?);
    let grep = crew.repository.git(["grep", "--quiet", "--fixed-strings", "-e", &line]);
    Ok(grep.args([tip.as_str(), "--", &format!("{FOLDER}/*/{RECORD}")]).answer()?.is_some())
}

/// Why the issue must not be worked on unasked, if it must not.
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
