//! Claude Code's permission questions. Only an engine can ask one, and only the owner's key can answer.

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{Answer, Answered, BotView, MessageKind};

use super::Service;
use super::auth::Owner;
use super::live::Topic;
use super::queue::Work;
use super::runs::Generation;
use crate::error::{Result, refuse};
use crate::model::{Member, MemberId};
use crate::rules::arguments::Side;
use crate::rules::text::{block_quote, preview, quoted};
use crate::store::{Approval, ApprovalState, NewMessage};

pub struct Question {
    /// The tool and all of its input that matters: what the owner is shown, and what an approval is for.
    pub request: String,
    /// What `approve --always` would grant.
    pub rules: Vec<String>,
    /// The tasks that the turn's mail was about.
    pub about: Vec<TaskId>,
}

#[derive(Debug, PartialEq)]
pub enum Ruling {
    Allow,
    AllowAlways,
    Deny(String),
}

impl Service {
    /// Returns the approval whose answer settles the question. It may have been answered already.
    pub async fn ask_owner(&self, generation: &Generation, question: Question) -> Result<MessageId> {
        let token = generation.hash();
        self.synced(move |work| {
            let caller = work.caller(&token)?;
            let bot = caller.member();
            let open = work.db.open_tasks(bot.id, Side::Assigned)?;
            let task = open.iter().rfind(|task| question.about.contains(&task.id)).or(open.last()).map(|task| task.id);
            let same = |approval: &Approval| {
                let other_task = approval.state == ApprovalState::Open && task.is_some() && approval.task != task;
                approval.request == question.request && !other_task
            };
            let id = match work.db.approvals(bot.id)?.into_iter().find(same) {
                Some(approval) => approval.id,
                None => work.open_approval(bot, task, question)?,
            };
            work.live.bot(bot.id, |live| live.asking.push(id));
            Ok(id)
        })
        .await
    }
}

