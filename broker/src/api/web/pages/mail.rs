//! The crew's mail, newest first, and sending some.

use askama::Template;
use axum::Form;
use axum::extract::Query;
use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{BotRef, DeliveryState, LogLine, Recent, Terms, request};
use serde::Deserialize;

use crate::api::web::browser::{Browser, Section};
use crate::api::web::html;
use crate::api::web::replies::{Answer, Done, done};

#[derive(Deserialize)]
pub struct MailQuery {
    #[serde(default)]
    q: String,
    before: Option<MessageId>,
}

#[derive(Template)]
#[template(path = "mail.html")]
struct Mail {
    search: String,
    mail: Recent<LogLine>,
}

pub async fn list(browser: Browser, Query(MailQuery { q, before }): Query<MailQuery>) -> Answer {
    let search = Some(q.trim().to_owned()).filter(|text| !text.is_empty());
    let mail = browser.ask(request::RecentLog { crew: browser.crew.clone(), search, before }).await?;
    browser.page(Section::Crew.titled("Mail"), Mail { search: q, mail }).await
}

#[derive(Deserialize)]
pub struct NewMail {
    to: String,
    text: String,
    #[serde(default)]
    task: bool,
    /// The message that it answers, which has so been read.
    answers: Option<MessageId>,
}

pub async fn send(browser: Browser, Form(mail): Form<NewMail>) -> Answer<Done> {
    let (to, terms) = (BotRef { handle: mail.to, crew: browser.crew.clone() }, mail.task.then(Terms::default));
    let sent = browser.ask_as_member(request::Send { to, body: mail.text, terms }).await?;
    browser.ask(request::InboxRead(mail.answers.into_iter().collect())).await?;
    done(sent.summary)
}
