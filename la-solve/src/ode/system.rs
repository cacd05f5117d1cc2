//! The equations, as the user states them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use la_core::Result;
use la_core::backend::check;
use la_core::program::ir::Node;
use la_core::program::{Expr, Function};

use super::mass::Mass;
use super::plan::{Plan, Variant};
use super::{OPERATION, invalid};

/// The most states that a system may have, counting their sensitivities.
pub(super) const MAX_STATES: usize = 4096;

/// Which changes of sign make an event fire, along the direction of integration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Crossing {
    /// Either way.
    #[default]
    Any,
    /// From negative to positive.
    Rising,
    /// From positive to negative.
    Falling,
}

#[derive(Clone, Debug)]
pub(super) struct Event {
    pub root: Function,
    pub crossing: Crossing,
    /// The new state. Without one, the lane stops.
    pub reset: Option<Function>,
}

/// A system of differential equations `M·y' = f(t, y, p)`, with its events.
///
/// Each closure takes the time, the states and the parameters, and is traced once. The system
/// keeps what has been compiled from it, so solving it again compiles nothing.
#[derive(Clone, Debug)]
pub struct Ode {
    pub(super) states: usize,
    pub(super) parameters: usize,
    /// Like every function here, it takes the time, then the states, then the parameters.
    pub(super) rate: Function,
    pub(super) events: Vec<Event>,
    pub(super) mass: Option<Mass>,
    plans: Arc<Mutex<HashMap<Variant, Arc<Plan>>>>,
}

fn trace<O: IntoIterator<Item = Expr>>(
    states: usize,
    parameters: usize,
    body: impl FnOnce(Expr, &[Expr], &[Expr]) -> O,
) -> Result<Function> {
    let inputs = parameters.saturating_add(1 + states);
    Function::trace(inputs, |x| body(x[0], &x[1..=states], &x[1 + states..]))
}

impl Ode {
    /// The system `y' = rate(t, y, p)`.
    ///
    /// # Errors
    /// If there are no states or over 4,096, or `rate` does not return one value for each.
    pub fn new<O: IntoIterator<Item = Expr>>(
        states: usize,
        parameters: usize,
        rate: impl FnOnce(Expr, &[Expr], &[Expr]) -> O,
    ) -> Result<Self> {
        if states == 0 {
            return Err(invalid("a system needs at least one state"));
        }
        check::limit(OPERATION, "the number of states", MAX_STATES, states)?;
        let rate = trace(states, parameters, rate)?;
        if rate.outputs() != states {
            return Err(invalid(format!("{} rates for {states} states", rate.outputs())));
        }
        Ok(Self { states, parameters, rate, events: Vec::new(), mass: None, plans: Arc::default() })
    }

    /// How many states it has.
    pub fn states(&self) -> usize {
        self.states
    }

    /// How many parameters it has.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// Stops a lane where `root` crosses zero. Events are numbered in the order added.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let ode = Ode::new(1, 0, |_, y, _| [-y[0]])?.stop_at(Crossing::Falling, |_, y, _| y[0] - 0.5)?;
    /// let cpu = Cpu::new()?;
    /// let [start, none, times] = [&[1.0][..], &[], &[0.0, 2.0]].map(|lane| Vector::from_slice(&cpu, lane.len(), 1, lane));
    /// let solution: OdeSolution<f64, _> = ode.solver(OdeMethod::Tsit5).solve(&start?, &none?, &times?)?;
    /// assert!((solution.event_times().get(0, 0)? - 2.0_f64.ln()).abs() < 1e-5);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `root` cannot be traced.
    pub fn stop_at(self, crossing: Crossing, root: impl FnOnce(Expr, &[Expr], &[Expr]) -> Expr) -> Result<Self> {
        self.with_event(crossing, root, None)
    }

