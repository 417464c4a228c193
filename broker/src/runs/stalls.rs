//! A headless bot that has ended its turn with an open task, and waits for nobody.

use crate::crews::{self, Run};
use crate::db::Tx;
use crate::error::Result;
use crate::tasks::{self, Task, stall};
use crate::text::{block_quote, quoted};
use crate::{mail, specs};

const LAST_WORDS_BYTES: usize = 8000;
/// How many tasks one operation deals with, so that no other call waits long.
const CHASED_AT_ONCE: usize = 100;
const AWAITS_NOBODY: &str = ", and you are waiting for nobody. Finish it and call complete_task, with status \
    \"failed\" if you cannot. If you need something first, ask for it in a task. If this turn ends with neither, it fails.";
const AWAITS_BACKGROUND: &str = ". If it needs your background work to end first, end your turn. \
    Otherwise finish it and call complete_task.";

/// Why a bot is not in a turn.
#[derive(Clone, Copy)]
pub enum Pause<'a> {
    /// It chose to stop, with these last words.
    TurnEnded(&'a str),
    /// It has long been waiting for background work, which may be a build or a server that never ends.
    Background,
    /// Its process is gone, perhaps in mid-work.
    NoProcess,
}

/// Reminds the bot of each such task. Only a bot that has been reminded and then chooses to stop fails it.
pub fn chase(tx: &Tx, run: &Run, pause: Pause) -> Result<()> {
    let has_mail = mail::pending(tx, run.id)? > 0;
    if has_mail || tasks::working_on(tx, run.id)?.is_none() || tasks::blocked_by_approval(tx, run.id)? {
        return Ok(());
    }
    let (open, mut chased) = (tasks::open_tasks_of_crew(tx, run.crew)?, 0);
    // It was told to end its turn and wait for these.
    let awaited = specs::last_open_proposal(tx, run.crew, run.id)?.max(super::sql::last_open_change(tx, run.id)?);
    for task in stall::stalled(run.id, crews::owner_of(tx, run.crew)?.id, &open) {
        match (pause, task.reminded) {
            _ if Some(task.message) < awaited || tasks::awaits_owners_word(tx, task)? => continue,
            (Pause::TurnEnded(last_words), true) => give_up_on(tx, run, task, last_words)?,
            (Pause::Background, true) => continue,
            (Pause::Background, false) => remind(tx, run, task, AWAITS_BACKGROUND)?,
            _ => remind(tx, run, task, AWAITS_NOBODY)?,
        }
        chased += 1;
        if chased == CHASED_AT_ONCE {
            crews::wake(tx, run.id);
            break;
        }
    }
    Ok(())
}

fn remind(tx: &Tx, run: &Run, task: &Task, advice: &str) -> Result<()> {
    tasks::set_reminded(tx, task, true)?;
    let text = format!("Reminder: {} ({}) is still open{advice}", task.id, quoted(&mail::body(tx, task.message)?));
    mail::notice(tx, run, Some(task.id), &text).map(drop)
}

fn give_up_on(tx: &Tx, run: &Run, task: &Task, last_words: &str) -> Result<()> {
    let words = last_words[..last_words.floor_char_boundary(LAST_WORDS_BYTES)].trim();
    let words = if words.is_empty() { String::new() } else { format!(" Its last words:\n{}", block_quote(words)) };
    tasks::fail(tx, task, &format!("@{} ended its turn without a result, even after a reminder.{words}", run.handle))
}
