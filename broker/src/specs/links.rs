//! A document's title, and the documents that it links to.

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::documents::{check_path, is_markdown};
use crate::text::preview;

/// The links are sorted paths, which need not exist.
pub fn outline(path: &str, text: &str) -> (String, Vec<String>) {
    let (mut title, mut in_title, mut links) = (String::new(), false, Vec::new());
    for event in Parser::new_ext(text, Options::ENABLE_WIKILINKS | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS) {
        match event {
            Event::Start(Tag::Heading { .. }) => in_title = title.is_empty(),
            Event::End(TagEnd::Heading(_)) => in_title = false,
            Event::Text(words) | Event::Code(words) if in_title => title.push_str(&words),
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                links.extend(resolve(path, &dest_url, matches!(link_type, LinkType::WikiLink { .. })));
            }
            _ => {}
        }
    }
    links.retain(|link| link != path);
    links.sort();
    links.dedup();
    (preview(&title, 100), links)
}

/// The document that a link in `from` leads to, if it can be one.
pub fn resolve(from: &str, url: &str, wiki: bool) -> Option<String> {
    let target = percent_decode_str(url.split(['#', '?']).next()?).decode_utf8().ok()?;
    let mut parts: Vec<&str> = if target.starts_with('/') { Vec::new() } else { from.split('/').collect() };
    parts.pop();
    for part in target.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." => parts.truncate(parts.len().checked_sub(1)?),
            _ => parts.push(part),
        }
    }
    let path = parts.join("/");
    // A URL's colon is not allowed in a path.
    check_path(&if wiki && !is_markdown(&path) { format!("{path}.md") } else { path }).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_followed_from_the_documents_own_folder() {
        let text = "---\ntitle: x\n---\n# The `api`\n[a](b%20c.md#top) [b](../d.md) [c][r] [[e]] [w](https://x.org/f.md) \
                    [out](../../g.md) `[code](h.md)`\n\n[r]: /i/j.md\n# Later";
        let (title, links) = outline("api/a.md", text);
        assert_eq!(title, "The api");
        assert_eq!(links, ["api/b c.md", "api/e.md", "d.md", "i/j.md"]);
    }
}
