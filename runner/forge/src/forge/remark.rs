//! This module defines what was said anywhere on a pull request, and the order in which it was
//! said.

use jiff::Timestamp;

use super::Comment;

/// A remark is a comment, a comment on a line, a review's summary, or an approval.
#[derive(Clone, Debug)]
pub(super) struct Remark {
    pub(super) comment: Comment,
    /// This is true for an approval that has not been dismissed.
    pub(super) is_approval: bool,
    /// This is when others could first read the remark. For a draft, that is when its review was
    /// submitted.
    pub(super) posted: Moment,
    pub(super) edited: Option<Timestamp>,
    /// This is set if the remark is the summary of the review with this id.
    pub(super) review: Option<u64>,
}

/// A moment orders remarks. Forges give times in whole seconds, so within one second only ids of
/// the same series tell the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    second: i64,
    id: Option<(IdSeries, u64)>,
}

/// A series is one sequence of ids. GitHub numbers reviews separately from comments, and the other
/// forges have one series for all remarks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum IdSeries {
    Comments,
    Reviews,
}

impl Moment {
    pub(super) fn at(time: Timestamp) -> Moment {
        Moment { second: time.as_second(), id: None }
    }

    pub(super) fn numbered(time: Timestamp, series: IdSeries, id: u64) -> Moment {
        Moment { id: Some((series, id)), ..Moment::at(time) }
    }

    /// Returns whether this moment is known to be no later than `other`. It is false if the order
    /// cannot be told.
    pub(super) fn is_no_later_than(self, other: Moment) -> bool {
        let ids = self.id.zip(other.id);
        let is_in_order = ids.is_some_and(|(own, other)| own.0 == other.0 && own.1 <= other.1);
        self.second < other.second || self.second == other.second && is_in_order
    }
}

impl Remark {
    pub(super) fn new(comment: Comment, posted: Moment, edited: Option<Timestamp>) -> Remark {
        Remark { comment, is_approval: false, posted, edited, review: None }
    }

    /// Turns this remark into a review's summary. Returns `None` if the review says nothing itself,
    /// as when it only carries comments on lines.
    pub(super) fn into_review(self, id: u64, is_approval: bool) -> Option<Remark> {
        let says_something = is_approval || !self.comment.body.trim().is_empty();
        says_something.then_some(Remark { is_approval, review: Some(id), ..self })
    }
}
