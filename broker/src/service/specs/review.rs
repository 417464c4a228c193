//! The owner's side of a proposal: seeing it, commenting, and the verdict.

use crewline_shared::ids::ThreadId;
use crewline_shared::protocol::{CommentOn, MessageKind, ProposalDiff, ProposalStatus, ProposalView, ThreadView};

use super::bases::rebase;
use super::proposing::check_fit;
use crate::error::{Error, Result, refuse};
use crate::model::{Crew, CrewId, Filter};
use crate::rules::text::{block_quote, check_body, preview};
use crate::secrets;
use crate::service::auth::Owner;
use crate::service::queue::Work;
use crate::specs::arguments::no_such_thread;
use crate::specs::{self, Merged, anchors, documents};
use crate::store::{NewMessage, Proposal, Thread};

impl Work<'_> {
    pub(super) fn proposal_view(&self, proposal: &Proposal) -> Result<ProposalView> {
        Ok(ProposalView {
            id: proposal.id,
            crew: self.db.crew(proposal.crew)?.name,
            author: self.db.member(proposal.author)?.handle,
            path: proposal.path.clone(),
            summary: proposal.summary.clone(),
            status: proposal.status,
            revision: proposal.revision,
            commit: proposal.tip.to_string(),
            unresolved_threads: self.db.threads(proposal.id)?.iter().filter(|thread| !thread.resolved).count(),
            created: proposal.created,
        })
    }

    pub(super) fn show_proposal(&self, _: Owner, mut proposal: Proposal) -> Result<ProposalDiff> {
        let repository = self.library.open(proposal.crew)?;
        let (before, after) = repository.revision(proposal.tip, &proposal.path)?;
        let diff = specs::diff(&proposal.path, &repository.text_or_empty(before)?, &repository.text(after)?)?;
        let shown =
            ProposalDiff { diff, threads: self.thread_views(&proposal)?, proposal: self.proposal_view(&proposal)? };
        proposal.seen = Some(proposal.tip);
        self.db.save_proposal(&proposal).map(|()| shown)
    }

    pub(super) fn comment(&self, owner: Owner, proposal: &Proposal, on: CommentOn, body: &str) -> Result<ThreadView> {
        check_unsettled(proposal)?;
        check_body("comment", body)?;
        if self.db.member(proposal.author)?.removed {
            refuse!("The author of {} was removed, so nobody would read a comment. Approve or reject it.", proposal.id);
        }
        let thread = match on {
            CommentOn::Thread(id) => {
                let thread = self.db.thread(id)?.filter(|thread| thread.proposal == proposal.id);
                thread.ok_or_else(|| no_such_thread(proposal.id, &id.to_string()))?
            }
            on => {
                let (repository, tip) = (self.library.open(proposal.crew)?, proposal.seen.unwrap_or(proposal.tip));
                if tip != proposal.tip {
                    refuse!(
                        "{0} was revised since you saw it. Read it again with `crewline spec diff {0}`.",
                        proposal.id
                    );
                }
                let (before, after) = repository.revision(tip, &proposal.path)?;
                let lines = anchors::choose(&on, &repository.text_or_empty(before)?, &repository.text(after)?)?;
                let id = ThreadId(secrets::random_bits(ThreadId::BITS));
                let thread = Thread { id, proposal: proposal.id, tip, lines, resolved: false };
                self.db.add_thread(&thread, self.now).map(|()| thread)?
            }
        };
        let me = self.owner_in(owner, proposal.crew)?.member().id;
        self.db.set_resolved(thread.id, false)?;
        self.db.add_comment(thread.id, me, body, self.now)?;
        let view = self.thread_view(proposal, &Thread { resolved: false, ..thread })?;
        let (id, path, quote) = (proposal.id, &proposal.path, block_quote(&preview(&view.quote, 600)));
        let body = &format!(
            "A comment on your proposal {id} ({path}), thread {}, about:\n{quote}\n\n{body}\n\n\
             Revise it with spec_propose, giving proposal {id}, and reply with spec_comment.",
            view.id
        );
        let note = NewMessage { crew: proposal.crew, sender: Some(me), kind: MessageKind::Note, task: None, body };
        self.post(&note, &[&self.db.member(proposal.author)?])?;
        Ok(view)
    }

    pub(super) fn resolve(
        &self,
        _: Owner,
        crew: &Crew,
        mut proposal: Proposal,
        thread: ThreadId,
    ) -> Result<ProposalView> {
        self.db.set_resolved(thread, true)?;
        self.merge_by_policy(crew, &mut proposal, true)?;
        self.proposal_view(&proposal)
    }

    pub(super) fn approve(
        &self,
        _: Owner,
        crew: &Crew,
        mut proposal: Proposal,
        commit: Option<&str>,
    ) -> Result<ProposalView> {
        check_unsettled(&proposal)?;
        let (id, revision) = (proposal.id, proposal.revision);
        let seen = match commit {
            Some(commit) => commit.trim().eq_ignore_ascii_case(&proposal.tip.to_string()),
            // A proposal that was never revised has only the one revision to mean.
            None => proposal.seen == Some(proposal.tip) || revision == 1,
        };
        if !seen {
            refuse!(
                "{id} is now at revision {revision}, which is not the one you saw. Read it with `crewline spec diff {id}`."
            );
        }
        if proposal.status == ProposalStatus::Conflicted {
            refuse!("{id} conflicts with the approved {}, and waits for its author to revise it.", proposal.path);
        }
        self.merge(crew, &mut proposal)?;
        self.tell_verdict(&proposal, "The owner approved it.")?;
        self.proposal_view(&proposal)
    }

    pub(super) fn reject(&self, _: Owner, mut proposal: Proposal, reason: Option<&str>) -> Result<ProposalView> {
        check_unsettled(&proposal)?;
        reason.map_or(Ok(()), |reason| check_body("reason", reason))?;
        self.set_status(&mut proposal, ProposalStatus::Rejected)?;
        let reason = reason.map_or(String::new(), |reason| format!(" The owner says: {reason}"));
        self.tell_verdict(&proposal, &format!("The approved text stands.{reason}"))?;
        self.proposal_view(&proposal)
    }

    /// For a crew that is removed, or has its specs turned off.
    pub fn reject_open_proposals(&self, crew: &Crew) -> Result<()> {
        for mut proposal in self.db.proposals(crew.id, false)? {
            self.set_status(&mut proposal, ProposalStatus::Rejected)?;
            self.tell_verdict(&proposal, "This crew has no specs any more.")?;
        }
        Ok(())
    }

    /// Returns whether it merged.
    pub(super) fn merge_by_policy(&self, crew: &Crew, proposal: &mut Proposal, tell_author: bool) -> Result<bool> {
        let held = proposal.blind
            || proposal.status != ProposalStatus::Open
            || self.db.threads(proposal.id)?.iter().any(|thread| !thread.resolved);
        if held || !documents::patterns(&self.db.spec_policy(crew.id)?)?.is_match(&proposal.path) {
            return Ok(false);
        }
        match self.merge(crew, proposal) {
            Err(Error::Refused(_)) => return Ok(false),
            merged => merged?,
        }
        if tell_author {
            self.tell_verdict(proposal, "The owner lets changes to this path merge by themselves.")?;
        }
        let (id, path, author) = (proposal.id, &proposal.path, self.db.member(proposal.author)?.handle);
        self.tell_owner(
            crew.id,
            &format!("{id} by @{author} merged into {path} by your policy. See `crewline spec diff {id}`."),
        )?;
        Ok(true)
    }

    /// The approved commit is a new one on the head, so no proposal's commit is ever in the approved history.
    fn merge(&self, crew: &Crew, proposal: &mut Proposal) -> Result<()> {
        let (specs, repository) = (self.approved(crew, None)?, self.library.open(crew.id)?);
        let (id, path, author) = (proposal.id, proposal.path.clone(), self.db.member(proposal.author)?);
        let (base, proposed) = repository.revision(proposal.tip, &path)?;
        let current = specs.documents.get(&path).map(|document| document.blob);
        let text = match rebase(&repository, base, current, &repository.text(proposed)?)? {
            Merged::Clean(text) => text,
            Merged::Conflict(marked) => {
                proposal.status = ProposalStatus::Conflicted;
                self.db.save_proposal(proposal)?;
                if author.removed {
                    refuse!("{id} conflicts with a later change to {path}, and its author was removed. Reject it.");
                }
                let conflict = self.conflict_for_author(author.id, &path, current, &marked)?;
                self.notice(
                    &author,
                    None,
                    &format!("{id} cannot be merged; revise it, giving proposal {id}. {conflict}"),
                )?;
                refuse!(
                    "{id} conflicts with a change to {path} that was approved since. It has gone back to @{}.",
                    author.handle
                );
            }
        };
        check_fit(&specs, &path, &text)?;
        let message = format!("{}\n\nApproved: {id}, revision {}\n", proposal.summary, proposal.revision);
        let change = [(path.clone(), Some(repository.add_text(&text)?))];
        self.db
            .set_spec_head(crew.id, repository.commit(specs.commit, &change, &author.handle, &message, self.now)?)?;
        self.db.add_known_version(author.id, &path, Some(proposal.authored))?;
        self.set_status(proposal, ProposalStatus::Approved)
    }

    fn set_status(&self, proposal: &mut Proposal, status: ProposalStatus) -> Result<()> {
        proposal.status = status;
        self.db.save_proposal(proposal)?;
        self.clear_from_inbox(proposal)
    }

    fn tell_verdict(&self, Proposal { id, path, status, author, .. }: &Proposal, more: &str) -> Result<()> {
        self.notice(&self.db.member(*author)?, None, &format!("Your proposal {id} ({path}) is {status}. {more}"))
            .map(drop)
    }

    pub(super) fn set_policy(&self, _: Owner, crew: &Crew, patterns: &[String]) -> Result<()> {
        documents::patterns(patterns)?;
        self.db.set_spec_policy(crew.id, patterns)
    }

    pub(super) fn proposal_of_thread(&self, reach: Filter<CrewId>, id: ThreadId) -> Result<Proposal> {
        match self.db.thread(id)?.map(|thread| self.db.proposal(reach, thread.proposal)).transpose()?.flatten() {
            Some(proposal) => Ok(proposal),
            None => refuse!("There is no thread {id}. `crewline spec diff` shows a proposal's threads."),
        }
    }
}

pub fn check_unsettled(proposal: &Proposal) -> Result<()> {
    if proposal.is_settled() {
        refuse!("{} is already {}.", proposal.id, proposal.status);
    }
    Ok(())
}
