//! What the owner reads: status, the log, a bot's work, a task's diff.

use std::sync::Mutex;

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{BotRef, Engine, LogLine, LogQuery, LogStart, Page, Status, TaskDiff, WatchLine};

use super::Service;
use super::auth::{Actor, Owner};
use super::live::Topic;
use super::queue::{Step, Work};
use crate::engines::claude::account;
use crate::error::{Result, refuse};
use crate::model::{CrewId, Filter};
use crate::store::Scan;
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
        let newest = Mutex::new(Newest::default());
        self.until(move |work| {
            let (crew, search) = (work.reach(Actor::Owner(owner), crew.as_deref())?, search.as_deref());
            if search.is_some_and(store::uses_index) && !work.db.index_more()? {
                return Ok(Step::Again);
            }
            match from {
                LogStart::Last(count) => newest.lock().expect("a panic ends the call").step(work, crew, search, count),
                LogStart::After(after) => {
                    let (found, paused) = work.db.scan(crew, search, Scan::After(after), usize::MAX)?;
                    let page = work.log_page(&found, paused.unwrap_or(work.db.last_message()?), paused.is_some())?;
                    // An empty page that has moved on is still returned, so that no message is searched twice.
                    let nothing_new = page.items.is_empty() && page.next <= after;
                    Ok(if wait && nothing_new { Step::Wait(work.live.bell(Topic::Anything)) } else { Step::Done(page) })
                }
            }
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

impl Work<'_> {
    /// `next` and `more` say what follows the messages, if they all fit.
    fn log_page(&self, messages: &[MessageId], next: MessageId, more: bool) -> Result<Page<LogLine>> {
        let page = self.db.log_page(messages)?;
        Ok(if page.more { page } else { Page { next, more, ..page } })
    }
}

/// A search for the newest matches, which reads backwards a step at a time.
#[derive(Default)]
struct Newest {
    /// The last message when it began.
    end: Option<MessageId>,
    paused: Option<MessageId>,
    matches: usize,
    /// The oldest of them, oldest first. Later pages find the rest again.
    first_page: Vec<MessageId>,
}

impl Newest {
    fn step(
        &mut self,
        work: &Work,
        crew: Filter<CrewId>,
        search: Option<&str>,
        count: u32,
    ) -> Result<Step<Page<LogLine>>> {
        let end = *self.end.get_or_insert(work.db.last_message()?);
        let from = Scan::Before(self.paused.unwrap_or(MessageId(end.0 + 1)));
        let (found, paused) = work.db.scan(crew, search, from, count as usize - self.matches)?;
        self.paused = paused;
        self.matches += found.len();
        self.first_page.splice(..0, found.into_iter().rev());
        self.first_page.truncate(store::PAGE_MESSAGES);
        if paused.is_some() {
            return Ok(Step::Again);
        }
        let cut = self.first_page.last().copied().filter(|_| self.matches > self.first_page.len());
        work.log_page(&self.first_page, cut.unwrap_or(end), cut.is_some()).map(Step::Done)
    }
}
