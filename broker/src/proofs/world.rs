//! Takes each step on the broker and on the model, and compares all that either holds.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crewline_shared::ids::{CallId, Secret, TaskId};
use crewline_shared::mcp::{Tool, ToolCall};
use crewline_shared::protocol::DeliveryState::{Dead, Handed, Received, Waiting};
use crewline_shared::protocol::{
    BotRef, CrewChange, Engine, LogLine, MessageKind, NewToken, RefusalKind, TaskStatus, Terms, ToolReply, request,
};
use crewline_shared::time::Time;
use serde_json::{Value, json};

use super::broker::Broker;
use super::histories::{Step, Then};
use super::model::{CREWS, Letter, MAX_HOPS, Model, Who};
use crate::auth::TokenHash;
use crate::courier::ledger::{CallName, Report};
use crate::error::{Error, Result};
use crate::text::names::BROKER;

/// Long past, so that no jump of the clock makes the broker forget a call: their ids hold the real time.
const START: Time = Time(1_500_000_000_000);
const MINUTE: i64 = 60_000;

/// A bot's side of its connection.
struct Shim {
    token: Secret,
    /// The calls that brought mail, oldest first.
    replies: Vec<CallId>,
    /// The last of them, with its letters, until it is confirmed or taken back.
    open: Option<(CallId, Vec<usize>)>,
    /// Whether the shim's next call will say that it wrote that reply.
    will_report: bool,
    /// A shim that has left said so.
    passed_on: bool,
    last_accepted: Option<(CallId, Tool, Value, String)>,
}

pub struct World {
    broker: Broker,
    model: Model,
    shims: HashMap<Who, Shim>,
    /// As the broker last listed them.
    task_ids: Vec<TaskId>,
    steps: u32,
}

impl World {
    pub async fn new() -> Self {
        let broker = Broker::new(START).await;
        for name in CREWS {
            let change = CrewChange { max_hops: Some(MAX_HOPS), note_budget: Some(0), ..CrewChange::default() };
            broker.owner(request::AddCrew { name: name.into(), change }).await.unwrap();
        }
        let model = Model { now: START, letters: Vec::new(), tasks: Vec::new(), confirmed: Vec::new() };
        let mut world = Self { broker, model, shims: HashMap::new(), task_ids: Vec::new(), steps: 0 };
        for bot in Who::bots() {
            let BotRef { handle: name, crew } = named(bot, bot.handle);
            let add = request::AddBot { name, crew, engine: Engine::External, change: Default::default() };
            world.broker.owner(add).await.unwrap();
            world.new_token(bot).await;
        }
        world
    }

    pub async fn take(mut self, step: Step) -> Self {
        self.steps += 1;
        let body = format!("words of step {}", self.steps);
        let newest = self.model.tasks.len().checked_sub(1);
        match step {
            Step::Note { from, to } => {
                let outcome = self.send(from, to, &body, None).await;
                expect(self.model.note(from, to, &body), outcome);
            }
            Step::Task { from, to, minutes } => {
                let outcome = self.send(from, to, &body, Some(minutes)).await;
                expect(self.model.task(from, to, &body, self.model.now + Duration::from_mins(minutes)), outcome);
            }
            Step::Complete { task, by, failed } => {
                let Some(task) = newest.map(|newest| newest.saturating_sub(task)) else { return self };
                let by = by.filter(|by| !by.is_owner()).unwrap_or(self.model.tasks[task].to);
                let status = if failed { TaskStatus::Failed } else { TaskStatus::Done };
                let arguments = json!({"task_id": self.task_ids[task], "result": body, "status": status});
                let outcome = self.change(by, Tool::CompleteTask, arguments).await;
                self.check_unseen(by, task, &outcome);
                expect(self.model.complete(by, task, status, &body), outcome);
            }
            Step::Cancel { task, by } => {
                let Some(task) = newest.map(|newest| newest.saturating_sub(task)) else { return self };
                self.cancel(task, by).await;
            }
            Step::Repeat(bot) => {
                let Some((id, tool, arguments, first)) = self.shims[&bot].last_accepted.clone() else { return self };
                let again = self.call(bot, id, tool, arguments).await.unwrap().text;
                assert_eq!(again.lines().next(), first.lines().next());
            }
            Step::Read(bot, then) => self.read(bot, then).await,
            Step::ReadTogether(bot) => self.read_together(bot).await,
            Step::Race { bot, delays } => self.race(bot, &body, delays).await,
            Step::TakeBack { bot, reply, reset } => {
                let Some(&call) = self.shims[&bot].replies.iter().rev().nth(reply) else { return self };
                self.take_back(bot, call, reset).await;
            }
            Step::CrashLoop(bot, times) => {
                for _ in 0..times {
                    self.read(bot, Then::Disconnects).await;
                    self = self.compared().await;
                }
            }
            Step::NewToken(bot) => self.new_token(bot).await,
            Step::Retry => {
                let mut letters = self.model.letters.iter();
                let Some(dead) = letters.find(|l| l.state == Dead && l.kind != MessageKind::Task) else { return self };
                self.broker.owner(request::Retry(dead.id.unwrap())).await.unwrap();
                self.model.retry(dead.id.unwrap());
            }
            Step::ClockJump { minutes } => self.set_clock(Time(self.model.now.0 + minutes * MINUTE)),
            Step::Deadline { early } => {
                let Some(next) = self.sweep().await else { return self.compared().await };
                self.set_clock(Time(next.0 - i64::from(early)));
                self.sweep().await;
            }
            Step::Sweep => drop(self.sweep().await),
            Step::Restart { shims_survive } => {
                self.broker = self.broker.restart().await;
                self.shims.values_mut().filter(|_| !shims_survive).for_each(|shim| shim.will_report = false);
            }
        }
        self.compared().await
    }

