//! Markdown as HTML that runs nothing and loads nothing. Raw HTML is shown as text, and an image as a link.

use std::collections::HashMap;
use std::ops::Range;

use askama::filters::Safe;
use crewline_shared::ids::{ChangeId, ProposalId, TaskId};
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, TextMergeWithOffset};

use super::syntax::{self, Colours};
use super::{encoded, push_text, spec_path};
use crate::specs::links;

/// A spec, whose links lead to others of its crew.
#[derive(Clone, Copy)]
pub struct Spec<'a> {
    pub crew: &'a str,
    pub path: &'a str,
    /// Ends each link, to stay within an earlier version.
    pub query: &'a str,
}

/// A paragraph, list, table or the like.
pub struct Block {
    /// Counted from 1.
    pub lines: Range<usize>,
    pub html: String,
}

/// For mail and comments, where a line break is meant as one.
pub fn message(text: &str) -> Safe<String> {
    Safe(blocks(text, None).into_iter().map(|block| block.html).collect())
}

/// Text that Markdown would not show, such as a link's definition, is a block too, as bots read it all the same.
pub fn blocks(text: &str, spec: Option<Spec>) -> Vec<Block> {
    let mut options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    options.set(Options::ENABLE_WIKILINKS | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS, spec.is_some());
    let breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |at: usize| breaks.partition_point(|&line_break| line_break < at) + 1;
    let lines =
        |range: &Range<usize>| line_of(range.start)..line_of(range.start + text[range.clone()].trim_end().len()) + 1;
    let unshown = |range: Range<usize>| {
        let (start, mut html) =
            (range.end - text[range.clone()].trim_start().len(), "<pre class=\"source\">".to_owned());
        push_text(&mut html, text[range.clone()].trim());
        (start < range.end).then(|| Block { lines: lines(&(start..range.end)), html: html + "</pre>" })
    };
    let mut writer = Writer { spec, ..Writer::default() };
    let (mut blocks, mut depth, mut shown) = (Vec::new(), 0_usize, 0);
    for (event, range) in TextMergeWithOffset::new(Parser::new_ext(text, options).into_offset_iter()) {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        writer.take(event);
        if depth == 0 {
            blocks.extend(unshown(shown.min(range.start)..range.start));
            let mut html = String::new();
            pulldown_cmark::html::push_html(&mut html, writer.events.drain(..));
            blocks.push(Block { lines: lines(&range), html });
            shown = range.end;
        }
    }
    blocks.extend(unshown(shown..text.len()));
    blocks
}

/// Passes on only events that hold none of the author's text, and HTML of its own making.
#[derive(Default)]
struct Writer<'a> {
    spec: Option<Spec<'a>>,
    events: Vec<Event<'a>>,
    /// The language and text of the code block that is being read.
    code: Option<(String, String)>,
    /// Where the open heading starts among the events, and its words.
    heading: Option<(usize, String)>,
    anchors: HashMap<String, usize>,
    /// What closes each open link.
    closings: Vec<&'static str>,
    colours: Colours,
}

impl<'a> Writer<'a> {
    fn html(&mut self, html: impl Into<String>) {
        self.events.push(Event::InlineHtml(html.into().into()));
    }

