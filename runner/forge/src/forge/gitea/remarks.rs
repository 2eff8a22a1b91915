//! This module reads the remarks on a Gitea pull request. Only the timeline says when a review was
//! submitted, and how its summary reads after an edit.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;

use super::{Gitea, LineComment, SubmittedReview};
use crate::forge::remark::{IdSeries, Moment, Remark};
use crate::forge::wire;

#[derive(Deserialize)]
struct Post {
    #[serde(flatten)]
    comment: wire::Comment,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct TimelineEntry {
    #[serde(flatten)]
    post: Post,
    #[serde(rename = "type")]
    kind: String,
    review_id: u64,
}

impl Gitea {
    pub(super) fn read_remarks(&self, pull: u64) -> Result<Vec<Remark>> {
        let Gitea { repos } = self;
        let mut reviews = self.submitted(pull)?;
        reviews.retain(|review| !matches!(&*review.state, "PENDING" | "REQUEST_REVIEW"));
        // Without a page number, Gitea sends the whole timeline. Single pages lack the comments on
        // lines, and can be empty.
        let timeline: Option<Vec<TimelineEntry>> =
            repos.client.get(&repos.at(format_args!("issues/{pull}/timeline")))?;
        let mut timeline = timeline.unwrap_or_default();
        timeline.retain(|entry| entry.kind == "review");

        let mut remarks = Vec::new();
        for review in reviews {
            let on_lines = self.comments_of(pull, &review)?;
            let is_approval = review.state == "APPROVED" && !review.dismissed;
            let id = review.comment.id;
            let entry = timeline.iter().rposition(|entry| entry.review_id == id);
            let summary = match entry {
                Some(at) => timeline.remove(at).post.into(),
                None => summary_of(review, is_approval),
            };
            for LineComment { comment, created_at, updated_at, .. } in on_lines {
                let remark = Remark::from(Post { comment, created_at, updated_at });
                // A draft comment becomes visible when its review is submitted. A reply joins the
                // review that it answers, and keeps its own later time.
                remarks.push(Remark { posted: remark.posted.max(summary.posted), ..remark });
            }
            remarks.extend(summary.into_review(id, is_approval));
        }
        let comments = repos.at(format_args!("issues/{pull}/comments"));
        remarks
            .extend(repos.client.list_by_number::<Post>(&comments)?.into_iter().map(Remark::from));
        Ok(remarks)
    }
}

/// Makes the remark for a review that the timeline lacks. The review was submitted at some time
/// between its two timestamps. An approval gets the earlier one and anything else the later one, so
/// that no hold is lifted wrongly.
fn summary_of(review: SubmittedReview, is_approval: bool) -> Remark {
    let time = if is_approval { review.submitted_at } else { review.updated_at };
    let posted = Moment::numbered(time, IdSeries::Reviews, review.comment.id);
    Remark::new(review.comment.into(), posted, None)
}

impl From<Post> for Remark {
    fn from(Post { comment, created_at, updated_at }: Post) -> Remark {
        let posted = Moment::numbered(created_at, IdSeries::Comments, comment.id);
        Remark::new(comment.into(), posted, (updated_at != created_at).then_some(updated_at))
    }
}
