//! Choosing each row's frames, and fitting their codes jointly.

use la_core::dictionary::{Atoms, NO_BLOCK, Selection, Support, defined};
use la_core::{Buffer, Context, Matrix, Result, Status, Vector};
use la_solve::dense::{self, Method};

use super::{Frames, split};
use crate::{Encoding, Gate};

/// What is added to the diagonal of the Gram matrix, whose entries are at most 1.
const RIDGE: f32 = 1e-4;

/// How a row chooses its frames. Either way, their codes are then fitted together by least squares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Coder {
    /// One at a time, each the best for what the others leave, and then each once more.
    #[default]
    Greedy,
    /// The `k` largest gates of the row itself. It is faster, and leaves more error.
    TopK,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Search {
    OneShot,
    Greedy,
    /// Greedy, and then each block in turn is dropped and picked afresh.
    Repicking,
}

impl Search {
    pub(crate) fn training(coder: Coder) -> Self {
        if coder == Coder::TopK { Self::OneShot } else { Self::Greedy }
    }

    pub(crate) fn finishing(coder: Coder) -> Self {
        if coder == Coder::TopK { Self::OneShot } else { Self::Repicking }
    }
}

/// Rows with their blocks and the codes that fit best.
pub(crate) struct Coded<'a, C: Context> {
    frames: &'a Atoms<C>,
    rows: &'a Buffer<f32, C>,
    support: Support<C>,
    pub(crate) codes: Buffer<f32, C>,
}

/// Codes `rows` with `k` of `frames`, of which there are at least that many.
pub(crate) fn code<'a, C: Context>(
    frames: &'a Atoms<C>,
    rows: &'a Buffer<f32, C>,
    k: usize,
    search: Search,
) -> Result<Coded<'a, C>> {
    let mut coded =
        Coded { frames, rows, support: Support::empty(rows.context())?, codes: Buffer::scratch(rows.context(), 0)? };
    let one_shot = search == Search::OneShot;
    let offered = frames.route(rows, if one_shot { k } else { 1 })?;
    for _ in 0..offered.k() {
        coded.support = coded.support.changed(frames, rows, 0, Some(&offered), RIDGE)?;
    }
    coded.refit()?;
    for held in offered.k()..k {
        coded.pick(held)?;
    }
    for _ in (0..k).filter(|_| search == Search::Repicking && k > 1) {
        coded.support = coded.support.changed(frames, rows, 1, None, RIDGE)?;
        coded.refit()?;
        coded.pick(k - 1)?;
    }
    Ok(coded)
}

/// What `frames` leave of any number of rows.
pub(crate) fn residuals<C: Context>(
    frames: &Frames,
    rows: &Buffer<f32, C>,
    k: usize,
    search: Search,
) -> Result<Buffer<f32, C>> {
    let (atoms, mut all, mut done) = (frames.on(rows.context())?, Buffer::scratch(rows.context(), rows.len())?, 0);
    for chunk in split(rows, frames.shape(), k) {
        let left = code(&atoms, &chunk?, k, search)?.residual()?;
        all.copy_from(done, &left, 0, left.len())?;
        done += left.len();
    }
    Ok(all)
}

impl<C: Context> Coded<'_, C> {
    fn count(&self) -> usize {
        self.rows.len() / self.frames.shape().width
    }

    pub(crate) fn selection(&self) -> Result<Selection<'_, C>> {
        Selection::new(self.frames.shape(), self.frames.values(), &self.support.indices, self.count())
    }

    pub(crate) fn residual(&self) -> Result<Buffer<f32, C>> {
        self.selection()?.residual(self.rows, &self.codes, None)
    }

    /// Adds the block that best matches the residual. One more than are `held` is sure to offer a new one.
    fn pick(&mut self, held: usize) -> Result<()> {
        let offered = self.frames.route(&self.residual()?, held + 1)?;
        self.support = self.support.changed(self.frames, self.rows, 0, Some(&offered), RIDGE)?;
        self.refit()
    }

    fn refit(&mut self) -> Result<()> {
        let (count, order) = (self.count(), self.support.projections.len() / self.count());
        let gram = std::mem::replace(&mut self.support.gram, Buffer::scratch(self.rows.context(), 0)?);
        let gram: Matrix<f32, C> = Vector::from_buffer(order * order, count, gram)?.into_matrix(order, order)?;
        let projections = Vector::from_buffer(order, count, self.support.projections.try_clone()?)?;
        self.codes = dense::solve(Method::Cholesky, &gram, &projections)?.into_x().into_buffer();
        self.support.gram = gram.into_vector().into_buffer();
        Ok(())
    }

    pub(crate) fn read(&self) -> Result<HostCodes> {
        let (k, block) = (self.support.indices.len() / self.count(), self.frames.shape().block);
        Ok(HostCodes { k, block, indices: self.support.indices.to_vec()?, codes: self.codes.to_vec()? })
    }
}

/// `k` blocks for each row with their codes, in the order picked.
#[derive(Clone)]
pub(crate) struct HostCodes {
    pub(crate) k: usize,
    pub(crate) block: usize,
    pub(crate) indices: Vec<u32>,
    pub(crate) codes: Vec<f32>,
}

impl HostCodes {
    pub(crate) fn code(&self, place: usize) -> &[f32] {
        &self.codes[place * self.block..][..self.block]
    }

    /// Appends the rows to `encoding`, each with its longest code first. `angles` may be empty.
    pub(crate) fn rank_into(&self, angles: &[f32], encoding: &mut Encoding) {
        for first in (0..self.indices.len()).step_by(self.k) {
            let mut ranked: Vec<_> =
                (first..first + self.k).map(|at| (defined::gate(Gate::Norm, self.code(at)), at)).collect();
            ranked.sort_by(|a, b| defined::rank((a.0, self.indices[a.1]), (b.0, self.indices[b.1])));
            let valid = ranked.iter().all(|entry| entry.0.is_finite());
            for (gate, at) in ranked {
                match valid {
                    true => encoding.push(self.indices[at], gate, self.code(at)),
                    false => encoding.push(NO_BLOCK, f32::NAN, &vec![f32::NAN; self.block]),
                }
                encoding.angles.extend(angles.get(at).map(|&angle| if valid { angle } else { f32::NAN }));
            }
            encoding.end_row(if valid { Status::Success } else { Status::NotFinite });
        }
    }
}
