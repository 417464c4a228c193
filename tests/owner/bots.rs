use serde_json::json;

use crate::crew;
use crate::support::*;

#[test]
fn a_repeated_flag_replaces_a_list_and_an_empty_one_clears_it() {
    let fx = crew();
    let server = r#"db={"command":"db-server","args":["a=b"]}"#;
    fx.add_bot(
        "Big Bot",
        &["--allow", "WebFetch", "--model", "opus", "--env", "KEY=se=cret", "--mcp-server", server, "--repo-hooks"],
    );
    let shown = fx.ok(&["bot", "show", "@BIG-bot"]);
    assert_says(&shown, &["WebFetch", "opus", "KEY", "db", "Repo hooks"]);
    assert_omits(&shown, &["cret", "db-server"]);

    fx.ok(&[
        "bot",
        "set",
        "big-bot",
        "--allow",
        "Bash(ls:*)",
        "--allow",
        "Bash(a,b)",
        "--env",
        "",
        "--repo-hooks=false",
    ]);
    let settings = &fx.json(&["bot", "show", "big-bot"])["settings"];
    assert_eq!(settings["allow"], json!(["Bash(ls:*)", "Bash(a,b)"]));
    assert_eq!(
        [&settings["env"], &settings["repo_hooks"], &settings["model"]],
        [&json!({}), &json!(false), &json!("opus")]
    );
    assert_says(&fx.fails(&["bot", "set", "big-bot", "--env", "KEY"]), &["NAME=VALUE"]);
    assert_says(&fx.fails(&["bot", "set", "big-bot", "--mcp-server", "db={"]), &["not JSON"]);
}

#[test]
fn a_missing_program_is_warned_of() {
    let fx = crew();
    assert_says(&fx.run(&["bot", "add", "lost", "--", "no-such-program"]).stderr, &["warning", "no-such-program"]);
    assert_eq!(fx.run(&["bot", "add", "found", "--", "cat"]).stderr, "");
}

#[test]
fn a_crew_with_open_tasks_goes_only_by_force_and_its_work_is_kept() {
    let fx = crew();
    fx.add_external("bot");
    let dir = fx.bot_dir("bot");
    write_file(&dir.join("draft"), "work");
    fx.ask("bot", "A job.", &[]);
    assert_says(&fx.fails(&["crew", "remove", CREW]), &["1 open task", "--force"]);
    assert_says(&fx.ok(&["crew", "remove", CREW, "--force"]), &["@bot", dir.to_str().unwrap()]);
    assert!(dir.join("draft").exists());
}

#[test]
fn status_shows_each_crews_cap_and_pause() {
    let fx = crew();
    assert_says(&fx.ok(&["status"]), &["$0.00 of $50.00"]);
    fx.ok(&["crew", "set", CREW, "--daily-cap", "$7.5"]);
    fx.ok(&["crew", "pause"]);
    fx.ok(&["crew", "add", "other", "--daily-cap", "0"]);
    assert_says(&fx.ok(&["status"]), &["Real Test: $0.00 of $7.50 today, paused", "other: $0.00 today, no cap"]);
    assert_says(&fx.fails(&["crew", "resume"]), &[CREW, "other"]);
    assert_eq!(fx.json(&["crew", "resume", "real-test"])["paused"], false);
}

#[test]
fn the_log_shows_a_cancelled_tasks_mail_as_withdrawn() {
    let fx = crew();
    fx.add_external("bot");
    fx.ok(&["task", "cancel", &fx.ask("bot", "A job.", &[])]);
    let log = fx.ok(&["log"]);
    assert_says(&log, &["withdrawn"]);
    assert_omits(&log, &["dead", "problem"]);
}
