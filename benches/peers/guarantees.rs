//! What an acknowledgement is worth.

use std::time::Duration;

use crate::measures::{SENDERS, Scene};
use crate::rounds::{MOST_SENDS, Rounds};
use crate::support::within;
use crate::system::{Sandbox, System};
use crate::table::{Goal, Table};

/// So slow that an acknowledgement which does not wait for its sync is seen to come first.
const SLOW_SYNC: Duration = Duration::from_millis(20);
/// Longer than crewline's first back-off.
const REDELIVERY_WAIT: Duration = Duration::from_secs(4);

pub fn syncs(rounds: &Rounds, table: &mut Table) {
    let synced: Vec<bool> = rounds.systems.iter().map(|system| syncs_before_answering(&**system)).collect();
    table.facts("A send is synced when it is acknowledged", &synced);

    for (label, count) in [("one sender".into(), 1), (format!("{SENDERS} senders"), SENDERS)] {
        let each = |system: &dyn System| {
            let mut scene = Scene::unread(system, Sandbox::counting_syncs(Duration::ZERO));
            let mut senders = scene.senders(count);
            let before = scene.crew.sandbox().syncs();
            let sends = scene.flood(&mut senders, rounds.span(1.5), MOST_SENDS);
            // To a tenth, because a checkpoint adds two syncs every few hundred sends.
            let each = (scene.crew.sandbox().syncs() - before) as f64 / sends as f64;
            vec![if count == 1 { (each * 10.0).round() / 10.0 } else { each }]
        };
        let results = rounds.systems.iter().map(|system| each(&**system)).collect();
        table.figures(&format!("Syncs a send, {label}"), &results, Goal::AtMost(1.0));
    }
}

fn syncs_before_answering(system: &dyn System) -> bool {
    let mut scene = Scene::unread(system, Sandbox::counting_syncs(SLOW_SYNC));
    let mut sender = scene.crew.join("sender");
    (0..5).all(|_| {
        let before = scene.crew.sandbox().syncs();
        sender.send(&scene.to, &scene.body);
        let synced = scene.crew.sandbox().syncs() > before;
        // A sync that the send left behind must not count for the next one.
        std::thread::sleep(5 * SLOW_SYNC);
        synced
    })
}

pub fn redelivery(rounds: &Rounds, table: &mut Table) {
    let redelivers = |system: &dyn System| {
        let mut scene = Scene::new(system, Sandbox::new());
        let (mut sender, mut victim) = (scene.crew.join("sender"), scene.crew.join("victim"));
        victim.listen();
        sender.send(&victim.address(), &scene.body);
        assert!(victim.hear().contains(scene.body.trim()));
        drop(victim);
        let mut victim = scene.crew.rejoin("victim");
        within(REDELIVERY_WAIT, || victim.read().contains(scene.body.trim())).is_some()
    };
    let facts: Vec<bool> = rounds.systems.iter().map(|system| redelivers(&**system)).collect();
    table.facts("Mail comes again if its receiver dies after fetching it", &facts);
}
