//! Why a request was refused, for programs. People and models read the text.

use serde::{Deserialize, Deserializer, Serialize};

use super::views::words;

words!(RefusalKind {
    /// An argument is wrong.
    Invalid,
    /// The caller may not do this.
    Forbidden,
    /// It cannot be done in the state that things are in now.
    Conflict,
    Limit,
    /// The client gave up on the call.
    Cancelled,
    /// The client and the broker are different releases.
    WrongVersion,
    BadToken,
    WrongKey,

    NoSuchCrew,
    NoSuchBot,
    /// The name fits in several crews.
    WhichCrew,
    CrewExists,
    BotExists,
    /// The bot is open in the owner's terminal.
    InTerminal,
    /// Only a bot whose client the owner runs can be given a token.
    NotExternal,
    /// Only a bot that the broker runs has steps to watch.
    NotSupervised,
    NoWorktree,
    NoSuchGrant,
    NoSuchRoutine,

    NoSuchTask,
    /// The caller tried to add to a task that it is to answer.
    OwnTask,
    NoSuchApproval,
    /// The message is not one that waits to be retried or dismissed.
    NotUndelivered,
    ReceiverRemoved,

    ChangesOff,
    NoSuchChange,
    /// The change has been revised since the owner saw it.
    StaleChange,

    SpecsOff,
    NoSuchSpec,
    NoSuchProposal,
    NoSuchThread,
    /// The proposal has changed since the owner saw it.
    StaleRevision,
    /// The imported files conflict with what was approved since their export.
    StaleImport,
});

/// A newer broker may have more kinds, and its refusal must still be read.
pub(super) fn if_known<'de, D: Deserializer<'de>>(kind: D) -> Result<Option<RefusalKind>, D::Error> {
    Ok(Option::<String>::deserialize(kind)?.and_then(|kind| kind.parse().ok()))
}
