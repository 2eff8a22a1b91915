//! Sums over many runs. They read the tallies, and never the events.
//!
//! A sum of costs holds only what harnesses reported, and comes with a count of what they did not.

#[cfg(test)]
mod tests;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::{Cause, RunId, Store};

/// Which part of the log to sum. The default is all of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span<'a> {
    /// A project's key.
    pub project: Option<&'a str>,
    pub since: Option<Timestamp>,
}

/// All failures with one cause.
#[derive(Clone, Debug, Serialize)]
pub struct FailureGroup {
    pub cause: Cause,
    pub count: u32,
    pub runs: u32,
    /// How many of those runs were taken up again, and are now done.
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

/// How often one gate refused work.
#[derive(Clone, Debug, Serialize)]
pub struct FailingGate {
    pub name: String,
    pub ran: u32,
    pub failed: u32,
    /// The runs in which it failed.
    pub runs: u32,
}

/// One model in one role.
#[derive(Clone, Debug, Serialize)]
pub struct RoleModel {
    pub role: String,
    pub harness: String,
    /// Absent if neither the policy nor the harness named one.
    pub model: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Spending {
    #[serde(flatten)]
    pub agent: RoleModel,
    pub steps: u32,
    /// US dollars. Absent if no step reported any.
    pub cost: Option<f64>,
    /// The steps whose cost is unknown, or known only in part.
    pub unpriced_steps: u32,
    pub input_tokens: Option<i64>,
    pub output_tokens: Option<i64>,
    pub seconds: f64,
}

/// How the whole pipeline fared with one agent in it.
#[derive(Clone, Debug, Serialize)]
pub struct Performance {
    #[serde(flatten)]
    pub agent: RoleModel,
    pub runs: u32,
    pub done: u32,
    pub failed: u32,
    /// The share that is done, of the runs that are done or failed.
    pub success: Option<f64>,
    /// The mean over the runs that are done.
    pub rounds: Option<f64>,
    /// Its own steps that failed.
    pub faults: u32,
    /// The mean of its own steps' time in a run.
    pub seconds_per_run: f64,
    /// The same for their cost, over the runs in which all of it is known.
    pub cost_per_run: Option<f64>,
}

/// The runs that started on one day, by UTC.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Day {
    pub start: Timestamp,
    pub runs: u32,
    pub done: u32,
    pub failed: u32,
    /// The sum over those that are done.
    pub rounds: u32,
    pub cost: Option<f64>,
    /// Those in which some harness reported no cost.
    pub unpriced: u32,
}

/// Whether a step's cost is unknown. One that was killed reported nothing at all.
pub(super) const UNPRICED: &str = "(steps.cost IS NULL OR steps.unpriced > 0)";

impl Span<'_> {
    /// What `?1` and `?2` stand for in a query with [`within`].
    pub(super) fn values(&self) -> (Option<&str>, i64) {
        (self.project, self.since.map_or(i64::MIN, Timestamp::as_millisecond))
    }
}

pub(super) fn within(time: &str) -> String {
    format!("(?1 IS NULL OR runs.project = ?1) AND {time} >= ?2")
}

impl Store {
    /// The commonest cause first.
    pub fn failures(&self, span: Span) -> Result<Vec<FailureGroup>> {
        // Beside a single `max`, SQLite takes plain columns from the row that has it.
        let sql = format!(
            "SELECT failures.*, max(failures.rowid), count(*) AS count, count(DISTINCT run) AS runs,
                count(DISTINCT run) FILTER (WHERE state = 'done') AS recovered
             FROM failures JOIN runs ON id = run WHERE {}
             GROUP BY failures.cause ORDER BY count DESC, failures.cause",
            within("time")
        );
        self.select(&sql, span.values(), |row| {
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

    /// The gates that have failed, the worst first.
    pub fn failing_gates(&self, span: Span) -> Result<Vec<FailingGate>> {
        let sql = format!(
            "SELECT name, count(*), sum(NOT passed) AS failed, count(DISTINCT run) FILTER (WHERE NOT passed)
             FROM gates JOIN runs ON id = run WHERE {}
             GROUP BY name HAVING failed > 0 ORDER BY failed DESC, name",
            within("time")
        );
        self.select(&sql, span.values(), |row| {
            let (name, ran, failed, runs) = row.try_into()?;
            Ok(FailingGate { name, ran, failed, runs })
        })
    }

    /// The dearest first, and those with no known cost last.
    pub fn spending(&self, span: Span) -> Result<Vec<Spending>> {
        let sql = format!(
            "SELECT role, harness, model, count(*), sum(steps.cost) AS dollars, sum({UNPRICED}),
                sum(input_tokens), sum(output_tokens), total(seconds)
             FROM runs CROSS JOIN steps ON id = run WHERE harness IS NOT NULL AND {} AND updated >= ?2
             GROUP BY role, harness, model ORDER BY dollars DESC, role, harness, model",
            within("steps.started")
        );
        self.select(&sql, span.values(), |row| {
            Ok(Spending {
                agent: agent(row)?,
                steps: row.get(3)?,
                cost: row.get(4)?,
                unpriced_steps: row.get(5)?,
                input_tokens: row.get(6)?,
                output_tokens: row.get(7)?,
                seconds: row.get(8)?,
            })
        })
    }

    /// By role, and then the best first. Only runs of the whole pipeline compare like with like.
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
        self.select(&sql, (project, since, role), |row| {
            Ok(Performance {
                agent: agent(row)?,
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

    /// The days on which a run started, in order.
    pub fn days(&self, span: Span) -> Result<Vec<Day>> {
        let sql = format!(
            "SELECT started / 86400000 * 86400 AS day, count(*), sum(state = 'done'),
                sum(state = 'failed'), sum(round * (state = 'done')), sum(cost), sum(unpriced > 0)
             FROM runs WHERE {} GROUP BY day ORDER BY day",
            within("started")
        );
        self.select(&sql, span.values(), |row| {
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

fn agent(row: &rusqlite::Row) -> Result<RoleModel> {
    Ok(RoleModel { role: row.get(0)?, harness: row.get(1)?, model: row.get(2)? })
}
