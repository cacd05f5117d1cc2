//! A model with its lanes and options, ready for any backend.

use std::marker::PhantomData;

use la_core::Scalar;
use la_solve::ode::OdeMethod;

use super::lanes::Lanes;
use super::model::OdeModel;
use super::options::OdeOptions;
use super::sensitivities::Sensitivities;
use super::span::Span;
use crate::{Error, Result};

/// A chunk holds about this many values, and at most this many lanes.
const CHUNK_VALUES: usize = 1 << 24;
const CHUNK_LANES: usize = 1 << 19;
/// The factors of large models are mostly sparse, with up to about this many entries in a row.
const ENTRIES_IN_A_ROW: usize = 16;

/// A model's lanes, to be solved in `T` a chunk at a time, so that memory does not grow with their number.
///
/// ```
/// use manylane::model::{Lanes, OdeModel, OdeOptions, Simulation, Sweep};
///
/// let model = OdeModel::parse("times = [0, 1]\nparameters.k = 1\nstates.y = { start = 1, rate = '-k*y' }")?;
/// let lanes = Lanes::new(&model).sweep(Sweep::linear("k", 0.0, 2.0, 1001))?;
/// let simulation = Simulation::<f64>::new(lanes, OdeOptions::new().rtol(1e-9))?;
/// let mut y = Vec::new();
/// for chunk in simulation.chunks(&manylane::Cpu::new()?)? {
///     y.extend(chunk?.outputs()?);
/// }
/// assert!((y[2 * 1000 + 1] - (-2.0_f64).exp()).abs() < 1e-8);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Simulation<'a, T: Scalar> {
    pub(super) lanes: Lanes<'a>,
    pub(super) options: OdeOptions,
    pub(super) span: Span,
    pub(super) sensitivities: Sensitivities,
    /// `None` follows from the memory that a lane takes.
    lanes_per_chunk: Option<usize>,
    scalar: PhantomData<T>,
}

/// How large a [`Simulation`] is. The facade's `Work` converts from it, to choose a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OdeWorkload {
    /// The states of a lane.
    pub states: usize,
    /// The operations in one evaluation of the rates, with its share of a stiff method's linear algebra.
    pub operations: usize,
    /// The times at which a lane reports.
    pub times: usize,
    /// The lanes in all.
    pub lanes: usize,
}

impl<'a, T: Scalar> Simulation<'a, T> {
    /// Plans the work. The options are checked by [`chunks`](Self::chunks).
    ///
    /// # Errors
    /// [`Error::CoarseTimes`] if `T` cannot hold the times of a model that uses `t`, or [`Error::Text`] if it has no times.
    pub fn new(lanes: Lanes<'a>, options: OdeOptions) -> Result<Self> {
        let model = lanes.model;
        let Some((&first, &last)) = model.times.first().zip(model.times.last()) else {
            return Err(Error::in_whole_text("the model has no `times` to report at, as in times = [0, 1, 2]"));
        };
        let (span, sensitivities) = (Span::of::<T>(model, first, last)?, Sensitivities::default());
        Ok(Self { span, lanes, options, sensitivities, lanes_per_chunk: None, scalar: PhantomData })
    }

    /// Also finds the derivatives of the outputs by these parameters, or by the starts of these states.
    ///
    /// ```
    /// use manylane::model::{Lanes, OdeModel, OdeOptions, Simulation};
    ///
    /// let model = OdeModel::parse("times = [0, 1]\nparameters.a = 3\nstates.y = { start = 'a^2', rate = '-y' }")?;
    /// let simulation = Simulation::<f64>::new(Lanes::new(&model), OdeOptions::new())?.sensitivities(&["a"])?;
    /// for chunk in simulation.chunks(&manylane::Cpu::new()?)? {
    ///     assert!((chunk?.sensitivities()?[1] - 6.0 / 1_f64.exp()).abs() < 1e-5);
    /// }
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::UnknownName`], or if a name is given twice.
    pub fn sensitivities(self, names: &[impl AsRef<str>]) -> Result<Self> {
        let (model, mut positions) = (self.lanes.model, Vec::new());
        for name in names.iter().map(AsRef::as_ref) {
            let position = model.position(name)?;
            if positions.contains(&position) {
                return Err(Error::Parameter { name: name.into(), cause: "is given twice".into() });
            }
            positions.push(position);
        }
        let varied: Vec<_> = self.lanes.varied.keys().copied().collect();
        Ok(Self { sensitivities: Sensitivities::new(model, positions, &varied)?, ..self })
    }

    pub(super) fn chunk_len(&self) -> usize {
        let (model, blocks) = (self.lanes.model, 1 + self.sensitivities.positions.len());
        let n = model.ode.states();
        let inputs = model.parameters().len() + model.jumps.function.outputs() * blocks;
        let working = if self.options.method == OdeMethod::Bdf { 2 * n * n + 16 * n * blocks + 100 } else { 2 * n };
        let outputs = n.max(model.outputs.len()) * blocks * model.times.len();
        self.lanes_per_chunk.unwrap_or((CHUNK_VALUES / (inputs + working + outputs)).clamp(1, CHUNK_LANES))
    }

    /// Puts at most this many lanes in a chunk, but at least one. No result depends on it.
    ///
    /// Unless set, a chunk takes about 2²⁴ numbers of memory.
    pub fn lanes_per_chunk(self, lanes: usize) -> Self {
        Self { lanes_per_chunk: Some(lanes.max(1)), ..self }
    }

    /// How many lanes there are in all.
    pub fn lanes(&self) -> usize {
        self.lanes.count()
    }

    /// The times at which each lane reports. The first is its start.
    pub fn times(&self) -> &[f64] {
        &self.lanes.model.times
    }

    /// The names of what a lane reports at each time.
    pub fn outputs(&self) -> &[String] {
        self.lanes.model.outputs()
    }

    /// Whether `T` is too coarse for the times, as `f32` is for Unix seconds, so that they should be stored as `f64`.
    ///
    /// The solver then counts from the first time. Every time in a result is the model's own all the same.
    pub fn times_need_f64(&self) -> bool {
        self.span.origin != 0.0
    }

    /// How large it is.
    pub fn workload(&self) -> OdeWorkload {
        OdeWorkload::new(self.lanes.model, &self.sensitivities, &self.options, self.times().len(), self.lanes())
    }
}

impl OdeWorkload {
    pub(crate) fn new(
        model: &OdeModel,
        chosen: &Sensitivities,
        options: &OdeOptions,
        times: usize,
        lanes: usize,
    ) -> Self {
        let (states, blocks) = (model.ode.states(), 1 + chosen.positions.len());
        // A stiff step's linear algebra costs about as much as this many more operations in the rates.
        // Under `Auto` it is not known which lanes will be stiff, so it counts as explicit.
        let is_stiff = matches!(options.method, OdeMethod::Rosenbrock | OdeMethod::Bdf);
        let solves = if is_stiff { 3 * states * states.min(ENTRIES_IN_A_ROW) } else { 0 };
        Self { states: states * blocks, operations: (model.rate_operations + solves) * blocks, times, lanes }
    }
}
