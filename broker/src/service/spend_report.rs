//! `crewline spend`: one pass over the rows, in steps, adds up every list.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{SpendLine, SpendReport, Usage};
use crewline_shared::time::Time;

use super::Service;
use super::auth::{Actor, Owner};
use super::queue::{Step, Work};
use crate::error::Result;
use crate::model::{CrewId, MemberId};
use crate::store::{Spend, SpendPlace};

const DEAREST: usize = 100;

impl Service {
    /// Today is the last of the `days`.
    pub(super) async fn spend_report(&self, owner: Owner, crew: Option<String>, days: u32) -> Result<SpendReport> {
        let first_day = 1 - i32::try_from(days.max(1)).unwrap_or(i32::MAX);
        let tally = Mutex::new(Tally::default());
        self.until(move |work| {
            let crew = work.reach(Actor::Owner(owner), crew.as_deref())?;
            let mut tally = tally.lock().expect("a panic ends the call");
            let since = *tally.since.get_or_insert_with(|| work.midnight(first_day));
            tally.next = work.db.scan_spend(crew, since, tally.next, |spend| tally.add(spend))?;
            Ok(if tally.next.is_some() { Step::Again } else { Step::Done(tally.report(work, since)?) })
        })
        .await
    }
}

type Sums<K> = BTreeMap<(CrewId, K), Sum>;

#[derive(Default)]
struct Tally {
    since: Option<Time>,
    next: Option<SpendPlace>,
    estimated: bool,
    bots: Sums<MemberId>,
    chains: Sums<TaskId>,
    tasks: Sums<TaskId>,
}

impl Tally {
    fn add(&mut self, Spend { crew, bot, task, usage, estimated }: Spend) {
        self.estimated |= estimated;
        self.bots.entry((crew, bot)).or_default().add(usage);
        if let Some((task, chain)) = task {
            self.tasks.entry((crew, task)).or_default().add(usage);
            self.chains.entry((crew, chain)).or_default().add(usage);
        }
    }

    fn report(&self, work: &Work, since: Time) -> Result<SpendReport> {
        let (mut names, mut crews, mut bots) = (BTreeMap::new(), Sums::new(), Sums::new());
        for (&(crew, bot), sum) in &self.bots {
            let name = work.db.crew(crew)?.name;
            crews.entry((crew, name.clone())).or_default().merge(sum);
            // A bot that was removed and added again has one line.
            bots.entry((crew, work.db.member(bot)?.handle)).or_default().merge(sum);
            names.insert(crew, name);
        }
        Ok(SpendReport {
            since,
            estimated: self.estimated,
            crews: dearest(&crews, &names),
            bots: dearest(&bots, &names),
            chains: dearest(&self.chains, &names),
            tasks: dearest(&self.tasks, &names),
        })
    }
}

fn dearest<K: ToString>(sums: &Sums<K>, crews: &BTreeMap<CrewId, String>) -> Vec<SpendLine> {
    let mut lines: Vec<(&(CrewId, K), Usage)> = Vec::new();
    for (key, sum) in sums {
        let usage = sum.total();
        let place = lines.partition_point(|(_, other)| other.cost_usd >= usage.cost_usd);
        if place < DEAREST {
            lines.insert(place, (key, usage));
            lines.truncate(DEAREST);
        }
    }
    lines
        .iter()
        .map(|&((crew, name), usage)| SpendLine { crew: crews[crew].clone(), name: name.to_string(), usage })
        .collect()
}

/// Adds costs as SQLite's `total` does, so that a task costs the same here as in `task show`.
#[derive(Default)]
struct Sum {
    usage: Usage,
    rounded_off: f64,
}

impl Sum {
    fn add(&mut self, more: Usage) {
        let usage = &mut self.usage;
        usage.input_tokens += more.input_tokens;
        usage.output_tokens += more.output_tokens;
        usage.cache_read_tokens += more.cache_read_tokens;
        usage.cache_write_tokens += more.cache_write_tokens;
        let (larger, smaller) = (usage.cost_usd.max(more.cost_usd), usage.cost_usd.min(more.cost_usd));
        usage.cost_usd = larger + smaller;
        self.rounded_off += (larger - usage.cost_usd) + smaller;
    }

    fn merge(&mut self, other: &Self) {
        self.add(other.usage);
        self.rounded_off += other.rounded_off;
    }

    fn total(&self) -> Usage {
        Usage { cost_usd: self.usage.cost_usd + self.rounded_off, ..self.usage }
    }
}
