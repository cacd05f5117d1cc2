//! Differential equations from traced functions.

use std::sync::Arc;

use manylane::ode::{self, Crossing, OdeMethod};
use manylane::program::{Expr, Function};
use manylane::{Result, Work};
use pyo3::prelude::*;

use crate::call::{Arrays, Call, Size, Task, Watch, identity};
use crate::error::{choose, guarded};
use crate::input::{Borrower, Input};
use crate::output::{Real, Results};
use crate::tape::{self, Step};

const USUAL_MAX_STEPS: usize = 100_000;

/// How to integrate, for traced functions and for model files.
#[derive(FromPyObject)]
pub struct Stepping {
    method: String,
    pub rtol: Option<f64>,
    /// None, one for all states, or one for each.
    pub atol: Vec<f64>,
    pub first_step: Option<f64>,
    pub max_step: Option<f64>,
    pub max_steps: Option<usize>,
}

impl Stepping {
    /// SciPy's names stand for our method of the same kind.
    pub fn method(&self) -> PyResult<OdeMethod> {
        use OdeMethod::{Auto, Bdf, Rosenbrock, Tsit5, Vern9};
        let ours = [("auto", Auto), ("tsit5", Tsit5), ("vern9", Vern9), ("rosenbrock", Rosenbrock), ("bdf", Bdf)];
        let scipys =
            [("LSODA", Auto), ("RK23", Tsit5), ("RK45", Tsit5), ("DOP853", Vern9), ("Radau", Rosenbrock), ("BDF", Bdf)];
        choose("method", &self.method, &[&ours[..], &scipys].concat())
    }

    /// The [most operations](Size::most_operations) of a system of this size.
    pub fn most_operations(&self, states: usize, rate_operations: usize, times: usize) -> f64 {
        let steps = self.max_steps.unwrap_or(USUAL_MAX_STEPS).saturating_add(times);
        steps as f64 * (16 * rate_operations + 120 * states) as f64
    }

    /// The options that can change which kernels run.
    pub fn identity(&self) -> u64 {
        identity((&self.method, self.rtol.map(f64::to_bits), self.atol.len(), self.max_step.is_some()))
    }
}

#[derive(FromPyObject)]
struct Event {
    root: usize,
    direction: i32,
    /// The steps that give the new state. Without them, the lane stops.
    reset: Option<Vec<usize>>,
}

/// A traced system, with what has been compiled from it.
#[pyclass(frozen, module = "manylane._native")]
pub struct Ode {
    ode: ode::Ode,
    operations: usize,
}

#[derive(FromPyObject)]
struct Problem {
    start: Input,
    parameters: Input,
    times: Input,
    /// How many firings to keep in each lane.
    logged_events: usize,
    /// The parameters to find sensitivities by.
    chosen: Vec<usize>,
    /// Of the shape (chosen, states).
    start_sensitivities: Option<Input>,
}

fn call(function: &Function, t: Expr, y: &[Expr], parameters: &[Expr]) -> Vec<Expr> {
    function.call(&[&[t], y, parameters].concat())
}

#[pymethods]
impl Ode {
    /// The inputs of the steps are the time, the states, then the parameters.
    #[new]
    fn new(
        py: Python<'_>,
        steps: Vec<Step>,
        parameters: usize,
        rates: Vec<usize>,
        events: Vec<Event>,
    ) -> PyResult<Self> {
        let build = || {
            let function = |outputs: &[usize]| tape::function(&steps, 1 + rates.len() + parameters, outputs);
            let rate = function(&rates)?;
            let mut ode = ode::Ode::new(rates.len(), parameters, |t, y, p| call(&rate, t, y, p))?;
            for event in &events {
                let crossing = match event.direction {
                    0 => Crossing::Any,
                    1.. => Crossing::Rising,
                    _ => Crossing::Falling,
                };
                let root = function(&[event.root])?;
                let root = |t, y: &[Expr], p: &[Expr]| call(&root, t, y, p)[0];
                ode = match event.reset.as_deref().map(function).transpose()? {
                    Some(reset) => ode.reset_at(crossing, root, |t, y, p| call(&reset, t, y, p)),
                    None => ode.stop_at(crossing, root),
                }?;
            }
            Ok(Self { ode, operations: rate.operations() })
        };
        py.detach(|| guarded(build))
    }

    fn solve(slf: Bound<'_, Self>, call: Call, problem: Problem, stepping: Stepping) -> PyResult<Arrays> {
        let (blocks, times) = (1 + problem.chosen.len(), problem.times.axis_from_end(0));
        let (states, operations) = (slf.get().ode.states() * blocks, slf.get().operations * blocks);
        let size = Size {
            kind: problem.start.kind,
            work: Work::odes(states, operations, times, call.lanes()),
            most_operations: stepping.most_operations(states, operations, times),
            identity: identity((slf.as_ptr(), &problem.chosen, stepping.identity())),
        };
        call.run(
            slf.py(),
            size,
            Integration { system: slf.clone().unbind(), problem, method: stepping.method()?, stepping },
        )
    }
}

struct Integration {
    system: Py<Ode>,
    problem: Problem,
    method: OdeMethod,
    stepping: Stepping,
}

impl Task for Integration {
    fn run<T: Real, C: Borrower>(&self, context: &C, watch: Option<Watch<'_>>, results: &mut Results) -> Result<()> {
        let Self { system, problem, method, stepping } = self;
        let vector = |input: &Input| input.vector::<T, C>(context, 1);
        let (start, parameters, times) =
            (vector(&problem.start)?, vector(&problem.parameters)?, vector(&problem.times)?);
        let (n, chosen, logged) = (start.len(), problem.chosen.len(), problem.logged_events);
        let matrix = |input: &Input| input.vector::<T, C>(context, 2)?.into_matrix(n, chosen);
        let start_sensitivities = problem.start_sensitivities.as_ref().map(matrix).transpose()?;

        let mut solver = system.get().ode.solver(*method).sensitivities_by(&problem.chosen);
        solver = solver.record_events(logged).event_log(logged > 0);
        solver = start_sensitivities.iter().fold(solver, ode::OdeSolver::start_sensitivities);
        solver = stepping.rtol.into_iter().fold(solver, ode::OdeSolver::rtol);
        solver = stepping.first_step.into_iter().fold(solver, ode::OdeSolver::first_step);
        solver = stepping.max_step.into_iter().fold(solver, ode::OdeSolver::max_step);
        solver = stepping.max_steps.into_iter().fold(solver, ode::OdeSolver::max_steps);
        if !stepping.atol.is_empty() {
            solver = solver.atol_per_state(&stepping.atol);
        }
        let solution = Arc::new(match watch {
            Some(watch) => solver.solve_with_progress(&start, &parameters, &times, watch),
            None => solver.solve(&start, &parameters, &times),
        }?);
        if logged > 0 {
            results.share("event_log", &[logged, 1 + n], &solution, |found| found.event_log().as_buffer())?;
            results.share("event_times", &[logged], &solution, |found| found.event_times().as_buffer())?;
        }
        if chosen > 0 {
            let axes = [chosen, times.len(), n];
            results.share("sensitivities", &axes, &solution, |found| found.sensitivities().as_buffer())?;
        }
        results.share("y", &[times.len(), n], &solution, |found| found.states().as_buffer())?;
        results.share("end_time", &[], &solution, |found| found.end_times().as_buffer())?;
        results.share("status", &[], &solution, |found| found.status_codes())
    }
}
