//! The texts of `crew_roster` and `my_tasks`.

use std::fmt::Write;
use std::time::Duration;

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{BotState, Engine, Presence};
use crewline_shared::text::count;
use crewline_shared::time::{Time, due};

use super::auth::Caller;
use super::queue::Work;
use super::tools::RESULT_BYTES;
use crate::error::Result;
use crate::model::{Crew, Filter, Member, Task};
use crate::rules::arguments::Side;
use crate::rules::envelope::fitting;
use crate::rules::forgery::defang;
use crate::rules::presence;
use crate::rules::text::preview;

/// The most tasks of each side in a short listing.
const LISTED: usize = 25;
const BOOKMARK_LIFE: Duration = Duration::from_secs(300);
const PREVIEW_CHARS: usize = 120;

/// Where a full listing that did not fit goes on.
#[derive(Clone, Copy)]
pub struct Bookmark {
    side: Side,
    made: Time,
    task: MessageId,
    read_bytes: usize,
}

impl Work<'_> {
    pub fn presence(&self, bot: &Member, crew: &Crew) -> Result<Presence> {
        let (activity, listeners) = self.live.bot(bot.id, |live| (live.activity, live.listeners));
        let activity = match (bot.engine, activity.map(|(state, _)| state)) {
            (Some(Engine::External), _) => (listeners > 0).then_some(BotState::Idle),
            (Some(Engine::Claude), None | Some(BotState::Idle)) if self.awaits_approval(bot.id)? => {
                Some(BotState::WaitingForApproval)
            }
            (_, activity) => activity,
        };
        Ok(presence::of(bot, crew, activity, self.now))
    }

    pub fn roster(&self, caller: &Caller) -> Result<String> {
        let (me, crew) = (caller.member(), caller.crew());
        let mut lines = vec![format!("You are @{} in the crew {}.", me.handle, crew.name)];
        let members = self.db.bots(Filter::Only(crew.id))?;
        let role_bytes = (RESULT_BYTES / members.len().max(1)).saturating_sub(200);
        for member in members {
            let bot = self.db.bot(member.id)?;
            let mut facts = vec![format!("@{}", member.handle)];
            facts.push(if member.id == me.id { "you".into() } else { self.presence(&member, crew)?.to_string() });
            facts.push(count(self.db.open_task_count(member.id)?, "open task"));
            facts.extend((member.engine == Some(Engine::Command)).then(|| "a program: tasks only".to_owned()));
            facts.extend(bot.settings.worktree.map(|tree| format!("branch {} in {}", tree.branch, bot.dir.display())));
            let role = preview(&bot.role, bot.role[..bot.role.floor_char_boundary(role_bytes)].chars().count());
            facts.extend((!role.is_empty()).then(|| format!("role: {role}")));
            lines.push(facts.join(" · "));
        }
        lines.push("@owner · the person who runs this crew".into());
        Ok(defang(&lines.join("\n")).into_owned())
    }

    /// Both sides, a line a task.
    pub fn short_listing(&self, me: &Member) -> Result<String> {
        let mut text = String::new();
        for side in [Side::Assigned, Side::Requested] {
            let tasks = self.db.open_tasks(me.id, side)?;
            for task in tasks.iter().take(LISTED) {
                let start = preview(&self.text_to_list(task, side)?, PREVIEW_CHARS);
                let start = &start[..start.floor_char_boundary(PREVIEW_CHARS + 40)];
                let _ = writeln!(text, "{}: {}", self.heading(task, side)?, defang(start));
            }
            if tasks.len() > LISTED {
                let _ = writeln!(text, "{} more: call my_tasks with role \"{side}\".", tasks.len() - LISTED);
            }
        }
        Ok(if text.is_empty() { "No open tasks.".into() } else { text.trim_end().to_owned() })
    }

    /// One side with whole bodies. What does not fit in `room` comes with the next such call.
    pub fn full_listing(&self, me: &Member, side: Side, room: usize) -> Result<String> {
        let tasks = self.db.open_tasks(me.id, side)?;
        // A bookmark that was left lying must not hide the start of the list from a later call.
        let from = self.live.bot(me.id, |bot| bot.listing.take());
        let from = from.filter(|mark| mark.side == side && self.now.since(mark.made) < BOOKMARK_LIFE);
        let earlier = from.and_then(|mark| tasks.iter().position(|task| task.message == mark.task));
        let from = from.filter(|_| earlier.is_some());
        let mut text = String::new();
        let end = match earlier {
            None | Some(0) => String::new(),
            Some(earlier) => format!(" {} came before this page; call again to start over.", count(earlier, "task")),
        };
        for task in tasks {
            if from.is_some_and(|mark| task.message < mark.task) {
                continue;
            }
            let read_bytes = from.filter(|mark| mark.task == task.message).map_or(0, |mark| mark.read_bytes);
            let rest = self.text_to_list(&task, side)?;
            let rest = rest.get(read_bytes..).unwrap_or(&rest);
            let part = fitting(rest, room.saturating_sub(text.len()).max(100));
            let whole = part.len() == rest.len() && text.len() < room;
            let shown = whole || text.is_empty();
            if shown {
                let continued = if read_bytes > 0 { " · continued" } else { "" };
                let _ = writeln!(text, "[crewline] {}{continued}\n{}", self.heading(&task, side)?, defang(part));
            }
            if !whole {
                let mark = Bookmark {
                    side,
                    made: self.now,
                    task: task.message,
                    read_bytes: read_bytes + if shown { part.len() } else { 0 },
                };
                self.live.bot(me.id, |bot| bot.listing = Some(mark));
                return Ok(format!("{text}[crewline] This list continues: call my_tasks with role \"{side}\" again."));
            }
        }
        Ok(if text.is_empty() {
            format!("No open {side} tasks.")
        } else {
            format!("{text}[crewline] End of the list.{end}")
        })
    }

    /// A task's text first comes as mail, so that the broker knows who has seen it.
    fn text_to_list(&self, task: &Task, side: Side) -> Result<String> {
        let known = side == Side::Requested || self.db.was_offered(task.message, task.assignee)?;
        if known { self.db.body(task.message) } else { Ok("(its text comes as mail)".into()) }
    }

    fn heading(&self, task: &Task, side: Side) -> Result<String> {
        let (label, other) = match side {
            Side::Assigned => ("assigned to you by", task.requester),
            Side::Requested => ("requested by you of", task.assignee),
        };
        Ok(format!("{} · {label} @{} · {}", task.id, self.db.member(other)?.handle, due(task.deadline, self.now)))
    }
}
