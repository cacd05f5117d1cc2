//! Fitted values, and the bands around them.

use la_core::Context;
use la_core::backend::check;
use la_solve::fit::Loss;

use super::data_sets::{DataSets, download};
use super::fitter::Fitter;
use super::fitting::{Fitting, GroupFit};
use crate::{OPERATION, Result};

/// A right side at the fitted parameters, with intervals at the [confidence](crate::FitSettings::confidence) that was set.
///
/// They come from the covariance, with the model taken as linear in its parameters. What a fit does not give is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The fitted value.
    pub value: f64,
    /// The ends of the interval for the true curve.
    pub confidence: [f64; 2],
    /// The ends of the interval for a new observation.
    pub prediction: [f64; 2],
}

impl Fitting<'_> {
    /// A prediction for each observation of each group in turn. `fits` is what [`run`](Self::run) gave.
    ///
    /// # Errors
    /// If there is not one fit of this model for each group.
    pub fn predict<C: Context>(&self, context: &C, fits: &[GroupFit]) -> Result<Vec<Prediction>> {
        let sets = &self.observations.sets;
        check::size(OPERATION, "the number of fits", sets.lanes(), fits.len())?;
        let unknown = Prediction { value: f64::NAN, confidence: [f64::NAN; 2], prediction: [f64::NAN; 2] };
        let mut predictions = vec![unknown; sets.total_rows()];
        for lanes in self.fitter.chunks(sets, self.fitter.bounds.len()) {
            let own: Vec<&GroupFit> = lanes.iter().map(|&lane| &fits[lane]).collect();
            let found = self.fitter.predict(context, &sets.select(&lanes), &own)?;
            lanes.iter().flat_map(|&lane| sets.rows(lane)).zip(found).for_each(|(row, found)| predictions[row] = found);
        }
        Ok(predictions)
    }

    /// The same for one group alone.
    ///
    /// # Errors
    /// If there is no such group, or `fit` has another number of parameters than the model.
    pub fn predict_group<C: Context>(&self, context: &C, group: usize, fit: &GroupFit) -> Result<Vec<Prediction>> {
        check::index(OPERATION, "group", group, self.observations.sets.lanes())?;
        self.fitter.predict(context, &self.observations.sets.select(&[group]), &[fit])
    }

    /// The curve through one of a group's observations: predictions for its response as one predictor takes `values`,
    /// and the others stay as they are. There is no interval for new observations if those have sigmas.
    ///
    /// # Errors
    /// If an index is out of range, or `fit` has another number of parameters than the model.
    pub fn curve<C: Context>(
        &self,
        context: &C,
        group: usize,
        fit: &GroupFit,
        observation: usize,
        predictor: usize,
        values: &[f64],
    ) -> Result<Vec<Prediction>> {
        let sets = &self.observations.sets;
        check::index(OPERATION, "group", group, sets.lanes())?;
        check::index(OPERATION, "observation", observation, sets.rows(group).len())?;
        check::index(OPERATION, "predictor", predictor, self.fitter.model.predictors().len())?;
        let mut curve = sets.select_rows(&[group], &[0, values.len()], &vec![observation; values.len()]);
        curve.predictors[predictor].values = values.to_vec().into();
        curve.response.sigma.iter_mut().for_each(|sigma| *sigma = vec![f64::NAN; values.len()].into());
        self.fitter.predict(context, &curve, &[fit])
    }
}

impl Fitter {
    /// The loss is Poisson's exactly when setting it to that changes nothing.
    pub fn fits_counts(&self) -> bool {
        self.settings.options.clone().loss(Loss::Poisson) == self.settings.options
    }

    fn predict<C: Context>(&self, context: &C, sets: &DataSets, fits: &[&GroupFit]) -> Result<Vec<Prediction>> {
        let (p, fits_counts, mut points) = (self.bounds.len(), self.fits_counts(), Vec::new());
        for fit in fits {
            check::size(OPERATION, "the number of parameters", p, fit.last_parameters.len())?;
            check::size(OPERATION, "the size of the covariance", p * p, fit.covariance.len())?;
            points.extend(fit.last_parameters.iter().map(|&value| if fit.rss.is_nan() { f64::NAN } else { value }));
        }
        let evaluated = self.evaluator::<f64, C>(context, sets)?.evaluate(&points)?;
        let (values, gradients) = (download(evaluated.values.view())?, download(evaluated.gradients.view())?);
        let mut predictions = Vec::with_capacity(values.len());
        for (lane, fit) in fits.iter().enumerate() {
            // A parameter on a bound counts as held there.
            let free: Vec<usize> = (0..p).filter(|&j| fit.covariance[j * p + j] > 0.0).collect();
            let has_band = fit.undetermined.is_empty() && fit.standard_errors.iter().any(|error| !error.is_nan());
            for row in sets.rows(lane) {
                let (value, gradient) = (values[row], &gradients[row * p..][..p]);
                let terms = free
                    .iter()
                    .flat_map(|&i| free.iter().map(move |&j| gradient[i] * fit.covariance[i * p + j] * gradient[j]));
                let variance = if has_band { terms.sum::<f64>().abs() } else { f64::NAN };
                let sigma = sets.response.sigma.as_ref().map_or(1.0, |sigma| sigma[row]);
                let noise = sigma * sigma * if fits_counts { value } else { fit.scatter };
                let (confidence, prediction) =
                    (fit.interval(value, variance.sqrt()), fit.interval(value, (variance + noise).sqrt()));
                predictions.push(Prediction { value, confidence, prediction });
            }
        }
        Ok(predictions)
    }
}
