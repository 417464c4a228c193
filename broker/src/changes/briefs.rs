//! The texts of a change's tasks. Each stands by itself, since a program has no conversation and a model may lose its own.

use std::path::PathBuf;

use crewline_shared::home::Home;
use crewline_shared::ids::ThreadId;
use crewline_shared::protocol::{FileChange, ReviewView};
use crewline_shared::text::short_commit;

use super::Change;
use super::record::backlog_of;
use super::rules::Fault;
use super::sql::{self, Text};
use crate::db::Tx;
use crate::error::Result;
use crate::text::block_quote;
use crate::{crews, review};

/// A longer diff is left for the reviewer to read in parts.
const DIFF_BYTES: usize = 60_000;
const FILES_LISTED: usize = 200;
/// With the request, these keep a task within what one batch of mail can hold.
const DETAILS_BYTES: usize = 30_000;
const COMMENTS_BYTES: usize = 100_000;

/// What has happened to the builder's workspace.
pub struct News {
    pub conflicts: Vec<String>,
    pub setup_problem: Option<String>,
    pub new_folder: Option<PathBuf>,
}

pub struct Material {
    pub files: Vec<FileChange>,
    pub diff: Option<Vec<u8>>,
    /// The last review, and what has changed since.
    pub last: Option<(ReviewView, Vec<u8>)>,
}

fn quote(text: &str) -> String {
    block_quote(&text[..text.floor_char_boundary(DETAILS_BYTES)])
}

fn request(tx: &Tx, home: &Home, change: &Change) -> Result<String> {
    let mut text = sql::text(tx, change.id, Text::Request)?.unwrap_or_default();
    if !change.attachments.is_empty() && change.paths.is_empty() {
        let folder = home.attachments(change.id);
        let folder = folder.canonicalize().unwrap_or(folder);
        text += "\n\nAttached files:";
        text.extend(change.attachments.iter().map(|name| format!("\n{}", folder.join(name).display())));
    }
    Ok(text)
}

/// The first is the request alone.
pub fn for_builder(tx: &Tx, home: &Home, change: &Change, news: &News) -> Result<String> {
    let (target, setup) = (backlog_of(tx, change.crew)?.settings.target, crews::setup(tx, change.crew)?);
    let (check, details) =
        (setup.check().unwrap_or_default(), quote(&sql::text(tx, change.id, Text::Fault)?.unwrap_or_default()));
    let mut parts = Vec::new();
    parts.extend(change.progress.fault.and_then(|fault| {
        Some(match fault {
            Fault::CheckFailed => format!("The check fails on your change. Mend that. `{check}`:\n{details}"),
            Fault::FailsOnTarget => format!(
                "Your change passes alone, and fails with what has reached {target} since, which your folder now has. \
                 Make them work together. `{check}`:\n{details}"
            ),
            Fault::ConflictMarks => {
                format!("These files have conflict marks. Settle each, and take the marks out:\n{details}")
            }
            Fault::NestedRepository => format!(
                "Edits in a submodule or a nested repository cannot be committed. Do without them in:\n{details}"
            ),
            Fault::ReviewerObjects => format!("The reviewer asks for a revision:\n{details}"),
            Fault::Unfinished => format!("The last attempt did not finish. Go on with it. It ended so:\n{details}"),
            Fault::Conflict if news.conflicts.is_empty() => {
                format!("Your folder now has the latest {target}. See that your change still fits.")
            }
            Fault::Conflict => return None,
        })
    }));
    if !news.conflicts.is_empty() {
        parts.push(format!(
            "Your folder now has the latest {target}, which conflicts with your change. Settle each conflict in the \
             files, so that both intents are kept. Between the marks, {target} comes first. A binary or deleted file \
             has no marks: your side is in HEAD^1, and {target}'s in HEAD^2.\n{}",
            quote(&news.conflicts.join("\n"))
        ));
    }
    parts.extend(
        news.setup_problem
            .iter()
            .map(|problem| format!("The set-up command fails in your folder:\n{}", quote(problem))),
    );
    let heard = (!change.comments.open.is_empty()).then(|| comments(tx, &change.comments.open)).transpose()?;
    let request = request(tx, home, change)?;
    if change.work().is_none() && parts.is_empty() {
        return Ok([request].into_iter().chain(heard).collect::<Vec<_>>().join("\n\n"));
    }
    parts.extend(heard);
    parts.extend(
        news.new_folder
            .iter()
            .map(|folder| format!("Your folder is now {}. Use no path of the old one.", folder.display())),
    );
    parts.extend(
        change
            .work()
            .map(|_| "Your work so far is committed. Its message stays, unless you `git commit --amend` it.".into()),
    );
    parts.push(format!("The request was:\n{request}"));
    Ok(parts.join("\n\n"))
}

