//! The checked inputs of a solve.

use la_core::backend::check;
use la_core::program::build::{Launch, Program};
use la_core::{Context, Result, Scalar, ScalarKind, Vector, VectorView};

use super::OPERATION;
use super::ports::PORTS;
use super::variant::Given;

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
    /// As many, or none if there is no log.
    pub logged_events: usize,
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

/// The inputs that differ between lanes.
#[derive(Clone, Copy)]
pub(super) struct Inputs<V> {
    pub start: V,
    pub parameters: V,
    pub times: V,
    pub doses: Option<V>,
    pub start_sensitivities: Option<V>,
    pub dose_sensitivities: Option<V>,
}

impl<V> Inputs<V> {
    fn iter(&self) -> impl Iterator<Item = &V> {
        let optional = [&self.doses, &self.start_sensitivities, &self.dose_sensitivities];
        [&self.start, &self.parameters, &self.times].into_iter().chain(optional.into_iter().flatten())
    }

    pub fn try_map<'a, W>(&'a self, convert: impl Fn(&'a V) -> Result<W>) -> Result<Inputs<W>> {
        Ok(Inputs {
            start: convert(&self.start)?,
            parameters: convert(&self.parameters)?,
            times: convert(&self.times)?,
            doses: self.doses.as_ref().map(&convert).transpose()?,
            start_sensitivities: self.start_sensitivities.as_ref().map(&convert).transpose()?,
            dose_sensitivities: self.dose_sensitivities.as_ref().map(&convert).transpose()?,
        })
    }
}

pub(super) struct Problem<'a, T: Scalar, C: Context> {
    pub settings: &'a Settings<T>,
    pub atol: &'a Vector<T, C>,
    /// 1, plus the number of parameters that there are sensitivities by.
    pub blocks: usize,
    pub inputs: Inputs<VectorView<'a, T, C>>,
    pub lanes: usize,
}

impl<'a, T: Scalar, C: Context> Problem<'a, T, C> {
    pub fn new(
        settings: &'a Settings<T>,
        atol: &'a Vector<T, C>,
        blocks: usize,
        inputs: Inputs<VectorView<'a, T, C>>,
    ) -> Result<Self> {
        let lanes = check::result_lanes(inputs.iter().map(|input| input.lanes()));
        for input in inputs.iter() {
            check::context(OPERATION, atol.context(), input.context())?;
            check::broadcast(OPERATION, lanes, input.lanes())?;
        }
        Ok(Self { settings, atol, blocks, inputs, lanes })
    }

    pub fn context(&self) -> &C {
        self.atol.context()
    }

    pub fn states(&self) -> usize {
        self.inputs.start.len()
    }

    pub fn times(&self) -> usize {
        self.inputs.times.len()
    }

    /// A launch of one worker for each lane, with the options and the inputs.
    pub fn launch<'b>(&'b self, program: &'b Program) -> Launch<'b, T, C> {
        let (settings, inputs) = (self.settings, self.inputs);
        let launch = Launch::new(program, self.context(), self.lanes)
            .named(OPERATION)
            .input(PORTS.start, inputs.start)
            .input(PORTS.start_again, inputs.start)
            .input(PORTS.parameters, inputs.parameters)
            .input(PORTS.times, inputs.times)
            .input(PORTS.atol, self.atol)
            .uniform(PORTS.shared_atol, settings.atol[0])
            .uniform(PORTS.atol_share, T::of(1e-3 * Settings::<T>::default_rtol()))
            .uniform(PORTS.rtol, settings.rtol)
            .uniform(PORTS.epsilon, T::epsilon())
            .uniform(PORTS.tiny, Settings::tiny())
            .uniform(PORTS.first_step, settings.first_step)
            .uniform(PORTS.max_step, settings.max_step)
            .uniform_int(PORTS.max_steps, settings.max_steps);
        let optional = [
            (PORTS.doses, inputs.doses),
            (PORTS.start_sensitivities, inputs.start_sensitivities),
            (PORTS.dose_sensitivities, inputs.dose_sensitivities),
        ];
        optional
            .into_iter()
            .fold(launch, |launch, (port, given)| given.into_iter().fold(launch, |launch, x| launch.input(port, x)))
    }
}
