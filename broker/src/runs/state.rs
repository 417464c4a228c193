//! What one process is doing, as its driver's events tell it, and what each event writes to the database.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crewline_shared::ids::{MessageId, Secret, TaskId};
use crewline_shared::protocol::{Verdict, WatchKind};
use crewline_shared::time::Time;

use super::failures::Outcome;
use crate::auth::{self, Caller, TokenHash};
use crate::courier::ledger::{self, CallName, Report};
use crate::crews::{self, Run};
use crate::db::{Filter, RunId, Tx};
use crate::engines::{Cause, Event, Failure, Profile, Start, TurnEnd};
use crate::error::Result;
use crate::host::Credentials;
use crate::spend::Purpose;
use crate::tasks::{self, Side};
use crate::text::preview;
use crate::workspaces::Checkpoint;
use crate::{approvals, events, mail, spend};

/// A process that has lived this long is in no crash loop.
const STEADY_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct State {
    pub run: RunId,
    pub token: Secret,
    pub profile: Arc<Profile>,
    pub ready: bool,
    pub in_turn: bool,
    pub retrying: bool,
    /// How many commands or subagents run in the background.
    pub background: usize,
    /// Background work has ended since the last turn began.
    pub follow_up_due: bool,
    /// When its last turn ended, or its background work last changed or asked the model.
    pub idle_since: Time,
    /// For a change's run: when its task ended.
    pub off_duty_since: Option<Time>,
    pub last_words: String,
    /// The tasks that the latest mail was about.
    pub about: Vec<TaskId>,
    /// Those of them that it was given while they were its own and open.
    pub assigned: Vec<TaskId>,
    /// Where the mail was only crewmates' notes: the task that one of them was working on.
    pub note_from: Option<TaskId>,
    pub questions: Vec<OpenQuestion>,
    /// The model requests that wait for leave, by the driver's name for each, and since when.
    pub requests: Vec<(String, Time)>,
    /// Those that have had leave, and no cost yet.
    pub under_way: Vec<String>,
    /// The most that it has spent between two readings.
    pub dearest_usd: f64,
    /// The model has answered it.
    pub answered: bool,
    cost_usd: f64,
    credentials: Arc<Credentials>,
    has_conversation: bool,
    born: Time,
    announced: bool,
    progressed: bool,
    /// Set once the process is to end: with its failure, if it has one.
    ending: Option<Option<Failure>>,
}

/// A question that the turn is blocked on.
#[derive(Clone)]
pub struct OpenQuestion {
    /// The driver's name for it.
    pub id: String,
    pub approval: MessageId,
    pub since: Time,
}

/// The warnings that the owner has had about a bot. Each start shows them again, and once is enough.
#[derive(Clone, Default)]
struct Warned(HashSet<String>);

impl State {
    pub fn new(run: RunId, start: &Start, now: Time, credentials: Credentials) -> Self {
        Self {
            run,
            token: start.token.clone(),
            profile: Arc::new(start.profile.clone()),
            ready: false,
            in_turn: false,
            retrying: false,
            background: 0,
            follow_up_due: false,
            idle_since: now,
            off_duty_since: None,
            last_words: String::new(),
            about: Vec::new(),
            assigned: Vec::new(),
            note_from: None,
            questions: Vec::new(),
            requests: Vec::new(),
            under_way: Vec::new(),
            dearest_usd: 0.0,
            answered: false,
            cost_usd: 0.0,
            credentials: Arc::new(credentials),
            has_conversation: start.engine.capabilities().has_conversation,
            born: now,
            announced: false,
            progressed: false,
            ending: None,
        }
    }

