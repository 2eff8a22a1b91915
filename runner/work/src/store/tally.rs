//! This module updates the tables that are derived from the events, each time that an event is
//! added.

use anyhow::Result;
use rusqlite::{ToSql, Transaction, params};

use super::{Event, RunId, RunState, StepStart, StepVerdict, Stop};
use crate::harness::{Activity, Usage};

pub(super) fn apply(transaction: &Transaction, run: RunId, now: i64, event: &Event) -> Result<()> {
    // In each statement, ?1 is the run and ?2 is the time. The event's own values follow.
    let execute = |sql: &str, values: &[&dyn ToSql]| -> Result<()> {
        let all = [params![run.0, now], values].concat();
        transaction.prepare_cached(sql)?.execute(&*all)?;
        Ok(())
    };
    let set = |columns: &str, values: &[&dyn ToSql]| {
        execute(&format!("UPDATE runs SET updated = ?2, {columns} WHERE id = ?1"), values)
    };
    let enter = |state: RunState, cause: Option<&str>, reason: Option<&str>| {
        set(
            "state = ?3, cause = ?4, reason = ?5, dismissed = 0",
            params![state.name(), cause, reason],
        )
    };
    let add_usage = |step: &u32, usage: &Usage| {
        // A harness may report any figure, and the sum must still fit in a column.
        let fit = |tokens: u64| u32::try_from(tokens).unwrap_or(u32::MAX);
        let input = usage.tokens.map(|used| fit(used.input.saturating_add(used.cached)));
        set("cost = coalesce(cost + ?3, cost, ?3)", params![usage.cost])?;
        execute(
            "UPDATE steps SET cost = coalesce(cost + ?4, cost, ?4),
                input_tokens = coalesce(input_tokens + ?5, input_tokens, ?5),
                output_tokens = coalesce(output_tokens + ?6, output_tokens, ?6)
             WHERE run = ?1 AND step = ?3",
            params![step, usage.cost, input, usage.tokens.map(|used| fit(used.output))],
        )
    };
    match event {
        Event::TakenUp { .. } | Event::Working => enter(RunState::Running, None, None),
        Event::Waiting { reason, .. } => enter(RunState::Waiting, None, Some(reason)),
        Event::Stopped { stop } => {
            let cause =
                if let Stop::Failed { cause, .. } = stop { Some(cause.into()) } else { None };
            if cause.is_some() {
                execute(
                    "INSERT INTO failures SELECT id, ?2, stage, ?3, ?4 FROM runs WHERE id = ?1",
                    params![cause, stop.reason()],
                )?;
            }
            enter(RunState::from(stop), cause, stop.reason())
        }
        Event::StepStarted(StepStart { step, stage, round, harness, model, .. }) => {
            execute(
                "INSERT INTO steps (run, started, step, stage, role, harness, model, round)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
                params![step, stage.name, stage.role, harness, model, round],
            )?;
            set("stage = ?3, round = ?4", params![stage.name, round])
        }
        // If the policy names no model, only the harness knows which one it chose.
        Event::Activity { step, activity: Activity::Session { model, .. } } => execute(
            "UPDATE steps SET model = coalesce(model, ?4) WHERE run = ?1 AND step = ?3",
            params![step, model],
        ),
        // The step counts as unpriced until its harness reports, in case the runner is killed
        // first.
        Event::SandboxStarted { step, setup: false, .. } => {
            execute(
                "UPDATE steps SET unpaid = 1, unpriced = unpriced + 1
                 WHERE run = ?1 AND step = ?3 AND harness IS NOT NULL",
                params![step],
            )?;
            set("unpriced = unpriced + ?3", params![transaction.changes() as i64])
        }
        Event::Paid { step, usage, seconds, .. } => {
            set(
                "unpriced = unpriced + (?3 IS NULL)
                    - (SELECT count(*) FROM steps WHERE run = ?1 AND step = ?4 AND unpaid)",
                params![usage.cost, step],
            )?;
            execute(
                "UPDATE steps SET unpriced = unpriced + (?4 IS NULL) - unpaid, unpaid = 0,
                    seconds = seconds + ?5
                 WHERE run = ?1 AND step = ?3",
                params![step, usage.cost, seconds],
            )?;
            add_usage(step, usage)
        }
        Event::SandboxEnded { step, unpaid, .. } if *unpaid != Usage::default() => {
            add_usage(step, unpaid)
        }
        Event::StepEnded { step, report } => {
            let cause: Option<&str> = match &report.verdict {
                StepVerdict::Failed { cause, .. } => Some(cause.into()),
                _ => None,
            };
            execute(
                "UPDATE steps SET ended = ?2, verdict = ?4, cause = ?5 WHERE run = ?1 AND step = ?3",
                params![step, <&str>::from(&report.verdict), cause],
            )?;
            for gate in &report.gates {
                execute(
                    "INSERT INTO gates SELECT run, ?2, ?4, ?5 FROM steps
                     WHERE run = ?1 AND step = ?3 AND stage <> 'baseline'",
                    params![step, gate.name, gate.passed()],
                )?;
            }
            let flagged = report.choices.iter().filter(|choice| choice.flagged).count();
            set("unread = unread + ?3", params![flagged as i64])
        }
        Event::ChoicesRead => set("unread = 0", &[]),
        Event::Dismissed => set("dismissed = 1", &[]),
        _ => Ok(()),
    }
}
