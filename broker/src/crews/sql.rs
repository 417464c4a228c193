use std::path::PathBuf;

use crewline_shared::bot::Definition;
use crewline_shared::ids::{CallId, ChangeId};
use crewline_shared::protocol::{Config, CrewSetup, Duty, Engine, Presence};
use crewline_shared::time::Time;
use uuid::Uuid;

use super::{Crew, Run, Stage};
use crate::db::{CrewId, Filter, MemberId, RunId, Tx, word};
use crate::error::Result;
use crate::workspaces::Workspace;

macro_rules! select_runs {
    ($rest:literal) => {
        concat!(
            "SELECT r.id, member, crew, handle, name, engine, terminal, stage, change, duty,
                    worktree NOT NULL AND standing AS has_worktree,
                    iif(hold NOT NULL, json_object('state', hold, 'until', hold_until, 'reason', hold_reason), NULL) AS hold
             FROM members m JOIN runs r ON r.member = m.id ",
            $rest
        )
    };
}

pub fn crew(tx: &Tx, id: CrewId) -> Result<Crew> {
    tx.one("SELECT * FROM crews WHERE id = ?", [id])
}

pub fn crew_by_handle(tx: &Tx, handle: &str) -> Result<Option<Crew>> {
    tx.first("SELECT * FROM crews WHERE handle = ? AND NOT removed", [handle])
}

pub fn crews(tx: &Tx) -> Result<Vec<Crew>> {
    tx.all("SELECT * FROM crews WHERE NOT removed ORDER BY handle", [])
}

pub fn add_crew(tx: &Tx, handle: &str, name: &str) -> Result<CrewId> {
    tx.one("INSERT INTO crews (handle, name) VALUES (?, ?) RETURNING id", [handle, name])
}

pub fn save_crew(tx: &Tx, crew: &Crew) -> Result<()> {
    let sql =
        "UPDATE crews SET max_hops = ?, note_budget = ?, sends_per_minute = ?, daily_cap_usd = ?, chain_budget_usd = ?,
               paused_since = ?, capped_until = ?, specs = ?, file = ? WHERE id = ?";
    let Crew {
        id, max_hops, note_budget, sends_per_minute, daily_cap_usd: cap, chain_budget_usd: budget, specs, ..
    } = *crew;
    let (paused, capped) = (crew.paused_since.map(|time| time.0), crew.capped_until.map(|time| time.0));
    let file = crew.file.as_ref().map(|file| file.to_string_lossy());
    tx.execute(sql, (max_hops, note_budget, sends_per_minute, cap, budget, paused, capped, specs, file, id))
}

pub fn remove_crew(tx: &Tx, id: CrewId) -> Result<()> {
    tx.execute("UPDATE crews SET removed = 1, paused_since = NULL, capped_until = NULL WHERE id = ?", [id])
}

