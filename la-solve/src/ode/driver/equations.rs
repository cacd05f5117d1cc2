//! The equations as a lane program sees them: one lane's parameters and tolerances, and the state
//! followed by one block of sensitivities for each parameter chosen.

use std::collections::BTreeMap;

use la_core::program::build::{Builder, rough_recip};
use la_core::program::{Condition, Expr, Function, Gradient};

use super::modes::Modes;
use super::tolerances::Tolerances;
use crate::lane::SmallLu;
use crate::lane::algebra::{axpy, entry, get_all, set_all, sum};
use crate::ode::model::{Model, with_derivatives};
use crate::ode::ports::PORTS;
use crate::ode::variant::OdeMethod;

/// Newton steps allowed for meeting the constraints.
const PROJECTION_ROUNDS: i32 = 30;
/// How far from a state the derivatives of a steep rate are taken, in units of the tolerance.
const NUDGE: f64 = 0.01;

pub(in crate::ode) struct Equations<'a> {
    pub b: &'a Builder,
    pub model: &'a Model<'a>,
    /// States in a block.
    pub n: usize,
    pub parameters: Vec<Expr>,
    pub rtol: Expr,
    /// The default absolute tolerance of a state of size 1.
    pub atol_share: Expr,
    pub tolerances: Tolerances,
    pub(super) modes: Modes,
    /// The scalar type's rounding unit, and a size just above its underflow.
    pub epsilon: Expr,
    pub tiny: Expr,
}

/// A state that meets the constraints, with its derivative by time.
pub(in crate::ode) struct ConsistentState {
    pub y: Vec<Expr>,
    pub slope: Vec<Expr>,
    pub is_consistent: Condition,
}

impl<'a> Equations<'a> {
    pub fn new(b: &'a Builder, model: &'a Model<'a>) -> Self {
        b.fuse_multiply_add();
        let is_fused = model.variant.method != OdeMethod::Bdf;
        Self {
            b,
            model,
            n: model.system.states,
            parameters: PORTS.parameters.first(model.system.parameters),
            rtol: PORTS.rtol.get(),
            atol_share: PORTS.atol_share.get(),
            tolerances: Tolerances::new(b, &model.variant.atol, model.system.states, is_fused),
            modes: Modes::new(b, model.tests.len(), is_fused),
            epsilon: PORTS.epsilon.get(),
            tiny: PORTS.tiny.get(),
        }
    }

    /// The arguments of a model's functions that come after the states.
    fn trailing_arguments(&self) -> Vec<Expr> {
        [self.parameters.as_slice(), &self.modes.get(), &self.tolerances.get(self.n), &[self.rtol]].concat()
    }

    pub fn arguments(&self, t: Expr, y: &[Expr]) -> Vec<Expr> {
        [&[t], y, &self.trailing_arguments()].concat()
    }

    /// Those of a reset that takes `remembered` values after the parameters.
    pub fn arguments_with(&self, t: Expr, y: &[Expr], remembered: &[Expr]) -> Vec<Expr> {
        let (mut arguments, place) = (self.arguments(t, y), 1 + y.len() + self.parameters.len());
        arguments.splice(place..place, remembered.iter().copied());
        arguments
    }

    /// Calls a function of the model, and gives its values and then their derivatives by each chosen parameter.
    /// The `delays` are those of the time.
    pub fn with_derivatives(&self, function: &Function, t: Expr, delays: &[Expr], y: &[Expr]) -> Vec<Expr> {
        with_derivatives(function, &self.model.variant.sensitivities, t, delays, y, &self.trailing_arguments())
    }

    /// The state `y` after a jump of its slope by `−change`, at a time that has these derivatives by the parameters.
    /// A jump that comes later leaves the old slope acting for longer in place of the new one.
    pub fn delayed(&self, y: &[Expr], change: &[Expr], delays: &[Expr]) -> Vec<Expr> {
        let (state, blocks) = y.split_at(self.n);
        let blocks = blocks.chunks(self.n).zip(delays).flat_map(|(block, &delay)| {
            // A slope may be infinite at a jump that does not move.
            block.iter().zip(change).map(move |(value, change)| delay.eq(0.0).select(value, value + delay * change))
        });
        state.iter().copied().chain(blocks).collect()
    }

    /// The rate of the states alone.
    pub fn state_rate(&self, t: Expr, y: &[Expr]) -> Vec<Expr> {
        self.model.state_rate.call(&self.arguments(t, &y[..self.n]))
    }

