//! A bot's token, which lasts for one generation.

use crewline_shared::ids::Secret;
use crewline_shared::protocol::{Engine, NewToken};

use crate::error::{Result, refuse};
use crate::model::Member;
use crate::secrets;
use crate::service::live::Topic;
use crate::service::queue::Work;

impl Work<'_> {
    pub fn next_token(&self, bot: &Member) -> Result<NewToken> {
        if let Some(engine) = bot.engine.filter(|&engine| engine != Engine::External) {
            refuse!(
                "@{} is a {engine} bot, which the broker runs with a token of its own. \
                 For your own client, add a bot with --engine external.",
                bot.handle
            );
        }
        self.end_generation(bot, Some("its token was replaced before the mail was confirmed"))?;
        self.db.start_waiting_mail_over(bot.id)?;
        let token = self.start_generation(bot)?;
        self.ring(Topic::Member(bot.id));
        Ok(NewToken { handle: bot.handle.clone(), crew: self.db.crew(bot.crew)?.name, token })
    }

    pub fn start_generation(&self, bot: &Member) -> Result<Secret> {
        let token = secrets::fresh("crw_");
        self.db.set_token(bot.id, Some(&secrets::hash(&token)))?;
        Ok(token)
    }
}
