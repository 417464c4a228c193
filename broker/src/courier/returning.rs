//! Mail that did not get through: offered again, or given up with everyone told.

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{MailMode, MessageKind, TaskStatus};

use super::retry::ATTEMPTS;
use crate::auth::Owner;
use crate::crews::{self, Run};
use crate::db::{Filter, Tx};
use crate::error::{Result, refuse};
use crate::mail::{self, Delivery};
use crate::tasks::{self, Task};
use crate::text::quoted;

/// Offers mail again. With a problem it counts as a failed attempt, and after the last it is dead.
pub(super) fn release(
    tx: &Tx,
    run: &Run,
    delivery: &Delivery,
    problem: Option<&str>,
    in_conversation: bool,
) -> Result<()> {
    mail::offer_again(tx, delivery.message, run, problem, in_conversation)?;
    match (task_carried_by(tx, delivery)?, problem) {
        (Some(task), _) if task.status != TaskStatus::Open => {
            mail::withdraw(tx, delivery.message, run, &format!("withdrawn: the task is {}", task.status))
        }
        (_, Some(problem)) if delivery.failed_attempts + 1 >= ATTEMPTS => {
            give_up(tx, run, delivery, &format!("{ATTEMPTS} attempts failed; the last time, {problem}"))
        }
        _ => Ok(()),
    }
}

/// Marks a delivery dead, and tells its sender and the owner.
pub fn give_up(tx: &Tx, run: &Run, delivery: &Delivery, why: &str) -> Result<()> {
    // The change tells the owner, and has its own way to try again.
    if run.change.is_some() && task_carried_by(tx, delivery)?.is_some_and(|task| task.duty.is_some()) {
        return withdraw_and_tell_sender(tx, run, delivery, why);
    }
    let id = delivery.message;
    mail::mark_dead(tx, id, run, why)?;
    let text = tell_sender(tx, run, delivery, why)?;
    let advice = format!("Send it again with `crewline retry {id}`, or `crewline dismiss {id}`.");
    mail::tell_owner(tx, run.crew, &format!("{text} {advice}"))
}

/// For mail that no retry could deliver. The caller tells the owner.
pub fn withdraw_and_tell_sender(tx: &Tx, run: &Run, delivery: &Delivery, why: &str) -> Result<()> {
    mail::withdraw(tx, delivery.message, run, why)?;
    tell_sender(tx, run, delivery, why).map(drop)
}

/// Returns what the sender was told. The owner as a sender of a note is left to the caller.
fn tell_sender(tx: &Tx, run: &Run, delivery: &Delivery, why: &str) -> Result<String> {
    let (kind, id, start) = (delivery.kind, delivery.message, quoted(&mail::body(tx, delivery.message)?));
    let text = format!("The {kind} {id} ({start}) was not delivered to @{}: {why}.", run.address());
    let sender = delivery.sender.map(|sender| crews::run(tx, sender)).transpose()?;
    match (task_carried_by(tx, delivery)?, sender) {
        (Some(task), _) => tasks::fail(tx, &task, &text)?,
        (None, Some(sender)) if sender.can(|engine| engine.mail != MailMode::TaskPerProcess) => {
            mail::notice(tx, &sender, delivery.task, &text)?;
        }
        (None, _) => {}
    }
    Ok(text)
}

pub(super) fn task_carried_by(tx: &Tx, delivery: &Delivery) -> Result<Option<Task>> {
    let id = delivery.task.filter(|_| delivery.kind == MessageKind::Task);
    id.map(|id| tasks::task_in(tx, Filter::Everything, id)).transpose()
}

/// Returns the handles of the bots for which the message is queued again.
pub fn retry(tx: &Tx, _: Owner, message: MessageId) -> Result<Vec<String>> {
    let mut handles = Vec::new();
    for delivery in dead_deliveries(tx, message)? {
        let run = crews::run(tx, delivery.run)?;
        if !run.is_live() {
            continue;
        }
        match task_carried_by(tx, &delivery)?.filter(|task| task.status != TaskStatus::Open) {
            Some(ended) => tasks::give_again(tx, ended, &run).and_then(|()| mail::dismiss(tx, message, &run))?,
            None => mail::revive(tx, message, &run)?,
        }
        handles.push(run.handle);
    }
    if handles.is_empty() {
        refuse!(ReceiverRemoved, "The bot that {message} was for has been removed.");
    }
    Ok(handles)
}

/// Takes a dead message out of the inbox. A task that it carries, and that is still open, is cancelled.
pub fn dismiss(tx: &Tx, owner: Owner, message: MessageId) -> Result<()> {
    for delivery in dead_deliveries(tx, message)? {
        let run = crews::run(tx, delivery.run)?;
        mail::dismiss(tx, message, &run)?;
        if let Some(task) = task_carried_by(tx, &delivery)?.filter(|task| task.status == TaskStatus::Open) {
            tasks::cancel_by(tx, &owner.in_crew(tx, run.crew)?, &task, None)?;
        }
    }
    Ok(())
}

fn dead_deliveries(tx: &Tx, message: MessageId) -> Result<Vec<Delivery>> {
    let dead = mail::dead(tx, message)?;
    if dead.is_empty() {
        refuse!(NotUndelivered, "{message} is not dead, or was withdrawn or dealt with already.");
    }
    Ok(dead)
}
