use anyhow::Result;
use crewline_shared::protocol::{WebLink, WebSession, request};
use crewline_shared::text::count;
use crewline_shared::time::{Time, rough};
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};

use crate::context::Context;
use crate::output::{self, Screen};

/// Open the web page: the board, reviews, the inbox, the crew and its specs
///
/// It opens a link that works once, and signs that browser in for 30 days. With --json it only prints the link.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  crewline web\n  crewline web --qr")]
pub struct Args {
    /// Show a QR code that signs a phone in, through the URL of `config set web-url`
    #[arg(long)]
    qr: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the browsers that are signed in
    #[command(after_help = "Example:\n  crewline web sessions")]
    Sessions,
    /// Sign a browser out, at once
    #[command(after_help = "Examples:\n  crewline web revoke 3fa9\n  crewline web revoke --all")]
    Revoke {
        /// The id as `crewline web sessions` shows it, or enough of its start
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        id: Option<String>,
        /// Every session, and every link that has not been used
        #[arg(long)]
        all: bool,
    },
}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        let (client, options) = (&context.client, &context.options);
        match self.command {
            None => open(&context, self.qr).await,
            Some(Command::Sessions) => {
                options.show_list(&client.owner(request::WebSessions).await?, "No browser is signed in.", table)
            }
            Some(Command::Revoke { id, .. }) => {
                let ended = client.owner(request::EndWebSessions(id)).await?;
                options.show(&ended, |ended| output::line(format!("Revoked {}.", count(ended.len(), "session"))))
            }
        }
    }
}

pub async fn open(context: &Context, as_qr_code: bool) -> Result<()> {
    let link = context.client.owner(request::OpenWeb { public: as_qr_code }).await?;
    link.remark.iter().for_each(|remark| output::remark(remark.trim()));
    if context.options.json {
        return output::json(&link);
    }
    let WebLink { url, expires, .. } = link;
    if as_qr_code {
        print_qr_code(&url)?;
    }
    let terms =
        format!("It works once, within {}, and lets its browser act as you.", rough(expires.since(Time::now())));
    // Without a desktop, an opener would start a text browser, which uses the link up.
    let has_desktop = cfg!(target_os = "macos")
        || ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].iter().any(|name| std::env::var_os(name).is_some());
    let opened = match std::env::var("BROWSER") {
        _ if as_qr_code => false,
        Ok(browser) if !browser.is_empty() => open::with_detached(&url, browser).is_ok(),
        _ => has_desktop && open::that_detached(&url).is_ok(),
    };
    let step = match (as_qr_code, opened) {
        (true, _) => "Scan the code, or open this link on your phone.",
        (_, true) => "Your browser is opening this link.",
        (_, false) => "Open this link in your browser.",
    };
    output::remark(&format!("{step} {terms}"));
    output::line(url).print()
}

/// Black on white whatever the terminal's colours, as not every camera reads it the other way round.
fn print_qr_code(url: &str) -> Result<()> {
    let code = QrCode::with_error_correction_level(url, EcLevel::L)?.render::<Dense1x2>().build();
    let (start, end) = if output::is_terminal() { ("\x1b[38;5;16;48;5;231m", "\x1b[0m") } else { ("", "") };
    output::bytes(code.lines().map(|line| format!("{start}{line}{end}\n")).collect::<String>().as_bytes())
}

fn table(sessions: &[WebSession]) -> Screen {
    let row = |session: &WebSession| {
        [
            session.id.clone(),
            session.device(),
            session.url.clone(),
            session.last_used.to_string(),
            session.expires.to_string(),
        ]
    };
    Screen::default().table(["ID", "BROWSER", "URL", "LAST USED", "EXPIRES"], sessions.iter().map(row))
}
