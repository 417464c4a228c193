//! The four tools, and the mail that `my_tasks` carries to a bot that cannot be woken.

use std::time::Duration;

use crewline_shared::ids::{CallId, Secret};
use crewline_shared::mcp::ToolCall;
use crewline_shared::protocol::{Engine, ToolReply};
use tokio::time::{Instant, timeout_at};

use super::Service;
use super::auth::{Actor, Caller};
use super::live::Topic;
use super::queue::{Parked, Work};
use crate::error::{Error, Result};
use crate::model::{Filter, Member, MemberId};
use crate::rules::arguments::{self, Action, Side};
use crate::rules::presence;
use crate::secrets::{self, Hash};
use crate::store::Handover;

/// Clients cut a long tool result short; Claude Code at 25,000 tokens, which this never passes.
pub const RESULT_BYTES: usize = 24_000;
const CONNECTION_ENDED: &str = "the connection ended before the mail was confirmed";

pub struct ToolRequest {
    /// Makes a repeat take effect once, and names the mail that the reply carries.
    pub id: CallId,
    pub call: ToolCall,
    /// Earlier calls whose mail reached the client.
    pub read: Vec<CallId>,
    /// A terminal session that has no inbox.
    pub unwakeable: bool,
}

/// A call, apart from what it asks for.
#[derive(Clone)]
struct Visit {
    token: Hash,
    id: CallId,
    read: Vec<CallId>,
    unwakeable: bool,
    /// False once it has waited: a call says nothing of replies that went out after it came.
    arriving: bool,
}

enum Checked {
    Reply(ToolReply),
    NoMail(MemberId, Parked<Checked>),
}

impl Service {
    /// Mail in the reply stays handed until a later call's `read` names it, or until
    /// `passed_on`, `take_back`, `unread` or `lost` says what became of it.
    pub async fn call_tool(&self, token: &Secret, request: ToolRequest) -> Result<ToolReply> {
        let ToolRequest { id, call, read, unwakeable } = request;
        let visit = Visit { token: secrets::hash(token), id, read, unwakeable, arriving: true };
        match arguments::read(call) {
            Err(refusal) => self.unsynced(move |work| work.arrive(&visit).and(Err(refusal))).await,
            Ok(Action::Roster) => self.unsynced(move |work| work.answer(&visit, |caller| work.roster(caller))).await,
            Ok(Action::Send { to, body, deadline }) => {
                self.synced(move |work| {
                    work.answer_once(&visit, |caller| Ok(work.send(caller, &to, &body, deadline)?.summary))
                })
                .await
            }
            Ok(Action::Complete { task, result, verdict }) => {
                let checkpoint = self.checkpoint(Actor::Bot(visit.token)).await?;
                self.synced(move |work| {
                    work.answer_once(&visit, |caller| {
                        let task = work.task_in(Filter::Only(caller.crew().id), task)?;
                        Ok(work.complete(caller, &task, &result, verdict, checkpoint.as_ref())?.summary)
                    })
                })
                .await
            }
            Ok(Action::Spec(action)) if action.changes_anything() => {
                let token = visit.token;
                let reply =
                    self.synced(move |work| work.answer_once(&visit, |caller| work.spec_tool(caller, action))).await;
                self.unsynced(move |work| work.mirror_refs(work.caller(&token)?.crew().id)).await.ok();
                reply
            }
            Ok(Action::Spec(action)) => {
                self.unsynced(move |work| work.answer(&visit, |caller| work.spec_tool(caller, action))).await
            }
            Ok(Action::MyTasks { side, wait }) => self.my_tasks(visit, side, wait).await,
        }
    }

    async fn my_tasks(&self, mut visit: Visit, side: Option<Side>, wait: Duration) -> Result<ToolReply> {
        // A call that is repeated to a restarted broker has waited already.
        let waited = visit.id.made().map(|made| self.now().since(made)).filter(|&waited| waited < wait);
        let end = Instant::now() + (wait - waited.unwrap_or_default());
        let look = |visit: &Visit, may_wait| {
            let visit = visit.clone();
            self.unsynced(move |work| work.check_mail(&visit, side, may_wait))
        };
        let mut checked = look(&visit, !wait.is_zero()).await?;
        visit.arriving = false;
        let mut listening = None;
        loop {
            let (bot, next_look) = match checked {
                Checked::Reply(reply) => return Ok(reply),
                Checked::NoMail(bot, next_look) => (bot, next_look),
            };
            listening.get_or_insert_with(|| self.live().listening(bot));
            checked = match timeout_at(end, next_look.outcome()).await {
                // A fault may be that of the sender whose transaction it shared.
                Ok(None | Some(Err(Error::Fault(_)))) => look(&visit, Instant::now() < end).await?,
                Ok(Some(checked)) => checked?,
                Err(_) => look(&visit, false).await?,
            };
        }
    }

    /// These calls' mail reached the client; the generation's next call confirms it.
    pub async fn passed_on(&self, token: &Secret, calls: Vec<CallId>) -> Result<()> {
        let token = secrets::hash(token);
        self.unsynced(move |work| {
            let me = work.caller(&token)?.member().id;
            calls.into_iter().try_for_each(|call| work.db.set_handover(me, call, Handover::PassedOn))
        })
        .await
    }

    /// The client cancelled this call, so any mail that it carried waits again, even if another call has confirmed it.
    pub async fn take_back(&self, token: &Secret, call: CallId) -> Result<()> {
        self.disown(token, call, None).await
    }

