//! Columns as the variables of a model: numbers as they are, dates as days, and times as hours.

use std::collections::HashMap;

use chrono::{NaiveDateTime, TimeDelta};

use super::clock::{Reason, StepBack, Time};
use super::date::{self, DateOrder, Written};
use super::number::{is_missing, looks_numeric};
use super::{Sheet, clock, quoted};
use crate::failure::{Failure, Result};
use crate::report::short_number;
use crate::terminal;

/// Dates without a century that span more than this were most likely given the wrong one.
const HALF_A_CENTURY: TimeDelta = TimeDelta::days(50 * 365);

/// A cell that is not missing.
struct Entry<T> {
    row: usize,
    value: T,
}

/// A column of dates.
struct Dates {
    column: usize,
    moments: Vec<Entry<NaiveDateTime>>,
    has_zone: bool,
}

impl Sheet {
    /// The values of each of `columns`, with NaN where one is missing.
    ///
    /// All dates count from the earliest in any of these columns, so that the difference of two columns is right.
    /// Rows that differ in the column `group` are separate series, each with its own run of times.
    pub fn variables(&self, columns: &[usize], group: Option<usize>) -> Result<Vec<Vec<f64>>> {
        let starts_with = |column, is_kind: fn(&str) -> bool| {
            self.entries(column).next().is_some_and(|first| !looks_numeric(first.value) && is_kind(first.value))
        };
        let dated = columns.iter().filter(|&&column| starts_with(column, date::is_date));
        let dates = dated.map(|&column| self.dates(column)).collect::<Result<Vec<_>>>()?;
        if let Some(other) = dates.iter().find(|other| other.has_zone != dates[0].has_zone) {
            return Err(self.zone_error(other.moments[0].row, other.column, other.has_zone));
        }
        let origin = dates.iter().flat_map(|dates| &dates.moments).map(|moment| moment.value).min();
        // A model that has the date of each time can tell the days apart.
        let series: Vec<usize> = dates.iter().map(|dates| dates.column).chain(group).collect();
        let values = |&column: &usize| match dates.iter().find(|dates| dates.column == column).zip(origin) {
            Some((dates, origin)) => Ok(self.days(dates, origin)),
            None if starts_with(column, clock::is_time) => self.hours(column, &series),
            None => {
                self.note_compact_dates(column);
                self.numbers(column)
            }
        };
        columns.iter().map(values).collect()
    }

    /// As numbers, 20210131 and 20210201 are 70 apart.
    fn note_compact_dates(&self, column: usize) {
        if let Some(first) = self.entries(column).next()
            && self.entries(column).all(|entry| date::is_compact(entry.value))
        {
            terminal::note(self.cell_error(
                first.row,
                column,
                "is read as a number; if it is a date, write YYYY-MM-DD",
            ));
        }
    }

    fn entries(&self, column: usize) -> impl Iterator<Item = Entry<&str>> {
        let all = (0..self.row_count()).map(move |row| Entry { row, value: self.text(row, column) });
        all.filter(|entry| !is_missing(entry.value))
    }

    /// The entries of a column, each of which `parse` must accept.
    fn parsed<'a, T>(&'a self, column: usize, kind: &str, parse: fn(&'a str) -> Option<T>) -> Result<Vec<Entry<T>>> {
        let parsed = |Entry { row, value }| match parse(value) {
            Some(value) => Ok(Entry { row, value }),
            None => Err(self.cell_error(row, column, format!("is not {kind}, but the column starts with one"))),
        };
        self.entries(column).map(parsed).collect()
    }

    fn with_gaps<T>(&self, entries: &[Entry<T>], number: impl Fn(&T) -> f64) -> Vec<f64> {
        let mut values = vec![f64::NAN; self.row_count()];
        entries.iter().for_each(|entry| values[entry.row] = number(&entry.value));
        values
    }

    fn dates(&self, column: usize) -> Result<Dates> {
        let written = self.parsed(column, "a date", Written::parse)?;
        let has_zone = written[0].value.offset.is_some();
        if let Some(other) = written.iter().find(|other| other.value.offset.is_some() != has_zone) {
            return Err(self.zone_error(other.row, column, !has_zone));
        }
        let moments = self.in_one_order(column, &written)?;
        let earliest = moments.iter().map(|moment| moment.value).min().unwrap_or_default();
        let late = moments.iter().find(|moment| moment.value - earliest > HALF_A_CENTURY);
        if let Some(late) = late.filter(|_| written.iter().any(|date| date.value.lacks_century())) {
            return Err(self.cell_error(late.row, column, "could be in another century; write the years in full"));
        }
        Ok(Dates { column, moments, has_zone })
    }

