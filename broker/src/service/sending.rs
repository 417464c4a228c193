//! Notes and tasks on their way in.

use std::time::Duration;

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::limits;
use crewline_shared::protocol::{Engine, MessageKind, Presence, Sent, TaskStatus};
use crewline_shared::text::count;
use crewline_shared::time::due;

use super::auth::Caller;
use super::queue::Work;
use crate::error::{Error, Result, refuse};
use crate::model::{Crew, Filter, Member, OWNER, Task};
use crate::rules::text::check_body;
use crate::rules::{address, chain, names, notes, presence};
use crate::secrets;
use crate::store::NewMessage;

impl Work<'_> {
    /// With a deadline it is a task.
    pub fn send(&self, caller: &Caller, to: &str, body: &str, deadline: Option<Duration>) -> Result<Sent> {
        check_body("body", body)?;
        let handle = names::handle(to);
        match (&*handle, deadline) {
            (names::EVERYONE, None) => self.send_to_all(caller, body),
            (names::EVERYONE, Some(_)) => {
                refuse!("A task needs one assignee; nothing was sent. Send it to one handle, or a note to \"all\".")
            }
            (_, None) => self.send_note(caller, &self.receiver(caller, to, &handle)?, None, body),
            (_, Some(span)) => self.send_task(caller, &self.receiver(caller, to, &handle)?, body, span),
        }
    }

    fn receiver(&self, caller: &Caller, to: &str, handle: &str) -> Result<Member> {
        let me = caller.member();
        match self.db.member_by_handle(me.crew, handle)? {
            Some(receiver) if receiver.id == me.id => {
                refuse!(
                    "@{handle} is you; nothing was sent. Do the work yourself, or pick a crewmate from crew_roster."
                )
            }
            Some(receiver) => Ok(receiver),
            None => {
                let bots = self.db.bots(Filter::Only(me.crew))?.into_iter().map(|bot| bot.handle);
                let others = bots.chain([OWNER.to_owned()]).filter(|handle| *handle != me.handle);
                Err(address::no_such_bot(to, others.collect()))
            }
        }
    }

    pub fn send_note(&self, caller: &Caller, to: &Member, task: Option<TaskId>, body: &str) -> Result<Sent> {
        if to.engine == Some(Engine::Command) {
            refuse!("@{} is a program that only runs tasks; nothing was sent. Send it a task instead.", to.handle);
        }
        let id = self.post_note(caller, &[to], task, body)?;
        Ok(Sent { id, task: None, summary: format!("Sent {id}. {}", self.outlook(to, caller.crew())?) })
    }

    fn send_to_all(&self, caller: &Caller, body: &str) -> Result<Sent> {
        let bots = self.db.bots(Filter::Only(caller.crew().id))?;
        let takes_notes = |bot: &&Member| bot.id != caller.member().id && bot.engine != Some(Engine::Command);
        let bots: Vec<&Member> = bots.iter().filter(takes_notes).collect();
        if bots.is_empty() {
            refuse!("No other bot in this crew takes notes; nothing was sent.");
        }
        let id = self.post_note(caller, &bots, None, body)?;
        let brief = |bot| self.presence(bot, caller.crew()).map(|presence| Presence { reason: None, ..presence });
        let states = bots.iter().map(|bot| Ok(format!("@{} ({})", bot.handle, brief(bot)?)));
        let states = states.collect::<Result<Vec<_>>>()?.join(", ");
        Ok(Sent { id, task: None, summary: format!("Sent {id} to {}: {states}.", count(bots.len(), "bot")) })
    }

    fn post_note(&self, caller: &Caller, to: &[&Member], task: Option<TaskId>, body: &str) -> Result<MessageId> {
        let (me, crew) = (caller.member(), caller.crew());
        let between_bots = !me.is_owner() && !to.iter().any(|to| to.is_owner());
        if between_bots && notes::spent(me.notes, crew.note_budget) {
            self.report_loop(me, crew)?;
            return Err(notes::refusal(crew.note_budget));
        }
        self.admit(caller, to)?;
        let id =
            self.post(&NewMessage { crew: crew.id, sender: Some(me.id), kind: MessageKind::Note, task, body }, to)?;
        for receiver in to {
            let run = notes::after_note(me.notes, receiver.notes, id);
            if !between_bots {
                self.end_note_run(receiver)?;
            } else if run != receiver.notes {
                self.db.set_note_run(receiver.id, run)?;
            }
        }
        Ok(id)
    }

    fn report_loop(&self, member: &Member, crew: &Crew) -> Result<()> {
        let Some(opener) = member.notes.opener else { return Ok(()) };
        let mut handles = self.db.report_note_run(crew.id, opener)?;
        if handles.is_empty() {
            return Ok(());
        }
        handles.sort();
        let text = format!(
            "@{} used up the note budget: {} notes in a row only answered notes, so their notes are now refused. \
             A task, a result or a word from you starts the count afresh.",
            handles.join(", @"),
            crew.note_budget
        );
        self.tell_owner(crew.id, &text)
    }

    pub fn end_note_run(&self, member: &Member) -> Result<()> {
        member.notes.opener.map_or(Ok(()), |opener| self.db.end_note_run(member.crew, opener))
    }

    fn send_task(&self, caller: &Caller, to: &Member, body: &str, span: Duration) -> Result<Sent> {
        let (me, crew) = (caller.member(), caller.crew());
        chain::check_deadline(span)?;
        let outlook = self.outlook(to, crew)?;
        if let Some(same) = self.same_open_task(me, to, body)? {
            let (id, due) = (same.id, due(same.deadline, self.now));
            let summary =
                format!("You already sent this task: {id} is open and {due}, so no second was made. {outlook}");
            return Ok(Sent { id: same.message, task: Some(id), summary });
        }
        let working_on = if me.is_owner() { None } else { self.db.working_on(me.id)? };
        let id = secrets::task_id();
        let chain::Place { hops, origin, parent } = chain::place(id, me, working_on.as_ref());
        // A question for the owner wakes no bot, so it cannot run away.
        if hops > crew.max_hops && !to.is_owner() {
            return Err(self.chain_too_long(caller, to, working_on, hops)?);
        }
        self.admit(caller, &[to])?;
        let task = Task {
            id,
            crew: crew.id,
            requester: me.id,
            assignee: to.id,
            message: MessageId(0),
            status: TaskStatus::Open,
            hops,
            origin,
            parent,
            created: self.now,
            deadline: self.now + span,
            reminded: false,
            report: None,
        };
        let task = self.open_task(task, to, body)?;
        self.end_note_run(me)?;
        self.end_note_run(to)?;
        if parent.is_some() {
            self.db.forget_reminders(me.id)?;
        }
        let summary = format!("Sent task {id} ({}), {}. {outlook}", task.message, due(task.deadline, self.now));
        Ok(Sent { id: task.message, task: Some(id), summary })
    }

    /// Stores a task with its message, whose id it takes.
    pub fn open_task(&self, task: Task, to: &Member, body: &str) -> Result<Task> {
        let (sender, kind) = (Some(task.requester), MessageKind::Task);
        let message = self.post(&NewMessage { crew: task.crew, sender, kind, task: Some(task.id), body }, &[to])?;
        let task = Task { message, ..task };
        self.db.add_task(&task, secrets::digest(body))?;
        self.wake_courier_by(task.deadline);
        Ok(task)
    }

    /// A model repeats a call that a crash left out of its conversation. The owner means what they type.
    fn same_open_task(&self, me: &Member, to: &Member, body: &str) -> Result<Option<Task>> {
        if !me.is_owner() {
            for task in self.db.open_tasks_with_digest(me.id, secrets::digest(body))? {
                if task.assignee == to.id && self.db.body(task.message)? == body {
                    return Ok(Some(task));
                }
            }
        }
        Ok(None)
    }

    fn chain_too_long(&self, caller: &Caller, to: &Member, working_on: Option<Task>, hops: u32) -> Result<Error> {
        let mut handles = vec![to.handle.clone(), caller.member().handle.clone()];
        let mut link = working_on.clone();
        while let Some(task) = link {
            handles.push(self.db.member(task.requester)?.handle);
            link = task.parent.map(|parent| self.db.task(Filter::Only(task.crew), parent)).transpose()?.flatten();
        }
        handles.reverse();
        Ok(chain::too_long(&handles, hops, caller.crew().max_hops, working_on.map(|task| task.id)))
    }

    pub fn admit(&self, caller: &Caller, to: &[&Member]) -> Result<()> {
        if let Some(full) = to.iter().find(|to| to.pending >= limits::WAITING_MESSAGES) {
            refuse!(
                "@{} already has {} messages waiting, which is the limit; nothing was sent. Try again once it has read them.",
                full.handle,
                limits::WAITING_MESSAGES
            );
        }
        if caller.member().is_owner() {
            return Ok(());
        }
        self.live.bot(caller.member().id, |bot| bot.sends.admit(self.now, caller.crew().sends_per_minute))
    }

    fn outlook(&self, to: &Member, crew: &Crew) -> Result<String> {
        if to.is_owner() {
            return Ok("It is in the inbox of @owner, who may be away for hours.".into());
        }
        Ok(presence::outlook(&to.handle, &self.presence(to, crew)?))
    }
}
