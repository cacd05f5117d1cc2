//! Cutting a batch into tasks, by its shape alone.

use std::ops::Range;

use la_core::Element;
use la_core::backend::Target;

use crate::Cpu;
use crate::memory;

/// The elements in a task of a kernel that does little with each.
pub(crate) const PIECE: usize = 1 << 14;

/// Several whole lanes, or part of one.
#[derive(Clone)]
pub(crate) struct Cut {
    pub(crate) lanes: Range<usize>,
    pub(crate) elements: Range<usize>,
}

/// Cuts of at most `size` elements, in memory order. `len` and `size` are not zero.
pub(crate) fn cuts(len: usize, lanes: usize, size: usize) -> impl Iterator<Item = Cut> + Send {
    let (together, parts) = ((size / len).max(1), len.div_ceil(size));
    (0..lanes.div_ceil(together) * parts).map(move |index| {
        let (lane, start) = (index / parts * together, index % parts * size);
        Cut { lanes: lane..lanes.min(lane + together), elements: start..len.min(start + size) }
    })
}

/// A cut of a target, with its elements.
pub(crate) struct Piece<'a, E> {
    pub(crate) cut: Cut,
    /// From the cut's first element to its last.
    pub(crate) out: &'a mut [E],
    pub(crate) stride: usize,
}

impl<E> Piece<'_, E> {
    /// Each lane's number, with its part of the cut.
    #[inline(always)]
    pub(crate) fn lanes(&mut self) -> impl Iterator<Item = (usize, &mut [E])> {
        let len = self.cut.elements.len();
        self.cut.lanes.clone().zip(self.out.chunks_mut(self.stride).map(move |lane| &mut lane[..len]))
    }
}

/// The pieces of `lanes` lanes of `len` elements, which start `stride` apart in `rest`.
pub(crate) fn split<E: Send>(
    mut rest: &mut [E],
    (len, lanes, stride): (usize, usize, usize),
    size: usize,
) -> impl Iterator<Item = Piece<'_, E>> + Send {
    let mut taken = 0;
    cuts(len, lanes, size).map(move |cut| {
        let start = cut.lanes.start * stride + cut.elements.start;
        let end = (cut.lanes.end - 1) * stride + cut.elements.end;
        let (head, tail) = std::mem::take(&mut rest).split_at_mut(end - taken);
        let out = &mut head[start - taken..];
        (rest, taken) = (tail, end);
        Piece { cut, out, stride }
    })
}

/// The pieces of a target.
pub(crate) fn pieces<E: Element>(target: Target<'_, E, Cpu>, size: usize) -> impl Iterator<Item = Piece<'_, E>> + Send {
    let layout = target.layout();
    split(&mut memory::target_array(target)[layout.span()], (layout.len, layout.lanes, layout.stride), size)
}
