//! This module gathers the portal's first view: what needs a person, what is in flight, trends, and
//! the latest runs.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use ringwall_work::store::RunState::*;
use ringwall_work::store::{RunFilter, RunId, RunSummary, Store};
use serde::Serialize;

use super::card::{Card, RunRow};
use super::scan::InboxScan;
use super::trends::{Period, Trends};

/// Nobody reads more runs of one kind than this on one page. `ringwall status` lists the rest.
const MAX_OF_A_KIND: u32 = 50;

/// A run that stopped longer ago than this has been left on purpose.
const STOP_IS_NEWS: SignedDuration = SignedDuration::from_hours(7 * 24);

const HISTORY_ROWS: usize = 20;

#[derive(Serialize)]
pub(super) struct Overview<'a> {
    #[serde(flatten)]
    scan: &'a InboxScan,
    parked: Vec<Card>,
    /// These runs failed, or were interrupted or paused.
    stopped: Vec<RunRow>,
    /// These runs have flagged choices that nobody has read.
    unread: Vec<Card>,
    running: Vec<Card>,
    /// These runs are queued or blocked.
    held_up: Vec<RunRow>,
    /// Each message says why a run is missing from the lists above.
    unreadable: Vec<String>,
    most_of_a_kind: u32,
    periods: Arc<Vec<Period>>,
    history: RunHistory,
}

#[derive(Serialize)]
pub(super) struct RunHistory {
    rows: Vec<RunRow>,
    has_older: bool,
}

impl<'a> Overview<'a> {
    pub(super) fn load(
        store: &Store,
        trends: &Trends,
        scan: &'a InboxScan,
    ) -> Result<Overview<'a>> {
        let runs = |filter| store.runs(&RunFilter { limit: Some(MAX_OF_A_KIND), ..filter });
        let rows = |filter| anyhow::Ok(runs(filter)?.into_iter().map(RunRow::from).collect());
        // Cards are listed with the oldest first, so that a new card moves no other.
        let mut unreadable = Vec::new();
        let mut cards = |filter| -> Result<Vec<Card>> {
            let load = |run: RunSummary| {
                let id = run.id;
                let card = Card::load(store, run);
                card.map_err(|error| unreadable.push(format!("{id} cannot be shown: {error:#}")))
                    .ok()
            };
            Ok(runs(filter)?.into_iter().rev().filter_map(load).collect())
        };
        let of = |states| RunFilter { states, ..RunFilter::default() };
        let since = Some(Timestamp::now() - STOP_IS_NEWS);
        Ok(Overview {
            scan,
            parked: cards(RunFilter { standing: true, ..of(&[Parked]) })?,
            stopped: rows(RunFilter {
                standing: true,
                since,
                ..of(&[Failed, Interrupted, Paused])
            })?,
            unread: cards(RunFilter { unread: true, ..RunFilter::default() })?,
            running: cards(of(&[Running, Waiting]))?,
            held_up: rows(RunFilter { standing: true, ..of(&[Queued, Blocked]) })?,
            unreadable,
            most_of_a_kind: MAX_OF_A_KIND,
            periods: trends.periods(store)?,
            history: RunHistory::load(store, None)?,
        })
    }

    /// Returns every run that the overview links to.
    pub(super) fn runs(&self) -> impl Iterator<Item = RunId> {
        let cards = [&self.parked, &self.unread, &self.running].into_iter().flatten();
        let rows = [&self.stopped, &self.held_up, &self.history.rows].into_iter().flatten();
        let causes = self.periods.iter().flat_map(|period| &period.causes);
        let listed = cards.map(|card| &card.row).chain(rows).map(|row| row.run.id);
        listed.chain(causes.map(|cause| cause.latest.run))
    }
}

impl RunHistory {
    pub(super) fn load(store: &Store, before: Option<RunId>) -> Result<RunHistory> {
        let limit = Some(HISTORY_ROWS as u32 + 1);
        let runs = store.runs(&RunFilter { before, limit, ..RunFilter::default() })?;
        let has_older = runs.len() > HISTORY_ROWS;
        Ok(RunHistory {
            rows: runs.into_iter().take(HISTORY_ROWS).map(RunRow::from).collect(),
            has_older,
        })
    }
}
