//! The options of a solve.

use std::fmt;
use std::ops::ControlFlow;

use la_core::backend::check;
use la_core::{Context, MatrixView, OnProgress, Progress, Result, Scalar, Vector, VectorView};

use super::definition::Ode;
use super::problem::{Inputs, Problem, Settings};
use super::solution::OdeSolution;
use super::variant::{Given, OdeMethod, Variant};
use super::{OPERATION, cascade, invalid};

/// Steps and outputs are counted in 32 bits.
const MAX_COUNT: usize = i32::MAX as usize;
const DEFAULT_MAX_STEPS: usize = 100_000;

/// A method and its options, from [`Ode::solver`]. Options are checked by [`solve`](Self::solve).
#[derive(Clone)]
#[must_use]
pub struct OdeSolver<'a, T: Scalar, C: Context> {
    ode: &'a Ode,
    method: OdeMethod,
    rtol: f64,
    /// One for all states, or one for each. `None` follows the lane's scale.
    atol: Vec<Option<f64>>,
    first_step: Option<f64>,
    max_step: Option<f64>,
    max_steps: Option<usize>,
    recorded_events: usize,
    logs_events: bool,
    /// The parameters that they are by.
    sensitivities: Vec<usize>,
    doses: Option<MatrixView<'a, T, C>>,
    start_sensitivities: Option<MatrixView<'a, T, C>>,
    dose_sensitivities: Option<MatrixView<'a, T, C>>,
}

impl<T: Scalar, C: Context> fmt::Debug for OdeSolver<'_, T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { method, rtol, atol, .. } = self;
        f.debug_struct("OdeSolver")
            .field("method", method)
            .field("rtol", rtol)
            .field("atol", atol)
            .finish_non_exhaustive()
    }
}

impl Ode {
    /// Starts to set up a solve with this method.
    pub fn solver<T: Scalar, C: Context>(&self, method: OdeMethod) -> OdeSolver<'_, T, C> {
        OdeSolver {
            ode: self,
            method,
            rtol: Settings::<T>::default_rtol(),
            atol: vec![None],
            first_step: None,
            max_step: None,
            max_steps: None,
            recorded_events: 1,
            logs_events: false,
            sensitivities: Vec::new(),
            doses: None,
            start_sensitivities: None,
            dose_sensitivities: None,
        }
    }
}

