//! What to do about a refusal. That depends on who reads it: a model has tools, and a person has commands.

use crewline_shared::protocol::{Failure, RefusalKind};

use crate::error::Error;

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    /// A bot that calls the tools.
    Model,
    /// A bot that runs the command line with its token.
    BotCommandLine,
    OwnerCommandLine,
    WebPage,
}

/// Only the owner is given the detail of a fault.
pub fn failure(error: Error, reader: Reader) -> Failure {
    match error {
        Error::Refused(kind, text) => {
            Failure::Refused(advice(kind, reader).iter().fold(text, |text, advice| format!("{text} {advice}")))
        }
        Error::Fault(detail) if matches!(reader, Reader::OwnerCommandLine | Reader::WebPage) => Failure::Fault(detail),
        Error::Fault(_) => Failure::Fault("its log says why".into()),
    }
}

fn advice(kind: RefusalKind, reader: Reader) -> Option<&'static str> {
    use Reader::{Model, OwnerCommandLine, WebPage};
    use RefusalKind::*;
    Some(match (kind, reader) {
        (Invalid | Forbidden | Conflict | Limit | Cancelled | WrongVersion, _) => return None,
        (StaleChange | StaleRevision, WebPage) => "Reload the page, and read it again.",
        (NoSuchTask | NoSuchChange, WebPage) => "It may have been pruned.",
        (NoSuchApproval | NotUndelivered | NoSuchSpec | NoSuchProposal | NoSuchThread | WhichCrew, WebPage) => {
            return None;
        }

        (BadToken, _) => "Stop, and ask the owner for a new one (`crewline bot token`).",
        (WrongKey, _) => "Check that CREWLINE_HOME and CREWLINE_SOCKET agree.",

        (NoSuchCrew, OwnerCommandLine) => "`crewline crew add NAME` adds one.",
        (NoSuchBot, OwnerCommandLine) => "`crewline bot list` shows your bots, and `crewline bot add` adds one.",
        (NoSuchCrew | NoSuchBot, _) => return None,
        (WhichCrew, _) => "Say which with --crew.",
        (CrewExists, _) => "Change it with `crewline crew set`.",
        (BotExists, _) => "Change it with `crewline bot set`.",
        (InTerminal, _) => "Leave it there first.",
        (NotExternal, _) => "For your own client, add a bot with --engine external.",
        (NotSupervised, _) => "Follow that with `crewline log --follow`.",
        (NoWorktree, _) => "See `bot add --worktree`.",
        (NoSuchGrant, _) => "`crewline bot grants` lists them.",
        (NoSuchRoutine, _) => "`crewline routine list` shows them.",

        (NoSuchTask, Model) => "my_tasks lists your open tasks with their ids.",
        (NoSuchTask, _) => "`crewline tasks --all` lists them.",
        (OwnTask, _) => "Use `crewline task complete`.",
        (NoSuchApproval | NotUndelivered, _) => "`crewline inbox` lists what waits for you.",
        (ReceiverRemoved, _) => "Clear it with `crewline dismiss`.",

        (ChangesOff, Model) => "Send a task instead.",
        (ChangesOff, _) => "Add [changes] to its crew.toml, as `crewline init` writes it, and run `crewline up`.",
        (NoSuchChange, Model) => "Use the id that you were given for it, which starts with chg_.",
        (NoSuchChange, _) => "`crewline change list --all` lists them.",
        (StaleChange, _) => "Read it again with `crewline change diff --since-review`.",

        (SpecsOff, Model) => "Only its owner can turn them on, with `crewline crew set CREW --specs`.",
        (SpecsOff, _) => "Turn them on with `crewline crew set CREW --specs`.",
        (NoSuchSpec, Model) => "spec_list shows what there is.",
        (NoSuchSpec, _) => "`crewline spec list` shows what there is.",
        (NoSuchProposal, Model) => "Use the id that came with it, which starts with prp_.",
        (NoSuchProposal, _) => "`crewline spec proposals --all` lists them.",
        (NoSuchThread, Model) => "spec_comment lists a proposal's threads; use one of their ids.",
        (NoSuchThread, _) => "`crewline spec diff` shows a proposal's threads.",
        (StaleRevision, _) => "Read it again with `crewline spec diff`.",
        (StaleImport, _) => "Edit a fresh `crewline spec export`, or replace them with --force.",
    })
}
