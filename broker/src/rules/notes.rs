//! The note budget, which ends exchanges in which notes only answer notes.

use crewline_shared::ids::MessageId;

use crate::error::Error;
use crate::model::NoteRun;

/// The opener of a run answers nothing, so it is free.
pub fn spent(sender: NoteRun, budget: u32) -> bool {
    budget > 0 && sender.length > budget
}

/// The receiver's run after this note. The longer of two runs wins, so a third bot cannot reset a loop.
pub fn after_note(sender: NoteRun, receiver: NoteRun, note: MessageId) -> NoteRun {
    let continued = NoteRun { length: sender.length.saturating_add(1), opener: sender.opener.or(Some(note)) };
    if continued.length > receiver.length { continued } else { receiver }
}

pub fn refusal(budget: u32) -> Error {
    Error::Refused(format!(
        "Not sent: {budget} notes in a row have only answered notes, which is this crew's note budget. \
         No answer is owed, so stop here; for real work, send a task. The owner has been told."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_of_any_size_gets_the_same_budget() {
        for size in [2, 3, 7] {
            let mut runs = vec![NoteRun::default(); size];
            let mut sent = 0;
            while !spent(runs[sent % size], 20) {
                runs[(sent + 1) % size] =
                    after_note(runs[sent % size], runs[(sent + 1) % size], MessageId(sent as i64));
                sent += 1;
            }
            assert_eq!(sent, 21, "the opener and 20 answers, in a ring of {size}");
        }
    }

    #[test]
    fn notes_that_answer_nothing_are_free() {
        let (sender, mut receiver) = (NoteRun::default(), NoteRun::default());
        for note in 0..100 {
            receiver = after_note(sender, receiver, MessageId(note));
        }
        assert_eq!(receiver, NoteRun { length: 1, opener: Some(MessageId(0)) });
        assert!(!spent(NoteRun { length: 999, opener: None }, 0));
    }
}
