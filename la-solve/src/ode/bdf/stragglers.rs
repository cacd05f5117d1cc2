//! A retired lane skips the costly operations but not all of them. So when few lanes are left and
//! they go on for long, they start again as a batch of their own, and take the same steps there.

/// Lanes count as few when they are at most one in this many.
const SPARSENESS: usize = 8;
/// A batch smaller than this costs no more than its launches do.
const LEAST_LANES: usize = 64;

/// Waits as long as starting again would cost, which is never much worse than the best choice.
#[derive(Default)]
pub(super) struct Patience {
    readbacks: usize,
    sparse_readbacks: usize,
}

impl Patience {
    pub fn has_run_out(&mut self, left: usize, lanes: usize) -> bool {
        self.readbacks += 1;
        self.sparse_readbacks += usize::from(left * SPARSENESS <= lanes);
        lanes >= LEAST_LANES && self.sparse_readbacks > 1 && self.sparse_readbacks * lanes >= self.readbacks * left
    }
}
