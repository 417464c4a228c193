//! The owner's requests about specs.

use crewline_shared::ids::{CallId, ProposalId, ThreadId};
use crewline_shared::protocol::{
    ProposalDiff, ProposalStatus, ProposalView, SpecHits, SpecList, SpecText, SpecVersion, SpecsMoved, ThreadView,
    request,
};

use super::{
    Proposal, Specs, documents, importing, merging, proposal_in, reading, record_change, repository, sql, threads,
};
use crate::auth::{Actor, Owner};
use crate::crews::{self, Crew};
use crate::db::{CrewId, Filter, Tx};
use crate::error::{Result, refuse};
use crate::review;
use crate::text::check_body;

/// The owner, with the specs and the call in hand.
pub struct OwnersCall<'a> {
    pub specs: &'a Specs,
    pub owner: Owner,
    pub call: CallId,
}

impl OwnersCall<'_> {
    pub async fn list(self, request::SpecList { crew, rev }: request::SpecList) -> Result<SpecList> {
        self.specs
            .read(self.crew(crew).await?, move |tx, library| Ok(reading::list(&*library.approved(tx, rev.as_deref())?)))
            .await
    }

    pub async fn read(self, request::SpecRead { crew, path, rev }: request::SpecRead) -> Result<SpecText> {
        let crew = self.crew(crew).await?;
        self.specs
            .read(crew, move |tx, library| reading::read(library, &*library.approved(tx, rev.as_deref())?, &path))
            .await
    }

    pub async fn history(self, request::SpecHistory { crew, path }: request::SpecHistory) -> Result<Vec<SpecVersion>> {
        let reading = self.specs.read(self.crew(crew).await?, move |tx, library| {
            let path = documents::check_path(&path)?;
            sql::head(tx, library.crew)?.map_or(Ok(Vec::new()), |head| library.open()?.history(head, &path))
        });
        reading.await
    }

    pub async fn search(self, request::SpecSearch { crew, query, paths }: request::SpecSearch) -> Result<SpecHits> {
        self.specs.read(self.crew(crew).await?, move |tx, library| reading::search(tx, library, &query, paths)).await
    }

    pub async fn import(self, request::SpecImport { crew, dir, force }: request::SpecImport) -> Result<SpecsMoved> {
        importing::import(self.specs, self.crew(crew).await?, self.call, dir, force).await
    }

    pub async fn export(self, request::SpecExport { crew, dir }: request::SpecExport) -> Result<SpecsMoved> {
        importing::export(self.specs, self.crew(crew).await?, dir).await
    }

    pub async fn remove(self, request::SpecRemove { crew, path }: request::SpecRemove) -> Result<SpecsMoved> {
        let crew = self.crew(crew).await?;
        self.specs
            .change(crew, (self.call, None), move |tx, library| importing::prepare_removal(tx, library, &path))
            .await
    }

    pub async fn proposals(
        self,
        request::SpecProposals { crew, all }: request::SpecProposals,
    ) -> Result<Vec<ProposalView>> {
        let listing = self.specs.db.read(move |tx| {
            let mut views = Vec::new();
            for crew in crews_with_specs(tx, crew.as_deref())? {
                for proposal in sql::proposals(tx, crew.id, all)? {
                    views.push(threads::proposal_view(tx, &proposal)?);
                }
            }
            Ok(views)
        });
        listing.await
    }

    pub async fn diff(
        self,
        request::SpecDiff { crew, proposal: id, mark_seen }: request::SpecDiff,
    ) -> Result<ProposalDiff> {
        let showing = self.specs.read(self.crew_of(crew, id).await?, move |tx, library| {
            let (proposal, git) = (proposal_in(tx, Filter::Everything, id)?, library.open()?);
            let (before, after) = git.revision(proposal.tip, &proposal.path)?;
            let (base_text, proposed_text) = (git.text_or_empty(before)?, git.text(after)?);
            let diff = repository::diff(&proposal.path, &base_text, &proposed_text)?;
            let (threads, view) = (threads::views(tx, library, &proposal)?, threads::proposal_view(tx, &proposal)?);
            Ok((proposal.tip, ProposalDiff { diff, base_text, proposed_text, threads, proposal: view }))
        });
        let (tip, shown) = showing.await?;
        if mark_seen {
            self.specs.db.unsynced(move |tx| sql::set_seen(tx, id, tip)).await?;
        }
        Ok(shown)
    }

    pub async fn comment(
        self,
        request::SpecComment { crew, proposal, commit, on, body }: request::SpecComment,
    ) -> Result<ThreadView> {
        let (crew, owner) = (self.crew_of(crew, proposal).await?, self.owner);
        let commenting = self.specs.change(crew, (self.call, None), move |tx, library| {
            let proposal = proposal_in(tx, Filter::Everything, proposal)?;
            let seen = commit.or(proposal.seen.map(|seen| seen.to_string()));
            threads::prepare_comment(tx, library, owner, proposal, seen, on, body)
        });
        commenting.await
    }

    pub async fn resolve(self, request::SpecResolve { crew, thread }: request::SpecResolve) -> Result<ProposalView> {
        let actor = Actor::Owner(self.owner);
        let finding =
            self.specs.db.unsynced(move |tx| proposal_of_thread(tx, actor.reach(tx, crew.as_deref())?, thread));
        let resolving = self.specs.change(finding.await?.crew, (self.call, None), move |tx, library| {
            let mut proposal = proposal_of_thread(tx, Filter::Everything, thread)?;
            let merge = merging::prepare_by_policy(tx, library, &proposal, Some(thread))?;
            Ok(Box::new(move |tx| {
                review::set_resolved(tx, thread, true)?;
                record_change(tx, proposal.crew, &format!("{thread} is resolved"))?;
                if merging::record_by_policy(tx, &mut proposal, merge)? {
                    merging::tell_verdict(tx, &proposal, "The owner lets changes to this path merge by themselves.")?;
                }
                threads::proposal_view(tx, &proposal)
            }))
        });
        resolving.await
    }

    pub async fn approve(
        self,
        request::SpecApprove { crew, proposal: id, commit }: request::SpecApprove,
    ) -> Result<ProposalView> {
        let approving = self.specs.change(self.crew_of(crew, id).await?, (self.call, None), move |tx, library| {
            let mut proposal = proposal_in(tx, Filter::Everything, id)?;
            check_approvable(&proposal, commit.as_deref())?;
            let merge = merging::prepare(tx, library, &proposal)?;
            Ok(Box::new(move |tx| {
                merging::record_approval(tx, &mut proposal, merge)?;
                threads::proposal_view(tx, &proposal)
            }))
        });
        approving.await
    }

    pub async fn reject(
        self,
        request::SpecReject { crew, proposal: id, reason }: request::SpecReject,
    ) -> Result<ProposalView> {
        let rejecting = self.specs.change(self.crew_of(crew, id).await?, (self.call, None), move |_, _| {
            Ok(Box::new(move |tx| {
                let mut proposal = proposal_in(tx, Filter::Everything, id)?;
                proposal.check_unsettled()?;
                reason.as_deref().map_or(Ok(()), |reason| check_body("reason", reason))?;
                let reason = reason.map_or(String::new(), |reason| format!(" The owner says: {reason}"));
                merging::reject(tx, &mut proposal, &format!("The approved text stands.{reason}"))?;
                threads::proposal_view(tx, &proposal)
            }))
        });
        rejecting.await
    }

    pub async fn policy(self, request::SpecPolicy { crew, patterns }: request::SpecPolicy) -> Result<Vec<String>> {
        let crew = self.crew(crew).await?;
        let Some(patterns) = patterns else { return self.specs.read(crew, move |tx, _| sql::policy(tx, crew)).await };
        let setting = self.specs.change(crew, (self.call, None), move |_, _| {
            documents::patterns(&patterns)?;
            Ok(Box::new(move |tx| {
                sql::set_policy(tx, crew, &patterns)?;
                record_change(tx, crew, "the owner set what merges by itself").map(|()| patterns)
            }))
        });
        setting.await
    }

    /// The crew that is named, or else the only one with specs.
    async fn crew(&self, name: Option<String>) -> Result<CrewId> {
        let finding = self.specs.db.unsynced(move |tx| match &crews_with_specs(tx, name.as_deref())?[..] {
            [only] => Ok(only.id),
            _ => Ok(crews::crew_meant(tx, name.as_deref())?.id),
        });
        finding.await
    }

    /// A proposal names its crew.
    async fn crew_of(&self, name: Option<String>, proposal: ProposalId) -> Result<CrewId> {
        let actor = Actor::Owner(self.owner);
        self.specs.db.unsynced(move |tx| Ok(proposal_in(tx, actor.reach(tx, name.as_deref())?, proposal)?.crew)).await
    }
}

