//! Review threads, and the little that a bot can do with them.

use crewline_shared::ids::{ProposalId, ThreadId};
use crewline_shared::protocol::{MessageKind, ProposalView, ThreadView};

use super::check_enabled;
use super::review::check_unsettled;
use crate::error::{Result, refuse};
use crate::model::Filter;
use crate::rules::text::check_body;
use crate::service::auth::Caller;
use crate::service::queue::Work;
use crate::specs::anchors;
use crate::specs::arguments::no_such_thread;
use crate::store::{NewMessage, Proposal, Thread};

/// All that `spec_comment` is written against. It cannot open or resolve a thread.
pub trait Replying {
    fn threads(&self, proposal: ProposalId) -> Result<(ProposalView, Vec<ThreadView>)>;
    fn reply(&self, proposal: ProposalId, thread: ThreadId, body: &str) -> Result<()>;
}

struct Commenter<'a> {
    work: &'a Work<'a>,
    caller: &'a Caller,
}

impl Replying for Commenter<'_> {
    fn threads(&self, proposal: ProposalId) -> Result<(ProposalView, Vec<ThreadView>)> {
        let proposal = self.work.proposal_in(Filter::Only(self.caller.crew().id), proposal)?;
        let mut threads = self.work.thread_views(&proposal)?;
        // A thread quotes text that is not approved, which only its author may be shown.
        if proposal.author != self.caller.member().id {
            threads.iter_mut().for_each(|thread| thread.quote.clear());
        }
        Ok((self.work.proposal_view(&proposal)?, threads))
    }

    fn reply(&self, proposal: ProposalId, thread: ThreadId, body: &str) -> Result<()> {
        let Self { work, caller } = *self;
        let (me, crew) = (caller.member().id, caller.crew().id);
        let proposal = work.proposal_in(Filter::Only(crew), proposal)?;
        if work.db.thread(thread)?.is_none_or(|thread| thread.proposal != proposal.id) {
            return Err(no_such_thread(proposal.id, &thread.to_string()));
        }
        check_unsettled(&proposal)?;
        check_body("body", body)?;
        let owner = work.db.owner_of(crew)?;
        work.admit(caller, &[&owner])?;
        work.db.add_comment(thread, me, body, work.now)?;
        let body = &format!("A reply in thread {thread} of {} ({}):\n{body}", proposal.id, proposal.path);
        work.post(&NewMessage { crew, sender: Some(me), kind: MessageKind::Note, task: None, body }, &[&owner])
            .map(drop)
    }
}

impl Work<'_> {
    pub(super) fn commenter<'a>(&'a self, caller: &'a Caller) -> Result<impl Replying + 'a> {
        check_enabled(caller.crew())?;
        if !self.db.bot(caller.member().id)?.settings.comment {
            refuse!("You may not read or answer comments on proposals. Ask the owner.");
        }
        Ok(Commenter { work: self, caller })
    }

    pub(super) fn thread_views(&self, proposal: &Proposal) -> Result<Vec<ThreadView>> {
        self.db.threads(proposal.id)?.iter().map(|thread| self.thread_view(proposal, thread)).collect()
    }

    pub(super) fn thread_view(&self, proposal: &Proposal, thread: &Thread) -> Result<ThreadView> {
        let repository = self.library.open(proposal.crew)?;
        let text = |tip| repository.text(repository.revision(tip, &proposal.path)?.1);
        let then = text(thread.tip)?;
        let (anchor, line) = anchors::follow(&then, &thread.lines, &text(proposal.tip)?)?;
        Ok(ThreadView {
            id: thread.id,
            proposal: proposal.id,
            anchor,
            line: line.map(|line| line + 1),
            quote: anchors::quote(&then, &thread.lines),
            resolved: thread.resolved,
            comments: self.db.comments(thread.id)?,
        })
    }
}
