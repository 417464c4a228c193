//! The socket protocol: one JSON frame a line, and several calls in flight on one connection.

mod answerable;
mod arguments;
mod change_settings;
mod changes;
mod crew_setup;
mod engines;
mod events;
mod recent;
mod refusals;
pub mod request;
mod settings;
mod specs;
mod views;
mod web;

pub use answerable::Answerable;
pub use arguments::*;
pub use change_settings::*;
pub use changes::*;
pub use crew_setup::*;
pub use engines::*;
pub use events::*;
pub use recent::*;
pub use refusals::*;
pub use request::{BotRequest, MemberRequest, OwnerRequest};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub use settings::*;
pub use specs::*;
pub use views::*;
pub use web::*;

pub use crate::bot::{BotChange, BotSettings, Worktree};
use crate::ids::CallId;

/// Raised when a change would make an older program misread a frame. `protocol` and `id` in a call,
/// the shape of a refusal, and the request to stop never change, so any two versions can say that much.
pub const PROTOCOL: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Call<R = Request> {
    pub protocol: u32,
    pub id: CallId,
    /// A bot's token or the owner's key, as the request needs.
    pub secret: crate::ids::Secret,
    pub request: R,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Bot(BotRequest),
    Owner(Box<OwnerRequest>),
    /// Made with a bot's token.
    AsBot(MemberRequest),
    /// Made with the owner's key.
    AsOwner(MemberRequest),
}

impl Request {
    /// All that is ever logged of a request.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Bot(BotRequest::Tool(request)) => request.call.tool.into(),
            Self::Bot(request) => request.into(),
            Self::Owner(request) => (&**request).into(),
            Self::AsBot(request) | Self::AsOwner(request) => request.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    /// Absent when the frame was too broken to hold one.
    pub id: Option<CallId>,
    pub outcome: Result<Box<RawValue>, Failure>,
    /// Beside the outcome, because the shape of that never changes.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "refusals::if_known")]
    pub refusal: Option<RefusalKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// The caller's to fix. The text says what was wrong and what to do.
    #[error("{0}")]
    Refused(String),
    /// Ours. Only the owner is given the detail.
    #[error("the broker failed: {0}")]
    Fault(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("The broker was stopped. Mail and tasks are kept; try again.")]
    Stopping,
}

impl Failure {
    pub fn oversized_request() -> Self {
        Self::Refused(format!(
            "This request is over the limit of {} MiB, and a body may hold {} KiB; nothing was sent. \
             Put the text in a file and send its path.",
            crate::limits::REQUEST_BYTES >> 20,
            crate::limits::BODY_BYTES >> 10,
        ))
    }
}