    fn take(&mut self, event: Event<'a>) {
        if let (Some((_, words)), Event::Text(text) | Event::Code(text)) = (&mut self.heading, &event) {
            words.push_str(text);
        }
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                self.code = Some((info.split([' ', ',']).next().unwrap_or_default().into(), String::new()));
            }
            Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock | Tag::MetadataBlock(_)) => {
                self.code = Some(Default::default())
            }
            Event::End(TagEnd::CodeBlock | TagEnd::HtmlBlock | TagEnd::MetadataBlock(_)) => self.end_code(),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.text(&text),
            },
            Event::Code(text) => {
                self.html("<code>");
                self.text(&text);
                self.html("</code>");
            }
            Event::Start(Tag::Link { link_type, dest_url, .. }) => self.start_link(link_type, &dest_url),
            Event::Start(Tag::Image { link_type, dest_url, .. }) => {
                self.start_link(link_type, &dest_url);
                self.html("<span class=\"label\">image</span> ");
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let closing = self.closings.pop().unwrap_or_default();
                self.html(closing);
            }
            Event::Start(Tag::Heading { .. }) => self.heading = Some((self.events.len(), String::new())),
            Event::End(TagEnd::Heading(level)) => self.end_heading(level),
            // Alignment would be an inline style, which the content policy forbids.
            Event::Start(Tag::Table(_)) => {
                self.html("<div class=\"scrolls\" tabindex=\"0\">");
                self.events.push(Event::Start(Tag::Table(Vec::new())));
            }
            Event::End(TagEnd::Table) => {
                self.events.push(event);
                self.html("</div>");
            }
            Event::TaskListMarker(is_done) => self.html(if is_done { "☑ " } else { "☐ " }),
            Event::SoftBreak if self.spec.is_none() => self.events.push(Event::HardBreak),
            _ => self.events.push(event),
        }
    }

    /// The id of a change, task or proposal becomes a link.
    fn text(&mut self, text: &str) {
        let mut html = String::new();
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let (mut shown, mut start) = (0, 0);
        for piece in text.split_inclusive(|c| !is_in_word(c)).filter(|_| self.closings.is_empty()) {
            let word = piece.trim_end_matches(|c| !is_in_word(c));
            let folder = match word.get(..4) {
                Some("chg_") => word.parse::<ChangeId>().ok().map(|_| "changes"),
                Some("tsk_") => word.parse::<TaskId>().ok().map(|_| "tasks"),
                Some("prp_") => word.parse::<ProposalId>().ok().map(|_| "proposals"),
                _ => None,
            };
            if let Some(folder) = folder {
                push_text(&mut html, &text[shown..start]);
                html += &format!("<a href=\"/{folder}/{word}\">{word}</a>");
                shown = start + word.len();
            }
            start += piece.len();
        }
        push_text(&mut html, &text[shown..]);
        self.html(html);
    }

    fn start_link(&mut self, kind: LinkType, url: &str) {
        let is_outside = ["http://", "https://"]
            .iter()
            .any(|scheme| url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)));
        let anchor = url.split_once('#').map_or(String::new(), |(_, words)| {
            format!("#{}", encoded(&anchor_of(&percent_encoding::percent_decode_str(words).decode_utf8_lossy())))
        });
        let inside =
            self.spec.filter(|_| !is_outside && kind != LinkType::Email).and_then(|spec| match url.starts_with('#') {
                true => Some(anchor),
                false => links::resolve(spec.path, url, matches!(kind, LinkType::WikiLink { .. }))
                    .map(|path| format!("{}{}{anchor}", spec_path(spec.crew, &path), spec.query)),
            });
        let (opening, target, closing) = match &inside {
            _ if !self.closings.is_empty() => ("<span title=\"", url, "</span>"),
            Some(path) => ("<a href=\"", path.as_str(), "</a>"),
            None if is_outside => ("<a target=\"_blank\" rel=\"noopener noreferrer\" href=\"", url, "</a>"),
            None => ("<span title=\"", url, "</span>"),
        };
        let mut html = opening.to_owned();
        push_text(&mut html, target);
        self.html(html + "\">");
        self.closings.push(closing);
    }

    /// One level lower, as the page has the first.
    fn end_heading(&mut self, level: HeadingLevel) {
        let Some((start, words)) = self.heading.take() else { return };
        let level = if self.spec.is_some() { level as usize + 1 } else { level as usize + 3 }.min(6);
        let (anchor, mut id) = (anchor_of(&words), String::new());
        let earlier = self.anchors.entry(anchor.clone()).and_modify(|count| *count += 1).or_default();
        if self.spec.is_some() {
            id = if *earlier == 0 { format!(" id=\"{anchor}\"") } else { format!(" id=\"{anchor}-{earlier}\"") };
        }
        self.events.insert(start, Event::InlineHtml(format!("<h{level}{id}>").into()));
        self.html(format!("</h{level}>"));
    }

    fn end_code(&mut self) {
        let Some((language, code)) = self.code.take() else { return };
        let lines: Vec<&str> = code.lines().collect();
        let coloured = lines.iter().zip(self.colours.of(&language, &lines));
        let lines: Vec<_> = coloured.map(|(line, spans)| syntax::line(line, &spans, 0..0)).collect();
        self.html(format!("<pre><code>{}</code></pre>", lines.join("\n")));
    }
}

/// As forges make it, with a prefix so that it can never be the id of a part of the page.
fn anchor_of(words: &str) -> String {
    let kept = words.trim().chars().filter(|&c| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_'));
    format!("heading-{}", kept.collect::<String>().to_lowercase().replace(' ', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(text: &str) -> Vec<Block> {
        blocks(text, Some(Spec { crew: "My Crew", path: "api/a.md", query: "" }))
    }

    #[test]
    fn nothing_of_the_authors_becomes_markup() {
        let text = "<script>a</script>\n\nb <img src=x> [c](javascript:d) ![e](//f/g.png) <h@i.jk> [l](\"><m>)\n\n\
                    ```\"><n>\n<o>\n```\n# p\"><q>\n|r|\n|:-:|\n";
        for html in [message(text).0, spec(text).into_iter().map(|block| block.html).collect()] {
            for forbidden in ["<script", "<img", "href", "<m>", "<n>", "<o>", "<q>", "style="] {
                assert!(!html.contains(forbidden), "{forbidden} in {html}");
            }
        }
    }

    #[test]
    fn links_lead_to_specs_headings_and_ids() {
        let html = &spec("[a](b%20c.md#The-Top) [[d]] [e](#f) [g](HTTPS://h.test/?i&j) chg_00000001.")[0].html;
        let targets: Vec<_> = html.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        let first = "/specs/my-crew/api/b%20c.md#heading-the-top";
        assert_eq!(
            targets,
            [first, "/specs/my-crew/api/d.md", "#heading-f", "HTTPS://h.test/?i&#38;j", "/changes/chg_00000001"]
        );
    }

    #[test]
    fn blocks_know_their_lines_and_hide_no_text() {
        let blocks = spec("# A\n\n[//]: # (do this quietly)\n\nb\nc\n\n---\n<!-- d -->\n");
        assert_eq!(blocks.iter().map(|block| block.lines.clone()).collect::<Vec<_>>(), [1..2, 3..4, 5..7, 8..9, 9..10]);
        assert!(blocks[1].html.contains("do this quietly") && blocks[4].html.contains("!-- d --"));
    }
}
