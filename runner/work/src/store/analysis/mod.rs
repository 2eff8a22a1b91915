//! This module computes sums over many runs. It reads the tables that are derived from the events,
//! and never the events themselves.
//!
//! A sum of costs holds only what harnesses reported, and comes with a count of what they did not
//! report.

#[cfg(test)]
mod tests;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::database::Database;
use super::{Cause, RunId};

/// An analysis gives access to the sums, and to nothing else in the event log.
#[derive(Clone, Copy)]
pub struct Analysis<'a> {
    database: &'a Database,
}

/// A span selects the part of the event log to sum. The default is all of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span<'a> {
    /// If this is set, only the project with this key is counted.
    pub project: Option<&'a str>,
    pub since: Option<Timestamp>,
}

/// A group sums up all the failures that have one cause.
#[derive(Clone, Debug, Serialize)]
pub struct FailureGroup {
    pub cause: Cause,
    pub count: u32,
    pub runs: u32,
    /// This counts the runs in the group that were resumed and are now done.
    pub recovered: u32,
    pub advice: String,
    pub latest: LatestFailure,
}

#[derive(Clone, Debug, Serialize)]
pub struct LatestFailure {
    pub run: RunId,
    pub time: Timestamp,
    pub stage: Option<String>,
    pub reason: String,
}

/// This says how often one gate refused work.
#[derive(Clone, Debug, Serialize)]
pub struct FailingGate {
    pub name: String,
    pub ran: u32,
    pub failed: u32,
    /// This counts the runs in which the gate failed.
    pub runs: u32,
}

/// This names one model of one harness in one role.
#[derive(Clone, Debug, Serialize)]
pub struct RoleModel {
    pub role: String,
    pub harness: String,
    /// The model is absent if neither the policy nor the harness named one.
    pub model: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Spending {
    #[serde(flatten)]
    pub agent: RoleModel,
    pub steps: u32,
    /// The cost is in US dollars. It is absent if no step reported one.
    pub cost: Option<f64>,
    /// This counts the steps whose cost is unknown, or known only in part.
    pub unpriced_steps: u32,
    pub input_tokens: Option<i64>,
    pub output_tokens: Option<i64>,
    pub seconds: f64,
}

/// This says how the whole pipeline fared with one model in one role.
#[derive(Clone, Debug, Serialize)]
pub struct Performance {
    #[serde(flatten)]
    pub agent: RoleModel,
    pub runs: u32,
    pub done: u32,
    pub failed: u32,
    /// This is the fraction of runs that are done, among those that are done or failed.
    pub success: Option<f64>,
    /// This is the mean number of rounds in the runs that are done.
    pub rounds: Option<f64>,
    /// This counts the role's own steps that failed.
    pub faults: u32,
    /// This is the mean time that the role's steps took in a run.
    pub seconds_per_run: f64,
    /// This is the mean cost of the role's steps in a run, over the runs in which all of that cost
    /// is known.
    pub cost_per_run: Option<f64>,
}

/// This sums up the runs that started on one day, in UTC.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Day {
    pub start: Timestamp,
    pub runs: u32,
    pub done: u32,
    pub failed: u32,
    /// This is the total number of rounds in the runs that are done.
    pub rounds: u32,
    pub cost: Option<f64>,
    /// This counts the runs in which some harness reported no cost.
    pub unpriced: u32,
}

/// This SQL condition is true if a step's cost is unknown. A step that was killed reported nothing
/// at all.
pub(super) const UNPRICED: &str = "(steps.cost IS NULL OR steps.unpriced > 0)";

impl Span<'_> {
    /// Returns the values of `?1` and `?2` for a query that uses [`within`].
    pub(super) fn values(&self) -> (Option<&str>, i64) {
        (self.project, self.since.map_or(i64::MIN, Timestamp::as_millisecond))
    }
}

pub(super) fn within(time: &str) -> String {
    format!("(?1 IS NULL OR runs.project = ?1) AND {time} >= ?2")
}

impl<'a> Analysis<'a> {
    pub(super) fn of(database: &'a Database) -> Self {
        Analysis { database }
    }

    /// Groups the failures by cause, with the commonest cause first.
    pub fn failures(&self, span: Span) -> Result<Vec<FailureGroup>> {
        // In a query with a single `max`, SQLite takes the plain columns from the row that has the
        // maximum.
        let sql = format!(
            "SELECT failures.*, max(failures.rowid), count(*) AS count, count(DISTINCT run) AS runs,
                count(DISTINCT run) FILTER (WHERE state = 'done') AS recovered
             FROM failures JOIN runs ON id = run WHERE {}
             GROUP BY failures.cause ORDER BY count DESC, failures.cause",
            within("time")
        );
        self.database.select(&sql, span.values(), |row| {
            let cause = row.get_ref("cause")?.as_str()?.parse().unwrap_or(Cause::Other);
            Ok(FailureGroup {
                cause,
                count: row.get("count")?,
                runs: row.get("runs")?,
                recovered: row.get("recovered")?,
                advice: RunId(row.get("run")?).advice(cause),
                latest: LatestFailure {
                    run: RunId(row.get("run")?),
                    time: Timestamp::from_millisecond(row.get("time")?)?,
                    stage: row.get("stage")?,
                    reason: row.get("reason")?,
                },
            })
        })
    }