    /// The slope that a rate gives, before the constraints have their say.
    pub fn free_slope(&self, rate: &[Expr]) -> Vec<Expr> {
        match &self.model.system.mass {
            Some(mass) => rate.chunks(self.n).flat_map(|block| mass.inverse.times(block)).collect(),
            None => rate.to_vec(),
        }
    }

    /// A point a little to one side of `y` if the rate is steep, and else `y`.
    ///
    /// The slope of `sqrt(y)` at or very near zero says nothing of the rate a tolerance away, and
    /// would hold an implicit method's state still. Each state moves by a different amount, so that
    /// their differences move too.
    fn nudged(&self, y: &[Expr], atol: &[Expr]) -> Vec<Expr> {
        let mut point = y.to_vec();
        for i in (0..self.n).filter(|_| self.model.is_steep) {
            let tolerance = atol[i].min(self.atol_share) + self.rtol * y[i].abs();
            point[i] += tolerance * (NUDGE * (1.0 + i as f64 / self.n as f64));
        }
        point
    }

    /// A derivative of the rate, or zero if a steep rate has none.
    fn usable(&self, derivative: Expr) -> Expr {
        if self.model.is_steep { derivative.is_finite().select(derivative, 0.0) } else { derivative }
    }

    pub fn rate(&self, t: Expr, y: &[Expr]) -> Vec<Expr> {
        self.model.rate.call(&self.arguments(t, y))
    }

    /// The rate and its derivatives: column 0 by the time, and column `1 + j` by state `j`. Each
    /// block's derivative by its own sensitivities equals the first block's by the states.
    pub fn linearize(&self, t: Expr, y: &[Expr]) -> (Vec<Expr>, Vec<Gradient>) {
        let at = |y: &[Expr]| self.model.rate.linearize(&self.arguments(t, y), 0..1 + self.n);
        let (rate, mut gradients) = at(y);
        if self.model.is_steep {
            // An entry stays exact unless it is far steeper than it is nearby. So a zero stays zero.
            let (_, nearby) = at(&self.nudged(y, &self.atol()));
            let is_gentle = |exact: Expr, near: Expr| exact.abs().le(2.0 * near.abs()) | exact.eq(0.0);
            // A state that decays by its own rate keeps to its own scale, however far below its tolerance that is.
            let is_decaying = |j: usize| {
                let (Some(own), Some(near)) = (entry(&gradients[j], 1 + j), entry(&nearby[j], 1 + j)) else {
                    return false.into();
                };
                let share = rate[j] / (own * y[j]);
                is_gentle(own, near) & share.gt(0.0) & share.le(2.0)
            };
            let by_time = std::iter::once(false.into());
            let is_trusted: Vec<Condition> = by_time.chain((0..self.n).map(is_decaying)).collect();
            for ((column, exact), &(_, near)) in gradients.iter_mut().flatten().zip(nearby.iter().flatten()) {
                let stays = is_gentle(*exact, near) | (is_trusted[*column] & exact.is_finite());
                *exact = self.usable(stays.select(*exact, near));
            }
        }
        (rate, gradients)
    }

    /// The derivative of a function of the time and the states, along `(1, slope)`.
    pub fn along(&self, function: &Function, t: Expr, y: &[Expr], slope: &[Expr]) -> (Vec<Expr>, Vec<Expr>) {
        let direction = [&[1.0.into()], &slope[..self.n]].concat();
        let seed = |k| direction.get(k).map(|&value| (0, value)).into_iter().collect();
        let (values, gradients) = function.chain(&self.arguments(t, &y[..self.n]), seed);
        (values, gradients.iter().map(|gradient| entry(gradient, 0).unwrap_or(0.0.into())).collect())
    }

    /// `M·x`, block by block.
    pub fn mass_times(&self, x: &[Expr]) -> Vec<Expr> {
        match &self.model.system.mass {
            Some(mass) => x.chunks(self.n).flat_map(|block| mass.matrix.times(block)).collect(),
            None => x.to_vec(),
        }
    }

    /// The entries of `shift·M − J` that are not always zero, by row and column.
    pub fn iteration_matrix(&self, shift: Expr, derivatives: &[Gradient]) -> BTreeMap<(usize, usize), Expr> {
        let mut entries = BTreeMap::new();
        for (i, gradient) in derivatives[..self.n].iter().enumerate() {
            let by_state = gradient.iter().filter(|&&(column, _)| column > 0);
            entries.extend(by_state.map(|&(column, value)| ((i, column - 1), -value)));
            let identity = vec![(i, 1.0)];
            for &(j, mass) in self.model.system.mass.as_ref().map_or(&identity, |mass| &mass.matrix.0[i]) {
                *entries.entry((i, j)).or_insert((-0.0).into()) += shift * mass;
            }
        }
        entries
    }

