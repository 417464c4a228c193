//! Adding a change, or a list of them.

use std::path::{Path, PathBuf};

use askama::Template;
use axum::extract::Multipart;
use axum::extract::multipart::{Field, MultipartError};
use crewline_shared::protocol::{BotView, ChangeTerms, ChangeView, CrewView, Engine, NewChange, request};
use crewline_shared::text::count;
use crewline_shared::{backlog, limits};
use tokio::io::AsyncWriteExt;

use crate::api::web::browser::{Browser, Section};
use crate::api::web::html;
use crate::api::web::replies::{Answer, Done, done_then};
use crate::error::{Error, Result, refusal, refuse};
use crate::text::{preview, quoted};

#[derive(Template)]
#[template(path = "adding.html")]
struct Form {
    /// Those that take changes.
    crews: Vec<CrewView>,
    open: Vec<ChangeView>,
    builders: Vec<BotView>,
}

pub async fn form(browser: Browser) -> Answer {
    let (mut crews, mut open, mut builders) = (browser.crews().await?, Vec::new(), Vec::new());
    crews.retain(|crew| crew.target.is_some());
    if let [only] = &crews[..] {
        open = browser.open_changes(Some(only.name.clone())).await?;
        builders = browser.ask(request::Bots { crew: Some(only.name.clone()) }).await?;
        builders.retain(|bot| bot.engine != Engine::External);
    }
    browser.page(Section::Board.titled("New change"), Form { crews, open, builders }).await
}

pub async fn add(browser: Browser, form: Multipart) -> Answer<Done> {
    let uploads = tempfile::tempdir_in(browser.api.context.home.private()).map_err(Error::from)?;
    let (changes, terms, mut remarks) = read(form, uploads.path()).await?;
    let added = browser.ask(request::AddChanges { crew: browser.crew.clone(), changes, terms }).await?;
    remarks.extend(added.remarks);
    done_then(format!("Added {}. {}", count(added.changes.len(), "change"), remarks.join(" ")), "/".into())
}

/// Also returns what the owner should know about their list.
async fn read(mut form: Multipart, uploads: &Path) -> Result<(Vec<NewChange>, ChangeTerms, Vec<String>)> {
    let (mut text, mut is_list, mut after, mut terms) = (String::new(), false, Vec::new(), ChangeTerms::default());
    while let Some(mut field) = form.next_field().await? {
        if field.file_name().is_some() {
            if terms.attachments.len() == limits::ATTACHMENTS {
                refuse!(Limit, "A change has at most {} attachments.", limits::ATTACHMENTS);
            }
            terms.attachments.extend(save(field, &uploads.join(terms.attachments.len().to_string())).await?);
            continue;
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = field.chunk().await? {
            bytes.extend(chunk);
            if bytes.len() > limits::REQUEST_BYTES {
                refuse!(
                    Limit,
                    "The text is over {} MiB; nothing was added. Attach it instead.",
                    limits::REQUEST_BYTES >> 20
                );
            }
        }
        // A browser sends a form's line breaks as CRLF.
        let value = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        match field.name().unwrap_or_default() {
            _ if value.trim().is_empty() => {}
            "text" => text = value,
            "list" => is_list = true,
            "after" => after.push(value),
            "builder" => terms.builder = Some(value),
            "priority" => {
                terms.priority =
                    value.trim().parse().map_err(|_| refusal!("The priority is a whole number, such as 1."))?;
            }
            other => refuse!("The form has no field {}.", quoted(other)),
        }
    }
    let (mut changes, mut remarks) = (vec![NewChange { text, ..NewChange::default() }], Vec::new());
    if is_list {
        let list = backlog::parse(&changes[0].text).map_err(|why| refusal!("{why}"))?;
        remarks.extend((list.done > 0).then(|| format!("Passed over {}.", count(list.done, "ticked item"))));
        // The form is the only copy.
        if let Some(line) = list.unused.first() {
            refuse!(
                "{} belongs to no item, so nothing was added. Move it above one, or take it out.",
                quoted(&preview(line, 80))
            );
        }
        changes = list.changes;
    }
    changes.iter_mut().for_each(|change| change.after.extend(after.clone()));
    Ok((changes, terms, remarks))
}

/// Each file has a folder of its own, since two may have one name. None if the owner chose no file.
async fn save(mut field: Field<'_>, folder: &Path) -> Result<Option<PathBuf>> {
    let Some(name) = field.file_name().and_then(|name| Path::new(name).file_name()).map(PathBuf::from) else {
        return Ok(None);
    };
    tokio::fs::create_dir(folder).await?;
    let (path, mut bytes) = (folder.join(&name), 0);
    let cannot = |error| refusal!("{} cannot be attached: {error}.", name.display());
    let mut file = tokio::fs::File::create(&path).await.map_err(cannot)?;
    while let Some(chunk) = field.chunk().await? {
        bytes += chunk.len() as u64;
        if bytes > limits::ATTACHMENT_BYTES {
            refuse!(
                Limit,
                "{} is over the limit of {} MiB for an attachment.",
                name.display(),
                limits::ATTACHMENT_BYTES >> 20
            );
        }
        file.write_all(&chunk).await.map_err(cannot)?;
    }
    file.flush().await.map_err(cannot).map(|()| Some(path))
}

impl From<MultipartError> for Error {
    fn from(error: MultipartError) -> Self {
        refusal!("The form did not arrive whole, so nothing was added: {}.", error.body_text())
    }
}
