//! Absolute tolerances. One that the user gives is kept, and the others follow the lane's own scale.
//!
//! Such a tolerance is a share of the largest size that its state has had. It only rises, and stays
//! below that share of 1 unless the lane would fail otherwise.

use la_core::program::{Condition, Expr};

use super::equations::{ConsistentState, Equations};
use super::tolerances::Tolerances;
use crate::lane::algebra::{any, entry};
use crate::ode::ports::PORTS;
use crate::ode::variant::Given;

/// A state that is zero has no size yet. It borrows this share of the smallest size in its lane.
const BORROWED_SIZE: f64 = 1e-3;
/// The least size that a state borrows, since a step from zero must keep its error below that.
const LEAST_SIZE: f64 = 1e-24;
/// A state that matters even as a trace is followed this much further down than others.
const TRACE_DEPTH: f64 = 1e-20;
/// Rounding errors are taken to be at most this many units.
const ROUNDING: f64 = 16.0;
/// A tolerance that rounding errors defeat is raised to at least this share of the one that the
/// terms of its rate would have as a state.
const NOISE_SHARE: f64 = 0.01;

/// A lane that would fail may have a tolerance this many times the usual limit, but not above `rtol`.
const LAST_RESORT: f64 = 1e3;

/// A step that failed.
pub(in crate::ode) struct Rejection<'a> {
    /// The state at its start.
    pub y: &'a [Expr],
    pub length: Expr,
    pub error: &'a [Expr],
    /// The mean square of `error`, in units of the tolerance.
    pub norm: Expr,
    /// Whether Newton's method found no state at its end.
    pub has_diverged: Condition,
}

/// Keeps the tolerances that follow the lane's scale up to date.
pub(super) struct Scaling<'a> {
    equations: &'a Equations<'a>,
    /// The states that have no tolerance of the user's.
    states: Vec<usize>,
    /// The tolerance of a state of size 1.
    share: Expr,
}

impl<'a> Scaling<'a> {
    /// `None` if the user gave every tolerance.
    pub fn new(equations: &'a Equations<'a>) -> Option<Self> {
        let Given::Only(given) = &equations.model.variant.atol else { return None };
        let states = (0..equations.n).filter(|&i| !given[i]).collect();
        Some(Self { equations, states, share: equations.atol_share })
    }

    fn set(&self, state: usize, atol: Expr) {
        let equations = self.equations;
        match &equations.tolerances {
            Tolerances::Fixed(_) => unreachable!("fixed tolerances have no scaling"),
            Tolerances::Variables(variables) => variables[state].set(atol),
            Tolerances::Array => {
                (0..equations.model.blocks).for_each(|j| PORTS.lane_atol.set(state + j * equations.n, atol))
            }
        }
    }

    /// Raises each tolerance to what `wanted` gives for its state.
    fn raise_freely(&self, wanted: impl Fn(usize) -> Expr) {
        let atol = self.equations.atol();
        for &i in &self.states {
            self.set(i, atol[i].max(wanted(i)));
        }
    }

    /// The same, but not above the tolerance of a state of size 1.
    fn raise(&self, wanted: impl Fn(usize) -> Expr) {
        self.raise_freely(|i| wanted(i).min(self.share));
    }

    /// Starts from the tolerances given, which are tiny for the states that have none.
    pub fn begin(&self) {
        let given = PORTS.atol.first(self.equations.n);
        given.into_iter().enumerate().for_each(|(i, atol)| self.set(i, atol));
    }

    /// Notes a state that the lane has reached.
    pub fn follow(&self, y: &[Expr]) {
        let depth = |i: usize| if self.equations.model.matters_as_a_trace[i] { TRACE_DEPTH } else { 1.0 };
        self.raise(|i| y[i].abs() * (self.share * depth(i)));
    }

    /// The rounding error that the constraints can leave in an algebraic state.
    pub fn constraint_noise(&self, y: &[Expr]) -> Expr {
        let largest = y[..self.equations.n].iter().map(|y| y.abs()).fold(0.0.into(), Expr::max);
        4.0 * ROUNDING * self.equations.epsilon * largest
    }

