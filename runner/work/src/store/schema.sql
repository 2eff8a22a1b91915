-- This is version 1. The other tables are derived from `events`, and are updated in the same
-- transaction so that listings never read events. Times are milliseconds since 1970.

CREATE TABLE runs (
    -- An id is never reused, even after pruning, since folders and refs are named after it.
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
    -- `cost` sums the reported costs. `unpriced` counts the starts of a harness that reported none.
    cost REAL,
    unpriced INTEGER NOT NULL DEFAULT 0,
    -- This counts the flagged choices that nobody has read.
    unread INTEGER NOT NULL DEFAULT 0,
    -- This is 1 if a person has seen why the run last stopped, and leaves it there.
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
    -- This is 1 while the harness has started and not reported. Meanwhile it counts in `unpriced`.
    unpaid INTEGER NOT NULL DEFAULT 0,
    -- This is how long the step's harness ran.
    seconds REAL NOT NULL DEFAULT 0,
    input_tokens INTEGER,
    output_tokens INTEGER,
    started INTEGER NOT NULL,
    ended INTEGER,
    PRIMARY KEY (run, step)
) STRICT, WITHOUT ROWID;

-- There is a row for each time that a run failed. A run that is taken up again keeps its rows.
CREATE TABLE failures (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    time INTEGER NOT NULL,
    stage TEXT,
    cause TEXT NOT NULL,
    reason TEXT NOT NULL
) STRICT;
CREATE INDEX failures_by_run ON failures (run);

-- There is a row for each time that a gate judged a run's work. The preflight is left out.
CREATE TABLE gates (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    time INTEGER NOT NULL,
    name TEXT NOT NULL,
    passed INTEGER NOT NULL
) STRICT;
CREATE INDEX gates_by_run ON gates (run);

CREATE TABLE events (
    -- This orders the events of all runs, so a reader that follows the log needs only one number.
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
