//! Each lane's results, with errors that allow for the sharing.

use la_core::program::Function;
use la_core::{Context, Result, Scalar, Status};

use super::{Joint, Settled};
use crate::fit::Fits;
use crate::fit::fits::HostFits;
use crate::fit::influence::Influence;

/// `normal_scatter` is what the covariance of the `outer` fit has been scaled by.
pub(super) fn join<T: Scalar, C: Context>(
    joint: &Joint<'_, '_, '_, T, C>,
    settled: Settled<T, C>,
    outer: &Fits<T, C>,
    normal_scatter: f64,
) -> Result<Fits<T, C>> {
    let (problem, order, layout) = (joint.problem, &joint.elimination.order, joint.elimination.layout);
    let (p, d, k, parts) = (problem.p, layout.own, layout.shared, &settled.parts);
    let (mut fits, outer) = (HostFits::read(&settled.fits)?, HostFits::read(outer)?);
    let (variance, bounds) = (variance(joint, &settled)?, problem.options.bounds(p)?);
    // A parameter on a bound counts as held there.
    let held_as_zero = |entry: &T| if entry.is_nan() { 0.0 } else { entry.widen() / normal_scatter };
    let shared_inverse: Vec<f64> = outer.covariance.iter().map(held_as_zero).collect();
    // These may have converged at the final point, but had no say in it.
    for lane in (0..problem.lanes())
        .filter(|&lane| joint.takes_part[lane] == 0 && fits.status[lane] == Status::Success.code())
        .collect::<Vec<_>>()
    {
        let earlier = joint.left_out.binary_search_by_key(&lane, |&(lane, _)| lane).map(|at| joint.left_out[at].1);
        fits.status[lane] = earlier.unwrap_or(Status::NotFinite).code();
        fits.blank(lane);
    }
    for lane in joint.taking_part() {
        fits.iterations[lane] = outer.iterations[0];
        if outer.status[0] != Status::Success.code() {
            fits.status[lane] = outer.status[0];
        }
        if fits.status[lane] != Status::Success.code() {
            fits.blank(lane);
            continue;
        }
        // How each parameter moves with the shared ones.
        let slope = |place: usize, c: usize| {
            if place < d { -parts.following(lane, place, c) } else { f64::from(place - d == c) }
        };
        let factor = |place: usize| match place.checked_sub(d) {
            _ if bounds[order[place]][0] == bounds[order[place]][1] => 0.0,
            Some(c) if outer.standard_errors[c].is_nan() => f64::NAN,
            None if parts.inverse(lane, place, place) == 0.0 => f64::NAN,
            _ => 1.0,
        };
        for (a, b) in (0..p).flat_map(|a| (0..p).map(move |b| (a, b))) {
            let pairs = (0..k).flat_map(|c| (0..k).map(move |e| (c, e)));
            let shared: f64 = pairs.map(|(c, e)| slope(a, c) * shared_inverse[c * k + e] * slope(b, e)).sum();
            let own = if a < d && b < d { parts.inverse(lane, a, b) } else { 0.0 };
            let entry = (own + shared) * variance * factor(a) * factor(b);
            fits.covariance[(lane * p + order[a]) * p + order[b]] = T::of(entry);
            if a == b {
                fits.standard_errors[lane * p + order[a]] = T::of(entry.sqrt());
            }
        }
    }
    fits.upload(problem.context())
}

/// What the inverse of the joint normal matrix is scaled by.
fn variance<T: Scalar, C: Context>(joint: &Joint<'_, '_, '_, T, C>, settled: &Settled<T, C>) -> Result<f64> {
    let (problem, parts) = (joint.problem, &settled.parts);
    if problem.options.has_absolute_sigma() {
        return Ok(problem.normal_scatter);
    }
    let (own, shared) = joint.elimination.order.split_at(joint.elimination.layout.own);
    let unknowns = |parameters: &[usize]| parameters.iter().filter(|&&j| problem.fixed[j].is_none()).count() as f64;
    let total = |term: &dyn Fn(usize) -> f64| joint.taking_part().map(term).sum::<f64>();
    let rows = total(&|lane| problem.layout.rows(lane).len() as f64);
    let freedom = rows - unknowns(own) * total(&|_| 1.0) - unknowns(shared);
    if freedom <= 0.0 {
        return Ok(f64::NAN);
    }
    if !problem.options.loss.is_robust() {
        return Ok(total(&|lane| parts.cost(lane)) / freedom);
    }
    let sums = Influence::from_fn(|at| total(&|lane| parts.influence(lane).into_array()[at]));
    let scatter =
        Function::trace(Influence::LEN, |x| [Influence::from_fn(|at| x[at]).scatter(rows.into(), freedom.into())])?;
    Ok(scatter.evaluate(&sums.into_array())?[0])
}
