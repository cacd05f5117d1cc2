//! Candidate frames for a cold start.
//!
//! Random frames pair up directions of different subspaces and never part them. So single atoms, the
//! scouts, are trained first, and each is widened to the directions in which its own rows vary more
//! than rows in general do.

use la_core::dictionary::{Atoms, DictionaryShape, Gate, MAX_K, Selection};
use la_core::{Buffer, Context, Error, Matrix, Result, Vector};
use nalgebra::DMatrix;
use rand::Rng;
use rand::distr::weighted::WeightedIndex;

use super::{Frames, algebra, squared_lengths};

/// The steps of subspace iteration, and the vectors that it carries beyond those wanted.
const ITERATIONS: usize = 6;
const SPARE_VECTORS: usize = 2;
/// The scouts that are widened at once.
const SCOUTS_AT_ONCE: usize = 2048;

/// Unit atoms along rows of `residuals`, drawn in proportion to the fourth power of their length.
pub(crate) fn draw_scouts<C: Context>(
    residuals: &Buffer<f32, C>,
    width: usize,
    count: usize,
    rng: &mut impl Rng,
) -> Result<Frames> {
    let weights = squared_lengths(residuals.try_clone()?, width)?.into_iter().map(|squares| squares * squares + 1e-300);
    let rows = WeightedIndex::new(weights)
        .map_err(|cause| Error::invalid("train", format!("the rows are too large: {cause}")))?;
    let picks = Buffer::from_vec(residuals.context(), (0..count).map(|_| rng.sample(&rows) as u32).collect())?;
    let picked = Selection::new(DictionaryShape::of(residuals.len(), width, 1)?, residuals, &picks, count)?;
    let values = picked.decode(&Buffer::from_vec(residuals.context(), vec![1.0; count])?, None)?.to_vec()?;
    let mut scouts = Frames::new(width, 1, values);
    scouts.each_mut().for_each(|scout| algebra::orthonormalise(scout, width));
    Ok(scouts)
}

/// For each scout, the top `block` eigenvectors of the second moment of its `share` best rows, less
/// that of all rows. No matrix is formed for a scout: routing finds the rows, with their roles swapped.
pub(crate) fn widen<C: Context>(
    scouts: Frames,
    block: usize,
    (rows, residuals): (&Buffer<f32, C>, &Buffer<f32, C>),
    share: usize,
    rng: &mut impl Rng,
) -> Result<Frames> {
    if block == 1 {
        return Ok(scouts);
    }
    let (context, width) = (rows.context(), scouts.width);
    let (mut background, vectors) = (second_moment(rows, width)?, (block + SPARE_VECTORS).min(width));
    // The more of the rows a block has, the more of the background is its own, and must not be taken off.
    background.scale(1.0 - share as f32 / (rows.len() / width) as f32)?;
    let searchable = Atoms::new(residuals.try_clone()?, None, width, 1, Gate::Norm)?;
    let mut frames = Frames::new(width, block, Vec::new());
    for scouts in scouts.values.chunks(SCOUTS_AT_ONCE * width) {
        let nearest = searchable.route(&Buffer::from_slice(context, scouts)?, share.clamp(2 * block, MAX_K))?;
        let near = Selection::new(searchable.shape(), rows, nearest.indices(), nearest.rows())?;
        let mut images = Vec::new();
        for scout in scouts.chunks_exact(width) {
            images.extend(scout.iter().copied().chain((width..vectors * width).map(|_| rng.random_range(-1.0..1.0))));
        }
        let mut bases = Vec::new();
        for _ in 0..ITERATIONS {
            images.chunks_exact_mut(vectors * width).for_each(|basis| algebra::orthonormalise(basis, width));
            bases = images;
            images = contrast(&near, &background, &bases, vectors)?;
        }
        for (basis, image) in bases.chunks_exact(vectors * width).zip(images.chunks_exact(vectors * width)) {
            frames.values.extend(best_combinations(basis, image, block, width));
        }
    }
    Ok(frames)
}

fn second_moment<C: Context>(rows: &Buffer<f32, C>, width: usize) -> Result<Matrix<f32, C>> {
    let count = rows.len() / width;
    let columns: Matrix<f32, C> = Vector::from_buffer(rows.len(), 1, rows.try_clone()?)?.into_matrix(width, count)?;
    let mut shares = columns.transpose()?;
    shares.divide(count as f32)?;
    columns.try_mul(&shares)
}

/// Applies each scout's contrast matrix to its `vectors` rows of `bases`.
fn contrast<C: Context>(
    near: &Selection<'_, C>,
    background: &Matrix<f32, C>,
    bases: &[f32],
    vectors: usize,
) -> Result<Vec<f32>> {
    let (context, width) = (background.context(), near.shape().width);
    let mut images =
        background.try_mul(&Matrix::from_slice(context, width, bases.len() / width, 1, bases)?)?.to_vec()?;
    for vector in 0..vectors {
        let own: Vec<f32> = bases.chunks_exact(width).skip(vector).step_by(vectors).flatten().copied().collect();
        let sums = near.decode(&near.project(&Buffer::from_vec(context, own)?)?, None)?.to_vec()?;
        for (image, sum) in images.chunks_exact_mut(width).skip(vector).step_by(vectors).zip(sums.chunks_exact(width)) {
            image.iter_mut().zip(sum).for_each(|(image, sum)| *image = sum / near.k() as f32 - *image);
        }
    }
    Ok(images)
}

/// The `block` combinations of `basis` with the largest Ritz values.
fn best_combinations(basis: &[f32], image: &[f32], block: usize, width: usize) -> Vec<f32> {
    let pairs = algebra::eigenpairs(algebra::products(basis, image, width));
    let weight = |i: usize, j: usize| pairs.get(i).map_or(f64::from(i == j), |pair| pair.vector[j]);
    let mut frame = vec![0.0; block * width];
    algebra::add_product(&mut frame, &DMatrix::from_fn(block, basis.len() / width, weight), basis, width);
    algebra::orthonormalise(&mut frame, width);
    frame
}
