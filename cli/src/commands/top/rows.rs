//! A snapshot as sections of one-line rows.

use crewline_shared::ids::{ChangeId, MessageId, ProposalId, TaskId};
use crewline_shared::protocol::{
    BotState, BotView, ChangeState, ChangeView, DeliveryState, LogLine, MessageKind, TaskView,
};
use crewline_shared::text::count;
use crewline_shared::time::{self, Time};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};

use super::feed::Snapshot;
use crate::pending::Pending;
use crate::{commands, render, text};

/// More of a text than any row has room for.
const ROW_BYTES: usize = 1000;

/// Names an item whatever its place, so that a list that shifts cannot move the selection.
#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Waiting(MessageId, String),
    Bot(String, String),
    Change(ChangeId),
    Task(TaskId),
    Mail(MessageId, String),
}

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Waiting(&'a LogLine),
    Bot(&'a BotView),
    Change(&'a ChangeView),
    Task(&'a TaskView),
    Mail(&'a LogLine),
}

pub struct Row<'a> {
    pub item: Item<'a>,
    /// The lines of the task tree that lead to it.
    branch: String,
}

pub struct Section<'a> {
    pub title: &'static str,
    pub when_empty: &'static str,
    pub rows: Vec<Row<'a>>,
}

impl Item<'_> {
    /// The proposal that waits for review, if this is one.
    pub fn proposal(self) -> Option<ProposalId> {
        if let Self::Waiting(line) = self { line.proposal() } else { None }
    }

    /// The change that it is, or says is waiting.
    pub fn change(self) -> Option<ChangeId> {
        match self {
            Self::Waiting(line) => line.change(),
            Self::Change(change) => Some(change.id),
            _ => None,
        }
    }

    pub fn key(self) -> Key {
        match self {
            Self::Waiting(line) => Key::Waiting(line.id, line.to.clone()),
            Self::Bot(bot) => Key::Bot(bot.crew.clone(), bot.handle.clone()),
            Self::Change(change) => Key::Change(change.id),
            Self::Task(task) => Key::Task(task.id),
            Self::Mail(line) => Key::Mail(line.id, line.to.clone()),
        }
    }
}

impl Snapshot {
    pub fn sections(&self) -> Vec<Section<'_>> {
        let row = |item| Row { item, branch: String::new() };
        let mut waiting: Vec<_> = self.inbox.iter().collect();
        // What holds up a bot comes first.
        waiting.sort_by_key(|line| (Pending::of(line) != Some(Pending::Approval), line.kind != MessageKind::Task));
        let tasks = render::tree(&self.tasks).into_iter().map(|(branch, task)| Row { item: Item::Task(task), branch });
        let mut sections = vec![
            Section {
                title: "Waiting for you",
                when_empty: "Nothing.",
                rows: waiting.into_iter().map(Item::Waiting).map(row).collect(),
            },
            Section {
                title: "Bots",
                when_empty: commands::bot::NO_BOTS,
                rows: self.bots.iter().map(Item::Bot).map(row).collect(),
            },
            Section { title: "Open tasks", when_empty: "None.", rows: tasks.collect() },
            Section {
                title: "Newest mail",
                when_empty: "None yet.",
                rows: self.mail.iter().rev().map(Item::Mail).map(row).collect(),
            },
        ];
        if self.crews.iter().any(|crew| crew.target.is_some()) {
            let rows = self.changes.iter().map(Item::Change).map(row).collect();
            sections.insert(
                1,
                Section { title: "Changes", when_empty: "None. To add one: crewline change add TEXT", rows },
            );
        }
        sections
    }

    pub fn find(&self, key: &Key) -> Option<Item<'_>> {
        let lists = self
            .inbox
            .iter()
            .map(Item::Waiting)
            .chain(self.bots.iter().map(Item::Bot))
            .chain(self.changes.iter().map(Item::Change));
        let mut all = lists.chain(self.tasks.iter().map(Item::Task)).chain(self.mail.iter().map(Item::Mail));
        all.find(|item| item.key() == *key)
    }
}

