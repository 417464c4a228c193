-- A run is one conversation of a bot, with its own workspace, token and mail. Each member has a standing run, the
-- owner too. Those made here take their members' ids, so every column that named a member now names its run.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    member INTEGER NOT NULL REFERENCES members,
    standing INTEGER NOT NULL,
    -- live; ending, while its mail, tasks and folders are cleared up; ended.
    stage TEXT NOT NULL DEFAULT 'live',
    conversation BLOB,
    -- Names the lock that `crewline run` holds.
    terminal BLOB,
    dir TEXT NOT NULL DEFAULT '',
    worktree TEXT,
    -- Where its worktree stood when it last settled a task, as workspaces/work.rs writes it.
    last_commit TEXT,
    -- The set-up command that has run in its folder, and a digest of the lock files then.
    setup_done TEXT,
    -- For a run that is not standing: the id of its change as it is shown, and build or review.
    change TEXT,
    duty TEXT
) STRICT;
CREATE INDEX runs_by_change ON runs (change) WHERE change NOT NULL;
CREATE UNIQUE INDEX runs_standing ON runs (member) WHERE standing;
CREATE INDEX runs_unfinished ON runs (member) WHERE stage != 'ended';
INSERT INTO runs
SELECT id, id, 1, iif(removed, 'ended', 'live'), conversation, terminal, coalesce(dir, ''), settings ->> 'worktree',
       last_commit, setup_done, NULL, NULL
FROM members LEFT JOIN bots ON member = id;

CREATE TABLE tokens (run INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE) STRICT;
INSERT INTO tokens SELECT id, token_hash FROM members WHERE token_hash NOT NULL;

