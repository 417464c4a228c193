//! What every command that talks to the broker is given.

use anyhow::Result;
use crewline_broker::rules_api;
use crewline_shared::client::{Client, Endpoint, Identity};
use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{BotRef, BotView, ChangeView, CrewView, Failure, LogLine, Page, TaskView, request};
use serde::Serialize;

use crate::output::{self, Screen};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The crew to work in, where there are several
    #[arg(long, global = true)]
    pub crew: Option<String>,
}

impl Options {
    /// Prints a result as JSON, or as `for_people` draws it.
    pub fn show<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> Screen) -> Result<()> {
        if self.json { output::json(value) } else { for_people(value).print() }
    }

    /// Like `show`, but tells people on stderr when the list is empty.
    pub fn show_list<T: Serialize>(&self, list: &[T], none: &str, draw: impl FnOnce(&[T]) -> Screen) -> Result<()> {
        if list.is_empty() && !self.json {
            output::remark(none);
            return Ok(());
        }
        self.show(&list, |list| draw(list))
    }
}

pub struct Context {
    pub client: Client,
    pub options: Options,
}

impl Context {
    pub fn from_env(options: Options) -> Result<Self> {
        Ok(Self { client: Client::new(Endpoint::from_env()?, Identity::from_env()), options })
    }

    /// The same, with a client that leaves a stopped broker stopped.
    pub fn starting_no_broker(&self) -> Self {
        let endpoint = self.client.endpoint();
        let endpoint = Endpoint { given_socket: Some(endpoint.socket()), ..endpoint.clone() };
        Self { client: Client::new(endpoint, Identity::from_env()), options: self.options.clone() }
    }

    pub fn crew(&self) -> Option<String> {
        self.options.crew.clone()
    }

    pub fn bot(&self, handle: String) -> BotRef {
        BotRef { handle, crew: self.crew() }
    }

    pub async fn find_bot(&self, handle: String) -> Result<BotView> {
        Ok(self.client.owner(request::Bot(self.bot(handle))).await?)
    }

    /// Every crew, or the one that `--crew` names.
    pub async fn crews(&self) -> Result<Vec<CrewView>, Failure> {
        let mut crews = self.client.owner(request::Crews).await?;
        crews.retain(|crew| self.crew().is_none_or(|name| rules_api::handle(&name) == rules_api::handle(&crew.name)));
        Ok(crews)
    }

    pub async fn tasks(&self, all: bool) -> Result<Vec<TaskView>, Failure> {
        every_page(|after| self.client.member(request::Tasks { crew: self.crew(), all, after })).await
    }

    pub async fn changes(&self, all: bool) -> Result<Vec<ChangeView>, Failure> {
        every_page(|after| self.client.owner(request::Changes { crew: self.crew(), all, after })).await
    }

    pub async fn inbox(&self) -> Result<Vec<LogLine>, Failure> {
        self.inbox_of(self.crew()).await
    }

    pub async fn inbox_of(&self, crew: Option<String>) -> Result<Vec<LogLine>, Failure> {
        every_page(|after| self.client.owner(request::Inbox { crew: crew.clone(), after })).await
    }
}

async fn every_page<T, F>(fetch: impl Fn(Option<MessageId>) -> F) -> Result<Vec<T>, Failure>
where
    F: Future<Output = Result<Page<T>, Failure>>,
{
    let (mut items, mut after) = (Vec::new(), None);
    loop {
        let page = fetch(after).await?;
        items.extend(page.items);
        if !page.more {
            return Ok(items);
        }
        after = Some(page.next);
    }
}
