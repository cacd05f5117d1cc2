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
    pub(super) sigma: Option<Cow<'a, [f64]>>,
    pub(super) predictor_sigmas: BTreeMap<String, Cow<'a, [f64]>>,
    labels: Option<Vec<Cow<'a, str>>>,
}

/// The rows of a table, sorted into groups.
#[derive(Default)]
pub(super) struct Grouping {
    /// In order of first appearance. A table without labels has one group, which has no name.
    pub(super) names: Vec<Option<String>>,
    /// The complete rows of each group.
    pub(super) members: Vec<Vec<usize>>,
    pub(super) skipped: Vec<usize>,
}

impl<'a> Table<'a> {
    /// A table of so many rows, with no columns yet.
    pub fn new(rows: usize) -> Self {
        Self { rows, columns: BTreeMap::new(), sigma: None, predictor_sigmas: BTreeMap::new(), labels: None }
    }

    /// Adds a column. One that the model does not use is ignored.
    pub fn column(mut self, name: impl Into<String>, values: impl Into<Cow<'a, [f64]>>) -> Self {
        self.columns.insert(name.into(), values.into());
        self
    }

    /// The standard deviations of the model's left side.
    pub fn sigma(self, values: impl Into<Cow<'a, [f64]>>) -> Self {
        Self { sigma: Some(values.into()), ..self }
    }

    /// The standard deviations of a predictor, which make the fit one of orthogonal distances.
    pub fn predictor_sigma(mut self, predictor: impl Into<String>, values: impl Into<Cow<'a, [f64]>>) -> Self {
        self.predictor_sigmas.insert(predictor.into(), values.into());
        self
    }

    /// A label for each row. Rows with the same label are fitted together, and an empty label is a missing value.
    /// Without labels, all rows are one group.
    pub fn groups(self, labels: impl IntoIterator<Item = impl Into<Cow<'a, str>>>) -> Self {
        Self { labels: Some(labels.into_iter().map(Into::into).collect()), ..self }
    }

    pub(super) fn values(&self, name: &str) -> Result<&[f64]> {
        self.columns.get(name).map(AsRef::as_ref).ok_or_else(|| Error::MissingColumn { name: name.into() })
    }

    pub(super) fn check_lengths(&self) -> Result<()> {
        let check = |what: String, found: usize| match self.rows {
            rows if rows == found => Ok(()),
            rows => Err(Error::invalid(format!("{what} has {found} values, but there are {rows} rows"))),
        };
        for (name, values) in &self.columns {
            check(format!("the column `{name}`"), values.len())?;
        }
        for (name, values) in &self.predictor_sigmas {
            check(format!("the sigma of `{name}`"), values.len())?;
        }
        check("the sigma".into(), self.sigma.as_ref().map_or(self.rows, |values| values.len()))?;
        check("the list of labels".into(), self.labels.as_ref().map_or(self.rows, Vec::len))
    }

    /// Sorts the rows into groups, and skips those that lack a label, a sigma or a value of the `used` columns.
    pub(super) fn grouping<'n>(&self, used: impl Iterator<Item = &'n str>) -> Result<Grouping> {
        let mut needed = used.map(|name| self.values(name)).collect::<Result<Vec<&[f64]>>>()?;
        needed.extend(self.sigma.iter().chain(self.predictor_sigmas.values()).map(|sigma| &sigma[..]));
        let (mut grouping, mut group_of_label) = (Grouping::default(), HashMap::new());
        for row in 0..self.rows {
            let label = self.labels.as_ref().map(|labels| &*labels[row]);
            let missing = needed.iter().filter(|column| column[row].is_nan()).count();
            // A row with no numbers at all is a remark, and does not start a group.
            if label == Some("") || (missing > 0 && missing == needed.len()) {
                grouping.skipped.push(row);
                continue;
            }
            let group = *group_of_label.entry(label).or_insert_with(|| {
                grouping.names.push(label.map(str::to_owned));
                grouping.members.push(Vec::new());
                grouping.names.len() - 1
            });
            if missing > 0 {
                grouping.skipped.push(row);
            } else {
                grouping.members[group].push(row);
            }
        }
        Ok(grouping)
    }
}
