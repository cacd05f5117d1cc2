//! The shape of a model file. Values keep their places, so that errors can name the line.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};

pub type Table<V> = BTreeMap<Spanned<String>, V>;

/// A formula in quotes, or a plain number.
pub type Text = Spanned<Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub times: Spanned<Vec<Spanned<f64>>>,
    #[serde(default)]
    pub parameters: Table<f64>,
    pub states: Table<State>,
    #[serde(default)]
    pub events: Vec<Event>,
    #[serde(default)]
    pub doses: Vec<Dose>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { start = 1.0, rate = \"-x\" }")]
pub struct State {
    pub start: Text,
    pub rate: Text,
    pub atol: Option<Spanned<f64>>,
    pub mass: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `when`")]
pub struct Event {
    pub when: Text,
    pub direction: Option<Spanned<f64>>,
    pub set: Option<Table<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `time` and `add`")]
pub struct Dose {
    pub time: Text,
    pub add: Table<Text>,
}

/// A table's entries in the order of the file.
pub fn in_order<V>(table: Table<V>) -> Vec<(Spanned<String>, V)> {
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries
}
