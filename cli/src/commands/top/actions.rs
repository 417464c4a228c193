//! What the owner can do to an item, and how each thing is asked of the broker.

use crewline_shared::ids::{ChangeId, MessageId, ProposalId, TaskId};
use crewline_shared::protocol::{
    Answer, BotRef, ChangeAction, Failure, LogLine, MessageKind, NewComment, ProposalView, Verdict, request,
};

use super::detail::Review;
use super::rows::Item;
use crate::commands::change::show::headline;
use crate::context::Context;
use crate::pending::Pending;

#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    Approve(MessageId),
    ApproveAlways(MessageId),
    Deny(MessageId),
    Complete(TaskId),
    AddTo(TaskId),
    Cancel(TaskId),
    Note {
        crew: String,
        bot: String,
    },
    Ask {
        crew: String,
        bot: String,
    },
    Retry(MessageId),
    Dismiss(MessageId),
    MarkRead(MessageId),
    ShowDiff(ProposalId),
    /// With the commit whose diff is on screen, once there is one.
    Merge(ProposalId, Option<String>),
    Reject(ProposalId),
    ShowChange(ChangeId),
    /// As for `Merge`.
    ApproveChange(ChangeId, Option<String>),
    CommentOnChange(ChangeId),
    RetryChange(ChangeId),
    DropChange(ChangeId),
    StartBroker,
}

pub enum Outcome {
    Said(String),
    Review(Box<Review>),
}

/// A deed names its target from the first key on, whatever the screen shows by the last.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub deed: Deed,
    pub text: String,
}

/// For an item whose whole text the broker has to be asked for.
pub fn fetching(item: Item) -> Option<Deed> {
    item.proposal().map(Deed::ShowDiff).or(item.change().map(Deed::ShowChange))
}

/// Each deed that suits the item, with its key and its word. `commit` is the one whose diff is on screen.
pub fn offered(item: Item, commit: Option<String>) -> Vec<(char, &'static str, Deed)> {
    let on_change = |id, waits: bool| {
        let decisions =
            [('a', "approve", Deed::ApproveChange(id, commit.clone())), ('R', "retry", Deed::RetryChange(id))];
        let always = [('r', "comment", Deed::CommentOnChange(id)), ('d', "drop", Deed::DropChange(id))];
        decisions.into_iter().filter(|_| waits).chain(always).collect()
    };
    let on_task = |task, to: &str| {
        let reply =
            if to == "owner" { ('r', "answer", Deed::Complete(task)) } else { ('r', "reply", Deed::AddTo(task)) };
        vec![reply, ('c', "cancel", Deed::Cancel(task))]
    };
    let reply = |line: &LogLine| {
        let note = Deed::Note { crew: line.crew.clone(), bot: line.from.clone() };
        (!["owner", "crewline"].contains(&line.from.as_str())).then_some(('r', "reply", note))
    };
    match item {
        Item::Waiting(line @ &LogLine { id, .. }) => match (Pending::of(line), line.kind, line.task) {
            (Some(Pending::Approval), ..) => {
                vec![
                    ('a', "approve", Deed::Approve(id)),
                    ('A', "approve always", Deed::ApproveAlways(id)),
                    ('d', "deny", Deed::Deny(id)),
                ]
            }
            (Some(Pending::Undelivered), ..) => {
                vec![('R', "retry", Deed::Retry(id)), ('x', "dismiss", Deed::Dismiss(id))]
            }
            (_, MessageKind::Task, Some(task)) => on_task(task, &line.to),
            (_, MessageKind::Proposal, _) => line.proposal().map_or_else(Vec::new, |id| {
                vec![('a', "approve", Deed::Merge(id, commit)), ('d', "reject", Deed::Reject(id))]
            }),
            (_, MessageKind::Change, _) => line.change().map_or_else(Vec::new, |id| on_change(id, true)),
            _ => reply(line).into_iter().chain([('x', "mark as read", Deed::MarkRead(id))]).collect(),
        },
        Item::Bot(bot) => {
            let (crew, bot) = (bot.crew.clone(), bot.handle.clone());
            vec![
                ('t', "give a task", Deed::Ask { crew: crew.clone(), bot: bot.clone() }),
                ('r', "send a note", Deed::Note { crew, bot }),
            ]
        }
        Item::Change(change) => on_change(change.id, change.waits_for_owner),
        Item::Task(task) => on_task(task.id, &task.to),
        Item::Mail(line) => reply(line).into_iter().collect(),
    }
}

impl Deed {
    /// It may be done only once all of its item has been on screen.
    pub fn needs_reading(&self) -> bool {
        matches!(self, Self::Approve(_) | Self::ApproveAlways(_) | Self::Merge(..) | Self::ApproveChange(..))
    }

