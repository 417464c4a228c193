//! What only the owner can do.

use crewline_shared::ids::{CallId, MessageId};
use crewline_shared::protocol::{Answerable, OwnerRequest, Status, request};
use serde_json::value::RawValue;

use super::{Api, HttpStatus, mcp, reply, web};
use crate::admin::{self, bots};
use crate::auth::{Actor, Owner};
use crate::db::once::once;
use crate::db::{Db, Durability, Filter, Tx};
use crate::error::{Result, refusal};
use crate::maintenance::{backup, checkup, prune};
use crate::specs::owner::OwnersCall;
use crate::{changes, courier, crews, events, history, mail, routines, runs, spend};

pub async fn answer(api: &Api, owner: Owner, id: CallId, request: OwnerRequest) -> Result<Box<RawValue>> {
    use OwnerRequest::*;
    let (context, db) = (&api.context, &api.context.db);
    let specs = OwnersCall { specs: &api.specs, owner, call: id };
    let reach = move |tx: &Tx, crew: Option<String>| Actor::Owner(owner).reach(tx, crew.as_deref());
    match request {
        Status => reply(request::Status, |_| status(api)).await,
        Stop => {
            context.stopping.cancel();
            reply(request::Stop, async |_| Ok(std::process::id())).await
        }
        Config => short(db, request::Config, |tx, _| crews::config(tx)).await,
        SetConfig(mut r) => {
            mcp::check(&r.0).and_then(|()| web::check(&mut r.0)).map_err(|why| refusal!("{why}"))?;
            reply(r, |r| db.synced(move |tx| admin::set_config(tx, owner, r.0))).await
        }
        UseAccount(r) => reply(r, |r| admin::account::choose(context, owner, r.0)).await,
        OfferSecrets(r) => reply(r, |r| admin::account::offer_secrets(context, owner, r.0)).await,
        Checkup => reply(request::Checkup, async |_| Ok(checkup::findings(context, owner).await)).await,
        Backup(r) => reply(r, |r| backup::back_up(&context.home, owner, r.0)).await,
        Prune(r) => reply(r, |r| prune::prune(context, &api.search, owner, r.before, r.dry_run)).await,
        Events(r) => {
            reply(r, |request::Events { crew, after }| {
                db.wait(move |tx| history::events_after(tx, reach(tx, crew)?, after))
            })
            .await
        }
        Moved(r) => reply(r, |request::Moved(seen)| db.wait(move |tx| events::moved(tx, seen))).await,

        OpenWeb(r) => reply(r, |r| web::link(api, owner, r.public)).await,
        WebSessions => reply(request::WebSessions, async |_| Ok(api.web.sessions.list(owner, db.now()))).await,
        EndWebSessions(r) => reply(r, async |r| api.web.sessions.end(owner, r.0.as_deref(), db.now())).await,

        AddCrew(r) => {
            admin::crews::check_paths(context, &r.change)?;
            change(db, id, r, move |tx, r| admin::crews::add(tx, owner, &r.name, r.change)).await
        }
        SetCrew(r) => {
            admin::crews::check_paths(context, &r.change)?;
            change(db, id, r, move |tx, r| admin::crews::set(tx, owner, &r.crew, r.change)).await
        }
        CrewSetup(r) => short(db, r, |tx, r| crews::setup(tx, crews::crew_named(tx, &r.0)?.id)).await,
        Prove(r) => reply(r, |r| Box::pin(runs::proof::prove(context, owner, r.crew, r.repository))).await,
        RemoveCrew(r) => reply(r, |r| admin::crews::remove(context, owner, id, r.0)).await,
        Crews => short(db, request::Crews, |tx, _| admin::crews::views(tx)).await,

        AddBot(r) => reply(r, |r| bots::add(context, owner, id, r)).await,
        SetBot(r) => reply(r, |r| bots::set(context, owner, r.bot, r.change)).await,
        ControlBot(r) => reply(r, |r| bots::control(context, owner, id, r.bot, r.control)).await,
        Bots(r) => {
            bots::test_sandboxes(context).await?;
            short(db, r, move |tx, r| bots::views(tx, reach(tx, r.crew)?)).await
        }
        Bot(r) => {
            bots::test_sandboxes(context).await?;
            short(db, r, |tx, r| bots::view(tx, &crews::run_named(tx, &r.0)?)).await
        }
        // Not `change`, which would store the token with the reply.
        BotToken(r) => reply(r, |r| db.synced(move |tx| bots::new_token(tx, owner, &r.0))).await,
        BotSettings(r) => short(db, r, |tx, r| bots::settings(tx, &crews::bot_named(tx, &r.0)?)).await,
        Attach(r) => reply(r, |r| runs::terminal::attach(context, owner, r.bot, r.lock, r.variables)).await,
        Watch(r) => {
            reply(r, |request::Watch { bot, after }| db.wait(move |tx| history::steps_after(tx, owner, &bot, after)))
                .await
        }
        RecentSteps(r) => long(db, r, move |tx, r| history::recent::steps(tx, owner, &r.bot, r.most)).await,

        Log(r) => reply(r, |r| history::log(db, &api.search, owner, r.0)).await,
        RecentLog(r) => reply(r, |r| history::recent::log(db, &api.search, owner, r)).await,
        RecentTasks(r) => long(db, r, move |tx, r| history::recent::tasks(tx, reach(tx, r.crew)?, r.before)).await,
        CountInbox(r) => long(db, r, move |tx, r| history::inbox_count(tx, reach(tx, r.crew)?)).await,
        Summarise(r) => long(db, r, move |tx, r| changes::views::digest(tx, reach(tx, r.crew)?, r.since)).await,
        Inbox(r) => {
            long(db, r, move |tx, r| history::inbox(tx, reach(tx, r.crew)?, r.after.unwrap_or(MessageId(0)))).await
        }
        InboxRead(r) => {
            reply(r, |r| db.in_slices(Durability::Unsynced, r.0, move |tx, id| mail::mark_read(tx, owner, id))).await
        }
        Retry(r) => change(db, id, r, move |tx, r| courier::retry(tx, owner, r.0)).await,
        Dismiss(r) => change(db, id, r, move |tx, r| courier::dismiss(tx, owner, r.0)).await,
        Answer(r) => change(db, id, r, move |tx, r| admin::answer_approval(tx, owner, r.approval, &r.answer)).await,
        Revoke(r) => change(db, id, r, move |tx, r| bots::revoke_grant(tx, owner, &r.bot, &r.rule)).await,
        Spend(r) => long(db, r, move |tx, r| spend::report(tx, reach(tx, r.crew)?, r.days)).await,
        SpendByDay(r) => {
            long(db, r, move |tx, r| changes::views::with_titles(tx, spend::by_day(tx, reach(tx, r.crew)?, r.days)?))
                .await
        }
        TaskDiff(r) => reply(r, |r| runs::work::task_diff(context, owner, r.0)).await,

        AddChanges(r) => reply(r, |r| Box::pin(changes::adding::by_owner(context, owner, id, r))).await,
        Changes(r) => reply(r, |r| Box::pin(changes::views::list(context, owner, r.crew, r.all, r.after))).await,
        FindChange(r) => short(db, r, |tx, r| changes::find(tx, Filter::Everything, &r.0)).await,
        Change(r) => reply(r, |r| Box::pin(changes::views::one(context, owner, r.0))).await,
        ShowChange(r) => reply(r, |r| Box::pin(changes::views::detail(context, owner, r.change, r.mark_seen))).await,
        DiffChange(r) => {
            reply(r, |r| Box::pin(changes::diffs::of_latest(context, owner, r.change, r.since_review))).await
        }
        DiffRevision(r) => reply(r, |r| Box::pin(changes::diffs::of_revision(context, owner, r))).await,
        SettledChanges(r) => {
            long(db, r, move |tx, r| changes::views::settled(tx, reach(tx, r.crew)?, r.before, r.most)).await
        }
        RecentChangeLog(r) => {
            long(db, r, move |tx, r| changes::views::recent_log(tx, owner, r.change, r.only_checks, r.before)).await
        }
        ChangeLog(r) => long(db, r, move |tx, r| changes::views::log(tx, owner, r.change, r.after)).await,
        CommentOnChange(r) => {
            reply(r, |r| Box::pin(changes::owner::comment(context, owner, id, r.change, r.comment))).await
        }
        ActOnChanges(r) => reply(r, |r| Box::pin(changes::owner::act(context, owner, id, r.changes, r.action))).await,

        AddRoutine(r) => change(db, id, r, move |tx, r| routines::add(tx, owner, r.routine, r.crew, r.replace)).await,
        Routines(r) => short(db, r, move |tx, r| routines::views(tx, reach(tx, r.crew)?)).await,
        RemoveRoutine(r) => {
            change(db, id, r, move |tx, r| routines::remove(tx, owner, reach(tx, r.crew)?, &r.name)).await
        }

        SpecList(r) => reply(r, |r| specs.list(r)).await,
        SpecRead(r) => reply(r, |r| specs.read(r)).await,
        SpecHistory(r) => reply(r, |r| specs.history(r)).await,
        SpecSearch(r) => reply(r, |r| specs.search(r)).await,
        SpecImport(r) => reply(r, |r| specs.import(r)).await,
        SpecExport(r) => reply(r, |r| specs.export(r)).await,
        SpecRemove(r) => reply(r, |r| specs.remove(r)).await,
        SpecProposals(r) => reply(r, |r| specs.proposals(r)).await,
        SpecDiff(r) => reply(r, |r| specs.diff(r)).await,
        SpecComment(r) => reply(r, |r| specs.comment(r)).await,
        SpecResolve(r) => reply(r, |r| specs.resolve(r)).await,
        SpecApprove(r) => reply(r, |r| specs.approve(r)).await,
        SpecReject(r) => reply(r, |r| specs.reject(r)).await,
        SpecPolicy(r) => reply(r, |r| specs.policy(r)).await,
    }
}

