//! Users' text inside crewline's own sentences.

pub mod forgery;
pub mod names;
pub mod patterns;

use crewline_shared::limits;
pub use crewline_shared::text::{preview, quoted};

use crate::error::{Result, refuse};

/// Marks every line as someone else's words.
pub fn block_quote(text: &str) -> String {
    text.split_inclusive(forgery::ends_line).flat_map(|line| ["> ", line]).collect()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The end of a text, from the start of a line if one is near.
pub fn tail(text: &str, bytes: usize) -> &str {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..];
    let from_line = end.split_once('\n').filter(|(cut, _)| end.len() < text.len() && cut.len() < bytes / 4);
    from_line.map_or(end, |(_, rest)| rest)
}

/// `what` names the argument.
pub fn check_body(what: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        refuse!("The {what} is empty; nothing was sent. Give it some text.");
    }
    if text.len() > limits::BODY_BYTES {
        refuse!(
            Limit,
            "The {what} is {} bytes, over the limit of {} KiB; nothing was sent. Put the text in a file and send its path.",
            text.len(),
            limits::BODY_BYTES >> 10
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_may_fill_the_limit_but_not_pass_it() {
        assert!(check_body("body", &"x".repeat(limits::BODY_BYTES)).is_ok());
        assert!(check_body("body", &"x".repeat(limits::BODY_BYTES + 1)).is_err());
        assert!(check_body("body", " \n").is_err());
    }

    #[test]
    fn quotes_and_limits_read_as_written() {
        assert_eq!(block_quote("a\rb\n"), "> a\r> b\n");
        let refusal = check_body("body", &"x".repeat(limits::BODY_BYTES + 1)).unwrap_err();
        assert!(refusal.to_string().contains("256 KiB"));
    }
}
