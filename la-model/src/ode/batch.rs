//! The starts, parameters and doses of some lanes, and solving them.

use la_core::program::Function;
use la_core::{Context, Error, Matrix, OnProgress, Scalar, Vector};
use la_solve::ode::OdeSolution;

use super::doses::{Doses, ListedDose};
use super::model::OdeModel;
use super::options::OdeOptions;
use super::sensitivities::Sensitivities;
use super::span::Span;
use crate::Result;

/// How some lanes differ from the model.
pub struct Variation<'a> {
    pub lanes: usize,
    /// What differs, by position among the parameters and then the states.
    pub positions: &'a [usize],
    /// The value in a lane of the one at an index of `positions`.
    pub value: &'a dyn Fn(usize, usize) -> f64,
    /// Each lane's doses besides the model's. Empty if no lane has any.
    pub listed_doses: &'a [&'a [ListedDose]],
    /// Each lane's times. Empty if they are the model's.
    pub times: &'a [&'a [f64]],
}

/// On the host, lane after lane.
pub struct Batch<'a, T> {
    model: &'a OdeModel,
    sensitivities: &'a Sensitivities,
    lanes: usize,
    start: Vec<T>,
    start_sensitivities: Vec<T>,
    parameters: Vec<T>,
    pub doses: Doses<'a, T>,
}

/// A solution, with the parameters of the solver's equations.
#[derive(Debug)]
pub struct Solved<T: Scalar, C: Context> {
    pub solution: OdeSolution<T, C>,
    pub parameters: Vector<T, C>,
}

impl<'a, T: Scalar> Batch<'a, T> {
    pub fn new(
        model: &'a OdeModel,
        sensitivities: &'a Sensitivities,
        span: Span,
        variation: &Variation<'_>,
    ) -> Result<Self> {
        let Variation { lanes, positions, value, listed_doses, times } = *variation;
        let (count, n) = (model.parameters().len(), model.ode.states());
        // What no varied parameter reaches is computed only for the first lane.
        let varies =
            |function: &Function| positions.iter().any(|&position| position < count && function.uses(position));
        let (start_varies, doses_vary) =
            (varies(&model.start), varies(&model.jumps.function) || !listed_doses.is_empty() || !times.is_empty());
        let most_listed = listed_doses.iter().map(|doses| doses.len()).max().unwrap_or(0);
        let mut batch = Self {
            model,
            sensitivities,
            lanes,
            start: room_for(lanes, n)?,
            start_sensitivities: Vec::new(),
            parameters: room_for(lanes, count + 1)?,
            doses: Doses::new(model, sensitivities, span, most_listed),
        };
        let (mut parameters, mut start) = (model.parameter_values.clone(), Vec::new());
        for lane in 0..lanes {
            let varied = || positions.iter().enumerate().map(|(index, &position)| (position, value(lane, index)));
            varied()
                .filter(|&(position, _)| position < count)
                .for_each(|(position, value)| parameters[position] = value);
            if start_varies || lane == 0 {
                start = model.start.evaluate(&parameters)?;
                if let Some(derivatives) = &sensitivities.start {
                    batch.start_sensitivities.extend(derivatives.evaluate(&parameters)?.into_iter().map(T::of));
                }
            }
            varied()
                .filter(|&(position, _)| position >= count)
                .for_each(|(position, value)| start[position - count] = value);
            batch.parameters.extend(parameters.iter().copied().chain([0.0]).map(T::of));
            batch.start.extend(start.iter().copied().map(T::of));
            if doses_vary || lane == 0 {
                let (listed, times) = (listed_doses.get(lane).copied(), times.get(lane).copied());
                batch.doses.push_lane(&parameters, listed.unwrap_or(&[]), times.unwrap_or(&model.times))?;
            }
        }
        Ok(batch)
    }

    pub fn solve<C: Context>(
        self,
        options: &OdeOptions,
        times: &Vector<T, C>,
        progress: Option<&mut OnProgress<'_>>,
    ) -> Result<Solved<T, C>> {
        let (context, ode, chosen) = (times.context(), &self.model.ode, &self.sensitivities.parameters);
        let start = Vector::from_vec(context, ode.states(), self.lanes, self.start)?;
        let parameters = Vector::from_vec(context, ode.parameters(), self.lanes, self.parameters)?;
        let start_sensitivities = self.sensitivities.start.as_ref().map(|derivatives| {
            let lanes = self.start_sensitivities.len() / derivatives.outputs();
            Matrix::from_vec(context, ode.states(), chosen.len(), lanes, self.start_sensitivities)
        });
        let (start_sensitivities, [doses, dose_sensitivities]) =
            (start_sensitivities.transpose()?, self.doses.upload(context)?);

        let mut solver = options.solver(self.model).sensitivities_by(chosen);
        if let Some(derivatives) = &start_sensitivities {
            solver = solver.start_sensitivities(derivatives);
        }
        if let Some(doses) = &doses {
            solver = solver.doses(doses);
        }
        if let Some(derivatives) = &dose_sensitivities {
            solver = solver.dose_sensitivities(derivatives);
        }
        let solution = match progress {
            Some(progress) => solver.solve_with_progress(&start, &parameters, times, progress)?,
            None => solver.solve(&start, &parameters, times)?,
        };
        Ok(Solved { solution, parameters })
    }
}

/// An empty list with room for `len` values in each of `lanes`, or an error if a chunk that large exceeds memory.
fn room_for<T>(lanes: usize, len: usize) -> Result<Vec<T>> {
    let (mut values, count) = (Vec::new(), lanes.saturating_mul(len));
    values.try_reserve_exact(count).map_err(|_| Error::allocation::<T>("host", count))?;
    Ok(values)
}
