//! The results of a batch of fits.

use la_core::program::build::Launch;
use la_core::{Buffer, Context, Matrix, Result, Scalar, Status, Vector};

use super::ports::PORTS;

/// The results of a batch of fits, which stay on their context until they are read.
///
/// In a lane whose status is not [`Status::Success`], every number is NaN but for
/// [`last_parameters`](Self::last_parameters).
#[derive(Debug)]
pub struct Fits<T: Scalar, C: Context> {
    parameters: Vector<T, C>,
    last_parameters: Vector<T, C>,
    standard_errors: Vector<T, C>,
    covariance: Matrix<T, C>,
    rss: Vector<T, C>,
    iterations: Buffer<u32, C>,
    attempts: Buffer<u32, C>,
    pub(super) status_codes: Buffer<u32, C>,
    pub(super) latents: Option<Vector<T, C>>,
}

impl<T: Scalar, C: Context> Fits<T, C> {
    pub(super) fn scratch(context: &C, p: usize, lanes: usize) -> Result<Self> {
        Ok(Self {
            parameters: Vector::scratch(context, p, lanes)?,
            last_parameters: Vector::scratch(context, p, lanes)?,
            standard_errors: Vector::scratch(context, p, lanes)?,
            covariance: Matrix::scratch(context, p, p, lanes)?,
            rss: Vector::scratch(context, 1, lanes)?,
            iterations: Buffer::scratch(context, lanes)?,
            attempts: Buffer::scratch(context, lanes)?,
            status_codes: Buffer::scratch(context, lanes)?,
            latents: None,
        })
    }

    pub(super) fn bind<'a>(&'a mut self, launch: Launch<'a, T, C>) -> Launch<'a, T, C> {
        launch
            .output(PORTS.parameters, &mut self.parameters)
            .output(PORTS.last_parameters, &mut self.last_parameters)
            .output(PORTS.standard_errors, &mut self.standard_errors)
            .output(PORTS.covariance, self.covariance.as_vector_mut())
            .output(PORTS.rss, &mut self.rss)
            .output_buffer(PORTS.iterations, &mut self.iterations)
            .output_buffer(PORTS.attempts, &mut self.attempts)
            .output_buffer(PORTS.status.output, &mut self.status_codes)
    }

    /// The fitted parameters.
    pub fn parameters(&self) -> &Vector<T, C> {
        &self.parameters
    }

    /// The consuming form of [`parameters`](Self::parameters).
    pub fn into_parameters(self) -> Vector<T, C> {
        self.parameters
    }

    /// The best parameters that each lane reached, whatever its status: a start for another try.
    pub fn last_parameters(&self) -> &Vector<T, C> {
        &self.last_parameters
    }

    /// The square roots of the covariance's diagonal.
    pub fn standard_errors(&self) -> &Vector<T, C> {
        &self.standard_errors
    }

    /// `(JᵀJ)⁻¹·rss / (n − p)` for the weighted Jacobian `J`, or `(JᵀJ)⁻¹` with absolute sigmas.
    ///
    /// It is 0 for a fixed parameter and NaN for one that ended on a bound. It is NaN throughout if
    /// the model has redundant parameters, or if it is scaled and `n = p`.
    pub fn covariance(&self) -> &Matrix<T, C> {
        &self.covariance
    }

    /// The sum of the squared weighted residuals, or of the [`Loss`](super::Loss) in their place.
    pub fn rss(&self) -> &Vector<T, C> {
        &self.rss
    }

    /// The latent values, if the fit has any: a lane for each observation of each data set.
    ///
    /// In an orthogonal-distance fit they are the corrections to the predictors that have sigmas,
    /// in units of those sigmas.
    pub fn latents(&self) -> Option<&Vector<T, C>> {
        self.latents.as_ref()
    }

    /// The [code](Status::code) of each lane's status, for other kernels to read.
    pub fn status_codes(&self) -> &Buffer<u32, C> {
        &self.status_codes
    }

    /// The lanes' [`attempts`](Self::attempts), on the backend.
    #[doc(hidden)]
    pub fn attempt_counts(&self) -> &Buffer<u32, C> {
        &self.attempts
    }

    /// Reads why each lane stopped.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        Status::from_codes(&self.status_codes.to_vec()?)
    }

    /// Reads how many attempts each lane made. The first two begin at the given start, and later ones at a rescaled one.
    pub fn attempts(&self) -> Result<Vec<usize>> {
        Ok(self.attempts.to_vec()?.into_iter().map(|count| count as usize).collect())
    }

    /// Reads how many steps each lane tried.
    pub fn iterations(&self) -> Result<Vec<usize>> {
        Ok(self.iterations.to_vec()?.into_iter().map(|count| count as usize).collect())
    }
}

/// [`Fits`] without latent values, on the host.
pub(super) struct HostFits<T> {
    p: usize,
    parameters: Vec<T>,
    last_parameters: Vec<T>,
    pub standard_errors: Vec<T>,
    pub covariance: Vec<T>,
    rss: Vec<T>,
    pub iterations: Vec<u32>,
    attempts: Vec<u32>,
    pub status: Vec<u32>,
}

impl<T: Scalar> HostFits<T> {
    pub fn read<C: Context>(fits: &Fits<T, C>) -> Result<Self> {
        Ok(Self {
            p: fits.parameters.len(),
            parameters: fits.parameters.to_vec()?,
            last_parameters: fits.last_parameters.to_vec()?,
            standard_errors: fits.standard_errors.to_vec()?,
            covariance: fits.covariance.to_vec()?,
            rss: fits.rss.to_vec()?,
            iterations: fits.iterations.to_vec()?,
            attempts: fits.attempts.to_vec()?,
            status: fits.status_codes.to_vec()?,
        })
    }

    /// Makes a lane's numbers those of one that has failed.
    pub fn blank(&mut self, lane: usize) {
        let (p, Self { parameters, standard_errors, covariance, rss, .. }) = (self.p, self);
        for (values, len) in [(parameters, p), (standard_errors, p), (covariance, p * p), (rss, 1)] {
            values[lane * len..][..len].fill(T::nan());
        }
    }

    pub fn upload<C: Context>(self, context: &C) -> Result<Fits<T, C>> {
        let (p, lanes) = (self.p, self.status.len());
        Ok(Fits {
            parameters: Vector::from_vec(context, p, lanes, self.parameters)?,
            last_parameters: Vector::from_vec(context, p, lanes, self.last_parameters)?,
            standard_errors: Vector::from_vec(context, p, lanes, self.standard_errors)?,
            covariance: Matrix::from_vec(context, p, p, lanes, self.covariance)?,
            rss: Vector::from_vec(context, 1, lanes, self.rss)?,
            iterations: Buffer::from_vec(context, self.iterations)?,
            attempts: Buffer::from_vec(context, self.attempts)?,
            status_codes: Buffer::from_vec(context, self.status)?,
            latents: None,
        })
    }
}
