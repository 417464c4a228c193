//! A Markdown list as changes, one for each item at its outermost level.
//!
//! It goes by lines and not by CommonMark, in which a list that is indented or spaced a little wrongly has other items.

use crate::protocol::NewChange;
use anyhow::{Result, bail, ensure};

#[derive(Default)]
pub struct Backlog {
    /// Each comes later than those that it comes after.
    pub changes: Vec<NewChange>,
    /// How many items are ticked off.
    pub done: usize,
    /// The first line of each passage that goes with no item.
    pub unused: Vec<String>,
}

struct Item {
    lines: Vec<String>,
    /// The headings above it, and what they say before their first item.
    context: Vec<String>,
    /// The number that it is written with.
    number: Option<usize>,
    section: usize,
    is_done: bool,
}

struct Heading {
    level: usize,
    /// With what is said below it, outside any item.
    text: String,
    /// Its first line that no item has taken along yet.
    unused: Option<String>,
}

fn indent_of(line: &str) -> usize {
    line.chars()
        .map_while(|c| [(' ', 1), ('\t', 4)].iter().find(|(blank, _)| *blank == c).map(|(_, width)| width))
        .sum()
}

/// The number of an item if it has one, whether it is ticked, and its text.
fn item_in(line: &str) -> Option<(Option<usize>, bool, &str)> {
    let line = line.trim_start();
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = line[..line.len() - after_digits.len()].parse().ok();
    let rest = match number {
        Some(_) => after_digits.strip_prefix(['.', ')']),
        None => line.strip_prefix(['-', '*', '+', '•']),
    };
    let rest = rest.filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace)).map(str::trim_start);
    let boxes = [("[ ]", false), ("[]", false), ("[x]", true), ("[X]", true), ("[-]", true), ("[~]", true)];
    let ticked = boxes.iter().find_map(|&(mark, is_done)| {
        let text = rest.unwrap_or(line).strip_prefix(mark).filter(|text| !text.starts_with('('))?;
        Some((number, is_done, text.trim_start()))
    });
    let (number, is_ticked, text) = ticked.or(rest.map(|text| (number, false, text)))?;
    let is_struck =
        text.strip_prefix("~~").and_then(|text| text.strip_suffix("~~")).is_some_and(|inner| !inner.contains("~~"));
    Some((number, is_ticked || is_struck, text))
}

fn is_rule(line: &str) -> bool {
    let marks: Vec<char> = line.chars().filter(|c| !c.is_whitespace()).collect();
    marks.len() >= 3 && "-*_=".contains(marks[0]) && marks.iter().all(|&mark| mark == marks[0])
}

/// Also returns the text that goes with no item.
fn items(text: &str) -> Result<(Vec<Item>, Vec<String>)> {
    let (mut items, mut headings, mut unused) = (Vec::<Item>::new(), Vec::<Heading>::new(), Vec::new());
    // The indent of the last outermost item, if that is ticked.
    let (mut ticked, mut in_comment) = (None, false);
    // The indent of the item that is being read.
    let (mut open, mut section, mut in_fence, mut after_blank) = (None::<usize>, 0, false, false);
    for line in text.split('\n').map(str::trim_end) {
        let (indent, plain) = (indent_of(line), line.trim_start());
        if in_comment || (!in_fence && plain.starts_with("<!--")) {
            in_comment = !plain.contains("-->");
            continue;
        }
        let is_fence =
            plain.starts_with("~~~") || (plain.starts_with("```") && !plain.trim_start_matches('`').contains('`'));
        let is_code = in_fence || is_fence;
        in_fence ^= is_fence;
        let is_nested_in = |outer: Option<usize>| outer.is_some_and(|outer| indent > outer + 1);
        // An open box is still to be done, even below a ticked one.
        let is_left_open = is_nested_in(ticked)
            && item_in(line)
                .is_some_and(|(_, is_done, text)| !is_done && plain[..plain.len() - text.len()].contains("[ ]"))
            && (open == ticked || !is_nested_in(open));
        let is_inside = (is_nested_in(open) || (open.is_some() && is_nested_in(ticked))) && !is_left_open;
        let level = plain.chars().take_while(|&c| c == '#').count();
        let is_markup = !is_code && !is_inside;
        if is_markup && level > 0 && plain[level..].starts_with(' ') {
            unused.extend(headings.extract_if(.., |outer| outer.level >= level).filter_map(|ended| ended.unused));
            headings.push(Heading { level, text: plain.into(), unused: Some(plain.into()) });
            (open, section) = (None, section + 1);
        } else if is_markup && is_rule(line) {
            open = None;
        } else if let Some((number, is_done, text)) = item_in(line).filter(|_| is_markup) {
            headings.iter_mut().for_each(|heading| heading.unused = None);
            let context = headings.iter().map(|heading| heading.text.trim().to_owned()).collect();
            items.push(Item { lines: vec![text.into()], context, number, section, is_done });
            open = Some(indent);
            if !is_left_open {
                ticked = open.filter(|_| plain[..plain.len() - text.len()].contains(['x', 'X']));
            }
        } else if let Some(item) =
            items.last_mut().filter(|_| open.is_some() && (!is_markup || !after_blank || plain.is_empty()))
        {
            item.lines.push(line.into());
        } else if !plain.is_empty() {
            open = None;
            match headings.last_mut() {
                Some(heading) => {
                    heading.text += &format!("\n{line}");
                    heading.unused.get_or_insert(plain.into());
                }
                None => headings.push(Heading { level: 0, text: line.into(), unused: Some(plain.into()) }),
            }
        }
        (after_blank, ticked) = (plain.is_empty(), open.and(ticked));
    }
    ensure!(!in_fence, "A block of code is never closed; nothing was added.");
    ensure!(!in_comment, "A <!-- comment is never closed; nothing was added.");
    unused.extend(headings.into_iter().filter_map(|heading| heading.unused));
    Ok((items, unused))
}

