//! What a command prints when it is done: one JSON object, or a short table for people.

use std::collections::BTreeMap;
use std::io::{self, Write};

use manylane::Status;
use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

use crate::failure::{Exit, Failure, Result};
use crate::session::Session;
use crate::terminal::printable;

/// A command's result. `"backend"` and `"bytes_moved"` are added from the session.
#[derive(Debug, Default)]
pub struct Report {
    json: Map<String, Value>,
    /// The keys of `json` that people see too.
    shown: Vec<String>,
    tables: Vec<Vec<Vec<String>>>,
    /// What people see in place of the values and the tables.
    verbatim: Option<String>,
    failed: bool,
}

impl Report {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value to the JSON object and a line for people. NaN becomes `null`.
    pub fn field(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.shown.push(key.to_owned());
        self.json(key, value)
    }

    /// Adds a value to the JSON object only.
    pub fn json(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.json.insert(key.to_owned(), value.into());
        self
    }

    /// Adds a table for people only. Its first row is its heading.
    pub fn table(mut self, rows: Vec<Vec<String>>) -> Self {
        self.tables.push(rows);
        self
    }

    /// Makes `text` all that is printed, or a value of the JSON object.
    pub fn verbatim(mut self, key: &str, text: String) -> Self {
        self.verbatim = Some(text.clone());
        self.json(key, text)
    }

    /// Adds the number of lanes under `key`, then `"failed"` and `"failures"` by status.
    /// A failed lane makes the exit status 1.
    pub fn lanes(self, key: &str, tally: &Tally) -> Self {
        let failed: usize = tally.failures.values().sum();
        let failures: Map<_, _> = tally.failures.iter().map(|(status, &n)| (status.to_string(), n.into())).collect();
        let report = self.field(key, tally.lanes).field("failed", failed).fail_if(failed > 0);
        if failed > 0 { report.field("failures", failures) } else { report.json("failures", failures) }
    }

    /// Makes the exit status 1 if `failed`.
    pub fn fail_if(mut self, failed: bool) -> Self {
        self.failed |= failed;
        self
    }

    pub fn print(self, session: &Session) -> Result<Exit> {
        let exit = if self.failed { Exit::LanesFailed } else { Exit::Done };
        let report = self.field("backend", session.backend()).json("bytes_moved", session.bytes_moved());
        let text = if session.wants_json() { format!("{}\n", Value::Object(report.json)) } else { report.for_people() };
        print(text.as_bytes())?;
        Ok(exit)
    }

    fn for_people(mut self) -> String {
        if let Some(text) = self.verbatim {
            return text;
        }
        let line = |key: &String| vec![key.replace('_', " "), describe(&self.json[key])];
        self.tables.push(self.shown.iter().map(line).collect());
        self.tables.iter().map(|rows| aligned(rows)).collect::<Vec<_>>().join("\n")
    }
}

/// Writes to standard output. A reader that has left, as `head` does, is no fault.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::fault(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Counts lanes by status, chunk after chunk.
#[derive(Debug, Default)]
pub struct Tally {
    lanes: usize,
    failures: BTreeMap<Status, usize>,
}

impl Tally {
    /// Counts these lanes, and returns what `status.npy` holds for them.
    pub fn add(&mut self, statuses: &[Status]) -> Vec<i64> {
        self.lanes += statuses.len();
        for &status in statuses.iter().filter(|status| !status.is_success()) {
            *self.failures.entry(status).or_default() += 1;
        }
        statuses.iter().map(|status| status.code().into()).collect()
    }
}

fn describe(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => short_number(number.as_f64().unwrap_or(f64::NAN), 6),
        Value::Array(items) => joined(items.iter().map(describe).collect()),
        Value::Object(entries) => joined(entries.iter().map(|(key, v)| format!("{key}: {}", describe(v))).collect()),
        _ => value.to_string(),
    }
}

fn aligned(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| cell.clone() + &" ".repeat(width.min(80).saturating_sub(cell.width()) + 2));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A number for people, rounded to `digits` significant digits. NaN is a dash.
pub fn short_number(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits.saturating_sub(1)).parse().unwrap_or(value);
    match rounded.abs() {
        size if size.is_nan() => "-".to_owned(),
        0.0 => "0".to_owned(),
        1e-4..1e7 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_get_aligned_rounded_and_harmless_text() {
        let mut tally = Tally::default();
        assert_eq!(tally.add(&[Status::Success, Status::Singular, Status::Singular]), [0, 2, 2]);
        let report = Report::new().lanes("lanes", &tally).field("mean_error", 1.0 / 3e9).field("name", "\u{1b}[2J");
        let expected = "\
lanes       3
failed      2
failures    singular: 2
mean error  3.33333e-10
name        \\u{1b}[2J
";
        assert!(report.failed);
        assert_eq!(report.for_people(), expected);
    }
}
