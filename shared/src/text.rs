//! Text that both the broker and the command line handle.

/// `1 bot`, `2 bots`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// The start of a text on one line, for a list or a refusal.
pub fn preview(text: &str, chars: usize) -> String {
    let mut rest = text.trim().chars().map(|c| if c.is_control() || c.is_whitespace() { ' ' } else { c });
    let mut line: String = rest.by_ref().take(chars).collect();
    if rest.next().is_some() {
        line.push('…');
    }
    line
}

/// Someone's words inside a sentence of ours. They cannot end the quotation, and so go on as ours.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", preview(text, 60).replace(['"', '“', '”', '„', '‟', '″', '＂'], "'"))
}

/// What a model reads and a person does not see: Unicode's default-ignorable code points.
pub fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}'
        | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
        | '\u{e0000}'..='\u{e0fff}')
}

/// Control characters, and the marks that break a line or override its direction.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Keeps line breaks and tabs. Spells out every other control, and whatever a bot would read but the owner not see.
pub fn visible(text: &str) -> String {
    let (mut shown, mut before) = (String::with_capacity(text.len()), ' ');
    for c in text.replace("\r\n", "\n").chars() {
        // Emoji and several scripts need these, one at a time.
        let joins = matches!(c, '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}')
            && !before.is_ascii()
            && (!is_invisible(before) || (before, c) == ('\u{fe0f}', '\u{200d}'));
        if (is_unsafe(c) && !matches!(c, '\n' | '\t')) || (is_invisible(c) && !joins) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
        before = c;
    }
    shown
}

/// In cents, but a small amount does not read as nothing.
pub fn dollars(amount: f64) -> String {
    let places = if amount > 0.0 && amount < 0.01 { 4 } else { 2 };
    // An empty sum is -0.0.
    format!("${:.places$}", amount.abs())
}

/// A commit's id as people are shown it.
pub fn short_commit(commit: &str) -> &str {
    commit.get(..12).unwrap_or(commit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preview_is_one_short_line() {
        assert_eq!(preview(" a\nb\u{2028}c\0d ", 20), "a b c d");
        assert_eq!(preview("ééé", 2), "éé…");
        assert_eq!(preview("éé", 2), "éé");
        assert_eq!(quoted("a\nb"), "\"a b\"");
    }

    #[test]
    fn only_one_is_singular() {
        assert_eq!([0, 1, 2].map(|number| count(number, "bot")), ["0 bots", "1 bot", "2 bots"]);
    }
}
