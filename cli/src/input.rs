//! Arguments as people type them.

use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crewline_shared::limits::BODY_BYTES;

/// The argument itself, or for `-` all of stdin.
pub fn text(argument: String) -> Result<String> {
    if argument == "-" { read_text(std::io::stdin().lock()) } else { Ok(argument) }
}

/// A file's text, or for `-` all of stdin.
pub fn file(path: &Path) -> Result<String> {
    if path == "-" {
        return read_text(std::io::stdin().lock());
    }
    let file = std::fs::File::open(absolute(path)?).map_err(anyhow::Error::from);
    file.and_then(read_text).with_context(|| format!("cannot read {}", path.display()))
}

fn read_text(source: impl Read) -> Result<String> {
    // UTF-16 takes up to twice the room, after its byte-order mark.
    const MOST: usize = 2 * BODY_BYTES + 2;
    let mut bytes = Vec::new();
    source.take(MOST as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= MOST,
        "The text is over the limit of {} KiB; nothing was sent. Put it in a file and send its path.",
        BODY_BYTES >> 10
    );
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok(),
        _ => None,
    };
    match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(str::to_owned),
    }
    .context("The input is not UTF-8 text; nothing was sent. Convert it, or send the file's path.")
}

/// `N` or `N-M`.
pub fn lines(text: &str) -> Result<(usize, Option<usize>), std::num::ParseIntError> {
    match text.split_once('-') {
        Some((first, last)) => Ok((first.trim().parse()?, Some(last.trim().parse()?))),
        None => Ok((text.trim().parse()?, None)),
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    // In lower case `30M` is minutes, not months.
    let text = text.to_lowercase().replace(", ", " ").replace(" and ", " ");
    humantime::parse_duration(text.trim()).map_err(|_| "give a number and a unit, such as 90m, 1h30m or '2 hours'")
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.ok_or("give an amount in US dollars, such as 20 or 7.50")
}

/// A shell leaves the `~` of `--dir=~/site` as it is.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    std::path::absolute(in_home.as_deref().unwrap_or(path)).with_context(|| format!("cannot find {}", path.display()))
}

/// Lets each flag whose value is named `BOOL` stand alone, for true.
pub fn switches(flag: clap::Arg) -> clap::Arg {
    if flag.get_value_names().is_none_or(|names| names != ["BOOL"]) {
        return flag;
    }
    let flag = flag.num_args(0..=1).require_equals(true).default_missing_value("true");
    flag.value_parser(clap::builder::BoolishValueParser::new()).hide_possible_values(true)
}

/// Fails unless a person at a terminal says yes.
pub fn confirm(question: &str) -> Result<()> {
    ensure!(
        std::io::stdin().is_terminal(),
        "There is no terminal to ask at, so nothing was changed. To agree, add --yes."
    );
    write!(std::io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "Nothing was changed.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for text in ["90m", "90M", "1h30m", "1.5h", "1.5 hours", " 90 min ", "1 h 30 min", "1 Hour and 30 minutes"] {
            assert_eq!(duration(text), Ok(Duration::from_mins(90)), "{text}");
        }
        for text in ["", "90", "soon", "-5m", "1,5h", "99999999999999999999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_byte_order_mark_names_the_encoding_and_is_dropped() {
        for bytes in [&b"h\xc3\xa9"[..], b"\xef\xbb\xbfh\xc3\xa9", b"\xff\xfeh\0\xe9\0", b"\xfe\xff\0h\0\xe9"] {
            assert_eq!(read_text(bytes).unwrap(), "hé");
        }
        assert!(read_text(&b"h\xe9"[..]).unwrap_err().to_string().contains("not UTF-8"));
    }

    #[test]
    fn endless_input_is_refused() {
        assert!(read_text(std::io::repeat(b'y')).unwrap_err().to_string().contains("256 KiB"));
    }
}
