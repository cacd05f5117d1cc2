//! The text of each row, for a report.

use std::path::PathBuf;

use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::plot::escape;
use crate::sheet::{encoding, file};

/// The most characters that are shown of one row's text.
const LONGEST: usize = 300;

#[derive(clap::Args, Debug)]
#[group(id = "shown_text")]
pub struct Arguments {
    /// Each row's text, for the report: a line for each, or a .json list of strings
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// Show the text of this many rows before and after each, as for tokens
    #[arg(long, value_name = "N", default_value_t = 0, requires = "text", value_parser = clap::value_parser!(u8))]
    context: u8,
}

pub struct RowText {
    texts: Vec<String>,
    context: usize,
}

impl Arguments {
    pub fn files(&self) -> Vec<PathBuf> {
        self.text.iter().cloned().collect()
    }

    pub fn read(&self, rows: usize) -> Result<Option<RowText>> {
        let Some(path) = &self.text else { return Ok(None) };
        let fault = |cause: &dyn std::fmt::Display| Failure::input(cause.to_string()).at(path.display());
        let whole =
            encoding::decode(&file::read(path).map_err(|cause| fault(&cause))?).map_err(|cause| fault(&cause))?;
        let mut texts = Vec::new();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            let list = serde_json::from_str(&whole).map_err(|cause| fault(&format!("is not JSON: {cause}")))?;
            flatten(list, &mut texts).ok_or_else(|| fault(&"must be a list of strings, or a list of such lists"))?;
        } else {
            texts.extend(whole.lines().map(str::to_owned));
            // Editors leave blank lines at the end.
            while texts.len() > rows && texts.pop_if(|line| line.trim().is_empty()).is_some() {}
        }
        if texts.len() != rows {
            return Err(fault(&format!("has {} texts, but there are {rows} rows", texts.len())));
        }
        Ok(Some(RowText { texts, context: self.context.into() }))
    }
}

fn flatten(value: Value, texts: &mut Vec<String>) -> Option<()> {
    match value {
        Value::String(text) => texts.push(text),
        Value::Array(items) => items.into_iter().try_for_each(|item| flatten(item, texts))?,
        _ => return None,
    }
    Some(())
}

impl RowText {
    /// The row's text, marked among its neighbours'.
    pub fn html(&self, row: usize) -> String {
        let shown = |text: &String| escape(&text.chars().take(LONGEST).collect::<String>().replace('\n', "↵"));
        let [before, after] = [&self.texts[row.saturating_sub(self.context)..row], &self.texts[row + 1..]]
            .map(|texts| texts.iter().take(self.context).map(shown).collect::<String>());
        format!("{before}<mark>{}</mark>{after}", shown(&self.texts[row]))
    }
}
