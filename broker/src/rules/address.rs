//! What to say when an address names nobody.

use super::names;
use super::text::quoted;
use crate::error::Error;

const LISTED: usize = 20;

/// The likeliest meant comes first.
pub fn nearest_first(wanted: &str, mut known: Vec<String>) -> Vec<String> {
    let wanted = names::handle(wanted);
    known.sort_by_cached_key(|name| (strsim::damerau_levenshtein(&wanted, &names::handle(name)), name.clone()));
    known.dedup();
    known.truncate(LISTED);
    known
}

pub fn no_such_bot(wanted: &str, handles: Vec<String>) -> Error {
    let handles: Vec<String> = nearest_first(wanted, handles).iter().map(|handle| format!("@{handle}")).collect();
    Error::Refused(if handles.is_empty() {
        format!("There is no bot {}. Add one with `crewline bot add`.", quoted(wanted))
    } else {
        format!("There is no bot {}. Use one of: {}.", quoted(wanted), handles.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_handle_is_offered_first() {
        let refusal = no_such_bot("@Helpr", vec!["owner".into(), "builder".into(), "helper".into()]).to_string();
        assert!(refusal.contains("one of: @helper, "), "{refusal}");
    }
}
