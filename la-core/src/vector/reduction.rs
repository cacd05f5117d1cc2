//! Sums, dot products and norms.

use super::kernels::{Fold, Reduce, Terms};
use super::{Data, Vector, VectorBase, VectorView, VectorViewMut};
use crate::backend::{Checked, check};
use crate::{Context, Error, Result, Scalar};

/// A reduction of each lane that has yet to run: ask for it [`per_lane`](Self::per_lane), or for
/// its [`max`](Self::max) over lanes.
///
/// A lane that holds a NaN gives NaN. A lane of length 0 gives 0.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// assert_eq!(x.sum().per_lane()?.to_vec()?, [3.0, 7.0]);
/// assert_eq!(x.norm_l2().max()?, 5.0);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a reduction runs when `per_lane`, `write_to` or `max` is called"]
pub struct Reduction<'a, T: Scalar, C: Context> {
    operation: &'static str,
    fold: Fold<T>,
    operands: [VectorView<'a, T, C>; 3],
}

impl<'a, T: Scalar, C: Context> Reduction<'a, T, C> {
    /// Each lane's result, as vectors of length 1.
    pub fn per_lane(self) -> Result<Vector<T, C>> {
        let mut out = Vector::scratch(self.context(), 1, self.lanes())?;
        self.write_to(&mut out)?;
        Ok(out)
    }

    /// Writes each lane's result into `out`, whose lanes have length 1. Nothing is read back.
    pub fn write_to<'b>(self, out: impl Into<VectorViewMut<'b, T, C>>) -> Result<()> {
        let mut out = out.into();
        check::size(self.operation, "the length of the result", 1, out.len())?;
        check::context(self.operation, self.context(), out.context())?;
        match self.terms(out.lanes())? {
            Some(terms) => self.context().reduce(Checked::new(Reduce { out: out.target()?, terms })),
            None => out.fill(T::zero()),
        }
    }

    /// The largest result of any lane: NaN if one is NaN, and 0 if there are no lanes.
    ///
    /// Only this one value is read back.
    pub fn max(self) -> Result<T> {
        let Some(terms) = self.terms(self.lanes())? else { return Ok(T::zero()) };
        self.context().meter().count_download::<T>(1);
        self.context().reduce_max(Checked::new(terms))
    }

    fn context(&self) -> &C {
        self.operands[0].context()
    }

    fn lanes(&self) -> usize {
        check::result_lanes(self.operands.map(|operand| operand.lanes()))
    }

    /// The checked operands, or `None` when there is nothing to reduce.
    fn terms(&self, lanes: usize) -> Result<Option<Terms<'a, T, C>>> {
        if self.fold == Fold::Norm(0) {
            return Err(Error::invalid(self.operation, "k must be at least 1"));
        }
        let len = self.operands[0].len();
        let [x, y, atol] = self.operands.map(|operand| {
            check::size(self.operation, "an operand's length", len, operand.len())?;
            operand.into_operand().broadcast(self.operation, self.context(), lanes)
        });
        let terms = Terms { fold: self.fold, lanes, x: x?, y: y?, atol: atol? };
        Ok((len > 0 && lanes > 0).then_some(terms))
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> VectorBase<D> {
    /// The sum of each lane.
    pub fn sum(&self) -> Reduction<'_, T, C> {
        self.reduction("sum", Fold::Sum)
    }

    /// The dot product with `y`, lane by lane.
    pub fn dot<'a>(&'a self, y: impl Into<VectorView<'a, T, C>>) -> Reduction<'a, T, C> {
        Reduction { operation: "dot", fold: Fold::Dot, operands: [self.view(), y.into(), self.view()] }
    }

    /// The sum of magnitudes.
    pub fn norm_l1(&self) -> Reduction<'_, T, C> {
        self.norm_lk(1)
    }

    /// The Euclidean norm. It is right even where the squares would overflow or underflow.
    pub fn norm_l2(&self) -> Reduction<'_, T, C> {
        self.norm_lk(2)
    }

    /// `(Σ |x|^k)^(1/k)`, for `k ≥ 1`.
    pub fn norm_lk(&self, k: u32) -> Reduction<'_, T, C> {
        self.reduction("norm", Fold::Norm(k))
    }

    /// The largest magnitude.
    pub fn norm_max(&self) -> Reduction<'_, T, C> {
        self.reduction("norm_max", Fold::MaxNorm)
    }

    /// The mean of `(self / (|y|·rtol + atol))²`: the square of an integrator's weighted error.
    pub fn error_norm<'a>(
        &'a self,
        y: impl Into<VectorView<'a, T, C>>,
        atol: impl Into<VectorView<'a, T, C>>,
        rtol: T,
    ) -> Reduction<'a, T, C> {
        Reduction {
            operation: "error_norm",
            fold: Fold::ErrorNorm(rtol),
            operands: [self.view(), y.into(), atol.into()],
        }
    }

    fn reduction(&self, operation: &'static str, fold: Fold<T>) -> Reduction<'_, T, C> {
        Reduction { operation, fold, operands: [self.view(); 3] }
    }
}
