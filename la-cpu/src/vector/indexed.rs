//! Gathers and scatters.

use std::ops::Range;

use la_core::backend::{CopyIndexed, Positions, Source};

use super::pieces::{PIECE, pieces};
use super::reader::Reader;
use crate::Cpu;
use crate::memory::HostBuffer;
use crate::simd::Real;

/// [`Positions`] with the list as a slice, so that a loop does not look it up for each element.
#[derive(Clone, Copy)]
enum HostPositions<'a> {
    Every(usize),
    Listed(&'a [u64]),
}

impl<'a> HostPositions<'a> {
    fn new(positions: &Positions<'a, Cpu>) -> Self {
        match *positions {
            Positions::Every(step) => Self::Every(step),
            Positions::Listed(list) => Self::Listed(list.slice()),
        }
    }

    #[inline(always)]
    fn at(self, index: usize) -> usize {
        match self {
            Self::Every(step) => index * step,
            Self::Listed(list) => list[index] as usize,
        }
    }
}

pub(super) fn run<T: Real>(cpu: &Cpu, call: CopyIndexed<'_, T, Cpu>) {
    let CopyIndexed { out, to, source, count, .. } = call;
    let layout = out.layout();
    // A gather writes its lanes in order, so one can be cut. A scatter needs each lane whole.
    let in_order = matches!(to, Positions::Every(1)) && count == layout.len;
    let size = if in_order { PIECE } else { layout.len.saturating_mul((PIECE / count).max(1)) };
    cpu.for_each(2 * count * layout.lanes, pieces(out, size), |mut piece| {
        let Range { start, end } = if in_order { piece.cut.elements.clone() } else { 0..count };
        let to = HostPositions::new(&to);
        match &source {
            Source::Value(value) => {
                for (_, out) in piece.lanes() {
                    (start..end).for_each(|index| out[to.at(index) - start] = *value);
                }
            }
            Source::Elements(x, from) => {
                let (x, from) = (Reader::new(*x), HostPositions::new(from));
                for (lane, out) in piece.lanes() {
                    let x = x.lane(lane);
                    (start..end).for_each(|index| out[to.at(index) - start] = x[from.at(index)]);
                }
            }
        }
    });
}
