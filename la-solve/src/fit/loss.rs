//! What a fit minimises.

use la_core::program::Expr;
use la_core::program::build::Builder;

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
}

impl Loss {
    /// The threshold of a robust loss.
    pub(super) fn threshold(self) -> Option<f64> {
        match self {
            Self::Huber(c) | Self::SoftL1(c) | Self::Cauchy(c) => Some(c),
            Self::Squares | Self::Poisson => None,
        }
    }

    /// Weighs a residual. The squared weight is the loss's slope by `r²`.
    pub(super) fn weigh(self, b: &Builder, r: Expr) -> Weighed {
        let c = || b.uniform::<Expr>("loss threshold");
        let excess = || (r * c().recip()).powi(2);
        let (slope, cost) = match self {
            Self::Squares | Self::Poisson => (1.0.into(), r * r),
            Self::Huber(_) => {
                let inner = r.abs().min(c());
                (c() / r.abs().max(c()), inner * (2.0 * r.abs() - inner))
            }
            Self::SoftL1(_) => {
                let root = (excess() + 1.0).sqrt();
                (root.recip(), 2.0 * r * r / (root + 1.0))
            }
            Self::Cauchy(_) => ((excess() + 1.0).recip(), c() * c() * excess().ln_1p()),
        };
        Weighed { weight: slope.sqrt(), cost }
    }
}

/// Weighs a count by Fisher's information. A negative mean has no likelihood, and costs NaN.
pub(super) fn weigh_count(count: Expr, mean: Expr, least_mean: Expr) -> Weighed {
    let ratio = mean / count;
    let deviance = count.gt(0.0).select(count * (ratio - 1.0 - ratio.ln()), mean);
    Weighed { weight: mean.max(least_mean).sqrt().recip(), cost: mean.ge(0.0).select(2.0 * deviance, f64::NAN) }
}
