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

/// Bots read all of the text. So what Markdown would not show, such as a link's definition or title, is added as source.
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
    let (mut blocks, mut depth, mut shown, mut letters_shown) = (Vec::new(), 0_usize, 0, 0);
    for (event, range) in TextMergeWithOffset::new(Parser::new_ext(text, options).into_offset_iter()) {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        let source = &text[range.clone()];
        letters_shown += letters_shown_by(&event, source);
        match event {
            // In mail these are far more often part of a name, as in `__init__.py` or `C:\dir\_x`.
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if spec.is_none() && source.starts_with('_') => {
                writer.text("__")
            }
            Event::Text(_) if spec.is_none() && writer.code.is_none() => writer.take(Event::Text(source.into())),
            event => writer.take(event),
        }
        if depth == 0 {
            blocks.extend(unshown(shown.min(range.start)..range.start));
            let mut html = String::new();
            pulldown_cmark::html::push_html(&mut html, writer.events.drain(..));
            if std::mem::take(&mut letters_shown) < letters(source) {
                html.extend(unshown(range.clone()).map(|source| source.html));
            }
            blocks.push(Block { lines: lines(&range), html });
            shown = range.end;
        }
    }
    blocks.extend(unshown(shown..text.len()));
    blocks
}

/// Digits count too.
fn letters(text: &str) -> usize {
    text.chars().filter(|c| c.is_alphanumeric()).count()
}

/// How many letters of its source an event accounts for.
fn letters_shown_by(event: &Event, source: &str) -> usize {
    match event {
        Event::Start(Tag::Link { link_type, dest_url, id, .. } | Tag::Image { link_type, dest_url, id, .. }) => {
            match link_type {
                LinkType::Inline | LinkType::WikiLink { has_pothole: true } => letters(dest_url),
                LinkType::Reference => letters(id),
                _ => 0,
            }
        }
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => letters(info),
        Event::Start(Tag::Item) => source.trim_start().bytes().take_while(u8::is_ascii_digit).count(),
        Event::Start(_) | Event::End(_) => 0,
        _ => letters(source),
    }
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
    open_links: Vec<OpenLink>,
    /// How many have been written.
    letters: usize,
    colours: Colours,
}

struct OpenLink {
    letters_before: usize,
    /// Empty if its words say it.
    url: String,
    leads_anywhere: bool,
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
                if !info.is_empty() {
                    self.html("<small class=\"language\">");
                    self.text(&info);
                    self.html("</small>");
                }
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
            Event::End(TagEnd::Link | TagEnd::Image) => self.end_link(),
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
        self.letters += letters(text);
        let mut html = String::new();
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let (mut shown, mut start) = (0, 0);
        for piece in text.split_inclusive(|c| !is_in_word(c)).filter(|_| self.open_links.is_empty()) {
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
        let link = match &inside {
            _ if !self.open_links.is_empty() => None,
            Some(path) => Some(("<a href=\"", path.as_str())),
            None => is_outside.then_some(("<a target=\"_blank\" rel=\"noopener noreferrer\" href=\"", url)),
        };
        if let Some((opening, target)) = link {
            let mut html = opening.to_owned();
            push_text(&mut html, target);
            self.html(html + "\">");
        }
        let is_said = matches!(kind, LinkType::Autolink | LinkType::Email | LinkType::WikiLink { has_pothole: false });
        let url = if is_said { String::new() } else { url.into() };
        self.open_links.push(OpenLink { letters_before: self.letters, url, leads_anywhere: link.is_some() });
    }

    /// A target that cannot be clicked is written out.
    fn end_link(&mut self) {
        let Some(OpenLink { letters_before, url, leads_anywhere }) = self.open_links.pop() else { return };
        let has_words = self.letters > letters_before;
        if leads_anywhere {
            self.html("</a>");
        }
        if !(url.is_empty() || leads_anywhere && has_words) {
            self.text(&format!(" ({url})"));
        }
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

    #[test]
    fn words_are_shown_wherever_markdown_would_drop_them() {
        let hiding = [
            "> [a]: secret",
            "- b\n\n  [a]: /c 'secret'",
            "```sh secret\nb\n```",
            "[a](b.md 'secret')",
            "|a|\n|-|\n|b|secret|",
            "[ ](https://a.test/secret)",
            "```secret\nb\n```",
            "[a](x:secret)",
        ];
        for text in hiding {
            for html in [message(text).0, spec(text).into_iter().map(|block| block.html).collect()] {
                let words: String = html.split('<').filter_map(|part| Some(part.split_once('>')?.1)).collect();
                assert!(words.contains("secret"), "{html}");
            }
        }
        let plain =
            "# A &amp; b\n\n1. [x] [c](d.md), [[e]], [[e|f]], <https://g.test>\n\n```rust\nh\n```\n\n|i|\n|-|\n|`j`|";
        assert!(spec(plain).iter().all(|block| !block.html.contains("class=\"source")));
    }

    #[test]
    fn names_in_mail_keep_their_underscores_and_backslashes() {
        assert_eq!(
            message(r"__init__.py in C:\dir\_x, **now**").0,
            "<p>__init__.py in C:\\dir\\_x, <strong>now</strong></p>\n"
        );
    }
}
