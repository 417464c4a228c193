//! Draws the screen.

use std::time::Duration;

use crewline_shared::protocol::CrewView;
use crewline_shared::time::Time;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span, Text};

use super::app::App;
use super::detail::{self, worded, wrapped};
use super::rows::{self, Section};
use crate::{render, text};

/// Below this, too little of a request would show to call it read.
const SMALLEST: (u16, u16) = (40, 12);
const REMARK_LINES: usize = 3;

/// Returns how soon the passing of time alone will change what is on screen.
pub fn draw(frame: &mut Frame, app: &mut App, now: Time) -> Option<Duration> {
    let area = frame.area();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        frame.render_widget(format!("top needs {}x{}", SMALLEST.0, SMALLEST.1), area);
        return None;
    }
    let remark = remark(app, area.width.into());
    let heights =
        [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(remark.len() as u16), Constraint::Length(1)];
    let [top, body, notes, bottom] = Layout::vertical(heights).areas(area);
    frame.render_widget(header(app, area.width.into()), top);
    let deadlines =
        if app.detail.is_some() { draw_detail(frame, app, body) } else { draw_lists(frame, app, body, now) };
    frame.render_widget(Text::from(remark), notes);
    draw_last_line(frame, app, bottom);
    if !app.colour {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
    deadlines.into_iter().map(|deadline| next_change(deadline, now)).min()
}

/// A countdown is shown in seconds within a minute of its end, and otherwise in rounded minutes.
fn next_change(deadline: Time, now: Time) -> Duration {
    let left = deadline.0.saturating_sub(now.0);
    let unit = if left.abs() < 90_000 { 1000 } else { 60_000 };
    let rounding = if unit == 1000 { 500 } else { 30_000 + 500 * left.signum() };
    Duration::from_millis((left + rounding).rem_euclid(unit).unsigned_abs() + 1)
}

fn header(app: &App, width: usize) -> Line<'static> {
    let crews = &app.snapshot.crews;
    let crew = |crew: &CrewView| {
        format!("{}: {}{}", text::one_line(&crew.name), render::spend(crew), if crew.paused { ", paused" } else { "" })
    };
    let mut spend = crews.iter().map(crew).collect::<Vec<_>>().join(" · ");
    if crews.len() > 1 && Span::raw(&spend).width() + "crewline  ".len() > width {
        spend = format!(
            "{} crews: {} today",
            crews.len(),
            text::dollars(crews.iter().map(|crew| crew.spent_today_usd).sum())
        );
    }
    Line::from(vec!["crewline  ".bold(), spend.into()])
}

fn remark(app: &App, width: usize) -> Vec<Line<'static>> {
    let (words, colour) = match (&app.remark, &app.problem) {
        (Some(Err(refusal)), _) => (refusal.clone(), Color::Red),
        (_, Some(problem)) => (format!("{}, so this is out of date.", problem.trim_end_matches('.')), Color::Red),
        (Some(Ok(done)), _) => (done.clone(), Color::Green),
        (None, None) => return Vec::new(),
    };
    worded(&text::one_line(&words), width)
        .into_iter()
        .take(REMARK_LINES)
        .map(|line| line.fg(colour).bold().into())
        .collect()
}

fn rule(title: &str, note: String, width: u16) -> Line<'static> {
    let mut line = Line::from(vec![format!("{title} ").bold(), note.into()]);
    line.push_span("─".repeat(usize::from(width).saturating_sub(line.width())).dim());
    line
}

/// Returns the deadlines that it shows.
fn draw_lists(frame: &mut Frame, app: &App, area: Rect, now: Time) -> Vec<Time> {
    let sections = app.snapshot.sections();
    let (mut lines, mut deadlines) = (Vec::new(), Vec::new());
    for (section, room) in sections.iter().zip(share_out(&sections, area.height.into())) {
        let selected = section.rows.iter().position(|row| Some(row.item.key()) == app.selected);
        let first = selected.map_or(0, |place| (place + 1).saturating_sub(room));
        let shown = &section.rows[first..section.rows.len().min(first + room)];
        let part = format!("{}–{} of {} ", first + 1, first + shown.len(), section.rows.len());
        lines.push(rule(
            section.title,
            if shown.len() < section.rows.len() { part } else { String::new() },
            area.width,
        ));
        if section.rows.is_empty() {
            lines.push(format!("  {}", section.when_empty).dim().into());
        }
        let cells = shown.iter().map(|row| row.cells(app.snapshot.crews.len() > 1, &app.zone, now)).collect();
        for (place, mut line) in (first..).zip(rows::aligned(cells, usize::from(area.width) - 2)) {
            let chosen = Some(place) == selected;
            line.spans.insert(0, if chosen { "> " } else { "  " }.into());
            lines.push(if chosen { Line::from(line.to_string()).reversed() } else { line });
        }
        deadlines.extend(shown.iter().filter_map(rows::Row::deadline));
    }
    frame.render_widget(Text::from(lines), area);
    deadlines
}

