//! Solving chunk after chunk, so that memory does not grow with the sweep.

use std::marker::PhantomData;
use std::ops::{ControlFlow, Range};

use indicatif::ProgressBar;
use la_io::Storable;
use manylane::ode::{OdeMethod, OdeSolution};
use manylane::{Context, Job, Progress, Scalar, Status, Vector, Work};

use super::Arguments;
use super::chart::Sample;
use super::lanes::Lanes;
use super::model::Model;
use super::times::LostDoses;
use crate::failure::Result;
use crate::report::{Report, Tally};
use crate::terminal;

/// A chunk holds about this many values, and at most this many lanes.
const CHUNK_VALUES: usize = 1 << 24;
const CHUNK_LANES: usize = 1 << 19;

/// Computes in `T`, and writes times as `Time`.
pub struct Integration<'a, T, Time> {
    arguments: &'a Arguments,
    model: &'a Model,
    lanes: &'a Lanes,
    method: OdeMethod,
    scalar: PhantomData<(T, Time)>,
}

impl<'a, T: Scalar, Time: Scalar> Integration<'a, T, Time> {
    pub fn new(arguments: &'a Arguments, model: &'a Model, lanes: &'a Lanes) -> Self {
        Self { arguments, model, lanes, method: arguments.method.into(), scalar: PhantomData }
    }

    fn outputs_per_lane(&self) -> usize {
        self.model.states.len() * self.model.times.len()
    }

    fn lanes_per_chunk(&self) -> usize {
        let n = self.model.states.len();
        let working = if self.method == OdeMethod::Bdf { 2 * n * n + 16 * n + 100 } else { 2 * n };
        let inputs = self.model.parameters.len() + self.model.doses.outputs();
        (CHUNK_VALUES / (self.outputs_per_lane() + working + inputs)).clamp(1, CHUNK_LANES)
    }

    fn solve<C: Context>(
        &self,
        context: &C,
        chunk: Range<usize>,
        bar: &ProgressBar,
        lost_doses: &mut LostDoses,
    ) -> Result<OdeSolution<T, C>> {
        let Self { arguments, model, .. } = self;
        let inputs = self.lanes.inputs(model, chunk.clone(), context)?;
        let times = Vector::from_fn(context, model.times.len(), 1, |_, k| T::of(model.times[k] - model.origin))?;
        let show = |progress: Progress| {
            bar.set_position(chunk.start as u64 + progress.done);
            ControlFlow::Continue(())
        };
        let mut solver = model.ode.solver(self.method);
        if model.atol.iter().any(Option::is_some) {
            solver =
                solver.atol_of_some_states(&model.atol.iter().map(|own| own.or(arguments.atol)).collect::<Vec<_>>());
        } else if let Some(atol) = arguments.atol {
            solver = solver.atol(atol);
        }
        if let Some(rtol) = arguments.rtol {
            solver = solver.rtol(rtol);
        }
        if let Some(count) = arguments.max_steps {
            solver = solver.max_steps(count);
        }
        if let Some(length) = arguments.max_step {
            solver = solver.max_step(length);
        }
        if let Some(doses) = &inputs.doses {
            lost_doses.look(model, doses, chunk.len())?;
            solver = solver.doses(doses);
        }
        Ok(solver.solve_with_progress(&inputs.start, &inputs.parameters, &times, show)?)
    }
}

impl<T: Scalar + Storable, Time: Scalar + Storable> Job for Integration<'_, T, Time> {
    type Output = Result<Report>;

    fn work(&self) -> Work {
        let n = self.model.states.len();
        // A stiff step's linear algebra costs about as much as this many more operations in the rates.
        let solves = if self.method == OdeMethod::Tsit5 { 0 } else { 3 * n * n };
        Work::odes(n, self.model.cost + solves, self.model.times.len(), self.lanes.count)
    }

    fn run<C: Context>(self, context: &C) -> Result<Report> {
        let (model, total, size) = (self.model, self.lanes.count, self.lanes_per_chunk());
        let bar = terminal::progress_bar(total, "lanes");
        // No lanes at all check the options before anything is written.
        let mut lost_doses = LostDoses::default();
        self.solve(context, 0..0, &bar, &mut lost_doses)?;
        let mut out = super::files::create(self.arguments, self.lanes)?;
        out.write_npy("t.npy", &[model.times.len()], &model.times.iter().copied().map(Time::of).collect::<Vec<_>>())?;
        let mut y_file = out.npy("y.npy", &[total, model.times.len(), model.states.len()])?;
        let (mut steps_file, mut event_file) = (out.npy("steps.npy", &[total])?, out.npy("event_t.npy", &[total])?);
        let (mut end_file, mut status_file) = (out.npy("end_t.npy", &[total])?, out.npy("status.npy", &[total])?);
        let (mut tally, mut sample) = (Tally::default(), Sample::new(total));
        let (mut steps, mut most_steps, mut fired, mut out_of_steps) = (0, 0, 0, false);
        for first in (0..total).step_by(size) {
            let solution = self.solve(context, first..total.min(first + size), &bar, &mut lost_doses)?;
            let (mut y, reports) = (solution.states().to_vec()?, solution.reports()?);
            for ((states, report), lane) in y.chunks_mut(self.outputs_per_lane()).zip(&reports).zip(first..) {
                if !report.status.is_success() {
                    states.fill(T::nan());
                }
                sample.offer(lane, states);
                (steps, most_steps) = (steps + report.steps as u64, most_steps.max(report.steps));
                fired += usize::from(report.events > 0);
                out_of_steps |= report.status == Status::StepLimit;
            }
            let own_time = |time: f64| Time::of(time + model.origin);
            let mut event_times: Vec<_> =
                solution.event_times().to_vec()?.iter().map(|t| own_time(t.widen())).collect();
            event_times.resize(reports.len(), Time::nan());
            y_file.write(&y)?;
            event_file.write(&event_times)?;
            steps_file.write(&reports.iter().map(|report| report.steps as i64).collect::<Vec<_>>())?;
            end_file.write(&reports.iter().map(|report| own_time(report.end_time)).collect::<Vec<_>>())?;
            status_file.write(&tally.add(&reports.iter().map(|report| report.status).collect::<Vec<_>>()))?;
        }
        drop(bar);
        y_file.finish()?;
        [event_file, end_file].into_iter().try_for_each(|file| file.finish())?;
        [steps_file, status_file].into_iter().try_for_each(|file| file.finish())?;
        let _lock = super::files::commit(out)?;
        if let Some(path) = &self.arguments.plot {
            la_io::write_file(path, sample.svg(model))?;
        }
        lost_doses.note(model, total);
        if out_of_steps && self.method == OdeMethod::Tsit5 {
            terminal::note("some lanes ran out of steps: if they are stiff, try --method rosenbrock or bdf");
        }
        let report =
            Report::new().lanes("lanes", &tally).json("states", model.states.clone()).field("times", model.times.len());
        Ok(report
            .field("mean_steps", steps as f64 / total as f64)
            .field("max_steps", most_steps)
            .field("lanes_with_events", fired))
    }
}
