//! What the owner reads: status, the log, a bot's work, a task's diff.

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{BotRef, Engine, LogLine, LogQuery, LogStart, Page, Status, TaskDiff, WatchLine};

use super::Service;
use super::auth::{Actor, Owner};
use super::live::Topic;
use super::queue::Step;
use crate::engines::claude::account;
use crate::error::{Result, refuse};
use crate::model::Filter;
use crate::worktree::{Base, Point};
use crate::{store, worktree};

impl Service {
    pub(super) async fn status(&self, _: Owner) -> Result<Status> {
        let (bots, inbox) =
            self.unsynced(|work| Ok((work.bot_views(Filter::Everything)?, work.db.inbox_count()?))).await?;
        Ok(Status {
            pid: std::process::id(),
            version: crewline_shared::VERSION.into(),
            home: self.home().root().into(),
            socket: self.home().socket(),
            http: self.live().http(),
            http_problem: self.live().http_problem(),
            billing: account::billing().into(),
            bots,
            inbox,
        })
    }

    pub(super) async fn log(&self, owner: Owner, query: LogQuery) -> Result<Page<LogLine>> {
        let LogQuery { crew, search, from, wait } = query;
        self.until(move |work| {
            let crew = work.reach(Actor::Owner(owner), crew.as_deref())?;
            let bell = work.live.bell(Topic::Anything);
            if search.as_deref().is_some_and(store::uses_index) && !work.db.index_more()? {
                return Ok(Step::Again);
            }
            let after = match from {
                LogStart::After(after) => after,
                LogStart::Last(count) => work.db.before_last(crew, search.as_deref(), count)?,
            };
            let page = work.db.log_page(crew, search.as_deref(), after)?;
            // An empty page that has moved on is still returned, so that no message is searched twice.
            let nothing_new = page.items.is_empty() && page.next <= after && matches!(from, LogStart::After(_));
            Ok(if wait && nothing_new { Step::Wait(bell) } else { Step::Done(page) })
        })
        .await
    }

    pub(super) async fn watch(&self, owner: Owner, bot: BotRef, after: u64) -> Result<Vec<WatchLine>> {
        self.until(move |work| {
            let bot = work.bot_named(owner, &bot)?;
            if bot.engine == Some(Engine::External) {
                refuse!(
                    "@{} runs in your own client, so the broker sees only its mail: `crewline log --follow`.",
                    bot.handle
                );
            }
            let lines = work.live.watched_after(bot.id, after);
            Ok(if lines.is_empty() { Step::Wait(work.live.bell(Topic::Watched(bot.id))) } else { Step::Done(lines) })
        })
        .await
    }

    pub(super) async fn task_diff(&self, owner: Owner, id: TaskId) -> Result<TaskDiff> {
        let (tree, dir, base, end) = self
            .unsynced(move |work| {
                let task = work.task_for(Actor::Owner(owner), id)?;
                let assignee = work.db.member(task.assignee)?;
                let bot = (!assignee.is_owner()).then(|| work.db.bot(assignee.id)).transpose()?.unwrap_or_default();
                let (Some(tree), Some(last)) = (bot.settings.worktree, work.db.last_commit(assignee.id)?) else {
                    refuse!(
                        "@{} has no worktree, so its changes are not tracked. See `bot add --worktree`.",
                        assignee.handle
                    );
                };
                let (base, end) = match work.db.work(&task)? {
                    Some((base, files, commit)) => (base, Some(Point { commit, ..Point::from_stored(&files) })),
                    None => (last, None),
                };
                Ok((tree, bot.dir, Base::from_stored(&base), end))
            })
            .await?;
        let commit = end.as_ref().map(|end| end.commit.clone());
        let (base, end) = match end {
            Some(end) => (base, end),
            None => {
                let now = worktree::checkpoint(&tree, &dir).await?;
                (base.caught_up(&tree, &now.commit).await, Point::from_stored(&now.files))
            }
        };
        let (diff, commits_only) = worktree::diff(&tree, &base, &end).await?;
        Ok(TaskDiff { id, diff, base: base.point.files, commit, commits_only })
    }
}
