//! Messages, and their deliveries to runs. `courier` decides when a delivery moves, and what follows from that.

mod notes;
mod rate;
mod sql;
mod streak;

use crewline_shared::ids::{CallId, MessageId, TaskId};
use crewline_shared::limits;
use crewline_shared::protocol::{DeliveryState, EventKind, MessageKind};
pub use notes::{end_streak, post_note};
use serde::Deserialize;
pub use sql::{
    body, confirm_batch, dead, delete, delivery_state, first_waiting, forget_receipt, hand, handed, has_part_in_flight,
    has_waiting, is_settled, last_message, mark_repeat, pending, start_over, start_waiting_mail_over, unreceived,
    waiting_from_members, was_offered,
};

use crate::auth::{Caller, Owner, secrets};
use crate::crews::{self, Run};
use crate::db::{CrewId, RunId, Signal, Topic, Tx};
use crate::error::{Result, refuse};
use crate::events;

const OWNERS_MAIL: Topic = Topic("owner's mail", 0);

pub struct NewMessage<'a> {
    pub crew: CrewId,
    /// None for the broker.
    pub sender: Option<RunId>,
    pub kind: MessageKind,
    pub task: Option<TaskId>,
    pub body: &'a str,
}

/// One message on its way to one run.
#[derive(Clone, Debug, Deserialize)]
pub struct Delivery {
    pub message: MessageId,
    pub run: RunId,
    /// The batch that carries it, while it is handed.
    pub batch: Option<CallId>,
    pub failed_attempts: u32,
    /// The receiver may have seen it before.
    pub repeat: bool,
    pub sender: Option<RunId>,
    pub kind: MessageKind,
    pub task: Option<TaskId>,
}

/// Stores a message, and wakes its receivers.
pub fn post(tx: &Tx, message: &NewMessage, to: &[&Run]) -> Result<MessageId> {
    let id = sql::add_message(tx, message)?;
    let subject = events::Subject { run: message.sender, ..events::Subject::crew(message.crew) };
    events::record(tx, EventKind::MessageSent, subject.task(message.task).message(id), message.kind.into())?;
    for receiver in to {
        sql::add_delivery(tx, id, receiver.id)?;
        if !receiver.is_live() {
            withdraw(tx, id, receiver, receiver.why_ended())?;
        }
        if receiver.is_owner() { tx.wake(OWNERS_MAIL) } else { crews::wake(tx, receiver.id) }
    }
    Ok(id)
}

/// A message from the broker itself.
pub fn notice(tx: &Tx, to: &Run, task: Option<TaskId>, body: &str) -> Result<MessageId> {
    post(tx, &NewMessage { crew: to.crew, sender: None, kind: MessageKind::Notice, task, body }, &[to])
}

pub fn tell_owner(tx: &Tx, crew: CrewId, body: &str) -> Result<()> {
    notice(tx, &crews::owner_of(tx, crew)?, None, body).map(drop)
}

/// For what many bots find, at every start. The owner hears each text once for the crew.
pub fn tell_owner_once(tx: &Tx, crew: CrewId, body: &str) -> Result<()> {
    if sql::mark_told(tx, crew, secrets::digest(body))? { tell_owner(tx, crew, body) } else { Ok(()) }
}

pub fn next_for_owner(tx: &Tx) -> Signal {
    tx.signal(OWNERS_MAIL)
}

/// Counts a send against the sender's rate, or refuses it for that or for a full mailbox.
pub fn admit(tx: &Tx, caller: &Caller, to: &[&Run]) -> Result<()> {
    for receiver in to {
        if pending(tx, receiver.id)? >= limits::WAITING_MESSAGES {
            refuse!(
                Limit,
                "@{} already has {} messages waiting, which is the limit; nothing was sent. \
                 Try again once it has read them.",
                receiver.handle,
                limits::WAITING_MESSAGES
            );
        }
    }
    let me = caller.run();
    if !me.is_owner() {
        let mut window: rate::SendWindow = tx.recall(me.member.0);
        window.admit(tx.now, caller.crew().sends_per_minute)?;
        tx.remember(me.member.0, window);
    }
    Ok(())
}

pub fn is_waiting(tx: &Tx, message: MessageId, run: RunId) -> Result<bool> {
    Ok(delivery_state(tx, message, run)? == Some(DeliveryState::Waiting))
}

/// For a message that was read some other way than in a batch.
pub fn receive(tx: &Tx, message: MessageId, run: &Run) -> Result<()> {
    if sql::receive(tx, message, run.id)? { record_change(tx, message, run, "received") } else { Ok(()) }
}

/// The owner has seen it. An approval, a proposal or a change stays unread until it is answered.
pub fn mark_read(tx: &Tx, _: Owner, message: MessageId) -> Result<()> {
    for delivery in sql::waiting_deliveries_of(tx, message)? {
        let reader = crews::run(tx, delivery.run)?;
        if reader.is_owner()
            && !matches!(delivery.kind, MessageKind::Approval | MessageKind::Proposal | MessageKind::Change)
        {
            receive(tx, message, &reader)?;
        }
    }
    Ok(())
}

/// Back to waiting, as a repeat. With a problem it counts as a failed attempt.
/// `in_conversation`: the model has its text, so a reminder will do.
pub fn offer_again(tx: &Tx, message: MessageId, run: &Run, problem: Option<&str>, in_conversation: bool) -> Result<()> {
    sql::offer_again(tx, message, run.id, problem, in_conversation)?;
    crews::wake(tx, run.id);
    record_change(tx, message, run, &format!("offered again: {}", problem.unwrap_or("it was not confirmed")))
}

/// Dead, and in the owner's inbox until they retry or dismiss it.
pub fn mark_dead(tx: &Tx, message: MessageId, run: &Run, why: &str) -> Result<()> {
    sql::kill(tx, message, run.id, why, false)?;
    record_change(tx, message, run, &format!("dead: {why}"))
}

/// Dead, with nothing for the owner to decide. One that was received stays so.
pub fn withdraw(tx: &Tx, message: MessageId, run: &Run, why: &str) -> Result<()> {
    if sql::kill(tx, message, run.id, why, true)? { record_change(tx, message, run, why) } else { Ok(()) }
}

pub fn dismiss(tx: &Tx, message: MessageId, run: &Run) -> Result<()> {
    sql::dismiss(tx, message, run.id)?;
    record_change(tx, message, run, "taken out of the owner's inbox")
}

/// A dead delivery waits again, with all of its attempts.
pub fn revive(tx: &Tx, message: MessageId, run: &Run) -> Result<()> {
    sql::revive(tx, message, run.id)?;
    crews::hold_ups::tasks_changed(tx, run.crew);
    crews::wake(tx, run.id);
    record_change(tx, message, run, "retried by the owner")
}

fn record_change(tx: &Tx, message: MessageId, run: &Run, cause: &str) -> Result<()> {
    events::record(tx, EventKind::DeliveryChanged, run.subject().message(message), cause)
}
