//! Approved specs: their list, a search, one document and its history. No text here comes from a proposal.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::{Path, Query};
use crewline_shared::protocol::{ProposalStatus, ProposalView, SpecEntry, SpecHits, SpecText, SpecVersion, request};
use serde::Deserialize;

use crate::api::web::browser::{Browser, Section};
use crate::api::web::html::{self, markdown};
use crate::api::web::replies::Answer;

/// With more documents than this, those in folders are listed by their folder.
const LISTED_FLAT: usize = 50;
const LISTED: usize = 1000;

#[derive(Deserialize)]
pub struct ListQuery {
    #[serde(default)]
    q: String,
    /// With a slash at its end.
    #[serde(default)]
    folder: String,
}

#[derive(Default)]
struct Shelf {
    crew: String,
    /// Each with the number of its documents.
    folders: BTreeMap<String, usize>,
    documents: Vec<SpecEntry>,
    left_out: usize,
    hits: Option<SpecHits>,
}

#[derive(Template)]
#[template(path = "specs.html")]
struct List {
    query: ListQuery,
    shelves: Vec<Shelf>,
    proposals: Vec<ProposalView>,
}

pub async fn list(browser: Browser, Query(query): Query<ListQuery>) -> Answer {
    let mut shelves = Vec::new();
    for crew in browser.crews().await?.into_iter().filter(|crew| crew.specs) {
        let (mut shelf, crew) = (Shelf { crew: crew.name.clone(), ..Shelf::default() }, Some(crew.name));
        if query.q.trim().is_empty() {
            shelf.fill(browser.ask(request::SpecList { crew, rev: None }).await?.documents, &query.folder);
        } else {
            shelf.hits = Some(browser.ask(request::SpecSearch { crew, query: query.q.clone(), paths: None }).await?);
        }
        shelves.push(shelf);
    }
    let proposals = browser.ask(request::SpecProposals { crew: browser.crew.clone(), all: false }).await?;
    browser.page(Section::Specs.titled("Specs"), List { query, shelves, proposals }).await
}

impl Shelf {
    fn fill(&mut self, mut documents: Vec<SpecEntry>, folder: &str) {
        documents.retain(|document| document.path.starts_with(folder));
        let is_flat = documents.len() <= LISTED_FLAT;
        for document in documents {
            match document.path[folder.len()..].split_once('/').filter(|_| !is_flat) {
                Some((inner, _)) => *self.folders.entry(format!("{folder}{inner}/")).or_default() += 1,
                None if self.documents.len() < LISTED => self.documents.push(document),
                None => self.left_out += 1,
            }
        }
    }
}

#[derive(Deserialize)]
pub struct DocumentQuery {
    rev: Option<String>,
    #[serde(default)]
    history: bool,
}

#[derive(Template)]
#[template(path = "spec.html")]
struct Document {
    crew: String,
    text: SpecText,
    /// It was asked for as it stood in one approved commit.
    is_pinned: bool,
    proposals: Vec<ProposalView>,
}

impl Document {
    fn query(&self) -> String {
        if self.is_pinned { format!("?rev={}", self.text.commit) } else { String::new() }
    }

    fn related(&self) -> [(&str, &[String]); 2] {
        [("Linked from", &self.text.entry.backlinks), ("Links to", &self.text.entry.links)]
    }

    fn blocks(&self) -> Vec<markdown::Block> {
        let spec = markdown::Spec { crew: &self.crew, path: &self.text.entry.path, query: &self.query() };
        markdown::blocks(&self.text.content, Some(spec))
    }
}

#[derive(Template)]
#[template(path = "spec_history.html")]
struct History {
    crew: String,
    path: String,
    versions: Vec<SpecVersion>,
}

pub async fn document(
    browser: Browser,
    Path((crew, path)): Path<(String, String)>,
    Query(query): Query<DocumentQuery>,
) -> Answer {
    let (named, about) = (|| Some(crew.clone()), Section::Specs.titled(&path));
    if query.history {
        let versions = browser.ask(request::SpecHistory { crew: named(), path: path.clone() }).await?;
        return browser.page(about, History { crew, path, versions }).await;
    }
    let is_pinned = query.rev.is_some();
    let text = browser.ask(request::SpecRead { crew: named(), path, rev: query.rev }).await?;
    let mut proposals = browser.ask(request::SpecProposals { crew: named(), all: false }).await?;
    proposals.retain(|proposal| proposal.path == text.entry.path);
    browser.page(about, Document { crew, text, is_pinned, proposals }).await
}