    /// Lets every deadline pass and every bot read, then checks the promise on the broker's records alone.
    pub async fn run_out(mut self) {
        self.set_clock(Time(START.0 + 10_000_000 * MINUTE));
        self = self.take(Step::Sweep).await;
        for bot in Who::bots() {
            while [Waiting, Handed].iter().any(|&state| !self.model.mail(bot, state).is_empty()) {
                self.read(bot, Then::Stays).await;
            }
        }
        self = self.compared().await;
        let (log, tasks) = (self.broker.log().await, self.broker.tasks().await);
        for line in log.iter().filter(|line| line.to != "owner" && line.delivery != Received) {
            let reports = |notice: &LogLine| notice.to == "owner" && notice.body.contains(&line.id.to_string());
            let withdrawn = line.problem.as_ref().is_some_and(|problem| problem.starts_with("withdrawn"));
            assert!(line.delivery == Dead && (withdrawn || log.iter().any(reports)), "lost: {line:?}");
        }
        for task in tasks {
            assert!(task.status != TaskStatus::Open && task.hops <= MAX_HOPS, "{task:?}");
            let told =
                |kind| log.iter().filter(|l| l.task == Some(task.id) && l.to == task.from && l.kind == kind).count();
            let (results, notices) = (told(MessageKind::Result), told(MessageKind::Notice));
            // A result may follow an expiry, and a requester who cancels is not told so.
            match task.status {
                TaskStatus::Expired => assert_eq!((results, notices), (0, 1), "{task:?}"),
                TaskStatus::Cancelled => assert!(results == 0 && notices <= 1, "{task:?}"),
                _ => assert!(results == 1 && notices <= usize::from(task.late), "{task:?}"),
            }
        }
    }

    fn set_clock(&mut self, now: Time) {
        self.model.now = now;
        self.broker.set_clock(now);
    }

    async fn sweep(&mut self) -> Option<Time> {
        let next = self.broker.sweep().await;
        assert_eq!(next, self.model.sweep());
        next
    }

    async fn send(&mut self, from: Who, to: &str, body: &str, minutes: Option<u64>) -> Result<()> {
        if from.is_owner() {
            let terms = minutes.map(|minutes| Terms::typed(Some(Duration::from_mins(minutes))));
            let send = request::Send { to: named(from, to), body: body.into(), terms };
            return self.broker.member(None, send).await.map(drop);
        }
        self.change(from, Tool::SendMessage, json!({"to": to, "body": body, "deadline_minutes": minutes})).await
    }

    async fn cancel(&mut self, task: usize, by: Option<Who>) {
        let requester = self.model.tasks[task].from;
        let by = by.map_or(requester, |by| if by.is_owner() { requester.owner() } else { by });
        let token = self.shims.get(&by).map(|shim| &shim.token);
        let outcome = self.broker.member(token, request::CancelTask(self.task_ids[task])).await.map(drop);
        self.check_unseen(by, task, &outcome);
        expect(self.model.cancel(by, task), outcome);
    }

    fn check_unseen(&self, by: Who, task: usize, outcome: &Result<()>) {
        let unseen = matches!(outcome, Err(Error::Refused(RefusalKind::NoSuchTask, _)));
        assert_eq!(unseen, by.crew != self.model.tasks[task].from.crew, "{outcome:?}");
    }

    async fn new_token(&mut self, bot: Who) {
        let NewToken { token, .. } = self.broker.owner(request::BotToken(named(bot, bot.handle))).await.unwrap();
        self.model.offer_again(bot, true);
        let shim =
            Shim { token, replies: Vec::new(), open: None, will_report: false, passed_on: false, last_accepted: None };
        self.model.confirmed.retain(|reply| reply.bot != bot);
        if let Some(old) = self.shims.insert(bot, shim) {
            let outcome = self.broker.bot(&old.token, CallId::fresh(), request::Toolset).await;
            assert!(matches!(outcome, Err(Error::Refused(RefusalKind::BadToken, _))), "{outcome:?}");
        }
    }