pub fn setup(tx: &Tx, crew: CrewId) -> Result<CrewSetup> {
    let stored: Option<String> = tx.first("SELECT setup FROM crew_setups WHERE crew = ?", [crew])?;
    Ok(stored.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}

pub fn set_setup(tx: &Tx, crew: CrewId, setup: &CrewSetup) -> Result<()> {
    let sql = "INSERT INTO crew_setups (crew, setup) VALUES (?, ?) ON CONFLICT DO UPDATE SET setup = excluded.setup";
    tx.execute(sql, (crew, serde_json::to_string(setup)?))
}

pub fn may_run_unconfined(tx: &Tx, crew: CrewId) -> Result<bool> {
    Ok(tx.first("SELECT unconfined FROM crew_setups WHERE crew = ?", [crew])?.unwrap_or(false))
}

pub fn allow_running_unconfined(tx: &Tx, crew: CrewId) -> Result<()> {
    tx.execute(
        "INSERT INTO crew_setups (crew, unconfined) VALUES (?, 1) ON CONFLICT DO UPDATE SET unconfined = 1",
        [crew],
    )
}

/// Returns its standing run.
pub fn add_member(tx: &Tx, crew: CrewId, handle: &str, name: &str, engine: Option<Engine>) -> Result<RunId> {
    let sql = "INSERT INTO members (crew, handle, name, engine) VALUES (?, ?, ?, ?) RETURNING id";
    let member: MemberId = tx.one(sql, (crew, handle, name, engine.map(word)))?;
    tx.one("INSERT INTO runs (member, standing) VALUES (?, 1) RETURNING id", [member])
}

pub fn add_run(tx: &Tx, bot: MemberId, change: ChangeId, duty: Duty) -> Result<RunId> {
    let sql = "INSERT INTO runs (member, standing, change, duty) VALUES (?, 0, ?, ?) RETURNING id";
    tx.one(sql, (bot, change.to_string(), word(duty)))
}

/// Oldest first.
pub fn runs_of_change(tx: &Tx, change: ChangeId) -> Result<Vec<Run>> {
    tx.all(select_runs!("WHERE change = ? ORDER BY r.id"), [change.to_string()])
}

pub fn remove_member(tx: &Tx, id: MemberId) -> Result<()> {
    tx.execute("UPDATE members SET removed = 1, hold_until = NULL WHERE id = ?", [id])
}

pub fn set_hold(tx: &Tx, id: MemberId, hold: Option<&Presence>) -> Result<()> {
    let (state, until) = (hold.map(|hold| word(hold.state)), hold.and_then(|hold| hold.until).map(|time| time.0));
    let reason = hold.and_then(|hold| hold.reason.as_deref());
    tx.execute("UPDATE members SET hold = ?, hold_until = ?, hold_reason = ? WHERE id = ?", (state, until, reason, id))
}

pub fn holds_ended(tx: &Tx) -> Result<Vec<Run>> {
    tx.all(select_runs!("WHERE hold_until <= ? AND standing"), [tx.now.0])
}

/// When the next hold of a bot or cap of a crew ends.
pub fn next_hold_end(tx: &Tx) -> Result<Option<Time>> {
    let sql = "SELECT min(time) FROM (SELECT min(hold_until) AS time FROM members WHERE hold_until NOT NULL
               UNION ALL SELECT min(capped_until) FROM crews)";
    tx.one(sql, [])
}

pub fn definition(tx: &Tx, bot: MemberId) -> Result<Definition> {
    Ok(serde_json::from_str(&tx.one::<String>("SELECT definition FROM definitions WHERE member = ?", [bot])?)?)
}

pub fn save_definition(tx: &Tx, bot: MemberId, definition: &Definition) -> Result<()> {
    tx.execute("INSERT OR REPLACE INTO definitions VALUES (?, ?)", (bot, serde_json::to_string(definition)?))
}

pub fn run(tx: &Tx, id: RunId) -> Result<Run> {
    tx.one(select_runs!("WHERE r.id = ?"), [id])
}

/// A bare handle means the standing run.
pub fn run_by_handle(tx: &Tx, crew: CrewId, handle: &str) -> Result<Option<Run>> {
    tx.first(select_runs!("WHERE crew = ? AND handle = ? AND NOT removed AND standing"), (crew, handle))
}

/// The standing run of the last member that had these handles, even if it or its crew was removed.
pub fn latest_run_named(tx: &Tx, crew: &str, handle: &str) -> Result<Option<Run>> {
    let sql = select_runs!(
        "WHERE crew IN (SELECT id FROM crews c WHERE c.handle = ?) AND handle = ? AND standing ORDER BY r.id DESC LIMIT 1"
    );
    tx.first(sql, [crew, handle])
}

pub fn owner_of(tx: &Tx, crew: CrewId) -> Result<Run> {
    tx.one(select_runs!("WHERE crew = ? AND handle = 'owner' AND NOT removed AND standing"), [crew])
}

