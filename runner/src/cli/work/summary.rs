//! This module prints how the runs of a batch ended, and chooses the exit code.

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::text::Table;
use ringwall_base::ui;
use ringwall_work::pipeline::{self, Progress, Receipt};
use ringwall_work::store::{Standing, Stop, Store};

use crate::terminal;

/// A batch exits with the first of these codes that any of its runs has. A failure outranks a
/// question, and the engine's failure outranks the work's.
const EXIT_PRECEDENCE: [Exit; 4] = [Exit::SYSTEM, Exit::NO, Exit::DECIDE, Exit::SUCCESS];

pub(super) fn show(store: &Store, mut runs: Vec<Progress>, json: bool) -> Result<Exit> {
    let unit = runs.first().and_then(|run| run.subject.unit.clone());
    let are_variants = unit.is_some()
        && runs.iter().all(|run| run.subject.variant.is_some() && run.subject.unit == unit);
    if are_variants {
        pipeline::rank(&mut runs);
    }
    let receipts = runs.iter().map(|run| Receipt::of(store, run)).collect::<Result<Vec<_>>>()?;
    if json {
        terminal::print_json(&receipts)?;
    } else if !receipts.is_empty() {
        terminal::print(table(&receipts))?;
    }
    let mut exits = runs.iter().flat_map(|run| &run.stop).map(Stop::exit);
    if are_variants && exits.next() == Some(Exit::SUCCESS) {
        ui::note(format_args!("Best first. The best attempt is {}.", runs[0].subject.branch));
        return Ok(Exit::SUCCESS);
    }
    let has = |exit: &Exit| runs.iter().flat_map(|run| &run.stop).any(|stop| stop.exit() == *exit);
    Ok(EXIT_PRECEDENCE.into_iter().find(has).unwrap_or(Exit::SUCCESS))
}

fn table(receipts: &[Receipt]) -> Table<8> {
    let mut table =
        Table::new(["RUN", "BRANCH", "STATE", "ROUND", "GATES", "FINDINGS", "COST", "DETAIL"]);
    for Receipt { run, steps, findings, pull_request, .. } in receipts {
        let gates =
            steps.iter().flat_map(|step| &step.report).rfind(|report| !report.gates.is_empty());
        let gates = gates.map_or("-".to_owned(), |report| {
            format!(
                "{}/{}",
                report.gates.iter().filter(|gate| gate.passed()).count(),
                report.gates.len()
            )
        });
        let counted = findings.iter().filter(|finding| finding.standing != Standing::Dropped);
        let findings = format!(
            "{}, {} blocking",
            counted.clone().count(),
            counted.filter(|finding| finding.blocks()).count()
        );
        let unread = (run.unread > 0)
            .then(|| format!("flagged choices in `ringwall inbox`: {}", run.unread));
        let detail =
            run.reason.as_ref().and_then(|reason| reason.lines().next()).or(unread.as_deref());
        let cost = pipeline::cost(run.cost, run.unpriced);
        table.row([
            &run.id,
            &run.branch,
            &run.state.name(),
            &run.round,
            &gates,
            &findings,
            &cost,
            &detail.or(*pull_request).unwrap_or(""),
        ]);
    }
    table
}
