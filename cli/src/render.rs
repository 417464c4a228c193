//! The broker's views as people read them, where several commands show the same one.

use crewline_shared::protocol::{BotView, CrewView, DeliveryState, LogLine, TaskStatus, TaskView};
use crewline_shared::time::{self, Time};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::output::Screen;
use crate::text;

pub fn local_time(time: Time) -> String {
    Timestamp::from(time).to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn bots(screen: Screen, bots: &[BotView]) -> Screen {
    let rows = bots.iter().map(|bot| {
        [
            format!("@{}", bot.handle),
            bot.crew.clone(),
            bot.engine.to_string(),
            bot.presence.to_string(),
            bot.open_tasks.to_string(),
            bot.waiting_mail.to_string(),
            text::excerpt(&bot.role),
        ]
    });
    screen.table(["BOT", "CREW", "ENGINE", "STATE", "TASKS", "MAIL", "ROLE"], rows)
}

pub fn task_state(task: &TaskView) -> String {
    match task.status {
        TaskStatus::Open => format!("open, {}", time::due(task.deadline, Time::now())),
        status if task.late => format!("{status}, late"),
        status => status.to_string(),
    }
}

/// Where an assignee with a worktree left its work.
pub fn work(task: &TaskView) -> Option<String> {
    let commit = task.commit.as_deref()?;
    Some(format!("{} at {}", task.branch.as_deref()?, commit.get(..12).unwrap_or(commit)))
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

pub fn message(screen: Screen, line: &LogLine) -> Screen {
    let LogLine { id, crew, from, to, kind, delivery, .. } = line;
    let task = line.task.map(|task| format!(" {task}")).unwrap_or_default();
    let mut heading = format!("{} @{from} → @{to} · {crew} · {kind}{task} · {id}", local_time(line.time));
    if let Some(why) = withdrawal(line) {
        return screen.heading(format!("{heading} · withdrawn ({})", text::one_line(why))).body(&line.body);
    }
    if *delivery != DeliveryState::Received {
        heading += &format!(" · {delivery}");
    }
    if line.failed_attempts > 0 {
        heading += &format!(" · {}", text::count(line.failed_attempts as usize, "failed attempt"));
    }
    let screen = screen.heading(heading).body(&line.body);
    line.problem.iter().fold(screen, |screen, problem| screen.line(format!("  Problem: {}", text::one_line(problem))))
}
