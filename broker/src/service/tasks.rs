//! Finding a task, and what its requester can do to it while it is open.

use std::time::Duration;

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{Sent, TaskStatus, TaskView};
use crewline_shared::time::due;

use super::auth::{Actor, Caller};
use super::queue::Work;
use crate::error::{Error, Result, refuse};
use crate::model::{CrewId, Filter, Task};
use crate::rules::arguments::no_such_task;
use crate::rules::chain::check_deadline;
use crate::rules::text::{check_body, preview, quoted};

impl Work<'_> {
    /// Another crew's task gets the answer that a made-up one gets.
    pub fn task_in(&self, crew: Filter<CrewId>, id: TaskId) -> Result<Task> {
        self.db.task(crew, id)?.ok_or_else(|| no_such_task(&id.to_string()))
    }

    pub fn task_for(&self, actor: Actor, id: TaskId) -> Result<Task> {
        match actor {
            Actor::Bot(_) => self.task_in(self.reach(actor, None)?, id),
            Actor::Owner(_) => self.db.task(Filter::Everything, id)?.ok_or_else(|| not_listed(&id.to_string())),
        }
    }

    /// The actor as a member of the task's crew.
    pub fn caller_for(&self, actor: Actor, task: &Task) -> Result<Caller> {
        match actor {
            Actor::Bot(token) => self.caller(&token),
            Actor::Owner(owner) => self.owner_in(owner, task.crew),
        }
    }

    pub fn find_task(&self, actor: Actor, start: &str) -> Result<TaskId> {
        let crew = self.reach(actor, None)?;
        let (first, last) = TaskId::starting_with(start).ok_or_else(|| not_listed(start))?;
        match self.db.task_ids_between(crew, first, last)?[..] {
            [only] => Ok(only),
            [one, other] => refuse!("{} could be {one} or {other}. Give more of the id.", quoted(start)),
            _ => Err(not_listed(start)),
        }
    }

    pub fn chain(&self, task: &Task) -> Result<Vec<TaskView>> {
        self.db.chain(task.origin, |task| TaskView {
            body: preview(&task.body, 200),
            result: task.result.as_deref().map(|result| preview(result, 200)),
            ..task
        })
    }

    pub fn cancel_task(&self, caller: &Caller, task: Task) -> Result<()> {
        self.check_steerable(caller, &task, "cancel")?;
        self.cancel(task, format!("was cancelled by @{}", caller.member().handle), Some(caller.member()))
    }

    /// The tasks above it wait for it, so the owner's extension moves any that would end sooner.
    pub fn extend_task(&self, caller: &Caller, task: Task, by: Duration) -> Result<()> {
        self.check_steerable(caller, &task, "extend")?;
        let deadline = task.deadline + by;
        check_deadline(deadline.since(self.now))?;
        self.db.set_deadline(&task, deadline)?;
        let mut above = task.parent.filter(|_| caller.member().is_owner());
        while let Some(parent) = above.map(|id| self.task_in(Filter::Only(task.crew), id)).transpose()? {
            if parent.status == TaskStatus::Open && parent.deadline < deadline {
                self.db.set_deadline(&parent, deadline)?;
            }
            above = parent.parent;
        }
        Ok(())
    }

    pub fn reply_to_task(&self, caller: &Caller, task: &Task, body: &str) -> Result<Sent> {
        self.check_steerable(caller, task, "add to")?;
        check_body("body", body)?;
        if task.assignee == caller.member().id {
            refuse!("{} is yours to answer: use `crewline task complete`.", task.id);
        }
        let sent = self.send_note(caller, &self.db.member(task.assignee)?, Some(task.id), body)?;
        self.db.set_reminded(task, false)?;
        Ok(Sent { summary: format!("{} {} is {}.", sent.summary, task.id, due(task.deadline, self.now)), ..sent })
    }

    fn check_steerable(&self, caller: &Caller, task: &Task, verb: &str) -> Result<()> {
        if task.requester != caller.member().id && !caller.member().is_owner() {
            let requester = self.db.member(task.requester)?.handle;
            refuse!("Only @{requester}, who asked for {}, or the owner can {verb} it.", task.id);
        }
        if task.status != TaskStatus::Open {
            refuse!("{} is already {}, so there is nothing to {verb}.", task.id, task.status);
        }
        Ok(())
    }
}

fn not_listed(id: &str) -> Error {
    Error::Refused(format!("There is no task {}. `crewline tasks --all` lists them.", quoted(id)))
}
