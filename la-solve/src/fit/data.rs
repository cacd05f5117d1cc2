//! The observations of a batch of fits.

use std::ops::Range;

use la_core::backend::check;
use la_core::{Context, Error, Result, Scalar, VectorView};

use super::OPERATION;

/// The observations of a batch of fits, as columns that stay on their context.
///
/// Each lane of a column is one data set. Columns broadcast, so a predictor that all data sets
/// share needs only one lane. Data sets of unequal length go through [`offsets`](Self::offsets).
#[derive(Clone, Debug)]
#[must_use]
pub struct FitData<'a, T: Scalar, C: Context> {
    pub(super) y: VectorView<'a, T, C>,
    pub(super) sigma: Option<VectorView<'a, T, C>>,
    pub(super) predictors: Vec<VectorView<'a, T, C>>,
    /// The predictors that have errors, with their sigmas.
    pub(super) predictor_sigmas: Vec<(usize, VectorView<'a, T, C>)>,
    pub(super) latent_start: Option<VectorView<'a, T, C>>,
    offsets: Option<&'a [usize]>,
}

impl<'a, T: Scalar, C: Context> FitData<'a, T, C> {
    /// The observed values.
    pub fn new(y: impl Into<VectorView<'a, T, C>>) -> Self {
        let (predictors, predictor_sigmas) = (Vec::new(), Vec::new());
        Self { y: y.into(), sigma: None, predictors, predictor_sigmas, latent_start: None, offsets: None }
    }

    /// Adds the next predictor.
    pub fn predictor(mut self, x: impl Into<VectorView<'a, T, C>>) -> Self {
        self.predictors.push(x.into());
        self
    }

    /// Adds the next predictor with the standard deviations of its errors, which makes the fit an
    /// orthogonal-distance fit. A sigma of 0 marks a value as exact.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let cpu = Cpu::new()?;
    /// let column = |values: &[f64]| Vector::from_slice(&cpu, values.len(), 1, values);
    /// let (x, y, sigma) = (column(&[1.0, 2.0])?, column(&[2.0, 1.0])?, column(&[0.1, 0.1])?);
    /// let data = FitData::new(&y).sigma(&sigma).predictor_with_sigma(&x, &sigma);
    /// let fits = CurveFit::new(1, 1, |x, b| b[0] * x[0])?.fit(&data, &column(&[0.5])?)?;
    /// assert!((fits.parameters().get(0, 0)? - 1.0).abs() < 1e-6); // an ordinary fit gives 0.8
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn predictor_with_sigma(
        mut self,
        x: impl Into<VectorView<'a, T, C>>,
        sigma: impl Into<VectorView<'a, T, C>>,
    ) -> Self {
        self.predictor_sigmas.push((self.predictors.len(), sigma.into()));
        self.predictor(x)
    }

    /// Sets the standard deviations of the observed values. A weight `w` is a sigma of `1/sqrt(w)`.
    pub fn sigma(self, sigma: impl Into<VectorView<'a, T, C>>) -> Self {
        Self { sigma: Some(sigma.into()), ..self }
    }

    /// Makes data set `i` the rows from `offsets[i]` up to `offsets[i + 1]`. Every column is then one
    /// lane of all rows, and the offsets rise from 0 to its length.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let cpu = Cpu::new()?;
    /// let y = Vector::from_slice(&cpu, 5, 1, &[1.0, 3.0, 4.0, 5.0, 9.0_f64])?;
    /// let level = CurveFit::new(0, 1, |_, b| b[0])?;
    /// let fits = level.fit(&FitData::new(&y).offsets(&[0, 2, 5]), &Vector::constant(&cpu, 1, 1, 1.0)?)?;
    /// assert!((fits.parameters().get(1, 0)? - 6.0).abs() < 1e-6);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn offsets(self, offsets: &'a [usize]) -> Self {
        Self { offsets: Some(offsets), ..self }
    }

    /// Sets where the latent values of a [`LatentFit`](super::LatentFit) start: a lane for each
    /// observation of each data set, or one lane for all. The default is 0.
    pub fn latent_start(self, start: impl Into<VectorView<'a, T, C>>) -> Self {
        Self { latent_start: Some(start.into()), ..self }
    }

    pub(super) fn context(&self) -> &C {
        self.y.context()
    }

    /// Every column: the observed values, the predictors, then the sigmas of each.
    pub(super) fn columns(&self) -> impl Iterator<Item = VectorView<'a, T, C>> {
        let sigmas = self.sigma.iter().chain(self.predictor_sigmas.iter().map(|(_, sigma)| sigma));
        [&self.y].into_iter().chain(&self.predictors).chain(sigmas).copied()
    }

    /// Checks the columns against each other, and against a start with this many lanes.
    pub(super) fn layout(&self, start_lanes: usize) -> Result<DataLayout<'a>> {
        let rows = self.y.len();
        for column in self.columns() {
            check::context(OPERATION, self.context(), column.context())?;
            check::size(OPERATION, "the length of a column", rows, column.len())?;
        }
        let lane_counts = || self.columns().map(|column| column.lanes());
        let layout = match self.offsets {
            None => {
                let lanes = check::result_lanes(lane_counts().chain([start_lanes]));
                lane_counts().try_for_each(|count| check::broadcast(OPERATION, lanes, count).map(drop))?;
                DataLayout::Even { lanes, rows }
            }
            Some(offsets) => {
                lane_counts().try_for_each(|count| {
                    check::size(OPERATION, "the lane count of a column with offsets", 1, count)
                })?;
                if offsets.first() != Some(&0) || offsets.last() != Some(&rows) || !offsets.is_sorted() {
                    return Err(Error::invalid(
                        OPERATION,
                        format!("the offsets must rise from 0 to {rows}, the number of rows"),
                    ));
                }
                DataLayout::Ragged(offsets)
            }
        };
        check::broadcast(OPERATION, layout.lanes(), start_lanes)?;
        Ok(layout)
    }
}

/// Which rows belong to which lane.
#[derive(Clone, Copy)]
pub(super) enum DataLayout<'a> {
    Even { lanes: usize, rows: usize },
    Ragged(&'a [usize]),
}

impl DataLayout<'_> {
    pub fn lanes(self) -> usize {
        match self {
            Self::Even { lanes, .. } => lanes,
            Self::Ragged(offsets) => offsets.len() - 1,
        }
    }

    /// The lanes of a column that nothing is broadcast to.
    pub fn column_lanes(self) -> usize {
        if let Self::Even { lanes, .. } = self { lanes } else { 1 }
    }

    /// Where a lane's rows lie in its slice of a column.
    pub fn rows(self, lane: usize) -> Range<usize> {
        match self {
            Self::Even { rows, .. } => 0..rows,
            Self::Ragged(offsets) => offsets[lane]..offsets[lane + 1],
        }
    }

    /// The rows of each lane, or just once if all have the same.
    pub fn distinct_rows(self) -> impl Iterator<Item = Range<usize>> {
        let count = if let Self::Even { .. } = self { 1 } else { self.lanes() };
        (0..count).map(move |lane| self.rows(lane))
    }
}
