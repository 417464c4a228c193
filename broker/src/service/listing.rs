//! The texts of `crew_roster` and `my_tasks`.

use std::fmt::Write;

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{BotState, Engine, Presence};
use crewline_shared::time::due;

use super::auth::Caller;
use super::queue::Work;
use crate::error::Result;
use crate::model::{Crew, Filter, Member, Task};
use crate::rules::arguments::Side;
use crate::rules::envelope::fitting;
use crate::rules::forgery::defang;
use crate::rules::presence;
use crate::rules::text::{count, preview};

/// The most tasks of each side in a short listing.
const LISTED: usize = 25;
const PREVIEW_CHARS: usize = 120;

/// Where a full listing that did not fit goes on.
#[derive(Clone, Copy)]
pub struct Bookmark {
    side: Side,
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
        for member in self.db.bots(Filter::Only(crew.id))? {
            let bot = self.db.bot(member.id)?;
            let mut facts = vec![format!("@{}", member.handle)];
            facts.push(if member.id == me.id { "you".into() } else { self.presence(&member, crew)?.to_string() });
            facts.push(count(self.db.open_task_count(member.id)?, "open task"));
            facts.extend((member.engine == Some(Engine::Command)).then(|| "a program: tasks only".to_owned()));
            facts.extend(bot.settings.worktree.map(|tree| format!("branch {} in {}", tree.branch, bot.dir.display())));
            facts.extend((!bot.role.is_empty()).then(|| format!("role: {}", bot.role)));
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
                let start = preview(&self.db.body(task.message)?, PREVIEW_CHARS);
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
        let from = self.live.bot(me.id, |bot| bot.listing.take()).filter(|mark| mark.side == side);
        let mut text = String::new();
        for task in self.db.open_tasks(me.id, side)? {
            if from.is_some_and(|mark| task.message < mark.task) {
                continue;
            }
            let read_bytes = from.filter(|mark| mark.task == task.message).map_or(0, |mark| mark.read_bytes);
            let rest = &self.db.body(task.message)?[read_bytes..];
            let part = fitting(rest, room.saturating_sub(text.len()).max(100));
            let whole = part.len() == rest.len() && text.len() < room;
            let shown = whole || text.is_empty();
            if shown {
                let continued = if read_bytes > 0 { " · continued" } else { "" };
                let _ = writeln!(text, "[crewline] {}{continued}\n{}", self.heading(&task, side)?, defang(part));
            }
            if !whole {
                let mark =
                    Bookmark { side, task: task.message, read_bytes: read_bytes + if shown { part.len() } else { 0 } };
                self.live.bot(me.id, |bot| bot.listing = Some(mark));
                return Ok(format!("{text}[crewline] This list continues: call my_tasks with role \"{side}\" again."));
            }
        }
        Ok(if text.is_empty() {
            format!("No open {side} tasks.")
        } else {
            format!("{text}[crewline] End of the list.")
        })
    }

    fn heading(&self, task: &Task, side: Side) -> Result<String> {
        let (label, other) = match side {
            Side::Assigned => ("assigned to you by", task.requester),
            Side::Requested => ("requested by you of", task.assignee),
        };
        Ok(format!("{} · {label} @{} · {}", task.id, self.db.member(other)?.handle, due(task.deadline, self.now)))
    }
}
