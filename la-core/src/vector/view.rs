//! Borrowed parts of a batch of vectors. None of them copies.

use std::ops::{Bound, RangeBounds};

use super::{Data, DataMut, VectorBase, VectorView, VectorViewMut};
use crate::backend::{Layout, check};
use crate::{Buffer, Context, Error, Result, Scalar};

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> VectorBase<D> {
    /// A shared view of everything.
    pub fn view(&self) -> VectorView<'_, T, C> {
        self.view_at(self.layout)
    }

    /// One lane, as a batch of one.
    pub fn lane(&self, lane: usize) -> Result<VectorView<'_, T, C>> {
        self.lane_range(lane..=lane)
    }

    /// Some consecutive lanes.
    pub fn lane_range(&self, lanes: impl RangeBounds<usize>) -> Result<VectorView<'_, T, C>> {
        let (start, count) = resolve("lane", lanes, self.lanes())?;
        Ok(self.view_at(self.layout.select(start, count)))
    }

    /// Some consecutive elements of every lane.
    pub fn elements(&self, elements: impl RangeBounds<usize>) -> Result<VectorView<'_, T, C>> {
        let (start, count) = resolve("element", elements, self.len())?;
        Ok(self.view_at(self.layout.narrow(start, count)))
    }

    /// The same elements, in the same order, cut into `lanes` lanes of `len`.
    ///
    /// A view of only part of each lane cannot be reshaped.
    pub fn reshape(self, len: usize, lanes: usize) -> Result<Self> {
        let count = check::count("reshape", &[len, lanes])?;
        check::size("reshape", "the number of elements", self.len() * self.lanes(), count)?;
        if !self.layout.is_contiguous() {
            return Err(Error::invalid("reshape", "the view holds only part of each lane"));
        }
        Ok(Self { layout: Layout { offset: self.layout.offset, ..Layout::dense(len, lanes) }, ..self })
    }

    pub(crate) fn view_at(&self, layout: Layout) -> VectorView<'_, T, C> {
        VectorBase { data: self.data.buffer(), layout }
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> VectorBase<D> {
    /// A mutable view of everything.
    pub fn view_mut(&mut self) -> VectorViewMut<'_, T, C> {
        self.view_mut_at(self.layout)
    }

    /// The mutable form of [`lane`](Self::lane).
    pub fn lane_mut(&mut self, lane: usize) -> Result<VectorViewMut<'_, T, C>> {
        self.lane_range_mut(lane..=lane)
    }

    /// The mutable form of [`lane_range`](Self::lane_range).
    pub fn lane_range_mut(&mut self, lanes: impl RangeBounds<usize>) -> Result<VectorViewMut<'_, T, C>> {
        Ok(self.view_mut_at(self.lane_range(lanes)?.layout))
    }

    /// The mutable form of [`elements`](Self::elements).
    pub fn elements_mut(&mut self, elements: impl RangeBounds<usize>) -> Result<VectorViewMut<'_, T, C>> {
        Ok(self.view_mut_at(self.elements(elements)?.layout))
    }

    pub(crate) fn view_mut_at(&mut self, layout: Layout) -> VectorViewMut<'_, T, C> {
        VectorBase { data: self.buffer_mut(), layout }
    }
}

impl<'a, T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> From<&'a VectorBase<D>> for VectorView<'a, T, C> {
    fn from(vector: &'a VectorBase<D>) -> Self {
        vector.view()
    }
}

impl<'a, T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> From<&'a mut VectorBase<D>> for VectorView<'a, T, C> {
    fn from(vector: &'a mut VectorBase<D>) -> Self {
        vector.view()
    }
}

impl<'a, T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> From<&'a mut VectorBase<D>>
    for VectorViewMut<'a, T, C>
{
    fn from(vector: &'a mut VectorBase<D>) -> Self {
        vector.view_mut()
    }
}

/// These keep the lifetime of the view, where the methods that borrow it would shorten that.
impl<T: Scalar, C: Context> VectorView<'_, T, C> {
    /// The consuming form of [`lane_range`](Self::lane_range).
    pub fn into_lane_range(self, lanes: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Self { layout: self.lane_range(lanes)?.layout, ..self })
    }

    /// The consuming form of [`elements`](Self::elements).
    pub fn into_elements(self, elements: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Self { layout: self.elements(elements)?.layout, ..self })
    }
}

impl<T: Scalar, C: Context> Buffer<T, C> {
    /// The elements as `lanes` vectors of `len`.
    pub fn as_vector(&self, len: usize, lanes: usize) -> Result<VectorView<'_, T, C>> {
        VectorBase { data: self, layout: Layout::dense(self.len(), 1) }.reshape(len, lanes)
    }

    /// The mutable form of [`as_vector`](Self::as_vector).
    pub fn as_vector_mut(&mut self, len: usize, lanes: usize) -> Result<VectorViewMut<'_, T, C>> {
        Ok(VectorBase { layout: self.as_vector(len, lanes)?.layout, data: self })
    }
}

/// The start and the length of `range` among `len` items.
pub(crate) fn resolve(what: &'static str, range: impl RangeBounds<usize>, len: usize) -> Result<(usize, usize)> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len.max(start),
    };
    if end < start {
        return Err(Error::invalid("view", format!("the {what} range {start}..{end} runs backwards")));
    }
    check::span("view", what, start, end - start, len)?;
    Ok((start, end - start))
}
