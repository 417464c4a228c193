//! Adding, changing, starting, stopping and removing bots.

use crewline_shared::bot::Definition;
use crewline_shared::ids::{CallId, MessageId};
use crewline_shared::protocol::{
    BotChange, BotControl, BotRef, BotSettings, BotState, BotView, Engine, NewToken, request,
};
use crewline_shared::text::count;

use crate::auth::Owner;
use crate::context::{Context, uninterrupted};
use crate::crews::{self, Run, presence};
use crate::db::once::{earlier_reply, once};
use crate::db::{CrewId, Filter, RunId, Tx};
use crate::error::{Error, Result, refusal, refuse};
use crate::tasks::{self, Side};
use crate::text::names;
use crate::workspaces::{self, Prepared, Site, Wanted, Workspace, self_test};
use crate::{approvals, courier, engines, mail, routines, runs};

pub async fn add(context: &Context, _: Owner, call: CallId, request: request::AddBot) -> Result<BotView> {
    let (request::AddBot { name, crew, engine, change }, context) = (request, context.clone());
    uninterrupted(async move {
        let _lock = context.workspace_lock.lock().await;
        if let Some(view) = context.db.unsynced(move |tx| earlier_reply(tx, call, None)).await? {
            return Ok(view);
        }
        let name = names::check_bot_name(&name)?;
        let (handle, definition) = (names::handle(&name), changed(Definition::new(engine), engine, &change)?);
        let settings = definition.settings.clone();
        let checking = context.db.unsynced(move |tx| {
            let crew = crews::crew_meant(tx, crew.as_deref())?;
            crews::check_handle_is_free(tx, &crew, &handle)?;
            Ok((Site::new(&crew.name, &handle, Workspace::default(), crews::setup(tx, crew.id)?, &settings), crew.name))
        });
        let ((site, crew_name), db) = (checking.await?, context.db.clone());
        let store = move |prepared: Prepared| async move {
            let adding = move |tx: &Tx| {
                let bot = crews::add_bot(tx, &crews::crew_named(tx, &crew_name)?, &name, engine)?;
                runs::added(tx);
                save(tx, &bot, &definition, Some(prepared), "added by the owner")
            };
            db.synced(move |tx| once(tx, call, None, || adding(tx))).await
        };
        let wanted = Wanted { dir: change.dir, worktree_of: change.worktree_of };
        workspaces::prepare(&context.home, site, wanted, store).await
    })
    .await
}

pub async fn set(context: &Context, _: Owner, bot: BotRef, change: BotChange) -> Result<BotView> {
    let moves = change.dir.is_some() || change.worktree_of.is_some();
    // An empty path means the bot's own folder under `work/` again.
    let dir = change.dir.clone().filter(|dir| !dir.as_os_str().is_empty());
    let wanted = Wanted { dir, worktree_of: change.worktree_of.clone() };
    let judge = move |tx: &Tx| {
        let bot = crews::bot_named(tx, &bot)?;
        let old = crews::definition(tx, bot.member)?;
        let new = changed(old.clone(), engine_of(&bot)?, &change)?;
        Result::<_>::Ok((bot, old, new))
    };
    let (db, judge_again) = (context.db.clone(), judge.clone());
    let store = move |prepared| async move {
        db.synced(move |tx| {
            let (bot, old, new) = judge_again(tx)?;
            if old.settings.narrows(&new.settings) {
                runs::stop_processes(tx, &bot, "it may do less now")?;
            }
            // The change may be the cure for what made the broker hold it.
            runs::try_again(tx, &bot)?;
            save(tx, &crews::run(tx, bot.id)?, &new, prepared, "changed by the owner")
        })
        .await
    };
    if !moves {
        return store(None).await;
    }
    let context = context.clone();
    uninterrupted(async move {
        let _lock = context.workspace_lock.lock().await;
        let site = context.db.unsynced(move |tx| {
            let (bot, _, new) = judge(tx)?;
            let crew = crews::crew(tx, bot.crew)?;
            Ok(Site::new(&crew.name, &bot.handle, Workspace::default(), crews::setup(tx, crew.id)?, &new.settings))
        });
        workspaces::prepare(&context.home, site.await?, wanted, move |prepared| store(Some(prepared))).await
    })
    .await
}

fn changed(definition: Definition, engine: Engine, change: &BotChange) -> Result<Definition> {
    definition.changed(engine, change).map_err(|mistake| refusal!("{mistake}"))
}

