//! This module lists everything that waits for a person, and passes on the answers.

use anyhow::{Result, bail};
use futures_util::future::join_all;
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::git::Repository;
use ringwall_base::policy_file;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_protocol::control::Request;
use ringwall_sandbox::Live;
use ringwall_sandbox::baseline;
use ringwall_work::pipeline::{self, OpenPoint};
use ringwall_work::store::{Event, RunId, Store};
use ringwall_work::workspace::{self, Parked};
use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct InboxItem {
    /// The id has the form `PLACE/WHAT`. The second part alone names the item, if no other item has
    /// it.
    pub id: String,
    pub since: Timestamp,
    /// The summary says what is to be decided. Lines after the first give details.
    pub summary: String,
    #[serde(flatten)]
    pub kind: InboxKind,
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum InboxKind {
    /// A proxy in `ask` mode holds connections to a target.
    Connection {
        sandbox: String,
        target: String,
        connections: usize,
        #[serde(skip)]
        live: Box<Live>,
    },
    /// A run of the pipeline is parked.
    Decision(OpenPoint),
    /// Agents flagged their choices in one run. The run does not wait for these.
    Choices { run: RunId, choices: Vec<OpenPoint> },
    /// Commits could not land, and wait to be merged.
    Commits(Parked),
}

/// Lists what waits in this project, with the oldest first.
pub async fn list(project: &Project) -> Result<Vec<InboxItem>> {
    let mut items = held_connections(project).await?;
    items.extend(of_runs(project)?);
    items.extend(parked_commits(project)?);
    items.sort_by_key(|item| item.since);
    Ok(items)
}

async fn held_connections(project: &Project) -> Result<Vec<InboxItem>> {
    let running = ringwall_sandbox::running_if_any(&*crate::engine::chosen(), project).await?;
    let held = join_all(running.iter().map(held_by)).await;
    // One sandbox that is starting or ending must not hide what waits in the others.
    let warn = |error: &anyhow::Error| ui::warn(format_args!("{error:#}"));
    Ok(held.into_iter().flat_map(|items| items.inspect_err(warn)).flatten().collect())
}

/// Lists the connections that one sandbox's proxy holds.
pub async fn held_by(live: &Live) -> Result<Vec<InboxItem>> {
    let sandbox = live.folder.id();
    let items = live.status().await?.held.into_iter().map(|held| InboxItem {
        id: format!("{sandbox}/{}", held.target),
        since: held.since,
        summary: format!("may it connect to {}?", held.target),
        kind: InboxKind::Connection {
            sandbox: sandbox.to_owned(),
            target: held.target,
            connections: held.connections,
            live: Box::new(live.clone()),
        },
    });
    Ok(items.collect())
}

fn of_runs(project: &Project) -> Result<Vec<InboxItem>> {
    let mut items = Vec::new();
    for of_run in
        pipeline::open_points(&Store::open()?, Some(project))?.chunk_by(|a, b| a.run == b.run)
    {
        let (questions, choices): (Vec<_>, Vec<_>) =
            of_run.iter().cloned().partition(|decision| decision.about.is_some());
        // A run's questions are answered in order.
        items.extend(questions.into_iter().next().map(|question| InboxItem {
            id: question.run.to_string(),
            since: question.since,
            summary: format!("{}, at {}: {}", question.branch, question.stage, question.text),
            kind: InboxKind::Decision(question),
        }));
        if let Some(OpenPoint { run, since, branch, .. }) = choices.first().cloned() {
            let texts: String = choices.iter().map(|choice| format!("\n{}", choice.text)).collect();
            let summary = format!("{branch}: agents flagged these choices{texts}");
            items.push(InboxItem {
                id: format!("{run}/choices"),
                since,
                summary,
                kind: InboxKind::Choices { run, choices },
            });
        }
    }
    Ok(items)
}

pub fn parked_commits(project: &Project) -> Result<Vec<InboxItem>> {
    let Ok(repository) = Repository::around(project.root()) else { return Ok(Vec::new()) };
    let item = |parked: Parked| {
        let made = repository
            .git(["log", "-1", "--no-show-signature", "--format=%ct", parked.tip.as_str()])
            .text()?;
        Ok(InboxItem {
            id: parked.waiting_on.to_string(),
            since: made
                .parse()
                .ok()
                .and_then(|second| Timestamp::from_second(second).ok())
                .unwrap_or_default(),
            summary: format!("commits wait, since {}\n{}", parked.reason, parked.command),
            kind: InboxKind::Commits(parked),
        })
    };
    workspace::parked(&repository)?.into_iter().map(item).collect()
}

impl InboxItem {
    pub fn is_named(&self, name: &str) -> bool {
        self.id == name || self.id.split_once('/').is_some_and(|(_, what)| what == name)
    }

    pub async fn answer(&self, yes: bool) -> Result<()> {
        match &self.kind {
            InboxKind::Connection { target, live, .. } => {
                if yes {
                    let policy = policy_file::read(&live.folder.policy_path())?;
                    baseline::permit(&policy, &target.parse()?)?;
                }
                live.order(&Request::Answer { target: target.clone(), allow: yes }).await
            }
            InboxKind::Decision(decision) => {
                pipeline::answer(&Store::open()?, decision.run, decision.step, Some(yes), "")
            }
            InboxKind::Choices { run, .. } => {
                Store::open()?.append(*run, Event::ChoicesRead).map(drop)
            }
            InboxKind::Commits(parked) => bail!(
                Failure::usage("Ringwall does not merge or delete commits that wait")
                    .hint(format!("take them with: {}", parked.command))
            ),
        }
    }
}
