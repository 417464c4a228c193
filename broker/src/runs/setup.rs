//! Makes a workspace ready to work in. Its set-up command runs before its first work, and again when that or a lock
//! file has changed.

use std::time::Duration;

use crewline_shared::protocol::WatchKind;

use super::state::warn_owner;
use super::{consent, work};
use crate::auth::{self, TokenHash};
use crate::context::{Context, off_thread};
use crate::crews::{self, presence};
use crate::db::{AFTER_FAULT, RunId, Tx, Wait};
use crate::engines::{self, Start};
use crate::error::{Result, refuse};
use crate::workspaces::{Finished, Reach, SharedClone, Shell};
use crate::{events, mail};

const SLOW: Duration = Duration::from_mins(10);

pub enum Readiness {
    /// Perhaps with something that the bot should know.
    Ready(Option<String>),
    /// Its process is no longer wanted, or has given up its place.
    Interrupted,
}

/// Before a process starts. A refusal says why it cannot.
pub async fn before_start(context: &Context, run: RunId, start: &Start) -> Result<Readiness> {
    // A change's workspace was made ready before its task was given.
    if start.profile.site.change.is_none()
        && let Some(mut clone) = SharedClone::open(&context.home, &start.profile.site).await?
    {
        let problems = clone.furnish(false).await?;
        drop(clone);
        for problem in problems {
            context.db.synced(move |tx| mail::tell_owner_once(tx, crews::run(tx, run)?.crew, &problem)).await?;
        }
        work::publish(context, run).await?;
        work::catch_up(context, run, true).await?;
    }
    if_outdated(context, run, start).await
}

/// Only a command that has never worked here is a refusal. Otherwise the cause may be the bot's edit, which it can mend.
pub async fn if_outdated(context: &Context, run: RunId, start: &Start) -> Result<Readiness> {
    let site = &start.profile.site;
    let Some(command) = site.setup.clone() else { return Ok(Readiness::Ready(None)) };
    let state = async || {
        let site = site.clone();
        off_thread(move || Ok(site.setup_state())).await
    };
    let done = context.db.unsynced(move |tx| crews::setup_done(tx, run)).await?;
    if state().await? == done {
        return Ok(Readiness::Ready(None));
    }
    let has_worked = done.is_some_and(|done| done == command || done.starts_with(&format!("{command}\n# ")));
    let token = TokenHash::of(&start.token);
    let Some(reach) = consent::for_process(context, run, site, token).await? else { return Ok(Readiness::Interrupted) };
    context.db.unsynced(move |tx| events::record_step(tx, run, WatchKind::Event, "running the set-up command")).await?;
    let problem = match execute(context, run, start, &command, reach).await? {
        None => return Ok(Readiness::Interrupted),
        Some(end) => end.problem().map(|how| format!("its set-up command {}", engines::credentials(start).hide(&how))),
    };
    if let Some(problem) = problem.as_ref().filter(|_| !has_worked) {
        refuse!("{problem}");
    }
    let (state, warning) = (state().await?.unwrap_or_default(), problem.clone());
    let recording = context.db.synced(move |tx| {
        warning.map_or(Ok(()), |warning| warn_owner(tx, &crews::run(tx, run)?, &warning))?;
        crews::set_setup_done(tx, run, &state)
    });
    recording.await?;
    let remark =
        |problem| format!("A lock file has changed, so the workspace was set up again with `{command}`, and {problem}");
    Ok(Readiness::Ready(problem.map(remark)))
}

async fn execute(
    context: &Context,
    run: RunId,
    start: &Start,
    command: &str,
    reach: Reach,
) -> Result<Option<Finished>> {
    let token = TokenHash::of(&start.token);
    let unwanted = context.stopping.run_until_cancelled(async {
        while context.db.wait(move |tx| is_unwanted(tx, run, token)).await.is_err() {
            tokio::time::sleep(AFTER_FAULT).await;
        }
    });
    // The bot's own process may be running, and holds the lock of its private folder.
    let private = start.private.join("setup");
    let mut running = Box::pin(start.profile.site.run_shell(
        &context.home,
        &private,
        &start.token,
        Shell::new(command, reach),
        unwanted,
    ));
    if let Ok(ending) = tokio::time::timeout(SLOW, &mut running).await {
        return ending;
    }
    let warning = format!(
        "its set-up command has run for {} minutes, and its mail waits. If it hangs, change it, then `crewline bot restart`.",
        SLOW.as_secs() / 60
    );
    tokio::join!(running, context.db.synced(move |tx| warn_owner(tx, &crews::run(tx, run)?, &warning))).0
}

/// Ready once the process has lost its token, or its bot is stopped.
pub(super) fn is_unwanted(tx: &Tx, run: RunId, token: TokenHash) -> Result<Wait<()>> {
    Ok(super::ready_if(tx, run, auth::bearer(tx, token)?.is_none_or(|caller| presence::is_stopped(caller.run()))))
}
