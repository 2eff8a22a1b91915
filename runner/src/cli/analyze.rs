//! This module implements `ringwall analyze`.

use std::time::Duration;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_base::text::{Table, escape};
use ringwall_base::ui;
use ringwall_work::pipeline;
use ringwall_work::store::Store;
use ringwall_work::store::analysis::{RoleModel, Span};
use serde_json::json;

use super::span::SpanFlags;
use crate::terminal;

/// Sum up past runs: why they fail, what they cost, and which models do best
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall analyze failures --since 7d
  ringwall analyze costs --all-projects
  ringwall analyze agents --json")]
pub(super) struct Args {
    /// What to sum up
    #[arg(ignore_case = true)]
    topic: Topic,
    #[command(flatten)]
    span_flags: SpanFlags,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Topic {
    /// Failures by cause, with advice, and the gates that fail most
    Failures,
    /// Cost, tokens and time by role and model
    Costs,
    /// Each role's models, by success and rounds
    Agents,
}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let store = Store::open()?;
        let show = match self.topic {
            Topic::Failures => failures,
            Topic::Costs => costs,
            Topic::Agents => agents,
        };
        show(&store, self.span_flags.span(&project), self.json).map(|()| Exit::SUCCESS)
    }
}

fn failures(store: &Store, span: Span, as_json: bool) -> Result<()> {
    let causes = store.analysis().failures(span)?;
    let gates = store.analysis().failing_gates(span)?;
    if as_json {
        return terminal::print_json(&json!({ "causes": causes, "gates": gates }));
    }
    if causes.is_empty() {
        ui::note("No run has failed.");
    }
    for group in &causes {
        let latest = &group.latest;
        terminal::print(format_args!(
            "{}: {} in {}, of which {} later finished\n  latest: {}, {}{}: {}\n  advice: {}\n",
            <&str>::from(group.cause),
            counted(group.count, "failure"),
            counted(group.runs, "run"),
            group.recovered,
            latest.run,
            latest.time.strftime("%F %RZ"),
            latest
                .stage
                .as_ref()
                .map(|stage| format!(", at {}", escape(stage)))
                .unwrap_or_default(),
            escape(latest.reason.lines().next().unwrap_or_default()),
            group.advice,
        ))?;
    }
    let mut table = Table::new(["GATE", "RAN", "FAILED", "IN RUNS"]);
    gates.iter().for_each(|gate| table.row([&gate.name, &gate.ran, &gate.failed, &gate.runs]));
    if gates.is_empty() { Ok(()) } else { terminal::print(table) }
}

fn costs(store: &Store, span: Span, as_json: bool) -> Result<()> {
    let rows = store.analysis().spending(span)?;
    let cost = rows.iter().filter_map(|row| row.cost).reduce(|sum, cost| sum + cost);
    let unpriced: u32 = rows.iter().map(|row| row.unpriced_steps).sum();
    if as_json {
        return terminal::print_json(
            &json!({ "cost": cost, "unpriced_steps": unpriced, "agents": rows }),
        );
    }
    if rows.is_empty() {
        ui::note("No agent has run.");
        return Ok(());
    }
    let mut table = Table::new([
        "ROLE",
        "HARNESS",
        "MODEL",
        "STEPS",
        "COST",
        "TOKENS IN",
        "TOKENS OUT",
        "TIME",
    ]);
    for row in &rows {
        let tokens =
            |count: Option<i64>| count.map_or("unknown".to_owned(), |count| count.to_string());
        table.row([
            &row.agent.role,
            &row.agent.harness,
            &model(&row.agent),
            &row.steps,
            &pipeline::cost(row.cost, row.unpriced_steps),
            &tokens(row.input_tokens),
            &tokens(row.output_tokens),
            &time(row.seconds),
        ]);
    }
    let unknown =
        (unpriced > 0).then(|| format!(" {} reported no cost.", counted(unpriced, "step")));
    let total = pipeline::cost(cost, unpriced);
    terminal::print(format_args!("{table}\n\nIn all: {total}.{}", unknown.unwrap_or_default()))
}

fn agents(store: &Store, span: Span, as_json: bool) -> Result<()> {
    let rows = store.analysis().performance(span, None)?;
    if as_json {
        return terminal::print_json(&json!({ "agents": rows }));
    }
    if rows.is_empty() {
        ui::note("No unit has been through `ringwall work`.");
        return Ok(());
    }
    let mut table = Table::new([
        "ROLE", "HARNESS", "MODEL", "RUNS", "SUCCESS", "ROUNDS", "FAULTS", "TIME/RUN", "COST/RUN",
    ]);
    for row in &rows {
        let success = row.success.map(|share| {
            format!("{:.0}% ({} of {})", share * 100.0, row.done, row.done + row.failed)
        });
        table.row([
            &row.agent.role,
            &row.agent.harness,
            &model(&row.agent),
            &row.runs,
            &success.as_deref().unwrap_or("-"),
            &row.rounds.map_or("-".to_owned(), |rounds| format!("{rounds:.1}")),
            &row.faults,
            &time(row.seconds_per_run),
            &pipeline::cost(row.cost_per_run, row.cost_per_run.is_none().into()),
        ]);
    }
    terminal::print(table)
}

fn model(agent: &RoleModel) -> &str {
    agent.model.as_deref().unwrap_or("(its default)")
}

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn time(seconds: f64) -> String {
    humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string()
}
