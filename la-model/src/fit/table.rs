//! Data as a front end holds it: named columns, in any order of rows.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use crate::{Error, Result};

/// Named columns of numbers, in which NaN is a missing value. They may be borrowed or owned.
///
/// [`Observations::new`](crate::Observations::new) checks their lengths. To set something twice replaces it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Table<'a> {
    rows: usize,
    columns: BTreeMap<String, Cow<'a, [f64]>>,
    groups: Groups<'a>,
}

#[derive(Clone, Debug)]
enum Groups<'a> {
    One,
    Labelled(Vec<Cow<'a, str>>),
    /// Each run of this many rows is a group, even if it has no values.
    Runs(usize),
}

/// The rows of a table, sorted into groups.
#[derive(Default)]
pub(super) struct Grouping {
    /// In order of first appearance. Without labels, a group has no name.
    pub names: Vec<Option<String>>,
    pub members: Vec<Vec<usize>>,
    /// The rows that are in no group.
    pub skipped: Vec<usize>,
}

impl<'a> Table<'a> {
    /// A table of so many rows, with no columns yet.
    pub fn new(rows: usize) -> Self {
        Self { rows, columns: BTreeMap::new(), groups: Groups::One }
    }

    /// Adds a column. One that the model does not use is ignored.
    pub fn column(mut self, name: impl Into<String>, values: impl Into<Cow<'a, [f64]>>) -> Self {
        self.columns.insert(name.into(), values.into());
        self
    }

    /// A label for each row. Rows with the same label are fitted together, and an empty label is a missing value.
    /// Without labels, all rows are one group.
    pub fn groups(self, labels: impl IntoIterator<Item = impl Into<Cow<'a, str>>>) -> Self {
        Self { groups: Groups::Labelled(labels.into_iter().map(Into::into).collect()), ..self }
    }

    pub(super) fn in_runs_of(self, rows: usize) -> Self {
        Self { groups: Groups::Runs(rows), ..self }
    }

    pub(super) fn values(&self, name: &str) -> Result<&[f64]> {
        self.columns.get(name).map(AsRef::as_ref).ok_or_else(|| Error::MissingColumn { name: name.into() })
    }

    pub(super) fn all_values<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<Vec<&[f64]>> {
        names.into_iter().map(|name| self.values(name)).collect()
    }

    pub(super) fn check_lengths(&self) -> Result<()> {
        let check = |what: String, found: usize| match self.rows {
            rows if rows == found => Ok(()),
            rows => Err(Error::invalid(format!("{what} has {found} values, but there are {rows} rows"))),
        };
        for (name, values) in &self.columns {
            check(format!("the column `{name}`"), values.len())?;
        }
        if let Groups::Labelled(labels) = &self.groups {
            check("the list of labels".into(), labels.len())
        } else {
            Ok(())
        }
    }

    /// Sorts the rows into groups. One that lacks a label is skipped, and so is a remark, which starts no group.
    pub(super) fn grouping(&self, is_remark: impl Fn(usize) -> bool) -> Grouping {
        let labels = match &self.groups {
            Groups::One => None,
            Groups::Labelled(labels) => Some(labels),
            &Groups::Runs(len) => {
                let members: Vec<_> = (0..self.rows).step_by(len).map(|first| (first..first + len).collect()).collect();
                return Grouping { names: vec![None; members.len()], members, skipped: Vec::new() };
            }
        };
        let (mut grouping, mut group_of_label) = (Grouping::default(), HashMap::new());
        for row in 0..self.rows {
            let label = labels.map(|labels| &*labels[row]);
            if label == Some("") || is_remark(row) {
                grouping.skipped.push(row);
                continue;
            }
            let group = *group_of_label.entry(label).or_insert_with(|| {
                grouping.names.push(label.map(str::to_owned));
                grouping.members.push(Vec::new());
                grouping.names.len() - 1
            });
            grouping.members[group].push(row);
        }
        grouping
    }
}
