//! The portable bodies of the vector kernels: plain loops on the host, which define the results.

use std::borrow::Cow;

use super::Root;
use super::kernels::{Arithmetic, CopyIndexed, Elementwise, FindRoots, Fold, Positions, Reduce, Source, Terms};
use crate::backend::{Checked, Operand};
use crate::{Context, Result, Scalar};

impl<T: Scalar, C: Context> Checked<Elementwise<'_, T, C>> {
    /// Runs the portable body.
    pub fn portable(self) -> Result<()> {
        let Elementwise { out, formula, x, y, lane_alpha } = self.into_inner();
        let [x, y, lane_alpha] = [x, y, lane_alpha].map(|operand| operand.as_ref().map(Operand::host).transpose());
        let (x, y, lane_alpha) = (x?, y?, lane_alpha?);
        out.update(|lane, out| {
            let [x, y, lane_alpha] = [&x, &y, &lane_alpha].map(|host| host.as_ref().map(|host| host.lane(lane)));
            let alpha = |shared| lane_alpha.map_or(shared, |alpha| alpha[0]);
            for (index, out) in out.iter_mut().enumerate() {
                let [x, y] = [x, y].map(|lane| lane.map_or(*out, |lane| lane[index]));
                *out = match formula {
                    Arithmetic::Fill(value) => value,
                    Arithmetic::Scale(shared) => alpha(shared) * x,
                    Arithmetic::DivideBy(divisor) => x / divisor,
                    Arithmetic::Axpby(shared, beta) => alpha(shared) * x + beta * y,
                    Arithmetic::Multiply => x * y,
                    Arithmetic::Divide => x / y,
                };
            }
        })
    }
}

impl<'a, C: Context> Positions<'a, C> {
    fn host(&self, count: usize) -> Result<Cow<'a, [u64]>> {
        match *self {
            Self::Every(step) => Ok((0..count).map(|index| (index * step) as u64).collect()),
            Self::Listed(list) => list.host(0..count),
        }
    }
}

impl<T: Scalar, C: Context> Checked<CopyIndexed<'_, T, C>> {
    /// Runs the portable body.
    pub fn portable(self) -> Result<()> {
        let CopyIndexed { out, to, source, count } = self.into_inner();
        let to = to.host(count)?;
        match source {
            Source::Value(value) => out.update(|_, out| to.iter().for_each(|&to| out[to as usize] = value)),
            Source::Elements(x, from) => {
                let (x, from) = (x.host()?, from.host(count)?);
                out.update(|lane, out| {
                    for (&to, &from) in to.iter().zip(from.iter()) {
                        out[to as usize] = x.lane(lane)[from as usize];
                    }
                })
            }
        }
    }
}

impl<T: Scalar> Fold<T> {
    /// The fold that combines the results for the segments of a lane.
    ///
    /// A segment's share of an error norm is its sum over the length of the whole lane.
    #[must_use]
    pub fn of_partials(self) -> Self {
        match self {
            Self::Sum | Self::Dot | Self::ErrorNorm(_) => Self::Sum,
            Self::Norm(_) | Self::MaxNorm => self,
        }
    }

    /// Reduces one lane, of at least one element, in `f64`.
    pub fn of_lane(self, x: &[T], y: &[T], atol: &[T]) -> T {
        let terms = x.iter().zip(y).zip(atol).map(|((x, y), atol)| (x.widen(), y.widen(), atol.widen()));
        let largest = || x.iter().fold(0.0, |largest: f64, x| largest.max_or_nan(x.widen().abs()));
        T::of(match self {
            Self::Sum => terms.map(|(x, ..)| x).sum(),
            Self::Dot => terms.map(|(x, y, _)| x * y).sum(),
            Self::MaxNorm => largest(),
            Self::Norm(1) => terms.map(|(x, ..)| x.abs()).sum(),
            Self::Norm(k) => match largest() {
                scale if scale == 0.0 || !scale.is_finite() => scale,
                scale => {
                    let power = i32::try_from(k).unwrap_or(i32::MAX);
                    scale * terms.map(|(x, ..)| (x.abs() / scale).powi(power)).sum::<f64>().powf(f64::from(k).recip())
                }
            },
            Self::ErrorNorm(rtol) => {
                terms.map(|(x, y, atol)| (x / (y.abs() * rtol.widen() + atol)).powi(2)).sum::<f64>() / x.len() as f64
            }
        })
    }
}

impl<T: Scalar, C: Context> Terms<'_, T, C> {
    fn on_host(&self) -> Result<impl Fn(usize) -> T> {
        let (fold, x, y, atol) = (self.fold, self.x.host()?, self.y.host()?, self.atol.host()?);
        Ok(move |lane| fold.of_lane(x.lane(lane), y.lane(lane), atol.lane(lane)))
    }
}

impl<T: Scalar, C: Context> Checked<Reduce<'_, T, C>> {
    /// Runs the portable body.
    pub fn portable(self) -> Result<()> {
        let Reduce { out, terms } = self.into_inner();
        let reduce = terms.on_host()?;
        out.update(|lane, out| out[0] = reduce(lane))
    }
}

impl<T: Scalar, C: Context> Checked<Terms<'_, T, C>> {
    /// Runs the portable body.
    pub fn portable(self) -> Result<T> {
        Ok((0..self.lanes).map(self.on_host()?).fold(T::neg_infinity(), T::max_or_nan))
    }
}

impl<T: Scalar, C: Context> Checked<FindRoots<'_, T, C>> {
    /// Runs the portable body.
    pub fn portable(self) -> Result<()> {
        let FindRoots { before, after, fractions, marks } = self.into_inner();
        let (before, after, lanes) = (before.host()?, after.host()?, marks.len());
        let (mut fractions, mut marks) = (fractions.host_mut(0..lanes)?, marks.host_mut(0..lanes)?);
        for (lane, (fraction, mark)) in fractions.all().iter_mut().zip(marks.all()).enumerate() {
            (*fraction, *mark) = Root::between(before.lane(lane), after.lane(lane)).encode();
        }
        fractions.commit()?;
        marks.commit()
    }
}
