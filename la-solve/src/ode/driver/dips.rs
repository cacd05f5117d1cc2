//! States that dip below zero by no more than their tolerance.
//!
//! Such a dip is an error of the method, but kinetics that are stable above zero can run away below it.

use la_core::program::build::{Var, rough_recip};
use la_core::program::{Condition, Expr};

use super::equations::Equations;
use crate::lane::SavedState;
use crate::lane::algebra::any;

/// How many tolerances below zero a step may leave a state that is then put back.
const DEPTH_AFTER_A_STEP: f64 = 10.0;
/// A state that has dipped is put back above zero by this share of its depth. Zero itself would
/// be the end of a population.
const REBOUND: f64 = 0.1;
/// Putting a state back makes something from nothing. Once that adds up to this many tolerances, the depth that
/// is allowed falls with its fourth power, so that 100,000 steps make no more than about 300.
const MOST_LIFTED_FREELY: f64 = 25.0;

/// The end of a step, with the states that dipped in it put back.
pub(in crate::ode) struct Lifted {
    pub y: Vec<Expr>,
    /// Which states were changed.
    pub changed: Vec<Condition>,
}

/// Where a step ends.
pub(super) struct Arrival<'a> {
    pub t: Expr,
    /// 1 or −1, as the time rises or falls.
    pub direction: Expr,
    pub y: &'a [Expr],
}

/// How far below zero the states that cross it are taken.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    /// No further than the error of a step explains.
    Shallow,
    Deep,
}

/// The states that have just crossed zero, though their rates there point the other way.
struct FalseCrossing<'a> {
    has_crossed: Vec<Condition>,
    /// The state that the step started from.
    from: &'a [Expr],
    /// How far below zero each state is, in its tolerances.
    depth: &'a dyn Fn(usize) -> Expr,
}

pub(super) struct Dips<'a> {
    equations: &'a Equations<'a>,
    /// The sum of the depths that states were put back from. Only a rate that saturates can make it grow and grow.
    lifted: Option<Var>,
}

impl<'a> Dips<'a> {
    pub fn new(equations: &'a Equations<'a>, saved: &mut SavedState<'_>) -> Self {
        let model = equations.model;
        Self { equations, lifted: (model.may_saturate && model.may_dip.contains(&true)).then(|| saved.real(0.0)) }
    }

    /// The tolerances below zero that a step's error explains.
    fn deepest(&self, values: usize) -> Expr {
        // The error test is on a root mean square, so one state may have √n times its tolerance.
        let deepest = Expr::from(DEPTH_AFTER_A_STEP.max(2.0 * (values as f64).sqrt()));
        self.lifted.map_or(deepest, |lifted| deepest / (1.0 + (lifted.get() * MOST_LIFTED_FREELY.recip()).powi(4)))
    }

    /// Calls `react` in the lanes where a state may have crossed falsely to this depth. `departure` gives the
    /// state that the step started from.
    fn on_false_crossing(
        &self,
        arrival: &Arrival<'_>,
        departure: impl FnOnce() -> Vec<Expr>,
        depth: Depth,
        react: impl FnOnce(FalseCrossing<'_>),
    ) {
        let (equations, y) = (self.equations, arrival.y);
        let (b, n, watched) = (equations.b, equations.n, &equations.model.may_dip);
        b.when(any((0..n).filter(|&i| watched[i]).map(|i| y[i].lt(0.0))), || {
            let (from, atol, deepest) = (departure(), equations.atol(), self.deepest(y.len()));
            let tolerance = |i: usize| atol[i] + equations.rtol * from[i];
            let has_crossed = |i: usize| {
                // BDF rebuilds the last state from differences, so a zero may come back slightly negative.
                let is_new = from[i].gt(1e-3 * y[i]);
                let is_shallow = y[i].gt(-deepest * tolerance(i));
                let has_depth = if depth == Depth::Shallow { is_shallow } else { !is_shallow };
                Condition::from(watched[i]) & y[i].lt(0.0) & is_new & has_depth
            };
            let crossed: Vec<_> = (0..n).map(has_crossed).collect();
            b.when(any(crossed.iter().copied()), || {
                let at_zero: Vec<_> = crossed.iter().zip(y).map(|(crossed, y)| crossed.select(0.0, y)).collect();
                let slope = equations.free_slope(&equations.state_rate(arrival.t, &at_zero));
                let has_crossed = (0..n).map(|i| crossed[i] & (arrival.direction * slope[i]).ge(0.0)).collect();
                react(FalseCrossing { has_crossed, from: &from, depth: &|i| -y[i] * rough_recip(tolerance(i)) });
            });
        });
    }

    /// Calls `replace` in the lanes where a state has dipped.
    pub fn lift(&self, arrival: &Arrival<'_>, departure: impl FnOnce() -> Vec<Expr>, replace: impl FnOnce(&Lifted)) {
        let (n, model) = (self.equations.n, self.equations.model);
        self.on_false_crossing(arrival, departure, Depth::Shallow, |FalseCrossing { has_crossed, from, depth }| {
            let mut y = arrival.y.to_vec();
            for i in 0..n {
                // A decay ends nearer to zero than it began. A saturated rate does not, and would take the state
                // below zero again from anywhere but zero itself.
                let may_rest = Condition::from(model.may_saturate && !model.matters_as_a_trace[i]);
                let rebound = (may_rest & from[i].lt(-y[i])).select(0.0, REBOUND * (-y[i]).min(from[i].max(0.0)));
                y[i] = has_crossed[i].select(rebound, y[i]);
            }
            if let Some(lifted) = self.lifted {
                let depths = (0..n).map(|i| has_crossed[i].select(depth(i), 0.0));
                lifted.set(lifted.get() + depths.fold(0.0.into(), Expr::max));
            }
            replace(&Lifted { y, changed: has_crossed });
        });
    }

    /// Whether a step has leapt across zero, where the equations would have stopped it.
    ///
    /// The rate `−s/(K + s)` is the same on both sides of a narrow gap that holds both zero and its pole, so
    /// the error test sees nothing. Nor does it when a constraint such as `h − K/h = b` changes to its negative root.
    pub fn has_leapt(&self, arrival: &Arrival<'_>, departure: impl Fn() -> Vec<Expr>) -> Condition {
        let (equations, y) = (self.equations, arrival.y);
        let (b, model) = (equations.b, equations.model);
        if !model.may_saturate {
            return false.into();
        }
        let leapt = b.var_bool(false);
        self.on_false_crossing(arrival, &departure, Depth::Deep, |crossing| leapt.set(any(crossing.has_crossed)));

        let (from, may_change_root) = (departure(), |i: usize| model.has_poles && model.system.is_algebraic(i));
        let has_crossed = |i: usize| Condition::from(may_change_root(i)) & (from[i].sign() * y[i]).lt(0.0);
        b.when(any((0..equations.n).map(has_crossed)), || {
            let at_zero: Vec<_> = (0..equations.n).map(|i| has_crossed(i).select(0.0, y[i])).collect();
            let is_infinite = |rate: Expr| rate.abs().eq(f64::INFINITY);
            leapt.set(leapt.get() | any(equations.state_rate(arrival.t, &at_zero).into_iter().map(is_infinite)));
        });
        leapt.get()
    }
}
