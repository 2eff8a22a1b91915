//! This module lists runs with the sums of their steps, for `ringwall export`.

use anyhow::Result;
use serde::Serialize;

use super::analysis::{Span, UNPRICED, within};
use super::{RunSummary, Store};

/// This is a run with the totals of what its agents used.
#[derive(Clone, Debug, Serialize)]
pub struct RunTotals {
    #[serde(flatten)]
    pub run: RunSummary,
    /// This counts the steps whose cost is unknown, or known only in part.
    pub unpriced_steps: u32,
    pub input_tokens: Option<i64>,
    pub output_tokens: Option<i64>,
    pub agent_seconds: f64,
    /// Each agent is written `HARNESS/MODEL`, or `HARNESS` if no model was named.
    pub agents: Vec<String>,
}

impl Store {
    /// Lists the runs in `span` with their totals, oldest first.
    pub fn totals(&self, span: Span) -> Result<Vec<RunTotals>> {
        let sql = format!(
            "SELECT runs.*, count(run) FILTER (WHERE {UNPRICED}) AS unpriced_steps,
                sum(input_tokens) AS input, sum(output_tokens) AS output, total(seconds) AS seconds,
                json_group_array(DISTINCT concat_ws('/', harness, model)) FILTER (WHERE run) AS agents
             FROM runs LEFT JOIN steps ON id = run AND harness IS NOT NULL
             WHERE {} GROUP BY id ORDER BY id",
            within("runs.started")
        );
        self.database.select(&sql, span.values(), |row| {
            Ok(RunTotals {
                run: self.summary(row)?,
                unpriced_steps: row.get("unpriced_steps")?,
                input_tokens: row.get("input")?,
                output_tokens: row.get("output")?,
                agent_seconds: row.get("seconds")?,
                agents: serde_json::from_str(row.get_ref("agents")?.as_str()?)?,
            })
        })
    }
}
