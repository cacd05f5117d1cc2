//! Running the fits behind a progress bar, and saying why some failed.

use std::ops::ControlFlow;

use manylane::model::{Fitting, GroupFit, GroupFits, Prediction};
use manylane::{Context, Job, Work};

use super::arguments::Arguments;
use super::chart::Plotter;
use super::data::Data;
use crate::failure::Result;
use crate::{terminal, wording};

/// How many failed groups get a note each.
const GROUPS_EXPLAINED: usize = 5;

#[derive(Clone, Copy)]
pub struct FitJob<'a> {
    pub arguments: &'a Arguments,
    pub fitting: &'a Fitting<'a>,
    pub data: &'a Data,
}

/// The fits, and what else the flags ask of the backend.
pub struct Done {
    pub fits: Vec<GroupFit>,
    pub predictions: Option<Vec<Prediction>>,
    pub plot: Option<String>,
}

impl Job for FitJob<'_> {
    type Output = Result<Done>;

    fn work(&self) -> Work {
        Work::from(self.fitting.workload()).in_precision(self.arguments.dtype.into())
    }

    fn run<C: Context>(self, context: &C) -> Self::Output {
        let bar = terminal::progress_bar(self.data.observations.groups().len(), "fits");
        let GroupFits { fits, warnings, .. } = self.fitting.run_with_progress(context, |progress| {
            bar.set_position(progress.done);
            ControlFlow::Continue(())
        })?;
        drop(bar);
        for warning in warnings {
            terminal::note(warning.describe(&wording::flags()));
        }
        self.explain_failures(context, &fits)?;
        let Self { arguments, fitting, data } = self;
        let predictions =
            (arguments.out.is_some() && !arguments.brief).then(|| fitting.predict(context, &fits)).transpose()?;
        let plotter = Plotter { context, arguments, fitting, observations: &data.observations, fits: &fits };
        let plot = arguments.plot.is_some().then(|| plotter.svg()).transpose()?;
        Ok(Done { fits, predictions, plot })
    }
}

impl FitJob<'_> {
    /// Says on standard error why the first few failed groups failed.
    fn explain_failures<C: Context>(self, context: &C, fits: &[GroupFit]) -> Result<()> {
        let wording = wording::flags_and_lines(&self.data.lines);
        let groups = self.data.observations.groups().zip(fits).enumerate();
        let mut failed = groups.filter(|(_, (_, fit))| !fit.status.is_success());
        for (index, (group, fit)) in failed.by_ref().take(GROUPS_EXPLAINED) {
            if let Some(diagnosis) = self.fitting.diagnose(context, index, fit)? {
                let subject = group.name().map_or("the fit".to_owned(), |name| format!("group `{name}`"));
                terminal::note(format!("{subject} failed ({}): {}", fit.status, diagnosis.describe(&wording)));
            }
        }
        match failed.count() {
            0 => {}
            more => terminal::note(format!("{more} more failed; fit one alone to see why")),
        }
        Ok(())
    }
}
