//! The owner's data as a whole: checking it, copying it, and cutting it down.

use std::path::PathBuf;

use crewline_shared::protocol::{BackedUp, Finding, Pruned};
use crewline_shared::time::Time;

use super::Service;
use super::auth::Owner;
use super::queue::Work;
use crate::error::{Error, Result, refuse};
use crate::model::Filter;
use crate::{checkup, store};

impl Service {
    pub(super) async fn back_up(&self, _: Owner, to: PathBuf) -> Result<BackedUp> {
        if !to.is_absolute() || to.exists() {
            refuse!("{} exists already, or is not an absolute path. A backup never replaces a file.", to.display());
        }
        let database = self.home().database();
        off_thread(move || {
            store::back_up(&database, &to)
                .or_else(|error| refuse!("The backup {} cannot be written: {error}.", to.display()))
        })
        .await
    }

    pub(super) async fn checkup(&self, _: Owner) -> Result<Vec<Finding>> {
        let database = self.home().database();
        let mut findings = vec![checkup::database(self.home(), off_thread(move || store::check(&database)).await)];
        let database = self.home().database();
        findings.extend(
            off_thread(move || store::damaged_specs(&database))
                .await
                .iter()
                .flatten()
                .map(|name| checkup::damaged_specs(name)),
        );
        let bots = self.unsynced(|work| {
            let bots = work.db.bots(Filter::Everything)?;
            bots.iter().map(|bot| Ok((work.bot_view(bot)?, work.db.bot(bot.id)?))).collect::<Result<Vec<_>>>()
        });
        // A store that cannot list the bots has failed its own check.
        findings.extend(checkup::bots(self.home(), &bots.await.unwrap_or_default()).await);
        Ok(findings)
    }
}

impl Work<'_> {
    pub fn prune(&self, _: Owner, before: Time, dry_run: bool) -> Result<Pruned> {
        self.db.prune(before, self.midnight(0), dry_run)
    }
}

pub async fn off_thread<T: Send + 'static>(job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(job).await.unwrap_or_else(|_| Err(Error::Fault("a panic".into())))
}
