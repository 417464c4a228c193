//! Notes and tasks on their way in. The sender is told truly when its message will be seen.

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{BotRef, BotState, MailMode, Presence, Sent, Terms};
use crewline_shared::text::count;
use crewline_shared::time::due;

use crate::auth::{Actor, Caller};
use crate::crews::{self, Crew, Run, presence as rules};
use crate::db::{Filter, Tx};
use crate::error::{Result, refuse};
use crate::tasks::{self, Given, Task};
use crate::text::check_body;
use crate::text::names::{self, EVERYONE, OWNER};
use crate::{approvals, mail};

/// The actor as a member of the crew that it is sending to.
pub fn sender(tx: &Tx, actor: Actor, to: &BotRef) -> Result<Caller> {
    let crew = match actor.reach(tx, to.crew.as_deref())? {
        Filter::Only(crew) if matches!(actor, Actor::Bot(_)) => crew,
        _ if names::handle(&to.handle) == EVERYONE => crews::crew_meant(tx, to.crew.as_deref())?.id,
        _ => crews::run_named(tx, to)?.crew,
    };
    actor.in_crew(tx, crew)
}

/// With terms it is a task.
pub fn send(tx: &Tx, caller: &Caller, to: &str, body: &str, terms: Option<Terms>) -> Result<Sent> {
    check_body("body", body)?;
    if caller.run().is_owner() {
        tasks::loops::start_afresh(tx, caller.crew().id);
    }
    match (names::handle(to) == EVERYONE, terms) {
        (true, None) => send_to_all(tx, caller, body),
        (true, Some(_)) => {
            refuse!("A task needs one assignee; nothing was sent. Send it to one handle, or a note to \"all\".")
        }
        (false, None) => send_note(tx, caller, &receiver(tx, caller.run(), to)?, None, body),
        (false, Some(terms)) => send_task(tx, caller, &receiver(tx, caller.run(), to)?, body, terms),
    }
}

/// More words for the assignee of an open task.
pub fn reply_to_task(tx: &Tx, caller: &Caller, task: &Task, body: &str) -> Result<Sent> {
    tasks::check_steerable(tx, caller, task, "add to")?;
    check_body("body", body)?;
    if task.assignee == caller.run().id {
        refuse!(OwnTask, "{} is yours to answer.", task.id);
    }
    let sent = send_note(tx, caller, &crews::run(tx, task.assignee)?, Some(task.id), body)?;
    tasks::set_reminded(tx, task, false)?;
    if caller.run().is_owner() {
        tasks::loops::start_afresh(tx, task.crew);
    }
    Ok(Sent { summary: format!("{} {} is {}.", sent.summary, task.id, due(task.due(tx.now), tx.now)), ..sent })
}

/// The run's true state. With no turn under way, a question that is open is what it waits for.
pub fn presence(tx: &Tx, run: &Run, crew: &Crew) -> Result<Presence> {
    let activity = match rules::activity(tx, run) {
        None | Some(BotState::Idle) if run.is_supervised() && !approvals::unanswered(tx, run.id)?.is_empty() => {
            Some(BotState::WaitingForApproval)
        }
        activity => activity,
    };
    Ok(rules::of(run, crew, activity, tx.now))
}

fn receiver(tx: &Tx, me: &Run, to: &str) -> Result<Run> {
    let handle = names::handle(to);
    let of_change = crews::run_of_change(tx, Filter::Only(me.crew), to)?;
    match of_change.map_or_else(|| crews::run_by_handle(tx, me.crew, &handle), |run| Ok(Some(run)))? {
        Some(receiver) if tasks::is_off_duty(tx, &receiver)? => {
            let instead =
                if me.is_owner() { "`crewline change comment`".into() } else { format!("@{}", receiver.handle) };
            refuse!(Conflict, "@{} is not at work on its change; nothing was sent. Use {instead}.", receiver.address())
        }
        Some(receiver) if receiver.id == me.id => {
            refuse!(
                "@{} is you; nothing was sent. Do the work yourself, or pick a crewmate from crew_roster.",
                me.address()
            )
        }
        Some(receiver) => Ok(receiver),
        None => {
            let bots = crews::bots(tx, Filter::Only(me.crew))?.into_iter().map(|bot| bot.handle);
            let others = bots.chain([OWNER.to_owned()]).filter(|handle| *handle != me.handle);
            Err(crews::no_such_bot(to, others.collect()))
        }
    }
}

fn send_note(tx: &Tx, caller: &Caller, to: &Run, task: Option<TaskId>, body: &str) -> Result<Sent> {
    if to.gets_mail(MailMode::TaskPerProcess) {
        refuse!("@{} is a program that only runs tasks; nothing was sent. Send it a task instead.", to.handle);
    }
    let id = mail::post_note(tx, caller, &[to], task, body)?;
    Ok(Sent { id, task: None, summary: format!("Sent {id}. {}", outlook(tx, to, caller.crew())?) })
}

fn send_to_all(tx: &Tx, caller: &Caller, body: &str) -> Result<Sent> {
    let bots = crews::bots(tx, Filter::Only(caller.crew().id))?;
    let takes_notes = |bot: &&Run| bot.id != caller.run().id && !bot.gets_mail(MailMode::TaskPerProcess);
    let bots: Vec<&Run> = bots.iter().filter(takes_notes).collect();
    if bots.is_empty() {
        refuse!("No other bot in this crew takes notes; nothing was sent.");
    }
    let id = mail::post_note(tx, caller, &bots, None, body)?;
    let brief = |bot| presence(tx, bot, caller.crew()).map(|presence| Presence { reason: None, ..presence });
    let states = bots.iter().map(|bot| Ok(format!("@{} ({})", bot.handle, brief(bot)?)));
    let states = states.collect::<Result<Vec<_>>>()?.join(", ");
    Ok(Sent { id, task: None, summary: format!("Sent {id} to {}: {states}.", count(bots.len(), "bot")) })
}

fn send_task(tx: &Tx, caller: &Caller, to: &Run, body: &str, terms: Terms) -> Result<Sent> {
    let given = tasks::give(tx, caller, to, body, terms)?;
    let (Given::New(task) | Given::Already(task)) = &given;
    let (id, due, outlook) = (task.id, due(task.due(tx.now), tx.now), outlook(tx, to, caller.crew())?);
    let summary = match given {
        Given::New(ref task) => {
            let hint = task.guessed_parent.map_or("", |_| " You have several open tasks: next time, give for_task.");
            format!("Sent task {id} ({}), {due}. {outlook}{hint}", task.message)
        }
        Given::Already(_) => {
            format!("You already sent this task: {id} is open and {due}, so no second was made. {outlook}")
        }
    };
    Ok(Sent { id: task.message, task: Some(id), summary })
}

fn outlook(tx: &Tx, to: &Run, crew: &Crew) -> Result<String> {
    if to.is_owner() {
        return Ok("It is in the inbox of @owner, who may be away for hours.".into());
    }
    Ok(rules::outlook(&to.address(), &presence(tx, to, crew)?))
}
