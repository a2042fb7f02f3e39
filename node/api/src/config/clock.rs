//! When a routine is due.

use std::time::Duration;

use bedo_proto::{Time, task};
use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{
    ToSpan,
    civil::{self, DateTime},
    tz::TimeZone,
};

use crate::{Error, Period, Result, Stamp};

const DAY_MS: u64 = 86_400_000;
/// The most that a time zone's change of offset is assumed to skip.
const WIDEST_GAP: Duration = Duration::from_secs(3 * 3600);
/// As in cron, if the wall clock is set back by no more than this, a routine with a fixed time of
/// day does not run again.
pub const SMALL_CORRECTION: Duration = Duration::from_secs(3 * 3600);

pub enum Clock {
    /// The routine runs only when the node starts, or on request.
    Never,
    Every(Duration),
    Days {
        days: i64,
        at: civil::Time,
        zone: TimeZone,
    },
    /// A line is `fixed` if neither its minute nor its hour starts with `*`. It then runs once for
    /// each time of day that it names, even if daylight saving skips or repeats that time. Other
    /// lines follow elapsed time.
    Cron {
        line: Box<Cron>,
        fixed: bool,
        zone: TimeZone,
    },
}

fn bad(cause: String) -> Error {
    Error::invalid(
        cause,
        "a clock is like `--every 30m`, `--every 2d --at 02:30` or `--cron '0 7 * * 1-5'`, \
         with `--tz Europe/Berlin`",
    )
}

impl Clock {
    pub fn read(written: &task::Clock) -> Result<Self> {
        let zone = match &written.tz {
            Some(name) => TimeZone::get(name.trim())
                .map_err(|_| bad(format!("{name:?} is not a time zone")))?,
            None => TimeZone::system(),
        };
        let every = written.every.as_deref().map(str::parse::<Period>).transpose().map_err(bad)?;
        match (every, &written.at, &written.cron) {
            (None, None, None) => Ok(Clock::Never),
            (Some(every), None, None) if every.0 < Duration::from_secs(1) => {
                Err(bad("a routine runs at most every second".to_owned()))
            }
            (Some(every), None, None) => Ok(Clock::Every(every.0)),
            (every, Some(at), None) => {
                let millis = every.map_or(DAY_MS, Period::millis);
                if millis == 0 || !millis.is_multiple_of(DAY_MS) {
                    return Err(bad("a time of day needs a whole number of days".to_owned()));
                }
                let time = civil::Time::strptime("%H:%M", at.trim()).or_else(|_| at.trim().parse());
                Ok(Clock::Days {
                    days: (millis / DAY_MS) as i64,
                    at: time.map_err(|_| bad(format!("{at:?} is not a time of day")))?,
                    zone,
                })
            }
            (None, None, Some(text)) => {
                // Either day field may match, unless one of them starts with a star.
                let both_days =
                    text.split_whitespace().skip(2).step_by(2).any(|field| field.starts_with('*'));
                let parser = CronParser::builder()
                    .dom_and_dow(both_days)
                    .sloppy_ranges(true)
                    .seconds(Seconds::Disallowed)
                    .year(Year::Disallowed)
                    .build();
                let line = parser.parse(text).map_err(|error| {
                    bad(format!("{text:?} is not a line of five cron fields: {error}"))
                })?;
                let fixed = text.trim() != "@hourly"
                    && text.split_whitespace().take(2).all(|field| !field.starts_with('*'));
                let clock = Clock::Cron { line: line.into(), fixed, zone };
                clock
                    .after(Time(0))
                    .map(|_| clock)
                    .ok_or_else(|| bad(format!("{text:?} names no day that exists")))
            }
            _ => {
                Err(bad("a cron line cannot be combined with a period or a time of day".to_owned()))
            }
        }
    }

