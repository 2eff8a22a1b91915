use ringwall_base::version::Damaged;

use super::*;
use crate::store::tests::{create, said};
use crate::store::{LoggedEvent, RunFilter};

const PAGE: usize = 4096;

/// Fills a log with six runs that are done, written two at a time, and returns the events of
/// each.
fn filled(folder: &Path) -> BTreeMap<RunId, Vec<LoggedEvent>> {
    let store = Store::at(folder).unwrap();
    for _ in 0..3 {
        let runs = [create(&store).run(), create(&store).run()];
        let work = (0..8).flat_map(|n| [Event::Working, said(n.to_string().repeat(900))]);
        for event in work.chain([Event::Stopped { stop: Stop::Done }]) {
            runs.iter().for_each(|&run| drop(store.append(run, event.clone()).unwrap()));
        }
    }
    let runs = store.runs(&RunFilter::default()).unwrap();
    runs.iter().map(|run| (run.id, store.events(run.id, 0, 999).unwrap())).collect()
}

fn facts(entries: &[LoggedEvent]) -> Vec<&LoggedEvent> {
    let is_fact = |entry: &&LoggedEvent| {
        !matches!(
            entry.event,
            Event::Activity { .. } | Event::Warned { .. } | Event::Stopped { stop: Stop::Paused }
        )
    };
    entries.iter().filter(is_fact).collect()
}

#[test]
fn whatever_page_is_lost_each_run_keeps_its_facts_up_to_a_point_and_says_if_that_is_not_all() {
    let first = tempfile::tempdir().unwrap();
    let written = filled(first.path());
    let sound = fs::read(first.path().join(FILE)).unwrap();
    let pages = sound.len() / PAGE;
    let cut = (1..pages).step_by(3).map(|page| sound[..page * PAGE + 100].to_vec());
    let holed = (0..pages).step_by(2).map(|page| {
        let mut bytes = sound.clone();
        bytes[page * PAGE..][..PAGE].fill(0);
        bytes
    });
    let mut partly_saved = 0;
    for damaged in cut.chain(holed) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(FILE), &damaged).unwrap();
        let found = Store::at(folder.path()).and_then(|store| store.verify()).unwrap_err();
        assert!(
            found.is::<Damaged>() && !ringwall_base::error::hints(&found).is_empty(),
            "{found:#}"
        );

        let before = fs::read(folder.path().join(FILE)).unwrap();
        let salvaged = Store::salvage(folder.path()).unwrap();
        assert!(fs::read(salvaged.aside.join(FILE)).unwrap() == before);
        let store = Store::at(folder.path()).unwrap();
        store.verify().unwrap();
        for (run, is_whole) in &salvaged.runs {
            let kept = store.events(*run, 0, 999).unwrap();
            assert!(facts(&written[run]).starts_with(&facts(&kept)));
            let is_done = store.run(*run).unwrap().unwrap().state == RunState::Done;
            assert!(is_done || !is_whole);
            assert_eq!(matches!(kept.last().unwrap().event, Event::Warned { .. }), !is_whole);
        }
        let whole = salvaged.runs.values().filter(|is_whole| **is_whole).count();
        partly_saved += usize::from((1..written.len()).contains(&whole));
    }
    assert!(partly_saved > pages / 4, "{partly_saved} of {pages}");
}

#[test]
fn a_damaged_fact_stops_only_its_own_run() {
    let folder = tempfile::tempdir().unwrap();
    let written = filled(folder.path());
    let store = Store::at(folder.path()).unwrap();
    let seqs = [(1, 0), (2, 3), (3, 2)].map(|(run, at)| written[&RunId(run)][at].seq);
    let edit = "DROP TRIGGER events_never_change; UPDATE events SET data = '{' WHERE seq IN";
    let [created, fact, activity] = seqs;
    store
        .database
        .connection()
        .execute_batch(&format!("{edit} ({created}, {fact}, {activity})"))
        .unwrap();

    for run in [RunId(1), RunId(2)] {
        let facts = store.facts(run, 0).unwrap();
        assert_eq!(facts[0].event, written[&run][0].event);
        let Event::Stopped { stop } = &facts.last().unwrap().event else { panic!("{facts:?}") };
        assert!(stop.reason().unwrap().contains("doctor --repair"));
        assert!(store.lock_run(run).unwrap_err().to_string().contains("is damaged"));
    }
    assert!(store.lock_run(RunId(3)).unwrap().is_some());
    assert_eq!(store.events(RunId(3), 0, 999).unwrap().len(), written[&RunId(3)].len());
    assert!(store.verify().unwrap_err().is::<Damaged>());

    assert!(
        Store::salvage(folder.path()).err().unwrap().to_string().contains("has the event log open")
    );
    drop(store);
    let kept = Store::salvage(folder.path()).unwrap().runs;
    let kept: Vec<_> = kept.into_iter().map(|(run, is_whole)| (run.0, is_whole)).collect();
    assert_eq!(kept, [(2, false), (3, true), (4, true), (5, true), (6, true)]);
    assert_eq!(
        Store::at(folder.path()).unwrap().events(RunId(6), 0, 999).unwrap(),
        written[&RunId(6)]
    );
}
