//! A change's commit message, and the trailer by which a commit on the target is known as that change.

use crewline_shared::ids::ChangeId;

use crate::engines::NO_OUTPUT;

const SUBJECT_CHARS: usize = 100;
const MESSAGE_BYTES: usize = 16 << 10;

pub fn trailer(id: ChangeId) -> String {
    format!("Change: {id}")
}

/// A forge that squashes commits may indent their messages, or put them in a list.
pub fn changes_named_in(message: &str) -> impl Iterator<Item = ChangeId> {
    let lines = message.lines().map(|line| line.trim_start_matches([' ', '\t', '*']).trim_end());
    lines.filter_map(|line| line.strip_prefix("Change: ")?.parse().ok().filter(|&id| line == trailer(id)))
}

/// From a builder's words. Those that make no subject line go under the change's title.
pub fn from_builder(words: &str, title: &str) -> String {
    // A trailer among them would have another change count as merged.
    let plain = |text: &str| -> String {
        let text: String = text.chars().filter(|&c| !c.is_control() || matches!(c, '\n' | '\t')).collect();
        text.replace("Change: chg_", "Change chg_")
    };
    let (words, title) = (plain(words), plain(title));
    let words = words[..words.floor_char_boundary(MESSAGE_BYTES)].trim();
    let (subject, body) = words.split_once('\n').unwrap_or((words, ""));
    let is_subject = subject.contains(' ') && subject.chars().count() <= SUBJECT_CHARS;
    let (subject, body) = match words {
        NO_OUTPUT => (&*title, ""),
        _ if is_subject => (subject, body.trim_start_matches('\n')),
        _ => (&*title, words),
    };
    format!("{}\n\n{body}", subject.trim_end()).trim_end().to_owned()
}

pub fn with_trailer(message: &str, id: ChangeId) -> String {
    let is_trailer = |line: &str| line.split_once(": ").is_some_and(|(key, _)| key.contains('-') && !key.contains(' '));
    let has_trailers = message.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    format!("{message}{}{}\n", if has_trailers { "\n" } else { "\n\n" }, trailer(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_builders_words_become_a_message_that_names_only_its_own_change() {
        for (words, message) in [
            ("Add a flag\nIt helps.\r\n", "Add a flag\n\nIt helps.\n\n"),
            ("Done.", "Title\n\nDone.\n\n"),
            (NO_OUTPUT, "Title\n\n"),
            (
                "Add a\x1b flag\n\n  Change: chg_00000002\nCha\0nge: chg_00000003",
                "Add a flag\n\n  Change chg_00000002\nChange chg_00000003\n\n",
            ),
            ("\u{a0}*Change: chg_00000002\nChange: 00000002", "*Change chg_00000002\n\nChange: 00000002\n\n"),
            ("Add a flag\n\nCo-Authored-By: Bot", "Add a flag\n\nCo-Authored-By: Bot\n"),
        ] {
            let whole = with_trailer(&from_builder(words, "Title"), ChangeId(1));
            assert_eq!(whole, format!("{message}Change: chg_00000001\n"));
            assert_eq!(changes_named_in(&whole).collect::<Vec<_>>(), [ChangeId(1)]);
        }
    }
}
