use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use crewline_shared::protocol::{Config, Status, request};
use serde_json::json;

use crate::context::Context;
use crate::input;
use crate::output::{self, Screen};

/// The broker binds a new address a moment after it has stored it.
const LISTENER_WAIT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(20);

/// Show or change the broker's settings
///
/// They are kept, and take effect at once.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  crewline config\n  crewline config set notify 'notify-send crewline \"$(cat)\"'")]
pub struct Args {
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Change a setting
    #[command(
        after_help = "Examples:\n  crewline config set http 127.0.0.1:8787\n  crewline config set sleep-after 30m"
    )]
    Set {
        /// The setting
        key: Key,
        /// Its value; origins takes several
        #[arg(required = true)]
        value: Vec<String>,
    },
    /// Put a setting back to its default
    #[command(after_help = "Example:\n  crewline config unset http")]
    Unset {
        /// The setting
        key: Key,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Key {
    /// The address on which to serve MCP over HTTP
    Http,
    /// The URLs by which other machines and web pages reach it
    #[value(alias = "origin")]
    Origins,
    /// The web page's port on this machine; `crewline web` picks one, and unset turns the page off
    #[value(alias = "web_port")]
    WebPort,
    /// The https URL by which your tunnel or proxy serves the web page
    #[value(alias = "web_url")]
    WebUrl,
    /// A shell command that is run when something waits for you, with the text on its stdin
    Notify,
    /// How long an idle bot stays awake
    #[value(alias = "sleep_after")]
    SleepAfter,
    /// How long a turn waits for an approval; a later answer still resumes the task
    #[value(alias = "approval_wait")]
    ApprovalWait,
    /// How many model processes may run at once
    #[value(alias = "max_runs")]
    MaxRuns,
}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        let mut config = context.client.owner(request::Config).await?;
        if let Some(change) = self.change {
            let (key, values) = match change {
                Change::Set { key, value } => (key, value),
                Change::Unset { key } => (key, Vec::new()),
            };
            set(&mut config, key, values)?;
            let before = context.client.owner(request::Status).await?;
            config = context.client.owner(request::SetConfig(config)).await?;
            if key == Key::Http && config.http.is_some() {
                report_listener(&context, before).await?;
            }
        }
        let Config { http, origins, web_port, web_url, notify, sleep_after, approval_wait, .. } = config;
        let max_runs = context.client.owner(request::Status).await?.max_runs;
        let [sleep_after, approval_wait] =
            [sleep_after, approval_wait].map(|span| humantime::format_duration(span).to_string());
        let shown = json!({
            "http": http, "origins": origins, "notify": notify, "sleep_after": sleep_after, "approval_wait": approval_wait,
            "max_runs": max_runs, "web_port": web_port, "web_url": web_url,
        });
        context.options.show(&shown, |_| {
            let or_none = |value: Option<String>| value.filter(|value| !value.is_empty()).unwrap_or("(none)".into());
            Screen::default().fields([
                ("http", or_none(http)),
                ("origins", or_none(Some(origins.join(" ")))),
                ("web-port", or_none(web_port.map(|port| port.to_string()))),
                ("web-url", or_none(web_url)),
                ("notify", or_none(notify)),
                ("sleep-after", sleep_after),
                ("approval-wait", approval_wait),
                ("max-runs", max_runs.to_string()),
            ])
        })
    }
}

/// No values means the default.
fn set(config: &mut Config, key: Key, mut values: Vec<String>) -> Result<()> {
    values.retain(|value| !value.trim().is_empty());
    let words = (!values.is_empty()).then(|| values.join(" "));
    let span = |default| words.as_deref().map_or(Ok(default), input::duration).map_err(|advice| anyhow!(advice));
    match key {
        Key::Http if values.len() > 1 => bail!("http takes one address, such as 127.0.0.1:8787."),
        Key::Notify if values.len() > 1 => bail!("notify takes one shell command: put all of it in quotes."),
        Key::Http => config.http = words,
        Key::Origins => config.origins = values,
        Key::MaxRuns => {
            let number = words.as_deref().map(|words| words.trim().parse()).transpose();
            config.max_runs = number.map_err(|_| anyhow!("max-runs takes a whole number, such as 8."))?;
        }
        Key::WebPort => {
            let number = words.as_deref().map(|words| words.trim().parse()).transpose();
            config.web_port = number.map_err(|_| anyhow!("web-port takes a number up to 65535, such as 8790."))?;
        }
        Key::WebUrl => config.web_url = words,
        Key::Notify => config.notify = words,
        Key::SleepAfter => config.sleep_after = span(Config::default().sleep_after)?,
        Key::ApprovalWait => config.approval_wait = span(Config::default().approval_wait)?,
    }
    Ok(())
}

async fn report_listener(context: &Context, before: Status) -> Result<()> {
    let started = Instant::now();
    let status = loop {
        let status = context.client.owner(request::Status).await?;
        let news = (&status.http, &status.http_problem);
        if (news != (&before.http, &before.http_problem) && news != (&None, &None)) || started.elapsed() > LISTENER_WAIT
        {
            break status;
        }
        tokio::time::sleep(PAUSE).await;
    };
    output::remark(&match status.http {
        Some(url) => format!("The broker listens at {url}"),
        None => format!(
            "Warning: the address is kept, but the broker is not listening: {}",
            status.http_problem.as_deref().unwrap_or("see `crewline status`")
        ),
    });
    Ok(())
}
