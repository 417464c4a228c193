//! Which of an idle bot's tasks wait for nobody.

use std::collections::{HashMap, HashSet};

use super::Task;
use crate::db::RunId;

/// `open` is all of the crew's open tasks.
///
/// A task may be waiting for any task that its bot asked for later. It may also be waiting for an
/// older one that serves an open task, unless that leads back to the bot: two bots that wait on each
/// other are both stalled.
pub fn stalled(bot: RunId, owner: RunId, open: &[Task]) -> Vec<&Task> {
    let asked = || open.iter().filter(|task| task.requester == bot);
    let blocked = waiting_on(bot, owner, open);
    let held: HashSet<_> = open.iter().filter(|task| task.assignee == bot).map(|task| Some(task.id)).collect();
    if asked().any(|task| held.contains(&task.above()) && !blocked.contains(&task.assignee)) {
        return Vec::new();
    }
    let last_asked = asked().map(|task| task.message).max();
    open.iter().filter(|task| task.assignee == bot && Some(task.message) > last_asked).collect()
}

/// The bots that wait on this one, directly or not. The owner is never held up by a task of theirs.
fn waiting_on(bot: RunId, owner: RunId, open: &[Task]) -> HashSet<RunId> {
    let mut requesters: HashMap<RunId, Vec<RunId>> = HashMap::new();
    for task in open.iter().filter(|task| task.requester != owner) {
        requesters.entry(task.assignee).or_default().push(task.requester);
    }
    let (mut found, mut next) = (HashSet::new(), vec![bot]);
    while let Some(member) = next.pop() {
        next.extend(requesters.remove(&member).into_iter().flatten().filter(|&requester| found.insert(requester)));
    }
    found
}

#[cfg(test)]
pub mod tests {
    use crewline_shared::ids::{MessageId, TaskId};
    use crewline_shared::protocol::TaskStatus;
    use crewline_shared::time::Time;

    use super::*;
    use crate::db::CrewId;

    pub fn open_task(id: i64, requester: i64, assignee: i64) -> Task {
        Task {
            id: TaskId(id),
            crew: CrewId(1),
            requester: RunId(requester),
            assignee: RunId(assignee),
            message: MessageId(id),
            status: TaskStatus::Open,
            hops: 0,
            origin: TaskId(0),
            parent: None,
            guessed_parent: None,
            wall_clock: false,
            held_up: None,
            held_since: None,
            held_ms: 0,
            expires: Time(0),
            budget_usd: None,
            created: Time(0),
            deadline: Time(0),
            change: None,
            duty: None,
            verdict: None,
            reminded: false,
            report: None,
        }
    }

    /// Run 0 is the owner; the answer holds places in `tasks`.
    fn stalled_of(bot: i64, tasks: &[(i64, i64)]) -> Vec<i64> {
        let open: Vec<Task> = (0..)
            .zip(tasks)
            .map(|(place, &(requester, assignee))| {
                let parent = tasks[..place as usize].iter().rposition(|task| task.1 == requester);
                Task { parent: parent.map(|at| TaskId(at as i64)), ..open_task(place, requester, assignee) }
            })
            .collect();
        stalled(RunId(bot), RunId(0), &open).iter().map(|task| task.id.0).collect()
    }

    #[test]
    fn a_bot_that_waits_for_someone_is_not_stalled() {
        assert_eq!(stalled_of(1, &[(0, 1)]), [0]);
        assert!(stalled_of(1, &[(0, 1), (1, 2)]).is_empty());
        assert!(stalled_of(1, &[(0, 1), (1, 2), (0, 1)]).is_empty());
        assert!(stalled_of(1, &[(0, 1), (1, 0), (0, 1)]).is_empty());
        assert_eq!(stalled_of(1, &[(1, 2), (0, 1)]), [1], "a task left over from earlier work hides nothing");
    }

    #[test]
    fn a_circle_of_waiting_is_broken_at_its_newest_task() {
        let circle = [(0, 1), (1, 2), (2, 3), (3, 1)];
        assert_eq!(stalled_of(1, &circle), [3]);
        assert!(stalled_of(2, &circle).is_empty() && stalled_of(3, &circle).is_empty());
    }
}
