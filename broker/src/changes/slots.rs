//! Making one of the pool's workspaces ready: its files, and then its set-up.

use std::fs;

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{BotSettings, Duty};
use crewline_shared::vars;

use super::adding::builder_named;
use super::jobs::Scope;
use super::record::{Seat, branch_folder};
use crate::auth::secrets;
use crate::context::off_thread;
use crate::crews;
use crate::db::Tx;
use crate::error::{Error, Result};
use crate::host::{Credentials, account};
use crate::mail;
use crate::runs::{self, consent};
use crate::workspaces::{Checkout, Finished, SharedClone, Shell, Site, Workspace};

/// While this value lives, nobody else has the workspace.
pub struct Slot<'a> {
    scope: &'a Scope,
    pub site: Site,
    pub clone: SharedClone,
}

impl<'a> Slot<'a> {
    /// `name` ends in `_` and a number, as no bot's handle does.
    pub async fn open(scope: &'a Scope, name: &str, duty: Duty, bot: &BotSettings, branch: String) -> Result<Self> {
        let (home, worktree) = (&scope.context.home, Some(scope.repo.worktree(branch)));
        let workspace = Workspace { dir: Default::default(), worktree };
        let mut site = Site::new(&scope.crew.name, name, workspace, scope.setup.clone(), bot);
        fs::create_dir_all(site.own_folder(home))?;
        (site.workspace.dir, site.duty) = (site.own_folder(home).canonicalize()?, Some(duty));
        let clone = SharedClone::without_folder(home, &site).await?.ok_or(Error::Fault("it has no worktree".into()))?;
        Ok(Self { scope, site, clone })
    }

    /// Waits until the last run that had the seat has no process. None if the job is cancelled first.
    pub async fn of_seat(scope: &'a Scope, change: ChangeId, seat: &Seat, duty: Duty) -> Result<Option<Self>> {
        let (crew, handle) = (scope.crew.clone(), seat.bot.clone());
        let name = format!("{handle}_{}{}", if duty == Duty::Review { "review_" } else { "" }, seat.slot);
        let folder = name.clone();
        let reading = scope.read(move |tx: &Tx| {
            let (bot, mut earlier) = (builder_named(tx, &crew, &handle)?, Vec::new());
            for run in crews::runs_of(tx, bot.member)?.iter().filter(|run| run.change.is_some()) {
                earlier.extend(crews::workspace(tx, run.id)?.dir.ends_with(&folder).then_some(run.id));
            }
            Ok((crews::definition(tx, bot.member)?.settings, earlier))
        });
        let (settings, earlier) = reading.await?;
        for run in earlier {
            let Some(gone) = scope.cancelled.run_until_cancelled(runs::wait_until_gone(&scope.context, run)).await
            else {
                return Ok(None);
            };
            gone?;
        }
        let branch = format!("{}/{change}", branch_folder(&scope.crew.name));
        Self::open(scope, &name, duty, &settings, branch).await.map(Some)
    }

    /// Returns how the set-up went. None if the job was cancelled.
    pub async fn prepare(
        &mut self,
        commit: &str,
        base: &str,
        keeps_files_of: Option<ChangeId>,
    ) -> Result<Option<Finished>> {
        let (scope, crew) = (self.scope, self.scope.crew.id);
        let caches = &scope.backlog.settings.caches;
        let checkout = |caches| Checkout { commit, target: scope.target(), base, caches, keeps_files_of };
        for problem in self.clone.reset(checkout(caches)).await? {
            scope.context.db.synced(move |tx| mail::tell_owner_once(tx, crew, &problem)).await?;
        }
        // An installer such as pip takes nothing away, so a check could pass on a package of another commit's.
        if self.site.duty == Some(Duty::Check) {
            let site = self.site.clone();
            let needs =
                off_thread(move || Ok(serde_json::to_string(&(&site.setup, site.digest_of_lock_files()))?)).await?;
            if self.clone.has_caches_of_other_than(&needs) {
                self.clone.forget_setup()?;
                self.clone.reset(checkout(&[])).await?;
            }
            self.clone.dedicate_caches(&needs)?;
        }
        let state = self.setup_state().await?;
        let Some(command) = self.site.setup.as_ref().filter(|_| !self.clone.is_set_up(&state)) else {
            return Ok(Some(Finished::default()));
        };
        self.clone.forget_setup()?;
        let before = self.clone.loose_files(caches).await?;
        let finished = self.run(command, None).await?;
        if finished.as_ref().is_some_and(|finished| finished.failure.is_none()) {
            self.clone
                .remember_setup(&self.setup_state().await?, self.clone.loose_files(caches).await? == before)
                .await?;
        }
        Ok(finished)
    }

    pub async fn setup_state(&self) -> Result<String> {
        let site = self.site.clone();
        off_thread(move || Ok(site.setup_state().unwrap_or_default())).await
    }

    /// None if the job was cancelled.
    pub async fn run(&self, command: &str, limit: Option<std::time::Duration>) -> Result<Option<Finished>> {
        let Scope { context, crew, cancelled, .. } = self.scope;
        let Some(reach) = cancelled.run_until_cancelled(consent::for_change(context, crew.id, &self.site)).await else {
            return Ok(None);
        };
        let shell = Shell::new(command, reach?);
        // The token is nobody's.
        let (shell, token) = (Shell { limit: limit.unwrap_or(shell.limit), ..shell }, secrets::fresh("crw_"));
        let private = self.clone.process_folder();
        let finished = self.site.run_shell(&context.home, &private, &token, shell, cancelled.cancelled()).await?;
        let credentials =
            Credentials::among(vars::all().chain(account::variables()).chain(self.site.given(&Default::default())));
        Ok(finished.map(|finished| Finished { output: credentials.hide(&finished.output), ..finished }))
    }
}
