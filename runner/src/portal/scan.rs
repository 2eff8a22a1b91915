//! This module finds what waits for a person outside the event log: held connections, detached
//! sandboxes that wait for input, and commits that could not land.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use ringwall_base::project::Project;
use ringwall_protocol::audit::Kind;
use ringwall_sandbox::Live;
use ringwall_sandbox::audit::AuditReader;
use ringwall_work::on_branch::BRANCH_LABEL;
use serde::Serialize;
use tokio::sync::{Notify, watch};
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use crate::engine;
use crate::inbox::{self, InboxItem};
use crate::session::{Phase, SessionFolder, SessionState};

/// While a page is open, this pause separates one scan from the next.
const PAUSE: Duration = Duration::from_millis(700);

/// Commits are scanned less often, because they wait for hours and each scan runs git in every
/// project.
const COMMITS_PAUSE: Duration = Duration::from_secs(10);

/// After these deadlines, the page says that the engine, or one proxy, does not answer.
const ENGINE_DEADLINE: Duration = Duration::from_secs(20);
const PROXY_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Default, Serialize)]
pub(super) struct InboxScan {
    pub(super) held: Vec<ProjectItem>,
    pub(super) commits: Vec<ProjectItem>,
    sessions: Vec<WaitingSession>,
    /// Each warning names something that could not be read.
    warnings: Vec<String>,
}

#[derive(Clone, Serialize)]
pub(super) struct ProjectItem {
    /// The id is unique across all projects.
    pub(super) id: String,
    project: String,
    root: String,
    /// For a held connection, this is the branch of its sandbox.
    branch: Option<String>,
    pub(super) item: InboxItem,
}

#[derive(Clone, Serialize)]
struct WaitingSession {
    project: String,
    root: String,
    #[serde(flatten)]
    session: SessionState,
}

/// This scans in the background while a page asks, so that a slow engine never holds the page up.
#[derive(Clone)]
pub(super) struct BackgroundScanner {
    latest: watch::Sender<Arc<InboxScan>>,
    wanted: Arc<Notify>,
}

#[derive(Default)]
pub(super) struct InboxScanner {
    /// The key is the sandbox's folder.
    logs: HashMap<PathBuf, FollowedLog>,
    commits: Option<(Instant, InboxScan)>,
}

/// This follows one sandbox's audit log. Asking a proxy starts a process in its container, so a
/// proxy is asked only if its log shows that it may hold a connection.
struct FollowedLog {
    reader: AuditReader,
    may_hold: bool,
}

impl BackgroundScanner {
    pub(super) async fn start() -> BackgroundScanner {
        let mut scanner = InboxScanner::default();
        let latest = watch::Sender::new(scanner.scan().await.into());
        let background = BackgroundScanner { latest, wanted: Arc::default() };
        let BackgroundScanner { latest, wanted } = background.clone();
        tokio::spawn(async move {
            loop {
                wanted.notified().await;
                latest.send_replace(scanner.scan().await.into());
                sleep(PAUSE).await;
            }
        });
        background
    }

    pub(super) fn latest(&self) -> Arc<InboxScan> {
        self.wanted.notify_one();
        self.latest.borrow().clone()
    }

    /// Takes an answered connection off the page without waiting for the next scan.
    pub(super) fn forget(&self, id: &str) {
        self.latest.send_modify(|scan| Arc::make_mut(scan).held.retain(|held| held.id != id));
    }
}

impl InboxScanner {
    pub(super) async fn scan(&mut self) -> InboxScan {
        let projects = match Project::known() {
            Ok(projects) => projects,
            Err(error) => {
                return InboxScan { warnings: vec![format!("{error:#}")], ..InboxScan::default() };
            }
        };
        self.commits.take_if(|(seen, _)| seen.elapsed() > COMMITS_PAUSE);
        let scan_commits = || (Instant::now(), block_in_place(|| commits(&projects)));
        let mut scan = self.commits.get_or_insert_with(scan_commits).1.clone();
        projects.iter().for_each(|project| add_sessions(project, &mut scan));
        let running = timeout(ENGINE_DEADLINE, running(&projects)).await;
        match running.context("the engine does not answer").flatten() {
            Ok(running) => self.add_held(&running, &mut scan).await,
            Err(error) => scan.warnings.push(format!("Held connections cannot be seen: {error:#}")),
        }
        scan.held.sort_by_key(|held| held.item.since);
        scan
    }

