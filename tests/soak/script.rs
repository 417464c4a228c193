//! A model that hands work down a route and results back up. It remembers nothing, so a message that is lost stays lost.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::*;

/// One request in this many fails while the weather is bad.
const FAIL_EVERY: u32 = 25;

/// A task's body, and a result's.
pub struct Job {
    pub number: u32,
    /// The bots that have yet to be asked.
    pub route: Vec<String>,
    /// The tasks that wait for this one, the oldest first.
    pub above: Vec<String>,
}

impl Job {
    pub fn text(&self) -> String {
        format!("job {} via ({}) under ({})", self.number, self.route.join(" "), self.above.join(" "))
    }

    fn read(line: &str) -> Option<Self> {
        let (number, rest) = line.strip_prefix("job ")?.split_once(" via (")?;
        let (route, above) = rest.strip_suffix(')')?.split_once(") under (")?;
        let words = |text: &str| text.split_whitespace().map(String::from).collect();
        Some(Self { number: number.parse().ok()?, route: words(route), above: words(above) })
    }

    /// The one call that takes the job further.
    fn step(mut self, envelope: &str) -> Option<(String, Value)> {
        if envelope.contains(" · task ") {
            self.above.push(task_id(envelope));
        }
        if self.route.is_empty() {
            let task = self.above.pop()?;
            return Some(("mcp__crewline__complete_task".into(), json!({"task_id": task, "result": self.text()})));
        }
        let to = self.route.remove(0);
        Some(("mcp__crewline__send_message".into(), json!({"to": to, "kind": "task", "body": self.text()})))
    }
}

pub struct Script {
    random: Mutex<fastrand::Rng>,
    pub calm: AtomicBool,
    pub requests: AtomicU32,
    pub rate_limits: AtomicU32,
    pub server_errors: AtomicU32,
}

impl Script {
    pub fn new(random: fastrand::Rng) -> Self {
        let [requests, rate_limits, server_errors] = [0; 3].map(AtomicU32::new);
        Self { random: random.into(), calm: false.into(), requests, rate_limits, server_errors }
    }

    pub fn answer(&self, request: &Request) -> Reply {
        self.requests.fetch_add(1, SeqCst);
        let mut random = self.random.lock().unwrap();
        if !self.calm.load(SeqCst) && random.u32(..FAIL_EVERY) == 0 {
            if random.bool() {
                self.rate_limits.fetch_add(1, SeqCst);
                return Reply::usage_limit_for(random.u64(1..5));
            }
            self.server_errors.fetch_add(1, SeqCst);
            return Reply::error(random.choice([500, 503, 529]).unwrap(), &[]);
        }
        let lines: Vec<&str> = request.shown.lines().collect();
        let mail = lines.windows(2).filter(|pair| pair[0].contains("[crewline] from @"));
        let mut calls: Vec<_> = mail.filter_map(|pair| Job::read(pair[1])?.step(pair[0])).collect();
        if calls.is_empty() {
            return Reply::end_turn();
        }
        // Keeps the turn open, and a command running, for a kill to land on.
        if random.u32(..3) == 0 {
            calls.insert(0, ("Bash".into(), json!({"command": "sleep 1"})));
        }
        Reply::Tools(calls)
    }
}