    /// Likewise for a reply that never reached the client, which counts as a failed attempt.
    pub async fn unread(&self, token: &Secret, call: CallId) -> Result<()> {
        self.disown(token, call, Some(CONNECTION_ENDED)).await
    }

    /// The client vanished, so this call's mail has had a failed attempt, unless it was confirmed.
    pub async fn lost(&self, token: &Secret, call: CallId) -> Result<()> {
        let token = secrets::hash(token);
        self.unsynced(move |work| work.offer_again(work.caller(&token)?.member(), call, Some(CONNECTION_ENDED))).await
    }

    async fn disown(&self, token: &Secret, call: CallId, problem: Option<&'static str>) -> Result<()> {
        let token = secrets::hash(token);
        self.unsynced(move |work| {
            let caller = work.caller(&token)?;
            work.revoke_receipt(caller.member(), call, problem)?;
            work.offer_again(caller.member(), call, problem)
        })
        .await
    }
}

impl Visit {
    /// A Claude Code bot's subagents share its token, so its mail stays out of tool results while it can be woken.
    fn pulls(&self, caller: &Caller) -> bool {
        caller.member().engine != Some(Engine::Claude) || (caller.member().in_terminal && self.unwakeable)
    }
}

impl Work<'_> {
    /// Authenticates a call, which also settles the mail of the calls before it.
    fn arrive(&self, visit: &Visit) -> Result<Caller> {
        let caller = self.caller(&visit.token)?;
        let me = caller.member();
        if me.pending == 0 || !visit.arriving || !visit.pulls(&caller) {
            return Ok(caller);
        }
        visit.read.iter().try_for_each(|&batch| self.confirm(me, batch))?;
        let mut confirmed = None;
        for delivery in self.db.handed(me.id)? {
            match (delivery.handover, delivery.batch) {
                (Some(Handover::PassedOn), Some(batch)) if confirmed.replace(batch) != Some(batch) => {
                    self.confirm(me, batch)?;
                }
                (Some(Handover::CutOff), _) => self.release(me, &delivery, None, false)?,
                _ => {}
            }
        }
        Ok(caller)
    }

    fn offer_again(&self, me: &Member, call: CallId, problem: Option<&str>) -> Result<()> {
        let handed = self.db.handed(me.id)?;
        let mut carried = handed.iter().filter(|delivery| delivery.batch == Some(call));
        carried.try_for_each(|delivery| self.release(me, delivery, problem, false))
    }

    fn answer(&self, visit: &Visit, tool: impl FnOnce(&Caller) -> Result<String>) -> Result<ToolReply> {
        let caller = self.arrive(visit)?;
        let mut text = tool(&caller)?;
        if caller.member().pending > 0 && visit.pulls(&caller) {
            text.push_str(self.more_mail(&caller)?);
        }
        Ok(ToolReply { text, carries_mail: false })
    }

    fn answer_once(&self, visit: &Visit, tool: impl FnOnce(&Caller) -> Result<String>) -> Result<ToolReply> {
        self.answer(visit, |caller| self.once(visit.id, Some(caller.member().id), || tool(caller)))
    }

    fn more_mail(&self, caller: &Caller) -> Result<&'static str> {
        let me = caller.member();
        let takes_mail = presence::hold(me, caller.crew(), self.now).is_none();
        Ok(if takes_mail && self.db.has_waiting(me.id, me.engine != Some(Engine::Command))? {
            "\nMail waits for you: call my_tasks."
        } else {
            ""
        })
    }

    fn check_mail(&self, visit: &Visit, side: Option<Side>, may_wait: bool) -> Result<Checked> {
        let caller = self.arrive(visit)?;
        let (me, pulls) = (caller.member(), visit.pulls(&caller));
        let listing = || match side {
            Some(side) => self.full_listing(me, side, RESULT_BYTES / 2),
            None => self.short_listing(me),
        };
        let no_mail = || {
            let later = Visit { arriving: false, ..visit.clone() };
            Checked::NoMail(me.id, self.park(Topic::Member(me.id), move |work| work.check_mail(&later, side, true)))
        };
        if !pulls {
            let arrived = self.db.has_waiting(me.id, true)? || self.live.bot(me.id, |bot| bot.mail_queued);
            if may_wait && !arrived {
                return Ok(no_mail());
            }
            let news = if arrived { "\nNew mail is on its way to you; if it is not below, end your turn." } else { "" };
            return Ok(Checked::Reply(ToolReply { text: listing()? + news, carries_mail: false }));
        }
        let hold = presence::hold(me, caller.crew(), self.now);
        if may_wait && (hold.is_some() || me.pending == 0 || !self.has_mail_to_pull(me)?) {
            return Ok(no_mail());
        }
        let listing = listing()?;
        let mail = self.hand_out(me, caller.crew(), visit.id, RESULT_BYTES.saturating_sub(listing.len()))?;
        let text = match (&mail, hold) {
            (Some(mail), _) => format!("{}\n\n{listing}{}", mail.text, self.more_mail(&caller)?),
            (None, Some(hold)) => format!("You are {hold}, so your mail is held.\n{listing}"),
            (None, None) if me.pending > 0 && self.db.has_part_in_flight(me.id)? => {
                format!("Another call has part of a long message, and the rest waits for that. Call again.\n{listing}")
            }
            (None, None) => format!("No new mail.\n{listing}"),
        };
        Ok(Checked::Reply(ToolReply { text, carries_mail: mail.is_some() }))
    }

    fn has_mail_to_pull(&self, me: &Member) -> Result<bool> {
        Ok(self.db.has_waiting(me.id, me.engine != Some(Engine::Command))? && !self.db.has_part_in_flight(me.id)?)
    }
}
