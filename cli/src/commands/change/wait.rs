//! Waiting for changes, with a line for each step that they take.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{ChangeState, ChangeView, request};
use tokio::signal::unix::{SignalKind, signal};

use super::show;
use crate::context::Context;
use crate::events::Events;
use crate::exit::Ending;
use crate::pending::Pending;
use crate::{output, render, text};

/// What happens in the repository makes no event.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const LOOK_TAKES: Duration = Duration::from_secs(2);

pub async fn run(context: &Context, mut ids: Vec<ChangeId>) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let is_all = ids.is_empty();
    if is_all {
        ids = context.changes(false).await?.iter().map(|change| change.id).collect();
    }
    let changes = tokio::select! {
        changes = until_at_rest(context, &ids, |line| output::remark(&line)) => changes?,
        _ = interrupt.recv() => return Err(Ending::Interrupted("The changes go on. To see them: crewline change list".into()).into()),
    };
    if is_all {
        context.options.show_list(&changes, "No change is open.", show::table)
    } else {
        super::show_changes(context, &changes)
    }?;
    if let [only] = &changes[..] {
        show::next_steps(only).inspect(|steps| output::remark(steps));
    }
    let is_well = |change: &&ChangeView| match change.state {
        ChangeState::Merged | ChangeState::NeedsOwner => true,
        // It may only wait for the review of one before it.
        ChangeState::Merging | ChangeState::Waiting => {
            change.reason.as_ref().is_some_and(|reason| reason.contains("your review"))
        }
        _ => false,
    };
    let failed: Vec<_> = changes.iter().filter(|change| !is_well(change)).map(|change| change.id.to_string()).collect();
    if failed.is_empty() {
        Ok(())
    } else {
        Err(Ending::TaskNotDone(format!("Not merged, and not ready for review: {}", failed.join(", "))).into())
    }
}

/// Returns them once none goes on by itself.
pub async fn until_at_rest(
    context: &Context,
    ids: &[ChangeId],
    mut tell: impl FnMut(String),
) -> Result<Vec<ChangeView>> {
    let (mut events, mut known) =
        (Events::from_now(&context.client, context.crew()).await?, HashMap::<_, ChangeView>::new());
    let (mut approvals, mut is_first) = (Vec::new(), true);
    loop {
        let mut open: HashMap<_, _> =
            context.changes(false).await?.into_iter().map(|change| (change.id, change)).collect();
        for &id in ids {
            let change = match (open.remove(&id), known.get(&id)) {
                (Some(change), _) => change,
                (None, Some(settled)) if settled.state.is_settled() => continue,
                (None, _) => context.client.owner(request::Change(id)).await?,
            };
            let is_news = |old: &ChangeView| {
                old.state != change.state || (old.reason != change.reason && change.reason.is_some())
            };
            if known.get(&id).is_some_and(is_news) || !(known.contains_key(&id) || is_at_rest(&change)) {
                tell(show::headline(&change));
            }
            known.insert(id, change);
        }
        // Asking has made the broker look at the repository again, and what held a merge up may be gone.
        let is_held = |change: &ChangeView| change.state == ChangeState::Merging && change.waits_for_owner;
        let is_in_doubt = std::mem::take(&mut is_first) && known.values().any(is_held);
        if known.values().all(is_at_rest) && !is_in_doubt {
            return Ok(ids.iter().map(|id| known[id].clone()).collect());
        }
        for line in context.inbox().await?.iter().filter(|line| Pending::of(line) == Some(Pending::Approval)) {
            if !approvals.contains(&line.id) {
                approvals.push(line.id);
                tell(format!("@{} asks:\n{}\n{}", line.from, text::quoted(&line.body), render::how_to_answer(line.id)));
            }
        }
        match tokio::time::timeout(if is_in_doubt { LOOK_TAKES } else { LOOK_EVERY }, events.next_change()).await {
            Ok(changed) => changed?,
            Err(_) => events = Events::from_now(&context.client, context.crew()).await?,
        }
    }
}

fn is_at_rest(change: &ChangeView) -> bool {
    change.state.is_settled() || change.waits_for_owner
}
