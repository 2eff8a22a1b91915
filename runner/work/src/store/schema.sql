-- Version 1. `events` is the record; the other tables follow from it, and are kept in step in
-- the same transaction so that listings never read events. Times are milliseconds since 1970.

CREATE TABLE runs (
    -- Never used twice, even after pruning, since folders and refs are named after it.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL,
    root TEXT NOT NULL,
    command TEXT NOT NULL,
    unit TEXT,
    variant TEXT,
    title TEXT NOT NULL,
    branch TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    cause TEXT,
    reason TEXT,
    stage TEXT,
    round INTEGER NOT NULL DEFAULT 1,
    -- The sum of the costs that were reported, and how many starts of a harness reported none.
    cost REAL,
    unpriced INTEGER NOT NULL DEFAULT 0,
    -- Flagged choices that nobody has read.
    unread INTEGER NOT NULL DEFAULT 0,
    -- A person has seen why it last stopped, and leaves it there.
    dismissed INTEGER NOT NULL DEFAULT 0,
    started INTEGER NOT NULL,
    updated INTEGER NOT NULL
) STRICT;
CREATE INDEX runs_by_project ON runs (project, id);
CREATE INDEX runs_by_branch ON runs (project, branch, id);
CREATE INDEX runs_by_unit_number ON runs (project, CAST(unit AS INTEGER), id);
CREATE INDEX runs_by_unit_name ON runs (project, substr(unit, instr(unit, '-') + 1), id);
CREATE INDEX runs_by_state ON runs (state, id);
CREATE INDEX runs_by_time ON runs (started);
CREATE INDEX runs_unread ON runs (id) WHERE unread > 0;

CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    step INTEGER NOT NULL,
    stage TEXT NOT NULL,
    role TEXT NOT NULL,
    harness TEXT,
    model TEXT,
    round INTEGER NOT NULL,
    verdict TEXT,
    cause TEXT,
    cost REAL,
    unpriced INTEGER NOT NULL DEFAULT 0,
    -- Its harness has started and not reported, which counts in `unpriced` until it does.
    unpaid INTEGER NOT NULL DEFAULT 0,
    -- The time that its harness ran.
    seconds REAL NOT NULL DEFAULT 0,
    input_tokens INTEGER,
    output_tokens INTEGER,
    started INTEGER NOT NULL,
    ended INTEGER,
    PRIMARY KEY (run, step)
) STRICT, WITHOUT ROWID;

-- Each time that a run failed. A run that is taken up again keeps these.
CREATE TABLE failures (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    time INTEGER NOT NULL,
    stage TEXT,
    cause TEXT NOT NULL,
    reason TEXT NOT NULL
) STRICT;
CREATE INDEX failures_by_run ON failures (run);

-- Each time that a gate judged a run's work. The baseline is left out.
CREATE TABLE gates (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    time INTEGER NOT NULL,
    name TEXT NOT NULL,
    passed INTEGER NOT NULL
) STRICT;
CREATE INDEX gates_by_run ON gates (run);

CREATE TABLE events (
    -- Orders all events of all runs, so a follower needs one number.
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    time INTEGER NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run, seq);
-- Nearly all events are activity, which resuming and receipts do not read.
CREATE INDEX facts_by_run ON events (run, seq) WHERE kind <> 'activity';

CREATE TRIGGER events_never_change BEFORE UPDATE ON events
BEGIN
    SELECT RAISE(ABORT, 'the event log is append-only');
END;
