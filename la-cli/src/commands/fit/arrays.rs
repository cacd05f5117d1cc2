//! `fit --array`: opening the arrays, and writing each chunk's results as it is fitted.

use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::time::Instant;

use la_io::{Array, OutputDir, Storable};
use manylane::model::{ArrayFits, ArrayFitting, Arrays, Error, FitModel};
use manylane::{Context, Job, Scalar, Status, Work};
use serde_json::json;

use super::arguments::Arguments;
use super::maps::Maps;
use crate::commands::optional;
use crate::failure::{Failure, Result};
use crate::report::{Report, Tally};
use crate::session::{Dtype, Session};
use crate::{terminal, wording};

const PARAMETERS: &str = "parameters.npy";
const COVARIANCE: &str = "covariance.npy";
/// How many failed lanes get a note each. Those that lack points get none.
const LANES_EXPLAINED: usize = 3;

pub fn run(arguments: &Arguments, session: &Session) -> Result<Report> {
    arguments.inputs().check_outputs(&arguments.plot)?;
    let (model, _) = arguments.model()?;
    let is_given = |name: &str| arguments.array.iter().any(|(given, _)| given == name);
    let model = arguments.with_predictor_sigmas(model.for_columns(|name| Ok::<_, Error>(is_given(name)))?)?;
    let mut arrays = Arrays::new();
    for (at, (name, path)) in arguments.array.iter().enumerate() {
        if arguments.array[..at].iter().any(|(earlier, _)| earlier == name) {
            return Err(Failure::input(format!("--array: `{name}` is given twice")));
        }
        if model.columns().chain(model.sigma_columns()).all(|used| used != name) {
            terminal::note(format!("--array: the fit does not use `{name}`"));
        }
        let array = Array::open(path)?;
        let shape = array.shape().to_vec();
        arrays = arrays.array(name, &shape, move |position, values| Ok(array.read_into(position, values)?));
    }
    let fitting = &ArrayFitting::new(&model, arrays, arguments.settings(&model)?).map_err(|error| match error {
        Error::MissingColumn { name, .. } => Failure::input(format!("`{name}` is neither in --start nor an --array")),
        other => other.into(),
    })?;
    match arguments.dtype {
        Dtype::F32 => session.run(ArrayJob::<f32> { arguments, model: &model, fitting, stored: PhantomData }),
        Dtype::F64 => session.run(ArrayJob::<f64> { arguments, model: &model, fitting, stored: PhantomData }),
    }
}

/// Writes its results as `T`.
struct ArrayJob<'a, T> {
    arguments: &'a Arguments,
    model: &'a FitModel,
    fitting: &'a ArrayFitting<'a>,
    stored: PhantomData<T>,
}

impl<T: Scalar + Storable> Job for ArrayJob<'_, T> {
    type Output = Result<Report>;

    fn work(&self) -> Work {
        Work::from(self.fitting.workload()).in_precision(T::KIND)
    }

    fn run<C: Context>(self, context: &C) -> Result<Report> {
        let (Self { arguments, model, fitting, .. }, began) = (&self, Instant::now());
        let (shape, names, p) = (fitting.shape(), model.parameters(), model.parameters().len());
        let folder = arguments.out.as_ref().expect("--array requires --out");
        let mut out = OutputDir::create(folder)?.sparing(arguments.inputs()).beside(arguments.plot.clone());
        out.write("names.json", format!("{}\n", json!({ "parameters": names })))?;
        let mut create = |name: &str, own_axes: &[usize]| out.npy::<T>(name, &[shape, own_axes].concat());
        let mut files = vec![create(PARAMETERS, &[p])?, create("standard_errors.npy", &[p])?, create("rss.npy", &[])?];
        files.extend(arguments.covariance.then(|| create(COVARIANCE, &[p, p])).transpose()?);
        let mut status_file = out.npy("status.npy", shape)?;

        let (mut tally, mut failed) = (Tally::default(), Vec::new());
        let mut maps = arguments.plot.as_ref().map(|path| (path, Maps::new(shape, names)));
        let write = |fits: ArrayFits| {
            for (file, values) in
                files.iter_mut().zip([&fits.parameters, &fits.standard_errors, &fits.rss, &fits.covariance])
            {
                file.write(&values.iter().copied().map(T::of).collect::<Vec<_>>())?;
                file.catch_up()?;
            }
            let statuses = fits.lanes.clone().zip(fits.statuses.iter().copied());
            let failures = statuses.filter(|(_, status)| !matches!(status, Status::Success | Status::TooFewPoints));
            failed.extend(failures.take(LANES_EXPLAINED - failed.len()));
            maps.iter_mut().for_each(|(_, maps)| maps.offer(&fits));
            status_file.write(&tally.add(&fits.statuses))?;
            Ok(status_file.catch_up()?)
        };
        let bar = terminal::progress_bar(shape.iter().product(), "fits");
        let summary = fitting.run_with_progress(context, write, |progress| {
            bar.set_position(progress.done);
            ControlFlow::Continue(())
        })?;
        drop(bar);
        files.into_iter().try_for_each(|file| file.finish())?;
        status_file.finish()?;
        let lock = out.lock()?;
        let is_stale = optional::is_stale(&out, COVARIANCE, |path| optional::extends(path, PARAMETERS));
        out.commit_under(&lock, is_stale.then_some(COVARIANCE).as_slice())?;
        if let Some((path, maps)) = maps {
            crate::plot::write(path, &maps.svg(&model.equations().collect::<Vec<_>>().join("; ")))?;
        }

        summary.warnings.iter().for_each(|warning| terminal::note(warning.describe(&wording::flags())));
        // On its own, a lane would not have the shared values that it failed with.
        for (lane, status) in failed.into_iter().filter(|_| arguments.share.is_empty()) {
            if let Some(diagnosis) = fitting.diagnose(context, lane)? {
                let cause = diagnosis.describe(&wording::flags());
                terminal::note(format!("the fit at {:?} failed ({status}): {cause}", index_of(lane, shape)));
            }
        }
        let report = Report::new().lanes("lanes", &tally).field("shape", shape).field("parameters", names);
        Ok(report
            .field("seconds", began.elapsed().as_secs_f64())
            .field("solver_seconds", summary.solving.as_secs_f64()))
    }
}

/// A lane's index along each axis.
fn index_of(lane: usize, shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| lane / shape[axis + 1..].iter().product::<usize>() % shape[axis]).collect()
}
