//! The numbers of some fits on the host, and their way to a context.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use la_core::{Context, Scalar, ScalarKind, Vector, VectorView};
use la_solve::fit::FitData;

use super::course::Course;
use crate::Result;

/// The share of its range by which rounding to `f32` may move a column.
const GREATEST_BLUR: f64 = 1e-4;

/// A value for each row of each lane. In an even layout, it may instead hold one lane that all have.
pub(super) type Column = Arc<Vec<f64>>;

/// A column, perhaps with its standard deviations.
#[derive(Clone, Debug)]
pub(super) struct Measured {
    pub values: Column,
    pub sigma: Option<Column>,
}

impl Measured {
    fn columns(&self) -> impl Iterator<Item = &Column> {
        [&self.values].into_iter().chain(&self.sigma)
    }
}

#[derive(Clone, Debug)]
pub(super) enum Layout {
    Even {
        lanes: usize,
        rows: usize,
    },
    /// Where each lane starts, and where the last one ends.
    Ragged(Vec<usize>),
}

/// One data set for each lane.
#[derive(Clone, Debug)]
pub(super) struct DataSets {
    pub layout: Layout,
    /// The values of the left sides.
    pub response: Measured,
    /// The model's predictors, and then the number of the equation if there are several.
    pub predictors: Vec<Measured>,
    pub start_columns: Vec<Column>,
    /// One for each lane if the model has differential equations, and else none.
    pub courses: Vec<Course>,
}

impl DataSets {
    pub fn lanes(&self) -> usize {
        match &self.layout {
            Layout::Even { lanes, .. } => *lanes,
            Layout::Ragged(offsets) => offsets.len() - 1,
        }
    }

    /// Where a lane lies among the rows of all.
    pub fn rows(&self, lane: usize) -> Range<usize> {
        match &self.layout {
            Layout::Even { rows, .. } => lane * rows..(lane + 1) * rows,
            Layout::Ragged(offsets) => offsets[lane]..offsets[lane + 1],
        }
    }

    pub fn total_rows(&self) -> usize {
        self.lanes().checked_sub(1).map_or(0, |last| self.rows(last).end)
    }

