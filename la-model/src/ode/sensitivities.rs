//! The parameters and starts that a solve takes derivatives by.

use la_core::program::{Expr, Function};

use super::model::OdeModel;
use crate::Result;

#[derive(Clone, Debug, Default)]
pub struct Sensitivities {
    /// Each one's place among the parameters and then the states.
    pub positions: Vec<usize>,
    /// The parameter of the solver's equations that each is by.
    pub parameters: Vec<usize>,
    /// The derivatives of the model's start, and those of its jumps, by each in turn. `None` if all are zero.
    pub start: Option<Function>,
    pub jumps: Option<Function>,
}

impl Sensitivities {
    /// `varied` has the positions that lanes give values of their own, of which a start then follows no parameter.
    pub fn new(model: &OdeModel, positions: Vec<usize>, varied: &[usize]) -> Result<Self> {
        let count = model.parameters().len();
        let seed = |input: usize| -> Vec<(usize, Expr)> {
            (0..positions.len()).filter(|&j| input < count && positions[j] == input).map(|j| (j, 1.0.into())).collect()
        };
        let derivatives = |function: &Function, inputs: &[Expr]| {
            let mut entries = vec![Expr::from(0.0); function.outputs() * positions.len()];
            for (row, gradient) in function.chain(inputs, seed).1.into_iter().enumerate() {
                gradient.into_iter().for_each(|(j, entry)| entries[j * function.outputs() + row] = entry);
            }
            entries
        };
        let moves = |function: &Function| positions.iter().any(|&position| position < count && function.uses(position));
        let start = |inputs: &[Expr]| {
            let mut entries = derivatives(&model.start, inputs);
            for (column, position) in entries.chunks_mut(model.start.outputs()).zip(&positions) {
                varied
                    .iter()
                    .filter_map(|varied| varied.checked_sub(count))
                    .for_each(|state| column[state] = 0.0.into());
                position.checked_sub(count).into_iter().for_each(|state| column[state] = 1.0.into());
            }
            entries
        };
        let start_moves = moves(&model.start) || positions.iter().any(|&position| position >= count);
        let jumps = &model.jumps.function;
        Ok(Self {
            parameters: positions.iter().map(|&position| position.min(count)).collect(),
            start: start_moves.then(|| Function::trace(count, start)).transpose()?,
            jumps: moves(jumps).then(|| Function::trace(jumps.inputs(), |x| derivatives(jumps, x))).transpose()?,
            positions,
        })
    }
}
