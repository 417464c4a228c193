//! Makes anyone's text safe to show: nothing in it can drive the terminal or reorder a line.

use std::fmt::Write;

use crewline_shared::text::is_unsafe;
pub use crewline_shared::text::{dollars, visible};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

pub fn one_line(text: &str) -> String {
    visible(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The start of a text, on one line.
pub fn excerpt(text: &str) -> String {
    const CHARACTERS: usize = 60;
    let line = one_line(text);
    match line.char_indices().nth(CHARACTERS) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line,
    }
}

/// Cuts a line to this many columns of a terminal.
pub fn within(line: &str, columns: usize) -> String {
    if line.width() <= columns {
        line.into()
    } else {
        format!("{}…", line.unicode_truncate(columns.saturating_sub(1)).0.trim_end())
    }
}

/// A count in three digits or so: `950`, `12.3k`, `4.1M`.
pub fn short_count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        1000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// A body behind a margin, so that none of its lines can pass for one of ours.
pub fn quoted(text: &str) -> String {
    visible(text).trim_end().split('\n').map(|line| format!("  │ {line}")).collect::<Vec<_>>().join("\n")
}

/// JSON with the same meaning. Its encoder escapes only the controls below U+0020.
pub fn visible_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unsafe(c) && c != '\n' {
            let _ = write!(shown, "\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1024)),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(0x10_0000)),
    }
}

pub fn handles(handles: &[String]) -> String {
    handles.iter().map(|handle| format!("@{handle}")).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\r\u{9b}\u{7f}\u{202e}\u{2066}\r\n\té 👩‍💻";

    #[test]
    fn controls_are_spelled_out_and_the_rest_is_kept() {
        assert_eq!(visible(HOSTILE), "a\\u{1b}[2J\\r\\u{9b}\\u{7f}\\u{202e}\\u{2066}\n\té 👩‍💻");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let json = visible_json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(!json.chars().any(is_unsafe), "{json:?}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
