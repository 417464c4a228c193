//! What `top` shows, read anew whenever the event log says that something has changed.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use crewline_shared::protocol::{
    BotView, ChangeView, CrewView, Failure, LogLine, LogQuery, LogStart, TaskView, request,
};
use crewline_shared::time::Time;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use tokio::io::AsyncReadExt;
use tokio::sync::watch;

use crate::context::Context;
use crate::events::Events;
use crate::following::RETRY;

const MAIL: u32 = 60;
pub const NO_BROKER: &str = "No broker runs";

#[derive(Serialize)]
pub struct Snapshot {
    pub crews: Vec<CrewView>,
    pub bots: Vec<BotView>,
    pub changes: Vec<ChangeView>,
    pub tasks: Vec<TaskView>,
    pub inbox: Vec<LogLine>,
    /// Oldest first.
    pub mail: Vec<LogLine>,
}

/// A snapshot, or why there is none.
pub type News = Result<Rc<Snapshot>, String>;

impl Snapshot {
    pub async fn take(context: &Context) -> Result<Self, Failure> {
        let bots = context.client.owner(request::Bots { crew: context.crew() });
        let (crews, bots, changes, tasks, inbox, mail) = tokio::try_join!(
            context.crews(),
            bots,
            context.changes(false),
            context.tasks(false),
            context.inbox(),
            newest_mail(context)
        )?;
        Ok(Self { crews, bots, changes, tasks, inbox, mail })
    }
}

async fn newest_mail(context: &Context) -> Result<Vec<LogLine>, Failure> {
    let (mut mail, mut from) = (Vec::new(), LogStart::Last(MAIL));
    loop {
        let query = LogQuery { crew: context.crew(), search: None, from };
        let page = context.client.owner(request::Log(query)).await?;
        mail.extend(page.items);
        if !page.more || mail.len() >= MAIL as usize {
            return Ok(mail);
        }
        from = LogStart::After(page.next);
    }
}

/// Starts no broker, or `crewline stop` would not hold while `top` is open.
pub async fn follow(context: &Context, news: watch::Sender<Option<News>>) -> Infallible {
    let mut told = None;
    loop {
        let problem = match context.client.endpoint().connect().await {
            // This connection carries nothing. It closes when the broker goes, which a client would hide by waiting.
            Ok(Some(mut lifeline)) => tokio::select! {
                _ = lifeline.read_u8() => None,
                Err(failure) = async { told = None; refresh(context.starting_no_broker(), &news).await } => Some(failure.to_string()),
            },
            Ok(None) => Some(NO_BROKER.to_owned()),
            Err(failure) => Some(failure.to_string()),
        };
        if problem.is_some() && problem != told {
            news.send_replace(problem.clone().map(Err));
            told = problem;
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn refresh(context: Context, news: &watch::Sender<Option<News>>) -> Result<Infallible, Failure> {
    let mut events = Events::from_now(&context.client, context.crew()).await?;
    loop {
        news.send_replace(Some(Ok(Rc::new(Snapshot::take(&context).await?))));
        // Today's spend starts again at midnight, with no event.
        match tokio::time::timeout(until_midnight(), events.next_change()).await {
            Ok(changed) => changed?,
            Err(_) => events = Events::from_now(&context.client, context.crew()).await?,
        }
    }
}

fn until_midnight() -> Duration {
    let midnight =
        Timestamp::now().to_zoned_datetime(TimeZone::system()).tomorrow().and_then(|tomorrow| tomorrow.start_of_day());
    midnight.map_or(Duration::from_hours(24), |midnight| Time::from(midnight.timestamp()).since(Time::now()))
}
