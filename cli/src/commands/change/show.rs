//! Changes as people read them.

use crewline_shared::protocol::{ChangeComment, ChangeDetail, ChangeState, ChangeView, CheckView, FileChange};
use crewline_shared::text::{count, short_commit};

use crate::output::Screen;
use crate::{render, text};

const FILES_SHOWN: usize = 50;

pub fn state(change: &ChangeView) -> String {
    if change.state == ChangeState::NeedsOwner { "needs you".into() } else { change.state.to_string() }
}

pub fn headline(change: &ChangeView) -> String {
    let reason = change.reason.as_ref().map_or(String::new(), |reason| format!(" · {}", text::one_line(reason)));
    format!("{} {} · {}{reason}", change.id, state(change), change.title)
}

/// What the owner can do about one that waits for them.
pub fn next_steps(change: &ChangeView) -> Option<String> {
    let id = change.id;
    match change.state {
        ChangeState::NeedsOwner => {
            Some(format!("To read it: crewline change diff {id}. Then: approve, comment or drop."))
        }
        ChangeState::Stuck => Some(format!("To see why: crewline change log {id}. Then: comment, retry or drop.")),
        ChangeState::Dropped if change.commit.is_some() => {
            Some(format!("Its work is on the branch {}.", change.branch))
        }
        _ => None,
    }
}

pub fn table(changes: &[ChangeView]) -> Screen {
    let title = |change: &ChangeView| {
        let after: Vec<_> =
            change.after.iter().filter(|_| !change.state.is_settled()).map(ToString::to_string).collect();
        if after.is_empty() { change.title.clone() } else { format!("{} (after {})", change.title, after.join(", ")) }
    };
    let rows = changes
        .iter()
        .map(|change| [change.id.to_string(), state(change), text::dollars(change.cost_usd), title(change)]);
    let screen = Screen::default().narrow_table(["CHANGE", "STATE", "COST", "TITLE"], rows);
    // The first in line speaks for those behind it.
    let first = changes.iter().find(|change| change.state == ChangeState::Waiting).map(|change| change.id);
    let held = changes
        .iter()
        .filter(|change| change.waits_for_owner || change.state != ChangeState::Waiting || Some(change.id) == first);
    let reasons = held.filter_map(|change| {
        Some(format!("{}: {}", change.id, text::within(&text::one_line(change.reason.as_ref()?), 300)))
    });
    reasons.fold(screen, Screen::hint)
}

pub fn detail(detail: &ChangeDetail) -> Screen {
    let ChangeDetail {
        change,
        request,
        attachments,
        message,
        result,
        files,
        checks,
        reviews,
        comments,
        approved_by,
        ..
    } = detail;
    let ids: Vec<_> = change.after.iter().map(ToString::to_string).collect();
    let commit = |commit: &String| format!("{}, revision {}", short_commit(commit), change.revision);
    let approvers = if approved_by.is_empty() { "nobody".into() } else { text::handles(approved_by) };
    let fields = [
        ("Crew", change.crew.clone()),
        ("Asked", format!("{}, by @{} of @{}", render::local_time(change.created), change.from, change.builder)),
        ("After", ids.join(", ")),
        ("Priority", if change.priority == 0 { String::new() } else { change.priority.to_string() }),
        (
            "Branch",
            change
                .commit
                .as_ref()
                .filter(|_| change.merged_commit.is_none())
                .map_or(String::new(), |_| change.branch.clone()),
        ),
        ("Commit", change.commit.as_ref().map(commit).unwrap_or_default()),
        ("Approved by", change.commit.as_ref().map(|_| approvers).unwrap_or_default()),
        ("Merged as", change.merged_commit.as_deref().map_or("", short_commit).into()),
        ("Repairs", change.rounds.to_string()),
        ("Cost", text::dollars(change.cost_usd)),
    ];
    let section =
        |screen: Screen, title: &str, is_empty: bool| if is_empty { screen } else { screen.line("").heading(title) };
    let mut screen =
        section(Screen::default().heading(headline(change)).fields(fields), "Request", false).body(request);
    screen = attachments.iter().fold(screen, |screen, file| screen.line(format!("  Attached: {}", file.display())));
    screen =
        message.iter().fold(section(screen, "Commit message", message.is_none()), |screen, text| screen.body(text));
    if let Some(result) =
        result.as_ref().filter(|result| message.as_ref().is_none_or(|message| !message.contains(result.trim())))
    {
        screen = section(screen, "Its builder's last words", false).body(result);
    }
    screen = files.iter().take(FILES_SHOWN).map(file).fold(section(screen, "Files", files.is_empty()), Screen::line);
    if files.len() > FILES_SHOWN {
        screen = screen.line(format!("  and {}", count(files.len() - FILES_SHOWN, "other")));
    }
    screen = checks.iter().map(check).fold(section(screen, "Checks", checks.is_empty()), Screen::line);
    screen = reviews.iter().fold(section(screen, "Reviews", reviews.is_empty()), |screen, review| {
        screen
            .line(format!("  @{} on {}: {}", review.by, short_commit(&review.commit), review.verdict))
            .body(&review.text)
    });
    screen = comments.iter().fold(section(screen, "Your comments", comments.is_empty()), comment);
    next_steps(change).into_iter().fold(screen, |screen, steps| screen.line("").hint(steps))
}

fn file(FileChange { path, added, removed }: &FileChange) -> String {
    let size = added.zip(*removed).map_or("binary".into(), |(added, removed)| format!("+{added} -{removed}"));
    format!("  {} {size}", text::one_line(path))
}

fn check(check: &CheckView) -> String {
    let (time, outcome) = (render::short_time(check.time), text::one_line(&check.outcome));
    let flaky = if check.flaky { " It is flaky." } else { "" };
    format!(
        "  {time} on {}, in {:.1} s: `{}` {outcome}{flaky}",
        short_commit(&check.commit),
        check.seconds,
        text::one_line(&check.command)
    )
}

fn comment(screen: Screen, comment: &ChangeComment) -> Screen {
    let mut place = vec![render::short_time(comment.time)];
    place.extend(comment.file.as_deref().map(text::one_line));
    place.extend(comment.line.map(|line| format!("line {line}")));
    place.extend(comment.commit.as_deref().map(|commit| format!("at {}", short_commit(commit))));
    place.extend(comment.anchor.map(|anchor| anchor.to_string()));
    let quote = comment.quote.iter().flat_map(|quote| quote.lines()).map(|line| format!("> {line}\n"));
    screen.line(format!("  {}", place.join(" · "))).body(&(quote.collect::<String>() + &comment.text))
}
