//! The damped step that stays inside a trust region.

use la_core::program::Expr;

use crate::fit::triangle::Triangle;
use crate::lane::{LocalArray, Unroller};

/// A step may be this much longer than the radius.
const SLACK: f64 = 1.1;
/// The search for the damping gains digits quadratically, and needs only one.
const MAX_SEARCHES: usize = 8;

/// The `δ` that minimises `‖z − R·δ‖` subject to `‖scale·δ‖ ≤ radius`, and that scaled length.
///
/// The damping is found as Moré does, by Newton's method on the reciprocal of the length, which
/// from zero approaches the answer monotonically.
pub(super) fn bounded_step(
    unroller: Unroller<'_>,
    triangle: &Triangle<'_>,
    scale: &LocalArray,
    radius: Expr,
) -> (LocalArray, Expr) {
    let b = unroller.b;
    let step = unroller.array(unroller.size);
    let measure = || unroller.sum(|j| (scale.get(j) * step.get(j)).powi(2)).sqrt();
    triangle.solve(&step);
    let length = b.var(measure());
    let too_long = || length.get().gt(SLACK * radius);
    b.when(too_long(), || {
        let (damping, damped) = (b.var(0.0), Triangle::new(unroller));
        unroller.fill(&damped.entries, |at| triangle.entries.get(at));
        b.repeat_while(MAX_SEARCHES, too_long, |_| {
            let per_length = length.get().recip();
            let slope = damped.solve_transposed(0, |j| scale.get(j) * (scale.get(j) * step.get(j) * per_length));
            damping.set(damping.get() + (length.get() / radius - 1.0) / unroller.sum(|j| slope.get(j).powi(2)));
            let root = damping.get().sqrt();
            unroller.fill(&damped.entries, |at| triangle.entries.get(at));
            damped.absorb_triangular(|row, column| row.eq(column).select(root * scale.get(row), 0.0));
            damped.solve(&step);
            length.set(measure());
        });
        let shortening = too_long().select(radius / length.get(), 1.0);
        unroller.fill(&step, |j| step.get(j) * shortening);
        length.set(length.get() * shortening);
    });
    (step, length.get())
}
