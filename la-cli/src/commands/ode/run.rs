//! Writing a simulation's chunks as they are solved.

use std::marker::PhantomData;
use std::ops::ControlFlow;

use la_io::Storable;
use manylane::model::Simulation;
use manylane::{Context, Job, Progress, Scalar, Work};

use super::Arguments;
use super::chart::Sample;
use crate::failure::Result;
use crate::report::{Report, Tally};
use crate::{terminal, wording};

/// Computes in `T`, and writes times as `Time`.
pub struct Integration<'a, T: Scalar, Time> {
    pub arguments: &'a Arguments,
    pub simulation: Simulation<'a, T>,
    /// The contents of the file of labels, if the lanes have any.
    pub labels: Option<Vec<u8>>,
    pub time: PhantomData<Time>,
}

impl<T: Scalar + Storable, Time: Scalar + Storable> Job for Integration<'_, T, Time> {
    type Output = Result<Report>;

    fn work(&self) -> Work {
        self.simulation.workload().into()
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
        let (mut tally, mut sample) = (Tally::default(), Sample::new(total));
        let (mut steps, mut most_steps, mut fired) = (0, 0, 0);
        let show = |progress: Progress| {
            bar.set_position(progress.done);
            ControlFlow::Continue(())
        };
        while let Some(chunk) = chunks.next_with_progress(show).transpose()? {
            let (y, reports) = (chunk.outputs()?, chunk.reports());
            for (lane, values) in chunk.lanes().zip(y.chunks(times.len() * outputs.len())) {
                sample.offer(lane, values);
            }
            for report in reports {
                steps += report.steps as u64;
                most_steps = most_steps.max(report.steps);
                fired += usize::from(report.events > 0);
            }
            y_file.write(&y)?;
            event_file.write(&stored(&chunk.first_event_times()?))?;
            steps_file.write(&reports.iter().map(|report| report.steps as i64).collect::<Vec<_>>())?;
            end_file.write(&reports.iter().map(|report| Time::of(report.end_time)).collect::<Vec<_>>())?;
            status_file.write(&tally.add(&reports.iter().map(|report| report.status).collect::<Vec<_>>()))?;
        }
        drop(bar);
        y_file.finish()?;
        [event_file, end_file].into_iter().try_for_each(|file| file.finish())?;
        [steps_file, status_file].into_iter().try_for_each(|file| file.finish())?;
        let _lock = super::files::commit(out)?;
        if let Some(path) = &self.arguments.plot {
            la_io::write_file(path, sample.svg(times, outputs))?;
        }
        for warning in chunks.warnings() {
            terminal::note(warning.describe(&wording::flags()));
        }
        let report = Report::new().lanes("lanes", &tally).json("states", outputs).field("times", times.len());
        Ok(report
            .field("mean_steps", steps as f64 / total as f64)
            .field("max_steps", most_steps)
            .field("lanes_with_events", fired))
    }
}
