use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use crewline_shared::backlog;
use crewline_shared::protocol::{ChangeTerms, ChangeView, NewChange, request};
use crewline_shared::text::count;

use super::show;
use crate::context::Context;
use crate::{input, output};

/// Ask for a change, or for each of a list
///
/// In a list, an item that ends in `(after 2)` comes after the second. Ticked items are passed over, and nested ones are
/// part of the item above.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  crewline change add 'Add a --version flag'
  crewline change add 'Match this design' --attach mock.png --after chg_7k2m
  crewline change add --from backlog.md")]
pub struct Args {
    /// What to do; - reads it from stdin
    #[arg(required_unless_present = "from", conflicts_with = "from", allow_hyphen_values = true)]
    text: Option<String>,
    /// A Markdown list, one change an item; - reads it from stdin
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Build it on this change, and land it after that; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after: Vec<String>,
    /// A higher number starts sooner
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// A file or an image for the builder and the reviewer; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Another bot than the crew's builder
    #[arg(long, value_name = "@BOT")]
    to: Option<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut changes = match (&self.from, self.text) {
            (Some(file), _) => {
                let list = backlog::parse(&input::file(file)?).with_context(|| file.display().to_string())?;
                if list.done > 0 {
                    output::remark(&format!("Passed over {}.", count(list.done, "ticked item")));
                }
                for line in &list.unused {
                    let line = crate::text::within(&crate::text::one_line(line), 80);
                    output::remark(&format!("No list item follows this, so no change has it: {line}"));
                }
                list.changes
            }
            (None, text) => vec![NewChange { text: input::text(text.unwrap_or_default())?, ..NewChange::default() }],
        };
        changes.iter_mut().for_each(|change| change.after.extend(self.after.clone()));
        let attachments = self.attach.iter().map(|file| input::absolute(file)).collect::<Result<_>>()?;
        let terms = ChangeTerms { priority: self.priority, builder: self.to, attachments, paths: Vec::new() };
        let added = add(context, changes, terms).await?;
        match self.from {
            Some(_) => context.options.show_list(&added, "Nothing was left to add.", show::table),
            None => super::show_changes(context, &added),
        }
    }
}

async fn add(context: &Context, changes: Vec<NewChange>, terms: ChangeTerms) -> Result<Vec<ChangeView>> {
    let added = context.client.owner(request::AddChanges { crew: context.crew(), changes, terms }).await?;
    added.remarks.iter().for_each(|remark| output::remark(remark));
    Ok(added.changes)
}

pub async fn publish_specs(context: &Context, dir: &str, mut names: Vec<String>) -> Result<()> {
    let (client, crew, export) = (&context.client, context.crew(), tempfile::tempdir()?);
    let commit = client.owner(request::SpecExport { crew: crew.clone(), dir: export.path().into() }).await?.commit;
    let list = client.owner(request::SpecList { crew, rev: commit }).await?;
    let all: Vec<String> = list.documents.into_iter().map(|document| document.path).collect();
    ensure!(!all.is_empty(), "No spec is approved yet.");
    if let Some(unknown) = names.iter().find(|name| !all.contains(name)) {
        anyhow::bail!("There is no spec {unknown:?}. `crewline spec list` shows what there is.");
    }
    if names.is_empty() {
        names = all;
    }
    let folder: String = dir.split_terminator('/').filter(|&part| part != ".").map(|part| format!("{part}/")).collect();
    let what = if let [only] = &names[..] { format!("spec {only}") } else { "specs".into() };
    let terms = ChangeTerms {
        attachments: names.iter().map(|name| export.path().join(name)).collect(),
        paths: names.iter().map(|name| format!("{folder}{name}")).collect(),
        ..ChangeTerms::default()
    };
    let change = NewChange { text: format!("Publish the approved {what}"), ..NewChange::default() };
    super::show_changes(context, &add(context, vec![change], terms).await?)
}
