//! Storing the results of a lane that has stopped.

use la_core::Status;
use la_core::program::build::Int;
use la_core::program::{Condition, Expr};

use super::cells::{Cells, Space};
use super::criteria::{Bounds, Criteria, code, held};
use super::triangle::Triangle;

/// What a fit knows at its last accepted point.
pub(super) struct Summary<'a, 'b> {
    pub status: Expr,
    pub iterations: Expr,
    pub parameters: &'a Cells,
    pub cost: Expr,
    /// Observations less unknowns.
    pub freedom: Expr,
    /// What takes the place of `cost / freedom` if the loss is robust.
    pub robust_scatter: Option<Expr>,
    /// The factor of the parameters' normal matrix, without the held ones.
    pub triangle: &'a Triangle<'b>,
    /// A value of [`held`] for each parameter.
    pub held: &'a Cells,
    pub has_covariance: Condition,
}

impl Summary<'_, '_> {
    /// Declares and fills the arrays that [`Fits::bind`](super::Fits::bind) binds.
    pub fn store(&self, space: Space<'_>, criteria: &Criteria, bounds: Bounds<'_>) {
        let (b, p) = (space.b, space.p);
        let success = self.status.eq(code(Status::Success));
        let (parameters, last) = (b.output("parameters"), b.output("last parameters"));
        space.each(0, p, |j| {
            parameters.set(j, success.select(self.parameters.get(j), f64::NAN));
            last.set(j, self.parameters.get(j));
        });
        b.output("rss").set(0, success.select(self.cost, f64::NAN));

        let scatter = self.freedom.gt(0.0).select(self.robust_scatter.unwrap_or(self.cost / self.freedom), f64::NAN);
        let variance = criteria.absolute_sigma.select(b.uniform::<Expr>("normal scatter"), scatter);
        let variance = (success & self.has_covariance).select(variance, f64::NAN);
        // A fixed parameter is known exactly. One that ran into a bound has no normal distribution.
        let factor = space.vector(|j| {
            let on_bound = bounds.is_fixed(j).select(0.0, f64::NAN);
            self.held.get(j).eq(held::FREE).select(1.0, on_bound)
        });
        let (covariance, errors) = (b.output("covariance"), b.output("standard errors"));
        self.triangle.inverse_normal_matrix(|i, j, entry| {
            let entry = entry * variance * factor.get(i) * factor.get(j);
            covariance.set(i * p + j, entry);
            b.branch(i.eq(j), || errors.set(i, entry.sqrt()), || covariance.set(j * p + i, entry));
        });

        b.output_u32("iterations").set(0, Int::truncating(self.iterations.max(0.0)));
        b.output_u32("status").set(0, b.checked_status(Int::truncating(self.status)));
    }
}
