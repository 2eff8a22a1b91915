//! This module reads the remarks on a GitHub pull request. Only GraphQL says when a text was
//! edited.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::GitHub;
use crate::forge::remark::{IdSeries, Moment, Remark};
use crate::forge::wire;

/// GitHub looks up at most this many nodes in one query.
const MAX_NODES: usize = 100;

/// A post is a comment, a review, or a comment on a line.
#[derive(Deserialize)]
struct Post {
    #[serde(flatten)]
    comment: wire::Comment,
    node_id: String,
    /// A pending review has no time yet.
    #[serde(alias = "submitted_at")]
    created_at: Option<Timestamp>,
    state: Option<String>,
    pull_request_review_id: Option<u64>,
}

#[derive(Deserialize)]
struct Nodes {
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: String,
    last_edited_at: Option<Timestamp>,
}

impl GitHub {
    pub(super) fn read_remarks(&self, pull: u64) -> Result<Vec<Remark>> {
        let list = |under: &str, name: &str| -> Result<Vec<Post>> {
            self.repos
                .client
                .list(&self.repos.at(format_args!("{under}/{pull}/{name}?per_page=100")))
        };
        let on_lines = list("pulls", "comments")?;
        let reviews = list("pulls", "reviews")?;
        let comments = list("issues", "comments")?;
        let edits = self.last_edits(on_lines.iter().chain(&reviews).chain(&comments))?;

        let numbered = |post: &Post, series| {
            post.created_at.map(|time| Moment::numbered(time, series, post.comment.id))
        };
        let remark = |post: Post, posted: Option<Moment>| {
            Some(Remark::new(post.comment.into(), posted?, edits.get(&post.node_id).copied()))
        };
        let submitted: HashMap<_, _> = (reviews.iter())
            .map(|review| (review.comment.id, numbered(review, IdSeries::Reviews)))
            .collect();
        let mut remarks = Vec::new();
        for post in on_lines {
            let review = post.pull_request_review_id.and_then(|id| submitted.get(&id));
            let posted = review.copied().unwrap_or(post.created_at.map(Moment::at));
            remarks.extend(remark(post, posted));
        }
        // Only a person's latest verdict counts, so dismissing it does not revive an earlier
        // approval.
        let mut dismissed = HashSet::new();
        for post in reviews.into_iter().rev() {
            let id = post.comment.id;
            let author = post.comment.author().to_owned();
            let is_approval =
                post.state.as_deref() == Some("APPROVED") && !dismissed.contains(&author);
            dismissed.extend((post.state.as_deref() == Some("DISMISSED")).then_some(author));
            let posted = numbered(&post, IdSeries::Reviews);
            remarks.extend(
                remark(post, posted).and_then(|summary| summary.into_review(id, is_approval)),
            );
        }
        for post in comments {
            let posted = numbered(&post, IdSeries::Comments);
            remarks.extend(remark(post, posted));
        }
        Ok(remarks)
    }

    /// Maps the node id of each edited post to the time of its last edit.
    fn last_edits<'a>(
        &self,
        posts: impl Iterator<Item = &'a Post>,
    ) -> Result<HashMap<String, Timestamp>> {
        let ids: Vec<_> = posts.map(|post| &post.node_id).collect();
        let mut edits = HashMap::new();
        for ids in ids.chunks(MAX_NODES) {
            let query = include_str!("remarks.graphql");
            let Nodes { nodes } =
                self.repos.client.query(self.graphql, query, json!({ "ids": ids }))?;
            edits
                .extend(nodes.into_iter().filter_map(|node| Some((node.id, node.last_edited_at?))));
        }
        Ok(edits)
    }
}
