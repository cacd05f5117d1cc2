//! The equations as a lane program sees them: one lane's parameters and tolerances, and the state
//! followed by one block of sensitivities for each parameter.

use std::collections::BTreeMap;

use la_core::program::build::{Array, Builder, Gradient, SmallLu, rough_recip};
use la_core::program::{Condition, Expr, Function};

use super::plan::Model;

/// Newton steps allowed for meeting the constraints.
const PROJECTION_ROUNDS: i32 = 30;

pub(super) struct Equations<'a> {
    pub b: &'a Builder,
    pub model: &'a Model<'a>,
    /// States in a block.
    pub n: usize,
    pub parameters: Vec<Expr>,
    pub rtol: Expr,
    /// The absolute tolerances, if they differ or the method is BDF.
    pub tolerances: Array,
    /// The scalar type's rounding unit, and a size just above its underflow.
    pub epsilon: Expr,
    pub tiny: Expr,
}

/// A state that meets the constraints, with its derivative by time.
pub(super) struct Origin {
    pub y: Vec<Expr>,
    pub slope: Vec<Expr>,
    pub consistent: Condition,
}

pub(super) fn entry(gradient: &Gradient, column: usize) -> Option<Expr> {
    gradient.binary_search_by_key(&column, |entry| entry.0).ok().map(|at| gradient[at].1)
}

pub(super) fn all_finite(values: &[Expr]) -> Condition {
    values.iter().map(|value| value * 0.0).sum::<Expr>().eq(0.0)
}

/// `Σ weight·vector`, component by component.
pub(super) fn combination(weights: &[impl Into<Expr> + Copy], vectors: &[Vec<Expr>]) -> Vec<Expr> {
    let component = |i: usize| weights.iter().zip(vectors).map(|(&w, v)| w.into() * v[i]).sum();
    (0..vectors[0].len()).map(component).collect()
}

/// `y + scale·x`.
pub(super) fn moved(y: &[Expr], scale: impl Into<Expr> + Copy, x: &[Expr]) -> Vec<Expr> {
    y.iter().zip(x).map(|(y, x)| y + x * scale).collect()
}

impl<'a> Equations<'a> {
    pub fn new(b: &'a Builder, model: &'a Model<'a>) -> Self {
        b.fuse_multiply_add();
        Self {
            b,
            model,
            n: model.ode.states,
            parameters: b.input("parameters").first(model.ode.parameters),
            rtol: b.uniform("rtol"),
            tolerances: b.input("atol"),
            epsilon: b.uniform("epsilon"),
            tiny: b.uniform("tiny"),
        }
    }

    pub fn arguments(&self, t: Expr, y: &[Expr]) -> Vec<Expr> {
        [&[t], y, &self.parameters].concat()
    }

    pub fn rate(&self, t: Expr, y: &[Expr]) -> Vec<Expr> {
        self.model.rate.call(&self.arguments(t, y))
    }

    /// The rate and its derivatives: column 0 by the time, and column `1 + j` by state `j`. Each
    /// block's derivative by its own sensitivities equals the first block's by the states.
    pub fn linearize(&self, t: Expr, y: &[Expr]) -> (Vec<Expr>, Vec<Gradient>) {
        self.model.rate.linearize(&self.arguments(t, y), 0..1 + self.n)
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
        match &self.model.ode.mass {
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
            for &(j, mass) in self.model.ode.mass.as_ref().map_or(&identity, |mass| &mass.matrix.0[i]) {
                *entries.entry((i, j)).or_insert((-0.0).into()) += shift * mass;
            }
        }
        entries
    }

    /// The absolute tolerance of each component.
    pub fn atol(&self) -> Vec<Expr> {
        let per_state = match self.model.variant.atol_per_state {
            true => self.tolerances.first(self.n),
            false => vec![self.b.uniform("atol"); self.n],
        };
        per_state.repeat(self.model.blocks)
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
        weighted.map(|ratio| ratio * ratio).sum::<Expr>() * (1.0 / error.len() as f64)
    }

    /// Moves `y` onto the constraints, if there are any, and finds its slope.
    pub fn origin(&self, t: Expr, y: &[Expr], atol: &[Expr]) -> Origin {
        let Some(mass) = &self.model.ode.mass else {
            return Origin { y: y.to_vec(), slope: self.rate(t, y), consistent: true.into() };
        };
        let (b, n, count) = (self.b, self.n, mass.constraints.0.len());
        let slope_at = |y: &[Expr]| -> Vec<Expr> {
            self.rate(t, y).chunks(n).flat_map(|block| mass.inverse.times(block)).collect()
        };
        if count == 0 {
            return Origin { y: y.to_vec(), slope: slope_at(y), consistent: true.into() };
        }
        // The change along the freedoms that cancels `W·defect`, to first order.
        let correction = |y: &[Expr], defect: &[Expr]| -> Vec<Expr> {
            let seed = |k: usize| match k.checked_sub(1).and_then(|i| mass.freedoms.0.get(i)) {
                Some(row) => row.iter().map(|&(column, value)| (column, value.into())).collect(),
                None => Gradient::new(),
            };
            let (_, along_freedoms) = self.model.ode.rate.chain(&self.arguments(t, &y[..n]), seed);
            let factors = SmallLu::factor(b, count, |i, j| {
                let terms = mass.constraints.0[i].iter();
                terms.filter_map(|&(row, weight)| Some(weight * entry(&along_freedoms[row], j)?)).sum()
            });
            let solve = |block| mass.freedoms.times(&factors.solve(b, &mass.constraints.times(block)));
            defect.chunks(n).flat_map(solve).collect()
        };
        let (state, size) = (b.vars(y), b.var(f64::INFINITY));
        let current = || state.iter().map(|var| var.get()).collect::<Vec<_>>();
        b.repeat_while(
            PROJECTION_ROUNDS,
            || size.get().gt(0.1),
            |_| {
                let y = current();
                let change = correction(&y, &self.rate(t, &y));
                state.iter().zip(moved(&y, -1.0, &change)).for_each(|(var, value)| var.set(value));
                size.set(self.largest(&change, &y, atol));
            },
        );
        let y = current();
        let mut slope = slope_at(&y);
        let (_, drift) = self.along(&self.model.ode.rate, t, &y, &slope);
        slope.iter_mut().zip(correction(&y, &drift)).for_each(|(slope, change)| *slope -= change);
        Origin { y, slope, consistent: size.get().le(0.1) }
    }
}
