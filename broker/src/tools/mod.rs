//! The MCP tools, for every transport, and the mail that `my_tasks` carries to a bot that cannot be woken.

pub mod arguments;
mod my_tasks;
mod roster;
mod spec_arguments;

use std::time::Duration;

use arguments::Action;
use crewline_shared::ids::CallId;
use crewline_shared::mcp::{ToolCall, Toolset};
use crewline_shared::protocol::{Duty, MailMode, ToolReply};

use crate::auth::{self, Caller, TokenHash};
use crate::context::Context;
use crate::courier::ledger::{self, CallName, Carrier, Report};
use crate::crews::{Run, presence};
use crate::db::once::once;
use crate::db::{Durability, Filter, Tx};
use crate::error::{Result, keep_refusal};
use crate::specs::{self, Specs};
use crate::{changes, courier, crews, mail, runs, tasks};

/// A tool call, apart from what it asks for.
#[derive(Clone)]
pub struct CallFacts {
    pub token: TokenHash,
    /// Its id also makes a repeated call take effect once.
    pub carrier: Carrier,
    /// Earlier calls whose replies the transport has written since it last said so.
    pub written: Vec<CallId>,
    /// It comes from a terminal session that has no inbox.
    pub unwakeable: bool,
    /// For a transport that cannot hold a wait as long as the bot may ask for.
    pub longest_wait: Option<Duration>,
}

pub fn toolset(tx: &Tx, caller: &Caller) -> Result<Toolset> {
    let (me, crew) = (caller.run(), caller.crew());
    let adds_changes = me.change.is_none() && crews::setup(tx, crew.id)?.changes.is_some();
    Ok(Toolset { specs: crew.specs, adds_changes, reviews: me.duty == Some(Duty::Review) })
}

pub async fn call(context: &Context, specs: &Specs, facts: CallFacts, call: ToolCall) -> Result<ToolReply> {
    let (token, id) = (facts.token, facts.carrier.call);
    match arguments::read(call) {
        Err(refusal) => answer(context, Durability::Unsynced, facts, |_, _| Err(refusal)).await,
        Ok(Action::Roster) => answer(context, Durability::Unsynced, facts, roster::text).await,
        Ok(Action::Send { to, body, terms }) => {
            let send = move |tx: &Tx, caller: &Caller| {
                once(tx, id, Some(caller.run().id), || Ok(courier::send(tx, caller, &to, &body, terms)?.summary))
            };
            answer(context, Durability::Synced, facts, send).await
        }
        Ok(Action::Change { to, body, after, for_task }) => {
            let add = move |tx: &Tx, caller: &Caller| {
                once(tx, id, Some(caller.run().id), || {
                    changes::adding::by_bot(tx, caller, &to, &body, &after, for_task)
                })
            };
            answer(context, Durability::Synced, facts, add).await
        }
        Ok(Action::Complete { task, result, verdict }) => {
            let checkpoint = runs::work::checkpoint(context, token, task).await?;
            let complete = move |tx: &Tx, caller: &Caller| {
                once(tx, id, Some(caller.run().id), || {
                    let task = tasks::task_in(tx, Filter::Only(caller.crew().id), task)?;
                    Ok(tasks::complete(tx, caller, &task, &result, verdict, checkpoint.as_ref())?.summary)
                })
            };
            answer(context, Durability::Synced, facts, complete).await
        }
        Ok(Action::Cancel { task, why }) => {
            let cancel = move |tx: &Tx, caller: &Caller| {
                once(tx, id, Some(caller.run().id), || {
                    let task = tasks::task_in(tx, Filter::Only(caller.crew().id), task)?;
                    tasks::cancel_by(tx, caller, &task, why.as_deref())?;
                    Ok(format!("{} is cancelled, and so is what was handed out for it.", task.id))
                })
            };
            answer(context, Durability::Synced, facts, cancel).await
        }
        Ok(Action::Spec(action)) => {
            let arriving = context.db.unsynced(move |tx| {
                let caller = facts.arrive(tx)?;
                Ok((caller.run().clone(), facts.mail_hint(tx, &caller)?))
            });
            let (run, hint) = arriving.await?;
            Ok(ToolReply {
                text: specs::tools::call(specs, token, &run, id, action).await? + hint,
                carries_mail: false,
            })
        }
        Ok(Action::MyTasks { side, wait }) => my_tasks::call(context, facts, side, wait).await,
    }
}

/// Runs a tool that is one operation. What the call confirms by arriving stands, even if the tool refuses.
async fn answer(
    context: &Context,
    durability: Durability,
    facts: CallFacts,
    tool: impl FnOnce(&Tx, &Caller) -> Result<String> + Send + 'static,
) -> Result<ToolReply> {
    let operation = move |tx: &Tx| {
        let caller = facts.arrive(tx)?;
        keep_refusal(tx.all_or_nothing(|| Ok(tool(tx, &caller)? + facts.mail_hint(tx, &caller)?)))
    };
    Ok(ToolReply { text: context.db.run(durability, operation).await??, carries_mail: false })
}

impl CallFacts {
    /// Authenticates the call, which also settles the mail of the calls before it.
    fn arrive(&self, tx: &Tx) -> Result<Caller> {
        let caller = auth::caller(tx, self.token)?;
        let me = caller.run();
        if self.pulls(me) {
            self.written.iter().try_for_each(|&call| ledger::report(tx, me, CallName::Id(call), Report::Written))?;
            ledger::call_arrived(tx, me, &self.carrier)?;
        }
        Ok(caller)
    }

    /// An agent's subagents share its token, so its mail stays out of tool results while it can be woken.
    fn pulls(&self, run: &Run) -> bool {
        !run.gets_mail(MailMode::Pushed) || (run.in_terminal() && self.unwakeable)
    }

    fn mail_hint(&self, tx: &Tx, caller: &Caller) -> Result<&'static str> {
        let me = caller.run();
        let can_pull = self.pulls(me) && presence::hold(me, caller.crew(), tx.now).is_none();
        Ok(if can_pull && has_mail_to_pull(tx, me)? { "\nMail waits for you: call my_tasks." } else { "" })
    }
}

/// A program's tasks are not pulled: each gets a process of its own.
fn has_mail_to_pull(tx: &Tx, run: &Run) -> Result<bool> {
    mail::has_waiting(tx, run.id, !run.gets_mail(MailMode::TaskPerProcess))
}