    /// The moments under the one order of day, month and year that makes a date of every cell.
    fn in_one_order(&self, column: usize, written: &[Entry<Written<'_>>]) -> Result<Vec<Entry<NaiveDateTime>>> {
        // Each reading stops before the first cell that is no date in its order.
        let read = |&order: &DateOrder| -> Vec<Entry<NaiveDateTime>> {
            written.iter().map_while(|date| Some(Entry { row: date.row, value: date.value.moment(order)? })).collect()
        };
        let orders = self.flags.date_order.as_ref().map_or(&date::ORDERS[..], std::slice::from_ref);
        let mut readings: Vec<_> = orders.iter().map(read).collect();
        let longest = readings.iter().map(Vec::len).max().unwrap_or(0);
        if let Some(stop) = written.get(longest) {
            let cause = "is not a date, or has its day and month in another order than the column";
            return Err(self.cell_error(stop.row, column, cause));
        }
        readings.retain(|reading| reading.len() == longest);
        let moments = readings.swap_remove(0);
        let mut pairs = readings.iter().flat_map(|other| moments.iter().zip(other));
        match pairs.find(|(one, other)| one.value != other.value) {
            None => Ok(moments),
            Some((one, other)) => {
                let readings = format!("{} or {}", one.value.date(), other.value.date());
                let cause = format!("could be {readings}; say which with --date-order dmy, mdy or ymd");
                Err(self.cell_error(one.row, column, cause))
            }
        }
    }

    fn zone_error(&self, row: usize, column: usize, has_zone: bool) -> Failure {
        let cause =
            if has_zone { "has a time zone, but others have none" } else { "has no time zone, but others have" };
        self.cell_error(row, column, cause)
    }

    fn days(&self, dates: &Dates, origin: NaiveDateTime) -> Vec<f64> {
        let (name, zone) = (quoted(&self.names[dates.column]), if dates.has_zone { " UTC" } else { "" });
        terminal::note(self.error(format!("the dates of {name} are read as days since {origin}{zone}")));
        self.with_gaps(&dates.moments, |&moment| (moment - origin).as_seconds_f64() / 86_400.0)
    }

    /// Refuses times that seem to pass midnight or noon, and notes any other step back.
    ///
    /// Only the rows that agree in the columns `series` are compared.
    fn check_order(&self, column: usize, times: &[Entry<Time>], series: &[usize]) -> Result<()> {
        let mut by_series: HashMap<Vec<&str>, Vec<&Entry<Time>>> = HashMap::new();
        for time in times {
            by_series.entry(series.iter().map(|&column| self.text(time.row, column)).collect()).or_default().push(time);
        }
        let steps_back = by_series.values().filter_map(|times| {
            let StepBack { at, reason } = clock::step_back(&times.iter().map(|time| time.value).collect::<Vec<_>>())?;
            Some(Entry { row: times[at].row, value: reason })
        });
        let first = steps_back.min_by_key(|step| (step.value == Reason::Unknown, step.row));
        let Some(Entry { row, value: reason }) = first else { return Ok(()) };
        let refusal = |cause| Err(self.cell_error(row, column, format!("{cause}, or else sort the rows by time")));
        match reason {
            Reason::Midnight => refusal("seems to be past midnight; add the dates or count on from 24:00"),
            Reason::Noon => refusal("seems to be past noon; add AM and PM or count on from 13:00"),
            Reason::Unknown => {
                let cause = "steps back in time, and is read as a replicate on the same day; if it is later, \
                             add the dates or count the hours on, as in 13:00 and 32:00";
                terminal::note(self.cell_error(row, column, cause));
                Ok(())
            }
        }
    }

    fn hours(&self, column: usize, series: &[usize]) -> Result<Vec<f64>> {
        let times = self.parsed(column, "a time", clock::parse)?;
        let has_two_parts = times[0].value.has_two_parts;
        if let Some(other) = times.iter().find(|other| other.value.has_two_parts != has_two_parts) {
            let row = if has_two_parts { times[0].row } else { other.row };
            let cause =
                "could be hours and minutes or minutes and seconds, since other times have seconds; write H:MM:SS";
            return Err(self.cell_error(row, column, cause));
        }
        self.check_order(column, &times, series)?;
        let (name, first) = (quoted(&self.names[column]), quoted(self.text(times[0].row, column)));
        let hours = self.with_gaps(&times, |time| time.seconds / 3600.0);
        let example = format!("{first} is {}", short_number(hours[times[0].row], 6));
        terminal::note(self.error(format!("the times of {name} are read as hours since 0:00, so {example}")));
        Ok(hours)
    }
}
