//! Times that `f32` cannot hold, and doses that fall outside the span.

use manylane::program::Function;
use manylane::{Context, Matrix, Scalar};

use super::model::Model;
use crate::failure::{Failure, Result};
use crate::terminal;

/// `f32` holds the times if rounding moves none by more than this share of the span.
const COARSEST_ROUNDING: f64 = 1e-5;
/// A model that uses `t` cannot be shifted, and is refused if that share is above this.
const COARSEST_USABLE_ROUNDING: f64 = 1e-4;

/// Makes the solver count from the first time if `f32` cannot hold the times themselves, as with
/// Unix seconds. Says whether it does.
pub fn fit_into_f32(model: &mut Model) -> Result<bool> {
    let (first, last) = (model.times[0], model.times[model.times.len() - 1]);
    let (span, rounding) = ((last - first).abs(), 0.5 * f64::from(f32::EPSILON) * first.abs());
    let coarsest = if model.uses_time { COARSEST_USABLE_ROUNDING } else { COARSEST_ROUNDING };
    if span == 0.0 || rounding <= coarsest * span {
        return Ok(false);
    }
    if model.uses_time {
        return Err(Failure::input(format!(
            "the model uses `t`, and f32 cannot resolve a span of {span} at the time {first}: use --dtype f64, or count \
             the times from 0"
        )));
    }
    let (doses, column) = (&model.doses, 1 + model.states.len());
    model.doses = Function::trace(doses.inputs(), |parameters| {
        let mut values = doses.call(parameters);
        values.iter_mut().step_by(column).for_each(|time| *time -= first);
        values
    })?;
    model.origin = first;
    Ok(true)
}

/// Finds the lanes that have a dose before their first time or after their last.
#[derive(Default)]
pub struct LostDoses {
    lanes: usize,
    /// The time of the first such dose.
    example: Option<f64>,
}

impl LostDoses {
    /// Looks at the doses of some `lanes`, which share them if the matrix has only one.
    pub fn look<T: Scalar, C: Context>(&mut self, model: &Model, doses: &Matrix<T, C>, lanes: usize) -> Result<()> {
        let [first, last] = [0, model.times.len() - 1].map(|k| T::of(model.times[k] - model.origin));
        let is_lost = |time: &&T| time.is_finite() && !(first.min(last)..=first.max(last)).contains(*time);
        let values = doses.to_vec()?;
        for lane in values.chunks(doses.as_vector().len()) {
            if let Some(time) = lane.iter().step_by(doses.rows()).find(is_lost) {
                self.lanes += lanes / doses.lanes();
                self.example.get_or_insert(time.widen() + model.origin);
            }
        }
        Ok(())
    }

    pub fn note(&self, model: &Model, total: usize) {
        let Some(time) = self.example else { return };
        let (first, last) = (model.times[0], model.times[model.times.len() - 1]);
        let lanes = if self.lanes < total { format!(" in {} of {total} lanes", self.lanes) } else { String::new() };
        terminal::note(format!(
            "a dose is not given{lanes}: its time, {time}, is outside the span of `times`, from {first} to {last}"
        ));
    }
}
