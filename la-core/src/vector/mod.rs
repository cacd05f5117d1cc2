//! Batches of vectors, owned or borrowed.

mod arithmetic;
mod borrowed;
mod data;
mod indexed;
pub(crate) mod kernels;
mod portable;
mod reduction;
mod roots;
mod transfer;
mod view;

use std::fmt;

pub(crate) use data::sealed;
pub use data::{Data, DataMut};
pub use indexed::Indices;
pub use reduction::Reduction;
pub use roots::{Root, Roots};
pub(crate) use view::resolve;

use crate::backend::{Layout, Operand, Target, check};
use crate::{Buffer, Context, Result, Scalar, Shape};

/// One vector per lane, all of one length. Use it as [`Vector`], [`VectorView`] or [`VectorViewMut`].
///
/// An operation's destination sets the number of lanes `B`. An operand of `S` lanes is accepted when
/// `B` is a multiple of `S`, and lane `b` then reads its lane `b * S / B`.
#[derive(Clone, Copy)]
pub struct VectorBase<D> {
    pub(crate) data: D,
    pub(crate) layout: Layout,
}

/// A batch of vectors that owns its elements.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let shared = Vector::constant(x.context(), 2, 1, 10.0)?;
/// assert_eq!((&x + &shared).lane(1)?.to_vec()?, [14.0, 13.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
pub type Vector<T, C> = VectorBase<Buffer<T, C>>;

/// A shared view of a batch of vectors. Any `&` vector or view converts into one.
pub type VectorView<'a, T, C> = VectorBase<&'a Buffer<T, C>>;

/// A mutable view of a batch of vectors. Any `&mut` vector or view converts into one.
pub type VectorViewMut<'a, T, C> = VectorBase<&'a mut Buffer<T, C>>;

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> VectorBase<D> {
    /// The context that holds the elements.
    pub fn context(&self) -> &C {
        self.data.buffer().context()
    }

    /// The elements in each lane.
    pub fn len(&self) -> usize {
        self.layout.len
    }

    /// The number of lanes.
    pub fn lanes(&self) -> usize {
        self.layout.lanes
    }

    /// The length and the number of lanes.
    pub fn shape(&self) -> Shape {
        Shape { len: self.len(), lanes: self.lanes() }
    }

    /// Whether there are no elements at all: no lanes, or lanes of length 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0 || self.lanes() == 0
    }

    pub(crate) fn operand(&self) -> Operand<'_, T, C> {
        self.view().into_operand()
    }

    /// Checks that `x` has lanes of `len` that broadcast into `self`'s, on the same context.
    pub(crate) fn accept<'a>(
        &self,
        operation: &'static str,
        x: VectorView<'a, T, C>,
        len: usize,
    ) -> Result<Operand<'a, T, C>> {
        check::size(operation, "an operand's length", len, x.len())?;
        x.into_operand().broadcast(operation, self.context(), self.lanes())
    }

    /// The owned vector inside, if `D` owns its elements.
    pub(crate) fn try_into_owned(self) -> Result<Vector<T, C>, Self> {
        let layout = self.layout;
        self.data.into_owned().map(|data| VectorBase { data, layout }).map_err(|data| Self { data, layout })
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> VectorBase<D> {
    fn buffer_mut(&mut self) -> &mut Buffer<T, C> {
        self.data.buffer_mut(sealed::Inside(()))
    }

    pub(crate) fn target(&mut self) -> Result<Target<'_, T, C>> {
        self.view_mut().into_target()
    }
}

impl<'a, T: Scalar, C: Context> VectorView<'a, T, C> {
    pub(crate) fn into_operand(self) -> Operand<'a, T, C> {
        Operand { buffer: self.data, layout: self.layout }
    }
}

impl<'a, T: Scalar, C: Context> VectorViewMut<'a, T, C> {
    pub(crate) fn into_target(self) -> Result<Target<'a, T, C>> {
        self.data.make_writable()?;
        Ok(Target { buffer: self.data, layout: self.layout })
    }
}

impl<D: Data> fmt::Debug for VectorBase<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vector")
            .field("context", &self.context().name())
            .field("len", &self.len())
            .field("lanes", &self.lanes())
            .finish()
    }
}
