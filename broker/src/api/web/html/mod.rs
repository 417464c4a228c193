//! Turns anyone's text into HTML in which it stays text, and the small things that every template shows.

pub mod diff;
pub mod markdown;
mod patch;
mod syntax;

use std::fmt::{self, Display, Write};

use askama::filters::{Escaper as _, Html, Safe};
use crewline_shared::text::visible;
use crewline_shared::time::Time;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::text::names;

/// Every value in a template goes through it. It also spells out what would reorder a line, or not be seen.
#[derive(Clone, Copy)]
pub struct Escaper;

impl askama::filters::Escaper for Escaper {
    fn write_escaped_str<W: Write>(&self, html: W, text: &str) -> fmt::Result {
        match text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
            true => Html.write_escaped_str(html, text),
            false => Html.write_escaped_str(html, &visible(text)),
        }
    }
}

fn push_text(html: &mut String, text: &str) {
    Escaper.write_escaped_str(html, text).expect("writing to memory");
}

/// One of the broker's own sentences, in which backticks mark code.
pub fn sentence(text: &str) -> Safe<String> {
    let (mut html, last) = (String::new(), text.matches('`').count());
    for (place, part) in text.split('`').enumerate() {
        let (opening, closing) = match place % 2 {
            0 => ("", ""),
            _ if place == last => ("`", ""),
            _ => ("<code>", "</code>"),
        };
        html += opening;
        push_text(&mut html, part);
        html += closing;
    }
    Safe(html)
}

/// The script rewrites it for the reader's own clock.
pub fn time(time: &Time) -> Safe<String> {
    Safe(format!("<time datetime=\"{}\">{time}</time>", Timestamp::from(*time)))
}

pub fn dollars(amount: &f64) -> String {
    crewline_shared::text::dollars(*amount)
}

pub fn short(commit: &str) -> &str {
    commit.get(..8).unwrap_or(commit)
}

/// A state or a kind, as the page names it.
pub fn words(word: impl Display) -> String {
    match word.to_string().as_str() {
        "needs_owner" => "to review".into(),
        "tool_result" => "result".into(),
        word => word.replace('_', " "),
    }
}

/// Text that a URL holds exactly, in a path or in a query. Slashes stay.
pub fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A crew's name as it stands in a URL.
pub fn handle(name: &str) -> String {
    encoded(&names::handle(name))
}

pub fn bot_path(crew: &str, bot: &str) -> String {
    format!("/bots/{}/{}", handle(crew), handle(bot))
}

pub fn spec_path(crew: &str, path: &str) -> String {
    format!("/specs/{}/{}", handle(crew), encoded(path))
}

/// A program's output, without the escape sequences that it meant for a terminal.
pub fn without_colours(output: &str) -> String {
    anstream::adapter::strip_str(output).to_string()
}

pub fn first_line_and_rest(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}
