//! Curve fits.

use std::sync::Arc;

use manylane::fit::{CurveFit, FitData, FitOptions, Loss};
use manylane::{Result, Work};
use pyo3::prelude::*;

use crate::call::{Arrays, Call, Size, Task, Watch, identity};
use crate::error::{choose, guarded};
use crate::input::{Borrower, Input};
use crate::output::{Real, Results};
use crate::tape::{self, Step};

/// A traced model, with what has been compiled from it.
#[pyclass(frozen, module = "manylane._native")]
pub struct Curve {
    fit: CurveFit,
    operations: usize,
}

#[derive(FromPyObject)]
struct Observations {
    y: Input,
    predictors: Vec<Input>,
    sigma: Option<Input>,
    /// Where each lane's rows begin, if they are not equally many.
    offsets: Option<Vec<usize>>,
}

#[derive(FromPyObject)]
struct Settings {
    bounds: Vec<(f64, f64)>,
    shared: Vec<usize>,
    absolute_sigma: bool,
    loss: String,
    threshold: f64,
    max_iterations: usize,
}

impl Settings {
    fn options(&self) -> PyResult<FitOptions> {
        let losses = [
            ("linear", Loss::Squares),
            ("huber", Loss::Huber(self.threshold)),
            ("soft_l1", Loss::SoftL1(self.threshold)),
            ("cauchy", Loss::Cauchy(self.threshold)),
            ("poisson", Loss::Poisson),
        ];
        let mut options = FitOptions::new().loss(choose("loss", &self.loss, &losses)?);
        for (parameter, &(lower, upper)) in self.bounds.iter().enumerate() {
            options = options.bound(parameter, lower, upper);
        }
        let options = self.shared.iter().copied().fold(options, FitOptions::share);
        Ok(options.absolute_sigma(self.absolute_sigma).max_iterations(self.max_iterations))
    }
}

#[pymethods]
impl Curve {
    /// The inputs of the steps are the parameters, then the predictors.
    #[new]
    fn new(py: Python<'_>, steps: Vec<Step>, parameters: usize, predictors: usize, value: usize) -> PyResult<Self> {
        let build = || {
            let model = tape::function(&steps, parameters + predictors, &[value])?;
            let fit = CurveFit::new(predictors, parameters, |x, b| model.call(&[b, x].concat())[0])?;
            Ok(Self { fit, operations: model.operations() })
        };
        py.detach(|| guarded(build))
    }

    fn fit(slf: Bound<'_, Self>, call: Call, data: Observations, start: Input, settings: Settings) -> PyResult<Arrays> {
        let (operations, p, lanes) = (slf.get().operations, start.axis_from_end(0), call.lanes());
        let rows = data.y.axis_from_end(0) / if data.offsets.is_some() { lanes.max(1) } else { 1 };
        let size = Size {
            kind: data.y.kind,
            work: Work::fits(rows * lanes, p, operations),
            most_operations: settings.max_iterations as f64 * (rows * (10 * operations + 4 * p * p)) as f64,
            identity: identity((slf.as_ptr(), &settings.loss, &settings.shared, data.sigma.is_some(), rows)),
        };
        call.run(slf.py(), size, Fitting { curve: slf.clone().unbind(), data, start, options: settings.options()? })
    }
}

struct Fitting {
    curve: Py<Curve>,
    data: Observations,
    start: Input,
    options: FitOptions,
}

impl Task for Fitting {
    fn run<T: Real, C: Borrower>(&self, context: &C, watch: Option<Watch<'_>>, results: &mut Results) -> Result<()> {
        let vector = |input: &Input| input.vector::<T, C>(context, 1);
        let (y, start) = (vector(&self.data.y)?, vector(&self.start)?);
        let predictors = self.data.predictors.iter().map(vector).collect::<Result<Vec<_>>>()?;
        let sigma = self.data.sigma.as_ref().map(vector).transpose()?;
        let data = predictors.iter().fold(FitData::new(&y), FitData::predictor);
        let data = sigma.iter().fold(data, FitData::sigma);
        let data = self.data.offsets.as_deref().into_iter().fold(data, FitData::offsets);
        let (fit, p) = (&self.curve.get().fit, start.len());
        let fits = Arc::new(match watch {
            Some(watch) => fit.fit_with_progress(&data, &start, &self.options, watch),
            None => fit.fit_with(&data, &start, &self.options),
        }?);
        results.share("parameters", &[p], &fits, |fits| fits.parameters().as_buffer())?;
        results.share("last_parameters", &[p], &fits, |fits| fits.last_parameters().as_buffer())?;
        results.share("standard_errors", &[p], &fits, |fits| fits.standard_errors().as_buffer())?;
        results.share("covariance", &[p, p], &fits, |fits| fits.covariance().as_buffer())?;
        results.share("rss", &[], &fits, |fits| fits.rss().as_buffer())?;
        results.share("attempts", &[], &fits, |fits| fits.attempt_counts())?;
        results.share("status", &[], &fits, |fits| fits.status_codes())
    }
}