-- Apart from runs, because these rows change with every message and so must stay small. One is made by its first mail.
CREATE TABLE mailboxes (
    run INTEGER PRIMARY KEY,
    -- Deliveries that are waiting or handed.
    pending INTEGER NOT NULL,
    -- The notes in a row that end at the last one it was sent, the first of them, and whether the owner was told.
    streak_length INTEGER NOT NULL DEFAULT 0,
    streak_opener INTEGER,
    streak_reported INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX mailboxes_by_streak ON mailboxes (streak_opener) WHERE streak_opener NOT NULL;
INSERT INTO mailboxes SELECT id, pending, note_length, note_opener, note_reported FROM members;

-- The receipt ledger: what is known of each batch of mail that was handed over.
CREATE TABLE receipts (
    run INTEGER NOT NULL,
    -- The call whose reply carries it.
    batch BLOB NOT NULL,
    -- handed, written, cut_off or confirmed. A batch that comes back loses its row.
    state TEXT NOT NULL,
    time INTEGER NOT NULL,
    -- A JSON list of its messages, by which a confirmation can be taken back.
    messages TEXT NOT NULL,
    -- The socket connection that asked for it, or the JSON-RPC id of the HTTP request that did.
    connection INTEGER,
    request TEXT,
    PRIMARY KEY (run, batch)
) STRICT, WITHOUT ROWID;
INSERT INTO receipts (run, batch, state, time, messages)
SELECT member, batch, iif(handover = 'passed_on', 'written', 'cut_off'), 0, json_group_array(message)
FROM deliveries WHERE state = 'handed' GROUP BY member, batch;

DROP TRIGGER count_new_delivery;
DROP TRIGGER count_changed_delivery;
ALTER TABLE deliveries RENAME COLUMN member TO run;
ALTER TABLE deliveries DROP COLUMN handover;
-- The client that was given its earlier parts, and how often another one made it start over.
ALTER TABLE deliveries ADD COLUMN reader BLOB;
ALTER TABLE deliveries ADD COLUMN restarts INTEGER NOT NULL DEFAULT 0;
CREATE TRIGGER count_new_delivery AFTER INSERT ON deliveries WHEN new.state IN ('waiting', 'handed') BEGIN
    INSERT INTO mailboxes (run, pending) VALUES (new.run, 1) ON CONFLICT DO UPDATE SET pending = pending + 1;
END;
CREATE TRIGGER count_changed_delivery AFTER UPDATE OF state ON deliveries
WHEN (old.state IN ('waiting', 'handed')) != (new.state IN ('waiting', 'handed')) BEGIN
    UPDATE mailboxes SET pending = pending + iif(new.state IN ('waiting', 'handed'), 1, -1) WHERE run = new.run;
END;

DROP INDEX members_by_token;
ALTER TABLE members DROP COLUMN token_hash;
ALTER TABLE members DROP COLUMN pending;
ALTER TABLE members DROP COLUMN note_length;
ALTER TABLE members DROP COLUMN note_opener;
ALTER TABLE members DROP COLUMN note_reported;
ALTER TABLE members DROP COLUMN terminal;

CREATE TABLE definitions (member INTEGER PRIMARY KEY REFERENCES members, definition TEXT NOT NULL) STRICT;
INSERT INTO definitions
SELECT member, json_object('role', role, 'program', json(program), 'settings', json_remove(settings, '$.worktree'))
FROM bots;
UPDATE definitions SET definition = json_set(definition, '$.settings.sandbox', json('false'))
WHERE member IN (SELECT id FROM members WHERE engine = 'command');
DROP TABLE bots;

-- Apart from crews, whose rows every call reads.
CREATE TABLE crew_setups (
    crew INTEGER PRIMARY KEY,
    -- Its [workspace], [sandbox] and [changes].
    setup TEXT NOT NULL DEFAULT '{}',
    -- Where the sandbox does not work, the owner lets its set-up run without.
    unconfined INTEGER NOT NULL DEFAULT 0
) STRICT;

-- The owner typed its deadline, which so runs even while the work cannot go on.
ALTER TABLE tasks ADD COLUMN wall_clock INTEGER NOT NULL DEFAULT 0;
UPDATE tasks SET wall_clock = 1 WHERE status = 'open' AND hops = 0 AND deadline - created != 7200000;
UPDATE routines SET routine = json_set(routine, '$.wall_clock', json(iif(routine ->> '$.deadline.secs' = 7200, 'false', 'true')));
-- Why its deadline stands still, since when, and for how long it did before.
ALTER TABLE tasks ADD COLUMN held_up TEXT;
ALTER TABLE tasks ADD COLUMN held_since INTEGER;
ALTER TABLE tasks ADD COLUMN held_ms INTEGER NOT NULL DEFAULT 0;
-- A task that has been held up for a week in all expires anyway.
ALTER TABLE tasks ADD COLUMN expires INTEGER AS (coalesce(held_since + 604800000 - held_ms, deadline));
DROP INDEX tasks_by_deadline;
CREATE INDEX tasks_by_deadline ON tasks (expires) WHERE status = 'open';
-- Set where the parent is not known: the task that its hops were counted from. Format 1 knew no parent for sure.
ALTER TABLE tasks ADD COLUMN guessed_parent INTEGER;
UPDATE tasks SET guessed_parent = parent WHERE status = 'open';
-- On a chain's first task. Null: the crew's.
ALTER TABLE tasks ADD COLUMN budget_usd REAL;
ALTER TABLE crews ADD COLUMN chain_budget_usd REAL NOT NULL DEFAULT 0;

-- Its bot worked on other tasks meanwhile.
ALTER TABLE tasks ADD COLUMN mixed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX tasks_with_unrecorded_work ON tasks (assignee) WHERE base_commit NOT NULL AND end_files IS NULL;

-- The change that it serves. The change's own tasks also have a duty, and its reviews a verdict.
ALTER TABLE tasks ADD COLUMN change INTEGER;
ALTER TABLE tasks ADD COLUMN duty TEXT;
ALTER TABLE tasks ADD COLUMN verdict TEXT;
CREATE INDEX tasks_by_change ON tasks (change) WHERE change NOT NULL;

-- These two give a run's open tasks in order.
CREATE INDEX tasks_held ON tasks (assignee) WHERE status = 'open';
CREATE INDEX tasks_handed_out ON tasks (requester) WHERE status = 'open';
CREATE INDEX tasks_by_parent ON tasks (parent) WHERE status = 'open' AND parent NOT NULL;

-- Tasks that are about to end because of something else. A long cascade is worked off in slices, last row first.
CREATE TABLE task_endings (
    place INTEGER PRIMARY KEY,
    task INTEGER NOT NULL,
    status TEXT NOT NULL,
    why TEXT NOT NULL,
    -- It goes on if only the owner's answer holds it up.
    unless_held INTEGER NOT NULL DEFAULT 0
) STRICT;

ALTER TABLE approvals RENAME COLUMN member TO run;
-- approved, always, denied or withdrawn. Unlike `state`, it stays once the bot has had it.
ALTER TABLE approvals ADD COLUMN answer TEXT;
UPDATE approvals SET answer = CASE
    WHEN state IN ('approved', 'always', 'denied') THEN state
    WHEN reason NOT NULL THEN 'denied'
    WHEN EXISTS (SELECT 1 FROM deliveries d WHERE d.message = approvals.message AND d.state = 'dead') THEN 'withdrawn'
END;

ALTER TABLE spend RENAME COLUMN member TO run;
-- `spend`, added up by the owner's calendar day, so that a chart need not read every row. `change` is 0 for none.
CREATE TABLE daily_spend (
    crew INTEGER NOT NULL,
    day TEXT NOT NULL,
    member INTEGER NOT NULL,
    change INTEGER NOT NULL,
    cost_usd REAL NOT NULL,
    estimated INTEGER NOT NULL,
    PRIMARY KEY (crew, day, member, change)
) STRICT, WITHOUT ROWID;
INSERT INTO daily_spend
SELECT crew, date(time / 1000, 'unixepoch', 'localtime'), run, 0, total(cost_usd), max(estimated) FROM spend GROUP BY 1, 2, 3;
CREATE TRIGGER add_to_daily_spend AFTER INSERT ON spend BEGIN
    INSERT INTO daily_spend
    VALUES (new.crew, date(new.time / 1000, 'unixepoch', 'localtime'), (SELECT member FROM runs WHERE id = new.run),
            coalesce((SELECT change FROM tasks WHERE id = new.task), 0), new.cost_usd, new.estimated)
    ON CONFLICT DO UPDATE SET cost_usd = cost_usd + new.cost_usd, estimated = estimated OR new.estimated;
END;
-- The totals of a run's conversation up to which its spend has been counted.
CREATE TABLE meters (run INTEGER PRIMARY KEY, conversation BLOB NOT NULL, totals TEXT NOT NULL) STRICT;
-- The digests of what the owner is told only once.
CREATE TABLE told_once (crew INTEGER NOT NULL, digest INTEGER NOT NULL, PRIMARY KEY (crew, digest)) STRICT, WITHOUT ROWID;
ALTER TABLE spec_reads RENAME COLUMN member TO run;

-- A thread's subject is whatever is under review, and its revision names the text that it was opened on.
ALTER TABLE spec_threads RENAME TO review_threads;
ALTER TABLE review_threads RENAME COLUMN proposal TO subject;
ALTER TABLE review_threads RENAME COLUMN tip TO revision;
ALTER TABLE spec_comments RENAME TO review_comments;
-- Where the subject has several files. The quote outlasts the revision.
ALTER TABLE review_threads ADD COLUMN path TEXT;
ALTER TABLE review_threads ADD COLUMN quote TEXT;

CREATE TABLE changes (
    -- Comparable with the id of a message that was sent then. A change is newer than those that it comes after.
    number INTEGER PRIMARY KEY,
    id INTEGER NOT NULL UNIQUE,
    crew INTEGER NOT NULL,
    requester INTEGER NOT NULL,
    -- open; ending, once it is merged or dropped and until its runs and workspaces are given back; ended.
    status TEXT NOT NULL,
    settled INTEGER,
    -- All else, as changes/record.rs writes it.
    record TEXT NOT NULL
) STRICT;
CREATE INDEX changes_unfinished ON changes (crew) WHERE status != 'ended';
CREATE INDEX changes_by_requester ON changes (requester) WHERE status = 'open';
CREATE INDEX changes_by_end ON changes (settled, id, crew) WHERE settled NOT NULL;

-- Long texts are apart from changes, whose rows are read at every step: request, message, result, fault, log.
CREATE TABLE change_texts (change INTEGER NOT NULL, name TEXT NOT NULL, text TEXT NOT NULL, UNIQUE (change, name)) STRICT;

-- What happened to a change, numbered like events. `check` and `review` lines have details.
CREATE TABLE change_stories (
    number INTEGER PRIMARY KEY,
    change INTEGER NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    details TEXT
) STRICT;
CREATE INDEX change_stories_by_change ON change_stories (change);

-- The outcome of a crew's check on a commit, under settings with this digest.
CREATE TABLE checks (
    crew INTEGER NOT NULL,
    commit_id TEXT NOT NULL,
    settings INTEGER NOT NULL,
    passed INTEGER NOT NULL,
    time INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    UNIQUE (crew, commit_id)
) STRICT;

-- What happened, and why. A row's number is its time in microseconds, so none is used again after a prune or a restore.
CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    crew INTEGER,
    run INTEGER,
    task INTEGER,
    message INTEGER,
    cause TEXT NOT NULL
) STRICT;

-- Tells this log, and its backups, from those of any other home.
CREATE TABLE lineage (id BLOB NOT NULL) STRICT;
INSERT INTO lineage VALUES (randomblob(16));

-- What a run's model said, ran and got, numbered like events.
CREATE TABLE steps (number INTEGER PRIMARY KEY, run INTEGER NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL) STRICT;
CREATE INDEX steps_by_run ON steps (run);

-- The owner's mail up to this message has been passed to the notify command.
CREATE TABLE notified (message INTEGER NOT NULL) STRICT;
INSERT INTO notified SELECT notified FROM broker;
CREATE TABLE config (config TEXT NOT NULL) STRICT;
INSERT INTO config SELECT config FROM broker;
DROP TABLE broker;

-- The search index is a file of its own, which the next search builds.
DROP TABLE search;