impl<'a, T: Scalar, C: Context> OdeSolver<'a, T, C> {
    /// The relative tolerance of each step: `1e-6` unless set, or `1e-4` in `f32`.
    ///
    /// It must be below 1, and at least 8 times the scalar type's rounding unit.
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol, ..self }
    }

    /// The absolute tolerance of every state.
    ///
    /// Unless set, it follows each state of each lane: `1e-9` (`1e-7` in `f32`) times the largest
    /// size that the state has had, or times 1 if that is less.
    pub fn atol(self, atol: f64) -> Self {
        self.atol_per_state(&[atol])
    }

    /// One absolute tolerance for each state, which holds for its sensitivities too.
    pub fn atol_per_state(self, atol: &[f64]) -> Self {
        Self { atol: atol.iter().copied().map(Some).collect(), ..self }
    }

    /// One absolute tolerance for each state, where `None` leaves the default.
    #[doc(hidden)]
    pub fn atol_of_some_states(self, atol: &[Option<f64>]) -> Self {
        Self { atol: atol.to_vec(), ..self }
    }

    /// The length of the first step to try. Unless set, each lane chooses its own.
    pub fn first_step(self, length: f64) -> Self {
        Self { first_step: Some(length), ..self }
    }

    /// The longest step, which the last before a dose or the end may exceed by 1%.
    ///
    /// Unless set, a system with events, or whose rate depends on the time, takes at least 100 steps
    /// and ends one in every interval between its outputs. Other systems have no longest step.
    pub fn max_step(self, length: f64) -> Self {
        Self { max_step: Some(length), ..self }
    }

    /// The most steps that a lane may try, rejected ones included. Unless set, it is 100,000,
    /// plus one for each output if those limit the steps. A lane that changes its method counts afresh.
    pub fn max_steps(self, count: usize) -> Self {
        Self { max_steps: Some(count), ..self }
    }

    /// How many firings [`OdeSolution::event_times`] has room for: 1 unless set.
    pub fn record_events(self, count: usize) -> Self {
        Self { recorded_events: count, ..self }
    }

    /// Whether to fill [`OdeSolution::event_log`], which has room for [as many firings](Self::record_events).
    pub fn event_log(self, wanted: bool) -> Self {
        Self { logs_events: wanted, ..self }
    }

    /// Whether to integrate the derivatives of the states by the parameters too, under the same tolerances.
    /// The start and the doses count as constants, unless you give [their](Self::start_sensitivities)
    /// [derivatives](Self::dose_sensitivities).
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let cpu = Cpu::new()?;
    /// let lane = |values: &[f64]| Vector::from_slice(&cpu, values.len(), 1, values);
    /// let growth = Ode::new(1, 1, |_, y, rate| [rate[0] * y[0]])?;
    /// let solver = growth.solver(OdeMethod::Tsit5).sensitivities(true);
    /// let solution = solver.solve(&lane(&[1.0])?, &lane(&[0.5])?, &lane(&[0.0, 2.0])?)?;
    /// assert!((solution.sensitivities().get(0, 1, 0)? - 2.0 * 1_f64.exp()).abs() < 1e-4);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn sensitivities(self, wanted: bool) -> Self {
        Self { sensitivities: (0..self.ode.parameters()).filter(|_| wanted).collect(), ..self }
    }

    /// Like [`sensitivities`](Self::sensitivities), by these parameters alone and in this order.
    pub fn sensitivities_by(self, parameters: &[usize]) -> Self {
        Self { sensitivities: parameters.to_vec(), ..self }
    }

    /// The derivatives of the start: a row for each state, and a column for each parameter of the sensitivities.
    /// The lanes broadcast.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// // The start is the second parameter.
    /// let cpu = Cpu::new()?;
    /// let lane = |values: &[f64]| Vector::from_slice(&cpu, values.len(), 1, values);
    /// let (decay, one) = (Ode::new(1, 2, |_, y, p| [-p[0] * y[0]])?, Matrix::identity(&cpu, 1, 1)?);
    /// let solver = decay.solver(OdeMethod::Tsit5).sensitivities_by(&[1]).start_sensitivities(&one);
    /// let solution = solver.solve(&lane(&[3.0])?, &lane(&[0.5, 3.0])?, &lane(&[0.0, 2.0])?)?;
    /// assert!((solution.sensitivities().get(0, 1, 0)? - (-1_f64).exp()).abs() < 1e-5);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn start_sensitivities(self, derivatives: impl Into<MatrixView<'a, T, C>>) -> Self {
        Self { start_sensitivities: Some(derivatives.into()), ..self }
    }

    /// The derivatives of the [`doses`](Self::doses), with a column for each dose. For each parameter of the
    /// sensitivities in turn, it holds the derivative of the time and then those of the amounts. The lanes broadcast.
    pub fn dose_sensitivities(self, derivatives: impl Into<MatrixView<'a, T, C>>) -> Self {
        Self { dose_sensitivities: Some(derivatives.into()), ..self }
    }

    /// Jumps at given times. Each column is a time, then what is added to each state. The lanes
    /// broadcast, and the columns are in order along the direction of integration.
    ///
    /// Doses outside a lane's span are ignored. An output at the time of a dose includes it.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let cpu = Cpu::new()?;
    /// let lane = |values: &[f64]| Vector::from_slice(&cpu, values.len(), 1, values);
    /// let decay = Ode::new(1, 0, |_, y, _| [-y[0]])?;
    /// let ten_at_time_one = Matrix::from_slice(&cpu, 2, 1, 1, &[1.0, 10.0])?;
    /// let solver = decay.solver(OdeMethod::Tsit5).doses(&ten_at_time_one);
    /// let solution = solver.solve(&lane(&[0.0])?, &lane(&[])?, &lane(&[0.0, 2.0])?)?;
    /// assert!((solution.end_states().get(0, 0)? - 10.0 / 1_f64.exp()).abs() < 1e-4);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn doses(self, doses: impl Into<MatrixView<'a, T, C>>) -> Self {
        Self { doses: Some(doses.into()), ..self }
    }

    fn variant(&self) -> Variant {
        let atol = match self.atol.iter().all(Option::is_some) {
            true if self.atol.len() == 1 => Given::Shared,
            true => Given::PerState,
            false => Given::Only(self.atol.iter().map(Option::is_some).cycle().take(self.ode.states()).collect()),
        };
        Variant {
            method: self.method,
            hands_on: false,
            doses: self.doses.is_some(),
            sensitivities: self.sensitivities.clone(),
            start_moves: self.start_sensitivities.is_some(),
            doses_move: self.dose_sensitivities.is_some(),
            atol,
            max_step: self.max_step.is_some(),
            logs_events: self.logs_events && !self.ode.system.events.is_empty(),
        }
    }

    fn check_jumps_and_sensitivities(&self) -> Result<()> {
        let (n, count) = (self.ode.states(), self.sensitivities.len());
        if let Some(doses) = &self.doses {
            check::size(OPERATION, "the number of rows of the doses", 1 + n, doses.rows())?;
        }
        for &parameter in &self.sensitivities {
            check::index(OPERATION, "parameter", parameter, self.ode.parameters())?;
        }
        if let Some(derivatives) = &self.start_sensitivities {
            check::size(OPERATION, "the number of rows of the start's sensitivities", n, derivatives.rows())?;
            check::size(OPERATION, "the number of columns of the start's sensitivities", count, derivatives.cols())?;
        }
        if let Some(derivatives) = &self.dose_sensitivities {
            let (rows, doses) = ((1 + n) * count, self.doses.as_ref().map_or(0, |doses| doses.cols()));
            check::size(OPERATION, "the number of rows of the doses' sensitivities", rows, derivatives.rows())?;
            check::size(OPERATION, "the number of columns of the doses' sensitivities", doses, derivatives.cols())?;
        }
        Ok(())
    }

    fn settings(&self, variant: &Variant, outputs: usize) -> Result<Settings<T>> {
        let (least, rtol) = (8.0 * T::epsilon().widen(), self.rtol);
        if !(least..1.0).contains(&rtol) {
            let scalar = std::any::type_name::<T>();
            return Err(invalid(format!("rtol is {rtol:e}, but in {scalar} it must be from {least:.1e} to below 1")));
        }
        if self.atol.len() != 1 {
            check::size(OPERATION, "the number of absolute tolerances", self.ode.states(), self.atol.len())?;
        }
        if let Some(atol) = self.atol.iter().flatten().find(|&&atol| !(atol >= 0.0 && T::of(atol).is_finite())) {
            return Err(invalid(format!("atol is {atol:e}, but must be finite and not negative")));
        }
        for (name, length) in [("first_step", self.first_step), ("max_step", self.max_step)] {
            if let Some(length) = length.filter(|&length| length.is_nan() || T::of(length) <= T::zero()) {
                return Err(invalid(format!("{name} is {length:e}, but must be positive")));
            }
        }
        let forced_steps = if variant.is_paced(&self.ode.system) { outputs } else { 0 };
        Ok(Settings {
            rtol: T::of(rtol),
            atol: self.atol.iter().map(|&atol| T::of(atol.unwrap_or(0.0)).max(Settings::tiny())).collect(),
            given: variant.atol.clone(),
            first_step: T::of(self.first_step.unwrap_or(0.0)),
            max_step: T::of(self.max_step.unwrap_or(f64::INFINITY)),
            max_steps: self.max_steps.unwrap_or(DEFAULT_MAX_STEPS.saturating_add(forced_steps)).min(MAX_COUNT),
            recorded_events: if self.ode.system.events.is_empty() { 0 } else { self.recorded_events },
            logged_events: if variant.logs_events { self.recorded_events } else { 0 },
        })
    }

    /// Integrates every lane from `start` at its first time to its last, and reports the states at
    /// each of its `times`.
    ///
    /// The lanes of the three arguments broadcast. A lane's times rise or fall, and may repeat.
    ///
    /// # Errors
    /// If a size, a context or an option is wrong. A lane that fails gets a status instead.
    pub fn solve<'b>(
        &self,
        start: impl Into<VectorView<'b, T, C>>,
        parameters: impl Into<VectorView<'b, T, C>>,
        times: impl Into<VectorView<'b, T, C>>,
    ) -> Result<OdeSolution<T, C>> {
        self.run(start.into(), parameters.into(), times.into(), None)
    }

    /// Like [`solve`](Self::solve), reporting the lanes finished. `progress` can cancel.
    pub fn solve_with_progress<'b>(
        &self,
        start: impl Into<VectorView<'b, T, C>>,
        parameters: impl Into<VectorView<'b, T, C>>,
        times: impl Into<VectorView<'b, T, C>>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<OdeSolution<T, C>> {
        self.run(start.into(), parameters.into(), times.into(), Some(&mut progress))
    }

    fn run(
        &self,
        start: VectorView<'_, T, C>,
        parameters: VectorView<'_, T, C>,
        times: VectorView<'_, T, C>,
        progress: Option<&mut OnProgress<'_>>,
    ) -> Result<OdeSolution<T, C>> {
        let (system, variant) = (&self.ode.system, self.variant());
        let settings = self.settings(&variant, times.len())?;
        check::size(OPERATION, "the length of the start", system.states, start.len())?;
        check::size(OPERATION, "the number of parameters", system.parameters, parameters.len())?;
        check::limit(OPERATION, "the number of times", MAX_COUNT, times.len())?;
        if times.shape().len == 0 {
            return Err(invalid("there are no times: the first is the start"));
        }
        self.check_jumps_and_sensitivities()?;
        let (context, blocks) = (start.context(), variant.blocks());
        let variant = cascade::first::<T>(self.ode, variant, self.rtol, times.len());
        variant.check(system)?;
        // Only the error norm of BDF, and tolerances that differ, need them on the context.
        let len = if settings.given == Given::Shared && self.method.is_explicit() { 0 } else { system.states * blocks };
        let atol = Vector::from_fn(context, len, 1, |_, k| settings.atol[k % settings.atol.len()])?;
        let [doses, start_sensitivities, dose_sensitivities] =
            [&self.doses, &self.start_sensitivities, &self.dose_sensitivities]
                .map(|matrix| matrix.as_ref().map(|matrix| matrix.as_vector()));
        let (start, parameters, times) = (start.view(), parameters.view(), times.view());
        let inputs = Inputs { start, parameters, times, doses, start_sensitivities, dose_sensitivities };
        let problem = Problem::new(&settings, &atol, blocks, inputs)?;
        let Some(callback) = progress else { return cascade::solve(self.ode, variant, &problem, &mut None) };
        let (total, mut done) = (problem.lanes, 0);
        let mut report = |left: usize| {
            done = done.max(total.saturating_sub(left));
            Progress::report(callback, done as u64, total as u64)
        };
        let solution = cascade::solve(self.ode, variant, &problem, &mut Some(&mut report))?;
        report(0).map(|()| solution)
    }
}
