//! This module sums up the runs' results and costs over the last 7, 30 and 90 days.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use ringwall_work::store::Store;
use ringwall_work::store::analysis::{Day, FailureGroup, Performance, Span};
use serde::Serialize;

const PERIODS: [i64; 3] = [7, 30, 90];
const DAY_SECONDS: i64 = 86_400;

/// The sums are reused for this long. They are the page's only sums over many runs, and too costly
/// to make each second.
const FRESH: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Trends(Mutex<Option<(Instant, Arc<Vec<Period>>)>>);

#[derive(Serialize)]
pub(super) struct Period {
    /// These are whole days in UTC, and the last is today.
    days: Vec<DayColumn>,
    pub(super) causes: Vec<FailureGroup>,
    implementers: Vec<Performance>,
}

#[derive(Serialize)]
struct DayColumn {
    #[serde(flatten)]
    day: Day,
    /// This many runs are neither done nor failed.
    other: u32,
    cents: u64,
}

impl Trends {
    pub(super) fn periods(&self, store: &Store) -> Result<Arc<Vec<Period>>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, periods)) = kept.as_ref().filter(|(made, _)| made.elapsed() < FRESH) {
            return Ok(periods.clone());
        }
        let periods = PERIODS.iter().map(|&days| period(store, days)).collect::<Result<_>>()?;
        Ok(kept.insert((Instant::now(), Arc::new(periods))).1.clone())
    }
}

fn period(store: &Store, length: i64) -> Result<Period> {
    let today = Timestamp::now().as_second() / DAY_SECONDS;
    let starts = (today + 1 - length..=today).map(|day| Timestamp::from_second(day * DAY_SECONDS));
    let starts = starts.collect::<Result<Vec<_>, _>>()?;
    let span = Span { project: None, since: starts.first().copied() };
    let busy = store.analysis().days(span)?;
    let column = |start| {
        let day = busy.iter().find(|day| day.start == start).cloned();
        let day = day.unwrap_or(Day { start, ..Day::default() });
        let cents = (day.cost.unwrap_or(0.0) * 100.0).round() as u64;
        DayColumn { other: day.runs - day.done - day.failed, cents, day }
    };
    Ok(Period {
        days: starts.into_iter().map(column).collect(),
        causes: store.analysis().failures(span)?,
        implementers: store.analysis().performance(span, Some("implementer"))?,
    })
}
