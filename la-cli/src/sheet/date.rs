//! Dates, with or without a time of day and a zone.

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Month, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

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

/// A date as it is written, before the order of its parts is known.
pub struct Written<'a> {
    parts: [&'a str; 3],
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
        let hour = cell.find(':').map(|colon| cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (date, time, offset) = match hour.map(|hour| cell.split_at(hour)) {
            Some((date, time)) => {
                let time = time.replace(',', ".");
                let (time, zone) = time_of_day(&time)?;
                let offset = if zone.is_empty() { None } else { Some(offset_of(zone.trim())?) };
                (date.strip_suffix('T').unwrap_or(date), time, offset)
            }
            None => (cell, NaiveTime::MIN, None),
        };
        let parts: Vec<&str> = date.split(['-', '/', '.', ',', ' ']).filter(|part| !part.is_empty()).collect();
        let parts = match parts[..] {
            [first, second, third] => [first, second, third],
            // A month stands for its first day.
            [year, month] if date.len() == 7 && year.len() == 4 && date.contains('-') => [year, month, "1"],
            [month, year] if is_month_name(month) && year.len() == 4 => [year, month, "1"],
            _ => return None,
        };
        Some(Self { parts, time, offset })
    }

    /// Whether the year has only two digits.
    pub fn lacks_century(&self) -> bool {
        !self.parts.iter().any(|part| is_full_year(part))
    }

    /// The moment, in UTC if it has a zone. A full year in front or a month's name overrides `order`.
    pub fn moment(&self, order: DateOrder) -> Option<NaiveDateTime> {
        let [first, second, third] = self.parts;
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
        let month = small(month).or_else(|| Some(month.parse::<Month>().ok()?.number_from_month()))?;
        let local = NaiveDate::from_ymd_opt(year.into(), month, small(day)?)?.and_time(self.time);
        local.checked_sub_signed(self.offset.unwrap_or_default())
    }
}

fn is_full_year(part: &str) -> bool {
    part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_month_name(part: &str) -> bool {
    part.parse::<Month>().is_ok()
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
