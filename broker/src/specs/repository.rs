//! One crew's bare git repository. Every error here is a fault: what the database names must exist.

use std::fs::File;
use std::path::{Path, PathBuf};

use crewline_shared::protocol::SpecVersion;
use crewline_shared::time::Time;
use git2::build::TreeUpdateBuilder;
use git2::{FileMode, MergeFileInput, MergeFileOptions, Oid, Patch, RepositoryInitOptions, Signature, TreeWalkMode};

use crate::db::CrewId;
use crate::error::{Error, Result};

const HEAD: &str = "refs/heads/main";
/// The only way to have libgit2 sync. Apart from `config`, where git itself would warn of it.
const SYNC_CONFIG: &str = "crewline.config";

pub fn sync_tree(folder: &Path) -> std::io::Result<()> {
    walkdir::WalkDir::new(folder).into_iter().try_for_each(|entry| File::open(entry?.path())?.sync_all())
}

pub fn path(folder: &Path, crew: CrewId) -> PathBuf {
    folder.join(format!("{}.git", crew.0))
}

pub struct Repository(pub(super) git2::Repository);

impl Repository {
    pub fn open(path: &Path) -> Result<Self> {
        let repository = git2::Repository::open_bare(path)?;
        repository.config()?.add_file(&path.join(SYNC_CONFIG), git2::ConfigLevel::App, true)?;
        Ok(Self(repository))
    }

    /// For a crew with no history. A repository there that has some is another database's, and is moved aside.
    pub fn create(path: &Path) -> Result<Self> {
        if git2::Repository::open_bare(path).and_then(|old| Ok(old.references()?.next().is_some())).unwrap_or(false) {
            std::fs::rename(path, path.with_extension(format!("before-{}.git", Time::now().0)))?;
        }
        let mut options = RepositoryInitOptions::new();
        let repository =
            git2::Repository::init_opts(path, options.bare(true).external_template(false).initial_head(HEAD)?)?;
        // Some objects are named only by the database.
        repository.config()?.set_str("gc.pruneExpire", "never")?;
        std::fs::write(path.join(SYNC_CONFIG), "[core]\nfsyncObjectFiles = true\n")?;
        sync_tree(path)?;
        path.ancestors().skip(1).take(2).try_for_each(|folder| File::open(folder)?.sync_all())?;
        Self::open(path)
    }

    pub fn add_text(&self, text: &str) -> Result<Oid> {
        Ok(self.0.blob(text.as_bytes())?)
    }

    pub fn text(&self, blob: Oid) -> Result<String> {
        String::from_utf8(self.0.find_blob(blob)?.content().to_vec()).map_err(|_| broken("a spec is not UTF-8"))
    }

    /// Empty for no document.
    pub fn text_or_empty(&self, blob: Option<Oid>) -> Result<String> {
        blob.map_or(Ok(String::new()), |blob| self.text(blob))
    }

    pub fn files(&self, commit: Oid) -> Result<Vec<(String, Oid)>> {
        let (mut files, mut foreign) = (Vec::new(), false);
        self.0.find_commit(commit)?.tree()?.walk(TreeWalkMode::PreOrder, |folder, entry| {
            match (entry.name(), entry.filemode()) {
                (Ok(name), mode) if mode == i32::from(FileMode::Blob) => {
                    files.push((format!("{folder}{name}"), entry.id()))
                }
                (_, mode) => foreign |= mode != i32::from(FileMode::Tree),
            }
            0
        })?;
        if foreign { Err(broken("a commit holds something other than plain files")) } else { Ok(files) }
    }

    /// A proposal's text, and the document that it was made on, if there was one.
    pub fn revision(&self, tip: Oid, path: &str) -> Result<(Option<Oid>, Oid)> {
        let commit = self.0.find_commit(tip)?;
        let before = if commit.parent_count() == 0 { None } else { self.blob_at(commit.parent(0)?.tree()?, path)? };
        Ok((before, self.blob_at(commit.tree()?, path)?.ok_or_else(|| broken("a proposal has lost its document"))?))
    }

    /// The commits up to `head` that changed the document, newest first.
    pub fn history(&self, head: Oid, path: &str) -> Result<Vec<SpecVersion>> {
        let (mut commit, mut versions) = (self.0.find_commit(head)?, Vec::new());
        let mut blob = self.blob_at(commit.tree()?, path)?;
        loop {
            let parent = (commit.parent_count() > 0).then(|| commit.parent(0)).transpose()?;
            let before = parent.as_ref().map(|parent| self.blob_at(parent.tree()?, path)).transpose()?.flatten();
            if before != blob {
                versions.push(SpecVersion {
                    commit: commit.id().to_string(),
                    time: Time(commit.time().seconds() * 1000),
                    author: String::from_utf8_lossy(commit.author().name_bytes()).into_owned(),
                    summary: String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into_owned(),
                    removed: blob.is_none(),
                });
            }
            let Some(parent) = parent else { return Ok(versions) };
            (commit, blob) = (parent, before);
        }
    }

