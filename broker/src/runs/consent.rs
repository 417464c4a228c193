//! Where the sandbox does not work, a crew's set-up and checks wait for the owner's consent. One question serves all.

use crewline_shared::protocol::BotState;

use super::places;
use super::setup::is_unwanted;
use crate::approvals::{self, State};
use crate::auth::TokenHash;
use crate::context::Context;
use crate::crews::{self, Run, presence};
use crate::db::{CrewId, Filter, RunId, Tx, Wait};
use crate::engines::Ruling;
use crate::error::{Result, refusal};
use crate::workspaces::{Reach, Site, self_test};

const CONSENT: &str = "Run this crew's set-up commands and checks as you, without a sandbox.";

/// None if it had to wait, and so has given up its place.
pub async fn for_process(context: &Context, run: RunId, site: &Site, token: TokenHash) -> Result<Option<Reach>> {
    let crew = context.db.unsynced(move |tx| crews::run(tx, run)).await?.crew;
    let request = match known(context, crew, site).await? {
        Ok(reach) => return Ok(Some(reach)),
        Err(request) => request,
    };
    let asking = context.db.wait(move |tx| {
        if let Wait::Ready(()) = is_unwanted(tx, run, token)? {
            return Ok(Wait::Ready(Ok(())));
        }
        let me = crews::run(tx, run)?;
        let answer = ask(tx, &me, &request)?;
        if let Wait::Pending(..) = answer {
            places::leave(tx, run)?;
            presence::report(tx, &me, Some(BotState::WaitingForApproval))?;
        }
        Ok(answer)
    });
    context.stopping.run_until_cancelled(asking).await.transpose()?.transpose()?;
    Ok(None)
}

/// For the commands that the broker runs for a change.
pub async fn for_change(context: &Context, crew: CrewId, site: &Site) -> Result<Reach> {
    let request = match known(context, crew, site).await? {
        Ok(reach) => return Ok(reach),
        Err(request) => request,
    };
    context.db.wait(move |tx| ask(tx, &crews::owner_of(tx, crew)?, &request)).await?.map(|()| Reach::Everything)
}

/// The inner error is what the owner has to be asked.
async fn known(context: &Context, crew: CrewId, site: &Site) -> Result<Result<Reach, String>> {
    if !site.crew.sandbox.enabled {
        return Ok(Ok(Reach::Everything));
    }
    let Err(problem) = self_test::of_runner(&context.home).await else { return Ok(Ok(Reach::Sandbox)) };
    let has_consent = context.db.unsynced(move |tx| crews::may_run_unconfined(tx, crew)).await?;
    Ok(if has_consent { Ok(Reach::Everything) } else { Err(format!("{CONSENT} {problem}")) })
}

/// Ready once it is answered.
fn ask(tx: &Tx, me: &Run, request: &str) -> Result<Wait<Result<()>>> {
    if crews::may_run_unconfined(tx, me.crew)? {
        return Ok(Wait::Ready(Ok(())));
    }
    let (mut earlier, owner) = (None, crews::owner_of(tx, me.crew)?);
    for mate in crews::unfinished_runs(tx, Filter::Only(me.crew))?.iter().chain([&owner]) {
        earlier =
            earlier.or(approvals::unclosed(tx, mate.id)?.into_iter().find(|asked| asked.request.starts_with(CONSENT)));
    }
    let id = match earlier {
        Some(asked) if asked.state == State::Open && asked.run != me.id => None,
        Some(asked) => Some(asked.id),
        None => Some(approvals::ask(tx, me, (None, &[]), request, &[])?),
    };
    approvals::set_blocking(tx, me.id, id.into_iter().collect());
    let Some(ruling) = id.map(|id| approvals::take_ruling(tx, id)).transpose()?.flatten() else {
        return Ok(Wait::Pending(crews::next_change(tx, me.id), None));
    };
    crews::wake_all(tx, Filter::Only(me.crew))?;
    crews::wake(tx, owner.id);
    Ok(Wait::Ready(match ruling {
        Ruling::Deny(_) => Err(refusal!("you denied running its commands without a sandbox")),
        Ruling::Allow | Ruling::AllowAlways => Ok(crews::allow_running_unconfined(tx, me.crew)?),
    }))
}
