//! The second factors of the QR lanes that need pivoting.
//!
//! The factors that users and backends see always satisfy `A = QR`. That form has no place for exchanges, so
//! a lane that needs them keeps other factors here, and its solutions and determinant come from those.

use std::collections::BTreeMap;

use super::{DenseShape, DenseSubstitute, Method};
use crate::backend::{Checked, Target, check, host_zeros};
use crate::solver::rounding::PivotedQr;
use crate::{Buffer, Context, Result, Scalar, Status};

/// The pivoted factors of those lanes of a batch that have them.
#[derive(Debug)]
pub struct PivotedLanes<T: Scalar, C: Context> {
    /// Factors in host memory, by lane. A factoring kernel only adds to them, and no other kernel reads them:
    /// la-core replaces what those give for these lanes.
    pub on_host: BTreeMap<usize, PivotedQr<T>>,
    /// The memory of a backend that [keeps them itself](crate::backend::SolverKernels::pivoted_qr_len).
    pub on_device: Option<PivotedStorage<T, C>>,
}

/// Room for every lane's pivoted factors, laid out as the backend likes.
#[derive(Debug)]
pub struct PivotedStorage<T: Scalar, C: Context> {
    /// Not 0 for a lane that has them.
    pub flags: Buffer<i32, C>,
    /// The factors. Those of a lane whose flag is 0 are unspecified.
    pub factors: Buffer<T, C>,
}

/// What a pivoted lane's right-hand sides solve to.
struct Solved<T> {
    lane: usize,
    solutions: Vec<T>,
}

impl<T: Scalar, C: Context> PivotedLanes<T, C> {
    /// A batch in which no lane is pivoted yet.
    pub(super) fn new(context: &C, shape: DenseShape, lanes: usize) -> Result<Self> {
        let per_lane = if shape.method == Method::Qr { C::pivoted_qr_len(shape) } else { 0 };
        let on_device = match check::count(shape.operation(), &[per_lane, lanes])? {
            0 => None,
            len => {
                Some(PivotedStorage { flags: Buffer::zeros(context, lanes)?, factors: Buffer::scratch(context, len)? })
            }
        };
        Ok(Self { on_host: BTreeMap::new(), on_device })
    }

    /// Drops the host's factors of the lanes that are about to be factored again.
    pub(super) fn forget(&mut self, active: Option<&Buffer<i32, C>>) -> Result<()> {
        match active {
            Some(flags) if !self.on_host.is_empty() => {
                let flags = flags.reach(0..flags.len())?;
                self.on_host.retain(|&lane, _| flags[lane] == 0);
            }
            _ => self.on_host.clear(),
        }
        Ok(())
    }

    /// Has the backend do `call`, and replaces the results of the lanes that are pivoted on the host.
    pub(super) fn substitute(&self, context: &C, mut call: DenseSubstitute<'_, T, C>) -> Result<()> {
        if self.on_host.is_empty() {
            return context.dense_substitute(Checked::new(call));
        }
        // These come first, since the backend may overwrite the right-hand sides.
        let solved = self.solve_on_host(&call)?;
        context.dense_substitute(Checked::new(DenseSubstitute {
            solutions: Target { buffer: &mut *call.solutions.buffer, layout: call.solutions.layout },
            outcomes: call.outcomes.as_deref_mut(),
            ..call
        }))?;
        let (mut target, mut ends) = (call.solutions.reach()?, Vec::new());
        for Solved { lane, mut solutions } in solved {
            let status = if solutions.iter().all(|x| x.is_finite()) { Status::Success } else { Status::NotFinite };
            if !status.is_success() {
                solutions.fill(T::nan());
            }
            target.lane(lane).copy_from_slice(&solutions);
            ends.push((lane, status.code()));
        }
        target.commit()?;
        // The lanes' factors are good, so their failed pivots are -1 already.
        let Some(outcomes) = call.outcomes else { return Ok(()) };
        let mut codes = outcomes.status_codes.reach_mut(0..outcomes.status_codes.len())?;
        ends.into_iter().for_each(|(lane, code)| codes.all()[lane] = code);
        codes.commit()
    }

    fn solve_on_host(&self, call: &DenseSubstitute<'_, T, C>) -> Result<Vec<Solved<T>>> {
        let (DenseShape { rows, cols, .. }, repeat) = (call.shape, call.factors.layout.repeat);
        let rhs = call.rhs.unwrap_or(call.solutions.as_operand()).reach()?;
        let active = call.active.map(|flags| flags.reach(0..flags.len())).transpose()?;
        let (mut x, mut solved) = (host_zeros::<T>(rows)?, Vec::new());
        for (owner, factors) in &self.on_host {
            let lanes = owner * repeat..(owner + 1) * repeat;
            for lane in lanes.filter(|&lane| active.as_ref().is_none_or(|flags| flags[lane] != 0)) {
                let mut solutions = host_zeros::<T>(call.sides * cols)?;
                for (b, solution) in rhs.lane(lane).chunks_exact(rows).zip(solutions.chunks_exact_mut(cols)) {
                    factors.solve(b, &mut x);
                    solution.copy_from_slice(&x[..cols]);
                }
                solved.push(Solved { lane, solutions });
            }
        }
        Ok(solved)
    }

    /// Replaces the determinants of the lanes that are pivoted on the host.
    pub(super) fn replace_log_dets(&self, logs: &mut Buffer<T, C>, signs: &mut Buffer<T, C>) -> Result<()> {
        if self.on_host.is_empty() {
            return Ok(());
        }
        let (mut logs, mut signs) = (logs.reach_mut(0..logs.len())?, signs.reach_mut(0..signs.len())?);
        for (&lane, factors) in &self.on_host {
            (logs.all()[lane], signs.all()[lane]) = factors.log_det();
        }
        logs.commit()?;
        signs.commit()
    }
}
