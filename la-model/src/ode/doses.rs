//! Doses as the solver takes them, and those that it will not give.

use la_core::{Context, Matrix, Scalar};

use super::model::OdeModel;
use super::span::Span;
use crate::{Result, Warning};

/// The doses of some lanes: for each dose its time, followed by what it adds to each state.
pub struct Doses<T> {
    values: Vec<T>,
    values_per_dose: usize,
    doses_per_lane: usize,
    /// One, if all lanes have the same doses.
    lanes: usize,
}

impl<T: Scalar> Doses<T> {
    /// Doses for no lanes yet, or `None` if the model has none.
    pub fn of(model: &OdeModel) -> Option<Self> {
        let values_per_dose = 1 + model.states.len();
        let doses_per_lane = model.doses.outputs() / values_per_dose;
        (doses_per_lane > 0).then(|| Self { values: Vec::new(), values_per_dose, doses_per_lane, lanes: 0 })
    }

    /// Adds a lane with these `parameters`, whose doses are put in order along the direction of integration.
    pub fn push_lane(&mut self, model: &OdeModel, span: Span, parameters: &[f64]) -> Result<()> {
        let values = model.doses.evaluate(parameters)?;
        let mut doses: Vec<&[f64]> = values.chunks(self.values_per_dose).collect();
        doses.sort_by(|a, b| if span.is_backwards() { b[0].total_cmp(&a[0]) } else { a[0].total_cmp(&b[0]) });
        for dose in doses {
            let (time, amounts) = (dose[0], &dose[1..]);
            self.values.push(span.solver_time(time));
            self.values.extend(amounts.iter().copied().map(T::of));
        }
        self.lanes += 1;
        Ok(())
    }

    pub fn upload<C: Context>(self, context: &C) -> la_core::Result<Matrix<T, C>> {
        Matrix::from_vec(context, self.values_per_dose, self.doses_per_lane, self.lanes, self.values)
    }
}

/// How many times of lost doses a warning lists.
const TIMES_LISTED: usize = 10;

/// Counts the lanes that have a dose before the first time or after the last.
#[derive(Debug, Default)]
pub struct LostDoses {
    lanes: usize,
    /// The first few different times of such doses, and one more to show that the list goes on.
    times: Vec<f64>,
}

impl LostDoses {
    /// Looks at the doses of a chunk of so many `lanes`. Times are compared in `T`, as the solver compares them.
    pub fn look<T: Scalar>(&mut self, doses: &Doses<T>, span: Span, lanes: usize) {
        let (first, last): (T, T) = (span.solver_time(span.first), span.solver_time(span.last));
        let is_lost = |time: &&T| time.is_finite() && !(first.min(last)..=first.max(last)).contains(*time);
        for lane in doses.values.chunks(doses.doses_per_lane * doses.values_per_dose) {
            let mut lost = lane.iter().step_by(doses.values_per_dose).filter(is_lost).peekable();
            if lost.peek().is_some() {
                self.lanes += lanes / doses.lanes;
            }
            for time in lost.map(|&time| span.model_time(time)) {
                if self.times.len() <= TIMES_LISTED && !self.times.contains(&time) {
                    self.times.push(time);
                }
            }
        }
    }

    /// The warning, if any, after `total` lanes.
    pub fn warning(&self, span: Span, total: usize) -> Option<Warning> {
        let Span { first, last, .. } = span;
        let times: Vec<f64> = self.times.iter().copied().take(TIMES_LISTED).collect();
        let has_more = self.times.len() > TIMES_LISTED;
        (!times.is_empty()).then_some(Warning::DoseOutsideSpan {
            times,
            has_more,
            first,
            last,
            lanes: self.lanes,
            total,
        })
    }
}
