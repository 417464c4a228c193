//! The broker's views as people read them, where several commands show the same one.

use crewline_shared::protocol::{BotView, DeliveryState, LogLine, TaskStatus, TaskView};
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

pub fn message(screen: Screen, line: &LogLine) -> Screen {
    let LogLine { id, crew, from, to, kind, delivery, .. } = line;
    let task = line.task.map(|task| format!(" {task}")).unwrap_or_default();
    let mut heading = format!("{} @{from} → @{to} · {crew} · {kind}{task} · {id}", local_time(line.time));
    if *delivery != DeliveryState::Received {
        heading += &format!(" · {delivery}");
    }
    if line.failed_attempts > 0 {
        heading += &format!(" · {}", text::count(line.failed_attempts as usize, "failed attempt"));
    }
    let screen = screen.heading(heading).body(&line.body);
    line.problem.iter().fold(screen, |screen, problem| screen.line(format!("  Problem: {}", text::one_line(problem))))
}