fn crews_with_specs(tx: &Tx, name: Option<&str>) -> Result<Vec<Crew>> {
    let crews = name.map_or_else(|| crews::crews(tx), |name| Ok(vec![crews::crew_named(tx, name)?]))?;
    Ok(crews.into_iter().filter(|crew| crew.specs).collect())
}

fn proposal_of_thread(tx: &Tx, crews: Filter<CrewId>, id: ThreadId) -> Result<Proposal> {
    let subject = review::thread(tx, id)?.map(|thread| ProposalId(thread.subject));
    match subject.map(|subject| sql::proposal(tx, crews, subject)).transpose()?.flatten() {
        Some(proposal) => Ok(proposal),
        None => refuse!(NoSuchThread, "There is no thread {id}."),
    }
}

/// An approval is for the revision that the owner saw, or for the commit that they name.
fn check_approvable(proposal: &Proposal, commit: Option<&str>) -> Result<()> {
    proposal.check_unsettled()?;
    let Proposal { id, revision, tip, ref path, .. } = *proposal;
    let seen = match commit {
        Some(commit) => commit.trim().eq_ignore_ascii_case(&tip.to_string()),
        // A proposal that was never revised has only the one revision to mean.
        None => proposal.seen == Some(tip) || revision == 1,
    };
    if !seen {
        refuse!(StaleRevision, "{id} is now at revision {revision}, which is not the one you saw.");
    }
    if proposal.status == ProposalStatus::Conflicted {
        refuse!(Conflict, "{id} conflicts with the approved {path}, and waits for its author to revise it.");
    }
    Ok(())
}
