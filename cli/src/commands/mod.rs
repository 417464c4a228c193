//! One file a command.

mod account;
mod approve;
mod ask;
mod backup;
mod bot;
mod change;
mod completions;
mod config;
mod crew;
mod demo;
mod deny;
mod dismiss;
mod doctor;
mod inbox;
mod init;
mod log;
mod man;
mod prune;
mod restore;
mod retry;
mod routine;
mod run;
mod send;
mod serve;
mod service;
mod spec;
mod spend;
mod status;
mod status_line;
mod stop;
mod task;
mod tasks;
mod top;
mod up;
mod web;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use crate::context::{Context, Options};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Demo(demo::Args),
    Init(init::Args),
    Up(up::Args),
    Change(Group<change::Command>),
    Ask(ask::Args),
    Send(send::Args),
    Run(run::Args),
    Web(web::Args),
    Top(top::Args),
    Inbox(inbox::Args),
    Approve(approve::Args),
    Deny(deny::Args),
    Tasks(tasks::Args),
    Task(Group<task::Command>),
    Log(log::Args),
    Retry(retry::Args),
    Dismiss(dismiss::Args),
    Crew(Group<crew::Command>),
    Bot(Group<bot::Command>),
    Routine(Group<routine::Command>),
    Spec(Group<spec::Command>),
    Status(status::Args),
    Spend(spend::Args),
    Config(config::Args),
    Account(account::Args),
    Doctor(doctor::Args),
    Serve(serve::Args),
    Stop(stop::Args),
    Service(Group<service::Command>),
    Backup(backup::Args),
    Restore(restore::Args),
    Prune(prune::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    Man(man::Args),
    #[command(hide = true)]
    StatusLine(status_line::Args),
    #[command(hide = true)]
    Relay {
        #[arg(long)]
        proxy_socket: Option<std::path::PathBuf>,
        ports: Vec<u16>,
    },
    /// Serve the crew tools over MCP on stdio, as crewline-mcp does
    #[command(after_help = "Example:\n  CREWLINE_TOKEN=$(crewline bot token @editor) crewline mcp")]
    Mcp,
    /// Run one bot's program for the broker
    #[command(hide = true, disable_help_flag = true)]
    Keep {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

// clap defers a command's arguments, but not a bare list of subcommands.
#[derive(clap::Args)]
pub struct Group<C: clap::Subcommand> {
    #[command(subcommand)]
    command: C,
}

impl Command {
    pub fn run(self, options: Options) -> Result<ExitCode> {
        match self {
            Self::Demo(args) => block_on(args.run(options)),
            Self::Init(args) => as_client(options, |context| args.run(context)),
            Self::Up(args) => as_client(options, |context| args.run(context)),
            Self::Change(Group { command }) => as_client(options, |context| command.run(context)),
            Self::Ask(args) => as_client(options, |context| args.run(context)),
            Self::Send(args) => as_client(options, |context| args.run(context)),
            Self::Inbox(args) => as_client(options, |context| args.run(context)),
            Self::Tasks(args) => as_client(options, |context| args.run(context)),
            Self::Task(Group { command }) => as_client(options, |context| command.run(context)),
            Self::Log(args) => as_client(options, |context| args.run(context)),
            Self::Retry(args) => as_client(options, |context| args.run(context)),
            Self::Crew(Group { command }) => as_client(options, |context| command.run(context)),
            Self::Bot(Group { command }) => as_client(options, |context| command.run(context)),
            Self::Status(args) => as_client(options, |context| args.run(context)),
            Self::Approve(args) => as_client(options, |context| args.run(context)),
            Self::Deny(args) => as_client(options, |context| args.run(context)),
            Self::Dismiss(args) => as_client(options, |context| args.run(context)),
            Self::Routine(Group { command }) => as_client(options, |context| command.run(context)),
            Self::Spend(args) => as_client(options, |context| args.run(context)),
            Self::Config(args) => as_client(options, |context| args.run(context)),
            Self::Account(args) => as_client(options, |context| args.run(context)),
            Self::StatusLine(args) => as_client(options, |context| args.run(context)),
            Self::Backup(args) => as_client(options, |context| args.run(context)),
            Self::Prune(args) => as_client(options, |context| args.run(context)),
            Self::Web(args) => as_client(options, |context| args.run(context)),
            Self::Top(args) => as_client(options, |context| args.run(context)),
            Self::Doctor(args) => as_client(options, |context| args.run(context)),
            Self::Spec(Group { command }) => as_client(options, |context| command.run(context)),
            Self::Run(args) => return as_client(options, |context| args.run(context)),
            Self::Restore(args) => args.run(options),
            Self::Serve(args) => args.run(&options),
            Self::Stop(args) => as_client(options, |context| args.run(context)),
            Self::Service(Group { command }) => as_client(options, |context| command.run(context)),
            Self::Completions(args) => args.run(&options),
            Self::Man(args) => args.run(&options),
            Self::Relay { proxy_socket, ports } => {
                block_on(async { Ok(crewline_broker::relay(proxy_socket, ports).await?) })
            }
            Self::Mcp => return Ok(crewline_shim::main()),
            // Taken from the process, because the parser would drop a `--` or a global flag.
            Self::Keep { .. } => {
                return Ok(crate::exit::of_child(crewline_broker::keep(
                    std::env::args_os().skip_while(|word| word != "keep").skip(1).collect(),
                )));
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

// With these two inlined, every command would touch as much stack as the largest needs.
#[inline(never)]
fn as_client<T, F: Future<Output = Result<T>>>(options: Options, command: impl FnOnce(Context) -> F) -> Result<T> {
    let context = Context::from_env(options)?;
    block_on(async {
        account::offer_secrets(&context).await;
        command(context).await
    })
}

#[inline(never)]
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
