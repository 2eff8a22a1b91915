//! This module works out who has a hold on a merge.
//!
//! Anything that a writer says on a pull request holds the merge, until that same person approves
//! or comments `/ringwall merge`. Nothing that Ringwall posts places or lifts a hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::Result;

use super::mark::Marked;
use super::remark::{Moment, Remark};
use super::{Account, Forge, MERGE_COMMAND, Pull, Thread, ThreadKind};

/// A hold names a person whom a merge waits for. It is displayed as what that person can do to lift
/// it.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    pub login: String,
    /// This is false for the pull request's author, who as a rule cannot approve it.
    pub can_approve: bool,
    /// This is true if the forge would not say whether this person has write access.
    pub is_in_doubt: bool,
    /// This person has not lifted these remarks.
    unlifted: Vec<Remark>,
}

impl Hold {
    /// Returns whether the hold rests on a review's summary or an ordinary comment.
    pub fn rests_on(&self, said: &Thread) -> bool {
        let id = said.comments[0].id;
        self.unlifted.iter().any(|remark| match remark.review {
            Some(review) => said.kind == ThreadKind::Summary && review == id,
            None => said.kind == ThreadKind::Comment && remark.comment == said.comments[0],
        })
    }
}

impl Forge {
    pub fn holds(&self, pull: &Pull) -> Result<Vec<Hold>> {
        let remarks = self.api.remarks(pull.number)?;
        let mut by_person: BTreeMap<u64, Vec<&Remark>> = BTreeMap::new();
        for remark in of_people(&remarks, &self.me, pull.number) {
            by_person.entry(remark.comment.author.id).or_default().push(remark);
        }
        let mut holds = Vec::new();
        for unlifted in by_person.values().map(|remarks| unlifted(remarks)) {
            let Some(person) = unlifted.first().map(|remark| &remark.comment.author) else {
                continue;
            };
            let access = self.write_access(person)?;
            if access != Some(false) {
                holds.push(Hold {
                    login: person.login.clone(),
                    can_approve: person.login != pull.author.login,
                    is_in_doubt: access.is_none(),
                    unlifted: unlifted.iter().copied().cloned().collect(),
                });
            }
        }
        Ok(holds)
    }
}

/// Returns the remarks that Ringwall did not write. A remark is Ringwall's if it was posted in the
/// name of the token's account, and one of these holds:
///
/// - It has a seal that fits, and is not a copy of an earlier post.
/// - It is from release 0.1.0, which wrote no seals. It must then have that release's form, be
///   unedited, have a key that no earlier post has, and come before every sealed post.
fn of_people<'a>(remarks: &'a [Remark], me: &Account, pull: u64) -> Vec<&'a Remark> {
    let mut remarks: Vec<_> = remarks.iter().collect();
    remarks.sort_by_key(|remark| remark.posted);
    let mut sealed = BTreeSet::new();
    let mut unsealed = BTreeSet::new();
    remarks.retain(|Remark { comment, edited, .. }| {
        let is_own = match Marked::read(&comment.body) {
            Some(_) if comment.author.login != me.login => false,
            Some(marked) if marked.is_sealed_for(pull) => {
                sealed.insert(comment.body.split_whitespace().collect::<String>())
            }
            Some(marked) if marked.has_form_of_first_release() => {
                sealed.is_empty() && edited.is_none() && unsealed.insert(marked.key)
            }
            _ => false,
        };
        !is_own
    });
    remarks
}

/// Returns those of one person's `remarks` that the person has not lifted since.
fn unlifted<'a>(remarks: &[&'a Remark]) -> Vec<&'a Remark> {
    let lifts: Vec<_> = remarks.iter().filter(|remark| lifts(remark)).collect();
    let is_lifted = |moment: Moment| lifts.iter().any(|lift| moment.is_no_later_than(lift.posted));
    let stands = |remark: &&Remark| {
        ![remark.posted].into_iter().chain(remark.edited.map(Moment::at)).all(is_lifted)
    };
    remarks.iter().copied().filter(stands).collect()
}

/// Returns whether a remark lifts its author's hold. An edited comment is not a command, because
/// others can edit a person's comment. A text with a mark lifts nothing, because it may be a post
/// of Ringwall's that has lost its seal.
fn lifts(Remark { comment, is_approval, edited, .. }: &Remark) -> bool {
    let is_command = comment.is_command(MERGE_COMMAND) && edited.is_none();
    (*is_approval || is_command) && Marked::read(&comment.body).is_none()
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let doubt =
            if self.is_in_doubt { " (whose access this token may not look up)" } else { "" };
        let approve = if self.can_approve { "approve or " } else { "" };
        write!(f, "{}{doubt} to {approve}comment `{MERGE_COMMAND}`", self.login)
    }
}
