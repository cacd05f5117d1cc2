//! The transpose.

use la_core::backend::Transpose;

use crate::Cpu;
use crate::simd::Real;
use crate::vector::pieces::{PIECE, pieces};
use crate::vector::reader::Reader;

/// The columns of the source that are read together, so that its cache lines are used whole.
const BLOCK: usize = 16;

pub(super) fn run<T: Real>(cpu: &Cpu, call: Transpose<'_, T, Cpu>) {
    let Transpose { out, a, rows, cols, .. } = call;
    let (a, work) = (Reader::new(a), 2 * rows * cols * out.layout().lanes);
    cpu.for_each(work, pieces(out, cols * (PIECE / cols).max(BLOCK)), |mut piece| {
        let (first_row, count) = (piece.cut.elements.start / cols, piece.cut.elements.len() / cols);
        for (lane, out) in piece.lanes() {
            let a = &a.lane(lane)[first_row..];
            for first_col in (0..cols).step_by(BLOCK) {
                for row in 0..count {
                    for col in first_col..cols.min(first_col + BLOCK) {
                        out[row * cols + col] = a[col * rows + row];
                    }
                }
            }
        }
    });
}