    /// Replaces a lane's state by `reset` of it where `root` crosses zero, and goes on.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let ramp = Ode::new(1, 0, |_, _, _| [Expr::from(1.0)])?;
    /// let ode = ramp.reset_at(Crossing::Rising, |_, y, _| y[0] - 1.0, |_, y, _| [y[0] - 1.0])?;
    /// let cpu = Cpu::new()?;
    /// let [start, none, times] = [&[0.0][..], &[], &[0.0, 2.5]].map(|lane| Vector::from_slice(&cpu, lane.len(), 1, lane));
    /// let solution: OdeSolution<f64, _> = ode.solver(OdeMethod::Tsit5).solve(&start?, &none?, &times?)?;
    /// assert!((solution.end_states().get(0, 0)? - 0.5).abs() < 1e-6);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `reset` does not return one value for each state.
    pub fn reset_at<O: IntoIterator<Item = Expr>>(
        self,
        crossing: Crossing,
        root: impl FnOnce(Expr, &[Expr], &[Expr]) -> Expr,
        reset: impl FnOnce(Expr, &[Expr], &[Expr]) -> O,
    ) -> Result<Self> {
        let reset = trace(self.states, self.parameters, reset)?;
        if reset.outputs() != self.states {
            let (given, states) = (reset.outputs(), self.states);
            return Err(invalid(format!("a reset gives {given} values for {states} states")));
        }
        self.with_event(crossing, root, Some(reset))
    }

    fn with_event(
        mut self,
        crossing: Crossing,
        root: impl FnOnce(Expr, &[Expr], &[Expr]) -> Expr,
        reset: Option<Function>,
    ) -> Result<Self> {
        let root = trace(self.states, self.parameters, |t, y, p| [root(t, y, p)])?;
        self.events.push(Event { root, crossing, reset });
        Ok(Self { plans: Arc::default(), ..self })
    }

    /// Sets the constant mass matrix `M`, column after column. It needs a stiff method.
    ///
    /// A singular `M` makes an index-1 differential-algebraic system. At the start, and after
    /// each dose or reset, the state then moves along the null space of `M` to meet the
    /// constraints.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// // The second equation is the constraint y₁ = y₀².
    /// let ode = Ode::new(2, 0, |_, y, _| [-y[0], y[1] - y[0] * y[0]])?.with_mass(&[1.0, 0.0, 0.0, 0.0])?;
    /// let cpu = Cpu::new()?;
    /// let [start, none, times] = [&[1.0, 1.0][..], &[], &[0.0, 1.0]].map(|lane| Vector::from_slice(&cpu, lane.len(), 1, lane));
    /// let solution: OdeSolution<f64, _> = ode.solver(OdeMethod::Rosenbrock).solve(&start?, &none?, &times?)?;
    /// assert!((solution.end_states().get(0, 1)? - (-2.0_f64).exp()).abs() < 1e-5);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrix has the wrong size or an entry that is not finite.
    pub fn with_mass(self, entries: &[f64]) -> Result<Self> {
        Ok(Self { mass: Some(Mass::new(self.states, entries)?), plans: Arc::default(), ..self })
    }

    /// Whether the constraints, and not a rate, decide this state.
    pub(super) fn is_algebraic(&self, state: usize) -> bool {
        self.mass.as_ref().is_some_and(|mass| !mass.freedoms.0[state].is_empty())
    }

    /// Whether this state can change between jumps. One whose rate is 0 is a parameter that events can set.
    pub(super) fn is_moving(&self, state: usize) -> bool {
        let has_no_rate = self.rate.nodes()[self.rate.output_nodes()[state]] == Node::Real(0);
        let stands_alone = |mass: &Mass| matches!(mass.matrix.0[state][..], [(column, _)] if column == state);
        !(has_no_rate && self.mass.as_ref().is_none_or(stands_alone))
    }

    /// The size of this state's diagonal entry in the mass matrix.
    pub(super) fn inertia(&self, state: usize) -> f64 {
        let diagonal = |mass: &Mass| mass.matrix.0[state].iter().find(|entry| entry.0 == state).map(|entry| entry.1);
        self.mass.as_ref().map_or(1.0, |mass| diagonal(mass).map_or(0.0, f64::abs))
    }

    pub(super) fn plan(&self, variant: Variant) -> Result<Arc<Plan>> {
        let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(plan) = plans.get(&variant) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(Plan::new(self, variant.clone())?);
        plans.insert(variant, plan.clone());
        Ok(plan)
    }
}
