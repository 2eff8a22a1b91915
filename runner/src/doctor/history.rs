//! This module checks that the event log is whole, and repairs it.

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_base::ui;
use ringwall_base::version::Damaged;
use ringwall_work::pipeline::Progress;
use ringwall_work::store::{PINS, RunId, Store};

use super::DoctorCheck;

const ID: &str = "history";

pub(super) fn examine() -> DoctorCheck {
    match verify() {
        Ok(()) => DoctorCheck::pass(ID, "the event log is whole"),
        Err(error) => DoctorCheck::of_error(ID, &error, "make that file and its folder your own"),
    }
}

fn verify() -> Result<()> {
    if Store::exists()? { Store::open()?.verify() } else { Ok(()) }
}

pub(super) fn repair() -> Result<()> {
    if !verify().is_err_and(|error| error.is::<Damaged>()) {
        return Ok(());
    }
    let salvaged = Store::salvage(&Store::folder()?)?;
    ui::note(format_args!(
        "Made a new event log. Runs in it: {}. The damaged one is in {}.\n\
         A run that it lacks keeps its folder, its clones, and its commits under refs/ringwall/runs.",
        salvaged.runs.len(),
        salvaged.aside.display()
    ));
    let store = Store::open()?;
    for (run, _) in salvaged.runs.into_iter().filter(|(_, is_whole)| !is_whole) {
        ui::note(format_args!("{run} may have lost its later events."));
        if let Err(error) = keep_later_commits(&store, run) {
            ui::warn(format_args!("cannot look for later commits of {run}: {error:#}"));
        }
    }
    Ok(())
}

/// Gives a run's last commits a ref of their own if its surviving events do not mention them.
/// Resuming the run would move the run's ref, and pruning would delete it.
fn keep_later_commits(store: &Store, run: RunId) -> Result<()> {
    let Some(listed) = store.run(run)? else { return Ok(()) };
    let repository = Repository::around(&listed.root)?;
    let Some(pinned) = repository.resolve(&format!("{PINS}{run}"))? else { return Ok(()) };
    if Progress::load(store, run)?.tips.is_none_or(|tips| tips.head != pinned) {
        let name = format!("ringwall/salvaged/{run}-{}", pinned.short());
        repository.git(["update-ref", &format!("refs/{name}"), pinned.as_str()]).run()?;
        ui::note(format_args!("Its last commits are kept: see `git log {name}`."));
    }
    Ok(())
}
