//! Storing the results of a lane that has stopped.

use la_core::Status;
use la_core::program::build::Int;
use la_core::program::{Condition, Expr};

use super::controller::Controller;
use super::criteria::{Bounds, Criteria, held};
use super::ports::PORTS;
use super::triangle::Triangle;
use crate::lane::{LocalArray, Unroller};

/// What a fit knows at its last accepted point.
pub(super) struct Summary<'a, 'b> {
    pub controller: Controller,
    pub attempts: Int,
    pub parameters: &'a LocalArray,
    pub cost: Expr,
    /// Observations less unknowns.
    pub freedom: Expr,
    /// What takes the place of `cost / freedom` if the loss is robust.
    pub robust_scatter: Option<Expr>,
    /// The factor of the parameters' normal matrix, without the held ones.
    pub triangle: &'a Triangle<'b>,
    /// A value of [`held`] for each parameter.
    pub held: &'a LocalArray,
    pub has_covariance: Condition,
}

impl Summary<'_, '_> {
    /// Fills the arrays that [`Fits::bind`](super::Fits::bind) binds.
    pub fn store(&self, unroller: Unroller<'_>, criteria: &Criteria, bounds: Bounds) {
        let (b, p) = (unroller.b, unroller.size);
        let success = self.controller.status().eq(Status::Success);
        let (parameters, last) = (PORTS.parameters, PORTS.last_parameters);
        unroller.each(0, p, |j| {
            parameters.set(j, success.select(self.parameters.get(j), f64::NAN));
            last.set(j, self.parameters.get(j));
        });
        PORTS.rss.set(0, success.select(self.cost, f64::NAN));

        let scatter = self.freedom.gt(0.0).select(self.robust_scatter.unwrap_or(self.cost / self.freedom), f64::NAN);
        let variance = criteria.absolute_sigma.select(PORTS.normal_scatter.get(), scatter);
        let variance = (success & self.has_covariance).select(variance, f64::NAN);
        // A fixed parameter is known exactly. One that ran into a bound has no normal distribution.
        let factor = unroller.vector(|j| {
            let on_bound = bounds.is_fixed(j).select(0.0, f64::NAN);
            self.held.get(j).eq(held::FREE).select(1.0, on_bound)
        });
        let (covariance, errors) = (PORTS.covariance, PORTS.standard_errors);
        self.triangle.inverse_normal_matrix(|i, j, entry| {
            let scaled = entry * variance * factor.get(i) * factor.get(j);
            covariance.set(i * p + j, scaled);
            // An error can be in range where its square is not.
            let error = || entry.sqrt() * variance.sqrt() * factor.get(i);
            b.branch(i.eq(j), || errors.set(i, error()), || covariance.set(j * p + i, scaled));
        });

        PORTS.iterations.set(0, self.controller.iterations.get().max(0));
        PORTS.attempts.set(0, self.attempts);
        PORTS.status.output.set(0, b.checked_status(self.controller.status()));
    }
}
