//! Adam's step, for weights whose gradient is stored. The atoms' step is fused with their gradients, in the kernels.

use once_cell::sync::OnceCell;

use crate::program::Expr;
use crate::program::build::{Input, Interface, Launch, Output, Program, Uniform};
use crate::{Buffer, Context, Result};

/// The moments of an unused weight would decay into subnormals, on which processors crawl. Below this they are zero.
pub(super) const LEAST_MOMENT: f32 = 1e-30;

/// A learning rate for each part of a model.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Rates {
    pub encoder: f32,
    pub bias: f32,
    pub decoder: f32,
    pub offset: f32,
    pub skip: f32,
}

/// The coefficients of one step of Adam.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct AdamStep {
    /// The learning rates, divided by the first moment's correction.
    pub rates: Rates,
    /// How much of the first moment a step keeps.
    pub first_decay: f32,
    /// How much of the second moment a step keeps.
    pub second_decay: f32,
    /// The factor that corrects the second moment for having started at zero.
    pub second_correction: f32,
    /// What is added to the root of the second moment.
    pub epsilon: f32,
    /// The loss is this times the batch's sum of squared errors.
    pub gradient_scale: f32,
    /// The step's number, from 1.
    pub step: u32,
}

impl AdamStep {
    /// Step number `step`, counted from 1, with Adam's usual decays of 0.9 and 0.999.
    pub fn new(step: u32, rates: Rates, gradient_scale: f32) -> Self {
        let correction = |decay: f64| (1.0 / (1.0 - decay.powf(f64::from(step.max(1))))) as f32;
        let first_correction = correction(0.9);
        Self {
            rates: Rates {
                encoder: rates.encoder * first_correction,
                bias: rates.bias * first_correction,
                decoder: rates.decoder * first_correction,
                offset: rates.offset * first_correction,
                skip: rates.skip * first_correction,
            },
            first_decay: 0.9,
            second_decay: 0.999,
            second_correction: correction(0.999),
            epsilon: 1e-8,
            gradient_scale,
            step,
        }
    }

    /// Moves `weights` at one of the [`rates`](Self::rates). `moments` has a first and a second for each.
    pub fn descend<C: Context>(
        &self,
        rate: f32,
        weights: &mut Buffer<f32, C>,
        gradient: &Buffer<f32, C>,
        moments: &mut Buffer<f32, C>,
    ) -> Result<()> {
        let count = weights.len();
        let (program, ports) = program()?;
        Launch::new(program, gradient.context(), count)
            .named("train")
            .uniform(ports.rate, rate)
            .uniform(ports.first_decay, self.first_decay)
            .uniform(ports.second_decay, self.second_decay)
            .uniform(ports.second_correction, self.second_correction)
            .uniform(ports.epsilon, self.epsilon)
            .input(ports.gradient, gradient.as_vector(1, count)?)
            .output(ports.weight, weights.as_vector_mut(1, count)?)
            .output(ports.moments, moments.as_vector_mut(2, count)?)
            .run()
    }
}

struct Ports {
    rate: Uniform,
    first_decay: Uniform,
    second_decay: Uniform,
    second_correction: Uniform,
    epsilon: Uniform,
    gradient: Input,
    weight: Output,
    moments: Output,
}

fn program() -> Result<&'static (Program, Ports)> {
    static PROGRAM: OnceCell<(Program, Ports)> = OnceCell::new();
    PROGRAM.get_or_try_init(|| {
        let mut interface = Interface::new();
        let ports = Ports {
            rate: interface.uniform("rate"),
            first_decay: interface.uniform("first_decay"),
            second_decay: interface.uniform("second_decay"),
            second_correction: interface.uniform("second_correction"),
            epsilon: interface.uniform("epsilon"),
            gradient: interface.input("gradient"),
            weight: interface.output("weight"),
            moments: interface.output("moments"),
        };
        let program = Program::build(&interface, |_| {
            let flushed = |moment: Expr| moment.abs().lt(f64::from(LEAST_MOMENT)).select(0.0, moment);
            let (gradient, second_decay) = (ports.gradient.get(0), ports.second_decay.get());
            let first = flushed(ports.first_decay.get() * (ports.moments.get(0) - gradient) + gradient);
            let second = flushed(second_decay * ports.moments.get(1) + (1.0 - second_decay) * gradient * gradient);
            let spread = (second * ports.second_correction.get()).sqrt() + ports.epsilon.get();
            ports.weight.set(0, ports.weight.get(0) - ports.rate.get() * first / spread);
            ports.moments.set_from(0, &[first, second]);
        })?;
        Ok((program, ports))
    })
}
