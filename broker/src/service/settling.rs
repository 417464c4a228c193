//! Every way in which a task ends. Each tells the requester in the same transaction.

use crewline_shared::protocol::{Completed, DeliveryState, Engine, MessageKind, TaskStatus, Verdict};
use crewline_shared::text::count;
use crewline_shared::time::rough;

use super::auth::Caller;
use super::live::Topic;
use super::queue::Work;
use crate::error::{Result, refuse};
use crate::model::{Checkpoint, Filter, Member, Task};
use crate::rules::arguments::Side;
use crate::rules::text::{check_body, quoted};
use crate::store::NewMessage;

impl Work<'_> {
    pub fn complete(
        &self,
        caller: &Caller,
        task: &Task,
        result: &str,
        verdict: Verdict,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Completed> {
        let (me, id) = (caller.member(), task.id);
        if task.assignee != me.id {
            let assignee = self.db.member(task.assignee)?.handle;
            refuse!("{id} is assigned to @{assignee}, and only they can complete it.");
        }
        if !matches!(task.status, TaskStatus::Open | TaskStatus::Expired) {
            let summary = format!("{id} is already {}; nothing was changed or sent.", task.status);
            return Ok(Completed { id, status: task.status, summary });
        }
        check_body("result", result)?;
        let status = if verdict == Verdict::Done { TaskStatus::Done } else { TaskStatus::Failed };
        let late =
            task.status == TaskStatus::Expired || (self.now > task.deadline && caller.crew().paused_since.is_none());
        let requester = self.report(task, Some(me), status, late, result)?;
        self.db.receive(task.message, me.id)?;
        // It is getting through its tasks, so none of the rest has stalled yet.
        self.db.forget_reminders(me.id)?;
        self.end_note_run(me)?;
        self.end_note_run(&requester)?;
        let late = if late { ", marked late" } else { "" };
        let mut summary = format!("{id} is {status}. Your result goes to @{}{late}.", requester.handle);
        if let Some(checkpoint) = checkpoint {
            self.db.set_work(task, self.db.last_commit(me.id)?.as_deref(), checkpoint)?;
            self.db.set_last_commit(me.id, &checkpoint.files)?;
            if checkpoint.uncommitted {
                summary
                    .push_str(" It names your last commit, which leaves out the uncommitted changes in your folder.");
            }
        }
        Ok(Completed { id, status, summary })
    }

    /// For when the assignee cannot answer.
    pub fn fail(&self, task: &Task, why: &str) -> Result<()> {
        // The end of another task may have reached this one since it was read.
        if self.task_in(Filter::Only(task.crew), task.id)?.status != TaskStatus::Open {
            return Ok(());
        }
        self.report(task, None, TaskStatus::Failed, false, why)?;
        self.withdraw_if_waiting(task, "the task failed")?;
        for orphan in self.orphans_of(task)?.0.into_iter().rev() {
            self.cancel(orphan, format!("was cancelled, because {} failed", task.id), None)?;
        }
        Ok(())
    }

    fn report(&self, task: &Task, from: Option<&Member>, status: TaskStatus, late: bool, body: &str) -> Result<Member> {
        let requester = self.db.member(task.requester)?;
        let (sender, kind) = (from.map(|from| from.id), MessageKind::Result);
        let report =
            self.post(&NewMessage { crew: task.crew, sender, kind, task: Some(task.id), body }, &[&requester])?;
        self.db.settle(task, status, late, Some(report), self.now)?;
        self.withdraw_approvals(task.assignee, Some(task.id))?;
        self.ring(Topic::Task(task.id));
        Ok(requester)
    }

    pub fn expire(&self, task: Task) -> Result<()> {
        let why = format!("expired after {} with no result", rough(task.deadline.since(task.created)));
        self.cut_short(task, TaskStatus::Expired, why, None)
    }

    /// `by` knows already, and so is not told.
    pub fn cancel(&self, task: Task, why: String, by: Option<&Member>) -> Result<()> {
        self.cut_short(task, TaskStatus::Cancelled, why, by)
    }

    /// Ends a task, and the sub-tasks that its assignee handed out for it.
    fn cut_short(&self, task: Task, status: TaskStatus, why: String, by: Option<&Member>) -> Result<()> {
        let expiry = status == TaskStatus::Expired;
        let mut ending = vec![(task, status, why, by)];
        while let Some((task, status, why, by)) = ending.pop() {
            if self.task_in(Filter::Only(task.crew), task.id)?.status != TaskStatus::Open {
                continue;
            }
            let (requester, assignee) = (self.db.member(task.requester)?, self.db.member(task.assignee)?);
            let seen = self.db.was_offered(task.message, assignee.id)?;
            let what = format!("{} ({})", task.id, quoted(&self.db.body(task.message)?));
            let unseen = if seen { "" } else { " It never saw the task." };
            let told = |member: &Member| by.is_none_or(|by| by.id != member.id);
            let text = format!("Your task {what} for @{} {why}.{unseen}", assignee.handle);
            let report = told(&requester).then(|| self.notice(&requester, Some(task.id), &text)).transpose()?;
            self.db.settle(&task, status, false, report, self.now)?;
            self.withdraw_if_waiting(&task, &format!("the task {why}"))?;
            self.ring(Topic::Task(task.id));
            self.ring(Topic::Member(assignee.id));
            if status == TaskStatus::Cancelled {
                self.withdraw_approvals(assignee.id, Some(task.id))?;
            }
            if !seen {
                continue;
            }
            let (orphans, unsure) = self.orphans_of(&task)?;
            if told(&assignee) && assignee.engine != Some(Engine::Command) {
                let next = match status {
                    TaskStatus::Expired => "Stop, or if you have a result, complete_task still delivers it as late.",
                    _ => "Stop work on it.",
                };
                let left = match unsure {
                    0 => String::new(),
                    _ => format!(
                        " What you handed out may serve your other tasks, so it stays open ({}).",
                        count(unsure, "task")
                    ),
                };
                let text = format!("The task {what} from @{} {why}. {next}{left}", requester.handle);
                self.notice(&assignee, Some(task.id), &text)?;
            }
            for child in orphans {
                // Work that only the owner's answer holds up is left to be resumed by that answer.
                if !(expiry && self.held_up_by_owner(&child)?) {
                    let why = format!("was cancelled, because {} is {status}", task.id);
                    ending.push((child, TaskStatus::Cancelled, why, None));
                }
            }
        }
        Ok(())
    }

    /// For a task that was just cut short: the tasks that its assignee handed out and that now serve nothing,
    /// and how many more may still serve another of its tasks. A task's `parent` is only a guess among those.
    fn orphans_of(&self, ended: &Task) -> Result<(Vec<Task>, usize)> {
        let mut handed_out = self.db.open_tasks(ended.assignee, Side::Requested)?;
        handed_out.retain(|child| child.message > ended.message);
        let (mut orphans, mut unsure, mut oldest_other) = (Vec::new(), 0, None);
        if !handed_out.is_empty() {
            for other in self.db.open_tasks(ended.assignee, Side::Assigned)? {
                if self.db.was_offered(other.message, other.assignee)? {
                    oldest_other = Some(other.message);
                    break;
                }
            }
        }
        for child in handed_out {
            let parent = child.parent.map(|parent| self.task_in(Filter::Only(child.crew), parent)).transpose()?;
            if oldest_other.is_some_and(|other| other < child.message) {
                unsure += 1;
            } else if parent.is_some_and(|parent| parent.status != TaskStatus::Done) {
                orphans.push(child);
            }
        }
        Ok((orphans, unsure))
    }

    /// Whether the task, or any task below it, waits for an approval.
    fn held_up_by_owner(&self, task: &Task) -> Result<bool> {
        let mut held = self.blocked_by_approval(task.assignee)?;
        for child in self.db.open_children(task)? {
            held = held || self.held_up_by_owner(&child)?;
        }
        Ok(held)
    }

    /// Nobody is woken for a task that has ended.
    fn withdraw_if_waiting(&self, task: &Task, why: &str) -> Result<()> {
        if self.db.delivery_state(task.message, task.assignee)? == DeliveryState::Waiting {
            self.db.kill(task.message, task.assignee, &format!("withdrawn: {why}"), true)?;
        }
        Ok(())
    }
}
