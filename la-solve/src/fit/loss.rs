//! What a fit minimises.

use la_core::program::Expr;

use super::influence::Influence;

/// What a fit minimises: a sum over the observations.
///
/// `r` is an observation's residual divided by its sigma, and `c` is the size of `r` from which an
/// observation starts to count as an outlier.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Loss {
    /// `r²`: least squares.
    #[default]
    Squares,
    /// `r²` up to `c`, and `2c·|r| − c²` beyond.
    Huber(f64),
    /// `2c²·(sqrt(1 + (r/c)²) − 1)`, a smooth form of Huber's loss.
    SoftL1(f64),
    /// `c²·ln(1 + (r/c)²)`, which all but ignores far outliers but may have several minima.
    Cauchy(f64),
    /// The deviance `2·(μ − y + y·ln(y/μ))` of counts `y` with mean `μ`: maximum likelihood.
    Poisson,
}

/// One observation's part in a reweighted least-squares step.
pub(super) struct Weighed {
    /// Multiplies the residual and its derivatives.
    pub weight: Expr,
    pub cost: Expr,
    /// The slope of the loss by `r²`, which is the square of `weight`.
    pub slope: Expr,
    /// Half the second derivative of the loss by `r`.
    pub curvature: Expr,
}

impl Weighed {
    /// The part of the residual `r` in the covariance of a robust fit.
    pub fn influence(&self, r: Expr) -> Influence {
        let Self { slope, curvature, .. } = *self;
        Influence { weight: slope, score_squared: (slope * r).powi(2), curvature, curvature_squared: curvature.powi(2) }
    }
}

impl Loss {
    /// The threshold of a robust loss.
    pub(super) fn threshold(self) -> Option<f64> {
        match self {
            Self::Huber(c) | Self::SoftL1(c) | Self::Cauchy(c) => Some(c),
            Self::Squares | Self::Poisson => None,
        }
    }

    pub(super) fn is_robust(self) -> bool {
        self.threshold().is_some()
    }

    /// Weighs the residual `r` by this kind of loss with the threshold `c`.
    pub(super) fn weigh(self, c: Expr, r: Expr) -> Weighed {
        let excess = (r * c.recip()).powi(2);
        let weighed = |slope: Expr, cost, curvature| Weighed { weight: slope.sqrt(), cost, slope, curvature };
        match self {
            Self::Squares | Self::Poisson => weighed(1.0.into(), r * r, 1.0.into()),
            Self::Huber(_) => {
                let inner = r.abs().min(c);
                weighed(c / r.abs().max(c), inner * (2.0 * r.abs() - inner), r.abs().le(c).select(1.0, 0.0))
            }
            Self::SoftL1(_) => {
                let root = (excess + 1.0).sqrt();
                weighed(root.recip(), 2.0 * r * r / (root + 1.0), root.recip().powi(3))
            }
            Self::Cauchy(_) => {
                let slope = (excess + 1.0).recip();
                weighed(slope, c * c * excess.ln_1p(), slope * (2.0 * slope - 1.0))
            }
        }
    }
}

/// Weighs a count by Fisher's information. A negative mean has no likelihood, and costs NaN.
pub(super) fn weigh_count(count: Expr, mean: Expr, least_mean: Expr) -> Weighed {
    let ratio = mean / count;
    let deviance = count.gt(0.0).select(count * (ratio - 1.0 - ratio.ln()), mean);
    let (weight, cost) = (mean.max(least_mean).sqrt().recip(), mean.ge(0.0).select(2.0 * deviance, f64::NAN));
    Weighed { weight, cost, slope: weight.powi(2), curvature: weight.powi(2) }
}
