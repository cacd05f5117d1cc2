//! Reading strided, broadcast lanes.

use std::ops::Range;

use la_core::Element;
use la_core::backend::Operand;
use pulp::Simd;

use crate::Cpu;
use crate::memory;
use crate::simd::{Pack, Real, prefetch};

/// The elements of short lanes that are processed as one run: small enough for the first-level cache.
pub(super) const TILE: usize = 512;

/// An operand's lanes.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a, E> {
    values: &'a [E],
    len: usize,
    stride: usize,
    repeat: usize,
}

impl<'a, E: Element> Reader<'a, E> {
    pub(crate) fn new(operand: Operand<'a, E, Cpu>) -> Self {
        let layout = operand.layout();
        let values = &memory::operand_array(operand)[layout.span()];
        match layout.lanes {
            1 => Self::shared(values),
            _ => Self { values, len: layout.len, stride: layout.stride, repeat: layout.repeat },
        }
    }

    /// One lane that every lane of the operation reads.
    pub(crate) fn shared(values: &'a [E]) -> Self {
        Self { values, len: values.len(), stride: 0, repeat: 1 }
    }

    /// Contiguous lanes as a single one.
    pub(super) fn joined(self) -> Self {
        Self::shared(self.values)
    }

    /// The same lanes, narrowed to some of their elements.
    #[inline(always)]
    pub(crate) fn part(self, elements: Range<usize>) -> Self {
        Self { values: &self.values[elements.start..], len: elements.len(), ..self }
    }

    /// Starts loading a lane that comes soon, if there is such a lane and it has its own elements.
    #[inline(always)]
    pub(crate) fn prefetch(&self, lane: usize) {
        if self.repeat == 1
            && self.stride > 0
            && let Some(rest) = self.values.get(lane * self.stride..)
        {
            prefetch(&rest[..self.len.min(rest.len())]);
        }
    }

    #[inline(always)]
    pub(crate) fn lane(&self, lane: usize) -> &'a [E] {
        let own = if self.repeat == 1 { lane } else { lane / self.repeat };
        &self.values[own * self.stride..][..self.len]
    }
}

/// Presents consecutive short lanes as one run, copying them only if they are not one already.
pub(super) struct Tiler<'a, T> {
    reader: Reader<'a, T>,
    tile: Vec<T>,
    /// How much of the tile holds copies of a shared lane, which stay right for the next run.
    repeated: usize,
}

impl<'a, T: Real> Tiler<'a, T> {
    pub(super) fn new(reader: Reader<'a, T>) -> Self {
        Self { reader, tile: Vec::new(), repeated: 0 }
    }

    /// The `len` elements of each of `lanes`. Lanes of one element are stretched to `len`, if that fits a register.
    #[inline(always)]
    pub(super) fn run<S: Simd>(&mut self, simd: S, lanes: Range<usize>, len: usize) -> &[T] {
        let (reader, count, width) = (self.reader, lanes.len() * len, Pack::<T, S>::WIDTH);
        if reader.len == len && lanes.len() == 1 {
            return reader.lane(lanes.start);
        }
        if reader.len == len && reader.stride == len && reader.repeat == 1 {
            return &reader.values[lanes.start * len..][..count];
        }
        if count > self.repeated {
            // Whole registers are stored in ascending order, so each lane overwrites the spill of the last.
            self.tile.resize(count + width, T::zero());
            let (tile, places) = (&mut self.tile[..], lanes.zip((0..).step_by(len)));
            if len > width {
                places.for_each(|(lane, place)| tile[place..][..len].copy_from_slice(reader.lane(lane)));
            } else if reader.len == 1 {
                for (lane, place) in places {
                    Pack::splat(simd, reader.lane(lane)[0]).store(&mut tile[place..]);
                }
            } else {
                for (lane, place) in places {
                    Pack::load_partial(simd, reader.lane(lane)).store(&mut tile[place..]);
                }
            }
            self.repeated = if reader.stride == 0 { count } else { 0 };
        }
        &self.tile[..count]
    }
}
