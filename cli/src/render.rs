//! The broker's views as people read them, where several commands show the same one.

use std::collections::HashMap;

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{
    ApprovalAnswer, BotView, CrewView, DeliveryState, LogLine, TaskStatus, TaskView, WorkState,
};
use crewline_shared::text::{count, short_commit};
use crewline_shared::time::{self, Time};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::output::Screen;
use crate::text;

pub fn local_time(time: Time) -> String {
    Timestamp::from(time).to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// For a table: the time of day, with the date unless that is today's.
pub fn short_time(time: Time) -> String {
    let [then, now] = [time, Time::now()].map(|time| Timestamp::from(time).to_zoned_datetime(TimeZone::system()));
    then.strftime(if then.date() == now.date() { "%H:%M" } else { "%m-%d %H:%M" }).to_string()
}

/// How long a task took, or has been open.
pub fn time_taken(created: Time, settled: Option<Time>) -> String {
    time::rough(settled.unwrap_or_else(Time::now).since(created))
}

pub fn bots(screen: Screen, bots: &[BotView]) -> Screen {
    let rows = bots.iter().map(|bot| {
        [
            format!("@{}", bot.handle),
            bot.crew.clone(),
            bot.engine.to_string(),
            text::within(&bot.presence.to_string(), 80),
            bot.open_tasks.to_string(),
            bot.waiting_mail.to_string(),
            text::excerpt(&bot.role),
        ]
    });
    screen.table(["BOT", "CREW", "ENGINE", "STATE", "TASKS", "MAIL", "ROLE"], rows)
}

pub fn task_state(task: &TaskView) -> String {
    match task.status {
        TaskStatus::Open if let Some(why) = &task.held_up => format!("open, held up ({why})"),
        TaskStatus::Open => format!("open, {}", time::due(task.deadline, Time::now())),
        status if task.late => format!("{status}, late"),
        status => status.to_string(),
    }
}

pub fn headline(task: &TaskView) -> String {
    format!("{} @{} → @{} · {}", task.id, task.from, task.to, task_state(task))
}

/// Each task after its parent, with the lines that lead to it. One whose parent is not given is a root.
pub fn tree(tasks: &[TaskView]) -> Vec<(String, &TaskView)> {
    let mut children: HashMap<_, Vec<_>> = tasks.iter().map(|task| (Some(task.id), Vec::new())).collect();
    for task in tasks {
        let parent = task.parent.filter(|&parent| children.contains_key(&Some(parent)));
        children.entry(parent).or_default().push(task);
    }
    let roots = children.remove(&None).unwrap_or_default();
    let mut stack: Vec<_> = roots.into_iter().rev().map(|task| (task, String::new(), String::new())).collect();
    let mut rows = Vec::new();
    while let Some((task, branch, trunk)) = stack.pop() {
        rows.push((branch, task));
        for (from_end, &child) in children[&Some(task.id)].iter().rev().enumerate() {
            let (fork, rail) = if from_end == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            stack.push((child, format!("{trunk}{fork}"), format!("{trunk}{rail}")));
        }
    }
    rows
}

pub fn how_to_answer(approval: MessageId) -> String {
    format!(
        "  To allow it: crewline approve {approval} [--always]\n  To refuse: crewline deny {approval} [--reason TEXT]"
    )
}

/// Where an assignee with a worktree left its work.
pub fn work(task: &TaskView) -> Option<String> {
    let commit = task.commit.as_deref()?;
    let place = format!("branch {} at {}", task.branch.as_deref()?, short_commit(commit));
    let work = match task.work? {
        WorkState::Committed => format!("on {place}"),
        WorkState::Uncommitted => format!("not all committed, in @{}'s folder on top of {place}", task.to),
        WorkState::Unchanged => "no files changed".into(),
    };
    Some(if task.mixed { format!("{work}, together with other tasks") } else { work })
}

/// Today's spend against the cap.
pub fn spend(crew: &CrewView) -> String {
    let spent = text::dollars(crew.spent_today_usd);
    match crew.daily_cap_usd {
        0.0 => format!("{spent} today, no cap"),
        cap => format!("{spent} of {} today", text::dollars(cap)),
    }
}

/// Why the broker took a message back. That is no failure to deliver it.
pub fn withdrawal(line: &LogLine) -> Option<&str> {
    Some(line.problem.as_deref()?.strip_prefix("withdrawn")?.trim_start_matches([':', ' ']))
}

/// How a request for approval ended.
pub fn answer(line: &LogLine) -> Option<String> {
    Some(match (line.answer?, &line.reason) {
        (ApprovalAnswer::Always, _) => "approved, always".into(),
        (answer, Some(reason)) => format!("{answer} ({})", text::one_line(reason)),
        (answer, None) => answer.to_string(),
    })
}

pub fn message(screen: Screen, line: &LogLine) -> Screen {
    let LogLine { id, crew, from, to, kind, delivery, .. } = line;
    let task = line.task.map(|task| format!(" {task}")).unwrap_or_default();
    let mut heading = format!("{} @{from} → @{to} · {crew} · {kind}{task} · {id}", local_time(line.time));
    if let Some(why) = withdrawal(line) {
        return screen.heading(format!("{heading} · withdrawn ({})", text::one_line(why))).body(&line.body);
    }
    if let Some(answer) = answer(line) {
        heading += &format!(" · {answer}");
    } else if *delivery != DeliveryState::Received {
        heading += &format!(" · {delivery}");
    }
    if line.failed_attempts > 0 {
        heading += &format!(" · {}", count(line.failed_attempts, "failed attempt"));
    }
    let screen = screen.heading(heading).body(&line.body);
    line.problem.iter().fold(screen, |screen, problem| screen.line(format!("  Problem: {}", text::one_line(problem))))
}
