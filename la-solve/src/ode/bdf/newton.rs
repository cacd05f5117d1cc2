//! The corrector: Newton's method with factors that are kept for as long as they serve.

use la_core::Result;
use la_core::program::Condition;
use la_core::program::build::{Int, Program, Var};

use super::formulas;
use crate::lane::algebra::all_finite;
use crate::lane::{SavedState, SparseLu};
use crate::ode::driver::Equations;
use crate::ode::model::Model;
use crate::ode::ports::{PORTS, build_program};

const MAX_ITERATIONS: i32 = 4;
/// The error left in the corrector, in units of the tolerance, at which it stops.
const TOLERANCE: f64 = 0.1;

/// What a round showed.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    /// The lane has not tried a step yet.
    Start,
    Iterate,
    Accept,
    TooInaccurate,
    /// Newton's method failed with old factors.
    Stale,
    /// It failed with new ones.
    Diverged,
}

impl From<Verdict> for Int {
    fn from(verdict: Verdict) -> Self {
        (verdict as i32).into()
    }
}

/// The variables that all of a lane's programs share. They come first in its saved state.
pub(super) struct Corrector {
    /// The time at the step's end.
    pub time: Var,
    /// The factor of the rate in the formula.
    pub gain: Var,
    /// How fast the iterations shrink, as far as is known.
    pub contraction: Var,
    last_change: Var,
    /// The mean square error of the step, in units of the tolerance.
    pub error: Var,
    pub order: Var<Int>,
    pub iteration: Var<Int>,
    /// Steps tried since the matrix was factored.
    pub age: Var<Int>,
    pub verdict: Var<Int>,
}

impl Corrector {
    pub fn new(saved: &mut SavedState<'_>) -> Self {
        let [time, gain, contraction, last_change, error] = std::array::from_fn(|_| saved.real(0.0));
        let [order, iteration, age, verdict] = std::array::from_fn(|_| saved.int(0));
        Self { time, gain, contraction, last_change, error, order, iteration, age, verdict }
    }
}

/// Computes the residual and, in the lanes that refactor, the matrix `M − gain·J`. With fixed pivots it
/// goes on to factor that and to solve, and leaves the Newton step in place of the residual.
pub(super) fn linearize(model: &Model<'_>) -> Result<Program> {
    build_program(|b| {
        b.when(PORTS.running.input.get(0).ne(0), || {
            let (equations, corrector) =
                (Equations::new(b, model), Corrector::new(&mut SavedState::resumed(b, PORTS.saved)));
            let (n, size) = (equations.n, equations.n * model.blocks);
            let iterate = PORTS.iterate.first(2 * size);
            let (y, differences) = iterate.split_at(size);
            let (t, gain, refactors) = (corrector.time.get(), corrector.gain.get(), PORTS.refactor.input.get(0).ne(0));
            let matrix = || equations.iteration_matrix(gain.recip(), &equations.linearize(t, y).1);
            let residual = || {
                let terms = equations.rate(t, y).into_iter().zip(equations.mass_times(differences));
                terms.map(|(rate, inertia)| gain * rate - inertia).collect::<Vec<_>>()
            };
            let Some(elimination) = model.elimination else {
                // The rows keep the weights that they were factored with.
                b.when(refactors, || {
                    let weights = equations.row_weights(y);
                    weights.iter().for_each(|weights| PORTS.row_weights.set_from(0, weights));
                    for ((i, j), entry) in matrix() {
                        PORTS.matrix.set(i + j * n, weights.as_ref().map_or(gain, |weights| gain * weights[i]) * entry);
                    }
                });
                for (i, residual) in residual().into_iter().enumerate() {
                    let weight = if model.variant.atol.is_scaled() { PORTS.row_weights.get(i % n) } else { 1.0.into() };
                    PORTS.residual.set(i, residual * weight);
                }
                return;
            };
            b.when(refactors, || {
                let matrix = matrix().into_iter().map(|(position, entry)| (position, gain * entry)).collect();
                let (lu, is_sound) = SparseLu::factor(elimination, &matrix, equations.most_growth());
                let mut entries = lu.entries();
                entries[0] = (is_sound & all_finite(&lu.reciprocals())).select(entries[0], f64::NAN);
                PORTS.matrix.set_from(0, &entries);
            });
            let lu = SparseLu::from_entries(elimination, PORTS.matrix.first(elimination.entries()));
            PORTS.residual.set_from(0, &residual().chunks(n).flat_map(|block| lu.solve(block)).collect::<Vec<_>>());
        });
    })
}

/// Whether the lane's fixed pivots were poor. Their first entry is then NaN, which makes Newton's method fail.
pub(super) fn has_poor_pivots() -> Condition {
    PORTS.matrix.get(0).is_nan()
}

/// Decides from the two norms what an iteration has achieved.
pub(super) fn judge() -> Result<Program> {
    build_program(|b| {
        let accepted = b.var_int(-1);
        b.when(PORTS.running.input.get(0).ne(0), || {
            let mut saved = SavedState::resumed(b, PORTS.saved);
            let (this, norms) = (Corrector::new(&mut saved), PORTS.norms.first(2));
            let (change, iteration) = (norms[0].sqrt(), this.iteration.get());
            let shrinkage = iteration.gt(0).select(change / this.last_change.get(), 0.0);
            let contraction =
                iteration.gt(0).select(shrinkage.max(0.3 * this.contraction.get()), this.contraction.get());
            let converged = (change * contraction.min(1.0)).le(TOLERANCE);
            let hopeful = change.is_finite() & shrinkage.lt(2.0) & iteration.lt(MAX_ITERATIONS - 1);
            let error = norms[1] * formulas::error_factor(this.order.get());
            let verdict = Int::select(
                converged,
                Int::select(error.le(1.0), Verdict::Accept, Verdict::TooInaccurate),
                Int::select(
                    hopeful,
                    Verdict::Iterate,
                    Int::select(this.age.get().gt(0), Verdict::Stale, Verdict::Diverged),
                ),
            );
            accepted.set(Int::select(verdict.eq(Verdict::Accept), this.order.get(), -1));
            this.verdict.set(verdict);
            this.contraction.set(contraction);
            this.last_change.set(change);
            this.error.set(error);
            this.iteration.set(iteration + 1);
            saved.store(PORTS.saved);
        });
        PORTS.accepted.set(0, accepted.get());
    })
}
