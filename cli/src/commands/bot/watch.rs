//! Follows a headless bot's work.

use anyhow::Result;
use crewline_shared::protocol::{WatchLine, request};

use crate::context::Context;
use crate::output::{self, Screen};
use crate::{following, render};

pub async fn follow(context: &Context, handle: String) -> Result<()> {
    let bot = context.find_bot(handle).await?;
    let place = if bot.terminal { " Its work is not shown while it is open in a terminal." } else { "" };
    output::remark(&format!(
        "@{} is {}.{place} Ctrl-C stops watching, and leaves the bot alone.",
        bot.handle, bot.presence
    ));
    let (context, mut after) = (&context.starting_no_broker(), 0);
    following::repeat(context, async || {
        let request = request::Watch { bot: context.bot(bot.handle.clone()), after };
        for line in context.client.owner(request).await? {
            after = line.number;
            context.options.show(&line, |WatchLine { time, kind, text, .. }| {
                let kind = kind.to_string().replace('_', " ");
                Screen::default().heading(format!("{} {kind}", render::local_time(*time))).body(text)
            })?;
        }
        Ok(())
    })
    .await
}
