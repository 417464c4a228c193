//! What only the owner can do.

use crewline_shared::ids::{CallId, MessageId, Secret};
use crewline_shared::protocol::OwnerRequest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Service;
use super::auth::Actor;
use super::live::Topic;
use super::member_requests::raw;
use super::queue::{Step, Work};
use crate::error::Result;

impl Service {
    pub async fn owner_request(&self, key: &Secret, id: CallId, request: OwnerRequest) -> Result<Box<RawValue>> {
        let owner = self.owner(key)?;
        let reach = move |work: &Work, crew: Option<String>| work.reach(Actor::Owner(owner), crew.as_deref());
        match request {
            OwnerRequest::Status => raw(self.status(owner).await),
            OwnerRequest::Stop => {
                self.stopping().cancel();
                raw(Ok(std::process::id()))
            }
            OwnerRequest::AddCrew { name, change } => {
                self.change(id, move |work| work.add_crew(owner, &name, change)).await
            }
            OwnerRequest::SetCrew { crew, change } => {
                self.change(id, move |work| work.set_crew(work.crew_named(owner, &crew)?, change)).await
            }
            OwnerRequest::RemoveCrew(crew) => raw(self.remove_crew(owner, id, crew).await),
            OwnerRequest::Crews => self.read(|work| work.crew_views()).await,
            OwnerRequest::AddBot { name, crew, engine, change } => {
                raw(self.add_bot(owner, id, name, crew, engine, change).await)
            }
            OwnerRequest::SetBot { bot, change } => raw(self.set_bot(owner, bot, change).await),
            OwnerRequest::ControlBot { bot, control } => raw(self.control_bot(owner, id, bot, control).await),
            OwnerRequest::Bots { crew } => self.read(move |work| work.bot_views(reach(work, crew)?)).await,
            OwnerRequest::Bot(bot) => self.read(move |work| work.bot_view(&work.bot_named(owner, &bot)?)).await,
            OwnerRequest::BotToken(bot) => {
                raw(self.synced(move |work| work.next_token(&work.bot_named(owner, &bot)?)).await)
            }
            OwnerRequest::Log(query) => raw(self.log(owner, query).await),
            OwnerRequest::Inbox { crew, after } => {
                self.read(move |work| work.db.inbox_page(reach(work, crew)?, after.unwrap_or(MessageId(0)))).await
            }
            OwnerRequest::InboxRead(messages) => {
                self.read(move |work| messages.into_iter().try_for_each(|message| work.db.mark_read(message))).await
            }
            OwnerRequest::Retry(message) => self.change(id, move |work| work.retry(owner, message)).await,
            OwnerRequest::Dismiss(message) => self.change(id, move |work| work.dismiss(owner, message)).await,
            OwnerRequest::Answer { approval, answer } => {
                self.change(id, move |work| work.answer_approval(owner, approval, answer)).await
            }
            OwnerRequest::Revoke { bot, rule } => {
                self.change(id, move |work| work.revoke(&work.bot_named(owner, &bot)?, &rule)).await
            }
            OwnerRequest::Attach { bot, lock } => raw(self.attach(owner, bot, lock).await),
            OwnerRequest::Watch { bot, after } => raw(self.watch(owner, bot, after).await),
            OwnerRequest::Spend { crew, days } => raw(self.spend_report(owner, crew, days).await),
            OwnerRequest::TaskDiff(task) => raw(self.task_diff(owner, task).await),
            OwnerRequest::Config => self.read(|work| work.db.config()).await,
            OwnerRequest::SetConfig(config) => raw(self.synced(move |work| work.set_config(owner, config)).await),
            OwnerRequest::AddRoutine { routine, crew, replace } => {
                self.change(id, move |work| work.add_routine(owner, routine, crew, replace)).await
            }
            OwnerRequest::Routines { crew } => self.read(move |work| work.routine_views(reach(work, crew)?)).await,
            OwnerRequest::RemoveRoutine { name, crew } => {
                self.change(id, move |work| work.remove_routine(reach(work, crew)?, &name)).await
            }
            OwnerRequest::Checkup => raw(self.checkup(owner).await),
            OwnerRequest::Backup(path) => raw(self.back_up(owner, path).await),
            OwnerRequest::Prune { before, dry_run: true } => {
                self.read(move |work| work.prune(owner, before, true)).await
            }
            OwnerRequest::Prune { before, .. } => self.change(id, move |work| work.prune(owner, before, false)).await,
            OwnerRequest::BotSettings(bot) => {
                self.read(move |work| Ok(work.db.bot(work.bot_named(owner, &bot)?.id)?.settings)).await
            }
            OwnerRequest::Spec { crew, request } => self.spec_request(owner, id, crew, request).await,
            OwnerRequest::Changed(seen) => raw(self
                .until(move |work| match work.live.revision() {
                    revision if revision == seen => Ok(Step::Wait(work.live.bell(Topic::Anything))),
                    revision => Ok(Step::Done(revision)),
                })
                .await),
        }
    }

    pub(super) async fn read<T: Serialize + Send + 'static>(
        &self,
        operation: impl FnOnce(&Work) -> Result<T> + Send + 'static,
    ) -> Result<Box<RawValue>> {
        raw(self.unsynced(operation).await)
    }

    pub(super) async fn change<T: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        id: CallId,
        operation: impl FnOnce(&Work) -> Result<T> + Send + 'static,
    ) -> Result<Box<RawValue>> {
        raw(self.synced(move |work| work.once(id, None, || operation(work))).await)
    }
}
