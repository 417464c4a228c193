//! Syntax colours. They only wrap a line's own text in spans, so a wrong guess cannot hide or change any of it.

use std::collections::HashMap;
use std::ops::Range;

use synoptic::{Highlighter, TokOpt};

use super::push_text;

/// A longer line is minified or data, and stays plain.
const LONGEST_LINE: usize = 1000;

/// Keeps each language's rules for as long as one page is being made.
#[derive(Default)]
pub struct Colours(HashMap<String, Option<Highlighter>>);

/// A line's parts in order, each with its length in bytes and its class.
pub type Spans = Vec<(usize, Option<&'static str>)>;

impl Colours {
    /// `name` is a file's path, or a language as a code block names it.
    pub fn of(&mut self, name: &str, lines: &[&str]) -> Vec<Spans> {
        let last = name.rsplit(['/', '.']).next().unwrap_or_default().to_ascii_lowercase();
        let language = match last.as_str() {
            "rust" => "rs",
            "python" => "py",
            "javascript" => "js",
            "typescript" => "ts",
            "shell" | "console" => "sh",
            other => other,
        };
        // With tabs one column wide, its tokens are as long as the text that they stand for.
        let rules = self.0.entry(language.into()).or_insert_with(|| synoptic::from_extension(language, 1));
        let Some(rules) = rules else { return vec![Spans::new(); lines.len()] };
        let lines: Vec<String> =
            lines.iter().map(|&line| if line.len() > LONGEST_LINE { "" } else { line }.into()).collect();
        rules.run(&lines);
        let span = |token: TokOpt| match token {
            TokOpt::Some(text, kind) => (text.len(), class_of(&kind)),
            TokOpt::None(text) => (text.len(), None),
        };
        lines.iter().enumerate().map(|(place, line)| rules.line(place, line).into_iter().map(span).collect()).collect()
    }
}

fn class_of(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "keyword" | "deletion" => "keyword",
        "comment" | "quote" => "comment",
        "string" | "character" | "link" | "block" => "string",
        "digit" | "boolean" | "key" | "heading" | "header" => "constant",
        "function" | "macro" => "function",
        "struct" | "namespace" | "type" | "tag" | "table" | "insertion" => "type",
        _ => return None,
    })
}

/// The line as HTML. `marked` is the part that a diff points out.
pub fn line(text: &str, spans: &Spans, marked: Range<usize>) -> String {
    let (mut html, mut start) = (String::with_capacity(2 * text.len()), 0);
    for &(bytes, class) in spans.iter().chain([&(text.len(), None)]) {
        let end = text.ceil_char_boundary(text.len().min(start + bytes));
        let [from, to] = [marked.start, marked.end].map(|place| place.clamp(start, end));
        for (part, is_marked) in [(start..from, false), (from..to, true), (to..end, false)] {
            let tag = if is_marked { "mark" } else { "span" };
            match class {
                _ if part.is_empty() => {}
                None if !is_marked => push_text(&mut html, &text[part]),
                _ => {
                    html.extend(["<", tag]);
                    html.extend(class.into_iter().flat_map(|class| [" class=\"", class, "\""]));
                    html.push('>');
                    push_text(&mut html, &text[part]);
                    html.extend(["</", tag, ">"]);
                }
            }
        }
        start = end;
    }
    html
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_and_marks_keep_every_character() {
        let text = "\tlet é = \"<b>\";\t// 日本";
        let spans = Colours::default().of("src/a.rs", &[text]).remove(0);
        assert_eq!(
            line(text, &spans, 5..7),
            "\t<span class=\"keyword\">let</span> <mark>é</mark> = <span class=\"string\">&#34;&#60;b&#62;&#34;</span>;\t\
             <span class=\"comment\">// 日本</span>"
        );
    }
}
