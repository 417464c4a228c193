//! Time, memory and context. Every round of every system has a fresh store.

use std::thread;
use std::time::{Duration, Instant};

use crate::common::client::Client;
use crate::common::report::grouped;
use crate::common::{body, floor, output_of, percentile, proc, timed};
use crate::rounds::{MOST_SENDS, Rounds};
use crate::system::{Bot, Crew, Sandbox, System};
use crate::table::{Goal, Table};

pub const SENDERS: usize = 8;
const CREW_SIZE: usize = 20;

/// A crew with a bot that takes the mail, and one that only waits, as some bot always does.
pub struct Scene {
    pub reader: Box<dyn Bot>,
    _bystander: Box<dyn Bot>,
    pub crew: Box<dyn Crew>,
    pub to: String,
    pub body: String,
}

impl Scene {
    pub fn new(system: &dyn System, sandbox: Sandbox) -> Self {
        let mut crew = system.start(sandbox);
        let (reader, mut bystander) = (crew.join("reader"), crew.join("bystander"));
        bystander.listen();
        Self { to: reader.address(), reader, _bystander: bystander, crew, body: body(200) }
    }

    /// Its reader lets the mail pile up.
    pub fn unread(system: &dyn System, sandbox: Sandbox) -> Self {
        let mut scene = Self::new(system, sandbox);
        scene.reader.look_away();
        scene
    }

    pub fn senders(&mut self, count: usize) -> Vec<Box<dyn Bot>> {
        (0..count).map(|n| self.crew.join(&format!("sender{n}"))).collect()
    }