    /// Walks by hand, because a lookup by path gives one error for a missing name and a missing object.
    fn blob_at<'a>(&'a self, mut tree: git2::Tree<'a>, path: &str) -> Result<Option<Oid>> {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        for folder in folders.split('/').filter(|folder| !folder.is_empty()) {
            let Some(id) = tree.get_name(folder).map(|entry| entry.id()) else { return Ok(None) };
            tree = self.0.find_tree(id)?;
        }
        Ok(tree.get_name(name).map(|entry| entry.id()))
    }

    /// Moves no ref. A change with no blob removes its document.
    pub fn commit(
        &self,
        parent: Option<Oid>,
        changes: &[(String, Option<Oid>)],
        by: &str,
        message: &str,
        now: Time,
    ) -> Result<Oid> {
        let parent = parent.map(|parent| self.0.find_commit(parent)).transpose()?;
        let base = match &parent {
            Some(parent) => parent.tree()?,
            None => self.0.find_tree(self.0.treebuilder(None)?.write()?)?,
        };
        let mut update = TreeUpdateBuilder::new();
        for (path, blob) in changes {
            match blob {
                Some(blob) => update.upsert(path.as_str(), *blob, FileMode::Blob)?,
                None => update.remove(path.as_str())?,
            };
        }
        let tree = self.0.find_tree(update.create_updated(&self.0, &base)?)?;
        let author = Signature::new(by, &format!("{by}@crewline.invalid"), &git2::Time::new(now.0 / 1000, 0))?;
        Ok(self.0.commit(None, &author, &author, message, &tree, &Vec::from_iter(&parent))?)
    }

    /// Makes the refs say what the database does, for a person who looks with git.
    pub fn set_refs(&self, head: Option<Oid>, proposals: impl Iterator<Item = (String, Oid)>) -> Result<()> {
        let named = proposals.map(|(id, tip)| (format!("refs/proposals/{id}"), tip));
        let mut wanted: std::collections::HashMap<_, _> =
            named.chain(head.map(|head| (HEAD.to_owned(), head))).collect();
        for reference in self.0.references()? {
            let mut reference = reference?;
            let name = reference.name()?.to_owned();
            match wanted.get(&name) {
                Some(&tip) if reference.target() == Some(tip) => drop(wanted.remove(&name)),
                None if name == HEAD || name.starts_with("refs/proposals/") => reference.delete()?,
                _ => {}
            }
        }
        for (name, tip) in wanted {
            // Only the broker writes here, so a lock file is one that a crash left.
            let _ = std::fs::remove_file(self.0.path().join(format!("{name}.lock")));
            self.0.reference(&name, tip, true, "")?;
        }
        Ok(())
    }
}

fn broken(what: &str) -> Error {
    Error::Fault(format!("the specs' repository: {what}"))
}

pub enum Merged {
    Clean(String),
    /// The text with conflict markers.
    Conflict(String),
}

pub fn merge(base: &str, approved: &str, proposed: &str) -> Result<Merged> {
    if base == approved {
        return Ok(Merged::Clean(proposed.into()));
    }
    let [base, approved, proposed] = [base, approved, proposed].map(|text| {
        let mut input = MergeFileInput::new();
        input.content(text.as_bytes());
        input
    });
    let mut labels = MergeFileOptions::new();
    labels.our_label("approved")?.their_label("yours")?;
    let result = git2::merge_file(&base, &approved, &proposed, Some(&mut labels))?;
    let text = String::from_utf8_lossy(result.content()).into_owned();
    Ok(if result.is_automergeable() { Merged::Clean(text) } else { Merged::Conflict(text) })
}

pub fn diff(path: &str, old: &str, new: &str) -> Result<String> {
    let path = Some(Path::new(path));
    Ok(String::from_utf8_lossy(&Patch::from_buffers(old.as_bytes(), path, new.as_bytes(), path, None)?.to_buf()?)
        .into_owned())
}

/// How many lines differ.
pub fn distance(old: &str, new: &str) -> Result<usize> {
    let (_, added, removed) = Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, None)?.line_stats()?;
    Ok(added + removed)
}

pub fn has_conflict_marks(text: &str) -> bool {
    text.lines().any(|line| matches!(line, "<<<<<<< approved" | ">>>>>>> yours"))
}
