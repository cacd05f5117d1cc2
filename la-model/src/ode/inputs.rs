//! The starts, parameters and doses of a chunk of lanes.

use std::ops::Range;

use la_core::program::Function;
use la_core::{Error, Scalar};

use super::doses::Doses;
use super::lanes::Lanes;
use super::span::Span;
use crate::Result;

/// On the host, lane after lane.
pub struct Inputs<T> {
    pub start: Vec<T>,
    pub parameters: Vec<T>,
    pub doses: Option<Doses<T>>,
}

impl<T: Scalar> Inputs<T> {
    pub fn new(lanes: &Lanes<'_>, chunk: Range<usize>, span: Span) -> Result<Self> {
        let (model, parameter_count) = (lanes.model, lanes.model.parameters.len());
        let varied_parameters: Vec<_> = lanes.varied.range(..parameter_count).collect();
        let varied_starts: Vec<_> = lanes.varied.range(parameter_count..).collect();
        // What no varied parameter reaches is computed only for the first lane.
        let varies = |function: &Function| varied_parameters.iter().any(|&(&position, _)| function.uses(position));
        let (start_varies, doses_vary) = (varies(&model.start), varies(&model.doses));

        let mut inputs = Self {
            start: room_for(chunk.len(), model.states.len())?,
            parameters: room_for(chunk.len(), parameter_count)?,
            doses: Doses::of(model),
        };
        let (mut parameters, mut start) = (model.parameter_values.clone(), Vec::new());
        for lane in chunk.clone() {
            let is_first = lane == chunk.start;
            for &(&position, varied) in &varied_parameters {
                parameters[position] = varied.value(lane);
            }
            if start_varies || is_first {
                start = model.start.evaluate(&parameters)?;
            }
            for &(&position, varied) in &varied_starts {
                start[position - parameter_count] = varied.value(lane);
            }
            inputs.parameters.extend(parameters.iter().copied().map(T::of));
            inputs.start.extend(start.iter().copied().map(T::of));
            if let Some(doses) = inputs.doses.as_mut().filter(|_| doses_vary || is_first) {
                doses.push_lane(model, span, &parameters)?;
            }
        }
        Ok(inputs)
    }
}

/// An empty list with room for `len` values in each of `lanes`, or an error if a chunk that large exceeds memory.
fn room_for<T>(lanes: usize, len: usize) -> Result<Vec<T>> {
    let (mut values, count) = (Vec::new(), lanes.saturating_mul(len));
    values.try_reserve_exact(count).map_err(|_| Error::allocation::<T>("host", count))?;
    Ok(values)
}
