//! Running the fits, a chunk of groups at a time.

use std::ops::Range;

use manylane::fit::{CurveFit, FitData, FitOptions};
use manylane::{Context, Job, Result, Scalar, Status, Vector, Work};

use super::model::Model;
use super::observations::Observations;
use crate::session::Dtype;
use crate::terminal;

/// A chunk ends with the group that takes it past this many rows.
const CHUNK_ROWS: usize = 1 << 22;

pub struct FitJob<'a> {
    pub model: &'a Model,
    pub observations: &'a Observations,
    pub options: FitOptions,
    pub dtype: Dtype,
}

/// The result for one group. The numbers of a failed fit are NaN.
pub struct GroupFit {
    pub status: Status,
    pub parameters: Vec<f64>,
    /// The best that the fit reached, whatever its status.
    pub last_parameters: Vec<f64>,
    pub standard_errors: Vec<f64>,
    pub rss: f64,
    pub iterations: usize,
    /// The type that it was computed in.
    pub dtype: Dtype,
}

impl Job for FitJob<'_> {
    type Output = Result<Vec<GroupFit>>;

    fn work(&self) -> Work {
        Work::fits(self.observations.y.len(), self.model.parameters.len(), self.model.right.operations())
    }

    fn run<C: Context>(self, context: &C) -> Self::Output {
        let curve = CurveFit::from_function(&self.model.right, self.model.parameters.len())?;
        let (offsets, groups) = (&self.observations.offsets, self.observations.groups.len());
        let progress = terminal::progress_bar(groups, "fits");
        let mut fits = Vec::with_capacity(groups);
        while fits.len() < groups {
            let first = fits.len();
            let end = offsets.partition_point(|&offset| offset < offsets[first] + CHUNK_ROWS).min(groups);
            fits.extend(match self.dtype {
                Dtype::F32 => self.fit_chunk_in_f32(context, &curve, first..end)?,
                Dtype::F64 => self.fit_chunk::<f64, C>(context, &curve, first..end)?,
            });
            progress.set_position(end as u64);
        }
        let widened = fits.iter().filter(|fit| fit.dtype != self.dtype).count();
        if widened > 0 {
            terminal::note(format!(
                "{widened} of {groups} fits ran in f64, because f32 cannot hold the differences between their rows"
            ));
        }
        Ok(fits)
    }
}

impl FitJob<'_> {
    /// Fits in `f32`, but for the groups whose data it cannot hold.
    fn fit_chunk_in_f32<C: Context>(
        &self,
        context: &C,
        curve: &CurveFit,
        groups: Range<usize>,
    ) -> Result<Vec<GroupFit>> {
        let needs_f64: Vec<bool> = groups.clone().map(|group| self.observations.needs_f64(group)).collect();
        let narrow = self.fit_chunk::<f32, C>(context, curve, groups.clone())?;
        if !needs_f64.contains(&true) {
            return Ok(narrow);
        }
        let both = narrow.into_iter().zip(self.fit_chunk::<f64, C>(context, curve, groups)?);
        Ok(both.zip(needs_f64).map(|((narrow, wide), needs_f64)| if needs_f64 { wide } else { narrow }).collect())
    }

    fn fit_chunk<T: Scalar, C: Context>(
        &self,
        context: &C,
        curve: &CurveFit,
        groups: Range<usize>,
    ) -> Result<Vec<GroupFit>> {
        let Observations { offsets, y, sigma_y, predictors, .. } = self.observations;
        let rows = offsets[groups.start]..offsets[groups.end];
        let offsets: Vec<usize> = offsets[groups.start..=groups.end].iter().map(|offset| offset - rows.start).collect();
        let upload = |values: &[f64]| Vector::from_fn(context, values.len(), 1, |_, at| T::of(values[at]));
        let column = |values: &Vec<f64>| upload(&values[rows.clone()]);
        let with_sigma = |values, sigma: &Option<_>| Ok((column(values)?, sigma.as_ref().map(column).transpose()?));
        let (y, sigma_y) = with_sigma(y, sigma_y)?;
        let predictors = predictors.iter().map(|x| with_sigma(&x.values, &x.sigma)).collect::<Result<Vec<_>>>()?;

        let mut data = FitData::new(&y).offsets(&offsets);
        if let Some(sigma) = &sigma_y {
            data = data.sigma(sigma);
        }
        for (x, sigma) in &predictors {
            data = match sigma {
                Some(sigma) => data.predictor_with_sigma(x, sigma),
                None => data.predictor(x),
            };
        }
        let fits = curve.fit_with(&data, &upload(&self.model.start)?, &self.options)?;

        let download = |values: &Vector<T, C>| Ok(values.to_vec()?.into_iter().map(T::widen).collect::<Vec<f64>>());
        let [parameters, last, errors, rss]: [Result<_>; 4] =
            [fits.parameters(), fits.last_parameters(), fits.standard_errors(), fits.rss()].map(download);
        let (parameters, last, errors, rss, iterations) = (parameters?, last?, errors?, rss?, fits.iterations()?);
        let p = self.model.parameters.len();
        let fit = |(lane, status)| GroupFit {
            status,
            parameters: parameters[lane * p..][..p].to_vec(),
            last_parameters: last[lane * p..][..p].to_vec(),
            standard_errors: errors[lane * p..][..p].to_vec(),
            rss: rss[lane],
            iterations: iterations[lane],
            dtype: if size_of::<T>() == 4 { Dtype::F32 } else { Dtype::F64 },
        };
        Ok(fits.statuses()?.into_iter().enumerate().map(fit).collect())
    }
}
