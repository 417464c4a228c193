use std::net::TcpListener;

use serde_json::json;

use crate::crew;
use crate::support::*;

#[test]
fn a_setting_outlasts_the_broker_and_unset_brings_back_its_default() {
    let fx = Fixture::new();
    let defaults = fx.json(&["config"]);
    fx.ok(&["config", "set", "sleep-after", "1", "hour", "30", "minutes"]);
    fx.ok(&["config", "set", "approval-wait", "45s"]);
    fx.ok(&["config", "set", "origins", "https://a.example", "https://b.example"]);
    fx.stop_broker();
    let config = fx.json(&["config"]);
    assert_eq!([&config["sleep_after"], &config["approval_wait"]], ["1h 30m", "45s"]);
    assert_eq!(config["origins"], json!(["https://a.example", "https://b.example"]));
    for key in ["sleep-after", "approval-wait", "origins"] {
        fx.ok(&["config", "unset", key]);
    }
    assert_eq!(fx.json(&["config"]), defaults);
}

#[test]
fn a_bad_setting_is_refused_and_changes_nothing() {
    let fx = Fixture::new();
    let before = fx.json(&["config"]);
    assert_says(&fx.fails(&["config", "set", "sleep-afer", "1m"]), &["sleep-after"]);
    assert_says(&fx.fails(&["config", "set", "sleep-after", "10"]), &["unit"]);
    assert_says(&fx.fails(&["config", "set", "approval-wait", "8d"]), &["7 days"]);
    assert_says(&fx.fails(&["config", "set", "notify", "say", "two words"]), &["quotes"]);
    assert_eq!(fx.json(&["config"]), before);
}

#[test]
fn notify_gets_what_waits_for_the_owner() {
    let fx = crew();
    let heard = fx.path("heard");
    fx.ok(&["config", "set", "notify", &format!("cat >> '{}'", heard.display())]);
    fx.run_as(&fx.add_external("bot"), &["ask", "@owner", "Which database?", "--no-wait"]).ok();
    eventually("the command has run", || {
        std::fs::read_to_string(&heard).is_ok_and(|text| text.contains("Which database?"))
    });
}

#[test]
fn setting_http_says_whether_the_broker_listens() {
    let fx = Fixture::new();
    let said = fx.run(&["config", "set", "http", "127.0.0.1:0"]).stderr;
    assert_says(&said, &[&text_of(&fx.json(&["status"])["http"])]);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_says(&fx.run(&["config", "set", "http", &address]).stderr, &["warning", "not listening"]);
    assert_in_order(&fx.fails(&["doctor"]), ["FAIL  HTTP", &address, "crewline config set http"]);
}
