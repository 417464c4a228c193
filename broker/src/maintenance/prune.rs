//! Removing settled history. A chain of tasks goes whole or not at all.
//!
//! What goes is chosen beside the writer and deleted in slices, so each slice checks again that it is settled.

use std::collections::{HashMap, HashSet};

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{EventKind, Pruned};
use crewline_shared::time::Time;

use super::disk;
use super::sql::{self, OldMessage};
use crate::auth::Owner;
use crate::context::{Context, uninterrupted};
use crate::db::{Db, Tx, file};
use crate::error::Result;
use crate::events::{self, Subject};
use crate::history::SearchIndex;
use crate::{approvals, changes, mail, spend, tasks};

struct Plan {
    /// Each chain's messages stand together.
    messages: Vec<OldMessage>,
    /// How many of them have been dealt with.
    done: usize,
    /// The newest message that has been looked at for `revived`.
    last_seen: MessageId,
    /// The chains that have had a message since they were chosen, such as a late result.
    revived: HashSet<TaskId>,
    /// Events and steps go up to here, which spares those of any task or change that is still open.
    steps_before: Time,
    deleted: Pruned,
}

pub async fn prune(context: &Context, search: &SearchIndex, _: Owner, before: Time, dry_run: bool) -> Result<Pruned> {
    let db = &context.db;
    let (mut plan, old_size) = db.read(move |tx| Ok((choose(tx, before)?, file::size(tx)?))).await?;
    if dry_run {
        let tasks = plan.messages.iter().filter(|message| message.task.is_some()).count();
        let worktrees = disk::give_back(context, before, true).await?;
        let changes = changes::upkeep::prune(context, before, true).await?;
        return Ok(Pruned {
            worktrees,
            changes,
            messages: plan.messages.len() as u64,
            tasks: tasks as u64,
            ..plan.deleted
        });
    }
    let (db, search, context) = (db.clone(), search.clone(), context.clone());
    uninterrupted(async move {
        // The index holds pieces of the text, so it goes first. The next search builds it again.
        let index_bytes = if plan.messages.is_empty() { 0 } else { search.delete().await? };
        while plan.done < plan.messages.len() {
            plan = db.unsynced(move |tx| delete_some(tx, plan)).await?;
        }
        let steps_before = plan.steps_before;
        while db.unsynced(move |tx| events::delete_some_before(tx, steps_before)).await? {}
        delete_spend(&db, before).await?;
        let changes = changes::upkeep::prune(&context, before, false).await?;
        let Pruned { messages, tasks, steps, .. } = plan.deleted;
        if messages > 0 {
            // A search meanwhile has indexed some of what went.
            search.delete().await?;
        }
        let cause = format!("{messages} messages and {tasks} tasks, by the owner");
        db.synced(move |tx| events::record(tx, EventKind::Pruned, Subject::default(), &cause)).await?;
        db.shrink().await?;
        Ok(Pruned {
            messages,
            tasks,
            changes,
            steps,
            worktrees: disk::give_back(&context, before, false).await?,
            freed_bytes: old_size.saturating_sub(db.unsynced(file::size).await?) + index_bytes,
        })
    })
    .await
}

fn choose(tx: &Tx, before: Time) -> Result<Plan> {
    let (mut messages, mut chain_starts) = (sql::old_messages(tx, before)?, HashMap::new());
    for message in &messages {
        chain_starts
            .extend(message.chain.filter(|chain| !chain_starts.contains_key(chain)).map(|chain| (chain, message.id)));
    }
    // Nearly in the order of their ids, so that a slice touches few pages.
    messages.sort_by_key(|message| message.chain.map_or(message.id, |chain| chain_starts[&chain]));
    let steps_before = sql::oldest_open_work(tx)?.map_or(before, |oldest| oldest.min(before));
    let deleted = Pruned {
        messages: 0,
        tasks: 0,
        changes: 0,
        steps: events::count_steps_before(tx, steps_before)?,
        freed_bytes: 0,
        worktrees: Vec::new(),
    };
    Ok(Plan { messages, done: 0, last_seen: mail::last_message(tx)?, revived: HashSet::new(), steps_before, deleted })
}

fn delete_some(tx: &Tx, mut plan: Plan) -> Result<Plan> {
    plan.revived.extend(sql::chains_with_mail_after(tx, plan.last_seen)?);
    plan.last_seen = mail::last_message(tx)?;
    for group in plan.messages[plan.done..].chunk_by(|a, b| a.chain.is_some() && a.chain == b.chain) {
        plan.done += group.len();
        let mut settled = group[0].chain.is_none_or(|chain| !plan.revived.contains(&chain));
        for message in group {
            settled = settled && mail::is_settled(tx, message.id)?;
        }
        for message in group.iter().filter(|_| settled) {
            plan.deleted.tasks += u64::from(message.task.map_or(Ok(false), |task| tasks::delete(tx, task))?);
            approvals::delete(tx, message.id)?;
            plan.deleted.messages += u64::from(mail::delete(tx, message.id)?);
        }
        if tx.slice_is_over() {
            break;
        }
    }
    Ok(plan)
}

/// Today's stays, because the daily cap counts it.
async fn delete_spend(db: &Db, before: Time) -> Result<()> {
    for crew in db.unsynced(sql::all_crews).await? {
        let mut next = Some(Time(0));
        while let Some(from) = next {
            next = db
                .unsynced(move |tx| spend::delete_some_before(tx, crew, from, before.min(spend::midnight(tx, 0))))
                .await?;
        }
        db.unsynced(move |tx| spend::delete_days_before(tx, crew, before.min(tx.now))).await?;
    }
    Ok(())
}
