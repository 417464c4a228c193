//! The owner's own changes to the specs, and taking them out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crewline_shared::ids::CallId;
use crewline_shared::protocol::SpecsMoved;
use crewline_shared::text::count;
use git2::Oid;
use serde_json::value::RawValue;

use super::bases::rebase;
use super::reading;
use crate::error::{Result, refuse};
use crate::model::{Crew, OWNER};
use crate::service::Service;
use crate::service::auth::Owner;
use crate::service::data::off_thread;
use crate::service::queue::Work;
use crate::specs::{Merged, documents, files};

impl Service {
    pub(super) async fn import(
        &self,
        owner: Owner,
        id: CallId,
        crew: Crew,
        dir: PathBuf,
        force: bool,
    ) -> Result<Box<RawValue>> {
        let repository = self.unsynced(move |work| work.repository(crew.id)).await?;
        let imported = off_thread(move || files::import(&dir, &repository)).await?;
        self.change(id, move |work| work.take_in(owner, &crew, imported, force)).await
    }

    pub(super) async fn export(&self, owner: Owner, crew: Crew, dir: PathBuf) -> Result<SpecsMoved> {
        let (specs, repository) = self
            .synced(move |work| {
                let (specs, me) = (work.approved(&crew, None)?, work.owner_in(owner, crew.id)?.member().id);
                for (path, document) in &specs.documents {
                    work.db.add_known_version(me, path, Some(document.blob))?;
                }
                Ok((specs, work.repository(crew.id)?))
            })
            .await?;
        let (commit, documents) = (specs.commit.map(|id| id.to_string()), specs.documents.len());
        off_thread(move || files::export(&specs, &repository, &dir)).await?;
        Ok(SpecsMoved { commit, documents, skipped: 0, replaced: Vec::new() })
    }
}

impl Work<'_> {
    /// Documents that are not in the folder stay. Unless forced, so does what was approved since the folder was in step.
    fn take_in(&self, owner: Owner, crew: &Crew, imported: files::Imported, force: bool) -> Result<SpecsMoved> {
        if imported.documents.is_empty() {
            refuse!("That folder holds no Markdown (.md) file; nothing was imported.");
        }
        let (specs, repository) = (self.approved(crew, None)?, self.repository(crew.id)?);
        let me = self.owner_in(owner, crew.id)?.member().id;
        let mut sizes: BTreeMap<&str, usize> =
            specs.documents.iter().map(|(path, old)| (path.as_str(), old.bytes)).collect();
        sizes.extend(imported.documents.iter().map(|(path, _, bytes)| (path.as_str(), *bytes)));
        documents::check_set(sizes.into_iter())?;
        let (mut changes, mut replaced, mut conflicts) = (Vec::new(), Vec::new(), Vec::new());
        for &(ref path, mut blob, _) in &imported.documents {
            let current = specs.documents.get(path).map(|document| document.blob);
            if !force && current.is_some_and(|current| current != blob) {
                let text = repository.text(blob)?;
                match rebase(&repository, self.likeliest_base(&repository, me, path, &text)?.flatten(), current, &text)?
                {
                    Merged::Clean(merged) => blob = repository.add_text(&documents::check_text(path, &merged)?)?,
                    Merged::Conflict(_) => conflicts.push(path.as_str()),
                }
            }
            if current != Some(blob) {
                replaced.extend(current.map(|_| path.clone()));
                changes.push((path.clone(), Some(blob)));
            }
        }
        if !conflicts.is_empty() {
            refuse!(
                "Nothing was imported: your text conflicts with approved changes in {}. \
                 Edit a fresh `crewline spec export`, or replace them with --force.",
                conflicts.join(", ")
            );
        }
        for (path, blob, _) in &imported.documents {
            self.db.forget_known_versions(me, path)?;
            self.db.add_known_version(me, path, Some(*blob))?;
        }
        let moved =
            self.owners_commit(owner, crew, &changes, &format!("Import {}", count(changes.len(), "document")))?;
        Ok(SpecsMoved { skipped: imported.skipped, replaced, ..moved })
    }

    pub(super) fn remove_spec(&self, owner: Owner, crew: &Crew, path: &str) -> Result<SpecsMoved> {
        let path = documents::check_path(path)?;
        reading::document(&*self.approved(crew, None)?, &path)?;
        self.owners_commit(owner, crew, &[(path.clone(), None)], &format!("Remove {path}"))
    }

    fn owners_commit(
        &self,
        _: Owner,
        crew: &Crew,
        changes: &[(String, Option<Oid>)],
        message: &str,
    ) -> Result<SpecsMoved> {
        let mut head = self.db.spec_head(crew.id)?;
        if !changes.is_empty() {
            let commit = self.repository(crew.id)?.commit(head, changes, OWNER, &format!("{message}\n"), self.now)?;
            self.db.set_spec_head(crew.id, *head.insert(commit))?;
        }
        Ok(SpecsMoved {
            commit: head.map(|head| head.to_string()),
            documents: changes.len(),
            skipped: 0,
            replaced: Vec::new(),
        })
    }
}
