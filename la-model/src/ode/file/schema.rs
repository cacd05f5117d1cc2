//! The shape of a model file. Values keep their places, so that errors can name the line.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::{Spanned, Value};

pub type Table<V> = BTreeMap<Spanned<String>, V>;

/// A formula in quotes, or a plain number.
pub type Text = Spanned<Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub times: Option<Spanned<Times>>,
    pub outputs: Option<Spanned<Vec<Spanned<String>>>>,
    #[serde(default)]
    pub parameters: Table<f64>,
    #[serde(default)]
    pub definitions: Table<Text>,
    #[serde(default)]
    pub functions: Table<Function>,
    #[serde(default)]
    pub tables: Table<Lookup>,
    pub states: Table<State>,
    #[serde(default)]
    pub reactions: Vec<Reaction>,
    #[serde(default)]
    pub events: Vec<Event>,
    #[serde(default)]
    pub doses: Vec<Dose>,
}

pub enum Times {
    Listed(Vec<Spanned<f64>>),
    Even(EvenTimes),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvenTimes {
    pub from: Spanned<f64>,
    pub to: Spanned<f64>,
    pub count: Spanned<f64>,
}

/// An untagged enum would lose the places of the values.
impl<'de> Deserialize<'de> for Times {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Times;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of times, or a table such as { from = 0, to = 10, count = 101 }")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Times, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Times::Listed)
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Times, A::Error> {
                EvenTimes::deserialize(MapAccessDeserializer::new(table)).map(Times::Even)
            }
        }

        deserializer.deserialize_any(Either)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { of = [\"x\"], is = \"x^2\" }")]
pub struct Function {
    pub of: Vec<Spanned<String>>,
    pub is: Text,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { x = [0, 1], y = [5, 7] }")]
pub struct Lookup {
    pub x: Vec<Spanned<f64>>,
    pub y: Spanned<Vec<Spanned<f64>>>,
    #[serde(default)]
    pub between: Between,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Between {
    #[default]
    Linear,
    Step,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { start = 1.0, rate = \"-x\" }")]
pub struct State {
    pub start: Text,
    pub rate: Option<Text>,
    pub atol: Option<Spanned<f64>>,
    pub mass: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `equation` and `rate`")]
pub struct Reaction {
    pub equation: Spanned<String>,
    pub rate: Text,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `when`")]
pub struct Event {
    pub when: Text,
    pub direction: Option<Spanned<f64>>,
    pub set: Option<Table<Text>>,
    #[serde(default)]
    pub cascade: bool,
    pub at_start: Option<bool>,
    pub persistent: Option<bool>,
    pub remember: Option<Table<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `time` and `add`")]
pub struct Dose {
    pub time: Text,
    pub add: Table<Text>,
    pub every: Option<Text>,
    pub count: Option<Spanned<f64>>,
    pub over: Option<Text>,
}

/// A table's entries in the order of the file.
pub fn in_order<V>(table: &Table<V>) -> Vec<(&Spanned<String>, &V)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries
}
