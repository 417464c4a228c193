//! What a change that is not stuck waits for, in words.

use std::collections::HashMap;

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::Backlog;
use crewline_shared::protocol::ChangeState::{self, *};

use super::record::Seat;
use super::{Change, planner, predecessors, sql};
use crate::crews::{self, Crew, presence};
use crate::db::{CrewId, Filter, Tx};
use crate::error::Result;
use crate::tasks;

/// The change that keeps another from going on, however far back in its chain.
#[derive(Clone, Copy)]
struct Obstacle {
    id: ChangeId,
    state: ChangeState,
    waits_for_owner: bool,
}

/// Keeps what it has worked out, so that a long list costs no more for each change than a short one.
#[derive(Default)]
pub struct Reasons {
    obstacles: HashMap<ChangeId, Option<Obstacle>>,
    with_owner: HashMap<CrewId, usize>,
}

impl Reasons {
    /// Also returns whether only the owner can end that wait.
    pub fn of(&mut self, tx: &Tx, change: &Change, backlog: &Backlog) -> Result<(Option<String>, bool)> {
        let (crew, progress, settings) = (crews::crew(tx, change.crew)?, &change.progress, &backlog.settings);
        if let Some(Obstacle { id, state, waits_for_owner }) = self.obstacle(tx, change)? {
            let how = if state == NeedsOwner { "waits for your review".into() } else { format!("is {state}") };
            return Ok((Some(format!("it comes after {id}, which {how}")), waits_for_owner));
        }
        let reason = match change.state() {
            NeedsOwner if !progress.protected.is_empty() => {
                Some(format!("it changes what is protected: {}", progress.protected.join(", ")))
            }
            NeedsOwner if progress.comments_unheeded => {
                Some("its builder answered your comments, and changed nothing".into())
            }
            NeedsOwner => None,
            _ if crew.paused_since.is_some() => Some("the crew is paused".into()),
            Waiting if settings.max_waiting.map_or(Ok(false), |most| self.is_full(tx, crew.id, most))? => {
                return Ok((Some("as many changes wait for your review as max_waiting allows".into()), true));
            }
            Waiting | Building if change.comments.due.is_some_and(|due| due > tx.now) => {
                Some("it waits a minute for more comments".into())
            }
            Waiting | Building => with_bot(tx, &crew, change.builder(backlog), &change.builder_seat)?,
            Reviewing => with_bot(tx, &crew, settings.reviewer.as_deref().unwrap_or_default(), &change.reviewer_seat)?,
            _ => None,
        };
        Ok((reason, false))
    }

    fn is_full(&mut self, tx: &Tx, crew: CrewId, most: u32) -> Result<bool> {
        let count = match self.with_owner.get(&crew) {
            Some(&count) => count,
            None => sql::unfinished(tx, crew)?.iter().filter(|change| change.state() == NeedsOwner).count(),
        };
        self.with_owner.insert(crew, count);
        Ok(count >= most as usize)
    }

    fn obstacle(&mut self, tx: &Tx, change: &Change) -> Result<Option<Obstacle>> {
        // Each of these is held up by the next, or waits in the queue behind it.
        let (mut chain, mut found) = (vec![change.clone()], None);
        while let Some(later) = chain.last() {
            if let Some(known) = self.obstacles.get(&later.id) {
                found = *known;
                break;
            }
            let holds_up = |earlier: &Change| match later.state() {
                Merging => earlier.state() != Merged,
                _ => planner::needs_base(later) && !planner::is_far_enough(earlier, later),
            };
            let earlier = predecessors(tx, later)?.into_iter().filter(holds_up);
            let Some(earlier) = earlier.max_by_key(|earlier| earlier.progress.waits_for_owner()) else { break };
            chain.push(earlier);
        }
        let mut before: Option<Change> = None;
        for change in chain.into_iter().rev() {
            let goes_with_it = |earlier: &Change| {
                change.state() == Merging && earlier.state() == Merging && earlier.progress.reason.is_none()
            };
            found = found.or(before.filter(|earlier| !goes_with_it(earlier)).map(|earlier| Obstacle {
                id: earlier.id,
                state: earlier.state(),
                waits_for_owner: earlier.progress.waits_for_owner(),
            }));
            self.obstacles.insert(change.id, found);
            before = Some(change);
        }
        Ok(found)
    }
}

fn with_bot(tx: &Tx, crew: &Crew, handle: &str, seat: &Option<Seat>) -> Result<Option<String>> {
    let bot = crews::run_by_handle(tx, crew.id, handle)?;
    let hold = bot.and_then(|bot| presence::hold(&bot, crew, tx.now)).map(|hold| format!("@{handle} is {hold}"));
    Ok(match seat.as_ref().map(|seat| &seat.job) {
        None => hold.or(Some(format!("it waits for a worker of @{handle}"))),
        Some(None) => hold.or(Some("its workspace is being made ready".into())),
        Some(Some(job)) if crews::run(tx, job.run)?.in_terminal() => Some("it is open in your terminal".into()),
        Some(Some(job)) => hold.or(tasks::task(tx, Filter::Everything, job.task)?.and_then(|task| task.held_up)),
    })
}