    /// How far a fixed pivot may grow: so far that rounding changes the matrix by about `rtol`.
    pub fn most_growth(&self) -> Expr {
        (self.rtol / self.epsilon).clamp(1e3, 1e8)
    }

    /// The factor on each row of the iteration matrix, if the tolerances follow the lane's scale.
    ///
    /// They put the rows in units of the tolerance. Pivoting on a large state's row would bury a
    /// tiny state in that one's rounding error.
    pub fn row_weights(&self, y: &[Expr]) -> Option<Vec<Expr>> {
        let (atol, least) = (self.atol(), self.tiny.sqrt());
        // The common factor keeps the weighted entries far from both overflow and underflow.
        let weight = |i: usize| least.sqrt() / (atol[i] + self.rtol * y[i].abs()).max(least);
        self.model.variant.atol.is_scaled().then(|| (0..self.n).map(weight).collect())
    }

    /// The absolute tolerance of each component.
    pub fn atol(&self) -> Vec<Expr> {
        self.tolerances.get(self.n).repeat(self.model.blocks)
    }

    /// The largest size of `x`, in units of the tolerance at `y`.
    pub fn largest(&self, x: &[Expr], y: &[Expr], atol: &[Expr]) -> Expr {
        let sizes = x.iter().zip(y).zip(atol).map(|((x, y), atol)| x.abs() / (y.abs() * self.rtol + atol));
        sizes.reduce(Expr::max).unwrap_or(0.0.into())
    }

    /// The mean square of a step's error, in units of the tolerance at its two ends.
    pub fn error_norm(&self, error: &[Expr], from: &[Expr], to: &[Expr], atol: &[Expr]) -> Expr {
        let weighted = (0..error.len())
            .map(|i| error[i] * rough_recip((from[i].abs() + to[i].abs()) * (self.rtol * 0.5) + atol[i]));
        sum(weighted.map(|ratio| ratio * ratio)) * (1.0 / error.len() as f64)
    }

    /// Moves `y` onto the constraints, if there are any, and finds its slope.
    pub fn consistent_state(&self, t: Expr, y: &[Expr], atol: &[Expr]) -> ConsistentState {
        let Some(mass) = &self.model.system.mass else {
            return ConsistentState { y: y.to_vec(), slope: self.rate(t, y), is_consistent: true.into() };
        };
        let (b, n, count) = (self.b, self.n, mass.constraints.0.len());
        let slope_at = |y: &[Expr]| self.free_slope(&self.rate(t, y));
        if count == 0 {
            return ConsistentState { y: y.to_vec(), slope: slope_at(y), is_consistent: true.into() };
        }
        // The change along the freedoms that cancels `W·defect`, to first order.
        let correction = |y: &[Expr], defect: &[Expr]| -> Vec<Expr> {
            let seed = |k: usize| match k.checked_sub(1).and_then(|i| mass.freedoms.0.get(i)) {
                Some(row) => row.iter().map(|&(column, value)| (column, value.into())).collect(),
                None => Gradient::new(),
            };
            let (_, along_freedoms) =
                self.model.state_rate.chain(&self.arguments(t, &self.nudged(&y[..n], atol)), seed);
            let factors = SmallLu::factor(b, count, |i, j| {
                let terms = mass.constraints.0[i].iter();
                terms.filter_map(|&(row, weight)| Some(weight * self.usable(entry(&along_freedoms[row], j)?))).sum()
            });
            let solve = |block| mass.freedoms.times(&factors.solve(&mass.constraints.times(block)));
            defect.chunks(n).flat_map(solve).collect()
        };
        let (state, size) = (b.vars(y), b.var(f64::INFINITY));
        let current = || get_all(&state);
        b.repeat_while(
            PROJECTION_ROUNDS,
            || size.get().gt(0.1),
            |_| {
                let y = current();
                let change = correction(&y, &self.rate(t, &y));
                set_all(&state, &axpy(-1.0, &change, &y));
                size.set(self.largest(&change, &y, atol));
            },
        );
        let y = current();
        let mut slope = slope_at(&y);
        let (_, drift) = self.along(&self.model.state_rate, t, &y, &slope);
        let drift: Vec<_> = drift.into_iter().map(|drift| self.usable(drift)).collect();
        slope.iter_mut().zip(correction(&y, &drift)).for_each(|(slope, change)| *slope -= change);
        ConsistentState { y, slope, is_consistent: size.get().le(0.1) }
    }
}