pub fn comments(tx: &Tx, threads: &[ThreadId]) -> Result<String> {
    let mut text = String::from("The owner comments on this change:");
    for thread in threads.iter().filter_map(|&id| review::thread(tx, id).transpose()) {
        let thread = thread?;
        text += "\n";
        text.extend(place_of(&thread).map(|place| format!("\n{place}")));
        text.extend(review::comments(tx, thread.id)?.iter().map(|comment| format!("\n{}", comment.body)));
    }
    Ok(text)
}

/// The file and the lines that a comment is about.
pub fn place_of(thread: &review::Thread) -> Option<String> {
    let (path, commit) = (thread.path.as_ref()?, short_commit(&thread.revision));
    Some(match &thread.quote {
        Some(quote) => format!("On {path}, line {} at {commit}:\n{}", thread.lines().start + 1, block_quote(quote)),
        None => format!("On {path}:"),
    })
}

/// Whether one more comment of this size still reaches the builder along with the rest.
pub fn has_room_for(tx: &Tx, change: &Change, bytes: usize) -> Result<bool> {
    Ok(comments(tx, &change.comments.open)?.len() + bytes <= COMMENTS_BYTES)
}

pub fn for_reviewer(
    tx: &Tx,
    home: &Home,
    change: &Change,
    Material { files, diff, last }: &Material,
) -> Result<String> {
    let (target, setup) = (backlog_of(tx, change.crew)?.settings.target, crews::setup(tx, change.crew)?);
    let mut parts = vec![format!("Review the change {}. The request was:\n{}", change.id, request(tx, home, change)?)];
    let threads: Vec<_> = review::threads(tx, change.id.0)?.iter().map(|thread| thread.id).collect();
    if !threads.is_empty() {
        parts.push(crate::text::tail(&comments(tx, &threads)?, COMMENTS_BYTES).into());
    }
    let commit = change.work().map_or("", |work| short_commit(&work.commit));
    parts.push(format!("The check `{}` has passed on {commit}.", setup.check().unwrap_or_default()));
    parts.extend(
        sql::text(tx, change.id, Text::Message)?.map(|message| format!("Its commit message:\n{}", quote(&message))),
    );
    let shown = |diff: &[u8]| (diff.len() <= DIFF_BYTES).then(|| String::from_utf8_lossy(diff).into_owned());
    if let Some((review, since)) = last {
        parts.push(format!("The last review said {}:\n{}", review.verdict, quote(&review.text)));
        let whole = diff.as_ref() == Some(since);
        parts.extend(shown(since).filter(|_| !whole).map(|since| match since.is_empty() {
            true => "No file has changed since.".into(),
            false => format!("What has changed since:\n{since}"),
        }));
    }
    parts.push(match diff.as_deref().and_then(shown) {
        Some(diff) => format!("The whole diff:\n{diff}"),
        None => {
            let lines = |count: Option<u64>| count.map_or("binary".into(), |count| count.to_string());
            let listed = files.iter().take(FILES_LISTED);
            let listed: String = listed
                .map(|file| format!("{}: +{} -{}\n", file.path, lines(file.added), lines(file.removed)))
                .collect();
            format!(
                "The diff is too long for this text. Read it with `git diff {target} -- PATH`. Of its {} files:\n{}",
                files.len(),
                quote(&listed)
            )
        }
    });
    Ok(parts.join("\n\n"))
}
