//! The broker's life: take the home, serve, and stop cleanly.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use crewline_shared::home::Home;
use crewline_shared::ids::Secret;
use crewline_shared::time::Time;
use crewline_shared::vars;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::api::mcp::{self, HttpOptions};
use crate::api::{Api, socket, web};
use crate::auth::secrets;
use crate::context::Context;
use crate::db::{Db, Store};
use crate::host::{account, process, write_private};
use crate::maintenance::restore::{Restored, replace_database};
use crate::maintenance::{backup, notifier, timer};
use crate::{admin, changes, engines, logging, runs};

/// What a broker that a bot starts needs of the owner's environment, besides the account.
const REMEMBERED: [&str; 8] = ["HOME", "PATH", "USER", "SHELL", "LANG", "TZ", vars::CLAUDE, vars::LOG];
/// Each connected bot takes one; the usual soft limit is 1,024, or 256 on macOS.
const OPEN_FILES: u64 = 10_240;

pub struct ServeOptions {
    pub home: Home,
    /// Leave the terminal's session, and close the standard streams once ready.
    pub detach: bool,
    pub http: HttpOptions,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("a broker already runs in this home")]
    AlreadyRunning,
    #[error("{0}")]
    Failed(String),
}

fn failed<E: std::fmt::Display>(what: &str, path: &Path) -> impl FnOnce(E) -> ServeError {
    move |error| ServeError::Failed(format!("cannot {what} {}: {error}", path.display()))
}

/// Runs the broker until it is stopped. `ready` is called once it accepts calls, with the URL of `/mcp` if that listens.
pub fn serve(options: ServeOptions, ready: impl FnOnce(Option<String>)) -> Result<(), ServeError> {
    let home = &options.home;
    let _lock = take_home(home)?;
    process::locate_programs();
    if options.detach {
        let _ = nix::unistd::setsid();
    }
    // So that the folder it was started in can be deleted or unmounted.
    std::env::set_current_dir(home.root()).map_err(failed("enter", home.root()))?;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(OPEN_FILES.min(hard)), hard);
    }
    logging::start(home).map_err(failed("write logs to", &home.logs()))?;
    let store = Store::open(&home.database()).map_err(failed("open", &home.database()))?;
    let owner_key = owner_key(home).map_err(failed("write", &home.owner_key()))?;
    if remember_environment(home).is_err() {
        tracing::warn!("cannot write {}", home.environment().display());
    }
    let (db, writer) = Db::new(store, &home.database(), Arc::new(Time::now));
    let api = Api::new(Context::new(db, home.clone()), &owner_key);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(failed("serve", home.root()))?;
    runtime.spawn(writer);
    let outcome = runtime.block_on(run(api, options.http, |url| {
        ready(url);
        if options.detach {
            let _ = close_streams();
        }
    }));
    // A thread may still wait for a terminal's lock.
    runtime.shutdown_background();
    outcome
}

async fn run(api: Api, http: HttpOptions, ready: impl FnOnce(Option<String>)) -> Result<(), ServeError> {
    let (context, home) = (&api.context, &api.context.home);
    let switched = account::load(home).map_err(failed("use", &home.account()))?;
    runs::recover(context).await.map_err(failed("open", &home.database()))?;
    if switched {
        context.db.synced(admin::account::report_switch).await.map_err(failed("open", &home.database()))?;
    }
    api.specs.recover().await.map_err(failed("open", &home.database()))?;
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        let (mut signals, stopping) = (signal(kind).map_err(failed("serve", home.root()))?, context.stopping.clone());
        tokio::spawn(async move { signals.recv().await.inspect(|()| stopping.cancel()) });
    }
    let endpoint = mcp::Endpoint::open(api.clone(), http).await.map_err(ServeError::Failed)?;
    let web = web::open(api.clone()).await;
    let listener = socket::listen(home).map_err(failed("listen on", &home.socket()))?;
    tracing::info!("crewline {} started", crewline_shared::VERSION);
    ready(api.http_status().url);
    tokio::spawn(timer::run(context.db.clone()));
    tokio::spawn(notifier::run(context.db.clone()));
    // Bots finish with the socket still open, so that a call in flight is not lost to the stop.
    let bots_ended = CancellationToken::new();
    let connections = tokio::spawn(socket::serve(listener, api.clone(), bots_ended.clone()));
    let requests = tokio::spawn(endpoint.serve(bots_ended.clone()));
    let pages = tokio::spawn(web.serve(bots_ended.clone()));
    tokio::join!(runs::supervise_all(context.clone(), engines::Local(home.clone())), changes::run(context.clone()));
    bots_ended.cancel();
    let _ = tokio::join!(connections, requests, pages);
    // It also waits for the last reports on replies, which are still queued.
    let _ = context.db.unsynced(runs::deadlines::broker_stops).await;
    let _ = fs::remove_file(home.socket());
    tracing::info!("stopped");
    Ok(())
}

/// Checks the backup first, and only then calls `stop_broker` and puts it in the database's place.
pub fn restore(home: &Home, backup: &Path, stop_broker: impl Fn()) -> Result<Restored, ServeError> {
    let failed = |error| ServeError::Failed(format!("cannot restore {}: {error}. Nothing was lost", backup.display()));
    backup::check(backup).map_err(failed)?;
    // A bot's call starts a broker, so one may come up again in between.
    let mut attempts = (0..10).map(|_| {
        stop_broker();
        take_home(home)
    });
    let _lock =
        attempts.find(|lock| !matches!(lock, Err(ServeError::AlreadyRunning))).ok_or(ServeError::AlreadyRunning)??;
    replace_database(home, backup).map_err(failed)
}

/// Takes note of this shell's account, as a broker that it started would, for one that a service manager starts.
/// Returns the names of its secrets.
pub fn remember_account(home: &Home) -> Result<Vec<String>, ServeError> {
    make_home(home)?;
    account::load(home).map(|_| account::secret_names()).map_err(failed("use", &home.account()))
}

fn make_home(home: &Home) -> Result<(), ServeError> {
    for folder in [home.root(), &home.private()] {
        let made = fs::create_dir_all(folder).and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o700)));
        made.map_err(failed("make the folder", folder))?;
    }
    Ok(())
}

/// The lock decides between brokers, and ends with the process. Its file is never deleted.
fn take_home(home: &Home) -> Result<File, ServeError> {
    make_home(home)?;
    let lock = File::options().create(true).append(true).open(home.lock()).map_err(failed("open", &home.lock()))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(ServeError::AlreadyRunning),
        Err(TryLockError::Error(error)) => Err(failed("lock", &home.lock())(error)),
    }
}

fn owner_key(home: &Home) -> io::Result<Secret> {
    if let Some(key) = fs::read_to_string(home.owner_key()).ok().filter(|key| !key.trim().is_empty()) {
        return Ok(Secret::new(&key));
    }
    let key = secrets::fresh("crwo_");
    write_private(&home.owner_key(), key.expose().as_bytes()).map(|()| key)
}

fn remember_environment(home: &Home) -> io::Result<()> {
    let values: BTreeMap<_, _> =
        REMEMBERED.iter().filter_map(|&name| Some((name, std::env::var(name).ok()?))).collect();
    write_private(&home.environment(), &serde_json::to_vec_pretty(&values)?)
}

fn close_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    Ok(nix::unistd::dup2_stderr(&null)?)
}