impl Work<'_> {
    fn open_approval(&self, bot: &Member, task: Option<TaskId>, question: Question) -> Result<MessageId> {
        let Question { request, rules, .. } = question;
        let grants = if rules.is_empty() { "nothing more".to_owned() } else { rules.join(", ") };
        let body = &format!("{request}\n(--always grants {grants})");
        let message = NewMessage { crew: bot.crew, sender: Some(bot.id), kind: MessageKind::Approval, task, body };
        let id = self.post(&message, &[&self.db.owner_of(bot.crew)?])?;
        let state = ApprovalState::Open;
        self.db.add_approval(&Approval { id, member: bot.id, task, request, rules, state, reason: None })?;
        Ok(id)
    }

    pub fn awaits_approval(&self, bot: MemberId) -> Result<bool> {
        Ok(self.db.approvals(bot)?.iter().any(|approval| approval.state == ApprovalState::Open))
    }

    /// A question that is left from a note, or from a task that has expired, excuses no other task's stall.
    pub fn blocked_by_approval(&self, bot: MemberId) -> Result<bool> {
        let open = self.db.open_tasks(bot, Side::Assigned)?;
        let blocks = |approval: &Approval| open.iter().any(|task| approval.task == Some(task.id));
        Ok(self.db.approvals(bot)?.iter().any(|approval| approval.state == ApprovalState::Open && blocks(approval)))
    }

    /// The answer for a turn that is blocked on it. An approval is good for one use.
    pub fn take_ruling(&self, id: MessageId) -> Result<Option<Ruling>> {
        let Some(approval) = self.db.approval(id)? else { return Ok(None) };
        let ruling = match approval.state {
            ApprovalState::Open => return Ok(None),
            ApprovalState::Approved => Ruling::Allow,
            ApprovalState::Always => Ruling::AllowAlways,
            ApprovalState::Denied => Ruling::Deny(denial(approval.reason.as_deref())),
            ApprovalState::Closed => Ruling::Deny("This request is no longer open, as its task has ended.".into()),
        };
        self.db.set_approval(id, ApprovalState::Closed, None)?;
        Ok(Some(ruling))
    }

    pub fn answer_approval(&self, _: Owner, id: MessageId, answer: Answer) -> Result<Answered> {
        let approval = match self.db.approval(id)? {
            Some(approval) if approval.state == ApprovalState::Open => approval,
            Some(_) => refuse!("{id} has been answered already, or its task has ended."),
            None => refuse!("{id} is not a request for approval. `crewline inbox` lists those that are."),
        };
        let bot = self.db.member(approval.member)?;
        let blocked = self.live.bot(bot.id, |live| live.asking.contains(&id));
        let (state, reason) = match &answer {
            Answer::Approve => (ApprovalState::Approved, None),
            Answer::ApproveAlways => (ApprovalState::Always, None),
            Answer::Deny { reason } if blocked => (ApprovalState::Denied, reason.as_deref()),
            Answer::Deny { reason } => (ApprovalState::Closed, reason.as_deref()),
        };
        let approved = !matches!(answer, Answer::Deny { .. });
        self.db.set_approval(id, state, reason)?;
        self.db.receive(id, self.db.owner_of(bot.crew)?.id)?;
        let granted = if state == ApprovalState::Always { self.grant(&bot, approval.rules)? } else { Vec::new() };
        if !blocked {
            let outcome = match approved {
                true => {
                    "The owner approved this request. Make the very same call again, and go on with your task.".into()
                }
                false => denial(reason),
            };
            self.notice(
                &bot,
                approval.task,
                &format!("{outcome}\n{}", block_quote(&preview(&approval.request, 1000))),
            )?;
            self.db.forget_reminders(bot.id)?;
        }
        self.ring(Topic::Member(bot.id));
        let always =
            if granted.is_empty() { String::new() } else { format!(" From now on it may use {}.", granted.join(", ")) };
        let summary =
            format!("{} {id}; @{} is told.{always}", if approved { "Approved" } else { "Denied" }, bot.handle);
        Ok(Answered { id, bot: bot.handle, granted, summary })
    }

    fn grant(&self, member: &Member, rules: Vec<String>) -> Result<Vec<String>> {
        let mut bot = self.db.bot(member.id)?;
        bot.settings.grants.retain(|rule| !rules.contains(rule));
        bot.settings.grants.extend(rules.iter().cloned());
        self.db.save_bot(member.id, &bot).map(|()| rules)
    }

    /// The running process has the rule too, so it is ended; its turn resumes in the next.
    pub fn revoke(&self, member: &Member, rule: &str) -> Result<BotView> {
        let mut bot = self.db.bot(member.id)?;
        if bot.settings.grants.extract_if(.., |granted| granted == rule).count() == 0 {
            refuse!("@{} has no grant {}. `crewline bot grants` lists them.", member.handle, quoted(rule));
        }
        self.db.save_bot(member.id, &bot)?;
        for unused in self.db.approvals(member.id)?.iter().filter(|approval| approval.state == ApprovalState::Always) {
            self.db.set_approval(unused.id, ApprovalState::Closed, None)?;
        }
        if !member.in_terminal {
            self.db.set_token(member.id, None)?;
            self.ring(Topic::Member(member.id));
        }
        self.bot_view(member)
    }

    /// Those of one task, or all of the bot's.
    pub fn withdraw_approvals(&self, bot: MemberId, task: Option<TaskId>) -> Result<()> {
        for approval in self.db.approvals(bot)?.iter().filter(|approval| task.is_none() || approval.task == task) {
            self.db.set_approval(approval.id, ApprovalState::Closed, None)?;
            let owner = self.db.owner_of(self.db.member(bot)?.crew)?;
            self.db.kill(approval.id, owner.id, "withdrawn: its task has ended", true)?;
            self.ring(Topic::Member(bot));
        }
        Ok(())
    }
}

fn denial(reason: Option<&str>) -> String {
    let reason = reason.map_or(String::new(), |reason| format!(" They say: {reason}"));
    format!("The owner denied this request. Do not try to get round that; go on without it, or fail the task.{reason}")
}