    pub fn needs_text(&self) -> bool {
        !matches!(self, Self::Deny(_) | Self::Reject(_))
    }

    /// What the owner is asked first, if anything.
    pub fn question(&self) -> Option<String> {
        Some(match self {
            Self::Deny(_) => "Deny, with this reason if any: ".into(),
            Self::Reject(_) => "Reject, with this reason if any: ".into(),
            Self::Complete(task) => format!("Answer {task}: "),
            Self::AddTo(task) => format!("Add to {task}: "),
            Self::Cancel(task) => format!("Cancel {task} and the tasks beneath it? [y/N] "),
            Self::CommentOnChange(change) => format!("Comment on {change}: "),
            Self::DropChange(change) => format!("Drop {change}? [y/N] "),
            Self::Note { bot, .. } => format!("Note to @{bot}: "),
            Self::Ask { bot, .. } => format!("Task for @{bot}: "),
            _ => return None,
        })
    }
}

impl Action {
    pub async fn perform(&self, context: &Context) -> Result<Outcome, Failure> {
        let (client, body) = (&context.client, self.text.clone());
        let answer = async |approval, answer| {
            client.owner(request::Answer { approval, answer }).await.map(|answered| answered.summary)
        };
        let send = async |crew, handle, body, terms| {
            let to = BotRef { handle, crew: Some(crew) };
            client.member(request::Send { to, body, terms }).await.map(|sent| sent.summary)
        };
        let act = async |change, action| {
            let changes = client.owner(request::ActOnChanges { changes: vec![change], action }).await;
            changes.map(|changes| changes.iter().map(headline).collect())
        };
        let reason = Some(body.clone()).filter(|text| !text.trim().is_empty());
        let settled = |proposal: ProposalView| format!("{} is {}.", proposal.id, proposal.status);
        let said = match self.deed.clone() {
            Deed::ShowDiff(proposal) => {
                let diff = client.owner(request::SpecDiff { crew: None, proposal, mark_seen: true }).await?;
                return Ok(Outcome::Review(Review::Proposal(diff).into()));
            }
            Deed::ShowChange(change) => {
                let detail = client.owner(request::ShowChange { change, mark_seen: true }).await?;
                let diff = match detail.change.commit {
                    Some(_) => Some(client.owner(request::DiffChange { change, since_review: false }).await?),
                    None => None,
                };
                return Ok(Outcome::Review(Review::Change(detail.into(), diff).into()));
            }
            Deed::ApproveChange(change, commit) => act(change, ChangeAction::Approve { commit }).await,
            Deed::RetryChange(change) => act(change, ChangeAction::Retry).await,
            Deed::DropChange(change) => act(change, ChangeAction::Drop).await,
            Deed::CommentOnChange(change) => {
                let comment = NewComment {
                    text: body,
                    commit: None,
                    reviewed: None,
                    file: None,
                    lines: None,
                    more_follow: false,
                };
                client.owner(request::CommentOnChange { change, comment }).await.map(|change| headline(&change))
            }
            Deed::Merge(proposal, commit) => {
                client.owner(request::SpecApprove { crew: None, proposal, commit }).await.map(settled)
            }
            Deed::Reject(proposal) => {
                client.owner(request::SpecReject { crew: None, proposal, reason }).await.map(settled)
            }
            Deed::Approve(id) => answer(id, Answer::Approve).await,
            Deed::ApproveAlways(id) => answer(id, Answer::ApproveAlways).await,
            Deed::Deny(id) => answer(id, Answer::Deny { reason }).await,
            Deed::Complete(task) => {
                let request = request::Complete { task, result: body, verdict: Verdict::Done };
                client.member(request).await.map(|completed| completed.summary)
            }
            Deed::AddTo(task) => client.member(request::ReplyToTask { task, body }).await.map(|sent| sent.summary),
            Deed::Cancel(task) => client.member(request::CancelTask(task)).await.map(|_| format!("Cancelled {task}.")),
            Deed::Note { crew, bot } => send(crew, bot, body, None).await,
            Deed::Ask { crew, bot } => send(crew, bot, body, Some(Default::default())).await,
            Deed::Retry(id) => client.owner(request::Retry(id)).await.map(|_| "Queued again.".into()),
            Deed::Dismiss(id) => client.owner(request::Dismiss(id)).await.map(|_| "Dismissed.".into()),
            Deed::MarkRead(id) => client.owner(request::InboxRead(vec![id])).await.map(|_| "Marked as read.".into()),
            Deed::StartBroker => client.owner(request::Status).await.map(|_| "The broker runs.".into()),
        };
        said.map(Outcome::Said)
    }
}