/// Takes `(after 2, chg_…)` off the end of a line. Other words in brackets stay.
fn take_after(line: &mut String) -> Vec<String> {
    let lower = line.trim_end_matches(['.', ';', ',', ':']).to_ascii_lowercase();
    let Some(start) = lower.rfind("(after").filter(|_| lower.ends_with(')')) else { return Vec::new() };
    let words = lower[start + "(after".len()..lower.len() - 1].split([' ', ',', ':', '#', '&']);
    let names: Vec<String> =
        words.filter(|word| !["", "and", "item", "items"].contains(word)).map(String::from).collect();
    if names.is_empty() || !names.iter().all(|name| name.starts_with("chg_") || name.parse::<usize>().is_ok()) {
        return Vec::new();
    }
    line.truncate(line[..start].trim_end().len());
    names
}

pub fn parse(text: &str) -> Result<Backlog> {
    let (mut items, unused) = items(&text.replace("\r\n", "\n").replace('\r', "\n"))?;
    items.retain(|item| item.lines.iter().any(|line| !line.trim().is_empty()));
    ensure!(!items.is_empty(), "It has no list. Start each change with - or a number; nothing was added.");
    let most = crate::limits::OPEN_CHANGES;
    ensure!(
        items.iter().filter(|item| !item.is_done).count() <= most,
        "It has more than {most} items to do; nothing was added."
    );
    let mut changes = Vec::new();
    for place in 0..items.len() {
        let mut change = NewChange::default();
        for name in take_after(&mut items[place].lines[0]).into_iter().filter(|_| !items[place].is_done) {
            match name.parse() {
                Ok(number) => change
                    .after_places
                    .extend(Some(numbered(&items, place, number)?).filter(|&other| !items[other].is_done)),
                Err(_) => change.after.push(name),
            }
        }
        let Item { lines, context, .. } = &items[place];
        // A title alone says nothing about any one item.
        let context = &context
            [usize::from(context.first().is_some_and(|first| first.starts_with("# ") && !first.contains('\n')))..];
        let context =
            if context.is_empty() { String::new() } else { format!("\n\nIt is listed under:\n{}", context.join("\n")) };
        changes.push(
            (!items[place].is_done)
                .then(|| NewChange { text: format!("{}{context}", lines.join("\n").trim()), ..change }),
        );
    }
    let done = changes.iter().filter(|change| change.is_none()).count();
    Ok(Backlog { changes: in_order(changes)?, done, unused })
}

/// The item that is written with this number, nearest first, or else the one at that place in the file.
fn numbered(items: &[Item], from: usize, number: usize) -> Result<usize> {
    let written: Vec<usize> = (0..items.len()).filter(|&place| items[place].number == Some(number)).collect();
    let near: Vec<usize> =
        written.iter().copied().filter(|&place| items[place].section == items[from].section).collect();
    match (&near[..], &written[..]) {
        (&[place], _) | ([], &[place]) => Ok(place),
        _ if items[from].number.is_none_or(|_| written.len() > 1) && (1..=items.len()).contains(&number) => {
            Ok(number - 1)
        }
        _ => bail!("Item {} comes after {number}, and there is no such item; nothing was added.", from + 1),
    }
}