    /// Adds the held connections. The proxies are asked at the same time, so that one that hangs
    /// does not hide the connections of the others.
    async fn add_held(&mut self, running: &[(&Project, Live)], scan: &mut InboxScan) {
        let mut earlier = std::mem::take(&mut self.logs);
        let asked = running.iter().map(|(_, live)| {
            let new = || FollowedLog {
                reader: AuditReader::open(&live.folder.audit_path()),
                may_hold: false,
            };
            let mut followed = earlier.remove(live.folder.path()).unwrap_or_else(new);
            async move { (timeout(PROXY_DEADLINE, followed.held(live)).await, followed) }
        });
        for ((project, live), (held, followed)) in running.iter().zip(join_all(asked).await) {
            self.logs.insert(live.folder.path().to_owned(), followed);
            let silent = || format!("the proxy of sandbox {} does not answer", live.folder.id());
            match held.with_context(silent).flatten() {
                Ok(items) => {
                    let branch = live.labels.get(BRANCH_LABEL);
                    scan.held.extend(
                        items.into_iter().map(|item| ProjectItem::of(project, branch, item)),
                    );
                }
                Err(error) => scan.warnings.push(format!("{error:#}")),
            }
        }
    }
}

async fn running(projects: &[Project]) -> Result<Vec<(&Project, Live)>> {
    if projects.is_empty() {
        return Ok(Vec::new());
    }
    let engine = engine::chosen();
    let busy = engine.busy_projects().await?;
    let mut running = Vec::new();
    for project in projects.iter().filter(|project| busy.contains(project.key())) {
        running.extend(
            ringwall_sandbox::running(&*engine, project)
                .await?
                .into_iter()
                .map(|live| (project, live)),
        );
    }
    Ok(running)
}

impl FollowedLog {
    async fn held(&mut self, live: &Live) -> Result<Vec<InboxItem>> {
        block_in_place(|| {
            // A proxy records that it holds a connection before it does so.
            while let Some(record) = self.reader.next_record()? {
                self.may_hold |= record.kind() == Kind::Approval;
            }
            anyhow::Ok(())
        })?;
        let items = if self.may_hold { inbox::held_by(live).await? } else { Vec::new() };
        self.may_hold = !items.is_empty();
        Ok(items)
    }
}

fn add_sessions(project: &Project, scan: &mut InboxScan) {
    let (name, root) = name_and_root(project);
    let listed = |session| WaitingSession { project: name.clone(), root: root.clone(), session };
    match SessionFolder::all(project) {
        Ok(all) => scan
            .sessions
            .extend(all.into_iter().filter(|session| session.state == Phase::Waiting).map(listed)),
        Err(error) => scan.warnings.push(format!("{root}: {error:#}")),
    }
}

fn name_and_root(project: &Project) -> (String, String) {
    let root = project.root();
    (root.file_name().unwrap_or_default().to_string_lossy().into(), root.to_string_lossy().into())
}

fn commits(projects: &[Project]) -> InboxScan {
    let mut scan = InboxScan::default();
    for project in projects {
        match inbox::parked_commits(project) {
            Ok(items) => scan
                .commits
                .extend(items.into_iter().map(|item| ProjectItem::of(project, None, item))),
            Err(error) => scan.warnings.push(format!("{}: {error:#}", project.root().display())),
        }
    }
    scan
}

impl ProjectItem {
    fn of(project: &Project, branch: Option<&String>, item: InboxItem) -> ProjectItem {
        let (name, root) = name_and_root(project);
        ProjectItem {
            id: format!("{}/{}", project.key(), item.id),
            project: name,
            root,
            branch: branch.cloned(),
            item,
        }
    }
}