    /// The first cause stands, since an interruption makes errors of its own.
    pub fn end(&mut self, failure: Option<Failure>) {
        if self.ending.is_none() || failure.as_ref().is_some_and(|failure| failure.cause == Cause::ConversationLost) {
            self.ending =
                Some(failure.map(|failure| Failure { words: self.credentials.hide(&failure.words), ..failure }));
        }
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    pub fn into_outcome(self) -> Outcome {
        Outcome { failure: self.ending.flatten(), progressed: self.progressed, cost_usd: self.cost_usd }
    }

    /// None once the process has lost its token.
    pub fn caller(&self, tx: &Tx) -> Result<Option<Caller>> {
        auth::bearer(tx, TokenHash::of(&self.token))
    }

    pub fn step(&self, tx: &Tx, kind: WatchKind, text: &str) -> Result<()> {
        events::record_step(tx, self.run, kind, &self.credentials.hide(text))
    }

    /// Shows in `bot watch` that a conversation's process has begun.
    pub fn announce(&mut self, tx: &Tx) -> Result<()> {
        let first_time = !std::mem::replace(&mut self.announced, true);
        if first_time && self.has_conversation { self.step(tx, WatchKind::Event, "waking") } else { Ok(()) }
    }

    /// For when the process has gone.
    pub fn record_end(&mut self, tx: &Tx) -> Result<()> {
        let text = self.ending.get_or_insert(None).as_ref().map_or("asleep".into(), |failure| failure.words.clone());
        if self.has_conversation { self.step(tx, WatchKind::Event, &text) } else { Ok(()) }
    }

    /// Receipts and spend count even if the process has lost its token. `checkpoint` is for a program's result.
    pub fn apply(&mut self, tx: &Tx, event: Event, checkpoint: Option<&Checkpoint>) -> Result<()> {
        let run = || crews::run(tx, self.run);
        match event {
            Event::Ready => self.ready = true,
            Event::ConversationBegan(conversation) if self.caller(tx)?.is_some() => {
                crews::set_conversation(tx, self.run, Some(conversation))?;
            }
            Event::ConversationBegan(_) => {}
            Event::Taken(batch) => ledger::report(tx, &run()?, CallName::Id(batch), Report::Written)?,
            Event::Received(batch) => ledger::confirm(tx, &run()?, batch)?,
            Event::TurnStarted => (self.in_turn, self.retrying, self.follow_up_due) = (true, false, false),
            Event::Retrying(retrying) => self.retrying = retrying,
            Event::Background(count) => {
                self.follow_up_due |= count < self.background;
                (self.background, self.idle_since) = (count, tx.now);
            }
            Event::Step(kind, text) => {
                self.answered |= kind == WatchKind::Tool;
                self.step(tx, kind, &text)?;
            }
            Event::Question { id, request, rules } => self.ask_owner(tx, id, &request, &rules)?,
            Event::QuestionWithdrawn(id) => {
                self.questions.retain(|question| question.id != id);
                self.requests.retain(|(request, _)| *request != id);
            }
            Event::WantsRequest(id) => {
                self.requests.push((id, tx.now));
                self.idle_since = tx.now;
            }
            Event::RequestCounted(id) => self.under_way.retain(|request| *request != id),
            Event::Totals(totals) => {
                let cost = spend::count(
                    tx,
                    &run()?,
                    self.note_from.map_or(Purpose::Mail(&self.about), Purpose::NoteFrom),
                    &totals,
                )?;
                // Before that, it is what an earlier process left uncounted.
                if self.ready && cost > 0.0 {
                    (self.cost_usd, self.dearest_usd) = (self.cost_usd + cost, self.dearest_usd.max(cost));
                    self.answered = true;
                }
            }
            Event::Omission(text) | Event::Restriction(text) => mail::tell_owner_once(tx, run()?.crew, &text)?,
            Event::Warning(warning) => warn_owner(tx, &run()?, &warning)?,
            Event::TurnEnded(end) => self.end_turn(tx, end, checkpoint)?,
            Event::Failed(failure) => self.end(Some(failure)),
        }
        Ok(())
    }

    fn ask_owner(&mut self, tx: &Tx, id: String, request: &str, rules: &[String]) -> Result<()> {
        let Some(caller) = self.caller(tx)?.filter(|_| !self.is_ending()) else { return Ok(()) };
        let open = tasks::open_tasks(tx, self.run, Side::Assigned, MessageId(0), u32::MAX)?;
        let task = open.iter().rfind(|task| self.about.contains(&task.id)).or(open.last()).map(|task| task.id);
        let approval = approvals::ask(tx, caller.run(), (task, &self.about), request, rules)?;
        self.questions.push(OpenQuestion { id, approval, since: tx.now });
        self.step(tx, WatchKind::Event, &format!("asking the owner ({approval}): {request}"))
    }

    fn end_turn(&mut self, tx: &Tx, end: TurnEnd, checkpoint: Option<&Checkpoint>) -> Result<()> {
        (self.in_turn, self.retrying, self.idle_since, self.note_from) = (false, false, tx.now, None);
        if self.background == 0 {
            self.under_way.clear();
        }
        match end {
            TurnEnd::Finished { last_words } => {
                (self.last_words, self.answered) = (last_words, true);
                // What a turn leaves running may be the very thing that crashes each process.
                self.progressed |= self.background == 0 || tx.now.since(self.born) > STEADY_AFTER;
                self.step(tx, WatchKind::Event, "the turn ended")?;
            }
            TurnEnd::Empty => {}
            TurnEnd::Result { verdict, text, broken } => {
                self.end(None);
                // A failure's text ends with the program's stderr, which nobody chose to pass on.
                let text = if matches!(verdict, Verdict::Failed | Verdict::Revise) {
                    self.credentials.hide(&text)
                } else {
                    text
                };
                if let (Some(caller), Some(&task)) = (self.caller(tx)?, self.assigned.first()) {
                    settle_by_program(tx, &caller, task, (verdict, &text), broken, checkpoint)?;
                }
            }
            // The crew's cap decides whether the next process starts.
            TurnEnd::OverBudget => self.end(None),
            TurnEnd::Failed(failure) => self.end(Some(failure)),
        }
        Ok(())
    }
}

/// A program's exit is its result and its receipt. The owner hears of a program that is itself at fault.
fn settle_by_program(
    tx: &Tx,
    caller: &Caller,
    task: TaskId,
    (verdict, result): (Verdict, &str),
    broken: bool,
    checkpoint: Option<&Checkpoint>,
) -> Result<()> {
    let Some(task) = tasks::task(tx, Filter::Only(caller.crew().id), task)? else { return Ok(()) };
    let me = caller.run();
    tasks::complete(tx, caller, &task, result, verdict, checkpoint)?;
    mail::receive(tx, task.message, me)?;
    if broken && task.duty.is_none() && !crews::run(tx, task.requester)?.is_owner() {
        mail::tell_owner(tx, me.crew, &format!("@{} failed {}: {}", me.handle, task.id, preview(result, 300)))?;
    }
    Ok(())
}

/// Tells the owner once for as long as this broker runs.
pub fn warn_owner(tx: &Tx, run: &Run, warning: &str) -> Result<()> {
    let Warned(mut given) = tx.recall(run.member.0);
    if given.insert(warning.into()) {
        tx.remember(run.member.0, Warned(given));
        mail::tell_owner(tx, run.crew, &format!("@{}: {warning}", run.handle))?;
    }
    Ok(())
}
