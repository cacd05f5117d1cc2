//! A ragged batch of arrow systems on a context, and the argument of its kernel.

mod layout;
mod portable;

use std::any::Any;

pub use layout::{ArrowPlace, ArrowShape};

use crate::backend::{Checked, check};
use crate::{Buffer, Context, Result, Scalar};

/// What defines a batch of arrow systems. [`ArrowPlace`] says where each system lies.
#[derive(Debug)]
#[non_exhaustive]
pub struct ArrowInputs<T: Scalar, C: Context> {
    /// Each row's symmetric `A`, column-major. Only the lower triangle is read.
    pub blocks: Buffer<T, C>,
    /// Each row's `Bᵀ` (`k × d`), column-major: entry `(a, j)` of `B` is at `a * k + j`.
    pub couplings: Buffer<T, C>,
    /// Each row's gradient.
    pub row_gradients: Buffer<T, C>,
    /// Each system's symmetric `C`, column-major. Only the lower triangle is read.
    pub borders: Buffer<T, C>,
    /// Each system's gradient by the border's unknowns.
    pub border_gradients: Buffer<T, C>,
    /// For each system, what is added to the diagonal of every `A`.
    pub row_ridges: Buffer<T, C>,
    /// For each system, what is added to the diagonal of `C`.
    pub border_ridges: Buffer<T, C>,
}

/// The results of a batch of arrow systems. Every number of a system that failed is NaN.
#[derive(Debug)]
#[non_exhaustive]
pub struct ArrowOutputs<T: Scalar, C: Context> {
    /// Each row's step.
    pub row_steps: Buffer<T, C>,
    /// Each system's step in the border's unknowns.
    pub border_steps: Buffer<T, C>,
    /// The Cholesky factor of each system's Schur complement, column-major, zero above the diagonal.
    pub border_factors: Buffer<T, C>,
    /// The logarithm of each system's determinant, ridges included.
    pub log_dets: Buffer<T, C>,
    /// The [code](crate::Status::code) of each system's status.
    pub status_codes: Buffer<u32, C>,
    /// For each system, the first of its rows that is not positive definite, or -1.
    pub failed_rows: Buffer<i64, C>,
}

/// The argument of [`arrow_step`](super::SolverKernels::arrow_step). There is at least one system,
/// and every buffer has the length that `places` gives it.
#[derive(Debug)]
#[non_exhaustive]
pub struct ArrowStep<'a, T: Scalar, C: Context> {
    /// Where each system lies.
    pub places: &'a [ArrowPlace],
    /// The systems.
    pub inputs: &'a ArrowInputs<T, C>,
    /// The results.
    pub outputs: &'a mut ArrowOutputs<T, C>,
    /// A flag for each system. Where it is 0 the system's results stay as they are.
    pub active: Option<&'a Buffer<i32, C>>,
    /// The backend's own tables and working memory, kept between calls with the same `places`.
    pub prepared: &'a mut Option<Box<dyn Any + Send + Sync>>,
}

/// The memory of a batch of arrow systems whose shapes are fixed.
#[derive(Debug)]
pub struct ArrowSystems<T: Scalar, C: Context> {
    places: Vec<ArrowPlace>,
    inputs: ArrowInputs<T, C>,
    outputs: ArrowOutputs<T, C>,
    prepared: Option<Box<dyn Any + Send + Sync>>,
}

impl<T: Scalar, C: Context> ArrowSystems<T, C> {
    /// Systems of these shapes, in which every input and output is zero.
    pub fn zeros(context: &C, shapes: &[ArrowShape]) -> Result<Self> {
        let mut places = Vec::with_capacity(shapes.len());
        let mut last = ArrowPlace::default();
        for &shape in shapes {
            last = last.next(shape)?;
            places.push(last.clone());
        }
        let zeros = |len| Buffer::zeros(context, len);
        let inputs = ArrowInputs {
            blocks: zeros(last.blocks.end)?,
            couplings: zeros(last.couplings.end)?,
            row_gradients: zeros(last.row_vectors.end)?,
            borders: zeros(last.border.end)?,
            border_gradients: zeros(last.border_vector.end)?,
            row_ridges: zeros(places.len())?,
            border_ridges: zeros(places.len())?,
        };
        let outputs = ArrowOutputs {
            row_steps: zeros(last.row_vectors.end)?,
            border_steps: zeros(last.border_vector.end)?,
            border_factors: zeros(last.border.end)?,
            log_dets: zeros(places.len())?,
            status_codes: Buffer::zeros(context, places.len())?,
            failed_rows: Buffer::zeros(context, places.len())?,
        };
        Ok(Self { places, inputs, outputs, prepared: None })
    }

    /// Where each system lies.
    pub fn places(&self) -> &[ArrowPlace] {
        &self.places
    }

    /// The systems.
    pub fn inputs(&self) -> &ArrowInputs<T, C> {
        &self.inputs
    }

    /// The systems, to be filled. A buffer may be exchanged for another of the same length.
    pub fn inputs_mut(&mut self) -> &mut ArrowInputs<T, C> {
        &mut self.inputs
    }

    /// The results of the latest [`step`](Self::step).
    pub fn outputs(&self) -> &ArrowOutputs<T, C> {
        &self.outputs
    }

    /// The inputs to write and the outputs to read, together.
    pub fn parts_mut(&mut self) -> (&mut ArrowInputs<T, C>, &ArrowOutputs<T, C>) {
        (&mut self.inputs, &self.outputs)
    }

    /// Solves every system, or those whose flag in `active` is not 0.
    pub fn step(&mut self, active: Option<&Buffer<i32, C>>) -> Result<()> {
        let Self { places, inputs, outputs, prepared } = self;
        let context = outputs.log_dets.context().clone();
        let last = places.last().cloned().unwrap_or_default();
        for (what, buffer, len) in [
            ("the length of blocks", &inputs.blocks, last.blocks.end),
            ("the length of couplings", &inputs.couplings, last.couplings.end),
            ("the length of row_gradients", &inputs.row_gradients, last.row_vectors.end),
            ("the length of borders", &inputs.borders, last.border.end),
            ("the length of border_gradients", &inputs.border_gradients, last.border_vector.end),
            ("the length of row_ridges", &inputs.row_ridges, places.len()),
            ("the length of border_ridges", &inputs.border_ridges, places.len()),
        ] {
            check::context("arrow", &context, buffer.context())?;
            check::size("arrow", what, len, buffer.len())?;
        }
        super::check_flags("arrow", &context, places.len(), active)?;
        if places.is_empty() {
            return Ok(());
        }
        context.arrow_step(Checked::new(ArrowStep { places, inputs, outputs, active, prepared }))
    }
}
