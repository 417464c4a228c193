//! A long, settled history, written straight into a home's database, because sending it would take minutes.

use crewline_shared::home::Home;
use crewline_shared::time::Time;
use rusqlite::Connection;

use super::body;
use crate::support::{CREW, Fixture};

/// The history spans this long, up to a minute ago.
const SPAN_MILLIS: i64 = 100 * 24 * 3600 * 1000;

/// Adds old messages of 200 bytes among the bots of `CREW`. In every ten there is a task, its result and its spend.
/// The last day's have their calls on record. No broker may be running, and the crew needs two bots.
pub fn add(fx: &Fixture, messages: usize) {
    let database = Connection::open(Home::at(&fx.home()).unwrap().database()).unwrap();
    let sql = "SELECT crew, min(r.id), count(*) FROM runs r JOIN members m ON m.id = member JOIN crews c ON c.id = crew
               WHERE c.name = ? AND engine NOT NULL";
    let (crew, first_bot, bots): (i64, i64, i64) = database.query_row(sql, [CREW], |row| row.try_into()).unwrap();
    let (step, end) = (SPAN_MILLIS / messages as i64, Time::now().0 - 60_000);
    let (start, text) = (end - SPAN_MILLIS, body(184));
    let sql = format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000; BEGIN;
         CREATE TEMP VIEW old AS WITH RECURSIVE numbers (n) AS
             (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {messages})
             SELECT n, {start} + n * {step} AS time, ({start} + n * {step}) * 1000 AS id,
                    {first_bot} + (n / 10 + n % 2) % {bots} AS sender,
                    {first_bot} + (n / 10 + 1 - n % 2) % {bots} AS receiver,
                    iif(n % 10 < 2, (n / 10 + 1) * 695849573189 % (1 << 50), NULL) AS task FROM numbers;
         INSERT INTO messages (id, crew, sender, kind, task, sent, body)
             SELECT id, {crew}, sender, CASE n % 10 WHEN 0 THEN 'task' WHEN 1 THEN 'result' ELSE 'note' END, task, time,
                    '{text}' || hex(randomblob(8)) FROM old;
         INSERT INTO deliveries (message, run, state) SELECT id, receiver, 'received' FROM old;
         INSERT INTO tasks (message, id, crew, requester, assignee, digest, status, hops, origin, created, deadline,
                            settled, report)
             SELECT id, task, {crew}, sender, receiver, n, 'done', 1, task, time, time + 7200000, time + {step},
                    id + {step} * 1000 FROM old WHERE n % 10 = 0;
         INSERT INTO spend (time, crew, run, task, input_tokens, output_tokens, cache_read_tokens,
                            cache_write_tokens, cost_usd, estimated)
             SELECT time, {crew}, receiver, task, 900, 300, 20000, 1000, 0.01, 0 FROM old WHERE n % 10 = 0;
         INSERT INTO calls (id, caller, reply)
             SELECT unhex(format('%012x', time) || hex(randomblob(10))), sender, json_quote(substr('{text}', 1, 90))
             FROM old WHERE time > {end} - 86400000;
         COMMIT; PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL;"
    );
    database.execute_batch(&sql).unwrap();
}

/// Makes all of a bot's open tasks fall due in the same instant, which no command can. No broker may be running.
pub fn set_deadlines(fx: &Fixture, assignee: &str, deadline: Time) {
    let sql = "UPDATE tasks SET deadline = ? WHERE status = 'open' AND assignee IN
               (SELECT r.id FROM runs r JOIN members m ON m.id = member WHERE handle = ?)";
    assert!(fx.sqlite().execute(sql, (deadline.0, assignee)).unwrap() > 0);
}

/// Adds copies of the one merged change, spread over the history, and puts the history's tasks and spend down to them.
pub fn add_changes(fx: &Fixture, changes: usize) {
    let (step, start) = (SPAN_MILLIS / changes as i64, Time::now().0 - 60_000 - SPAN_MILLIS);
    let sql = format!(
        "BEGIN;
         INSERT INTO changes WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {changes})
             SELECT ({start} + n * {step}) * 1000, n, crew, requester, 'ended', {start} + n * {step},
                    json_set(record, '$.id', n, '$.settled', {start} + n * {step})
             FROM numbers, changes WHERE record ->> '$.progress.state' = 'merged';
         UPDATE tasks SET change = 1 + (created - {start}) / {step} WHERE created < {start} + {SPAN_MILLIS};
         CREATE TEMP TABLE old AS SELECT * FROM spend;
         DELETE FROM spend; DELETE FROM daily_spend; INSERT INTO spend SELECT * FROM old;
         COMMIT;"
    );
    fx.sqlite().execute_batch(&sql).unwrap();
}
