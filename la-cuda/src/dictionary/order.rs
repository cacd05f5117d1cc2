//! An order statistic, found a byte at a time.

use la_core::dictionary::NthLargest;
use la_core::{Buffer, Result};

use super::{address, sources};
use crate::Cuda;
use crate::runtime::Grid;

/// The bytes of a value, and the values of a byte. A block has a thread for each of those.
const DIGITS: usize = 4;
const BINS: usize = 256;
/// A thread takes at least this many values, to pay for its share of the histograms.
const VALUES_PER_THREAD: usize = 8;

pub(super) fn nth_largest(cuda: &Cuda, op: NthLargest<'_, Cuda>) -> Result<()> {
    let (source, histograms) = (sources::order(), Buffer::<u32, _>::zeros(cuda, DIGITS * BINS)?);
    let blocks = op.values.len().div_ceil(BINS * VALUES_PER_THREAD).min(4 * cuda.info().multiprocessors);
    let (count, place) = (op.values.len() as u64, op.place as u32);
    let [values, histograms, found] = [address(op.values), address(&histograms), address(op.found)];
    let counting = cuda.kernel(&source, "count_digits")?;
    // SAFETY: la-core checked the sizes and the place, and there is a histogram for each digit.
    unsafe {
        for digit in 0..DIGITS as u32 {
            counting.launch(Grid::new(blocks, BINS), &[&values, &count, &place, &digit, &histograms])?;
        }
        cuda.kernel(&source, "join_digits")?.launch(Grid::new(1, 32), &[&place, &histograms, &found])
    }
}
