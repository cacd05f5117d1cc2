//! Fits in which each observation has unknowns of its own.

mod lanes;
mod rows;
mod solver;
mod state;

use la_core::backend::check;
use la_core::program::Expr;
use la_core::{Context, Error, Result, Scalar, VectorView};

use super::problem::{ModelSizes, Problem};
use super::{FitData, FitOptions, Fits, MAX_COLUMNS, OPERATION};
pub(super) use solver::{Latent, LatentSizes};

/// Residuals that depend on shared parameters and on latent values of each observation, to be
/// minimised in every lane by damped Gauss-Newton steps on the [arrow solver](crate::arrow).
///
/// For errors in a curve's predictors, [`FitData::predictor_with_sigma`] is enough.
///
/// ```
/// use manylane::prelude::*;
///
/// // The circle about the origin that is nearest to some points, each of which has its own angle.
/// let circle = LatentFit::new(2, 1, 1, |point, angle, radius| {
///     [radius[0] * angle[0].cos() - point[0], radius[0] * angle[0].sin() - point[1]]
/// })?;
/// let cpu = Cpu::new()?;
/// let u = Vector::from_slice(&cpu, 2, 1, &[3.0f64, 7.0])?;
/// let v = Vector::from_slice(&cpu, 2, 1, &[4.0, 0.0])?;
/// let fits = circle.fit(&FitData::new(&u).predictor(&v), &Vector::constant(&cpu, 1, 1, 4.0)?)?;
/// assert!((fits.parameters().get(0, 0)? - 6.0).abs() < 1e-6);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LatentFit {
    latent: Latent,
    sizes: ModelSizes,
}

impl LatentFit {
    /// Traces `residuals(row, t, b)` for one observation.
    ///
    /// `row` has from 1 to 64 columns: the data's observed value, then its predictors. There are from
    /// 1 to 16 latent values `t`, from 1 to 64 parameters `b`, and more residuals than latent values.
    pub fn new<R: IntoIterator<Item = Expr>>(
        columns: usize,
        latents: usize,
        parameters: usize,
        residuals: impl FnOnce(&[Expr], &[Expr], &[Expr]) -> R,
    ) -> Result<Self> {
        check::limit(OPERATION, "the number of columns", MAX_COLUMNS, columns)?;
        let predictors = columns.checked_sub(1).ok_or_else(|| Error::invalid(OPERATION, "the data needs a column"))?;
        let latent = Latent::new(LatentSizes { columns, latents, parameters }, residuals, |_| false.into())?;
        Ok(Self { latent, sizes: ModelSizes { predictors, parameters } })
    }

    /// Fits every lane from `start`, whose lanes broadcast, with the default options.
    pub fn fit<'a, T: Scalar, C: Context>(
        &self,
        data: &FitData<'_, T, C>,
        start: impl Into<VectorView<'a, T, C>>,
    ) -> Result<Fits<T, C>> {
        self.fit_with(data, start, &FitOptions::new())
    }

    /// Fits every lane from `start`, whose lanes broadcast. A robust loss applies to each residual.
    ///
    /// # Errors
    /// If the shapes or the options make no sense, or the data has sigmas: weights belong in the residuals.
    pub fn fit_with<'a, T: Scalar, C: Context>(
        &self,
        data: &FitData<'_, T, C>,
        start: impl Into<VectorView<'a, T, C>>,
        options: &FitOptions,
    ) -> Result<Fits<T, C>> {
        self.latent.fit(&self.problem(data, start.into(), options)?)
    }

    fn problem<'a, T: Scalar, C: Context>(
        &self,
        data: &'a FitData<'a, T, C>,
        start: VectorView<'a, T, C>,
        options: &'a FitOptions,
    ) -> Result<Problem<'a, T, C>> {
        if data.sigma.is_some() || !data.predictor_sigmas.is_empty() {
            return Err(Error::invalid(
                OPERATION,
                "a latent fit takes sigmas as predictors that its residuals divide by",
            ));
        }
        Problem::new(self.sizes, data, start, options)
    }
}