impl Row<'_> {
    /// The row's columns. With `several_crews` the first is its crew.
    pub fn cells(&self, several_crews: bool, zone: &TimeZone, now: Time) -> Vec<Span<'static>> {
        let (crew, mut cells) = match self.item {
            Item::Waiting(line) => {
                let what = if Pending::of(line) == Some(Pending::Undelivered) {
                    format!("dead, to @{}", line.to).red()
                } else {
                    line.kind.to_string().yellow()
                };
                (&line.crew, vec![what, format!("@{}", line.from).cyan(), start(&line.body)])
            }
            Item::Bot(bot) => (&bot.crew, bot_cells(bot, now)),
            Item::Change(change) => {
                let state = commands::change::show::state(change);
                let state = match change.state {
                    ChangeState::Stuck => state.red(),
                    _ if change.waits_for_owner => state.yellow(),
                    ChangeState::Waiting => state.into(),
                    _ => state.green(),
                };
                let about =
                    change.reason.iter().fold(change.title.clone(), |title, reason| format!("{title} · {reason}"));
                (
                    &change.crew,
                    vec![change.id.to_string().cyan(), state, text::dollars(change.cost_usd).dim(), start(&about)],
                )
            }
            Item::Task(task) => {
                let due = time::due(task.deadline, now);
                let due = match task.held_up {
                    Some(_) => "held up".yellow(),
                    None if task.deadline.since(now).as_secs() < 300 => due.red(),
                    None => due.into(),
                };
                (
                    &task.crew,
                    vec![format!("{}@{} → @{}", self.branch, task.from, task.to).cyan(), due, start(&task.body)],
                )
            }
            Item::Mail(line) => {
                let clock = Timestamp::from(line.time).to_zoned_datetime(zone.clone()).strftime("%H:%M").to_string();
                let kind = match line.delivery {
                    _ if render::withdrawal(line).is_some() => format!("{}, withdrawn", line.kind).dim(),
                    DeliveryState::Dead => format!("{}, dead", line.kind).red(),
                    DeliveryState::Waiting if line.to != "owner" => format!("{}, waiting", line.kind).into(),
                    _ => line.kind.to_string().into(),
                };
                (
                    &line.crew,
                    vec![clock.dim(), format!("@{} → @{}", line.from, line.to).cyan(), kind, start(&line.body)],
                )
            }
        };
        if several_crews {
            cells.insert(0, start(crew).dim());
        }
        cells
    }

    /// The time that the row counts down to.
    pub fn deadline(&self) -> Option<Time> {
        match self.item {
            Item::Task(task) => task.held_up.is_none().then_some(task.deadline),
            Item::Bot(bot) => bot.presence.until,
            Item::Waiting(_) | Item::Change(_) | Item::Mail(_) => None,
        }
    }
}

fn bot_cells(bot: &BotView, now: Time) -> Vec<Span<'static>> {
    let presence = &bot.presence;
    let colour = match presence.state {
        BotState::Working => Color::Green,
        BotState::Idle | BotState::Asleep | BotState::Away => Color::Reset,
        BotState::WaitingForApproval | BotState::Queued | BotState::Retrying | BotState::Paused => Color::Yellow,
        BotState::OutOfQuota | BotState::LoggedOut | BotState::OverBudget | BotState::Stopped => Color::Red,
    };
    let mut state = presence.state.to_string().replace('_', " ");
    state.extend(presence.until.map(|until| format!(" for {}", time::rough(until.since(now)))));
    state.extend(bot.terminal.then_some(", in a terminal"));
    let load =
        [(bot.open_tasks, count(bot.open_tasks, "task")), (bot.waiting_mail, count(bot.waiting_mail, "message"))];
    let load: Vec<_> = load.into_iter().filter(|(number, _)| *number > 0).map(|(_, words)| words).collect();
    let about = presence.reason.as_deref().map_or_else(|| start(&bot.role).dim(), start);
    vec![format!("@{}", bot.handle).cyan(), state.fg(colour), load.join(", ").into(), about]
}

fn start(text: &str) -> Span<'static> {
    let text = text.trim_start();
    text::one_line(&text[..text.floor_char_boundary(ROW_BYTES)]).into()
}

/// Lines up the columns, and ends a row that is too long in `…`.
pub fn aligned(rows: Vec<Vec<Span<'static>>>, width: usize) -> Vec<Line<'static>> {
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(widest).collect();
    let line = |row: Vec<Span<'static>>| {
        let (mut line, last) = (Line::default(), row.len() - 1);
        for (column, cell) in row.into_iter().enumerate().filter(|&(column, _)| widths[column] > 0) {
            let gap = if column == last { 0 } else { widths[column] - cell.width() + 2 };
            line.push_span(shortened(cell, width.saturating_sub(line.width())));
            line.push_span(" ".repeat(gap));
        }
        line
    };
    rows.into_iter().map(line).collect()
}

fn shortened(span: Span<'static>, room: usize) -> Span<'static> {
    if span.width() <= room {
        return span;
    }
    let start = super::detail::wrapped(&span.content, room.saturating_sub(1)).swap_remove(0);
    span.content(start + "…")
}
