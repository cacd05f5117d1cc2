//! Dates, with or without a time of day and a zone.

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Datelike, Month, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Weekday};

/// The order of the day, the month and the year in a date that does not show it.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum DateOrder {
    /// 31/12/2021
    Dmy,
    /// 12/31/2021
    Mdy,
    /// 21/12/31
    Ymd,
}
use DateOrder::{Dmy, Mdy, Ymd};

pub const ORDERS: [DateOrder; 3] = [Dmy, Mdy, Ymd];

/// The stamps of instruments, cameras and file names, whose fields have fixed places. A longer form comes first.
const STAMPS: [&str; 10] = [
    "%Y%m%dT%H%M%S%.f",
    "%Y%m%dT%H%M",
    "%Y%m%dT%H:%M:%S%.f",
    "%Y%m%d %H:%M:%S%.f",
    "%Y%m%d_%H%M%S%.f",
    "%Y%m%d-%H%M%S%.f",
    "%Y-%m-%dT%H%M%S%.f",
    "%Y-%m-%dT%H-%M-%S%.f",
    "%Y-%m-%d_%H-%M-%S%.f",
    "%Y:%m:%d %H:%M:%S%.f",
];

enum Day<'a> {
    Known(NaiveDate),
    /// The day, the month and the year in some order, and the day of the week if that is named.
    Parts {
        parts: [&'a str; 3],
        weekday: Option<Weekday>,
    },
}

/// A date as it is written, before the order of its parts is known.
pub struct Written<'a> {
    day: Day<'a>,
    time: NaiveTime,
    /// How far its zone is ahead of UTC, if it names one.
    pub offset: Option<TimeDelta>,
}

pub fn is_date(cell: &str) -> bool {
    Written::parse(cell).is_some_and(|written| ORDERS.iter().any(|&order| written.moment(order).is_some()))
}

/// Whether a number could be a date of our times without its dashes, as `20210314` is.
pub fn is_compact(cell: &str) -> bool {
    cell.len() == 8
        && (cell.starts_with("19") || cell.starts_with("20"))
        && NaiveDate::parse_from_str(cell, "%Y%m%d").is_ok()
}

impl<'a> Written<'a> {
    pub fn parse(cell: &'a str) -> Option<Self> {
        Self::from_stamp(cell).or_else(|| Self::from_parts(cell))
    }

    fn from_stamp(cell: &str) -> Option<Self> {
        let (moment, zone) = STAMPS.iter().find_map(|form| {
            // The parser lets a field lack its leading zero, which would leave `2023111` open.
            let is_exact =
                |moment: &NaiveDateTime| cell.starts_with(&moment.format(form.trim_end_matches("%.f")).to_string());
            NaiveDateTime::parse_and_remainder(cell, form).ok().filter(|(moment, _)| is_exact(moment))
        })?;
        let offset = if zone.is_empty() { None } else { Some(offset_of(zone.trim())?) };
        Some(Self { day: Day::Known(moment.date()), time: moment.time(), offset })
    }

    fn from_parts(cell: &'a str) -> Option<Self> {
        let (date, clock) = split_at_time(cell);
        let (mut parts, mut time, mut offset) = (parts_of(date), NaiveTime::MIN, None);
        if let Some(clock) = clock {
            let with_point = clock.replace(',', ".");
            let (parsed, rest) = time_of_day(&with_point)?;
            time = parsed;
            // The year may come last, as in `Thu Dec 28 09:05:00 UTC 2023`.
            for word in clock[clock.len() - rest.len()..].split_whitespace() {
                match word {
                    _ if is_full_year(word) => parts.push(word),
                    _ if offset.is_none() => offset = Some(offset_of(word)?),
                    _ => return None,
                }
            }
        }
        let weekday = parts.first().and_then(|first| first.parse::<Weekday>().ok());
        let parts = match parts[usize::from(weekday.is_some())..] {
            [first, second, third] => [first, second, third],
            // A month stands for its first day.
            [year, month] if date.len() == 7 && year.len() == 4 && date.contains('-') => [year, month, "1"],
            [month, year] if is_month_name(month) && year.len() == 4 => [year, month, "1"],
            _ => return None,
        };
        Some(Self { day: Day::Parts { parts, weekday }, time, offset })
    }

