//! Branches, both ways: a clone is shown the owner's, and its own are brought into the owner's repository.
//!
//! There, `refs/crewline/CREW/BOT/` holds all that the clone needs, so that no `git gc` takes it away:
//! `heads/…`, `tags/…`, `detached` and `stash` follow the clone's, `shown/…` are the owner's commits that it can name,
//! `published` is where the broker last put the bot's branch, and `saved/…` is work that is on no branch.

use std::collections::BTreeMap;
use std::fs;

use sha2::{Digest, Sha256};

use super::git::{Git, LONG_LIMIT};
use super::{SharedClone, guarded};
use crate::error::{Result, keep_refusal, refuse};

/// Commits by the names of their refs.
pub(super) type Refs = BTreeMap<String, String>;

const LISTING: [&str; 2] = ["for-each-ref", "--format=%(objectname) %(refname)"];
const DETACHED: &str = "detached";

/// Where a clone stands.
pub struct Head {
    pub commit: String,
    /// A name that leads to the commit in the owner's repository.
    pub name: String,
    /// Why the bot's branch could not be moved there.
    pub problem: Option<String>,
}

/// The names in a clone's answer are the bot's text, so each is only ever used as the end of a ref of ours.
pub(super) fn parse(listing: &str) -> Refs {
    let entries = listing.lines().filter_map(|line| line.split_once(' '));
    entries.filter(|(id, _)| is_object_id(id)).map(|(id, name)| (name.into(), id.into())).collect()
}

pub fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Changes the refs under `prefix` from `old` to `new`. Deletions go first, since `a/b` may take the place of `a`.
pub(super) async fn update(git: impl Fn() -> Result<Git>, prefix: &str, old: &Refs, new: &Refs) -> Result<()> {
    let gone = old.keys().filter(|name| !new.contains_key(*name)).map(|name| format!("delete {prefix}{name}\0\0"));
    let moved = new.iter().filter(|&(name, id)| old.get(name) != Some(id));
    for commands in
        [gone.collect(), moved.map(|(name, id)| format!("update {prefix}{name}\0{id}\0\0")).collect::<String>()]
    {
        if !commands.is_empty() {
            let updating =
                git()?.args(["-c", "core.logAllRefUpdates=false", "update-ref", "-z", "--no-deref", "--stdin"]);
            updating.input(commands).bytes().await?;
        }
    }
    Ok(())
}

/// Copies what `wanted` needs and `known` does not have. Only checked objects get through.
pub(super) async fn send_objects<'a>(
    from: Git,
    to: Git,
    wanted: impl Iterator<Item = &'a String>,
    known: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let revisions: String = wanted.map(|id| format!("{id}\n")).chain(known.map(|id| format!("^{id}\n"))).collect();
    let packing = from.args(["pack-objects", "--quiet", "--revs", "--stdout", "--window=0"]).input(revisions);
    packing.within(LONG_LIMIT).pipe_to(to.args(["unpack-objects", "-q", "--strict"]).within(LONG_LIMIT)).await
}

impl SharedClone {
    pub(super) fn prefix(&self) -> String {
        format!("refs/crewline/{}/", self.site.name.display())
    }

    /// By their names after the prefix.
    pub(super) async fn kept_refs(&self) -> Result<Refs> {
        let prefix = self.prefix();
        Ok(parse(&self.owners().args(LISTING).args([&prefix]).text().await?.replace(&prefix, "")))
    }

    pub(super) async fn keep(&self, old: &Refs, new: &Refs) -> Result<()> {
        update(|| Ok(self.owners()), &self.prefix(), old, new).await
    }

    pub(super) async fn owners_tip(&self) -> Option<String> {
        self.owners().args(["rev-parse", "--verify", &format!("refs/heads/{}", self.tree.branch)]).text().await.ok()
    }

