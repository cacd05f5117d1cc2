//! The equations, as the user states them.

use std::sync::{Arc, OnceLock};

use la_core::Result;
use la_core::backend::check;
use la_core::program::{Condition, Expr, Function};

use super::mass::Mass;
use super::plan::Plan;
use super::state_tests::root_of_test;
use super::system::{Crossing, Event, MAX_STATES, System, Trigger, Triggered};
use super::variant::Variant;
use super::{OPERATION, invalid, sparsity};
use crate::lane::{Cache, Elimination};

/// The solves of all blocks are unrolled, and may take this many entries of the factors in all.
const MOST_SOLVED_ENTRIES: usize = 100_000;

/// A system of differential equations `M·y' = f(t, y, p)`, with its events.
///
/// Each closure takes the time, the states and the parameters, and is traced once. The system
/// keeps what has been compiled from it, so solving it again compiles nothing.
#[derive(Clone, Debug)]
pub struct Ode {
    pub(super) system: System,
    elimination: Arc<OnceLock<Option<Elimination>>>,
    plans: Cache<Variant, Plan>,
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
        Ok(Self::of(System::new(states, parameters, rate, Vec::new(), None)))
    }

    /// A changed system has nothing compiled yet.
    fn of(system: System) -> Self {
        Self { system, elimination: Arc::default(), plans: Cache::default() }
    }

    /// How many states it has.
    pub fn states(&self) -> usize {
        self.system.states
    }

    /// How many parameters it has.
    pub fn parameters(&self) -> usize {
        self.system.parameters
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
        self.with_event(crossing, root, None, None)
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
        let reset = trace(self.system.states, self.system.parameters, reset)?;
        self.with_event(crossing, root, Some(reset), None)
    }

    /// Replaces a lane's state whenever a test becomes true: by the motion, by a dose or by another event.
    /// These are the events of SBML.
    ///
    /// - `test` gives whether it holds, and a distance that helps to locate the change: not negative where it holds,
    ///   and not positive elsewhere. 0 will do.
    /// - `remember` is evaluated as the test becomes true, and `reset` takes its values as a last argument.
    /// - The events of one instant take turns, first by when they became due and then in the order added. Each `reset`
    ///   reads the state that the one before has left, and every test is made again after it.
    ///
    /// ```
    /// use manylane::ode::Trigger;
    /// use manylane::prelude::*;
    ///
    /// // At t = 1 the state jumps to 5, which makes the second event double it.
    /// let nothing = |_: Expr, _: &[Expr], _: &[Expr]| [];
    /// let ode = Ode::new(1, 0, |_, _, _| [Expr::from(0.0)])?
    ///     .reset_when(Trigger::new(), |t, _, _| (t.ge(1.0), t - 1.0), nothing, |_, _, _, _| [Expr::from(5.0)])?
    ///     .reset_when(Trigger::new(), |_, y, _| (y[0].gt(3.0), y[0] - 3.0), nothing, |_, y, _, _| [2.0 * y[0]])?;
    /// let cpu = Cpu::new()?;
    /// let [start, none, times] = [&[0.0][..], &[], &[0.0, 1.0]].map(|lane| Vector::from_slice(&cpu, lane.len(), 1, lane));
    /// let solution: OdeSolution<f64, _> = ode.solver(OdeMethod::Tsit5).solve(&start?, &none?, &times?)?;
    /// assert_eq!(solution.states().get(0, 0, 1)?, 10.0);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `reset` does not return one value for each state. Solving with sensitivities is an error too.
    pub fn reset_when<R: IntoIterator<Item = Expr>, O: IntoIterator<Item = Expr>>(
        self,
        trigger: Trigger,
        test: impl FnOnce(Expr, &[Expr], &[Expr]) -> (Condition, Expr),
        remember: impl FnOnce(Expr, &[Expr], &[Expr]) -> R,
        reset: impl FnOnce(Expr, &[Expr], &[Expr], &[Expr]) -> O,
    ) -> Result<Self> {
        let (states, parameters) = (self.system.states, self.system.parameters);
        let remember = trace(states, parameters, remember)?;
        let reset = trace(states, parameters + remember.outputs(), |t, y, rest| {
            reset(t, y, &rest[..parameters], &rest[parameters..])
        })?;
        let root = |t, y: &[Expr], p: &[Expr]| {
            let (holds, distance) = test(t, y, p);
            root_of_test(holds, distance)
        };
        self.with_event(Crossing::Rising, root, Some(reset), Some(Triggered { options: trigger, remember }))
    }

    fn with_event(
        mut self,
        crossing: Crossing,
        root: impl FnOnce(Expr, &[Expr], &[Expr]) -> Expr,
        reset: Option<Function>,
        trigger: Option<Triggered>,
    ) -> Result<Self> {
        if let Some(given) = reset.as_ref().map(Function::outputs).filter(|&given| given != self.system.states) {
            return Err(invalid(format!("a reset gives {given} values for {} states", self.system.states)));
        }
        let root = trace(self.system.states, self.system.parameters, |t, y, p| [root(t, y, p)])?;
        self.system.events.push(Event { root, crossing, reset, trigger });
        Ok(Self::of(self.system))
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
        let System { states, parameters, rate, events, .. } = self.system;
        Ok(Self::of(System::new(states, parameters, rate, events, Some(Mass::new(states, entries)?))))
    }

    /// The order of fixed pivots, if those suit the system.
    pub(super) fn elimination(&self, variant: &Variant) -> Option<&Elimination> {
        let elimination = self.elimination.get_or_init(|| sparsity::elimination(&self.system));
        elimination.as_ref().filter(|found| found.entries() * variant.blocks() <= MOST_SOLVED_ENTRIES)
    }

    pub(super) fn plan(&self, variant: Variant) -> Result<Arc<Plan>> {
        variant.check(&self.system)?;
        let has_fixed_pivots = variant.hands_on && !variant.method.is_explicit();
        let elimination = has_fixed_pivots.then(|| self.elimination(&variant)).flatten();
        self.plans.get(variant.clone(), || Plan::new(&self.system, variant, elimination))
    }
}
