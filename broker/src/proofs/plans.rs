//! Keeps table scans out of the everyday statements.
//!
//! The statements are read from the source, so a new one is checked without being listed.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::source::{self, statements};
use crate::db::Store;

/// The tables that grow with history.
const LARGE: [&str; 11] = [
    "changes",
    "change_stories",
    "change_texts",
    "messages",
    "deliveries",
    "tasks",
    "spend",
    "calls",
    "approvals",
    "events",
    "steps",
];
/// Their work is the whole database, or their tables are in another file.
const EXEMPT_FILES: [&str; 5] =
    ["db/file.rs", "db/open.rs", "history/search.rs", "maintenance/sql.rs", "specs/packs.rs"];

/// Steps that read in key order and stop early: the function, and its step.
const WALKS: &[(&str, &str)] = &[
    // The last row.
    ("last_message", "SEARCH messages"),
    ("add_event", "SEARCH events"),
    ("last_number", "SEARCH events"),
    ("add_step", "SEARCH steps"),
    ("last_step", "SEARCH steps"),
    ("add", "SEARCH changes"),
    ("add_to_story", "SEARCH change_stories"),
    ("last_time", "SEARCH spend USING COVERING INDEX spend_by_time (crew=?)"),
    // A LIMIT ends them.
    ("forget_old_calls", "SEARCH calls USING PRIMARY KEY (id<?)"),
    ("two_ids_between", "SEARCH tasks USING INDEX sqlite_autoindex_tasks_1 (id>? AND id<?)"),
    ("two_ids_between", "SEARCH changes USING INDEX sqlite_autoindex_changes_1 (id>? AND id<?)"),
    ("delete_some_before", "SEARCH events USING INTEGER PRIMARY KEY (rowid<?)"),
    ("delete_some_before", "SEARCH steps USING INTEGER PRIMARY KEY (rowid<?)"),
    // For a restore, while no broker runs.
    ("continues_from", "SEARCH events"),
    ("continues_from", "SEARCH events USING INTEGER PRIMARY KEY (rowid>?)"),
    // For a prune, beside the writer.
    ("count_steps_before", "SEARCH steps USING INTEGER PRIMARY KEY (rowid<?)"),
    ("ended_before", "SEARCH changes USING INDEX changes_by_end (settled<?)"),
    // Those that ended while the owner was away.
    ("merged_since", "SEARCH changes USING INDEX changes_by_end (settled>?)"),
    // One batch of what is not yet indexed.
    ("each_body_after", "SEARCH messages USING INTEGER PRIMARY KEY (rowid>?)"),
    // One page.
    ("event_page", "SEARCH events USING INTEGER PRIMARY KEY (rowid>?)"),
    ("event_page", "SEARCH e USING INTEGER PRIMARY KEY (rowid>? AND rowid<?)"),
    ("scan", "SEARCH messages USING INTEGER PRIMARY KEY (rowid>?)"),
    ("scan", "SEARCH messages USING INTEGER PRIMARY KEY (rowid<?)"),
    ("page", "SEARCH changes USING INTEGER PRIMARY KEY (rowid>?)"),
    ("settled_before", "SEARCH changes USING INDEX changes_by_end (settled>? AND (settled,id)<(?,?))"),
    ("tasks_before", "SEARCH tasks USING INTEGER PRIMARY KEY (rowid<?)"),
    ("task_page", "SEARCH t USING INTEGER PRIMARY KEY (rowid>?)"),
];

#[test]
fn no_everyday_statement_scans_a_large_table() {
    let (_folder, store) = empty_database();
    let (mut walks, mut scans, mut checked) = (BTreeSet::new(), Vec::new(), 0);
    for (_, text) in source::files().iter().filter(|(path, _)| !EXEMPT_FILES.contains(&path.as_str())) {
        for (function, sql) in statements(text) {
            checked += 1;
            for step in unbounded_steps(&store, &sql) {
                match WALKS.iter().find(|&&walk| walk == (&function, &step)) {
                    Some(walk) => drop(walks.insert(walk)),
                    None => scans.push(format!("{function}: {step}\n    {sql}")),
                }
            }
        }
    }
    assert!(checked > 90, "only {checked} statements were found");
    assert!(scans.is_empty(), "these need an index, or a place in WALKS:\n{}", scans.join("\n"));
    assert_eq!(walks, WALKS.iter().collect(), "WALKS lists a step that no statement has");
}

#[test]
fn each_kind_of_scan_is_found() {
    let (_folder, store) = empty_database();
    let source = r#"
        macro_rules! select { ($rest:literal) => { concat!("SELECT t.id FROM tasks t ", $rest) }; }
        fn by_key() { select!("WHERE id = ?"); }
        fn by_live_rows() { select!("WHERE status = 'open' ORDER BY deadline"); }
        fn by_alias() { select!("WHERE settled > ?"); }
        fn by_old_rows() { select!("WHERE parent NOT NULL ORDER BY origin"); }
        fn by_range() { "DELETE FROM messages WHERE id > ? AND sender = ?"; }
        fn by_join() { "SELECT 1 FROM crews c CROSS JOIN deliveries AS d ON d.problem = c.name"; }
        fn by_crew() { format!("SELECT {column} FROM spend WHERE crew = ?"); }
        fn by_minimum() { "SELECT min(sent) FROM messages"; }"#;
    let scanning = statements(source).into_iter().filter(|(_, sql)| !unbounded_steps(&store, sql).is_empty());
    let functions: Vec<String> = scanning.map(|(function, _)| function).collect();
    assert_eq!(functions, ["by_alias", "by_old_rows", "by_range", "by_join", "by_crew", "by_minimum"]);
}

fn empty_database() -> (tempfile::TempDir, Connection) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("crewline.db");
    drop(Store::open(&path).unwrap());
    (folder, Connection::open(path).unwrap())
}

/// The steps of the plan that read a large table neither by a key nor through an index of unsettled rows.
fn unbounded_steps(store: &Connection, sql: &str) -> Vec<String> {
    let words: Vec<&str> = sql.split([' ', '\n', '(', ')', ',']).filter(|word| !matches!(*word, "" | "AS")).collect();
    let is_large =
        |name: &str| LARGE.contains(&name) || words.windows(2).any(|pair| LARGE.contains(&pair[0]) && pair[1] == name);
    let live = "SELECT name FROM sqlite_schema WHERE type = 'index' AND sql LIKE '% WHERE stat%'";
    let live_indexes: Vec<String> =
        store.prepare(live).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    let is_bounded = |step: &str| {
        let by_key = step.contains("=?") && !["AUTOMATIC", "ANY(", "(crew=?)"].iter().any(|sign| step.contains(sign));
        by_key || step.split(' ').any(|word| live_indexes.iter().any(|index| index == word))
    };

    let plan = store.prepare(&format!("EXPLAIN QUERY PLAN {sql}"));
    let mut plan = plan.unwrap_or_else(|error| panic!("{error}\n{sql}"));
    let steps = plan.raw_query().mapped(|row| row.get::<_, String>(3)).map(Result::unwrap);
    let unbounded = |step: &String| {
        let table = step.strip_prefix("SCAN ").or(step.strip_prefix("SEARCH ")).and_then(|rest| rest.split(' ').next());
        table.is_some_and(is_large) && !is_bounded(step)
    };
    steps.filter(unbounded).collect()
}
