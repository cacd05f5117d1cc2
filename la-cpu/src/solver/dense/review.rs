//! The outcomes of a tile in which some lane failed, or did not pass the screen.

use la_core::Result;
use la_core::solver::rounding::{self, Failure};
use la_core::solver::{DenseShape, Method};
use pulp::Simd;

use super::tile::Tile;
use super::{Run, Source};
use crate::simd::{Pack, Real};
use crate::solver::scratch::slots_mut;
use crate::solver::shuffle::MAX_WIDTH;
use crate::solver::take;

/// Room for one lane's factors and the working memory of its review. LU also has a row order, and LU and QR
/// may have to copy their matrix into column-major order.
pub(super) fn spare_len(shape: DenseShape) -> usize {
    let matrices = if shape.method == Method::Cholesky { 1 } else { 2 };
    matrices * shape.rows * shape.cols + shape.order_len() + rounding::work_len(shape.cols)
}

/// Gives the lane in each slot its outcome, after `tile` has factored `matrices` and solved for any `rhs`.
#[cold]
#[inline(never)]
pub(super) fn settle<T: Real, S: Simd>(
    lanes: &[usize],
    tile: &mut Tile<'_, T, S>,
    run: &mut Run<'_, T>,
    matrices: Source<'_, T>,
    rhs: Option<Source<'_, T>>,
) -> Result<()> {
    let mut is_refactored = [false; MAX_WIDTH];
    for (slot, &lane) in lanes.iter().enumerate() {
        // Spare slots repeat the last lane.
        if slot > 0 && lane == lanes[slot - 1] {
            break;
        }
        let mut failure = tile.failure(slot);
        if failure.is_some() || tile.findings.suspects.as_slice()[slot] != T::zero() {
            if tile.shape.method == Method::Lu {
                failure = refactor(tile, slot, run, lane, matrices, rhs);
                is_refactored[slot] = failure.is_none();
            } else {
                failure = review(tile, slot, failure);
                if tile.shape.method == Method::Qr {
                    let (factors, room) = tile.spare.split_at_mut(tile.shape.rows * tile.shape.cols);
                    let (matrix, plain) =
                        (matrices.matrix(lane, tile.shape, room), failure.is_none().then_some(&*factors));
                    if run.settle_pivoted(lane, matrix, plain, rhs)? {
                        continue;
                    }
                }
            }
        }
        run.settle(lane, failure, rhs.is_some() && !is_refactored[slot]);
    }
    if rhs.is_none() || !is_refactored.contains(&true) {
        return Ok(());
    }
    // The tile substitutes as it does with stored factors, so that both forms give the same bits.
    let fused = std::mem::replace(&mut tile.fused, false);
    tile.substitute();
    tile.fused = fused;
    for (slot, &lane) in lanes.iter().enumerate().filter(|&(slot, _)| is_refactored[slot]) {
        run.result(lane).iter_mut().zip(&*tile.extra()).for_each(|(x, pack)| *x = pack.as_slice()[slot]);
        run.settle(lane, None, true);
    }
    Ok(())
}

/// The first pivot at fault in a slot's Cholesky or QR factors, which stopped at `failure`.
/// It leaves those factors at the start of the tile's spare memory.
fn review<T: Real, S: Simd>(tile: &mut Tile<'_, T, S>, slot: usize, failure: Option<Failure>) -> Option<Failure> {
    let DenseShape { rows, cols, .. } = tile.shape;
    let (factors, work) = tile.spare.split_at_mut(rows * cols);
    for (column, packs) in factors.chunks_exact_mut(rows).zip(tile.entries.chunks_exact(tile.stride)) {
        column.iter_mut().zip(packs).for_each(|(entry, pack)| *entry = pack.as_slice()[slot]);
    }
    rounding::review(tile.shape, factors, failure, work)
}

/// Factors a lane again by the reviewed LU. The factors become the lane's result, or if there is an
/// `rhs`, go into the slot with it, ready for substitution.
fn refactor<T: Real, S: Simd>(
    tile: &mut Tile<'_, T, S>,
    slot: usize,
    run: &mut Run<'_, T>,
    lane: usize,
    matrices: Source<'_, T>,
    rhs: Option<Source<'_, T>>,
) -> Option<Failure> {
    let (n, mut work) = (tile.shape.cols, &mut *tile.spare);
    let (factors, order) = (take(&mut work, n * n), &mut bytemuck::cast_slice_mut(take(&mut work, n))[..n]);
    let matrix = matrices.matrix(lane, tile.shape, take(&mut work, n * n));
    if let Some(failure) = rounding::reviewed_lu(matrix, factors, order, work) {
        return Some(failure);
    }
    let Some(rhs) = rhs else {
        let first = run.index(lane) * n;
        run.order[first..][..n].copy_from_slice(order);
        run.result(lane).copy_from_slice(factors);
        return None;
    };
    let (width, stride, rhs) = (Pack::<T, S>::WIDTH, tile.stride, rhs.lane(lane));
    let (entries, reciprocals) = (&mut slots_mut(tile.entries)[slot..], &mut slots_mut(tile.reciprocals)[slot..]);
    for (j, column) in factors.chunks_exact(n).enumerate() {
        column.iter().enumerate().for_each(|(i, &entry)| entries[(j * stride + i) * width] = entry);
        entries[(n * stride + j) * width] = rhs[order[j] as usize];
        reciprocals[j * width] = T::one() / column[j];
    }
    None
}
