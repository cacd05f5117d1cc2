//! Making vectors, and moving their elements to and from the host, lane after lane.

use super::{Data, DataMut, Vector, VectorBase};
use crate::backend::{Layout, check, host_zeros};
use crate::{Buffer, Context, Result, Scalar};

impl<T: Scalar, C: Context> Vector<T, C> {
    /// `lanes` vectors of `len` zeros.
    pub fn zeros(context: &C, len: usize, lanes: usize) -> Result<Self> {
        Self::from_buffer(len, lanes, Buffer::zeros(context, check::count("zeros", &[len, lanes])?)?)
    }

    /// Vectors of unspecified values, to be overwritten before they are read.
    pub fn scratch(context: &C, len: usize, lanes: usize) -> Result<Self> {
        Self::from_buffer(len, lanes, Buffer::scratch(context, check::count("scratch", &[len, lanes])?)?)
    }

    /// Vectors with `value` in every element.
    pub fn constant(context: &C, len: usize, lanes: usize, value: T) -> Result<Self> {
        let mut vector = Self::scratch(context, len, lanes)?;
        vector.fill(value)?;
        Ok(vector)
    }

    /// A copy of `values`, which holds lane after lane.
    pub fn from_slice(context: &C, len: usize, lanes: usize, values: &[T]) -> Result<Self> {
        check_count("from_slice", len, lanes, values.len())?;
        Self::from_buffer(len, lanes, Buffer::from_slice(context, values)?)
    }

    /// Like [`from_slice`](Self::from_slice), without a copy where the context works in host memory.
    pub fn from_vec(context: &C, len: usize, lanes: usize, values: Vec<T>) -> Result<Self> {
        check_count("from_vec", len, lanes, values.len())?;
        Self::from_buffer(len, lanes, Buffer::from_vec(context, values)?)
    }

    /// Vectors whose elements are `element(lane, index)`, computed on the host.
    pub fn from_fn(context: &C, len: usize, lanes: usize, mut element: impl FnMut(usize, usize) -> T) -> Result<Self> {
        let mut values = host_zeros(check::count("from_fn", &[len, lanes])?)?;
        for (lane, values) in values.chunks_mut(len.max(1)).enumerate() {
            for (index, value) in values.iter_mut().enumerate() {
                *value = element(lane, index);
            }
        }
        Self::from_vec(context, len, lanes, values)
    }

    /// The vectors that `buffer` holds lane after lane.
    pub fn from_buffer(len: usize, lanes: usize, buffer: Buffer<T, C>) -> Result<Self> {
        check_count("from_buffer", len, lanes, buffer.len())?;
        Ok(Self { data: buffer, layout: Layout::dense(len, lanes) })
    }

    /// The elements, lane after lane.
    pub fn into_buffer(self) -> Buffer<T, C> {
        self.data
    }

    /// A copy on the same context.
    pub fn try_clone(&self) -> Result<Self> {
        self.to_vector()
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> VectorBase<D> {
    /// An owned copy on the same context.
    pub fn to_vector(&self) -> Result<Vector<T, C>> {
        let mut copy = Vector::scratch(self.context(), self.len(), self.lanes())?;
        copy.copy_from(self)?;
        Ok(copy)
    }

    /// The elements on the host, lane after lane.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut host = host_zeros(self.len() * self.lanes())?;
        self.copy_to_slice(&mut host)?;
        Ok(host)
    }

    /// Copies the elements into `host`, lane after lane.
    pub fn copy_to_slice(&self, host: &mut [T]) -> Result<()> {
        check_count("copy_to_slice", self.len(), self.lanes(), host.len())?;
        if self.layout.is_contiguous() {
            self.data.buffer().read(self.layout.offset, host)
        } else {
            self.to_vector()?.data.read(0, host)
        }
    }

    /// One element of one lane.
    pub fn get(&self, lane: usize, index: usize) -> Result<T> {
        let mut value = [T::zero()];
        self.data.buffer().read(self.position("get", lane, index)?, &mut value)?;
        Ok(value[0])
    }

    fn position(&self, operation: &'static str, lane: usize, index: usize) -> Result<usize> {
        check::index(operation, "lane", lane, self.lanes())?;
        check::index(operation, "element", index, self.len())?;
        Ok(self.layout.lane(lane).start + index)
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> VectorBase<D> {
    /// Overwrites the elements with `host`, which holds lane after lane.
    pub fn copy_from_slice(&mut self, host: &[T]) -> Result<()> {
        check_count("copy_from_slice", self.len(), self.lanes(), host.len())?;
        if self.layout.is_contiguous() {
            let offset = self.layout.offset;
            self.buffer_mut().write(offset, host)
        } else {
            self.copy_from(&Vector::from_slice(self.context(), self.len(), self.lanes(), host)?)
        }
    }

    /// Sets one element of one lane.
    pub fn set(&mut self, lane: usize, index: usize, value: T) -> Result<()> {
        let position = self.position("set", lane, index)?;
        self.buffer_mut().write(position, &[value])
    }

    /// Sets element `index` of every lane.
    pub fn set_in_every_lane(&mut self, index: usize, value: T) -> Result<()> {
        check::index("set_in_every_lane", "element", index, self.len())?;
        self.elements_mut(index..=index)?.fill(value)
    }
}

pub(super) fn check_count(operation: &'static str, len: usize, lanes: usize, found: usize) -> Result<()> {
    check::size(operation, "the number of values", check::count(operation, &[len, lanes])?, found)
}
