//! Runs the tool calls that rmcp has parsed.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use axum::http::request::Parts;
use crewline_shared::ids::CallId;
use crewline_shared::mcp::{Tool, ToolCall, ToolHost, Toolset};
use crewline_shared::protocol::{Failure, RefusalKind, ToolReply};
use rmcp::RoleServer;
use rmcp::model::RequestId;
use rmcp::service::RequestContext;
use tokio_util::sync::CancellationToken;

use super::bots::KnownBot;
use super::replies::{Stake, TrackedReply};
use crate::api::Api;
use crate::api::advice::{self, Reader};
use crate::api::http::Connection;
use crate::api::http::lock;
use crate::courier::ledger::{CallName, Carrier, Report};
use crate::error::Error;
use crate::tools::{self, CallFacts};

/// The longest wait for a client that cannot be sent keep-alives. Many give up on a silent server after 30 seconds.
const UNSTREAMED_WAIT: Duration = Duration::from_secs(25);

/// What the route tells a tool call. rmcp runs the call in a task of its own, which can outlive the request.
#[derive(Clone)]
pub struct CallContext {
    pub bot: Arc<KnownBot>,
    pub accepts_stream: bool,
    pub connection: Weak<Connection>,
    /// The request owns it, so a reply counts as lost as soon as its client has gone, even while the call runs.
    pub progress: Weak<Mutex<CallProgress>>,
}

/// What a tool call tells the route.
#[derive(Default)]
pub struct CallProgress {
    /// The call succeeded, so the token was valid.
    pub token_checked: bool,
    pub cancelled: bool,
    pub reply: Option<TrackedReply>,
}

impl CallContext {
    fn of(context: &RequestContext<RoleServer>) -> &Self {
        let ours = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get());
        ours.expect("the route names the caller of every request")
    }

    fn record(&self, change: impl FnOnce(&mut CallProgress)) {
        if let Some(progress) = self.progress.upgrade() {
            change(&mut lock(&progress));
        }
    }

    fn track(&self, call: CallId, stake: Stake) {
        // Made outside the closure, so that it is dropped, and thereby lost, if the request has ended.
        let reply = TrackedReply::new(self.bot.clone(), call, stake);
        self.record(|progress| progress.reply = Some(reply));
    }
}

#[derive(Clone)]
pub struct HttpTools {
    pub api: Api,
    pub closing: CancellationToken,
}

impl ToolHost for HttpTools {
    async fn listing(&self, context: &RequestContext<RoleServer>) -> Toolset {
        self.api.toolset(CallContext::of(context).bot.token).await.unwrap_or_default()
    }

    async fn call(&self, call: ToolCall, context: RequestContext<RoleServer>) -> Result<String, Failure> {
        let caller = CallContext::of(&context);
        tracing::debug!("{}", call.tool);
        if let Some(connection) = caller.connection.upgrade() {
            connection.tool_call_began();
        }
        let id = match call.tool {
            Tool::MyTasks => return self.my_tasks(call, &context).await,
            Tool::CrewRoster | Tool::SpecList | Tool::SpecRead | Tool::SpecSearch => CallId::fresh(),
            // These take effect once begun, whatever becomes of their client.
            Tool::SendMessage | Tool::CompleteTask | Tool::SpecPropose | Tool::SpecComment => {
                let id = caller.bot.repeats.begin(&call);
                caller.track(id, Stake::Change);
                id
            }
        };
        let reply = self.run(caller, Carrier::new(id), call).await.map_err(for_model)?;
        caller.record(|progress| progress.token_checked = true);
        Ok(reply.text)
    }
}

impl HttpTools {
    async fn run(&self, caller: &CallContext, carrier: Carrier, call: ToolCall) -> Result<ToolReply, Error> {
        let longest_wait = (!caller.accepts_stream).then_some(UNSTREAMED_WAIT);
        let facts =
            CallFacts { token: caller.bot.token, carrier, written: Vec::new(), unwakeable: false, longest_wait };
        tools::call(&self.api.context, &self.api.specs, facts, call).await
    }

    async fn my_tasks(&self, call: ToolCall, context: &RequestContext<RoleServer>) -> Result<String, Failure> {
        let (caller, id) = (CallContext::of(context), CallId::fresh());
        let carrier =
            Carrier { request: Some(request_name(&context.id)), reader: Some(caller.bot.reader()), ..Carrier::new(id) };
        let answer = tokio::select! {
            biased;
            // The client has disconnected.
            () = context.ct.cancelled() => None,
            () = self.closing.cancelled() => None,
            answer = self.run(caller, carrier, call) => Some(answer),
        };
        let Some(answer) = answer else {
            // The call may have taken mail just as it ended.
            let _ = self.api.report(caller.bot.token, CallName::Id(id), Report::Cancelled).await;
            return Err(Failure::Stopping);
        };
        caller.record(|progress| progress.cancelled = matches!(answer, Err(Error::Refused(RefusalKind::Cancelled, _))));
        let reply = answer.map_err(for_model)?;
        if reply.carries_mail {
            caller.track(id, Stake::Mail(self.api.clone().into()));
        }
        caller.record(|progress| progress.token_checked = true);
        Ok(reply.text)
    }
}

/// A JSON-RPC id as the ledger knows it. A client chooses it, so its length is bounded here.
pub fn request_name(id: &RequestId) -> String {
    id.to_string().chars().take(200).collect()
}

pub fn for_model(error: Error) -> Failure {
    advice::failure(error, Reader::Model)
}