    async fn change(&mut self, bot: Who, tool: Tool, arguments: Value) -> Result<()> {
        let id = CallId::fresh();
        let reply = self.call(bot, id, tool, arguments.clone()).await?;
        self.shim(bot).last_accepted = Some((id, tool, arguments, reply.text));
        Ok(())
    }

    async fn call(&mut self, bot: Who, id: CallId, tool: Tool, arguments: Value) -> Result<ToolReply> {
        let read = self.next_call_arrives(bot);
        self.broker.bot(&self.shims[&bot].token, id, tool_request(tool, arguments, read)).await
    }

    /// Any call settles the mail of the one before: read if its shim can say so, and else offered again.
    /// Returns the replies that the call reports as written.
    fn next_call_arrives(&mut self, bot: Who) -> Vec<CallId> {
        let shim = self.shim(bot);
        let (reports, passed_on) = (std::mem::take(&mut shim.will_report), std::mem::take(&mut shim.passed_on));
        let Some((call, letters)) = shim.open.take() else { return Vec::new() };
        match reports || passed_on {
            true => self.model.confirm(bot, call, letters),
            false => self.model.offer_again(bot, false),
        }
        Vec::from_iter(reports.then_some(call))
    }

    fn shim(&mut self, bot: Who) -> &mut Shim {
        self.shims.get_mut(&bot).unwrap()
    }

    async fn read(&mut self, bot: Who, then: Then) {
        let id = CallId::fresh();
        let reply = self.call(bot, id, Tool::MyTasks, json!({})).await.unwrap();
        self.check_mail(bot, id, &reply);
        match then {
            Then::Stays => {}
            Then::Disconnects => self.take_back(bot, id, true).await,
            Then::CancelsTheCall => self.take_back(bot, id, false).await,
            Then::LeavesInOrder => {
                self.broker.bot(&self.shims[&bot].token, CallId::fresh(), request::PassedOn(vec![id])).await.unwrap();
                (self.shim(bot).passed_on, self.shim(bot).will_report) = (true, false);
            }
        }
    }

    /// Neither call confirms the other's mail, and no letter goes to both.
    async fn read_together(&mut self, bot: Who) {
        let (read, ids) = (self.next_call_arrives(bot), [CallId::fresh(), CallId::fresh()]);
        let call =
            |id| self.broker.bot(&self.shims[&bot].token, id, tool_request(Tool::MyTasks, json!({}), read.clone()));
        let (first, second) = tokio::try_join!(call(ids[0]), call(ids[1])).unwrap();
        self.check_mail(bot, ids[0], &first);
        assert!(!second.carries_mail || !self.model.mail(bot, Waiting).is_empty(), "{}", second.text);
        // It took what the first had no room for.
        if second.carries_mail {
            self.take_letters(bot, &second).into_iter().for_each(|l| self.model.letters[l].state = Waiting);
            self.broker.bot(&self.shims[&bot].token, CallId::fresh(), request::Cancel(ids[1])).await.unwrap();
        }
    }

    /// In whichever order the three arrive, the cancelled call ends, and keeps no mail.
    async fn race(&mut self, bot: Who, body: &str, [call_delay, note_delay, cancel_delay]: [u8; 3]) {
        let (id, read) = (CallId::fresh(), self.next_call_arrives(bot));
        let (broker, token) = (&self.broker, &self.shims[&bot].token);
        let wait = tool_request(Tool::MyTasks, json!({"wait_seconds": 3600}), read);
        let note = request::Send { to: named(bot, bot.handle), body: body.into(), terms: None };
        let (reply, sent, cancelled) = tokio::join!(
            after(call_delay, broker.bot(token, id, wait)),
            after(note_delay, broker.member(None, note)),
            after(cancel_delay, broker.bot(token, CallId::fresh(), request::Cancel(id))),
        );
        expect(self.model.note(bot.owner(), bot.handle, body), sent.and(cancelled));
        self.model.letters.last_mut().unwrap().id =
            self.broker.log().await.iter().find(|line| line.body == body).map(|line| line.id);
        match reply {
            Ok(reply) => drop(self.take_letters(bot, &reply)),
            Err(refusal) => expect(false, Err(refusal)),
        }
        self.model.offer_again(bot, false);
    }

    async fn take_back(&mut self, bot: Who, call: CallId, reset: bool) {
        let report = if reset { Report::Lost } else { Report::Cancelled };
        self.broker.api.report(TokenHash::of(&self.shims[&bot].token), CallName::Id(call), report).await.unwrap();
        match self.shim(bot).open.take_if(|(open, _)| *open == call) {
            Some(_) => self.model.offer_again(bot, reset),
            None => self.model.take_back(call, reset),
        }
    }

