//! Spend by day, bot and change, against the cap.

use askama::Template;
use axum::extract::Query;
use crewline_shared::protocol::{CrewView, DailySpend, request};
use serde::Deserialize;

use crate::api::web::browser::{Browser, Section};
use crate::api::web::html;
use crate::api::web::replies::Answer;

#[derive(Deserialize)]
pub struct SpendQuery {
    days: Option<u32>,
}

#[derive(Template)]
#[template(path = "spend.html")]
struct Spend {
    crews: Vec<CrewView>,
    spend: DailySpend,
    total: f64,
    /// Of all these crews together. None if one has no cap.
    cap: Option<f64>,
    /// The dollars at the top of the chart.
    scale: f64,
}

impl Spend {
    fn reaches_cap(&self, dollars: &f64) -> bool {
        self.cap.is_some_and(|cap| *dollars >= cap)
    }

    /// As a share of the chart's height.
    fn percent(&self, dollars: &f64) -> String {
        format!("{:.2}", 100.0 * dollars / self.scale)
    }
}

fn day_of_month(date: &str) -> &str {
    date.rsplit('-').next().unwrap_or_default().trim_start_matches('0')
}

pub async fn spend(browser: Browser, Query(SpendQuery { days }): Query<SpendQuery>) -> Answer {
    let by_day = browser.ask(request::SpendByDay { crew: browser.crew.clone(), days: days.unwrap_or(14) });
    let (crews, spend) = tokio::try_join!(browser.crews(), by_day)?;
    let cap: Option<f64> = crews.iter().map(|crew| Some(crew.daily_cap_usd).filter(|&cap| cap > 0.0)).sum();
    let highest = spend.days.iter().map(|&(_, dollars)| dollars).fold(0.01, f64::max);
    // A cap far above all spend would flatten the bars.
    let scale = 1.15 * cap.filter(|&cap| cap <= 10.0 * highest).map_or(highest, |cap| cap.max(highest));
    let total = spend.days.iter().map(|&(_, dollars)| dollars).sum();
    browser.page(Section::Crew.titled("Spend"), Spend { crews, spend, total, cap, scale }).await
}
