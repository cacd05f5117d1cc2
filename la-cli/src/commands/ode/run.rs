//! Writing a simulation's chunks as they are solved.

use std::marker::PhantomData;
use std::ops::ControlFlow;

use la_io::Storable;
use manylane::model::{OdeModel, Simulation};
use manylane::{Context, Job, Progress, Scalar, Work};
use serde_json::json;

use super::Arguments;
use super::chart::Sample;
use super::files::SENSITIVITIES;
use crate::commands::names;
use crate::failure::Result;
use crate::report::{Report, Tally};
use crate::{terminal, wording};

/// Computes in `T`, and writes times as `Time`.
pub struct Integration<'a, T: Scalar, Time> {
    pub arguments: &'a Arguments,
    pub model: &'a OdeModel,
    pub simulation: Simulation<'a, T>,
    /// The contents of the file of labels, if the lanes have any.
    pub labels: Option<Vec<u8>>,
    pub time: PhantomData<Time>,
}

impl<T: Scalar + Storable, Time: Scalar + Storable> Job for Integration<'_, T, Time> {
    type Output = Result<Report>;

    fn work(&self) -> Work {
        Work::from(self.simulation.workload()).in_precision(T::KIND)
    }

    fn run<C: Context>(self, context: &C) -> Result<Report> {
        let (total, times, outputs) = (self.simulation.lanes(), self.simulation.times(), self.simulation.outputs());
        let bar = terminal::progress_bar(total, "lanes");
        // This checks the options, before anything is written.
        let mut chunks = self.simulation.chunks(context)?;
        let mut out = super::files::create(self.arguments, self.labels.as_deref())?;
        let stored = |times: &[f64]| times.iter().copied().map(Time::of).collect::<Vec<_>>();
        out.write_npy("t.npy", &[times.len()], &stored(times))?;
        let mut y_file = out.npy("y.npy", &[total, times.len(), outputs.len()])?;
        let (mut steps_file, mut event_file) = (out.npy("steps.npy", &[total])?, out.npy("event_t.npy", &[total])?);
        let (mut end_file, mut status_file) = (out.npy("end_t.npy", &[total])?, out.npy("status.npy", &[total])?);
        let (states, parameters) = (self.model.states(), self.model.parameters());
        let chosen = names::all_listed(&self.arguments.sensitivities);
        let axes = json!({ "outputs": outputs, "states": states, "parameters": parameters, "sensitivities": chosen });
        out.write("names.json", format!("{axes}\n"))?;
        let mut end_y_file = out.npy("end_y.npy", &[total, states.len()])?;
        let mut parameters_file = out.npy("parameters.npy", &[total, parameters.len()])?;
        let shape = [total, times.len(), outputs.len(), chosen.len()];
        let mut sensitivities_file = (!chosen.is_empty()).then(|| out.npy(SENSITIVITIES, &shape)).transpose()?;
        let (mut tally, mut plot) =
            (Tally::default(), self.arguments.plot.as_ref().map(|path| (path, Sample::new(total, times, outputs))));
        let (mut steps, mut most_steps, mut fired) = (0, 0, 0);
        let show = |progress: Progress| {
            bar.set_position(progress.done);
            ControlFlow::Continue(())
        };
        while let Some(chunk) = chunks.next_with_progress(show).transpose()? {
            let (y, reports) = (chunk.outputs()?, chunk.reports());
            if let Some((_, sample)) = &mut plot {
                chunk
                    .lanes()
                    .zip(y.chunks(times.len() * outputs.len()))
                    .for_each(|(lane, values)| sample.offer(lane, values));
            }
            for report in reports {
                steps += report.steps as u64;
                most_steps = most_steps.max(report.steps);
                fired += usize::from(report.events > 0);
            }
            y_file.write(&y)?;
            end_y_file.write(&chunk.end_states()?)?;
            parameters_file.write(&chunk.parameters()?)?;
            if let Some(file) = &mut sensitivities_file {
                file.write(&chunk.sensitivities()?)?;
            }
            event_file.write(&stored(&chunk.first_event_times()?))?;
            steps_file.write(&reports.iter().map(|report| report.steps as i64).collect::<Vec<_>>())?;
            end_file.write(&reports.iter().map(|report| Time::of(report.end_time)).collect::<Vec<_>>())?;
            status_file.write(&tally.add(&reports.iter().map(|report| report.status).collect::<Vec<_>>()))?;
        }
        drop(bar);
        [y_file, end_y_file, parameters_file]
            .into_iter()
            .chain(sensitivities_file)
            .try_for_each(|file| file.finish())?;
        [event_file, end_file].into_iter().try_for_each(|file| file.finish())?;
        [steps_file, status_file].into_iter().try_for_each(|file| file.finish())?;
        let _lock = super::files::commit(out)?;
        if let Some((path, sample)) = plot {
            crate::plot::write(path, &sample.svg(self.arguments.plot_axes))?;
        }
        for warning in chunks.warnings() {
            terminal::note(warning.describe(&wording::flags()));
        }
        let report = Report::new().lanes("lanes", &tally).json("states", states).json("outputs", outputs);
        Ok(report
            .field("times", times.len())
            .field("mean_steps", steps as f64 / total as f64)
            .field("max_steps", most_steps)
            .field("lanes_with_events", fired))
    }
}