/// Each bot's standing run.
pub fn bots(tx: &Tx, crews: Filter<CrewId>) -> Result<Vec<Run>> {
    match crews {
        Filter::Only(crew) => tx.all(
            select_runs!("WHERE crew = ? AND NOT removed AND engine NOT NULL AND standing ORDER BY handle"),
            [crew],
        ),
        Filter::Everything => {
            tx.all(select_runs!("WHERE NOT removed AND engine NOT NULL AND standing ORDER BY crew, handle"), [])
        }
    }
}

/// The bot's runs that have not ended.
pub fn runs_of(tx: &Tx, bot: MemberId) -> Result<Vec<Run>> {
    tx.all(select_runs!("WHERE member = ? AND stage != 'ended'"), [bot])
}

/// Every bot's runs that have not ended.
pub fn unfinished_runs(tx: &Tx, crews: Filter<CrewId>) -> Result<Vec<Run>> {
    tx.all(select_runs!("WHERE stage != 'ended' AND engine NOT NULL AND (?1 IS NULL OR crew = ?1)"), [crews])
}

pub fn set_stage(tx: &Tx, run: RunId, stage: Stage) -> Result<()> {
    tx.execute("UPDATE runs SET stage = ? WHERE id = ?", (word(stage), run))
}

pub fn set_terminal(tx: &Tx, run: RunId, lock: Option<CallId>) -> Result<()> {
    tx.execute("UPDATE runs SET terminal = ? WHERE id = ?", (lock.map(|lock| lock.0), run))
}

pub fn conversation(tx: &Tx, run: RunId) -> Result<Option<Uuid>> {
    tx.one("SELECT conversation FROM runs WHERE id = ?", [run])
}

pub fn set_conversation(tx: &Tx, run: RunId, conversation: Option<Uuid>) -> Result<()> {
    tx.execute("UPDATE runs SET conversation = ?2 WHERE id = ?1 AND conversation IS NOT ?2", (run, conversation))
}

pub fn workspace(tx: &Tx, run: RunId) -> Result<Workspace> {
    let (dir, worktree): (PathBuf, Option<String>) = tx.one("SELECT dir, worktree FROM runs WHERE id = ?", [run])?;
    Ok(Workspace { dir, worktree: worktree.as_deref().map(serde_json::from_str).transpose()? })
}

/// The set-up command has yet to run in it.
pub fn set_workspace(tx: &Tx, run: RunId, workspace: &Workspace) -> Result<()> {
    let worktree = workspace.worktree.as_ref().map(serde_json::to_string).transpose()?;
    let sql = "UPDATE runs SET dir = ?, worktree = ?, setup_done = NULL WHERE id = ?";
    tx.execute(sql, (workspace.dir.to_string_lossy(), worktree, run))
}

pub fn last_commit(tx: &Tx, run: RunId) -> Result<Option<String>> {
    tx.one("SELECT last_commit FROM runs WHERE id = ?", [run])
}

pub fn set_last_commit(tx: &Tx, run: RunId, commit: &str) -> Result<()> {
    tx.execute("UPDATE runs SET last_commit = ? WHERE id = ?", (commit, run))
}

pub fn setup_done(tx: &Tx, run: RunId) -> Result<Option<String>> {
    tx.one("SELECT setup_done FROM runs WHERE id = ?", [run])
}

pub fn set_setup_done(tx: &Tx, run: RunId, command: &str) -> Result<()> {
    tx.execute("UPDATE runs SET setup_done = ? WHERE id = ?", (command, run))
}

pub fn config(tx: &Tx) -> Result<Config> {
    Ok(serde_json::from_str(&tx.one::<String>("SELECT config FROM config", [])?)?)
}

pub fn set_config(tx: &Tx, config: &Config) -> Result<()> {
    tx.execute("UPDATE config SET config = ?", [serde_json::to_string(config)?])
}