    /// Whether the year has only two digits.
    pub fn lacks_century(&self) -> bool {
        matches!(self.day, Day::Parts { parts, .. } if !parts.iter().any(|part| is_full_year(part)))
    }

    /// The moment, in UTC if it has a zone.
    pub fn moment(&self, order: DateOrder) -> Option<NaiveDateTime> {
        self.day.date(order)?.and_time(self.time).checked_sub_signed(self.offset.unwrap_or_default())
    }
}

impl Day<'_> {
    /// A full year in front or a month's name overrides `order`. A day of the week must be the right one.
    fn date(&self, order: DateOrder) -> Option<NaiveDate> {
        let ([first, second, third], weekday) = match *self {
            Self::Known(date) => return Some(date),
            Self::Parts { parts, weekday } => (parts, weekday),
        };
        let order = match order {
            _ if is_full_year(first) => Ymd,
            _ if is_month_name(first) => Mdy,
            _ if is_month_name(second) => Dmy,
            order => order,
        };
        let (year, month, day) = match order {
            Dmy => (third, second, first),
            Mdy => (third, first, second),
            Ymd => (first, second, third),
        };
        let year = match (year.len(), year.parse::<u16>().ok()?) {
            (4, year) => year,
            // This is the rule of POSIX.
            (2, year @ 69..) => 1900 + year,
            (2, year) => 2000 + year,
            _ => return None,
        };
        let small = |part: &str| part.parse::<u32>().ok().filter(|_| part.len() <= 2);
        let date = NaiveDate::from_ymd_opt(year.into(), small(month).or_else(|| month_named(month))?, small(day)?)?;
        weekday.is_none_or(|weekday| weekday == date.weekday()).then_some(date)
    }
}

/// The text of the date, and that from the time of day on.
fn split_at_time(cell: &str) -> (&str, Option<&str>) {
    let Some((head, rest)) = cell.split_once(':') else { return (cell, None) };
    // SAS and web servers put a colon after the date, as in `28DEC2023:09:05:00`.
    if !head.contains(' ') && matches!(parts_of(head)[..], [_, month, _] if is_month_name(month)) {
        return (head, Some(rest));
    }
    let (date, time) = cell.split_at(head.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    (date.strip_suffix(['T', '_']).unwrap_or(date), Some(time))
}

/// The numbers and words of a date. They need no mark between them, as in `28Dec2023`, and `28th` is 28.
fn parts_of(date: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for mut rest in date.split(['-', '/', '.', ',', ' ']) {
        while !rest.is_empty() {
            let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
            let end = rest.find(|c: char| c.is_ascii_digit() != is_number).unwrap_or(rest.len());
            parts.push(&rest[..end]);
            rest = &rest[end..];
        }
    }
    parts.retain(|part| !matches!(*part, "st" | "nd" | "rd" | "th"));
    parts
}

fn is_full_year(part: &str) -> bool {
    part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_month_name(part: &str) -> bool {
    month_named(part).is_some()
}

/// The number of the month of this name.
fn month_named(name: &str) -> Option<u32> {
    let month = if name.eq_ignore_ascii_case("sept") { Month::September } else { name.parse().ok()? };
    Some(month.number_from_month())
}

/// The time of day that `text` starts with, and what follows it.
pub fn time_of_day(text: &str) -> Option<(NaiveTime, &str)> {
    // Longer forms come first, because a shorter one would match their start.
    const FORMS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
    FORMS.iter().find_map(|form| NaiveTime::parse_and_remainder(text, form).ok())
}

fn offset_of(zone: &str) -> Option<TimeDelta> {
    if matches!(zone, "UTC" | "GMT") {
        return Some(TimeDelta::zero());
    }
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, zone, StrftimeItems::new("%#z")).ok()?;
    Some(TimeDelta::seconds(parsed.to_fixed_offset().ok()?.local_minus_utc().into()))
}
