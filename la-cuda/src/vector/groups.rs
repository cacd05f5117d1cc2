//! The three launch shapes of a reduction: many lanes a block, a block a lane, many blocks a lane.
//!
//! The shape depends on the lane's length alone, so a lane's result does not depend on its batch.

use super::THREADS;
use crate::runtime::{Divisor, Source};

/// The most elements that one block reduces.
const SEGMENT: usize = 1 << 14;
/// The longest lane that one warp reduces.
const WARP_LANE: usize = 2048;
/// The most loads that a thread has in flight for each operand.
const BATCH: usize = 8;

/// The kernels' `Items`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Items {
    pub(super) count: usize,
    pub(super) len: usize,
    segment_len: usize,
    segments: Divisor,
}

impl Items {
    pub(super) fn new(len: usize, lanes: usize) -> Self {
        let segments = len.div_ceil(SEGMENT);
        Self { count: lanes * segments, len, segment_len: SEGMENT, segments: Divisor::new(segments) }
    }

    /// The items in each lane. Beyond one, their results need another pass.
    pub(super) fn segments(&self) -> usize {
        self.len.div_ceil(SEGMENT)
    }

    /// The threads that share an item.
    fn group(&self) -> usize {
        match self.len {
            ..=4 => 1,
            len @ ..=WARP_LANE => len.div_ceil(BATCH).next_power_of_two().clamp(2, 32),
            _ => THREADS,
        }
    }

    pub(super) fn blocks(&self) -> usize {
        self.count.div_ceil(THREADS / self.group())
    }

    pub(super) fn specialise(&self, source: Source) -> Source {
        // Equal rounds leave no load idle, which would hold a register and move no byte.
        let each = self.len.clamp(1, SEGMENT).div_ceil(self.group());
        let batch = each.div_ceil(each.div_ceil(BATCH)).max(BATCH / 2);
        source.header("groups.cuh", include_str!("groups.cuh")).define("GROUP", self.group()).define("BATCH", batch)
    }
}
