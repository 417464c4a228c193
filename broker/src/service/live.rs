//! What is true only of this run of the broker: who waits for what, and what each bot is doing.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crewline_shared::ids::{CallId, MessageId, TaskId};
use crewline_shared::protocol::{BotState, WatchKind, WatchLine};
use crewline_shared::time::Time;
use tokio_util::sync::CancellationToken;

use crate::model::MemberId;
use crate::rules::rate::SendWindow;

const WATCHED_LINES: usize = 200;
const WATCHED_LINE_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Its mail, its settings, its token or its hold.
    Member(MemberId),
    Task(TaskId),
    Watched(MemberId),
    /// Mail for the owner, in any crew.
    Owner,
    /// A bot was added.
    Bots,
    Config,
    Courier,
    Anything,
}

/// Rings once. Taken inside the operation that found nothing to do, it cannot miss a change.
pub struct Bell(CancellationToken);

impl Bell {
    pub async fn rung(&self) {
        self.0.cancelled().await;
    }
}

#[derive(Default)]
pub struct Live(Mutex<State>);

#[derive(Default)]
struct State {
    bells: HashMap<Topic, CancellationToken>,
    bots: HashMap<MemberId, LiveBot>,
    revision: u64,
    courier_wakes: Option<Time>,
    http: Option<String>,
    http_problem: Option<String>,
}

#[derive(Default)]
pub struct LiveBot {
    /// What its engine last reported, and when.
    pub activity: Option<(BotState, Time)>,
    /// The broker has a process of this bot's.
    pub running: bool,
    /// Claude Code holds mail that the model has not been shown yet.
    pub mail_queued: bool,
    /// The approvals that its turn is blocked on.
    pub asking: Vec<MessageId>,
    /// Calls that wait for its mail.
    pub listeners: u32,
    pub sends: SendWindow,
    /// Where a listing of tasks that did not fit goes on.
    pub listing: Option<super::listing::Bookmark>,
    /// Its last few, oldest first.
    pub receipts: VecDeque<Receipt>,
    watched: VecDeque<WatchLine>,
}

pub struct Receipt {
    pub batch: CallId,
    pub time: Time,
    pub messages: Vec<MessageId>,
}

/// Shows an external bot as idle for as long as it lasts.
pub struct Listening<'a>(&'a Live, MemberId);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.bot(self.1, |bot| bot.listeners -= 1);
        self.0.ring([Topic::Anything]);
    }
}

impl Live {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn bell(&self, topic: Topic) -> Bell {
        Bell(self.state().bells.entry(topic).or_default().clone())
    }

    pub(super) fn ring(&self, topics: impl IntoIterator<Item = Topic>) {
        let mut state = self.state();
        for topic in topics {
            state.revision += u64::from(topic == Topic::Anything);
            state.bells.remove(&topic).inspect(CancellationToken::cancel);
        }
    }

    /// Never 0, and different after every change and in every run of the broker.
    pub(super) fn revision(&self) -> u64 {
        self.state().revision + (u64::from(std::process::id()) << 31)
    }

    pub(super) fn bot<T>(&self, id: MemberId, visit: impl FnOnce(&mut LiveBot) -> T) -> T {
        visit(self.state().bots.entry(id).or_default())
    }

    pub(super) fn set_activity(&self, id: MemberId, state: Option<BotState>, now: Time) {
        let before = self.bot(id, |bot| std::mem::replace(&mut bot.activity, state.map(|state| (state, now))));
        if before.map(|(state, _)| state) != state {
            self.ring([Topic::Anything]);
        }
    }

    pub(super) fn listening(&self, id: MemberId) -> Listening<'_> {
        self.bot(id, |bot| bot.listeners += 1);
        self.ring([Topic::Anything]);
        Listening(self, id)
    }

    pub(super) fn courier_wakes(&self) -> Option<Time> {
        self.state().courier_wakes
    }

    pub(super) fn set_courier_wakes(&self, time: Option<Time>) {
        self.state().courier_wakes = time;
    }

    /// The URL at which `/mcp` listens.
    pub fn http(&self) -> Option<String> {
        self.state().http.clone()
    }

    pub fn set_http(&self, url: Option<String>) {
        self.state().http = url;
    }

    pub fn http_problem(&self) -> Option<String> {
        self.state().http_problem.clone()
    }

    pub fn set_http_problem(&self, problem: Option<String>) {
        self.state().http_problem = problem;
    }

    /// Adds a step of a bot's work for `bot watch`. Only the last few are kept, and only in memory.
    pub fn show(&self, id: MemberId, kind: WatchKind, text: &str) {
        let end = text.floor_char_boundary(WATCHED_LINE_BYTES);
        let text = format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" });
        let time = Time::now();
        self.bot(id, |bot| {
            // Numbered by time, so that a watcher's place still holds after a restart.
            let number = bot.watched.back().map_or(0, |line| line.number + 1).max(time.0.unsigned_abs() * 1000);
            if bot.watched.len() == WATCHED_LINES {
                bot.watched.pop_front();
            }
            bot.watched.push_back(WatchLine { number, time, kind, text });
        });
        self.ring([Topic::Watched(id)]);
    }

    pub(super) fn watched_after(&self, id: MemberId, after: u64) -> Vec<WatchLine> {
        self.bot(id, |bot| bot.watched.iter().filter(|line| line.number > after).cloned().collect())
    }
}
