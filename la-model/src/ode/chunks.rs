//! Solving chunk after chunk.

use std::iter::FusedIterator;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use la_core::program::ElementMap;
use la_core::{Context, OnProgress, Progress, Scalar, Status, Vector};
use la_solve::ode::OdeReport;

use super::batch::{Batch, Solved, Variation};
use super::doses::LostDoses;
use super::readout::{Read, Readout};
use super::simulation::Simulation;
use super::span::Span;
use crate::{Result, Warning};

impl<T: Scalar> Simulation<'_, T> {
    /// An iterator that solves the next chunk of lanes on `context` each time that it is asked.
    ///
    /// # Errors
    /// If an option is wrong, or the method cannot solve this model.
    pub fn chunks<C: Context>(&self, context: &C) -> Result<Chunks<'_, T, C>> {
        let times = self.times();
        let mut chunks = Chunks {
            times: Vector::from_fn(context, times.len(), 1, |_, at| self.span.solver_time(times[at]))?,
            readout: Readout::of(self.lanes.model, &self.sensitivities)?,
            simulation: self,
            solved: 0,
            has_failed: false,
            lost_doses: LostDoses::default(),
            ran_out_of_steps: false,
        };
        // Solving no lanes checks the options, before the caller has begun any output.
        chunks.solve(0..0, None)?;
        Ok(chunks)
    }
}

/// The chunks of a [`Simulation`], in the order of their lanes. It ends after an error.
#[derive(Debug)]
#[must_use = "a chunk is solved only when it is asked for"]
pub struct Chunks<'a, T: Scalar, C: Context> {
    simulation: &'a Simulation<'a, T>,
    times: Vector<T, C>,
    readout: Option<Arc<Readout>>,
    /// How many lanes the chunks so far have held.
    solved: usize,
    has_failed: bool,
    lost_doses: LostDoses,
    ran_out_of_steps: bool,
}

impl<T: Scalar, C: Context> Chunks<'_, T, C> {
    /// Like `next`, reporting the lanes finished in the whole simulation. `progress` can cancel.
    pub fn next_with_progress(
        &mut self,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Option<Result<Chunk<T, C>>> {
        self.advance(Some(&mut progress))
    }

    /// What the user should know about the chunks so far.
    pub fn warnings(&self) -> Vec<Warning> {
        let may_be_stiff = self.ran_out_of_steps && self.simulation.options.is_explicit();
        let lost_dose = self.lost_doses.warning(self.simulation.span, self.solved);
        lost_dose.into_iter().chain(may_be_stiff.then_some(Warning::MayBeStiff)).collect()
    }

    fn advance(&mut self, progress: Option<&mut OnProgress<'_>>) -> Option<Result<Chunk<T, C>>> {
        let count = self.simulation.chunk_len().min(self.simulation.lanes() - self.solved);
        if count == 0 || self.has_failed {
            return None;
        }
        let chunk = self.solve_chunk(self.solved..self.solved + count, progress);
        self.has_failed = chunk.is_err();
        Some(chunk)
    }

    fn solve_chunk(&mut self, lanes: Range<usize>, progress: Option<&mut OnProgress<'_>>) -> Result<Chunk<T, C>> {
        let (span, solved) = (self.simulation.span, self.solve(lanes.clone(), progress)?);
        let read = self.readout.as_ref().map(|readout| readout.run(&solved, &self.times)).transpose()?;
        let mut reports = solved.solution.reports()?;
        for report in &mut reports {
            report.end_time = span.model_time(report.end_time);
            self.ran_out_of_steps |= report.status == Status::StepLimit;
        }
        self.solved = lanes.end;
        Ok(Chunk { lanes, solved, read, reports, span, states: self.simulation.lanes.model.states().len() })
    }

    fn solve(&mut self, lanes: Range<usize>, progress: Option<&mut OnProgress<'_>>) -> Result<Solved<T, C>> {
        let simulation = self.simulation;
        let (positions, varied): (Vec<usize>, Vec<_>) = simulation.lanes.varied.iter().unzip();
        let value = &|lane: usize, index: usize| varied[index].value(lanes.start + lane);
        let variation = Variation { lanes: lanes.len(), positions: &positions, value, listed_doses: &[], times: &[] };
        let batch = Batch::new(simulation.lanes.model, &simulation.sensitivities, simulation.span, &variation)?;
        self.lost_doses.look(&batch.doses, lanes.len());
        let Some(progress) = progress else { return batch.solve(&simulation.options, &self.times, None) };
        let mut of_all_lanes = |mut of_chunk: Progress| {
            of_chunk.done += lanes.start as u64;
            of_chunk.total = simulation.lanes() as u64;
            progress(of_chunk)
        };
        batch.solve(&simulation.options, &self.times, Some(&mut of_all_lanes))
    }
}

