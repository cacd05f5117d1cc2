//! The ways in which a vector or matrix holds its elements: owned, shared or mutable.

use crate::{Buffer, Context, Scalar};

pub(crate) mod sealed {
    use super::{Buffer, Data};

    pub trait Read<B> {
        fn buffer(&self) -> &B;

        /// The buffer itself if it is owned, so that an operator can reuse it.
        fn into_owned(self) -> Result<B, Self>
        where
            Self: Sized,
        {
            Err(self)
        }
    }

    /// Only la-core can make one. Generic code elsewhere could call a sealed trait's method, and take
    /// the buffer out of a [`BorrowedMut`](crate::BorrowedMut).
    pub struct Inside(pub(crate) ());

    pub trait Write: Data {
        fn buffer_mut(&mut self, _: Inside) -> &mut Buffer<Self::Scalar, Self::Context>;
    }
}

/// Elements that can be read: an owned buffer, a borrow of one, or a borrowed slice.
pub trait Data: sealed::Read<Buffer<Self::Scalar, Self::Context>> {
    /// The type of the elements.
    type Scalar: Scalar;
    /// Where they live.
    type Context: Context;
}

/// Elements that can also be changed.
pub trait DataMut: Data + sealed::Write {}

impl<D: sealed::Write> DataMut for D {}

impl<T: Scalar, C: Context> sealed::Read<Self> for Buffer<T, C> {
    fn buffer(&self) -> &Self {
        self
    }

    fn into_owned(self) -> Result<Self, Self> {
        // An operator's result must not land in someone else's memory.
        if self.borrowed().is_none() { Ok(self) } else { Err(self) }
    }
}

impl<T: Scalar, C: Context> sealed::Read<Buffer<T, C>> for &Buffer<T, C> {
    fn buffer(&self) -> &Buffer<T, C> {
        self
    }
}

impl<T: Scalar, C: Context> sealed::Read<Buffer<T, C>> for &mut Buffer<T, C> {
    fn buffer(&self) -> &Buffer<T, C> {
        self
    }
}

impl<T: Scalar, C: Context> Data for Buffer<T, C> {
    type Scalar = T;
    type Context = C;
}

impl<T: Scalar, C: Context> Data for &Buffer<T, C> {
    type Scalar = T;
    type Context = C;
}

impl<T: Scalar, C: Context> Data for &mut Buffer<T, C> {
    type Scalar = T;
    type Context = C;
}

impl<T: Scalar, C: Context> sealed::Write for Buffer<T, C> {
    fn buffer_mut(&mut self, _: sealed::Inside) -> &mut Self {
        self
    }
}

impl<T: Scalar, C: Context> sealed::Write for &mut Buffer<T, C> {
    fn buffer_mut(&mut self, _: sealed::Inside) -> &mut Buffer<T, C> {
        self
    }
}
