//! What one group's differential equations take from its rows.

use std::collections::HashMap;

use super::dynamics::Dynamics;
use super::table::Table;
use crate::ode::doses::ListedDose;
use crate::{Error, Result, RowFault};

#[derive(Clone, Debug, Default)]
pub(super) struct Course {
    /// In the order of [`Dynamics::covariates`].
    pub covariates: Vec<f64>,
    pub doses: Vec<ListedDose>,
    /// The group's observations that come before a dose at their own time, in rising order.
    pub troughs: Vec<usize>,
    /// What keeps it from being integrated, with the rows of the table at fault.
    pub fault: Option<(RowFault, Vec<usize>)>,
}

/// Whether a cell of a column of doses holds one.
pub(super) fn is_dose(amount: f64) -> bool {
    amount != 0.0 && !amount.is_nan()
}

impl Course {
    /// `rows` are all the group's rows of the table, and `observed` has the row of each of its observations.
    pub fn new(dynamics: &Dynamics, table: &Table<'_>, rows: &[usize], observed: &[usize]) -> Result<Self> {
        let (times, span, mut course) = (table.values(&dynamics.time)?, dynamics.span, Self::default());
        let mut check = |fault: RowFault, rows: Vec<usize>| {
            course.fault = course.fault.take().or((!rows.is_empty()).then_some((fault, rows)));
        };
        for name in dynamics.covariate_names() {
            let column = table.values(name)?;
            let mut filled = rows.iter().copied().filter(|&row| !column[row].is_nan());
            let first = filled.next();
            if let Some((first, other)) =
                first.and_then(|first| Some((first, filled.find(|&row| column[row] != column[first])?)))
            {
                return Err(Error::CovariateVaries { name: name.to_owned(), rows: [first, other] });
            }
            let value = first.map_or(f64::NAN, |row| column[row]);
            if !value.is_finite() {
                check(RowFault::CovariateMissing { name: name.to_owned() }, rows.to_vec());
            }
            course.covariates.push(value);
        }

        let mut dose_rows = Vec::new();
        for dose in &dynamics.doses {
            let amounts = table.values(&dose.column)?;
            let given = || rows.iter().copied().filter(|&row| is_dose(amounts[row]));
            check(RowFault::DoseNotFinite, given().filter(|&row| !(times[row] + amounts[row]).is_finite()).collect());
            course.doses.extend(given().map(|row| ListedDose {
                time: times[row],
                state: dose.state,
                amount: amounts[row],
            }));
            dose_rows.extend(given());
        }
        let mut used = [&dose_rows, observed].concat();
        used.sort_unstable();
        used.dedup();
        let elapsed = |row: &usize| span.direction() * (times[*row] - span.first);
        let rows_where = |is_bad: fn(f64) -> bool| used.iter().copied().filter(|row| is_bad(elapsed(row))).collect();
        check(RowFault::InfinitePredictor { predictor: dynamics.time.clone() }, rows_where(f64::is_infinite));
        check(RowFault::BeforeStart { start: span.first }, rows_where(|elapsed| elapsed < 0.0));

        // The order of rows means something only if they are in the order of time.
        if used.iter().map(elapsed).is_sorted() {
            dose_rows.sort_unstable();
            let key = |row: usize| (times[row] + 0.0).to_bits();
            let first_dose_at: HashMap<u64, usize> = dose_rows.iter().rev().map(|&row| (key(row), row)).collect();
            let is_trough = |row: usize| first_dose_at.get(&key(row)).is_some_and(|&dose| row < dose);
            course.troughs = (0..observed.len()).filter(|&at| is_trough(observed[at])).collect();
        }
        Ok(course)
    }
}
