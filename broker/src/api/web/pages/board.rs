//! The board, and the long lists behind its columns.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use askama::Template;
use axum::extract::Query;
use axum::http::HeaderMap;
use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{BotState, BotView, ChangeState, ChangeView, CrewView, Digest, request};
use crewline_shared::time::Time;
use serde::Deserialize;

use crate::api::web::browser::{Browser, Section};
use crate::api::web::html;
use crate::api::web::replies::Answer;
use crate::text::quoted;

const CARDS_A_COLUMN: usize = 20;
const ROWS_A_LIST: u32 = 100;

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Column {
    Yours,
    Underway,
    Waiting,
    Done,
}

impl Column {
    fn of(change: &ChangeView) -> Self {
        match change.state {
            ChangeState::NeedsOwner | ChangeState::Stuck => Self::Yours,
            ChangeState::Waiting => Self::Waiting,
            ChangeState::Merged | ChangeState::Dropped => Self::Done,
            _ if change.waits_for_owner => Self::Yours,
            _ => Self::Underway,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Yours => "Needs you",
            Self::Underway => "In progress",
            Self::Waiting => "Waiting",
            Self::Done => "Done",
        }
    }

    fn when_empty(self) -> &'static str {
        match self {
            Self::Yours => "Nothing needs you. Changes come here to be reviewed.",
            Self::Underway => "No bot is working on a change.",
            Self::Waiting => "The backlog is empty. Add a change to fill it.",
            Self::Done => "Nothing has merged yet.",
        }
    }

    /// Oldest first, so that a new card moves no other. Those that wait are in the order in which they will start.
    fn among(self, open: &[ChangeView]) -> Vec<ChangeView> {
        let mut changes: Vec<_> = open.iter().filter(|change| Self::of(change) == self).cloned().collect();
        // A person knows a change by its title.
        let titles: HashMap<String, &str> = open.iter().map(|change| (change.id.to_string(), &*change.title)).collect();
        for reason in changes.iter_mut().filter_map(|change| change.reason.as_mut()) {
            if let Some((id, title)) = reason.split([' ', ',']).find_map(|word| titles.get_key_value(word)) {
                *reason = reason.replace(id, &quoted(title));
            }
        }
        if self == Self::Waiting {
            changes.sort_by_key(|change| Reverse(change.priority));
        }
        changes
    }
}

struct Cards {
    column: Column,
    changes: Vec<ChangeView>,
    /// None where that is not known.
    total: Option<usize>,
    has_more: bool,
}

#[derive(Template)]
#[template(path = "board.html")]
struct Board {
    crews: Vec<CrewView>,
    /// Those that work no further until the owner does something.
    held_bots: Vec<BotView>,
    since: Time,
    digest: Digest,
    to_review: usize,
    stuck: usize,
    /// In the inbox, apart from changes.
    to_answer: u32,
    columns: Vec<Cards>,
    has_cards: bool,
    takes_changes: bool,
}

/// The script knows since when its owner has been away.
pub async fn board(browser: Browser, headers: HeaderMap) -> Answer {
    let away_for = headers.get("crewline-away-since").and_then(|millis| millis.to_str().ok()?.parse().ok());
    // On the hour, so that the page does not differ each time that it is made.
    let yesterday = Time((browser.api.context.db.now() - Duration::from_hours(24)).0 / 3_600_000 * 3_600_000);
    let (crew, since) = (|| browser.crew.clone(), away_for.map_or(yesterday, Time));
    let (open, done, digest, inbox, crews, mut held_bots) = tokio::try_join!(
        browser.open_changes(crew()),
        browser.ask(request::SettledChanges { crew: crew(), before: None, most: CARDS_A_COLUMN as u32 }),
        browser.ask(request::Summarise { crew: crew(), since }),
        browser.ask(request::CountInbox { crew: crew() }),
        browser.crews(),
        browser.ask(request::Bots { crew: crew() }),
    )?;
    held_bots
        .retain(|bot| matches!(bot.presence.state, BotState::LoggedOut | BotState::OutOfQuota | BotState::Stopped));
    let cards = |column: Column| {
        let mut changes = column.among(&open);
        let total = changes.len();
        changes.truncate(CARDS_A_COLUMN);
        Cards { column, changes, total: Some(total), has_more: total > CARDS_A_COLUMN }
    };
    let done = Cards { column: Column::Done, changes: done.items, total: None, has_more: done.older.is_some() };
    let count = |state| open.iter().filter(|change| change.state == state).count();
    let board = Board {
        has_cards: !open.is_empty() || !done.changes.is_empty(),
        takes_changes: crews.iter().any(|crew| crew.target.is_some()),
        crews,
        held_bots,
        since,
        digest,
        to_review: count(ChangeState::NeedsOwner),
        stuck: count(ChangeState::Stuck),
        to_answer: inbox.to_answer.saturating_sub(inbox.changes),
        columns: vec![cards(Column::Yours), cards(Column::Underway), cards(Column::Waiting), done],
    };
    browser.page(Section::Board.titled("Board"), board).await
}

#[derive(Deserialize)]
pub struct ListQuery {
    column: Option<Column>,
    /// Where the page before this one ended.
    time: Option<i64>,
    change: Option<ChangeId>,
}

#[derive(Template)]
#[template(path = "changes.html")]
struct List {
    column: Column,
    changes: Vec<ChangeView>,
    older: Option<(Time, ChangeId)>,
    crews: Vec<CrewView>,
}

pub async fn list(browser: Browser, Query(query): Query<ListQuery>) -> Answer {
    let (crew, column) = (browser.crew.clone(), query.column.unwrap_or(Column::Done));
    let (changes, older) = if column == Column::Done {
        let before = query.time.map(Time).zip(query.change);
        let done = browser.ask(request::SettledChanges { crew, before, most: ROWS_A_LIST }).await?;
        (done.items, done.older)
    } else {
        (column.among(&browser.open_changes(crew).await?), None)
    };
    let crews = browser.crews().await?;
    browser.page(Section::Board.titled(column.title()), List { column, changes, older, crews }).await
}
