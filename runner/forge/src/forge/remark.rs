//! What was said on a pull request, wherever it was said, and in which order.

use jiff::Timestamp;

use super::Comment;

/// A comment, a comment on a line, a review's summary, or an approval.
#[derive(Clone, Debug)]
pub(super) struct Remark {
    pub(super) comment: Comment,
    /// It is an approval that has not been dismissed.
    pub(super) is_approval: bool,
    /// When others could first read it. For a draft, that is when its review was submitted.
    pub(super) posted: Moment,
    pub(super) edited: Option<Timestamp>,
}

/// Forges give times in seconds. Within one second, only ids of one series tell the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    second: i64,
    id: Option<(Series, u64)>,
}

/// GitHub numbers reviews by themselves. The other forges have one series for all remarks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Series {
    Comments,
    Reviews,
}

impl Moment {
    pub(super) fn at(time: Timestamp) -> Moment {
        Moment { second: time.as_second(), id: None }
    }

    pub(super) fn numbered(time: Timestamp, series: Series, id: u64) -> Moment {
        Moment { id: Some((series, id)), ..Moment::at(time) }
    }

    /// False if the order cannot be told.
    pub(super) fn is_no_later_than(self, other: Moment) -> bool {
        let ids = self.id.zip(other.id);
        let is_in_order = ids.is_some_and(|(own, other)| own.0 == other.0 && own.1 <= other.1);
        self.second < other.second || self.second == other.second && is_in_order
    }
}

impl Remark {
    pub(super) fn new(comment: Comment, posted: Moment, edited: Option<Timestamp>) -> Remark {
        Remark { comment, is_approval: false, posted, edited }
    }

    /// `None` for a review that says nothing itself, as when it only carries comments on lines.
    pub(super) fn into_review(self, is_approval: bool) -> Option<Remark> {
        let says_something = is_approval || !self.comment.body.trim().is_empty();
        says_something.then_some(Remark { is_approval, ..self })
    }
}