/// A read whose work does not grow with history.
async fn short<R: Answerable + Send + 'static>(
    db: &Db,
    request: R,
    reading: impl FnOnce(&Tx, R) -> Result<R::Reply> + Send + 'static,
) -> Result<Box<RawValue>> {
    reply(request, |request| db.unsynced(move |tx| reading(tx, request))).await
}

/// A read that runs beside the writer.
async fn long<R: Answerable + Send + 'static>(
    db: &Db,
    request: R,
    reading: impl FnOnce(&Tx, R) -> Result<R::Reply> + Send + 'static,
) -> Result<Box<RawValue>> {
    reply(request, |request| db.read(move |tx| reading(tx, request))).await
}

/// A synced operation, which takes effect once however often the call is repeated.
async fn change<R: Answerable + Send + 'static>(
    db: &Db,
    id: CallId,
    request: R,
    operation: impl FnOnce(&Tx, R) -> Result<R::Reply> + Send + 'static,
) -> Result<Box<RawValue>> {
    reply(request, |request| db.synced(move |tx| once(tx, id, None, || operation(tx, request)))).await
}

async fn status(api: &Api) -> Result<Status> {
    let (db, home) = (&api.context.db, &api.context.home);
    let sandbox_problem = bots::test_sandboxes(&api.context).await?;
    let reading = |tx: &Tx| {
        Ok((
            bots::views(tx, Filter::Everything)?,
            history::inbox_count(tx, Filter::Everything)?,
            runs::places::most(tx)?,
        ))
    };
    let (bots, inbox, max_runs) = db.unsynced(reading).await?;
    let HttpStatus { url, problem } = api.http_status();
    let web = api.web.status();
    Ok(Status {
        pid: std::process::id(),
        version: crewline_shared::VERSION.into(),
        home: home.root().into(),
        socket: home.socket(),
        http: url,
        http_problem: problem,
        web: web.url,
        web_problem: web.problem,
        billing: admin::account::billing(),
        sandbox_problem,
        max_runs,
        bots,
        inbox: inbox.to_answer + inbox.unread,
    })
}
