//! The comparison, and the machine's floor.

use crate::common::percentile;
use crate::common::report::{self, figure, verdict};
use crate::rounds::Results;

#[derive(Clone, Copy)]
pub enum Goal {
    /// At most the best peer's figure divided by this.
    Fraction(f64),
    /// At least this many times the best peer's.
    Times(f64),
    AtMost(f64),
    None,
}

pub struct Table {
    names: Vec<String>,
    /// Without every peer, the best of them is unknown.
    judged: bool,
    rows: Vec<Vec<String>>,
    floors: Vec<Vec<String>>,
}

impl Table {
    pub fn new(names: Vec<String>, judged: bool) -> Self {
        Self { names, judged, rows: Vec::new(), floors: Vec::new() }
    }

    pub fn figures(&mut self, label: &str, results: &Results, goal: Goal) {
        let ours = &results[0];
        let rank = |values: &&Vec<f64>| if matches!(goal, Goal::Times(_)) { -median(values) } else { median(values) };
        let best = results[1..].iter().filter(|values| !values.is_empty()).min_by(|a, b| rank(a).total_cmp(&rank(b)));
        let ratios = best.map(|best| ratios(ours, best)).unwrap_or_default();
        let ratio = (self.judged && !ratios.is_empty()).then(|| median(&ratios));
        let (wanted, met) = match goal {
            Goal::Fraction(part) => (format!("≤ 1/{part}"), ratio.map(|ratio| ratio <= 1.0 / part)),
            Goal::Times(times) => (format!("≥ {times}×"), ratio.map(|ratio| ratio >= times)),
            Goal::AtMost(most) => (format!("at most {}", report::grouped(most as usize)), Some(median(ours) <= most)),
            Goal::None => (String::new(), None),
        };
        let cells = results.iter().map(|values| spread(values)).chain([spread(&ratios), wanted]);
        self.add(label, cells, met);
    }

    /// Something that each system does or does not do, and that crewline must.
    pub fn facts(&mut self, label: &str, facts: &[bool]) {
        let cells = facts.iter().map(|&fact| if fact { "yes" } else { "no" }).chain(["–", "yes"]);
        self.add(label, cells.map(String::from), Some(facts[0]));
    }

    fn add(&mut self, label: &str, cells: impl Iterator<Item = String>, met: Option<bool>) {
        self.rows.push([label.into()].into_iter().chain(cells).chain([met.map(verdict).unwrap_or_default()]).collect());
    }

    /// With `ours`, crewline's time for the same work.
    pub fn floor(&mut self, label: &str, floor: &[f64], ours: &[f64]) {
        self.floors.push(vec![label.into(), spread(floor), spread(&ratios(ours, floor))]);
    }

    pub fn print(&self) {
        let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        report::heading(&[&["Measure"], &names[..], &["crewline ÷ best peer", "Goal", ""]].concat());
        self.rows.iter().for_each(|row| report::row(row));
        if !self.floors.is_empty() {
            report::heading(&["This machine's floor, p50", "ms", "crewline ÷ floor"]);
            self.floors.iter().for_each(|row| report::row(row));
        }
    }
}

fn median(values: &[f64]) -> f64 {
    percentile(values, 50)
}

/// Round by round.
fn ratios(ours: &[f64], theirs: &[f64]) -> Vec<f64> {
    ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).filter(|ratio| ratio.is_finite()).collect()
}

/// The median, with the lowest and the highest where they differ.
fn spread(values: &[f64]) -> String {
    if values.is_empty() {
        return "–".into();
    }
    let [low, median, high] = [0, 50, 100].map(|percent| figure(percentile(values, percent)));
    if low == high { median } else { format!("{median} ({low}–{high})") }
}