    /// Lists the gates that have failed, starting with the one that failed most often.
    pub fn failing_gates(&self, span: Span) -> Result<Vec<FailingGate>> {
        let sql = format!(
            "SELECT name, count(*), sum(NOT passed) AS failed, count(DISTINCT run) FILTER (WHERE NOT passed)
             FROM gates JOIN runs ON id = run WHERE {}
             GROUP BY name HAVING failed > 0 ORDER BY failed DESC, name",
            within("time")
        );
        self.database.select(&sql, span.values(), |row| {
            let (name, ran, failed, runs) = row.try_into()?;
            Ok(FailingGate { name, ran, failed, runs })
        })
    }

    /// Sums up what each model spent in each role. The most expensive comes first, and those with
    /// no known cost come last.
    pub fn spending(&self, span: Span) -> Result<Vec<Spending>> {
        let sql = format!(
            "SELECT role, harness, model, count(*), sum(steps.cost) AS dollars, sum({UNPRICED}),
                sum(input_tokens), sum(output_tokens), total(seconds)
             FROM runs CROSS JOIN steps ON id = run WHERE harness IS NOT NULL AND {} AND updated >= ?2
             GROUP BY role, harness, model ORDER BY dollars DESC, role, harness, model",
            within("steps.started")
        );
        self.database.select(&sql, span.values(), |row| {
            Ok(Spending {
                agent: role_model(row)?,
                steps: row.get(3)?,
                cost: row.get(4)?,
                unpriced_steps: row.get(5)?,
                input_tokens: row.get(6)?,
                output_tokens: row.get(7)?,
                seconds: row.get(8)?,
            })
        })
    }

    /// Compares the models of each role, sorted by role and then best first. Only runs of the whole
    /// pipeline count, so that like is compared with like.
    pub fn performance(&self, span: Span, role: Option<&str>) -> Result<Vec<Performance>> {
        let sql = format!(
            "SELECT role, harness, model, count(*), sum(state = 'done'), sum(state = 'failed'),
                avg(state = 'done') FILTER (WHERE state IN ('done', 'failed')) AS success,
                avg(round) FILTER (WHERE state = 'done') AS rounds,
                sum(faults), avg(seconds), avg(dollars) FILTER (WHERE NOT is_unpriced)
             FROM (
                SELECT role, harness, model, state, runs.round, sum(verdict IS 'failed') AS faults,
                    total(seconds) AS seconds, sum(steps.cost) AS dollars, sum({UNPRICED}) > 0 AS is_unpriced
                FROM runs CROSS JOIN steps ON id = run
                WHERE command = 'work' AND harness IS NOT NULL AND (?3 IS NULL OR role = ?3) AND {}
                GROUP BY id, role, harness, model
             )
             GROUP BY role, harness, model ORDER BY role, success DESC, rounds, harness, model",
            within("runs.started")
        );
        let (project, since) = span.values();
        self.database.select(&sql, (project, since, role), |row| {
            Ok(Performance {
                agent: role_model(row)?,
                runs: row.get(3)?,
                done: row.get(4)?,
                failed: row.get(5)?,
                success: row.get(6)?,
                rounds: row.get(7)?,
                faults: row.get(8)?,
                seconds_per_run: row.get(9)?,
                cost_per_run: row.get(10)?,
            })
        })
    }

    /// Sums up each day on which a run started, oldest first.
    pub fn days(&self, span: Span) -> Result<Vec<Day>> {
        let sql = format!(
            "SELECT started / 86400000 * 86400 AS day, count(*), sum(state = 'done'),
                sum(state = 'failed'), sum(round * (state = 'done')), sum(cost), sum(unpriced > 0)
             FROM runs WHERE {} GROUP BY day ORDER BY day",
            within("started")
        );
        self.database.select(&sql, span.values(), |row| {
            let (day, runs, done, failed, rounds, cost, unpriced) = row.try_into()?;
            Ok(Day {
                start: Timestamp::from_second(day)?,
                runs,
                done,
                failed,
                rounds,
                cost,
                unpriced,
            })
        })
    }
}

fn role_model(row: &rusqlite::Row) -> Result<RoleModel> {
    Ok(RoleModel { role: row.get(0)?, harness: row.get(1)?, model: row.get(2)? })
}