    pub(super) async fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        older == newer || self.owners().args(["merge-base", "--is-ancestor", older, newer]).succeeds().await
    }

    /// Brings the clone's commits into the owner's repository. Returns where it stands, and the refs that are kept now.
    pub(super) async fn save_refs(&self) -> Result<(Head, Refs)> {
        let listing = r#"git for-each-ref "$1" refs/heads refs/tags refs/stash; git show-ref --head --verify HEAD; git symbolic-ref --quiet HEAD || true"#;
        let listed = self.script(listing)?.args([LISTING[1]]).text().await?;
        let (mut clones, old) = (parse(&listed), self.kept_refs().await?);
        let Some(commit) = clones.remove("HEAD") else { refuse!("Its HEAD names no commit.") };
        let on = listed.lines().next_back().and_then(|line| line.strip_prefix("refs/")).unwrap_or(DETACHED);
        let shown = self.shown();
        clones.retain(|name, id| shown.get(name) != Some(id));
        let follows =
            |name: &str| name.starts_with("heads/") || name.starts_with("tags/") || [DETACHED, "stash"].contains(&name);
        let mut new: Refs =
            old.iter().filter(|(name, _)| !follows(name)).map(|(name, id)| (name.clone(), id.clone())).collect();
        new.extend(
            clones.into_iter().map(|(name, id)| (name.replacen("refs/", "", 1), id)).filter(|(name, _)| follows(name)),
        );
        let on = if new.get(on) == Some(&commit) { on } else { DETACHED };
        new.insert(on.into(), commit.clone());
        let wanted: Vec<_> = new.values().filter(|id| !old.values().any(|known| known == *id)).collect();
        if !wanted.is_empty() {
            if !self.owners().args(["cat-file", "-e", &commit]).succeeds().await {
                self.note_own_commit(&commit)?;
            }
            send_objects(self.git()?, self.owners(), wanted.into_iter(), old.values()).await?;
            self.save_large_files().await?;
        }
        self.keep(&old, &new).await?;
        Ok((Head { commit, name: on.into(), problem: None }, new))
    }

    /// Also moves the bot's branch there, unless that would disturb the owner or drop a commit of theirs.
    pub async fn publish(&self) -> Result<Head> {
        let (mut head, kept) = self.save_refs().await?;
        let (branch, own) = (&self.tree.branch, format!("heads/{}", self.tree.branch));
        let kept_as = |name: &str| format!("{}{name}", self.prefix().trim_start_matches("refs/"));
        if let Some(tip) = kept.get(&own) {
            let why = self.move_branch(tip, kept.get("published")).await?;
            head.problem = why.map(|why| {
                format!("The branch {branch} is left as it is, because {why}. The bot's work is at {}.", kept_as(&own))
            });
        }
        head.name = if head.name == own && head.problem.is_none() { branch.clone() } else { kept_as(&head.name) };
        Ok(head)
    }

    /// Returns why it cannot be.
    async fn move_branch(&self, tip: &String, published: Option<&String>) -> Result<Option<String>> {
        let theirs = self.owners_tip().await;
        if let Some(theirs) = theirs.as_ref().filter(|&theirs| Some(theirs) != published)
            && !self.is_ancestor(theirs, tip).await
        {
            return Ok(Some(format!("it has commits that the bot lacks. To go on, have the bot merge {theirs}")));
        }
        // git refuses this for a branch that is checked out, or in a rebase.
        let moving = self.owners().args(["branch", "--force", "--no-track", &self.tree.branch, tip]);
        if theirs.as_ref() != Some(tip) && keep_refusal(moving.bytes().await)?.is_err() {
            return Ok(Some("you have it checked out, or git cannot move it".into()));
        }
        if published != Some(tip) {
            self.keep(&Refs::new(), &[("published".into(), tip.clone())].into()).await?;
        }
        Ok(None)
    }

    /// Keeps a commit for good, and returns the name that it has.
    pub(super) async fn save_commit(&self, commit: &str) -> Result<String> {
        let name = format!("saved/{}", &commit[..12]);
        self.keep(&Refs::new(), &[(name.clone(), commit.into())].into()).await?;
        Ok(format!("{}{name}", self.prefix().trim_start_matches("refs/")))
    }

    /// For a clone that is gone. Returns the names of what is saved, since no branch of the owner's has it.
    pub(super) async fn retire(&self) -> Result<Vec<String>> {
        let (mut kept, mut saved) = (self.kept_refs().await?, Vec::new());
        kept.retain(|name, _| !name.starts_with("saved/"));
        for (_, id) in kept.iter().filter(|(name, _)| !name.starts_with("shown/") && *name != "published") {
            if !self.owners().args(["rev-list", "-n", "1", id, "--not", "--branches"]).text().await?.is_empty() {
                saved.push(self.save_commit(id).await?);
            }
        }
        self.keep(&kept, &Refs::new()).await?;
        let _ = fs::remove_file(self.records.join("shown"));
        saved.dedup();
        Ok(saved)
    }

    /// The refs that it was last given.
    fn shown(&self) -> Refs {
        parse(&fs::read_to_string(self.records.join("shown")).unwrap_or_default())
    }

    /// Gives the clone the owner's branches, remote branches and tags, by the names that the owner uses.
    /// A branch is kept as a remote one, so that no commit of the bot's is ever in the way.
    pub async fn show_owners_refs(&self) -> Result<Refs> {
        let crew = format!("refs/crewline/{}", self.site.name.parent().unwrap_or(&self.site.name).display());
        let listing = self.owners().args(LISTING).args([
            "refs/heads",
            "refs/remotes",
            "refs/tags",
            &format!("{crew}/*/heads/crew/*/*"),
        ]);
        let (owners, mut new) = (parse(&listing.text().await?), Refs::new());
        let first_word = |name: &str| name.split('/').nth(2).map(String::from);
        let branches: Vec<_> =
            owners.keys().filter(|name| name.starts_with("refs/heads/")).filter_map(|name| first_word(name)).collect();
        for (name, id) in &owners {
            if let Some(branch) = name.strip_prefix("refs/heads/") {
                // A crewmate's newest work counts, even where its branch could not follow.
                let mates = branch
                    .strip_prefix("crew/")
                    .and_then(|mate| owners.get(&format!("refs/crewline/{mate}/heads/{branch}")));
                new.insert(format!("refs/remotes/{branch}"), mates.unwrap_or(id).clone());
            } else if name.starts_with("refs/tags/")
                || (name.starts_with("refs/remotes/") && first_word(name).is_some_and(|word| !branches.contains(&word)))
            {
                new.insert(name.clone(), id.clone());
            }
        }
        new.remove(&format!("refs/remotes/{}", self.tree.branch));
        let old = self.shown();
        if old != new {
            let pins = |refs: &Refs| -> Refs {
                let branches = refs.iter().filter(|(name, _)| !name.starts_with("refs/tags/"));
                branches.map(|(_, id)| (format!("shown/{id}"), id.clone())).collect()
            };
            // What the bot has built on is saved before the last pin on it goes.
            let (_, kept) = self.save_refs().await?;
            self.keep(&pins(&old), &pins(&new)).await?;
            let is_overwritten = |name: String| old.get(&name) != new.get(&name);
            for (_, id) in
                kept.iter().filter(|(name, _)| name.starts_with("tags/") && is_overwritten(format!("refs/{name}")))
            {
                // A tag of the bot's gives way to the owner's of that name.
                self.save_commit(id).await?;
            }
            update(|| self.git(), "", &old, &new).await?;
            let text: String = new.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
            crate::host::write_private(&self.records.join("shown"), text.as_bytes())?;
        }
        // A branch of the bot's would hide the owner's of that name. git moves it only if nothing is lost.
        for (name, id) in self.kept_refs().await? {
            let Some(name) = name.strip_prefix("heads/") else { continue };
            if new.get(&format!("refs/remotes/{name}")).is_some_and(|owners| *owners != id) {
                self.git()?
                    .args(["fetch", "--quiet", ".", &format!("refs/remotes/{name}:refs/heads/{name}")])
                    .succeeds()
                    .await;
            }
        }
        Ok(new)
    }

    /// Merges a branch that the bot is to merge anyway, where its sandbox would keep it from doing so.
    pub async fn merge_guarded_files(&self, branch: &str) -> Result<()> {
        let guarded = guarded::paths(self.site.package());
        if self.site.confined {
            self.script(include_str!("scripts/catch-up.sh"))?.args([branch]).args(guarded).bytes().await?;
        }
        Ok(())
    }

    /// Copies the Git LFS objects that the owner lacks, if each is what its name says.
    pub(super) async fn save_large_files(&self) -> Result<()> {
        let listing = self.script("find .git/lfs/objects -type f 2>/dev/null || true")?.text().await?;
        let owners = self.tree.common_dir().join("lfs/objects");
        for (path, id) in
            listing.lines().filter_map(|path| Some((path, path.rsplit('/').next().filter(|id| is_object_id(id))?)))
        {
            let (folder, id) = (owners.join(&id[..2]).join(&id[2..4]), id.to_owned());
            if !folder.join(&id).exists() {
                fs::create_dir_all(&folder)?;
                let mut file = tempfile::NamedTempFile::new_in(&folder)?;
                self.inside("cat")?.args(["--", path]).within(LONG_LIMIT).write_to(file.reopen()?).await?;
                crate::context::off_thread(move || {
                    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
                    while let read @ 1.. = std::io::Read::read(&mut file, &mut buffer)? {
                        digest.update(&buffer[..read]);
                    }
                    if crate::text::hex(&digest.finalize()) == id {
                        file.persist(folder.join(id)).map_err(|error| error.error)?;
                    }
                    Ok(())
                })
                .await?;
            }
        }
        Ok(())
    }
}