fn engine_of(bot: &Run) -> Result<Engine> {
    bot.engine.ok_or_else(|| Error::Fault("the owner was taken for a bot".into()))
}

fn save(tx: &Tx, bot: &Run, definition: &Definition, prepared: Option<Prepared>, cause: &str) -> Result<BotView> {
    crews::save_definition(tx, bot, definition, cause)?;
    let old = crews::workspace(tx, bot.id)?;
    if let Some(Prepared { workspace, commit, .. }) = prepared.filter(|new| new.is_new || new.workspace != old) {
        crews::set_workspace(tx, bot.id, &workspace)?;
        commit.map_or(Ok(()), |commit| crews::set_last_commit(tx, bot.id, &commit))?;
        // An agent keeps its conversations by folder.
        if workspace.dir != old.dir && bot.can(|engine| engine.has_conversation) {
            runs::stop_process(tx, bot, "it has another folder")?;
            if bot.in_terminal() {
                crews::set_conversation(tx, bot.id, None)
            } else {
                runs::fresh_conversation(tx, bot)
            }?;
        }
    }
    // Crewmates may read a worktree, so their settings change too.
    crews::wake_all(tx, Filter::Only(bot.crew))?;
    view(tx, bot)
}

/// Answered once the control has taken effect: a process that is to end has gone, and a removed bot is cleared up.
pub async fn control(
    context: &Context,
    owner: Owner,
    call: CallId,
    bot: BotRef,
    control: BotControl,
) -> Result<BotView> {
    let controlling = context.db.synced(move |tx| {
        once(tx, call, None, || {
            let bot = crews::bot_named(tx, &bot)?;
            let runs: Vec<RunId> = crews::runs_of(tx, bot.member)?.iter().map(|run| run.id).collect();
            apply_control(tx, owner, &bot, control).map(|()| (bot.id, runs))
        })
    });
    let (bot, runs): (RunId, Vec<RunId>) = controlling.await?;
    for run in runs {
        match control {
            BotControl::Remove => context.db.wait(move |tx| runs::cleared_up(tx, run)).await?,
            BotControl::Stop => context.db.wait(move |tx| runs::process_gone(tx, run)).await?,
            BotControl::Restart => context.db.wait(move |tx| runs::stopped_process_gone(tx, run)).await?,
            BotControl::Start | BotControl::Reset => {}
        }
    }
    context.db.unsynced(move |tx| view(tx, &crews::run(tx, bot)?)).await
}

fn apply_control(tx: &Tx, owner: Owner, bot: &Run, control: BotControl) -> Result<()> {
    match control {
        BotControl::Restart | BotControl::Reset if bot.in_terminal() => {
            refuse!(InTerminal, "@{} is open in a terminal, where /clear starts a fresh conversation.", bot.handle)
        }
        BotControl::Start => crews::set_hold(tx, bot, None),
        BotControl::Stop => crews::set_hold(tx, bot, Some(presence::plain(BotState::Stopped))),
        BotControl::Restart => {
            runs::stop_processes(tx, bot, "the owner restarts it").and_then(|()| crews::set_hold(tx, bot, None))
        }
        BotControl::Reset if !bot.can(|engine| engine.has_conversation) => {
            refuse!("@{} has no conversation that the broker keeps: only a claude bot does.", bot.handle)
        }
        BotControl::Reset => {
            runs::stop_process(tx, bot, "the owner resets it").and_then(|()| runs::fresh_conversation(tx, bot))
        }
        BotControl::Remove => remove(tx, owner, bot).map(drop),
    }
}

/// Returns the runs that are now ending.
pub(super) fn remove(tx: &Tx, _: Owner, bot: &Run) -> Result<Vec<RunId>> {
    let ending = crews::runs_of(tx, bot.member)?;
    let (mut open_tasks, mut waiting, mut anyone_waits) = (0, 0, false);
    for run in &ending {
        // Removal would delete the worktree under it.
        if run.in_terminal() {
            refuse!(InTerminal, "@{} is open in a terminal.", bot.handle);
        }
        runs::end(tx, run)?;
        open_tasks += tasks::count_open(tx, run.id, Side::Assigned, MessageId(0))?;
        waiting += mail::pending(tx, run.id)?;
        anyone_waits |= mail::waiting_from_members(tx, run.id)?;
    }
    crews::remove_bot(tx, bot)?;
    routines::remove_those_of(tx, bot.member)?;
    if open_tasks > 0 || anyone_waits {
        let (tasks, mail) = (count(open_tasks, "open task"), count(waiting, "message"));
        mail::tell_owner(
            tx,
            bot.crew,
            &format!("@{} was removed: {tasks} failed, and {mail} went undelivered.", bot.handle),
        )?;
    }
    Ok(ending.iter().map(|run| run.id).collect())
}

