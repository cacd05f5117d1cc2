//! The checked inputs of a solve.

use la_core::backend::check;
use la_core::program::build::Launch;
use la_core::{Context, Result, Scalar, ScalarKind, Vector, VectorView};

use super::OPERATION;
use super::tolerance::Given;

pub(super) struct Settings<T> {
    pub rtol: T,
    /// One for all states, or one for each. It is tiny for a state whose tolerance follows its scale.
    pub atol: Vec<T>,
    pub given: Given,
    /// Zero lets each lane choose.
    pub first_step: T,
    pub max_step: T,
    pub max_steps: usize,
    pub recorded_events: usize,
}

impl<T: Scalar> Settings<T> {
    /// The default relative tolerance.
    pub fn default_rtol() -> f64 {
        if T::KIND == ScalarKind::F64 { 1e-6 } else { 1e-4 }
    }

    /// The least size that a step or a tolerance is given, so that its reciprocal is finite.
    pub fn tiny() -> T {
        T::min_positive_value() * T::of(256.0)
    }
}

/// What the programs call the inputs that differ between lanes.
const INPUTS: [&str; 4] = ["start", "parameters", "times", "doses"];

pub(super) struct Problem<'a, T: Scalar, C: Context> {
    pub settings: &'a Settings<T>,
    pub atol: &'a Vector<T, C>,
    /// 1, plus the number of parameters if there are sensitivities.
    pub blocks: usize,
    /// In the order of [`INPUTS`].
    pub inputs: [VectorView<'a, T, C>; 4],
    pub lanes: usize,
}

impl<'a, T: Scalar, C: Context> Problem<'a, T, C> {
    pub fn new(
        settings: &'a Settings<T>,
        atol: &'a Vector<T, C>,
        blocks: usize,
        inputs: [VectorView<'a, T, C>; 4],
    ) -> Result<Self> {
        let lanes = check::result_lanes(inputs.map(|input| input.lanes()));
        for input in inputs {
            check::context(OPERATION, atol.context(), input.context())?;
            check::broadcast(OPERATION, lanes, input.lanes())?;
        }
        Ok(Self { settings, atol, blocks, inputs, lanes })
    }

    pub fn context(&self) -> &C {
        self.atol.context()
    }

    pub fn states(&self) -> usize {
        self.inputs[0].len()
    }

    pub fn times(&self) -> usize {
        self.inputs[2].len()
    }

    pub fn bind<'b>(&'b self, launch: Launch<'b, T, C>) -> Launch<'b, T, C> {
        let settings = self.settings;
        let inputs = INPUTS.into_iter().zip(&self.inputs);
        inputs
            .fold(launch.named(OPERATION), |launch, (name, input)| launch.input(name, input))
            .input("start again", self.inputs[0].view())
            .input("atol", self.atol)
            .input("atol of each row", self.atol)
            .uniform("atol", settings.atol[0])
            .uniform("atol share", T::of(1e-3 * Settings::<T>::default_rtol()))
            .uniform("rtol", settings.rtol)
            .uniform("epsilon", T::epsilon())
            .uniform("tiny", Settings::tiny())
            .uniform("first step", settings.first_step)
            .uniform("max step", settings.max_step)
            .uniform_int("max steps", settings.max_steps)
    }
}
