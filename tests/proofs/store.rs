//! A database that is locked or damaged gives a fault that says so, never a wrong answer.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::*;

#[track_caller]
fn assert_fault(bot: &mut Shim, tool: &str, arguments: serde_json::Value) {
    let call = bot.begin(tool, arguments);
    let response = bot.response(call);
    assert_eq!(response["error"]["code"], -32603, "{response}");
}

#[test]
fn a_locked_database_fails_writes_as_faults_and_what_fell_due_is_done_once_it_is_free() {
    let fx = Fixture::new().with_crew(&[]);
    let mut helper = fx.join("helper");
    let (task, brief) = (fx.ask("helper", "Long.", &[]), fx.ask("helper", "Brief.", &["--deadline", "1s"]));
    let lock = fx.sqlite();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();

    assert_says(&fx.fails(&["send", "@helper", "Not stored."]), &["locked"]);
    assert_fault(&mut helper, "complete_task", json!({"task_id": task, "result": "Not stored."}));
    outlast("1s");
    assert_eq!(fx.task(&task)["status"], "open");

    drop(lock);
    assert_eq!(fx.await_settled(&brief)["status"], "expired");
    helper.complete(&task, "Stored.");
    assert!(!fx.bodies().contains(&"Not stored.".into()));
}

#[test]
fn mail_whose_reader_vanished_during_a_fault_comes_again() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("reader");
    let mut reader = fx.shim(&token);
    fx.ok(&["send", "@reader", "Read this."]);
    reader.mail_until("Read this.");
    let lock = fx.sqlite();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    reader.kill();
    eventually("the broker has met the lock", || fx.log_files().contains("locked"));

    drop(lock);
    assert_says(&fx.shim(&token).mail_until("Read this."), &["repeat"]);
}

#[test]
fn a_receipt_that_met_a_fault_is_given_again() {
    let fx = Fixture::new().with_crew(&[]);
    let mut reader = fx.join("reader");
    fx.ok(&["send", "@reader", "Read this."]);
    reader.mail_until("Read this.");
    let lock = fx.sqlite();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_fault(&mut reader, "my_tasks", json!({}));

    drop(lock);
    eventually("the mail is received", || {
        reader.mail();
        fx.log()[0]["delivery"] == "received"
    });
}

#[test]
fn a_damaged_table_is_a_fault_and_never_no_such_task() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("helper");
    let task = fx.ask("helper", "Work.", &[]);
    fx.ok(&["backup", "copy"]);
    fx.stop_broker();
    let sql = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'tasks'";
    let page: usize = fx.sqlite().query_row(sql, [], |row| row.get(0)).unwrap();
    let mut damaged = fs::read(fx.database()).unwrap();
    damaged[page..page + 100].fill(0xee);
    fs::write(fx.database(), &damaged).unwrap();

    assert_says(&fx.fails(&["task", "show", &task]), &["malformed"]);
    assert_fault(&mut fx.shim(&token), "complete_task", json!({"task_id": task, "result": "Done."}));

    let kept = text_of(&fx.json(&["restore", "copy"])["kept"]);
    assert!(fs::read(kept).unwrap() == damaged);
    fx.shim(&token).complete(&task, "Done.");
}

/// Each is tried after a crash, when the newest mail is in the write-ahead log alone.
#[test]
fn a_database_that_cannot_be_read_is_left_as_it_is_until_a_backup_is_restored() {
    type Harm = fn(&Fixture);
    let harms: [(Harm, &str); 5] = [
        (|fx| fs::write(fx.database(), "").unwrap(), "empty"),
        (|fx| fs::remove_file(fx.database()).unwrap(), "missing"),
        (|fx| replace_all(fx, "Not a database. ".repeat(500).as_bytes()), "not a database"),
        (|fx| crash_after(fx, "PRAGMA user_version = 999"), "newer crewline"),
        (|fx| crash_after(fx, "PRAGMA application_id = 7"), "not a crewline database"),
    ];
    for (harm, complaint) in harms {
        let fx = Fixture::new().with_crew(&[]);
        fx.ok(&["backup", "copy"]);
        fx.ok(&["crew", "add", "Later"]);
        fx.kill_broker();
        harm(&fx);
        let before = files_of(&fx.database());
        assert_says(&fx.fails(&["crew", "list"]), &["crewline.db", complaint]);
        assert!(files_of(&fx.database()) == before, "the files changed: {complaint}");

        let kept = PathBuf::from(text_of(&fx.json(&["restore", "copy"])["kept"]));
        assert!(files_of(&kept) == before, "the files were not kept: {complaint}");
        assert_eq!(items_of(&fx.json(&["crew", "list"])).len(), 1);
    }
}

fn files_of(database: &Path) -> [Option<Vec<u8>>; 2] {
    ["db", "db-wal"].map(|extension| fs::read(database.with_extension(extension)).ok())
}

fn replace_all(fx: &Fixture, content: &[u8]) {
    fs::remove_file(fx.database().with_extension("db-wal")).unwrap();
    fs::write(fx.database(), content).unwrap();
}

fn crash_after(fx: &Fixture, sql: &str) {
    let other = fx.sqlite();
    other.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    other.execute_batch(sql).unwrap();
}
