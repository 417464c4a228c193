//! Interleaved rounds: the systems take turns, and another goes first each time.

use std::time::{Duration, Instant};

use crate::common::millis;
use crate::system::System;

/// Stays below the 10,000 messages that may wait for one of crewline's bots.
pub const MOST_SENDS: usize = 8000;

pub struct Rounds {
    /// crewline is the first.
    pub systems: Vec<Box<dyn System>>,
    pub quick: bool,
}

/// For each system, one value a round. It has none where the measure does not apply to it.
pub type Results = Vec<Vec<f64>>;

impl Rounds {
    pub fn count(&self) -> usize {
        if self.quick { 1 } else { 5 }
    }

    /// How long something that takes this many seconds in a full run may take.
    pub fn span(&self, seconds: f64) -> Duration {
        Duration::from_secs_f64(if self.quick { seconds / 5.0 } else { seconds })
    }

    /// `measure` gives a figure for each of `N` rows, or NaN where the system has none.
    pub fn interleaved<const N: usize>(&self, mut measure: impl FnMut(&dyn System) -> [f64; N]) -> [Results; N] {
        let mut rows = [(); N].map(|()| vec![Vec::new(); self.systems.len()]);
        for round in 0..self.count() {
            for system in (0..self.systems.len()).map(|turn| (round + turn) % self.systems.len()) {
                record(&mut rows, system, measure(&*self.systems[system]));
            }
        }
        rows
    }

    /// All systems at once, for what is counted while they sleep.
    pub fn together<const N: usize>(&self, measure: impl Fn(&dyn System) -> [f64; N] + Sync) -> [Results; N] {
        let mut rows = [(); N].map(|()| vec![Vec::new(); self.systems.len()]);
        for _ in 0..self.count() {
            std::thread::scope(|scope| {
                let running: Vec<_> = self.systems.iter().map(|system| scope.spawn(|| measure(&**system))).collect();
                for (system, thread) in running.into_iter().enumerate() {
                    record(&mut rows, system, thread.join().unwrap());
                }
            });
        }
        rows
    }

    /// Milliseconds, sampled for this many seconds. The first fifth only warms up.
    pub fn samples(&self, seconds: f64, mut sample: impl FnMut() -> Duration) -> Vec<f64> {
        let (end, mut times) = (Instant::now() + self.span(seconds), Vec::new());
        while times.len() < 2 || (Instant::now() < end && times.len() < MOST_SENDS) {
            times.push(millis(sample()));
        }
        times.split_off(times.len() / 5)
    }
}

fn record<const N: usize>(rows: &mut [Results; N], system: usize, figures: [f64; N]) {
    for (row, figure) in rows.iter_mut().zip(figures).filter(|(_, figure)| !figure.is_nan()) {
        row[system].push(figure);
    }
}
