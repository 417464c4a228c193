//! The arguments of the five spec tools.

use crewline_shared::ids::{ProposalId, ThreadId};
use crewline_shared::mcp::Tool;

use crate::error::{Error, Result, refuse};
use crate::rules::arguments::Given;
use crate::rules::text::quoted;

#[derive(Debug, PartialEq)]
pub enum SpecAction {
    List { after: Option<String> },
    Read { path: String, rev: Option<String>, offset: usize },
    Search { query: String, paths: Option<Vec<String>> },
    Propose(Draft),
    Comment { proposal: ProposalId, reply: Option<(ThreadId, String)> },
}

#[derive(Debug, PartialEq)]
pub struct Draft {
    pub path: String,
    pub content: String,
    pub summary: String,
    pub revises: Option<ProposalId>,
    /// The approved commit that the text was made from.
    pub base: Option<String>,
}

impl SpecAction {
    pub fn changes_anything(&self) -> bool {
        matches!(self, Self::Propose(_) | Self::Comment { reply: Some(_), .. })
    }
}

pub fn read(mut given: Given) -> Result<SpecAction> {
    let proposal = |id: String| id.parse().map_err(|_| no_such_proposal(&id));
    Ok(match given.tool {
        Tool::SpecRead => SpecAction::Read {
            path: given.text("path")?,
            rev: given.optional("rev"),
            offset: given.number("offset", 0, u32::MAX)?.map_or(0, |offset| offset as usize),
        },
        Tool::SpecSearch => SpecAction::Search { query: given.text("query")?, paths: given.list("paths") },
        Tool::SpecPropose => SpecAction::Propose(Draft {
            path: given.text("path")?,
            content: given.text("content")?,
            summary: given.text("summary")?,
            base: given.optional("base"),
            revises: given.optional("proposal").map(proposal).transpose()?,
        }),
        Tool::SpecComment => {
            let proposal = proposal(given.text("proposal")?)?;
            let reply = match (given.optional("thread"), given.optional("body")) {
                (Some(thread), Some(body)) => {
                    Some((thread.parse().map_err(|_| no_such_thread(proposal, &thread))?, body))
                }
                (None, Some(_)) => refuse!("A reply needs a thread; nothing was sent. Only the owner can open one."),
                (_, None) => None,
            };
            SpecAction::Comment { proposal, reply }
        }
        _ => SpecAction::List { after: given.optional("after") },
    })
}

pub fn no_such_proposal(id: &str) -> Error {
    Error::Refused(format!(
        "There is no proposal {}. Use the id that came with it, which starts with prp_.",
        quoted(id)
    ))
}

pub fn no_such_thread(proposal: ProposalId, thread: &str) -> Error {
    Error::Refused(format!("{proposal} has no thread {}. List its threads, and use one of their ids.", quoted(thread)))
}