/// A token for the owner's own client. The bot's last one stops working.
pub fn new_token(tx: &Tx, _: Owner, bot: &BotRef) -> Result<NewToken> {
    let bot = crews::bot_named(tx, bot)?;
    if bot.is_supervised() {
        let engine = engine_of(&bot)?;
        refuse!(NotExternal, "@{} is a {engine} bot, which the broker runs with a token of its own.", bot.handle);
    }
    Ok(NewToken { token: runs::replace_token(tx, &bot)?, crew: crews::crew(tx, bot.crew)?.name, handle: bot.handle })
}

/// A running process has the rule too, so it is ended. Its turn resumes in the next.
pub fn revoke_grant(tx: &Tx, owner: Owner, bot: &BotRef, rule: &str) -> Result<BotView> {
    let bot = crews::bot_named(tx, bot)?;
    approvals::revoke_grant(tx, owner, &bot, rule)?;
    runs::stop_processes(tx, &bot, "a grant was revoked")?;
    view(tx, &bot)
}

/// With nothing left out, so it may hold secrets.
pub fn settings(tx: &Tx, bot: &Run) -> Result<BotSettings> {
    Ok(BotSettings { worktree: crews::workspace(tx, bot.id)?.worktree, ..crews::definition(tx, bot.member)?.settings })
}

/// Tries each sandbox that a bot is to run in, so that views can say whether it works. Returns what is wrong.
pub async fn test_sandboxes(context: &Context) -> Result<Option<String>> {
    let engines = context.db.unsynced(|tx| {
        let mut engines = Vec::new();
        for bot in crews::bots(tx, Filter::Everything)?.iter().filter(|bot| bot.is_supervised()) {
            let (site, engine) = (runs::site(tx, bot)?, engine_of(bot)?);
            // Set-up has the sandbox of a confined program.
            let needed = if site.confined {
                Some(engine)
            } else {
                site.setup.filter(|_| site.crew.sandbox.enabled).map(|_| Engine::Command)
            };
            engines.extend(needed.filter(|engine| !engines.contains(engine)));
        }
        Ok(engines)
    });
    for engine in engines.await? {
        if let Err(problem) = engines::test_sandbox(&context.home, engine).await {
            return Ok(Some(problem));
        }
    }
    Ok(None)
}

pub fn views(tx: &Tx, crews: Filter<CrewId>) -> Result<Vec<BotView>> {
    crews::bots(tx, crews)?.iter().map(|bot| view(tx, bot)).collect()
}

pub fn view(tx: &Tx, bot: &Run) -> Result<BotView> {
    let (crew, workspace) = (crews::crew(tx, bot.crew)?, crews::workspace(tx, bot.id)?);
    let Definition { role, program, settings } = crews::definition(tx, bot.member)?;
    let sandboxed = bot.is_supervised() && settings.sandbox && crews::setup(tx, crew.id)?.sandbox.enabled;
    // A bot's own view takes in its work on changes.
    let (mut presence, mut open_tasks, mut waiting_mail) = (courier::presence(tx, bot, &crew)?, 0, 0);
    for run in crews::runs_of(tx, bot.member)?.iter().filter(|run| bot.change.is_none() || run.id == bot.id) {
        open_tasks += tasks::count_open(tx, run.id, Side::Assigned, MessageId(0))?;
        waiting_mail += mail::pending(tx, run.id)?;
        if run.id != bot.id
            && matches!(presence.state, BotState::Asleep | BotState::Idle)
            && presence::activity(tx, run).is_some()
        {
            presence = courier::presence(tx, run, &crew)?;
        }
    }
    Ok(BotView {
        sandboxed: sandboxed && self_test::known_problem().is_none(),
        handle: bot.address(),
        name: bot.name.clone(),
        role,
        engine: engine_of(bot)?,
        dir: workspace.dir,
        program,
        settings: BotSettings { worktree: workspace.worktree, ..settings }.without_secrets(),
        terminal: bot.in_terminal(),
        presence,
        open_tasks,
        waiting_mail,
        settings_pending: runs::has_earlier_settings(tx, bot)?,
        crew: crew.name,
    })
}
