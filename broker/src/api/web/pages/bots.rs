//! The crews and their bots, and one bot's steps as they happen.

use askama::Template;
use axum::Form;
use axum::extract::Path;
use crewline_shared::protocol::{
    BotControl, BotRef, BotState, BotStep, BotView, CrewChange, CrewView, Engine, request,
};
use serde::Deserialize;

use crate::api::web::browser::{About, Browser, Section};
use crate::api::web::html;
use crate::api::web::replies::{Answer, Done, Problem, done};
use crate::error::refusal;

const STEPS: u32 = 100;

#[derive(Template)]
#[template(path = "bots.html")]
struct Bots {
    crews: Vec<CrewView>,
    /// Each with its last step, if it is at work.
    bots: Vec<(BotView, Option<BotStep>)>,
}

pub async fn list(browser: Browser) -> Answer {
    let (crews, mut bots) = (browser.crews().await?, Vec::new());
    for bot in browser.ask(request::Bots { crew: browser.crew.clone() }).await? {
        let mut step = None;
        if matches!(bot.presence.state, BotState::Working | BotState::WaitingForApproval) {
            let bot = BotRef { handle: bot.handle.clone(), crew: Some(bot.crew.clone()) };
            step = browser.ask(request::RecentSteps { bot, most: 1 }).await?.pop();
        }
        bots.push((bot, step));
    }
    browser.page(About { shows_steps: true, ..Section::Crew.titled("Crew") }, Bots { crews, bots }).await
}

#[derive(Template)]
#[template(path = "bot.html")]
struct Bot {
    bot: BotView,
    steps: Vec<BotStep>,
}

pub async fn bot(browser: Browser, Path((crew, handle)): Path<(String, String)>) -> Answer {
    let bot = BotRef { handle, crew: Some(crew) };
    let (bot, steps) = tokio::try_join!(
        browser.ask(request::Bot(bot.clone())),
        browser.ask(request::RecentSteps { bot, most: STEPS })
    )?;
    browser
        .page(About { shows_steps: true, ..Section::Crew.titled(format!("@{}", bot.handle)) }, Bot { bot, steps })
        .await
}

pub async fn control(
    browser: Browser,
    Path((crew, handle, control)): Path<(String, String, BotControl)>,
) -> Answer<Done> {
    if !matches!(control, BotControl::Start | BotControl::Stop | BotControl::Restart) {
        return Err(Problem::not_found("There is no such action."));
    }
    let bot = browser.ask(request::ControlBot { bot: BotRef { handle, crew: Some(crew) }, control }).await?;
    done(format!("@{} is {}.", bot.handle, bot.presence))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CrewAction {
    Pause,
    Resume,
    Cap,
}

#[derive(Deserialize)]
pub struct Cap {
    #[serde(default)]
    dollars: String,
}

pub async fn set_crew(
    browser: Browser,
    Path((crew, action)): Path<(String, CrewAction)>,
    Form(cap): Form<Cap>,
) -> Answer<Done> {
    let mut change = CrewChange::default();
    let said = match action {
        CrewAction::Pause => {
            change.paused = Some(true);
            "is paused"
        }
        CrewAction::Resume => {
            change.paused = Some(false);
            "goes on"
        }
        CrewAction::Cap => {
            let dollars =
                cap.dollars.trim().parse().map_err(|_| refusal!("The cap is a number of dollars, such as 50."));
            change.daily_cap_usd = Some(dollars?);
            "has its new cap"
        }
    };
    done(format!("{} {said}.", browser.ask(request::SetCrew { crew, change }).await?.name))
}