    /// The first run after `moment`, for a routine that has not run before.
    pub fn after(&self, moment: Time) -> Option<Time> {
        match self {
            Clock::Never => None,
            Clock::Every(period) => Some(moment + *period),
            Clock::Days { at, zone, .. } => {
                let days = wall(moment, zone).date().series(1.day()).take(3);
                days.filter_map(|day| instant(day.to_datetime(*at), zone)).find(|due| *due > moment)
            }
            Clock::Cron { line, fixed: false, zone } => {
                let next = line.find_next_occurrence(
                    &Stamp(moment).timestamp().to_zoned_datetime(zone.clone()),
                    false,
                );
                Some(Time(next.ok()?.timestamp().as_millisecond()))
            }
            // A skipped time is moved later, so it can be due after the wall clock has passed it.
            Clock::Cron { line, zone, .. } => {
                let due = line
                    .iter_after(wall(moment - WIDEST_GAP, zone))
                    .filter_map(|time| instant(time, zone));
                due.filter(|due| *due > moment).take(64).min()
            }
        }
    }

    /// The first run after `moment` that is in phase with the run that was scheduled for `due`.
    pub fn following(&self, due: Time, moment: Time) -> Option<Time> {
        match self {
            Clock::Every(period) => {
                let late = moment.since(due).as_millis() % period.as_millis();
                Some(moment.max(due) - Duration::from_millis(late as u64) + *period)
            }
            Clock::Days { days, at, zone } => {
                let dates = wall(due, zone).date().series(days.days());
                dates
                    .filter_map(|day| instant(day.to_datetime(*at), zone))
                    .find(|next| *next > moment.max(due))
            }
            _ => self.after(moment.max(due)),
        }
    }

    /// Reschedules a routine after the wall clock was set back to `now`. `due` is the run that was
    /// scheduled, and `last` the latest that took place. The result is in phase with `due`, is no
    /// later than `due`, and does not repeat `last`.
    pub fn rewound(&self, due: Time, last: Option<Time>, now: Time) -> Option<Time> {
        let names_times = matches!(self, Clock::Days { .. } | Clock::Cron { fixed: true, .. });
        let done = last.filter(|last| names_times && last.since(now) <= SMALL_CORRECTION);
        let from = done.map_or(now, |done| done.max(now));
        if due <= from {
            return Some(due);
        }
        let first = match self {
            Clock::Every(period) => {
                let wait = (due.since(from).as_millis() - 1) % period.as_millis() + 1;
                Some(from + Duration::from_millis(wait as u64))
            }
            Clock::Days { days, at, zone } => {
                let dates = wall(due, zone).date().series((-days).days());
                let runs = dates.filter_map(|day| instant(day.to_datetime(*at), zone));
                runs.take_while(|run| *run > from).last()
            }
            _ => self.after(from),
        };
        let next =
            first.and_then(|run| if Some(run) == last { self.following(run, run) } else { first });
        Some(next.map_or(due, |next| next.min(due)))
    }

    /// `moment` as in RFC 3339, with the offset of the clock's zone.
    pub fn written(&self, moment: Time) -> String {
        let zone = match self {
            Clock::Days { zone, .. } | Clock::Cron { zone, .. } => zone.clone(),
            _ => TimeZone::UTC,
        };
        Stamp(moment)
            .timestamp()
            .to_zoned_datetime(zone)
            .strftime("%Y-%m-%dT%H:%M:%S%:z")
            .to_string()
    }

    /// Whether the run missed at `due` is too late to make up, because the next one has passed too.
    pub fn is_stale(&self, due: Time, now: Time) -> bool {
        self.following(due, due).is_some_and(|next| next < now)
    }
}

fn wall(moment: Time, zone: &TimeZone) -> DateTime {
    zone.to_datetime(Stamp(moment).timestamp())
}

