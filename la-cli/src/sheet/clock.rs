//! Times of day and durations, which are written alike.

use chrono::NaiveTime;

use super::date;

const SECONDS_IN_DAY: f64 = 86_400.0;

#[derive(Clone, Copy)]
pub struct Time {
    /// Since 0:00.
    pub seconds: f64,
    /// Whether it is written as `12:30`, which a stopwatch would mean as minutes and seconds.
    pub has_two_parts: bool,
}

pub fn is_time(cell: &str) -> bool {
    parse(cell).is_some()
}

/// Reads `2:30 PM`, `14:30`, `36:00:05.5`, `05:30.2` as minutes and seconds, and `1 days 02:00:00` as pandas writes it.
pub fn parse(cell: &str) -> Option<Time> {
    if cell.ends_with(['m', 'M']) {
        let (time, rest) = date::time_of_day(cell)?;
        return rest
            .is_empty()
            .then(|| Time { seconds: (time - NaiveTime::MIN).as_seconds_f64(), has_two_parts: false });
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
    Some(Time { seconds, has_two_parts: parts.len() == 2 && decimals.is_none() })
}

fn digits(text: &str) -> Option<f64> {
    text.parse::<u64>().ok().filter(|_| !text.starts_with('+')).map(|value| value as f64)
}

/// Where a log that runs through midnight first passes it.
///
/// Such a log falls only by more than half a day, and to before its first time. Rows in no order fall by less
/// too, and a second series starts again where the first did.
pub fn past_midnight(seconds: &[f64]) -> Option<usize> {
    let within_a_day = seconds.iter().all(|time| (0.0..SECONDS_IN_DAY).contains(time));
    let first_fall = (1..seconds.len()).find(|&at| seconds[at] < seconds[at - 1])?;
    let wraps =
        seconds[first_fall - 1] - seconds[first_fall] > SECONDS_IN_DAY / 2.0 && seconds[first_fall] < seconds[0];
    let in_order = seconds.windows(2).all(|pair| {
        let fall = pair[0] - pair[1];
        fall <= 0.0 || fall > SECONDS_IN_DAY / 2.0 || pair[1] == seconds[0]
    });
    (within_a_day && wraps && in_order).then_some(first_fall)
}
