//! Programs that are run to their end: a command bot's tasks, and a bot's set-up.

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{BotState, MessageKind, TaskStatus, Verdict};

use super::Generation;
use crate::error::Result;
use crate::model::{Bot, Filter, Member, MemberId};
use crate::rules::text::preview;
use crate::service::Service;
use crate::service::auth::Actor;
use crate::service::live::Topic;
use crate::service::queue::{Step, Work};

pub struct Assignment {
    pub bot: Bot,
    pub task: TaskId,
    pub from: String,
    pub body: String,
}

impl Service {
    /// Returns once the process must be ended: its token is gone, it is stopped, or its task is over.
    pub async fn overruled(&self, generation: &Generation, task: Option<TaskId>) -> Result<()> {
        let (bot, token) = (generation.bot, generation.hash());
        self.until(move |work| {
            let member = work.db.member_by_token(&token)?;
            let stopped = member.is_none_or(|member| member.hold.is_some_and(|hold| hold.state == BotState::Stopped));
            let status = task.map(|task| work.task_in(Filter::Everything, task)).transpose()?.map(|task| task.status);
            let over = stopped || matches!(status, Some(TaskStatus::Expired | TaskStatus::Cancelled));
            if over && let Some(task) = task.filter(|_| !stopped) {
                work.db.receive(work.task_in(Filter::Everything, task)?.message, bot)?;
            }
            Ok(if over { Step::Done(()) } else { Step::Wait(work.live.bell(Topic::Member(bot))) })
        })
        .await
    }

    pub async fn setup_done(&self, bot: MemberId, command: String) -> Result<()> {
        self.synced(move |work| work.db.set_setup_done(bot, Some(&command))).await
    }

    /// A command's exit is its result and its receipt. `alarm` is for the owner, when the program itself is at fault.
    pub async fn command_exited(
        &self,
        generation: &Generation,
        task: TaskId,
        (verdict, result): (Verdict, String),
        alarm: bool,
    ) -> Result<()> {
        let token = generation.hash();
        let checkpoint = self.checkpoint(Actor::Bot(token)).await?;
        self.synced(move |work| {
            let caller = work.caller(&token)?;
            let (me, task) = (caller.member(), work.task_in(Filter::Only(caller.crew().id), task)?);
            work.complete(&caller, &task, &result, verdict, checkpoint.as_ref())?;
            work.db.receive(task.message, me.id)?;
            if alarm && !work.db.member(task.requester)?.is_owner() {
                work.tell_owner(me.crew, &format!("@{} failed {}: {}", me.handle, task.id, preview(&result, 300)))?;
            }
            Ok(())
        })
        .await
    }
}

impl Work<'_> {
    /// Only a running program can read a result, and the one that asked for it has exited.
    pub(super) fn drop_mail_before_next_task(&self, bot: &Member) -> Result<()> {
        while let Some(delivery) = self.db.first_waiting(bot.id)?.filter(|next| next.kind != MessageKind::Task) {
            let why = "the program that it was for has exited";
            match delivery.sender {
                Some(_) => self.give_up(bot, &delivery, why)?,
                None => self.db.kill(delivery.message, bot.id, why, true)?,
            }
        }
        Ok(())
    }
}
