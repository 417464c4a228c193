//! Passes tool calls to the broker, and tells it which replies reached the client.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::time::Duration;

use crewline_shared::client::Client;
use crewline_shared::ids::CallId;
use crewline_shared::limits;
use crewline_shared::mcp::{ToolCall, ToolHost, Toolset};
use crewline_shared::protocol::{BotRequest, Failure, request};
use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, RequestId};
use rmcp::service::RequestContext;

use crate::stdio;
use crate::terminal::Terminal;
use crate::transport::ClientState;

/// A broker that hangs must not keep an orphaned shim alive.
const FAREWELL: Duration = Duration::from_secs(1);
const LISTING_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Relay(Arc<Inner>);

struct Inner {
    client: Client,
    /// Tells this shim from the one before it, which may have been given the start of a long message.
    reader: uuid::Uuid,
    mcp_client: ClientState,
    terminal: Option<Terminal>,
    mail_carrier: Once,
    /// Oldest first: all that no later call has confirmed, and the last few others, which can still be cancelled.
    replies: Mutex<VecDeque<MailReply>>,
}

struct MailReply {
    request: RequestId,
    call: CallId,
    confirmed: bool,
}

impl Relay {
    pub fn new(client: Client, mcp_client: ClientState, terminal: Option<Terminal>) -> Self {
        let reader = uuid::Uuid::new_v4();
        Self(Arc::new(Inner {
            client,
            reader,
            mcp_client,
            terminal,
            mail_carrier: Once::new(),
            replies: Mutex::default(),
        }))
    }

    /// Mail that is not reported here counts as lost, and comes again.
    pub async fn leave(&self) {
        let passed_on = self.unconfirmed_calls();
        if !passed_on.is_empty() && stdio::all_output_was_read().await {
            self.tell(request::PassedOn(passed_on)).await;
        }
    }

    async fn tell(&self, request: impl Into<BotRequest>) {
        let _ = tokio::time::timeout(FAREWELL, self.0.client.tell(request)).await;
    }

    fn replies(&self) -> MutexGuard<'_, VecDeque<MailReply>> {
        self.0.replies.lock().expect("no panic while the replies are locked")
    }

    fn confirmed(&self, calls: &[CallId]) {
        let mut replies = self.replies();
        replies.iter_mut().for_each(|reply| reply.confirmed |= calls.contains(&reply.call));
        while replies.len() > limits::REVOCABLE_REPLIES && replies[0].confirmed {
            replies.pop_front();
        }
    }

    /// None once a write has failed, since any of them may be the one.
    fn unconfirmed_calls(&self) -> Vec<CallId> {
        if self.0.mcp_client.deaf.is_cancelled() {
            return Vec::new();
        }
        self.replies().iter().filter(|reply| !reply.confirmed).map(|reply| reply.call).collect()
    }
}

impl ToolHost for Relay {
    async fn call(&self, call: ToolCall, context: RequestContext<RoleServer>) -> Result<String, Failure> {
        if !self.0.client.is_bot() {
            return Err(Failure::Refused(
                "This MCP server has no CREWLINE_TOKEN. Ask the owner to set it up with `crewline bot token`.".into(),
            ));
        }
        let id = CallId::fresh();
        // Other calls may finish after stdin ends, but a wait would take mail that nobody reads.
        let waits = call.arguments.contains_key("wait_seconds");
        let unwakeable = self.0.terminal.as_ref().is_some_and(|terminal| !terminal.is_wakeable());
        // Kept until a call has surely reached the store, since saying it twice does no harm.
        let read = self.unconfirmed_calls();
        let request = request::Tool { call, read: read.clone(), unwakeable, reader: Some(self.0.reader) };
        let reply = tokio::select! {
            biased;
            reply = self.0.client.bot(id, request) => Some(reply?),
            () = context.ct.cancelled() => None,
            () = self.0.mcp_client.gone.cancelled(), if waits => None,
        };
        match reply.filter(|_| !context.ct.is_cancelled()) {
            Some(reply) => {
                self.confirmed(&read);
                if reply.carries_mail {
                    self.replies().push_back(MailReply { request: context.id, call: id, confirmed: false });
                }
                Ok(reply.text)
            }
            None => {
                self.tell(request::Cancel(id)).await;
                Err(Failure::Refused("The call ended early, because it was cancelled or stdin was closed.".into()))
            }
        }
    }

    async fn listing(&self, _: &RequestContext<RoleServer>) -> Toolset {
        // With no broker to ask, the four tools are still listed: a client that gets an error never asks again.
        let mut toolset = Toolset::default();
        if self.0.client.is_bot() {
            let asked = self.0.client.bot(CallId::fresh(), request::Toolset);
            toolset = tokio::time::timeout(LISTING_WAIT, asked).await.ok().and_then(Result::ok).unwrap_or_default();
        }
        let inner = self.0.clone();
        self.0.mail_carrier.call_once(|| {
            tokio::spawn(async move {
                if let Some(terminal) = &inner.terminal {
                    inner.mcp_client.gone.run_until_cancelled(terminal.carry_mail()).await;
                }
            });
        });
        toolset
    }

    async fn hook(&self, request: &CallToolRequestParams) -> Option<String> {
        self.0.terminal.as_ref()?.on_hook(&request.name, &request.arguments.clone().unwrap_or_default()).await
    }

    async fn cancelled(&self, request: RequestId) {
        let reply = {
            let mut replies = self.replies();
            replies.iter().rposition(|reply| reply.request == request).and_then(|place| replies.remove(place))
        };
        if let Some(reply) = reply {
            // Not `tell`: a broker that has restarted since may hold this mail as received.
            let _ = self.0.client.bot(CallId::fresh(), request::Cancel(reply.call)).await;
        }
    }
}