/// Keeps the file's order as far as it can.
fn in_order(mut changes: Vec<Option<NewChange>>) -> Result<Vec<NewChange>> {
    let (mut ordered, mut new_places) = (Vec::new(), vec![None; changes.len()]);
    loop {
        let is_free = |change: &Option<NewChange>| {
            change.as_ref().is_some_and(|change| change.after_places.iter().all(|&place| new_places[place].is_some()))
        };
        let Some(place) = changes.iter().position(is_free) else { break };
        let mut change = changes[place].take().expect("it was just found");
        change.after_places = change.after_places.iter().filter_map(|&place| new_places[place]).collect();
        new_places[place] = Some(ordered.len());
        ordered.push(change);
    }
    let left: Vec<String> =
        (0..changes.len()).filter(|&place| changes[place].is_some()).map(|place| (place + 1).to_string()).collect();
    ensure!(
        left.is_empty(),
        "These items come after each other in a cycle, or after one: {}. Nothing was added.",
        left.join(", ")
    );
    Ok(ordered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(file: &str) -> Vec<String> {
        parse(file).unwrap().changes.into_iter().map(|change| change.text).collect()
    }

    #[test]
    fn each_way_to_write_a_list_gives_the_same_changes() {
        for file in [
            "- One\n- Two",
            "* One\r\n\r\n* Two\r\n",
            "1. One\r2) Two",
            "# Backlog\n\n- [ ] One\n- [x] Old\n  - its detail\n- [ ] Two\n-\n",
            "    • One\n    • Two",
            "[ ] One\n[] Two\n\n---\n",
            " 9. One\n10. Two",
            "<!--\n- Not yet\n-->\n- One\n- ~~Struck~~\n- [-] Cancelled\n<!-- - Nor this -->\n- Two",
            "- ~~Struck~~\n  - [ ] Its step\n- [x] Old\n  - [ ] One\n  - [ ] Two",
            "- [x] Old\n---\n  - [ ] One\n  - Two\n  - [x] Done",
            "- [x] Old\n  - [x] Done\n  - [ ] One\n- Two",
        ] {
            assert_eq!(texts(file), ["One", "Two"], "{file:?}");
        }
        assert_eq!(texts("- [x] Old\n  - [ ] One\n  - a note"), ["One\n  - a note"]);
        assert_eq!(texts("- One\n  ```make test```\n- Two").len(), 2);
    }

    #[test]
    fn an_item_keeps_what_is_below_it_and_what_it_is_listed_under() {
        let file = "# Plan\n## API\nKeep it small.\n1. One\n  - nested\n\n   ```\n- code\n# too\n   ```\n2. Two\nwrapped\n## Web\n- Three";
        let under = "\n\nIt is listed under:\n## API\nKeep it small.";
        let one = format!("One\n  - nested\n\n   ```\n- code\n# too\n   ```{under}");
        assert_eq!(texts(file), [one, format!("Two\nwrapped{under}"), "Three\n\nIt is listed under:\n## Web".into()]);
    }

    #[test]
    fn text_that_goes_with_no_item_is_named() {
        let file = "# Plan\n## Fix login\nIt hangs.\n## Cart\nIn cents.\n- One\n\nNo new packages.\nReally.";
        assert_eq!(parse(file).unwrap().unused, ["## Fix login", "No new packages."]);
    }

    #[test]
    fn an_item_can_come_after_others() {
        let changes = parse("1. A (after 3).\n2. [x] B\n3. C (After: 2, chg_7k)\n4. D (after lunch)").unwrap().changes;
        let found: Vec<_> =
            changes.iter().map(|change| (&*change.text, &change.after_places[..], change.after.join(""))).collect();
        assert_eq!(
            found,
            [("C", &[][..], "chg_7k".into()), ("A", &[0], String::new()), ("D (after lunch)", &[], String::new())]
        );
        for (file, error) in [
            ("- A (after 2)\n- B (after 1)", "cycle"),
            ("- A (after 1)", "cycle"),
            ("- A (after 7)", "no such"),
            ("1. A\n2. B (after 3)\n4. C", "no such"),
            ("- A\n  ```\n- B", "never closed"),
            ("Prose.", "no list"),
        ] {
            assert!(parse(file).is_err_and(|found| found.to_string().contains(error)), "{file}");
        }
    }
}