    fn check_mail(&mut self, bot: Who, call: CallId, reply: &ToolReply) {
        let letters = self.take_letters(bot, reply);
        if reply.carries_mail {
            let shim = self.shim(bot);
            shim.replies.push(call);
            (shim.open, shim.will_report) = (Some((call, letters)), true);
        }
    }

    /// Checks that the reply holds the bot's oldest waiting letters, and marks them as handed.
    fn take_letters(&mut self, bot: Who, reply: &ToolReply) -> Vec<usize> {
        let (envelopes, waiting) = (reply.text.split("[crewline] from ").skip(1), self.model.mail(bot, Waiting));
        assert_eq!(reply.carries_mail, !waiting.is_empty(), "{}", reply.text);
        for (place, envelope) in envelopes.enumerate() {
            let letter = &self.model.letters[waiting[place]];
            let subject =
                letter.task.map_or_else(|| letter.id.unwrap().to_string(), |task| self.task_ids[task].to_string());
            let facts = [sender(letter), CREWS[bot.crew], &letter.kind.to_string(), &subject].map(String::from);
            let (first_line, rest) = envelope.split_once('\n').unwrap();
            assert!(facts.iter().all(|fact| first_line.contains(fact)), "{envelope}\nis not {letter:?}");
            assert!(letter.body.as_deref().is_none_or(|body| rest.lines().next() == Some(body)), "{envelope}");
            assert_eq!(first_line.contains("repeat"), letter.offered, "{envelope}");
            let letter = &mut self.model.letters[waiting[place]];
            (letter.state, letter.offered) = (Handed, true);
        }
        waiting.into_iter().filter(|&l| self.model.letters[l].state == Handed).collect()
    }

    async fn compared(mut self) -> Self {
        let tasks = self.broker.tasks().await;
        self.task_ids = tasks.iter().map(|task| task.id).collect();
        assert_eq!(tasks.len(), self.model.tasks.len());
        for (real, task) in tasks.iter().zip(&self.model.tasks) {
            let parent = task.parent.map(|parent| &tasks[parent]);
            assert_eq!((&*real.crew, &*real.from, &*real.to), (CREWS[task.to.crew], task.from.handle, task.to.handle));
            assert_eq!((real.status, real.late, real.deadline), (task.status, task.late, task.deadline));
            assert_eq!((real.hops, real.parent), (task.hops, parent.map(|parent| parent.id)));
            assert_eq!(real.origin, parent.map_or(real.id, |parent| parent.origin));
        }

        let log = self.broker.log().await;
        let newest = self.model.letters.iter().filter_map(|letter| letter.id).max();
        let mut matched = HashSet::new();
        for letter in &mut self.model.letters {
            let task = letter.task.map(|task| self.task_ids[task]);
            let is_it = |line: &LogLine| {
                letter.id.map_or(Some(line.id) > newest, |id| id == line.id)
                    && (&*line.crew, &*line.to, &*line.from)
                        == (CREWS[letter.to.crew], letter.to.handle, sender(letter))
                    && (line.kind, line.task) == (letter.kind, task)
                    && letter.body.as_ref().is_none_or(|body| *body == line.body)
            };
            let found = log.iter().enumerate().find(|&(place, line)| is_it(line) && matched.insert(place));
            let (_, line) = found.unwrap_or_else(|| panic!("the broker lacks {letter:?}"));
            assert_eq!((line.delivery, line.failed_attempts), (letter.state, letter.failures), "{line:?}");
            letter.id = Some(line.id);
        }
        let extra = (0..log.len()).find(|place| !matched.contains(place));
        assert!(extra.is_none(), "the model lacks {:?}", extra.map(|place| &log[place]));
        self
    }
}

fn tool_request(tool: Tool, arguments: Value, read: Vec<CallId>) -> request::Tool {
    let call = ToolCall { tool, arguments: serde_json::from_value(arguments).unwrap() };
    request::Tool { call, read, unwakeable: false, reader: None }
}

async fn after<T>(turns: u8, call: impl Future<Output = T>) -> T {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
    call.await
}

fn named(in_crew_of: Who, handle: &str) -> BotRef {
    BotRef { handle: handle.into(), crew: Some(CREWS[in_crew_of.crew].into()) }
}

fn sender(letter: &Letter) -> &'static str {
    letter.from.map_or(BROKER, |from| from.handle)
}

#[track_caller]
fn expect(accepted: bool, outcome: Result<()>) {
    assert!(
        matches!((accepted, &outcome), (true, Ok(())) | (false, Err(Error::Refused(..)))),
        "{accepted}: {outcome:?}"
    );
}
