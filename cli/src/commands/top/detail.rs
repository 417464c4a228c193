//! One item in full, a page at a time.

use crewline_shared::protocol::{ChangeDetail, ChangeDiff, ProposalDiff};
use ratatui::style::Style;
use ratatui::text::Span;

use super::rows::Item;
use crate::output::Screen;
use crate::{commands, render, text};

#[derive(Default)]
pub struct Detail {
    pub first_line: usize,
    /// How many lines the screen last had room for.
    pub page: usize,
    /// The last line has been on screen. No key skips a page, so every other has too.
    pub read: bool,
    /// For a proposal or a change, once the broker has sent it.
    pub review: Option<Box<Review>>,
}

pub enum Review {
    Proposal(ProposalDiff),
    /// One that has no commit yet has no diff.
    Change(Box<ChangeDetail>, Option<ChangeDiff>),
}

impl Review {
    /// The commit whose diff it shows.
    pub fn commit(&self) -> Option<String> {
        match self {
            Self::Proposal(diff) => Some(diff.proposal.commit.clone()),
            Self::Change(_, diff) => diff.as_ref().map(|diff| diff.commit.clone()),
        }
    }

    fn draw(&self) -> Screen {
        match self {
            Self::Proposal(diff) => commands::spec::show_diff(diff),
            Self::Change(detail, diff) => diff
                .iter()
                .fold(commands::change::show::detail(detail), |screen, diff| screen.line("").body(diff.diff.text())),
        }
    }
}

/// The same text that `inbox`, `bot show`, `spec diff` and `change show` print.
pub fn lines(item: Item, review: Option<&Review>, width: usize) -> Vec<String> {
    const MARGIN: &str = "  │ ";
    let screen = match item {
        _ if let Some(review) = review => review.draw(),
        Item::Waiting(line) | Item::Mail(line) => render::message(Screen::default(), line),
        Item::Change(change) => Screen::default().line(commands::change::show::headline(change)),
        Item::Bot(bot) => commands::bot::show::draw(bot),
        Item::Task(task) => Screen::default().line(render::headline(task)).body(&task.body),
    };
    let wrap = |line: &str| match line.strip_prefix(MARGIN) {
        // Each part keeps the margin, so that no part of a body can pass for a line of ours.
        Some(body) => wrapped(body, width.saturating_sub(4)).iter().map(|part| format!("{MARGIN}{part}")).collect(),
        None => worded(line, width),
    };
    screen.plain().lines().flat_map(wrap).collect()
}

/// Breaks a line after a space where it can, and indents what follows.
pub fn worded(line: &str, width: usize) -> Vec<String> {
    const INDENT: &str = "  ";
    let mut lines = vec![String::new()];
    for word in line.split_inclusive(' ').flat_map(|word| wrapped(word, width.saturating_sub(INDENT.len()))) {
        match lines.last_mut() {
            Some(last) if Span::raw(&*last).width() + Span::raw(word.trim_end()).width() <= width => *last += &word,
            _ => lines.push(format!("{INDENT}{word}")),
        }
    }
    lines
}

/// Breaks a line wherever it is full and drops nothing, not even a space: it may be a command.
pub fn wrapped(line: &str, width: usize) -> Vec<String> {
    let line = Span::raw(text::visible(line).replace('\t', "    "));
    let (mut parts, mut part, mut used) = (Vec::new(), String::new(), 0);
    for grapheme in line.styled_graphemes(Style::new()) {
        let pieces = match Span::raw(grapheme.symbol).width() {
            0 => grapheme.symbol.escape_unicode().map(String::from).collect(),
            _ => vec![grapheme.symbol.to_owned()],
        };
        for piece in pieces {
            let columns = Span::raw(&piece).width();
            if used + columns > width && used > 0 {
                parts.push(std::mem::take(&mut part));
                used = 0;
            }
            part += &piece;
            used += columns;
        }
    }
    parts.push(part);
    parts
}