/// Rows go round the sections one at a time. Mail, which is endless, gets only a few until the others have all theirs.
fn share_out(sections: &[Section], height: usize) -> Vec<usize> {
    let (mail, mut rooms) = (sections.len() - 1, vec![1; sections.len()]);
    let mut spare = height.saturating_sub(2 * sections.len());
    let mut wanted: Vec<usize> = sections.iter().map(|section| section.rows.len()).collect();
    wanted[mail] = wanted[mail].min(3);
    while let Some(next) =
        (0..=mail).filter(|&index| spare > 0 && rooms[index] < wanted[index]).min_by_key(|&index| rooms[index])
    {
        rooms[next] += 1;
        spare -= 1;
    }
    rooms[mail] += spare;
    rooms
}

fn draw_detail(frame: &mut Frame, app: &mut App, area: Rect) -> Vec<Time> {
    let review = app.detail.as_ref().and_then(|detail| detail.review.as_deref());
    let whole = review.is_some() || app.item().and_then(super::actions::fetching).is_none();
    let lines = app.item().map(|item| detail::lines(item, review, area.width.into())).unwrap_or_default();
    let deadline =
        app.item().and_then(|item| if let rows::Item::Task(task) = item { Some(task.deadline) } else { None });
    let Some(detail) = &mut app.detail else { return Vec::new() };
    detail.page = usize::from(area.height) - 1;
    detail.first_line = detail.first_line.min(lines.len().saturating_sub(detail.page));
    let end = lines.len().min(detail.first_line + detail.page);
    detail.read |= whole && end == lines.len();
    let part = format!("lines {}–{end} of {} ", detail.first_line + 1, lines.len());
    let title = rule("In full", if lines.len() > detail.page { part } else { String::new() }, area.width);
    let page = lines[detail.first_line..end].iter().map(|line| Line::raw(line.as_str()));
    frame.render_widget(Text::from_iter([title].into_iter().chain(page)), area);
    deadline.into_iter().collect()
}

fn draw_last_line(frame: &mut Frame, app: &App, area: Rect) {
    if let Some(prompt) = &app.prompt {
        let question = prompt.deed.question().unwrap_or_default().bold();
        let room = usize::from(area.width).saturating_sub(question.width() + 1);
        let typed = wrapped(&prompt.text.replace('\n', "⏎"), room).pop().unwrap_or_default();
        let line = Line::from(vec![question, typed.into()]);
        frame.set_cursor_position(((line.width() as u16).min(area.width - 1), area.y));
        return frame.render_widget(line, area);
    }
    let unread = app.detail.as_ref().is_some_and(|detail| !detail.read);
    let mut offered = app.offered();
    offered.retain(|(.., deed)| !(unread && deed.needs_reading()));
    let others: &[_] = match (&app.detail, app.item()) {
        (Some(_), _) if unread => &[("Space", "read on"), ("↑↓", "scroll"), ("Esc", "back")],
        (Some(_), _) => &[("↑↓", "scroll"), ("Esc", "back")],
        (None, Some(_)) => &[("Enter", "open"), ("↑↓", "select"), ("q", "quit")],
        (None, None) => &[("↑↓", "select"), ("Tab", "next list"), ("q", "quit")],
    };
    let keys = offered.iter().map(|&(key, word, _)| (key.to_string(), word));
    let keys = keys.chain(others.iter().map(|&(key, word)| (key.to_owned(), word)));
    frame.render_widget(Line::from_iter(keys.flat_map(|(key, word)| [key.bold(), format!(" {word}  ").dim()])), area);
}
