//! The owner's calendar day, by which spend is capped.

use crewline_shared::time::Time;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

/// The midnight that starts the day `days` after the one that holds `now`.
pub fn start(now: Time, days: i32, zone: TimeZone) -> Time {
    let day = Timestamp::from(now).to_zoned_datetime(zone).checked_add(days.clamp(-36_500, 36_500).days());
    day.and_then(|day| day.start_of_day()).map_or(now, |start| start.timestamp().into())
}

/// The dates of this many days, up to the one that holds `now`.
pub fn last(now: Time, days: usize, zone: TimeZone) -> Vec<String> {
    let today = Timestamp::from(now).to_zoned_datetime(zone).date();
    let mut dates: Vec<_> = today.series((-1).days()).take(days).map(|date| date.to_string()).collect();
    dates.reverse();
    dates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_ends_at_local_midnight() {
        const HOUR: i64 = 3_600_000;
        let zone = || TimeZone::fixed(jiff::tz::offset(2));
        assert_eq!(start(Time(23 * HOUR), 0, zone()), Time(22 * HOUR));
        assert_eq!(start(Time(23 * HOUR), 1, zone()), Time(46 * HOUR));
    }
}
