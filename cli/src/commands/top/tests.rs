//! Screens at 80x24, compared with the files in `snapshots/`. `UPDATE_SNAPSHOTS=1` rewrites those.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{BotSettings, Failure};
use crewline_shared::time::{self, Time};
use crossterm::event::{Event, KeyCode};
use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::style::Color;
use serde_json::{Value, from_value, json};

use super::actions::{Action, Deed};
use super::app::{App, Step};
use super::feed::Snapshot;
use super::view;
use crate::render;

const NOW: Time = Time(1_800_000_000_000);

fn bot(handle: &str, state: &str, role: &str, open_tasks: u32) -> Value {
    json!({
        "handle": handle, "name": handle, "crew": "web", "role": role, "engine": "claude", "dir": "/site", "program": [],
        "settings": BotSettings::default(), "terminal": false, "state": state, "open_tasks": open_tasks, "waiting_mail": 0,
        "settings_pending": false, "sandboxed": true,
    })
}

fn task(id: i64, parent: Option<i64>, [from, to, body]: [&str; 3], minutes: u64) -> Value {
    json!({
        "id": TaskId(id), "crew": "web", "from": from, "to": to, "body": body, "status": "open", "late": false, "hops": 0,
        "origin": TaskId(1), "parent": parent.map(TaskId), "created": NOW, "deadline": NOW + Duration::from_mins(minutes),
        "mixed": false, "cost_usd": 0.0,
    })
}

fn message(id: i64, [from, to, kind, body]: [&str; 4]) -> Value {
    let delivery = if to == "owner" { "waiting" } else { "received" };
    json!({
        "id": MessageId(id), "time": NOW, "crew": "web", "from": from, "to": to, "kind": kind, "task": TaskId(2),
        "body": body, "delivery": delivery, "failed_attempts": 0,
    })
}

fn approval(id: i64, request: &str) -> Value {
    message(id, ["builder", "owner", "approval", request])
}

fn crew_with(inbox: Vec<Value>) -> Snapshot {
    let crew = json!({
        "name": "web", "max_hops": 4, "note_budget": 20, "sends_per_minute": 600, "daily_cap_usd": 50.0,
        "chain_budget_usd": 0.0, "spent_today_usd": 1.5, "paused": false, "specs": false, "bots": [],
    });
    let mut reviewer = bot("reviewer", "out_of_quota", "Reviews", 1);
    reviewer["until"] = json!(NOW + Duration::from_mins(90));
    let bots = json!([bot("lead", "idle", "Plans", 1), bot("builder", "waiting_for_approval", "Builds", 1), reviewer]);
    let tasks = json!([
        task(1, None, ["owner", "lead", "Add a dark theme"], 120),
        task(2, Some(1), ["lead", "builder", "Write the styles, 深色主题, and keep the contrast high enough"], 45),
        task(3, Some(2), ["builder", "reviewer", "Check\nthe colours"], 3),
    ]);
    let mail = json!([
        message(1, ["owner", "lead", "task", "Add a dark theme"]),
        message(2, ["lead", "builder", "note", "Hi"])
    ]);
    Snapshot {
        changes: Vec::new(),
        crews: from_value(json!([crew])).unwrap(),
        bots: from_value(bots).unwrap(),
        tasks: from_value(tasks).unwrap(),
        inbox: from_value(inbox.into()).unwrap(),
        mail: from_value(mail).unwrap(),
    }
}

struct Top {
    app: App,
    terminal: Terminal<TestBackend>,
}

impl Top {
    fn of(snapshot: Snapshot) -> Self {
        Self {
            app: App::new(snapshot, TimeZone::UTC, true),
            terminal: Terminal::new(TestBackend::new(80, 24)).unwrap(),
        }
    }

    fn draw(&mut self, now: Time) -> Option<Duration> {
        let mut stale_in = None;
        self.terminal.draw(|frame| stale_in = view::draw(frame, &mut self.app, now)).unwrap();
        stale_in
    }

    fn screen(&mut self) -> String {
        self.draw(NOW);
        let quoted = self.terminal.backend().to_string();
        let rows = quoted.lines().map(|row| row.split(" Hidden by").next().unwrap().trim_matches('"').trim_end());
        // A heading is in the machine's own time zone.
        (rows.collect::<Vec<_>>().join("\n") + "\n").replace(&render::local_time(NOW), "YYYY-MM-DD hh:mm:ss")
    }

    /// Draws before each key, as the real loop does. Gives the last key's step.
    fn press(&mut self, keys: &str) -> Step {
        keys.chars().fold(Step::Stay, |_, key| {
            self.draw(NOW);
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                key => KeyCode::Char(key),
            };
            self.app.handle(Event::Key(code.into()))
        })
    }

    #[track_caller]
    fn assert_snapshot(&mut self, name: &str) {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/commands/top/snapshots/{name}.txt"));
        let screen = self.screen();
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&file, &screen).unwrap();
        }
        assert!(std::fs::read_to_string(file).unwrap() == screen, "the screen {name} is now:\n{screen}");
    }
}

fn act(deed: Deed, text: &str) -> Step {
    Step::Do(Action { deed, text: text.into() })
}

#[test]
fn an_empty_home() {
    Top::of(Snapshot { changes: Vec::new(), crews: vec![], bots: vec![], tasks: vec![], inbox: vec![], mail: vec![] })
        .assert_snapshot("empty");
}

