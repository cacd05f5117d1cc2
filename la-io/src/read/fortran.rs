//! Rewriting Fortran order as C order, in one pass and in bounded memory.

use super::store::Store;
use crate::{Error, Result};

/// `shape` has no empty axis, and each value takes `size` bytes.
///
/// Every column (an index of the last axis) is contiguous in `source`. A slab of each is gathered
/// into whole rows, and each row is written where C order wants it.
pub(super) fn to_c_order(
    source: &Store,
    shape: &[usize],
    size: usize,
    memory_limit: u64,
    place: &str,
) -> Result<Store> {
    let (leading, width) = (&shape[..shape.len() - 1], shape[shape.len() - 1]);
    let rows: usize = leading.iter().product();
    let row_bytes = width * size;
    let mut target = Store::scratch((rows * row_bytes) as u64, memory_limit)?;
    let slab_rows = (memory_limit as usize / 8 / row_bytes).clamp(1, rows);
    let mut column = vec![0; slab_rows * size];
    let mut slab = vec![0; slab_rows * row_bytes];
    for first in (0..rows).step_by(slab_rows) {
        let count = slab_rows.min(rows - first);
        let slab = &mut slab[..count * row_bytes];
        for c in 0..width {
            let column = &mut column[..count * size];
            source.read_at(((c * rows + first) * size) as u64, column).map_err(|e| Error::input(place, e))?;
            for (row, value) in slab.chunks_exact_mut(row_bytes).zip(column.chunks_exact(size)) {
                row[c * size..][..size].copy_from_slice(value);
            }
        }
        if leading.len() == 1 {
            target.write_at((first * row_bytes) as u64, slab)?;
            continue;
        }
        for (at, row) in (first..).zip(slab.chunks_exact(row_bytes)) {
            target.write_at((c_position(at, leading) * row_bytes) as u64, row)?;
        }
    }
    Ok(target)
}

fn c_position(mut fortran_position: usize, shape: &[usize]) -> usize {
    shape.iter().fold(0, |position, &len| {
        let index = fortran_position % len;
        fortran_position /= len;
        position * len + index
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_past_the_memory_limit_is_reordered_through_a_file() {
        let mut fortran = vec![0; 210];
        for position in 0..210 {
            let (i, j, k) = (position / 21, position / 3 % 7, position % 3);
            fortran[i + 10 * (j + 7 * k)] = position as u8;
        }
        let store = to_c_order(&Store::Memory(fortran), &[10, 7, 3], 1, 100, "x").unwrap();
        assert!(matches!(store, Store::File { .. }));
        let mut reordered = [0; 210];
        store.read_at(0, &mut reordered).unwrap();
        assert!(reordered.into_iter().eq(0..210));
    }
}
