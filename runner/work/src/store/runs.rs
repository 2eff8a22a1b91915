//! This module lists runs, and finds them by name.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::project::Project;
use rusqlite::{Row, ToSql, params};
use serde::Serialize;

use super::{RunId, Stop, Store};
use crate::unit::UnitId;

/// This query finds the runs on a branch, and the runs of units with a given number or name. Each
/// of its three parts has an index.
pub(super) const NAMED: &str = "SELECT * FROM runs WHERE project = ?1 AND branch = ?2
    UNION ALL SELECT * FROM runs WHERE project = ?1 AND CAST(unit AS INTEGER) = ?3
    UNION ALL SELECT * FROM runs WHERE project = ?1 AND substr(unit, instr(unit, '-') + 1) = ?4";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    clap::ValueEnum,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunState {
    Queued,
    Running,
    Waiting,
    Done,
    Parked,
    Blocked,
    Failed,
    Paused,
    Interrupted,
    Cancelled,
}

/// A summary holds what a listing shows about one run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunSummary {
    pub id: RunId,
    /// This is the project's top folder.
    pub root: PathBuf,
    pub command: String,
    pub unit: Option<String>,
    pub variant: Option<String>,
    pub title: String,
    pub branch: String,
    pub state: RunState,
    pub cause: Option<String>,
    pub reason: Option<String>,
    /// This is the latest stage that started.
    pub stage: Option<String>,
    pub round: u32,
    /// This is the sum of the costs that harnesses reported, in US dollars.
    pub cost: Option<f64>,
    /// This counts the starts of a harness that reported no cost.
    pub unpriced: u32,
    /// This counts the flagged choices that nobody has read.
    pub unread: u32,
    pub started: Timestamp,
    pub updated: Timestamp,
}

/// A filter selects the runs to list. The default selects every run of every project.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunFilter<'a> {
    /// This selects the runs of the project with this key.
    pub project: Option<&'a str>,
    pub branch: Option<&'a str>,
    /// This selects the runs that are parked or have unread choices.
    pub for_a_person: bool,
    /// This selects the runs that have unread choices.
    pub unread: bool,
    /// This selects the runs in one of these states. An empty list selects every state.
    pub states: &'a [RunState],
    /// This selects the runs that nobody has dismissed and no later run has replaced. A later run
    /// replaces an earlier one of the same command on the same branch, but only a new `work`
    /// replaces a parked run.
    pub standing: bool,
    pub before: Option<RunId>,
    /// This selects the runs that have changed since this time.
    pub since: Option<Timestamp>,
    pub limit: Option<u32>,
}

impl<'a> RunFilter<'a> {
    /// Selects the runs on one branch of the project with the key `project`.
    pub fn on_branch(project: &'a str, branch: &'a str) -> Self {
        RunFilter { project: Some(project), branch: Some(branch), ..RunFilter::default() }
    }
}

