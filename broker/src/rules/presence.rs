//! A bot's true state, and what a sender is told about it.

use crewline_shared::protocol::{BotState, Engine, Presence};
use crewline_shared::time::Time;

use crate::model::{Crew, Member};

/// Why this bot is given no mail just now, if it is not.
pub fn hold(bot: &Member, crew: &Crew, now: Time) -> Option<Presence> {
    let own = bot.hold.clone().filter(|hold| hold.until.is_none_or(|until| until > now));
    let paused = crew.paused_since.map(|_| plain(BotState::Paused));
    // Only headless Claude Code reports what it spends; in a terminal, the owner is watching.
    let spends = bot.engine == Some(Engine::Claude) && !bot.in_terminal;
    let capped = crew.capped_until.filter(|&until| spends && until > now);
    let capped = capped.map(|until| Presence { until: Some(until), ..plain(BotState::OverBudget) });
    match own {
        Some(own) if own.state == BotState::Stopped => Some(own),
        own => paused.or(capped).or(own),
    }
}

/// `activity` is what the bot's engine last reported, if it is running.
pub fn of(bot: &Member, crew: &Crew, activity: Option<BotState>, now: Time) -> Presence {
    let at_rest = if bot.engine == Some(Engine::External) { BotState::Away } else { BotState::Asleep };
    hold(bot, crew, now).unwrap_or_else(|| plain(activity.unwrap_or(at_rest)))
}

pub fn plain(state: BotState) -> Presence {
    Presence { state, until: None, reason: None }
}

pub fn outlook(handle: &str, presence: &Presence) -> String {
    let when = match presence.state {
        BotState::Working => "gets it as soon as it can",
        BotState::Idle => "gets it now",
        BotState::Asleep => "is being woken",
        BotState::Away => "gets it when it next checks its mail",
        BotState::Retrying | BotState::OutOfQuota | BotState::OverBudget => "gets it then",
        BotState::WaitingForApproval => "gets it after that",
        BotState::LoggedOut | BotState::Paused | BotState::Stopped => "gets it once the owner lets it run again",
    };
    format!("@{handle} is {presence} and {when}.")
}
