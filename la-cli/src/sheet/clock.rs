//! Times of day and durations, which are written alike.

use chrono::NaiveTime;

use super::date;

const SECONDS_IN_HOUR: f64 = 3600.0;
const SECONDS_IN_DAY: f64 = 24.0 * SECONDS_IN_HOUR;

#[derive(Clone, Copy)]
pub struct Time {
    /// Since 0:00.
    pub seconds: f64,
    /// Whether it is written as `12:30`, which a stopwatch would mean as minutes and seconds.
    pub has_two_parts: bool,
    has_am_or_pm: bool,
}

pub fn is_time(cell: &str) -> bool {
    parse(cell).is_some()
}

/// Reads `2:30 PM`, `14:30`, `36:00:05.5`, `05:30.2` as minutes and seconds, and `1 days 02:00:00` as pandas writes it.
pub fn parse(cell: &str) -> Option<Time> {
    if cell.ends_with(['m', 'M']) {
        let (time, rest) = date::time_of_day(cell)?;
        let seconds = (time - NaiveTime::MIN).as_seconds_f64();
        return rest.is_empty().then_some(Time { seconds, has_two_parts: false, has_am_or_pm: true });
    }
    let (days, clock) = match cell.split_once(" day") {
        Some((days, rest)) => (days.parse::<i32>().ok()?, rest.trim_start_matches(['s', ',', ' ', '+'])),
        None => (0, cell),
    };
    let (sign, clock) = clock.strip_prefix('-').map_or((1.0, clock), |clock| (-1.0, clock));
    let (whole, decimals) = clock.split_once(['.', ',']).map_or((clock, None), |(whole, rest)| (whole, Some(rest)));
    let fraction = match decimals {
        Some(decimals) => digits(decimals)? / 10_f64.powi(decimals.len() as i32),
        None => 0.0,
    };
    let sixtieths = |part: &str| digits(part).filter(|&value| part.len() == 2 && value < 60.0);
    let parts: Vec<&str> = whole.split(':').collect();
    let seconds = match parts[..] {
        [hours, minutes, seconds] => 3600.0 * digits(hours)? + 60.0 * sixtieths(minutes)? + sixtieths(seconds)?,
        [minutes, seconds] if decimals.is_some() => 60.0 * digits(minutes)? + sixtieths(seconds)?,
        [hours, minutes] => 3600.0 * digits(hours)? + 60.0 * sixtieths(minutes)?,
        _ => return None,
    };
    let seconds = f64::from(days) * SECONDS_IN_DAY + sign * (seconds + fraction);
    Some(Time { seconds, has_two_parts: parts.len() == 2 && decimals.is_none(), has_am_or_pm: false })
}

fn digits(text: &str) -> Option<f64> {
    text.parse::<u64>().ok().filter(|_| !text.starts_with('+')).map(|value| value as f64)
}

/// Why a time may be less than the one before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Midnight,
    /// A clock of twelve hours went from 12:59 to 1:00.
    Noon,
    /// A later day, a replicate and rows in no order all look like this.
    Unknown,
}

pub struct StepBack {
    /// The position of the time that is less than the one before it.
    pub at: usize,
    pub reason: Reason,
}

/// The first step back in a series, unless its times are plainly durations, or are sorted with the latest first.
pub fn step_back(series: &[Time]) -> Option<StepBack> {
    let seconds: Vec<f64> = series.iter().map(|time| time.seconds).collect();
    let at = (1..seconds.len()).find(|&at| seconds[at] < seconds[at - 1])?;
    let all_within = |from: f64, period: f64| seconds.iter().all(|time| (from..from + period).contains(time));
    // A clock that starts again falls only by more than half its period, and to before its first time. Rows in no
    // order fall by less too, and a replicate starts again where the first series did.
    let wraps = |period: f64| {
        let in_order = seconds.windows(2).all(|pair| {
            let fall = pair[0] - pair[1];
            fall <= 0.0 || fall > period / 2.0 || pair[1] == seconds[0]
        });
        in_order && seconds[at] < seconds[0]
    };
    let half_a_day = SECONDS_IN_DAY / 2.0;
    let could_be_twelve_hour = all_within(SECONDS_IN_HOUR, half_a_day) && !series.iter().any(|time| time.has_am_or_pm);
    let falls = seconds.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let is_latest_first = falls > 1 && seconds.iter().rev().is_sorted();
    let reason = if is_latest_first || !all_within(0.0, SECONDS_IN_DAY) {
        return None;
    } else if wraps(SECONDS_IN_DAY) {
        Reason::Midnight
    } else if could_be_twelve_hour && wraps(half_a_day) {
        Reason::Noon
    } else {
        Reason::Unknown
    };
    Some(StepBack { at, reason })
}
