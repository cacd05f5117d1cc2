//! What differs from lane to lane: sweeps, and the rows of a table.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::model::OdeModel;
use crate::{Error, Result};

const MAX_LANES: u64 = 1 << 36;

/// A range of values for a parameter, or for the start of a state.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    name: String,
    from: f64,
    to: f64,
    count: usize,
    is_logarithmic: bool,
}

impl Sweep {
    /// `count` evenly spaced values that include both ends, or just `from` if `count` is 1.
    pub fn linear(name: impl Into<String>, from: f64, to: f64, count: usize) -> Self {
        Self { name: name.into(), from, to, count, is_logarithmic: false }
    }

    /// The same with one ratio from each value to the next. Both ends must be on one side of zero.
    pub fn logarithmic(name: impl Into<String>, from: f64, to: f64, count: usize) -> Self {
        Self { is_logarithmic: true, ..Self::linear(name, from, to, count) }
    }

    fn value(&self, index: usize) -> f64 {
        let Self { from, to, count, is_logarithmic, .. } = *self;
        if !is_logarithmic || index == 0 || index + 1 == count {
            return evenly_spaced(from, to, count, index);
        }
        10_f64.powf(evenly_spaced(from.abs().log10(), to.abs().log10(), count, index)).copysign(from)
    }
}

/// One of `count` values that include both ends.
pub(super) fn evenly_spaced(from: f64, to: f64, count: usize, index: usize) -> f64 {
    let (steps, intervals) = (index as f64, (count - 1) as f64);
    match index {
        0 => from,
        _ if index + 1 == count => to,
        _ if (to - from).is_finite() => from + steps * ((to - from) / intervals),
        // The width of the range overflows, but that of half the range cannot.
        _ => 2.0 * (from / 2.0 + steps * ((to / 2.0 - from / 2.0) / intervals)),
    }
}

#[derive(Clone, Debug)]
enum Values<'a> {
    Swept(Sweep),
    Listed(Cow<'a, [f64]>),
}

/// The values of one parameter or start that is not left as the model has it.
#[derive(Clone, Debug)]
pub(super) struct Varied<'a> {
    values: Values<'a>,
    /// How many consecutive lanes share each value.
    lanes_per_value: usize,
}

impl Varied<'_> {
    pub(super) fn value(&self, lane: usize) -> f64 {
        let index = lane / self.lanes_per_value;
        match &self.values {
            Values::Listed(values) => values[index],
            Values::Swept(sweep) => sweep.value(index % sweep.count),
        }
    }
}

/// The lanes to solve a model for: every row of some columns, with every point of some sweeps.
///
/// The rows vary slowest, and the last sweep fastest. The grid is never stored, so it may exceed memory.
///
/// ```
/// use manylane::model::{Lanes, OdeModel, Sweep};
///
/// let model = OdeModel::parse("times = [0, 1]\nparameters.k = 1\nstates.y = { start = 1, rate = '-k*y' }")?;
/// let lanes = Lanes::new(&model).column("y", vec![1.0, 5.0])?.sweep(Sweep::linear("k", 0.0, 2.0, 100))?;
/// assert_eq!(lanes.count(), 200);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Lanes<'a> {
    pub(super) model: &'a OdeModel,
    /// By position among the parameters and then the states.
    pub(super) varied: BTreeMap<usize, Varied<'a>>,
    /// The length of the columns, once there is one.
    rows: Option<usize>,
    /// The points in the grid of the sweeps.
    grid_points: usize,
}

impl<'a> Lanes<'a> {
    /// One lane, with the model's own parameters and starts.
    pub fn new(model: &'a OdeModel) -> Self {
        Self { model, varied: BTreeMap::new(), rows: None, grid_points: 1 }
    }

    /// Replaces each lane by one for each value of `sweep`.
    ///
    /// # Errors
    /// If the sweep has no values or an end that is not finite, if its name is unknown or varied
    /// already, or if that makes over 2³⁶ lanes.
    pub fn sweep(mut self, sweep: Sweep) -> Result<Self> {
        let position = self.vacant_position(&sweep.name)?;
        if sweep.count == 0 || !sweep.from.is_finite() || !sweep.to.is_finite() {
            return Err(Error::invalid(format!("the sweep of `{}` needs finite ends and a count from 1", sweep.name)));
        }
        if sweep.is_logarithmic && !(sweep.from.min(sweep.to) > 0.0 || sweep.from.max(sweep.to) < 0.0) {
            return Err(Error::invalid(format!("the logarithmic sweep of `{}` cannot reach or cross 0", sweep.name)));
        }
        self.grid_points = multiply(self.grid_points, sweep.count)?;
        multiply(self.rows.unwrap_or(1), self.grid_points)?;
        for slower in self.varied.values_mut() {
            slower.lanes_per_value *= sweep.count;
        }
        self.varied.insert(position, Varied { values: Values::Swept(sweep), lanes_per_value: 1 });
        Ok(self)
    }

    /// Gives a parameter, or the start of a state, a value for each row. A NaN affects only the lanes of its row.
    ///
    /// # Errors
    /// If an earlier column has another length, if the name is unknown or varied already, or if that
    /// makes over 2³⁶ lanes.
    pub fn column(mut self, name: &str, values: impl Into<Cow<'a, [f64]>>) -> Result<Self> {
        let (position, values) = (self.vacant_position(name)?, values.into());
        let rows = *self.rows.get_or_insert(values.len());
        if values.len() != rows {
            let found = values.len();
            return Err(Error::invalid(format!("the column `{name}` has {found} values, but there are {rows} rows")));
        }
        multiply(rows, self.grid_points)?;
        self.varied.insert(position, Varied { values: Values::Listed(values), lanes_per_value: self.grid_points });
        Ok(self)
    }

    /// How many lanes there are.
    pub fn count(&self) -> usize {
        self.rows.unwrap_or(1) * self.grid_points
    }

    fn vacant_position(&self, name: &str) -> Result<usize> {
        let position = self.model.position(name)?;
        if self.varied.contains_key(&position) { Err(Error::VariedTwice { name: name.into() }) } else { Ok(position) }
    }
}

/// The product of two counts of lanes, if it is within the limit.
fn multiply(a: usize, b: usize) -> Result<usize> {
    a.checked_mul(b).filter(|&lanes| lanes as u64 <= MAX_LANES).ok_or(Error::TooManyLanes { limit: MAX_LANES })
}
