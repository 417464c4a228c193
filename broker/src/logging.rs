//! A log file a day, kept for a week.

use crewline_shared::home::Home;
use crewline_shared::vars;
use tracing::level_filters::LevelFilter;
use tracing_appender::rolling::{InitError, RollingFileAppender, Rotation};
use tracing_subscriber::filter::{FilterExt, Targets};
use tracing_subscriber::prelude::*;

const DAYS_KEPT: usize = 7;

pub fn start(home: &Home) -> Result<(), InitError> {
    let _ = std::fs::create_dir_all(home.logs());
    let files = RollingFileAppender::builder()
        .rotation(Rotation::DAILY)
        .filename_prefix("broker")
        .filename_suffix("log")
        .max_log_files(DAYS_KEPT)
        .build(home.logs())?;
    let chosen = vars::get(vars::LOG).and_then(|filter| filter.to_str()?.parse::<Targets>().ok());
    let chosen = chosen.unwrap_or_else(|| Targets::new().with_default(LevelFilter::INFO));
    // Libraries log whole requests, so only our own lines are ever written.
    let ours = Targets::new().with_target("crewline", LevelFilter::TRACE);
    let layer =
        tracing_subscriber::fmt::layer().with_writer(files).log_internal_errors(false).with_filter(ours.and(chosen));
    let _ = tracing_subscriber::registry().with(layer).try_init();
    // A panic's message can quote the text that caused it.
    std::panic::set_hook(Box::new(|panic| tracing::error!("panic at {:?}", panic.location().map(ToString::to_string))));
    Ok(())
}
