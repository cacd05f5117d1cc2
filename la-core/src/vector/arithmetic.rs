//! Elementwise arithmetic.

use super::kernels::{Arithmetic, Elementwise};
use super::{Data, DataMut, Vector, VectorBase, VectorView};
use crate::backend::{Checked, check};
use crate::{Context, Result, Scalar};

/// An operand of an elementwise operation; `None` is the destination itself.
type Input<'a, T, C> = Option<VectorView<'a, T, C>>;

impl<T: Scalar> Arithmetic<T> {
    /// `α·x + β·y`, which does not read `y` when `β` is zero.
    fn linear(alpha: T, beta: T) -> Self {
        if beta == T::zero() { Self::Scale(alpha) } else { Self::Axpby(alpha, beta) }
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> VectorBase<D> {
    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.assign("fill", Arithmetic::Fill(value), [None, None], None)
    }

    /// `self = x`.
    pub fn copy_from<'a>(&mut self, x: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        self.assign("copy_from", Arithmetic::Scale(T::one()), [Some(x.into()), None], None)
    }

    /// `self = α·self`.
    pub fn scale(&mut self, alpha: T) -> Result<()> {
        self.assign("scale", Arithmetic::Scale(alpha), [None, None], None)
    }

    /// `self = self / divisor`.
    pub fn divide(&mut self, divisor: T) -> Result<()> {
        self.assign("divide", Arithmetic::DivideBy(divisor), [None, None], None)
    }

