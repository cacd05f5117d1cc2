//! Row names as R's `write.table` saves them: a first cell in each row, with no cell of the header above it.
//!
//! A header that lacks its last name, or numbers that an unquoted comma splits, also make rows one cell
//! too wide. Reading those as row names would shift every column, so this asks for more evidence than width.

use std::collections::HashSet;

use super::number::{is_text, looks_numeric};
use super::records::{Body, Record};
use super::{date, header, spaced};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowNames {
    Absent,
    /// The header and the names are in quotes, and the numbers are not, as R writes them by default.
    Quoted,
    /// The first cells count the rows, or are all different words.
    Unquoted,
}

pub fn detect(body: &Body) -> Result<RowNames, String> {
    if are_quoted(body)? {
        Ok(RowNames::Quoted)
    } else if are_unquoted(body)? {
        Ok(RowNames::Unquoted)
    } else {
        Ok(RowNames::Absent)
    }
}

/// The cells of a record. In a file with spaces, a date and its time are joined while there are more than `width`.
fn cells<'a>(body: &Body, record: &Record<'a>, width: usize) -> Vec<&'a str> {
    match body.is_spaced() {
        true => spaced::words(record, width).iter().map(|word| word.text).collect(),
        false => header::cells(record.fields, body.header.separator),
    }
}

fn are_quoted(body: &Body) -> Result<bool, String> {
    let (width, mut records) = (body.header.names.len() + 1, body.records());
    if !records.next_record()?.is_some_and(|header| header.raw.starts_with('"')) {
        return Ok(false);
    }
    let mut any_full = false;
    while let Some(record) = records.next_row()? {
        let count = cells(body, &record, width).len();
        if !record.raw.starts_with('"') || (count != width && record.fields.len() != width) {
            return Ok(false);
        }
        any_full |= count == width && record.raw.matches('"').count() < 2 * width;
    }
    Ok(any_full)
}

fn are_unquoted(body: &Body) -> Result<bool, String> {
    let (width, mut records) = (body.header.names.len() + 1, body.records());
    // R counts rows from 1. pandas counts from 0, and indents the header past the counts.
    let is_indented = records.next_record()?.is_some_and(|header| header.raw.starts_with(' '));
    let (mut names, mut has_label, mut split_date) = (Vec::new(), false, None);
    while let Some(record) = records.next_row()? {
        let row = cells(body, &record, width);
        if row.len() != width {
            return Ok(false);
        }
        if body.is_spaced() {
            match spaced::date_before_time(&row) {
                Some(0) => return Ok(false),
                Some(_) => split_date = split_date.or(Some(record.line)),
                None if may_split_a_label(&row) => return Ok(false),
                None => {}
            }
        }
        has_label |= row[1..width - 1].iter().any(|cell| is_text(cell));
        names.push(row[0].to_owned());
    }
    let counts_from = |first: usize| names.iter().zip(first..).all(|(name, count)| *name == count.to_string());
    // R's separator is a space or a tab by custom. With another, rows of only numbers more likely lack a heading.
    let is_like_r = matches!(body.header.separator, b' ' | b'\t') || has_label;
    let counted = is_like_r && (counts_from(1) || (is_indented && counts_from(0)));
    let named = names.iter().all(|name| is_text(name)) && names.iter().collect::<HashSet<_>>().len() == names.len();
    match (names.len() > 1 && (counted || named), split_date) {
        (true, Some(line)) => Err(format!(
            "line {line}: either the first cell is a row name, or a date and a time are one cell; put that in quotes"
        )),
        (found, _) => Ok(found),
    }
}

/// Whether the extra cell could be the second word of a label, with numbers before it that row names would shift.
fn may_split_a_label(row: &[&str]) -> bool {
    let is_word = |cell: &str| is_text(cell) && !date::is_date(cell);
    let first_number = (1..row.len()).find(|&at| looks_numeric(row[at])).unwrap_or(row.len());
    row[first_number..].windows(2).any(|pair| is_word(pair[0]) && is_word(pair[1]))
}
