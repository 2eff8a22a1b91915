use std::time::Duration;

use ringwall_base::project::Project;

use super::*;
use crate::harness::{Activity, Usage};

pub(super) fn subject() -> Subject {
    Subject {
        command: "work".into(),
        unit: None,
        variant: None,
        title: String::new(),
        branch: "task-1".parse().unwrap(),
        task: None,
    }
}

pub(super) fn create(store: &Store) -> RunLock {
    store.create(&Project::at(&store.database.folder).unwrap(), &subject()).unwrap()
}

pub(super) fn said(text: impl ToString) -> Event {
    Event::Activity { step: 1, activity: Activity::Text { text: text.to_string() } }
}

#[test]
fn eight_writers_at_once_lose_no_event() {
    let folder = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let store = Store::at(folder.path()).unwrap();
                let run = create(&store).run();
                (0..100).for_each(|n| drop(store.append(run, said(n)).unwrap()));
            });
        }
    });
    let store = Store::at(folder.path()).unwrap();
    let runs = store.runs(&RunFilter::default()).unwrap();
    assert_eq!(runs.len(), 8);
    for run in runs {
        let events = store.events(run.id, 0, 999).unwrap().into_iter().map(|logged| logged.event);
        assert!(events.skip(1).eq((0..100).map(said)));
        assert_eq!(store.facts(run.id, 0).unwrap().len(), 1);
    }
}

#[test]
fn a_run_that_nobody_holds_is_not_shown_as_running() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(folder.path()).unwrap();
    let run_lock = create(&store);
    let run = run_lock.run();
    store.append(run, Event::TakenUp { stages: Vec::new() }).unwrap();
    assert_eq!(store.run(run).unwrap().unwrap().state, RunState::Running);
    assert!(store.lock_run(run).unwrap().is_none());
    drop(run_lock);
    assert!(store.lock_run(run).unwrap().is_some());
    assert_eq!(store.run(run).unwrap().unwrap().state, RunState::Interrupted);
}

#[test]
fn a_pause_lasts_from_the_last_work_whatever_a_person_did_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(folder.path()).unwrap();
    let run = create(&store).run();
    let taken_up = || Event::TakenUp { stages: Vec::new() };
    let events = [taken_up(), said(1), Event::Dismissed, taken_up(), said(2), Event::Dismissed];
    let times = events.map(|event| {
        std::thread::sleep(Duration::from_millis(2));
        store.append(run, event).unwrap().time
    });
    assert_eq!(store.pauses(run).unwrap()[1..], [times[1]..times[3], times[4]..Timestamp::MAX]);
}

#[test]
fn a_cost_that_was_not_reported_is_unknown() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(folder.path()).unwrap();
    let run = create(&store).run();
    let pay = |cost| {
        let usage = Usage { tokens: None, cost };
        let paid = Event::Paid { step: 1, usage, seconds: 1.0, session: None, outcome: None };
        store.append(run, paid).unwrap();
        store.run(run).unwrap().map(|run| (run.cost, run.unpriced)).unwrap()
    };
    assert_eq!([None, Some(0.5), Some(1.0)].map(pay), [(None, 1), (Some(0.5), 1), (Some(1.5), 1)]);
}

#[test]
fn a_newer_kind_of_event_is_skipped_and_a_newer_schema_refused() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(folder.path()).unwrap();
    let run = create(&store).run();
    let newer = r#"INSERT INTO events VALUES (9, 1, 0, 'x', '{"kind":"x","y":1}')"#;
    store.database.connection().execute(newer, []).unwrap();
    assert_eq!(store.facts(run, 1).unwrap()[0].event, Event::Unknown);
    assert!(store.database.connection().execute("UPDATE events SET data = ''", []).is_err());

    store.database.connection().pragma_update(None, "user_version", 99).unwrap();
    let refusal = Store::at(folder.path()).err().unwrap();
    assert!(format!("{refusal:#}").contains("newer Ringwall"));
    let late = store.append(run, Event::Dismissed).unwrap_err();
    assert!(format!("{late:#}").contains("newer Ringwall"));
}

#[test]
fn a_units_runs_are_found_without_reading_the_projects_others() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(folder.path()).unwrap();
    let explained = format!("EXPLAIN QUERY PLAN {}", runs::NAMED);
    let plan =
        store.database.select(&explained, [""; 4], |row| Ok(row.get::<_, String>("detail")?));
    let mut reads = plan.unwrap();
    reads.retain(|step| step.contains("runs"));
    assert_eq!(reads.len(), 3);
    assert!(reads.iter().all(|step| step.contains("(project=? AND ")), "{reads:?}");
}
