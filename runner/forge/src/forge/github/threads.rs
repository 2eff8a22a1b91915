//! This module reads and resolves review threads on GitHub. The comments come from REST, and only
//! GraphQL knows whether their thread is resolved.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::GitHub;
use crate::forge::{FileVersion, Place, Thread, ThreadKind, wire};

const RESOLVE: &str =
    "mutation($id: ID!) { resolveReviewThread(input: { threadId: $id }) { clientMutationId } }";

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    comment: wire::Comment,
    in_reply_to_id: Option<u64>,
    path: String,
    /// Once a push has changed the lines, these two are null, and the original ones remain.
    line: Option<u32>,
    start_line: Option<u32>,
    original_line: Option<u32>,
    original_start_line: Option<u32>,
    side: Option<String>,
    diff_hunk: Option<String>,
}

impl LineComment {
    fn place(&self) -> Place {
        let is_outdated = self.line.is_none() && self.original_line.is_some();
        let (line, start_line) = match is_outdated {
            true => (self.original_line, self.original_start_line),
            false => (self.line, self.start_line),
        };
        let version = match self.side.as_deref() {
            Some("LEFT") => FileVersion::BeforeChange,
            _ if is_outdated => FileVersion::Outdated,
            _ => FileVersion::Changed,
        };
        let hunk = self.diff_hunk.clone();
        Place { path: Some(self.path.clone()), line, start_line, version, hunk }
    }
}

impl GitHub {
    pub(super) fn read_threads(&self, pull: u64) -> Result<Vec<Thread>> {
        let path = self.repos.at(format_args!("pulls/{pull}/comments?per_page=100"));
        let mut comments = self.repos.client.list::<LineComment>(&path)?;
        comments.sort_by_key(|on_line| on_line.comment.id);
        let nodes = if comments.is_empty() { HashMap::new() } else { self.thread_nodes(pull)? };
        let mut threads: Vec<Thread> = Vec::new();
        for on_line in comments {
            let is_answered =
                |thread: &&mut Thread| Some(thread.comments[0].id) == on_line.in_reply_to_id;
            if let Some(thread) = threads.iter_mut().find(is_answered) {
                thread.comments.push(on_line.comment.into());
                continue;
            }
            let id = on_line.comment.id.to_string();
            threads.push(Thread {
                is_resolved: nodes.get(&id).is_some_and(|node| node["isResolved"] == true),
                kind: ThreadKind::Resolvable(id),
                place: on_line.place(),
                comments: vec![on_line.comment.into()],
            });
        }
        Ok(threads)
    }

    pub(super) fn resolve_thread(&self, pull: u64, thread: &Thread) -> Result<()> {
        let open_node = || -> Result<_> {
            let node = self.thread_nodes(pull)?.remove(thread.id().unwrap_or_default());
            Ok(node.filter(|node| node["isResolved"] != true))
        };
        let Some(node) = open_node()? else { return Ok(()) };
        let resolve = || self.mutate(RESOLVE, json!({ "id": node["id"] }));
        self.repos.client.once(|| Ok(open_node()?.is_none()), resolve)
    }

    /// Maps the id of each thread's first comment to the thread's node in GraphQL.
    fn thread_nodes(&self, pull: u64) -> Result<HashMap<String, Value>> {
        let nodes = self.repos.client.nodes(
            self.graphql,
            include_str!("threads.graphql"),
            self.query_variables(pull),
            |data| data.pointer("/repository/pullRequest/reviewThreads"),
        )?;
        let by_first = nodes.into_iter().filter_map(|node| {
            let id = node["comments"]["nodes"][0].get("fullDatabaseId")?;
            // GitHub sends a BigInt as a string.
            Some((id.as_str().map_or(id.to_string(), str::to_owned), node))
        });
        Ok(by_first.collect())
    }
}