    /// Notes a state that the lane starts afresh from, and gives a size to the states that are zero.
    pub fn restart(&self, fresh: &ConsistentState, span: Expr) {
        let (y, model) = (&fresh.y[..self.equations.n], self.equations.model);
        let sizes = y.iter().zip(&fresh.slope).map(|(y, slope)| y.ne(0.0).select(y.abs(), slope.abs() * span));
        let smallest = sizes.map(|size| size.gt(0.0).select(size, f64::INFINITY)).fold(f64::INFINITY.into(), Expr::min);
        let borrowed = smallest.is_finite().select(BORROWED_SIZE * smallest.min(1.0), 0.0).max(LEAST_SIZE);
        self.follow(y);
        self.raise(|i| {
            let wanted = y[i].eq(0.0).select(self.share * borrowed, 0.0);
            if model.system.is_algebraic(i) { wanted.max(self.constraint_noise(y)) } else { wanted }
        });
    }

    /// Raises the tolerances that no step could meet: those below the rounding error of their
    /// rate, and those that ask for a jump of the rate to be located more finely than the clock can.
    ///
    /// The step began at `t`, and `is_shortest` if the clock can hardly resolve a shorter one. Returns whether
    /// a tolerance was raised.
    pub fn relax(&self, step: &Rejection<'_>, t: Expr, is_shortest: Condition) -> Condition {
        let (equations, y) = (self.equations, &step.y[..self.equations.n]);
        let Some(rounding) = &equations.model.rounding else { return false.into() };
        let atol = equations.atol();
        let allowed = |i: usize| atol[i] + equations.rtol * y[i].abs();
        // A large state that drains to zero, or a jump of the rate, may not let the clock meet the usual limit.
        let start = PORTS.start_again.first(equations.n);
        let loosest = equations.rtol.clamp(self.share, LAST_RESORT * self.share);
        let limit = |i: usize| is_shortest.select(loosest * start[i].abs().max(1.0), self.share);
        let is_missed = |i: usize| step.error[i].abs().gt(allowed(i)) & allowed(i).lt(limit(i));
        let has_risen = equations.b.var_bool(false);
        // The shortest step may take such a state further below zero than a root of it is guarded for, or
        // leave Newton's method swinging about zero.
        equations.b.when(is_shortest & (step.has_diverged | step.norm.is_nan()), || {
            self.raise_freely(|i| {
                let (size, drained) = (y[i].abs(), loosest * start[i].abs());
                let may_rise = size.lt(drained) & Condition::from(!equations.model.matters_as_a_trace[i]);
                may_rise.select(size.max(4.0 * atol[i]).min(drained), 0.0)
            });
            has_risen.set(any(equations.atol().iter().zip(&atol).map(|(new, old)| new.gt(old))));
        });
        equations.b.when(any(self.states.iter().map(|&i| is_missed(i))), || {
            let (terms, gradients) = (rounding.call(&equations.arguments(t, y)), equations.linearize(t, step.y).1);
            // In `f64` there is room to allow for far longer steps than the one that failed.
            let unit = (ROUNDING * equations.epsilon).max(NOISE_SHARE * self.share);
            self.raise_freely(|i| {
                // A stiff state forgets its errors before the step has ended.
                let damping = entry(&gradients[i], 1 + i).map_or(0.0.into(), Expr::abs);
                let memory = step.length / (equations.model.system.inertia(i) + step.length * damping);
                let noise = unit * terms[i] * memory;
                let wanted = is_shortest.select(2.0 * step.error[i].abs(), noise);
                (is_missed(i) & wanted.is_finite() & wanted.ge(step.error[i].abs())).select(wanted.min(limit(i)), 0.0)
            });
            has_risen.set(any(equations.atol().iter().zip(&atol).map(|(new, old)| new.gt(old))));
        });
        has_risen.get()
    }
}