#[test]
fn a_crew_at_work() {
    let mut top =
        Top::of(crew_with(vec![message(8, ["lead", "owner", "note", "Halfway."]), approval(9, "Bash: npm install")]));
    top.press("j");
    top.assert_snapshot("at_work");
}

#[test]
fn a_long_list_scrolls_and_leaves_room_for_the_others() {
    let mut top = Top::of(crew_with((1..=40).map(|id| approval(id, &format!("Bash: job {id}"))).collect()));
    top.press(&"j".repeat(25));
    top.assert_snapshot("crowded");
}

#[test]
fn controls_and_invisible_characters_are_shown_as_text() {
    let mut top = Top::of(crew_with(vec![approval(9, "Bash: ls\x1b[2J\rrm\u{202e} a\u{200b}b\n\tlast  line")]));
    assert!(top.screen().contains(r"ls\u{1b}[2J\rrm\u{202e}"));
    top.press("j\n");
    top.assert_snapshot("request");
}

#[test]
fn an_approval_is_answered_only_after_all_of_it_has_shown() {
    let request: String = (0..600).map(|step| format!("step{step};")).collect();
    let mut top = Top::of(crew_with(vec![approval(9, &request)]));
    assert_eq!(top.press("ja"), Step::Stay);
    let mut seen = String::new();
    let step = loop {
        let screen = top.screen();
        let page: String = screen.lines().filter_map(|line| line.strip_prefix("  │ ")).collect();
        let start = request.find(&page).unwrap();
        assert!(start <= seen.len(), "a part was skipped");
        seen.replace_range(start.., &page);
        match top.press("A") {
            Step::Stay => assert!(top.screen().contains("Read to the end")),
            step => break step,
        }
        top.press(" ");
    };
    assert_eq!((step, seen), (act(Deed::ApproveAlways(MessageId(9)), ""), request));
}

#[test]
fn a_list_that_shifts_never_moves_the_selection() {
    let [one, two, three] = [1, 2, 3].map(|id| approval(id, &format!("Bash: job {id}")));
    let mut top = Top::of(crew_with(vec![two.clone(), three.clone()]));
    top.press("j");
    top.app.update(Ok(Rc::new(crew_with(vec![one.clone(), two, three.clone()]))));
    assert_eq!(top.press("aa"), act(Deed::Approve(MessageId(2)), ""));

    top.press("a");
    top.app.update(Ok(Rc::new(crew_with(vec![one, three]))));
    assert!(!top.screen().contains("\n>"));
    assert_eq!([top.press("a"), top.press("a"), top.press("d\n")], [Step::Stay, Step::Stay, Step::Stay]);
}

#[test]
fn pasted_text_is_never_taken_for_keys() {
    let mut top = Top::of(crew_with(vec![approval(9, "Bash: ls")]));
    top.press("j\n");
    assert_eq!(top.app.handle(Event::Paste("aaa".into())), Step::Stay);
    top.press("d");
    top.app.handle(Event::Paste("not\r\nnow".into()));
    assert_eq!(top.press("\n"), act(Deed::Deny(MessageId(9)), "not\nnow"));
}

#[test]
fn cancelling_needs_a_yes_and_refused_text_is_kept() {
    let mut top = Top::of(crew_with(vec![]));
    assert_eq!(top.press("\t\tjc\n"), Step::Stay);
    assert_eq!(top.press("cy"), act(Deed::Cancel(TaskId(2)), ""));
    let Step::Do(action) = top.press("rquickly\n") else { panic!("nothing was sent") };
    top.app.conclude(action, Err(Failure::Refused("Not now.".into())));
    assert!(top.screen().ends_with(&format!("Not now.\nAdd to {}: quickly\n", TaskId(2))));
}

#[test]
fn without_colour_the_text_is_the_same() {
    let mut top = Top::of(crew_with(vec![approval(9, "Bash: ls")]));
    let coloured = |top: &Top| top.terminal.backend().buffer().content.iter().any(|cell| cell.fg != Color::Reset);
    let screen = top.screen();
    assert!(coloured(&top));
    top.app.colour = false;
    assert_eq!(top.screen(), screen);
    assert!(!coloured(&top));
}

#[test]
fn the_clock_ticks_only_as_a_countdown_needs() {
    let mut snapshot = crew_with(vec![]);
    snapshot.bots.clear();
    snapshot.tasks.drain(..2);
    let deadline = snapshot.tasks[0].deadline;
    let (mut top, mut now, mut ticks) = (Top::of(snapshot), NOW, 0);
    while now < deadline + Duration::from_mins(30) {
        let next = now + top.draw(now).unwrap();
        let just_before = next - Duration::from_millis(2);
        let amount = |at: Time| time::rough(deadline.since(at).max(at.since(deadline)));
        assert_eq!(amount(just_before.max(now)), amount(now), "a change was missed");
        (now, ticks) = (next, ticks + 1);
    }
    assert!(ticks < 250, "{ticks}");
    top.app.update(Ok(Rc::new(Snapshot { tasks: vec![], bots: vec![], ..crew_with(vec![]) })));
    assert_eq!(top.draw(now), None);
}

#[test]
fn no_size_of_terminal_breaks_it() {
    for (width, height) in [(0, 0), (1, 1), (39, 24), (40, 12), (41, 13), (300, 100)] {
        let mut top = Top::of(crew_with(vec![approval(9, &"宽".repeat(200))]));
        top.terminal.backend_mut().resize(width, height);
        assert_eq!(top.press("j\n  qdsome words\n\t\tcy"), act(Deed::Cancel(TaskId(1)), ""));
    }
}
