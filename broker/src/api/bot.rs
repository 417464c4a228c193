//! What a shim asks for its bot.

use crewline_shared::protocol::{BotRequest, request};
use serde_json::value::RawValue;

use super::{Api, reply};
use crate::auth::TokenHash;
use crate::courier::ledger::{CallName, Carrier, Report};
use crate::error::Result;
use crate::runs::terminal;
use crate::tools::{self, CallFacts};

pub async fn answer(api: &Api, token: TokenHash, carrier: Carrier, request: BotRequest) -> Result<Box<RawValue>> {
    let db = &api.context.db;
    match request {
        BotRequest::Tool(request) => {
            reply(request, |request::Tool { call, read, unwakeable, reader }| {
                let carrier = Carrier { reader, ..carrier };
                tools::call(
                    &api.context,
                    &api.specs,
                    CallFacts { token, carrier, written: read, unwakeable, longest_wait: None },
                    call,
                )
            })
            .await
        }
        BotRequest::Cancel(request) => {
            reply(request, |call| api.report(token, CallName::Id(call.0), Report::Cancelled)).await
        }
        BotRequest::PassedOn(request) => {
            reply(request, async |request::PassedOn(calls)| {
                let reports = calls.into_iter().map(|call| api.report(token, CallName::Id(call), Report::Written));
                futures_util::future::try_join_all(reports).await.map(drop)
            })
            .await
        }
        BotRequest::NextMail => {
            reply(request::NextMail, |_| db.wait(move |tx| terminal::next_mail(tx, token, carrier.call))).await
        }
        BotRequest::TerminalCost(request) => {
            reply(request, |r| db.unsynced(move |tx| terminal::on_cost(tx, token, r.conversation, r.cost_usd))).await
        }
        BotRequest::MayGoOn => {
            let asked = db.now();
            reply(request::MayGoOn, |_| db.wait(move |tx| terminal::may_go_on(tx, token, asked))).await
        }
        BotRequest::Toolset => reply(request::Toolset, |_| api.toolset(token)).await,
        BotRequest::Terminal(request) => reply(request, |event| terminal::on_event(&api.context, token, event.0)).await,
    }
}
