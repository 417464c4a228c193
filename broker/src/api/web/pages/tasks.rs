//! Tasks, each beneath the one that it serves.

use std::collections::{HashMap, HashSet};

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query};
use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{TaskStatus, TaskView, Verdict, request};
use serde::Deserialize;

use super::Words;
use crate::api::web::browser::{Browser, Section};
use crate::api::web::html::{self, markdown};
use crate::api::web::replies::{Answer, Done, done};
use crate::text::preview;

const OPEN_TASKS: usize = 200;
const CHAIN_TASKS: usize = 500;

/// Each with its depth, and right after its parent if that is among them. Siblings are oldest first, and the tasks at
/// the top newest first.
fn tree(mut tasks: Vec<TaskView>) -> Vec<(usize, TaskView)> {
    let mut known = HashSet::new();
    tasks.retain(|task| known.insert(task.id));
    tasks.sort_by_key(|task| task.created);
    let mut children: HashMap<Option<TaskId>, Vec<TaskView>> = HashMap::new();
    for task in tasks {
        children.entry(task.parent.filter(|parent| known.contains(parent))).or_default().push(task);
    }
    let mut next: Vec<_> = children.remove(&None).into_iter().flatten().map(|task| (0, task)).collect();
    let mut rows = Vec::new();
    while let Some((depth, task)) = next.pop() {
        next.extend(children.remove(&Some(task.id)).into_iter().flatten().rev().map(|child| (depth + 1, child)));
        rows.push((depth, task));
    }
    rows
}

#[derive(Deserialize)]
pub struct TasksQuery {
    before: Option<MessageId>,
}

#[derive(Template)]
#[template(path = "tasks.html")]
struct Tasks {
    rows: Vec<(usize, TaskView)>,
    older: Option<MessageId>,
}

/// The first page has the open tasks too, however old they are.
pub async fn list(browser: Browser, Query(TasksQuery { before }): Query<TasksQuery>) -> Answer {
    let crew = || browser.crew.clone();
    let mut recent = browser.ask(request::RecentTasks { crew: crew(), before }).await?;
    recent.items.reverse();
    if before.is_none() {
        let open = browser.ask_as_member(request::Tasks { crew: crew(), all: false, after: None }).await?;
        recent.items.extend(open.items.into_iter().take(OPEN_TASKS));
    }
    browser.page(Section::Crew.titled("Tasks"), Tasks { rows: tree(recent.items), older: recent.older }).await
}

#[derive(Template)]
#[template(path = "task.html")]
struct Task {
    task: TaskView,
    rows: Vec<(usize, TaskView)>,
}

pub async fn task(browser: Browser, Path(id): Path<String>) -> Answer {
    let id = browser.ask_as_member(request::FindTask(id)).await?;
    let (task, mut chain) =
        tokio::try_join!(browser.ask_as_member(request::Task(id)), browser.ask_as_member(request::Chain(id)))?;
    chain.truncate(CHAIN_TASKS);
    browser.page(Section::Crew.titled(preview(&task.body, 60)), Task { task, rows: tree(chain) }).await
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Answer,
    Decline,
    Reply,
    Cancel,
}

pub async fn act(
    browser: Browser,
    Path((task, action)): Path<(TaskId, Action)>,
    Form(Words { text }): Form<Words>,
) -> Answer<Done> {
    let complete = |result, verdict| browser.ask_as_member(request::Complete { task, result, verdict });
    done(match action {
        Action::Answer => complete(text, Verdict::Done).await?.summary,
        Action::Decline => complete(text, Verdict::Failed).await?.summary,
        Action::Reply => browser.ask_as_member(request::ReplyToTask { task, body: text }).await?.summary,
        Action::Cancel => {
            browser.ask_as_member(request::CancelTask(task)).await.map(|_| format!("Cancelled {task}."))?
        }
    })
}
