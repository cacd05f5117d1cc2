//! What the covariance of a robust fit is scaled by.
//!
//! A fit ends with `(JᵀWJ)⁻¹`, for the weights `w` of its last pass. With the score `ψ = w·r`, Huber's
//! covariance is `K²·Σψ²/(n − p)/mean(ψ′)²·(JᵀJ)⁻¹`, where `K` corrects for few rows. The mean weight
//! turns the one inverse into the other.

use la_core::Result;
use la_core::program::{Expr, Function};

use super::Loss;

/// Sums over the observations, or one observation's terms of them.
#[derive(Clone, Copy)]
pub(super) struct Influence<E = Expr> {
    /// `w`.
    pub weight: E,
    /// `ψ²`.
    pub score_squared: E,
    /// `ψ′`.
    pub curvature: E,
    pub curvature_squared: E,
}

impl<E> Influence<E> {
    /// Makes each sum from its position in [`into_array`](Self::into_array).
    pub fn from_fn(sum: impl FnMut(usize) -> E) -> Self {
        let [weight, score_squared, curvature, curvature_squared] = std::array::from_fn(sum);
        Self { weight, score_squared, curvature, curvature_squared }
    }

    pub fn into_array(self) -> [E; 4] {
        [self.weight, self.score_squared, self.curvature, self.curvature_squared]
    }

    pub fn map<F>(self, convert: impl Fn(E) -> F) -> Influence<F>
    where
        E: Copy,
    {
        Influence::from_fn(|at| convert(self.into_array()[at]))
    }
}

impl Influence {
    pub const LEN: usize = 4;

    /// What takes the place of `rss / (n − p)`. It is NaN if the loss does not curve upwards on average.
    pub fn scatter(&self, observations: Expr, freedom: Expr) -> Expr {
        let curvature = self.curvature / observations;
        let relative_variance = self.curvature_squared / observations / curvature.powi(2) - 1.0;
        let correction = 1.0 + (observations - freedom) / observations * relative_variance;
        let scatter = (correction / curvature).powi(2) * (self.score_squared / freedom) * (self.weight / observations);
        curvature.gt(0.0).select(scatter, f64::NAN)
    }
}

/// What [`Influence::scatter`] tends to for standard normal residuals, as absolute sigmas promise.
pub(super) fn normal_scatter(loss: Loss) -> Result<f64> {
    const POINTS: u32 = 800;
    const SPACING: f64 = 0.01;
    let Some(threshold) = loss.threshold() else { return Ok(1.0) };
    let weight = Function::trace(1, |r| [loss.weigh(threshold.into(), r[0]).slope])?;
    let (mut weights, mut scores_squared, mut curvatures) = (0.0, 0.0, 0.0);
    for r in (0..POINTS).map(|point| (f64::from(point) + 0.5) * SPACING) {
        let (density, w) = ((-0.5 * r * r).exp(), weight.evaluate(&[r])?[0]);
        weights += density * w;
        scores_squared += density * (w * r).powi(2);
        // For a normal residual, ψ′ has the mean of r·ψ, which has no jump to integrate over.
        curvatures += density * w * r * r;
    }
    Ok(weights * scores_squared / curvatures.powi(2))
}
