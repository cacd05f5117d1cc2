//! A model's outputs and their derivatives, from the solver's states.

use std::sync::Arc;

use la_core::program::build::{Input, Interface, Launch, Output, Program};
use la_core::program::{Expr, Function};
use la_core::{Context, Scalar, Vector};

use super::batch::Solved;
use super::model::OdeModel;
use super::sensitivities::Sensitivities;
use crate::Result;

/// A program with a worker for each time of each lane.
#[derive(Debug)]
pub struct Readout {
    program: Program,
    outputs: usize,
    chosen: usize,
    times: Input,
    states: Input,
    sensitivities: Input,
    parameters: Input,
    values: Output,
    derivatives: Output,
}

/// Arrays of (lanes, times, outputs) and of (lanes, times, outputs, chosen).
#[derive(Debug)]
pub struct Read<T: Scalar, C: Context> {
    pub values: Vector<T, C>,
    pub derivatives: Vector<T, C>,
}

impl Readout {
    /// `None` if the solver's states are the outputs as they stand.
    pub fn of(model: &OdeModel, chosen: &Sensitivities) -> Result<Option<Arc<Self>>> {
        let build = || Ok(Self::new(model, chosen)?.map(Arc::new));
        if chosen.positions.is_empty() { model.readout.get_or_init(build).clone() } else { build() }
    }

    fn new(model: &OdeModel, chosen: &Sensitivities) -> Result<Option<Self>> {
        let (n, count, namespace) = (model.ode.states(), chosen.positions.len(), &model.namespace);
        if count == 0 && model.output_slots.iter().map(|&slot| namespace.state_of(slot)).eq((0..n).map(Some)) {
            return Ok(None);
        }
        let function = Function::trace(1 + n + namespace.parameter_count, |x| {
            let mut values = namespace.values(x[0], &x[1..=n], &x[1 + n..]);
            model.output_slots.iter().map(|&slot| values.of_slot(slot)).collect::<Vec<_>>()
        })?;
        let mut interface = Interface::new();
        let [times, states, sensitivities, parameters] =
            ["times", "states", "sensitivities", "parameters"].map(|name| interface.input(name));
        let (values, derivatives) = (interface.output("values"), interface.output("derivatives"));
        let program = Program::build(&interface, |b| {
            let y: Vec<Expr> = (0..n).map(|i| states.get(b.item() * n + i)).collect();
            let arguments = [&[times.get(b.item())], &y[..], &parameters.first(namespace.parameter_count)].concat();
            let (outputs, gradients) = function.chain(&arguments, |input| match input.checked_sub(1) {
                Some(i) if i < n => {
                    (0..count).map(|j| (j, sensitivities.get((times.length() * j + b.item()) * n + i))).collect()
                }
                Some(i) => (0..count).filter(|&j| chosen.parameters[j] == i - n).map(|j| (j, 1.0.into())).collect(),
                None => Vec::new(),
            });
            // A time that the lane did not reach has no outputs, not even those that need no state.
            let if_reached = |value: Expr| y[0].is_nan().select(f64::NAN, value);
            for (row, (output, gradient)) in outputs.into_iter().zip(gradients).enumerate() {
                let mut dense = vec![if_reached(0.0.into()); count];
                gradient.into_iter().for_each(|(j, entry)| dense[j] = if_reached(entry));
                values.set(row, if_reached(output));
                derivatives.set_from(row * count, &dense);
            }
        })?;
        Ok(Some(Self {
            program,
            outputs: function.outputs(),
            chosen: count,
            times,
            states,
            sensitivities,
            parameters,
            values,
            derivatives,
        }))
    }

    pub fn run<T: Scalar, C: Context>(&self, solved: &Solved<T, C>, times: &Vector<T, C>) -> Result<Read<T, C>> {
        let (context, lanes) = (times.context(), solved.parameters.lanes());
        let mut read = Read {
            values: Vector::scratch(context, self.outputs * times.len(), lanes)?,
            derivatives: Vector::scratch(context, self.outputs * self.chosen * times.len(), lanes)?,
        };
        Launch::with_items(&self.program, context, lanes, times.len())
            .input(self.times, times)
            .input(self.states, solved.solution.states().as_vector())
            .input(self.sensitivities, solved.solution.sensitivities().as_vector())
            .input(self.parameters, &solved.parameters)
            .output(self.values, &mut read.values)
            .output(self.derivatives, &mut read.derivatives)
            .run()?;
        Ok(read)
    }
}