    /// Each sender has one send in flight, for this long or until `most` are made. Gives how many were.
    pub fn flood(&self, senders: &mut [Box<dyn Bot>], span: Duration, most: usize) -> usize {
        let (to, body, end, each) = (&self.to, &self.body, Instant::now() + span, most / senders.len());
        let send = |sender: &mut Box<dyn Bot>| {
            (0..each).take_while(|_| Instant::now() < end).inspect(|_| sender.send(to, body)).count()
        };
        thread::scope(|scope| {
            let threads: Vec<_> = senders.iter_mut().map(|sender| scope.spawn(move || send(sender))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        })
    }
}

/// The median of a step of the floor.
fn floor_of(rounds: &Rounds, step: impl FnMut() -> Duration) -> f64 {
    percentile(&rounds.samples(0.07, step), 50)
}

pub fn send(rounds: &Rounds, table: &mut Table) {
    let [p50, p99, trip, commit, least, relayed] = rounds.interleaved(|system| {
        let (trip, commit) = (floor_of(rounds, floor::socket_round_trip()), floor_of(rounds, floor::synced_commit()));
        let relayed = floor_of(rounds, floor::relayed_commit());
        let mut scene = Scene::unread(system, Sandbox::new());
        let mut sender = scene.crew.join("sender");
        let times = rounds.samples(1.5, || timed(|| sender.send(&scene.to, &scene.body)));
        [percentile(&times, 50), percentile(&times, 99), trip, commit, 2.0 * trip + commit, relayed]
    });
    table.figures("Send, p50, ms", &p50, Goal::Fraction(2.0));
    table.figures("Send, p99, ms", &p99, Goal::Fraction(2.0));
    table.floor("Round trip on a Unix socket", &trip[0], &[]);
    table.floor("Synced SQLite commit of one row", &commit[0], &[]);
    table.floor("Send: two round trips and a commit, added up", &least[0], &p50[0]);
    table.floor("Send: the same steps in a row, through `cat`", &relayed[0], &p50[0]);
}

pub fn wake(rounds: &Rounds, table: &mut Table) {
    let [p50, p99] = rounds.interleaved(|system| {
        let mut scene = Scene::new(system, Sandbox::new());
        let mut sender = scene.crew.join("sender");
        let times = rounds.samples(2.5, || {
            scene.reader.listen();
            // Every process falls asleep, as between real messages, and a poller is met at any point of its cycle.
            thread::sleep(Duration::from_millis(3) + system.polls_every().mul_f64(fastrand::f64()));
            let time = timed(|| {
                sender.begin_send(&scene.to, &scene.body);
                assert!(scene.reader.hear().contains(scene.body.trim()));
            });
            sender.finish_send();
            time
        });
        [50, 99].map(|percent| percentile(&times, percent))
    });
    table.figures("Send to an idle receiver, p50, ms", &p50, Goal::Fraction(10.0));
    table.figures("Send to an idle receiver, p99, ms", &p99, Goal::Fraction(4.0));
}

pub fn throughput(rounds: &Rounds, table: &mut Table) {
    let [rate, share] = rounds.interleaved(|system| {
        let mut scene = Scene::unread(system, Sandbox::new());
        let mut senders = scene.senders(SENDERS);
        scene.flood(&mut senders, rounds.span(0.6), MOST_SENDS / 4);
        let (started, spent) = (Instant::now(), own_cpu_seconds());
        let sends = scene.flood(&mut senders, rounds.span(1.2), MOST_SENDS * 3 / 4);
        let seconds = started.elapsed().as_secs_f64();
        [sends as f64 / seconds, 100.0 * (own_cpu_seconds() - spent) / seconds]
    });
    table.figures(&format!("Sends a second, {SENDERS} senders"), &rate, Goal::Times(3.0));
    table.figures("The load generator meanwhile, % of a core", &share, Goal::None);
}

fn own_cpu_seconds() -> f64 {
    Duration::from(nix::time::ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap()).as_secs_f64()
}

pub fn command_line(rounds: &Rounds, table: &mut Table) {
    let [p50, start, least] = rounds.interleaved(|system| {
        let start = floor_of(rounds, floor::process_start());
        let least = start + floor_of(rounds, floor::socket_round_trip()) + floor_of(rounds, floor::synced_commit());
        let scene = Scene::unread(system, Sandbox::new());
        let mut command = scene.crew.send_command(&scene.to, &scene.body);
        // claude-peers exits with 0 even if the send failed.
        let send = || timed(|| assert!(output_of(&mut command).to_lowercase().contains("sent ")));
        [percentile(&rounds.samples(0.7, send), 50), start, least]
    });
    table.figures("Send from the command line, p50, ms", &p50, Goal::Fraction(3.0));
    table.floor("Starting a process", &start[0], &[]);
    table.floor("Command line: a start, a round trip and a commit", &least[0], &p50[0]);
}

/// A crew in which each bot has sent and read a few messages, and now waits.
pub fn idle(rounds: &Rounds, table: &mut Table) {
    let [rss, pss, broker, whole, wake_ups] = rounds.together(|system| {
        let mut crew = system.start(Sandbox::new());
        let mut bots: Vec<_> = (0..CREW_SIZE).map(|n| crew.join(&format!("bot{n}"))).collect();
        // To and fro within pairs, which stays inside crewline's budget for notes.
        for n in (0..CREW_SIZE).cycle().take(3 * CREW_SIZE) {
            let to = bots[n ^ 1].address();
            bots[n].send(&to, &body(200));
            bots[n ^ 1].read();
        }
        bots.iter_mut().for_each(|bot| bot.listen());
        let own: Vec<u32> = bots.iter().map(|bot| bot.pid()).collect();
        let all: Vec<u32> = own.iter().copied().chain(crew.broker()).collect();

        thread::sleep(Duration::from_secs(1));
        let (span, woken) = (rounds.span(5.0), || all.iter().map(|&pid| proc::wake_ups(pid)).collect::<Vec<_>>());
        let before = woken();
        thread::sleep(span);
        // A thread that ends takes its count with it.
        let wake_ups: f64 = woken().iter().zip(before).map(|(after, before)| (after - before).max(0.0)).sum();

        let memory = |pids: &[u32], field| pids.iter().map(|&pid| proc::mebibytes(pid, field)).sum::<f64>();
        let [rss, pss] = ["Rss:", "Pss:"].map(|field| memory(&own, field) / CREW_SIZE as f64);
        let broker = crew.broker().map_or(f64::NAN, |pid| proc::mebibytes(pid, "Rss:"));
        [rss, pss, broker, memory(&all, "Pss:"), wake_ups / span.as_secs_f64()]
    });
    table.figures("Memory a bot, RSS, MiB", &rss, Goal::Fraction(2.0));
    table.figures("Memory a bot, PSS, MiB", &pss, Goal::Fraction(2.0));
    table.figures("The broker's RSS, MiB", &broker, Goal::Fraction(2.0));
    table.figures(&format!("A crew of {CREW_SIZE} with its broker, PSS, MiB"), &whole, Goal::Fraction(2.0));
    table.figures(&format!("Wake-ups a second, {CREW_SIZE} idle bots"), &wake_ups, Goal::AtMost(0.0));
}

pub fn cold_start(rounds: &Rounds, table: &mut Table) {
    let [p50] = rounds.interleaved(|system| {
        let mut crew = system.start(Sandbox::new());
        drop(crew.join("bot"));
        if crew.mcp_server("bot").is_none() {
            return [f64::NAN];
        }
        let start = || {
            let mut client = Client::start(crew.mcp_server("bot").unwrap());
            (client.tools(), client)
        };
        [percentile(&rounds.samples(0.7, || timed(start)), 50)]
    });
    table.figures("Cold start to `tools/list`, ms", &p50, Goal::Fraction(20.0));
}

pub fn context(rounds: &Rounds, table: &mut Table) {
    let bytes = |system: &dyn System| {
        let mut crew = system.start(Sandbox::new());
        drop(crew.join("builder"));
        vec![crew.context("builder").len() as f64]
    };
    let bytes = rounds.systems.iter().map(|system| bytes(&**system)).collect();
    table.figures("Bytes in the model's context", &bytes, Goal::AtMost(2000.0));
}

/// `just bench width` goes on to 1,000,000.
pub fn reading(rounds: &Rounds, table: &mut Table) {
    let stored = if rounds.quick { 5000 } else { 100_000 };
    let [empty, full] = rounds.interleaved(|system| {
        let mut scene = Scene::new(system, Sandbox::new());
        let mut sender = scene.crew.join("sender");
        [0, stored].map(|messages| {
            if messages > 0 {
                scene.crew.add_history(&sender.address(), &scene.to, messages);
            }
            // A poller sometimes takes the message first.
            let mut read = || {
                sender.send(&scene.to, &scene.body);
                let mut found = false;
                let time = timed(|| found = scene.reader.read().contains(scene.body.trim()));
                found.then_some(time)
            };
            percentile(&rounds.samples(0.5, || (0..5).find_map(|_| read()).expect("the mail is read")), 50)
        })
    });
    table.figures("Reading a message, empty store, p50, ms", &empty, Goal::None);
    table.figures(&format!("Reading a message, {} stored, p50, ms", grouped(stored)), &full, Goal::None);
}