    pub fn of_lane<'a>(&self, column: &'a [f64], lane: usize) -> &'a [f64] {
        column.get(self.rows(lane)).unwrap_or(column)
    }

    /// The columns that the solver reads.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        [&self.response].into_iter().chain(&self.predictors).flat_map(Measured::columns)
    }

    /// These lanes, which may repeat, in a ragged layout.
    pub fn select(&self, lanes: &[usize]) -> Self {
        let ends = lanes.iter().scan(0, |end, &lane| {
            *end += self.rows(lane).len();
            Some(*end)
        });
        self.rebuilt(lanes, [0].into_iter().chain(ends).collect(), |column, values| {
            lanes.iter().for_each(|&lane| values.extend_from_slice(self.of_lane(column, lane)));
        })
    }

    /// The same with only some rows: those of `lanes[i]` are `places[offsets[i]..offsets[i + 1]]`.
    pub fn select_rows(&self, lanes: &[usize], offsets: &[usize], places: &[usize]) -> Self {
        let mut sets = self.rebuilt(lanes, offsets.to_vec(), |column, values| {
            for (&lane, ends) in lanes.iter().zip(offsets.windows(2)) {
                let own = self.of_lane(column, lane);
                values.extend(places[ends[0]..ends[1]].iter().map(|&place| own[place]));
            }
        });
        sets.courses.iter_mut().for_each(|course| course.troughs.clear());
        sets
    }

    fn rebuilt(&self, lanes: &[usize], offsets: Vec<usize>, fill: impl Fn(&[f64], &mut Vec<f64>)) -> Self {
        // Arrays often give one column several uses.
        let mut done: Vec<(Column, Column)> = Vec::new();
        let mut column = |old: &Column| {
            let known = done.iter().position(|(known, _)| Arc::ptr_eq(known, old)).unwrap_or_else(|| {
                let mut values = Vec::with_capacity(offsets[offsets.len() - 1]);
                fill(old, &mut values);
                done.push((old.clone(), values.into()));
                done.len() - 1
            });
            done[known].1.clone()
        };
        let start_columns = self.start_columns.iter().map(&mut column).collect();
        let mut measured =
            |x: &Measured| Measured { values: column(&x.values), sigma: x.sigma.as_ref().map(&mut column) };
        Self {
            response: measured(&self.response),
            predictors: self.predictors.iter().map(measured).collect(),
            start_columns,
            courses: lanes.iter().filter_map(|&lane| self.courses.get(lane).cloned()).collect(),
            layout: Layout::Ragged(offsets),
        }
    }

    /// The lanes in which rounding to `f32` would blur how a column varies, as it does to Unix times.
    /// The solver would see only the rounded values, and could not tell.
    pub fn blurred_by_f32(&self) -> Vec<usize> {
        let rounding = |value: &f64| (f64::from(*value as f32) - value).abs();
        let is_blurred = |values: &[f64]| {
            let [low, high] = extremes(values);
            high > low && values.iter().any(|value| rounding(value) > GREATEST_BLUR * (high - low))
        };
        let columns = [&self.response].into_iter().chain(&self.predictors).map(|x| &x.values);
        let inexact = columns.filter(|column| column.iter().any(|value| rounding(value) > 0.0));
        let suspects: Vec<_> =
            inexact.filter(|column| column.len() == self.total_rows() || is_blurred(column)).collect();
        (0..self.lanes()).filter(|&lane| suspects.iter().any(|column| is_blurred(self.of_lane(column, lane)))).collect()
    }

    /// Calls `then` with these columns on a context, which reads them in place if it can.
    pub fn with_columns<'c, T: Scalar, C: Context, R>(
        &self,
        context: &C,
        columns: impl Iterator<Item = &'c Column>,
        then: impl FnOnce(&[VectorView<'_, T, C>]) -> Result<R>,
    ) -> Result<R> {
        let rounded: Vec<Cow<'_, [T]>> = columns.map(|column| rounded(column)).collect();
        let mut vectors = Vec::new();
        for values in &rounded {
            let (len, lanes) = match self.layout {
                Layout::Even { rows, .. } => (rows, values.len() / rows),
                Layout::Ragged(_) => (values.len(), 1),
            };
            vectors.push(Vector::borrow_slice(context, len, lanes, values)?);
        }
        then(&vectors.iter().map(|vector| vector.view()).collect::<Vec<_>>())
    }

    /// Calls `then` with the data as the solver takes it. A supplied model takes none of the predictors.
    pub fn with_fit_data<T: Scalar, C: Context, R>(
        &self,
        context: &C,
        predictors: &[Measured],
        then: impl FnOnce(&FitData<'_, T, C>) -> Result<R>,
    ) -> Result<R> {
        let columns = [&self.response].into_iter().chain(predictors).flat_map(Measured::columns);
        self.with_columns(context, columns, |views| {
            let mut views = views.iter().copied();
            let mut next = || views.next().expect("each column has a view");
            let mut data = FitData::new(next());
            if self.response.sigma.is_some() {
                data = data.sigma(next());
            }
            for predictor in predictors {
                data = if predictor.sigma.is_some() {
                    data.predictor_with_sigma(next(), next())
                } else {
                    data.predictor(next())
                };
            }
            then(&if let Layout::Ragged(offsets) = &self.layout { data.offsets(offsets) } else { data })
        })
    }
}

/// The least and the greatest of the values that are not NaN.
pub(super) fn extremes(values: &[f64]) -> [f64; 2] {
    values.iter().fold([f64::NAN; 2], |[low, high], &value| [low.min(value), high.max(value)])
}

pub(super) fn rounded<T: Scalar>(values: &[f64]) -> Cow<'_, [T]> {
    match T::KIND {
        ScalarKind::F64 => Cow::Borrowed(bytemuck::cast_slice(values)),
        _ => values.iter().copied().map(T::of).collect(),
    }
}

pub(super) fn download<T: Scalar, C: Context>(values: VectorView<'_, T, C>) -> la_core::Result<Vec<f64>> {
    Ok(values.to_vec()?.into_iter().map(T::widen).collect())
}
