//! Sign changes of event functions across a step.

use super::kernels::FindRoots;
use super::{Data, Vector, VectorBase, VectorView};
use crate::backend::{Checked, check};
use crate::{Buffer, Context, Result, Scalar};

/// What one lane's event values `g0` (before a step) and `g1` (after it) say about its roots.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Root<T> {
    /// Whether some `g1` is exactly zero.
    pub ends_on_zero: bool,
    /// Of the elements that change sign, the one with the largest fraction (the lowest on a tie).
    /// If the lane holds a NaN, the first element that does.
    pub index: Option<usize>,
    /// That element's `|g1 / (g1 − g0)|`: the share of the step that lies past a straight line's
    /// root. It is 0 if nothing changes sign, and NaN if the lane holds a NaN.
    pub fraction: T,
}

impl<T: Scalar> Root<T> {
    /// Searches one lane on the host.
    #[inline]
    #[doc(hidden)]
    pub fn between(g0: &[T], g1: &[T]) -> Self {
        let (zero, half) = (T::zero(), T::of(0.5));
        let mut root = Self { ends_on_zero: false, index: None, fraction: zero };
        for (index, (&g0, &g1)) in g0.iter().zip(g1).enumerate() {
            root.ends_on_zero |= g1 == zero;
            // Signs are compared, because the product of two small values underflows.
            let crosses = (g0 < zero) & (g1 > zero) | (g0 > zero) & (g1 < zero);
            if crosses | g0.is_nan() | g1.is_nan() {
                let scale = if (g1 - g0).is_infinite() { half } else { T::one() };
                let fraction = (scale * g1 / (scale * g1 - scale * g0)).abs();
                let wins = fraction > root.fraction || (fraction.is_nan() && !root.fraction.is_nan());
                if wins || root.index.is_none() {
                    (root.index, root.fraction) = (Some(index), fraction);
                }
            }
        }
        root
    }

    /// The fraction and the marks, as [`FindRoots`] stores them.
    #[inline]
    #[doc(hidden)]
    pub fn encode(self) -> (T, [i64; 2]) {
        (self.fraction, [self.index.map_or(-1, |index| index as i64), self.ends_on_zero.into()])
    }
}

/// One [`Root`] per lane, kept on the context.
#[derive(Debug)]
pub struct Roots<T: Scalar, C: Context> {
    fractions: Vector<T, C>,
    marks: Buffer<[i64; 2], C>,
}

impl<T: Scalar, C: Context> Roots<T, C> {
    /// Searches again, into the same storage.
    pub fn update<'a, 'b>(
        &mut self,
        g0: impl Into<VectorView<'a, T, C>>,
        g1: impl Into<VectorView<'b, T, C>>,
    ) -> Result<()> {
        let (g0, g1) = (g0.into(), g1.into());
        let before = self.fractions.accept("roots", g0, g0.len())?;
        let after = self.fractions.accept("roots", g1, g0.len())?;
        if self.marks.is_empty() {
            return Ok(());
        }
        if g0.is_empty() {
            self.fractions.fill(T::zero())?;
            return self.marks.write(0, &vec![[-1, 0]; self.marks.len()]);
        }
        let (fractions, marks) = (&mut self.fractions.data, &mut self.marks);
        g0.context().find_roots(Checked::new(FindRoots { before, after, fractions, marks }))
    }

    /// Each lane's [`Root::fraction`], as vectors of length 1.
    pub fn fractions(&self) -> VectorView<'_, T, C> {
        self.fractions.view()
    }

    /// Every lane's root, on the host.
    pub fn to_vec(&self) -> Result<Vec<Root<T>>> {
        let decode = |(fraction, [index, zero]): (T, [i64; 2])| Root {
            ends_on_zero: zero != 0,
            index: usize::try_from(index).ok(),
            fraction,
        };
        Ok(self.fractions.to_vec()?.into_iter().zip(self.marks.to_vec()?).map(decode).collect())
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> VectorBase<D> {
    /// The roots between these event values, before a step, and `g1`, after it.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let cpu = Cpu::new()?;
    /// let before = Vector::from_slice(&cpu, 2, 1, &[5.0, -1.0])?;
    /// let after = Vector::from_slice(&cpu, 2, 1, &[4.0, 3.0])?;
    /// let root = before.roots(&after)?.to_vec()?[0];
    /// assert_eq!((root.index, root.fraction), (Some(1), 0.75));
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn roots<'a>(&self, g1: impl Into<VectorView<'a, T, C>>) -> Result<Roots<T, C>> {
        let (context, g1) = (self.context(), g1.into());
        let lanes = check::result_lanes([self.lanes(), g1.lanes()]);
        let mut roots =
            Roots { fractions: Vector::scratch(context, 1, lanes)?, marks: Buffer::scratch(context, lanes)? };
        roots.update(self, g1)?;
        Ok(roots)
    }
}
