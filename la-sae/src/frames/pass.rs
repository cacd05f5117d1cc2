//! One pass of training: code rows chunk by chunk, then move every frame to fit its own rows.

use la_core::dictionary::Atoms;
use la_core::{Buffer, Context, Error, Result};
use nalgebra::DMatrix;

use super::{Frames, Search, algebra, code, squared_lengths};

/// The sums of a pass. Their size does not depend on the number of rows.
pub(crate) struct Pass<C: Context> {
    frames: Atoms<C>,
    k: usize,
    search: Search,
    /// For each frame, `ZᵀR`: its codes times the residuals of their rows.
    pulls: Buffer<f32, C>,
    /// For each frame, `ZᵀZ`.
    scatters: Vec<f64>,
    code_sums: Vec<f64>,
    totals: Totals,
}

/// What a pass saw, before the frames moved.
pub(crate) struct Totals {
    pub(crate) loss: f64,
    pub(crate) uses: Vec<u64>,
    /// The sum of the decoded rows.
    pub(crate) decoded: Vec<f64>,
}

impl<C: Context> Pass<C> {
    pub(crate) fn new(context: &C, frames: &Frames, k: usize, search: Search) -> Result<Self> {
        let shape = frames.shape();
        Ok(Self {
            frames: frames.on(context)?,
            k,
            search,
            pulls: Buffer::zeros(context, frames.values.len())?,
            scatters: vec![0.0; shape.atoms() * shape.block],
            code_sums: vec![0.0; shape.atoms()],
            totals: Totals { loss: 0.0, uses: vec![0; shape.blocks], decoded: vec![0.0; shape.width] },
        })
    }

    pub(crate) fn add(&mut self, rows: &Buffer<f32, C>) -> Result<()> {
        let (coded, shape) = (code(&self.frames, rows, self.k, self.search)?, self.frames.shape());
        let residual = coded.residual()?;
        coded.selection()?.accumulate(&residual, &coded.codes, &mut self.pulls)?;
        self.totals.loss += squared_lengths(residual, shape.width)?.iter().sum::<f64>();
        if !self.totals.loss.is_finite() {
            return Err(Error::invalid("train", "the rows are so large that their codes overflow f32"));
        }
        let host = coded.read()?;
        for (&frame, code) in host.indices.iter().zip(host.codes.chunks_exact(shape.block)) {
            self.totals.uses[frame as usize] += 1;
            for (atom, &own) in (frame as usize * shape.block..).zip(code) {
                self.code_sums[atom] += f64::from(own);
                let scatter = &mut self.scatters[atom * shape.block..];
                scatter.iter_mut().zip(code).for_each(|(sum, &other)| *sum += f64::from(own) * f64::from(other));
            }
        }
        Ok(())
    }

    /// Sets each frame `U` to the orthonormal one nearest to `U + (ZᵀZ)⁻¹ZᵀR`.
    pub(crate) fn finish(mut self, frames: &mut Frames) -> Result<Totals> {
        let (width, block, pulls) = (frames.width, frames.block, self.pulls.to_vec()?);
        for (atom, sum) in frames.values.chunks_exact(width).zip(&self.code_sums) {
            self.totals.decoded.iter_mut().zip(atom).for_each(|(total, &value)| *total += sum * f64::from(value));
        }
        let sums = pulls.chunks_exact(block * width).zip(self.scatters.chunks_exact(block * block));
        for (frame, (pull, scatter)) in frames.each_mut().zip(sums) {
            let scatter = DMatrix::from_column_slice(block, block, scatter);
            let ridge = DMatrix::from_diagonal_element(block, block, 1e-6 * scatter.trace());
            if let Some(factor) = (scatter + ridge).cholesky() {
                algebra::add_product(frame, &factor.inverse(), pull, width);
                algebra::polar(frame, width);
            }
        }
        Ok(self.totals)
    }
}