impl<T: Scalar, C: Context> Iterator for Chunks<'_, T, C> {
    type Item = Result<Chunk<T, C>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance(None)
    }
}

impl<T: Scalar, C: Context> FusedIterator for Chunks<'_, T, C> {}

/// The solutions of consecutive lanes, which stay on their context until they are read.
#[derive(Debug)]
pub struct Chunk<T: Scalar, C: Context> {
    lanes: Range<usize>,
    /// Its times count from the origin of `span`.
    solved: Solved<T, C>,
    /// `None` if the solver's states are the outputs.
    read: Option<Read<T, C>>,
    /// How many of the solver's states are the model's own.
    states: usize,
    reports: Vec<OdeReport>,
    span: Span,
}

impl<T: Scalar, C: Context> Chunk<T, C> {
    /// Which lanes of the simulation it holds.
    pub fn lanes(&self) -> Range<usize> {
        self.lanes.clone()
    }

    /// Each lane's status and statistics.
    pub fn reports(&self) -> &[OdeReport] {
        &self.reports
    }

    /// Reads the values of [`Simulation::outputs`], as an array of (lanes, times, outputs) whose last
    /// axis varies fastest. They are NaN after an event has stopped a lane, and throughout a lane that failed.
    ///
    /// # Errors
    /// If the device reports a fault.
    pub fn outputs(&self) -> Result<Vec<T>> {
        let states = self.solved.solution.states().as_vector();
        Ok(self.blank_failures(self.read.as_ref().map_or(states, |read| read.values.view()).to_vec()?))
    }

    /// The [`outputs`](Self::outputs), left on their context: a vector of (times, outputs) in each lane.
    ///
    /// # Errors
    /// If the device reports a fault.
    pub fn into_outputs(self) -> Result<Vector<T, C>> {
        let mut values = match self.read {
            Some(read) => read.values,
            None => self.solved.solution.into_states().into_vector(),
        };
        let has_failed = |lane: usize| !self.reports[lane].status.is_success();
        if (0..self.reports.len()).any(has_failed) {
            let factor = |lane, _| if has_failed(lane) { T::nan() } else { T::one() };
            let factors = Vector::from_fn(values.context(), 1, values.lanes(), factor)?;
            ElementMap::new(1, 1, |_, factor, value| value[0] *= factor[0].get(0))?.run([&mut values], [&factors])?;
        }
        Ok(values)
    }

    /// Reads the derivatives of the [`outputs`](Self::outputs), as an array of (lanes, times, outputs, chosen). It is
    /// empty unless [`Simulation::sensitivities`] has chosen some.
    ///
    /// # Errors
    /// If the device reports a fault.
    pub fn sensitivities(&self) -> Result<Vec<T>> {
        Ok(self.blank_failures(self.read.as_ref().map_or(Ok(Vec::new()), |read| read.derivatives.to_vec())?))
    }

    fn blank_failures(&self, mut values: Vec<T>) -> Vec<T> {
        let values_per_lane = (values.len() / self.lanes.len()).max(1);
        for (lane, report) in values.chunks_mut(values_per_lane).zip(&self.reports) {
            if !report.status.is_success() {
                lane.fill(T::nan());
            }
        }
        values
    }

    /// Reads the model's states where each lane ended, was stopped or failed, as an array of (lanes, states).
    ///
    /// # Errors
    /// If the device reports a fault.
    pub fn end_states(&self) -> Result<Vec<T>> {
        Ok(self.solved.solution.end_states().elements(..self.states)?.to_vec()?)
    }

    /// Reads the parameters that each lane began with, as an array of (lanes, parameters).
    ///
    /// # Errors
    /// If the device reports a fault.
    pub fn parameters(&self) -> Result<Vec<T>> {
        let parameters = &self.solved.parameters;
        Ok(parameters.elements(..parameters.len() - 1)?.to_vec()?)
    }

    /// Reads when an event first fired in each lane, or NaN if none did.
    ///
    /// # Errors
    /// If the device reports a fault.
    pub fn first_event_times(&self) -> Result<Vec<f64>> {
        let times = self.solved.solution.event_times().to_vec()?;
        let mut times: Vec<f64> = times.into_iter().map(|time| self.span.model_time(time)).collect();
        // A model without events records no times at all.
        times.resize(self.lanes.len(), f64::NAN);
        Ok(times)
    }
}