    /// `self = α·x + β·self`. With `β = 0`, `self` is not read, so a NaN in it does not survive.
    pub fn axpby<'a>(&mut self, alpha: T, x: impl Into<VectorView<'a, T, C>>, beta: T) -> Result<()> {
        self.assign("axpby", Arithmetic::linear(alpha, beta), [Some(x.into()), None], None)
    }

    /// [`axpby`](Self::axpby) with one `α` per lane, given as vectors of length 1.
    pub fn axpby_per_lane<'a, 'b>(
        &mut self,
        alpha: impl Into<VectorView<'a, T, C>>,
        x: impl Into<VectorView<'b, T, C>>,
        beta: T,
    ) -> Result<()> {
        self.assign("axpby_per_lane", Arithmetic::linear(T::one(), beta), [Some(x.into()), None], Some(alpha.into()))
    }

    /// `self = α·x + β·y`. With `β = 0`, `y` is not read.
    pub fn assign_axpby<'a, 'b>(
        &mut self,
        alpha: T,
        x: impl Into<VectorView<'a, T, C>>,
        beta: T,
        y: impl Into<VectorView<'b, T, C>>,
    ) -> Result<()> {
        self.assign("assign_axpby", Arithmetic::linear(alpha, beta), [Some(x.into()), Some(y.into())], None)
    }

    /// `self += x`, with an error where the operator would panic.
    pub fn try_add_assign<'a>(&mut self, x: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        self.assign("add", Arithmetic::Axpby(T::one(), T::one()), [None, Some(x.into())], None)
    }

    /// `self -= x`, with an error where the operator would panic.
    pub fn try_sub_assign<'a>(&mut self, x: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        self.assign("subtract", Arithmetic::Axpby(T::one(), -T::one()), [None, Some(x.into())], None)
    }

    /// Multiplies each element by that of `x`.
    pub fn component_mul_assign<'a>(&mut self, x: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        self.assign("component_mul", Arithmetic::Multiply, [None, Some(x.into())], None)
    }

    /// Divides each element by that of `x`.
    pub fn component_div_assign<'a>(&mut self, x: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        self.assign("component_div", Arithmetic::Divide, [None, Some(x.into())], None)
    }

    fn assign(
        &mut self,
        operation: &'static str,
        formula: Arithmetic<T>,
        [x, y]: [Input<'_, T, C>; 2],
        lane_alpha: Input<'_, T, C>,
    ) -> Result<()> {
        let x = x.map(|x| self.accept(operation, x, self.len())).transpose()?;
        let y = y.map(|y| self.accept(operation, y, self.len())).transpose()?;
        let lane_alpha = lane_alpha.map(|alpha| self.accept(operation, alpha, 1)).transpose()?;
        if self.is_empty() {
            return Ok(());
        }
        let y = y.filter(|_| !matches!(formula, Arithmetic::Scale(_)));
        let context = self.context().clone();
        context.elementwise(Checked::new(Elementwise { out: self.target()?, formula, x, y, lane_alpha }))
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> VectorBase<D> {
    /// `self + y`, with an error where the operator would panic.
    pub fn try_add<'a>(&self, y: impl Into<VectorView<'a, T, C>>) -> Result<Vector<T, C>> {
        self.view().add_or_reuse(y.into())
    }

    /// `self - y`, with an error where the operator would panic.
    pub fn try_sub<'a>(&self, y: impl Into<VectorView<'a, T, C>>) -> Result<Vector<T, C>> {
        self.view().sub_or_reuse(y.into())
    }

    /// `α·self`, as a new vector.
    pub fn scaled(&self, alpha: T) -> Result<Vector<T, C>> {
        self.view().map_or_reuse(Arithmetic::Scale(alpha))
    }

    /// The products of the elements of `self` and `y`.
    pub fn component_mul<'a>(&self, y: impl Into<VectorView<'a, T, C>>) -> Result<Vector<T, C>> {
        self.view().zip_or_reuse("component_mul", Arithmetic::Multiply, y.into())
    }

    /// The quotients of the elements of `self` and `y`.
    pub fn component_div<'a>(&self, y: impl Into<VectorView<'a, T, C>>) -> Result<Vector<T, C>> {
        self.view().zip_or_reuse("component_div", Arithmetic::Divide, y.into())
    }

    pub(crate) fn add_or_reuse(self, y: VectorBase<impl Data<Scalar = T, Context = C>>) -> Result<Vector<T, C>> {
        self.zip_or_reuse("add", Arithmetic::Axpby(T::one(), T::one()), y)
    }

    pub(crate) fn sub_or_reuse(self, y: VectorBase<impl Data<Scalar = T, Context = C>>) -> Result<Vector<T, C>> {
        self.zip_or_reuse("subtract", Arithmetic::Axpby(T::one(), -T::one()), y)
    }

    /// `formula(self)`, in `self`'s own storage if it has any.
    pub(crate) fn map_or_reuse(self, formula: Arithmetic<T>) -> Result<Vector<T, C>> {
        match self.try_into_owned() {
            Ok(x) => x.assigned("scale", formula, [None, None]),
            Err(x) => {
                Vector::scratch(x.context(), x.len(), x.lanes())?.assigned("scale", formula, [Some(x.view()), None])
            }
        }
    }

    /// `formula(self, y)`, in the storage of an owned operand that has the result's shape.
    fn zip_or_reuse(
        self,
        operation: &'static str,
        formula: Arithmetic<T>,
        y: VectorBase<impl Data<Scalar = T, Context = C>>,
    ) -> Result<Vector<T, C>> {
        let lanes = check::result_lanes([self.lanes(), y.lanes()]);
        let x = match self.try_reuse(lanes) {
            Ok(x) => return x.assigned(operation, formula, [None, Some(y.view())]),
            Err(x) => x,
        };
        match y.try_reuse(lanes) {
            Ok(y) => y.assigned(operation, formula, [Some(x.view()), None]),
            Err(y) => Vector::scratch(x.context(), x.len(), lanes)?.assigned(
                operation,
                formula,
                [Some(x.view()), Some(y.view())],
            ),
        }
    }

    fn try_reuse(self, lanes: usize) -> Result<Vector<T, C>, Self> {
        if self.lanes() == lanes { self.try_into_owned() } else { Err(self) }
    }
}

impl<T: Scalar, C: Context> Vector<T, C> {
    fn assigned(
        mut self,
        operation: &'static str,
        formula: Arithmetic<T>,
        inputs: [Input<'_, T, C>; 2],
    ) -> Result<Self> {
        self.assign(operation, formula, inputs, None)?;
        Ok(self)
    }
}