/// The instant of a local time. A time that daylight saving skips moves later by the gap, and one
/// that it repeats means its first occurrence.
fn instant(time: DateTime, zone: &TimeZone) -> Option<Time> {
    Some(Time(zone.to_ambiguous_timestamp(time).compatible().ok()?.as_millisecond()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(every: &str, at: &str, cron: &str) -> Result<Clock> {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Clock::read(&task::Clock {
            every: given(every),
            at: given(at),
            cron: given(cron),
            tz: given("Europe/Berlin"),
        })
    }

    fn time(text: &str) -> Time {
        text.parse::<Stamp>().unwrap().0
    }

    fn assert_runs(clock: &Clock, from: &str, expected: &[&str]) {
        let runs =
            std::iter::successors(clock.after(time(from)), |due| clock.following(*due, *due));
        assert_eq!(
            runs.take(expected.len()).collect::<Vec<_>>(),
            expected.iter().map(|text| time(text)).collect::<Vec<_>>()
        );
    }

    #[test]
    fn a_skipped_time_runs_an_hour_later_and_a_repeated_one_once() {
        for clock in [clock("1d", "02:30", "").unwrap(), clock("", "", "30 2 * * *").unwrap()] {
            assert_runs(
                &clock,
                "2027-03-27T00:00+01",
                &["2027-03-27T02:30+01", "2027-03-28T03:30+02", "2027-03-29T02:30+02"],
            );
            assert_runs(&clock, "2027-03-28T03:10+02", &["2027-03-28T03:30+02"]);
            assert_runs(
                &clock,
                "2027-10-31T00:00+02",
                &["2027-10-31T02:30+02", "2027-11-01T02:30+01"],
            );
            assert_runs(&clock, "2027-10-31T02:10+01", &["2027-11-01T02:30+01"]);
        }
        assert_runs(
            &clock("", "", "30 * * * *").unwrap(),
            "2027-10-31T02:00+02",
            &["2027-10-31T02:30+02", "2027-10-31T02:30+01"],
        );
    }

    #[test]
    fn cron_reads_as_cron_does() {
        let from = "2027-01-01T08:00:00.5+01";
        assert_runs(
            &clock("", "", "0 7 * * 1-5").unwrap(),
            from,
            &["2027-01-04T07:00+01", "2027-01-05T07:00+01"],
        );
        assert_runs(&clock("", "", "0 7 * * 7").unwrap(), from, &["2027-01-03T07:00+01"]);
        assert_runs(&clock("", "", "*/20 * * * *").unwrap(), from, &["2027-01-01T08:20+01"]);
        // Either day field may match, unless one of them starts with a star.
        assert_runs(
            &clock("", "", "0 0 2 * mon").unwrap(),
            from,
            &["2027-01-02T00:00+01", "2027-01-04T00:00+01"],
        );
        assert_runs(&clock("", "", "0 0 */2 * mon").unwrap(), from, &["2027-01-11T00:00+01"]);
    }

    #[test]
    fn a_missed_run_is_made_up_within_a_period_and_the_rhythm_holds() {
        let (clock, due) = (clock("2d", "2:30", "").unwrap(), time("2027-01-01T02:30+01"));
        assert!(
            !clock.is_stale(due, time("2027-01-03T02:00+01"))
                && clock.is_stale(due, time("2027-01-03T03:00+01"))
        );
        assert_eq!(
            clock.following(due, time("2027-01-05T12:00+01")),
            Some(time("2027-01-07T02:30+01"))
        );
    }

    #[test]
    fn a_clock_that_is_set_back_keeps_its_rhythm_and_repeats_no_run() {
        let (last, next) = (time("2027-01-01T02:30+01"), time("2027-01-03T02:30+01"));
        for clock in [clock("2d", "2:30", ""), clock("2d", "", ""), clock("", "", "30 2 */2 * *")] {
            let clock = clock.unwrap();
            let far = clock.following(next, time("2028-01-01T12:00+01")).unwrap();
            assert_eq!(clock.rewound(far, Some(last), time("2027-01-01T12:00+01")), Some(next));
            assert_eq!(clock.rewound(next, Some(last), time("2027-01-01T02:29+01")), Some(next));
        }
        let (due, now) = (time("2027-01-01T03:00+01"), time("2027-01-01T00:45+01"));
        for (line, next) in [("0,30 1-3 * * *", due), ("*/30 * * * *", time("2027-01-01T01:00+01"))]
        {
            assert_eq!(clock("", "", line).unwrap().rewound(due, Some(last), now), Some(next));
        }
    }

    #[test]
    fn a_clock_that_cannot_run_is_refused() {
        for (every, at, cron) in [
            ("0m", "", ""),
            ("36h", "02:30", ""),
            ("1d", "25:00", ""),
            ("", "", "* * * * * *"),
            ("", "", "0 0 30 2 *"),
            ("1h", "", "* * * * *"),
        ] {
            assert!(clock(every, at, cron).is_err(), "{every} {at} {cron}");
        }
    }
}
