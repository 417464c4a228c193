//! What waits for the owner, each thing with its answer in place.

use askama::Template;
use axum::Form;
use axum::extract::Path;
use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{self, ChangeView, DeliveryState, LogLine, LogQuery, LogStart, MessageKind, request};
use crewline_shared::text::count;
use serde::Deserialize;

use super::Words;
use crate::api::web::browser::{Browser, Section};
use crate::api::web::html::{self, markdown};
use crate::api::web::replies::{Answer, Done, Problem, done};
use crate::error::Result;

const ITEMS_A_GROUP: usize = 50;

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq)]
enum Group {
    Approvals,
    Questions,
    Reviews,
    Undelivered,
    Unread,
}

impl Group {
    fn of(line: &LogLine) -> Self {
        match line.kind {
            _ if line.delivery == DeliveryState::Dead => Self::Undelivered,
            MessageKind::Approval => Self::Approvals,
            MessageKind::Task => Self::Questions,
            MessageKind::Change | MessageKind::Proposal => Self::Reviews,
            MessageKind::Note | MessageKind::Result | MessageKind::Notice => Self::Unread,
        }
    }

    fn key(self) -> usize {
        self as usize
    }

    fn title(self) -> &'static str {
        match self {
            Self::Approvals => "Approvals",
            Self::Questions => "Questions",
            Self::Reviews => "Changes and proposals",
            Self::Undelivered => "Undelivered",
            Self::Unread => "Results and notices",
        }
    }
}

/// An approval's exact request, and then what approving it for good would grant.
fn request_and_grants(body: &str) -> (&str, &str) {
    let (request, grants) = body.rsplit_once("\n(--always grants ").unwrap_or((body, ""));
    (request, grants.strip_suffix(')').unwrap_or(grants))
}

struct Items {
    group: Group,
    /// The oldest.
    lines: Vec<LogLine>,
    total: usize,
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox {
    groups: Vec<Items>,
    /// The open ones, if a message says that any waits.
    changes: Vec<ChangeView>,
}

impl Inbox {
    fn change_of(&self, line: &LogLine) -> Option<&ChangeView> {
        line.change().and_then(|id| self.changes.iter().find(|change| change.id == id))
    }
}

/// Each page is passed on and dropped, since all of them together may be large.
async fn each_waiting(browser: &Browser, mut take: impl FnMut(LogLine)) -> Result<()> {
    let mut after = None;
    loop {
        let page = browser.ask(request::Inbox { crew: browser.crew.clone(), after }).await?;
        page.items.into_iter().for_each(&mut take);
        if !page.more {
            return Ok(());
        }
        after = Some(page.next);
    }
}

pub async fn inbox(browser: Browser) -> Answer {
    use Group::*;
    let mut groups = Vec::from([Approvals, Questions, Reviews, Undelivered, Unread].map(|group| Items {
        group,
        lines: Vec::new(),
        total: 0,
    }));
    let sorting = each_waiting(&browser, |line| {
        let items = &mut groups[Group::of(&line).key()];
        items.total += 1;
        items.lines.extend((items.total <= ITEMS_A_GROUP).then_some(line));
    });
    sorting.await?;
    let has_changes = groups[Reviews.key()].lines.iter().any(|line| line.change().is_some());
    let changes = if has_changes { browser.open_changes(browser.crew.clone()).await? } else { Vec::new() };
    groups.retain(|items| items.total > 0);
    browser.page(Section::Inbox.titled("Inbox"), Inbox { groups, changes }).await
}

#[derive(Template)]
#[template(path = "message.html")]
struct Message {
    /// One for each receiver, with whether it waits for the owner.
    lines: Vec<(LogLine, bool)>,
}

/// Where a notice's link leads.
pub async fn message(browser: Browser, Path(id): Path<MessageId>) -> Answer {
    let lines = browser.ask(request::Log(LogQuery { crew: None, search: None, from: LogStart::Only(id) })).await?.items;
    let Some(first) = lines.first() else {
        return Err(Problem::not_found("There is no such message. It may have been pruned."));
    };
    let waiting = browser.ask(request::Inbox { crew: None, after: Some(MessageId(id.0 - 1)) }).await?.items;
    let about = Section::Inbox.titled(format!("{} from @{}", first.kind, first.from));
    let with_state = |line: LogLine| {
        let waits = waiting.iter().any(|other| (other.id, &other.to) == (id, &line.to));
        (line, waits)
    };
    browser.page(about, Message { lines: lines.into_iter().map(with_state).collect() }).await
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Approve,
    Always,
    Deny,
    Retry,
    Dismiss,
    Read,
}

pub async fn act(
    browser: Browser,
    Path((id, action)): Path<(MessageId, Action)>,
    Form(words): Form<Words>,
) -> Answer<Done> {
    let answer = match action {
        Action::Approve => protocol::Answer::Approve,
        Action::Always => protocol::Answer::ApproveAlways,
        Action::Deny => protocol::Answer::Deny { reason: Some(words.text).filter(|text| !text.trim().is_empty()) },
        Action::Retry => return browser.ask(request::Retry(id)).await.map(|_| done("Queued again."))?,
        Action::Dismiss => return browser.ask(request::Dismiss(id)).await.map(|()| done("Dismissed."))?,
        Action::Read => return browser.ask(request::InboxRead(vec![id])).await.map(|()| done("Marked as read."))?,
    };
    done(browser.ask(request::Answer { approval: id, answer }).await?.summary)
}

#[derive(Deserialize)]
pub struct OnScreen {
    /// With spaces between them.
    ids: String,
}

pub async fn mark_read(browser: Browser, Form(shown): Form<OnScreen>) -> Answer<Done> {
    let ids: Vec<MessageId> = shown.ids.split_whitespace().filter_map(|id| id.parse().ok()).collect();
    let said = format!("Marked {} as read.", count(ids.len(), "message"));
    browser.ask(request::InboxRead(ids)).await.map(|()| done(said))?
}