impl Store {
    /// Lists the runs that `filter` selects, newest first.
    pub fn runs(&self, filter: &RunFilter) -> Result<Vec<RunSummary>> {
        let mut clause = String::from("1");
        let mut values: Vec<&dyn ToSql> = Vec::new();
        for (column, value) in [("project", &filter.project), ("branch", &filter.branch)] {
            if value.is_some() {
                clause.push_str(&format!(" AND {column} = ?"));
                values.push(value);
            }
        }
        if filter.for_a_person {
            clause.push_str(
                " AND id IN (SELECT id FROM runs WHERE state = 'parked'
                             UNION SELECT id FROM runs WHERE unread > 0)",
            );
        }
        if filter.unread {
            clause.push_str(" AND unread > 0");
        }
        if !filter.states.is_empty() {
            // A run whose runner was killed is still stored with a live state.
            let killed =
                RunState::LIVE.iter().filter(|_| filter.states.contains(&RunState::Interrupted));
            let names: Vec<_> =
                filter.states.iter().chain(killed).map(|state| state.name()).collect();
            clause.push_str(&format!(" AND state IN ('{}')", names.join("', '")));
        }
        if filter.standing {
            clause.push_str(
                " AND NOT dismissed AND NOT EXISTS (SELECT 1 FROM runs later WHERE
                    (later.project, later.branch) = (runs.project, runs.branch) AND later.id > runs.id
                    AND later.command = runs.command AND (runs.command = 'work' OR runs.state <> 'parked'))",
            );
        }
        if let Some(RunId(before)) = &filter.before {
            clause.push_str(" AND id < ?");
            values.push(before);
        }
        let since = filter.since.map(Timestamp::as_millisecond);
        if since.is_some() {
            clause.push_str(" AND updated >= ?");
            values.push(&since);
        }
        let sql = format!("SELECT * FROM runs WHERE {clause} ORDER BY id DESC");
        let is_wanted =
            |run: &RunSummary| filter.states.is_empty() || filter.states.contains(&run.state);
        self.database.read(|connection| {
            let mut statement = connection.prepare_cached(&sql)?;
            let runs = statement.query_and_then(&*values, |row| self.summary(row))?;
            let runs = runs.filter(|run| run.as_ref().map_or(true, is_wanted));
            runs.take(filter.limit.map_or(usize::MAX, |limit| limit as usize)).collect()
        })
    }

    pub fn run(&self, run: RunId) -> Result<Option<RunSummary>> {
        let sql = "SELECT * FROM runs WHERE id = ?1";
        Ok(self.database.select(sql, [run.0], |row| self.summary(row))?.pop())
    }

    /// Returns a project's latest run whose branch or unit `query` names.
    pub fn latest_named(&self, project: &str, query: &str) -> Result<Option<RunSummary>> {
        let (number, name) = UnitId::search_keys(query);
        let runs = self
            .database
            .select(NAMED, params![project, query, number, name], |row| self.summary(row))?;
        Ok(runs.into_iter().filter(|run| run.answers_to(query)).max_by_key(|run| run.id))
    }

    /// Returns the later run of the same command on the same branch that replaced `run`, if there
    /// is one.
    pub fn replacement(&self, run: RunId) -> Result<Option<RunId>> {
        let sql = "SELECT max(later.id) FROM runs JOIN runs later USING (project, branch, command)
            WHERE runs.id = ?1 AND later.id > ?1";
        let later = self.database.select(sql, [run.0], |row| Ok(row.get::<_, Option<i64>>(0)?))?;
        Ok(later.into_iter().flatten().next().map(RunId))
    }

    /// Assigns a project's runs to the project that it became when its folder moved.
    pub fn move_runs(&self, old: &Project, new: &Project) -> Result<()> {
        let sql = "UPDATE runs SET project = ?1, root = ?2 WHERE project = ?3";
        self.database
            .connection()
            .execute(sql, [new.key(), &new.root().to_string_lossy(), old.key()])?;
        Ok(())
    }

    pub(super) fn summary(&self, row: &Row) -> Result<RunSummary> {
        let mut run = stored(row)?;
        // A runner that was killed could not record that it stopped.
        if run.state.is_live() && !self.is_locked(run.id) {
            run.state = RunState::Interrupted;
        }
        Ok(run)
    }
}

fn stored(row: &Row) -> Result<RunSummary> {
    Ok(RunSummary {
        id: RunId(row.get("id")?),
        root: row.get::<_, String>("root")?.into(),
        command: row.get("command")?,
        unit: row.get("unit")?,
        variant: row.get("variant")?,
        title: row.get("title")?,
        branch: row.get("branch")?,
        state: row.get_ref("state")?.as_str()?.parse()?,
        cause: row.get("cause")?,
        reason: row.get("reason")?,
        stage: row.get("stage")?,
        round: row.get("round")?,
        cost: row.get("cost")?,
        unpriced: row.get("unpriced")?,
        unread: row.get("unread")?,
        started: Timestamp::from_millisecond(row.get("started")?)?,
        updated: Timestamp::from_millisecond(row.get("updated")?)?,
    })
}

impl RunSummary {
    /// Returns the name of the folder of the run's project.
    pub fn project(&self) -> std::borrow::Cow<'_, str> {
        self.root.file_name().unwrap_or_default().to_string_lossy()
    }

    /// Returns whether `query` names the run's branch or its unit.
    pub fn answers_to(&self, query: &str) -> bool {
        let unit = self.unit.as_deref().and_then(|name| name.parse::<UnitId>().ok());
        self.branch == query || unit.is_some_and(|id| id.answers_to(query))
    }
}

impl RunState {
    pub const LIVE: [RunState; 3] = [RunState::Queued, RunState::Running, RunState::Waiting];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns whether a run in this state has a runner.
    pub fn is_live(self) -> bool {
        Self::LIVE.contains(&self)
    }
}

impl From<&Stop> for RunState {
    fn from(stop: &Stop) -> RunState {
        match stop {
            Stop::Done => RunState::Done,
            Stop::Parked { .. } => RunState::Parked,
            Stop::Blocked { .. } => RunState::Blocked,
            Stop::Failed { .. } => RunState::Failed,
            Stop::Paused => RunState::Paused,
            Stop::Interrupted => RunState::Interrupted,
            Stop::Cancelled => RunState::Cancelled,
        }
    }
}
