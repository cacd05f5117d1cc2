//! The span of the times, and counting from its start when `f32` cannot hold the times themselves.

use la_core::{Scalar, ScalarKind};

use super::model::OdeModel;
use crate::{Error, Result};

/// `f32` holds the times if rounding moves none by more than this share of the span.
const COARSEST_ROUNDING: f64 = 1e-5;
/// A model that uses `t` cannot be shifted, and is refused if that share is above this.
const COARSEST_USABLE_ROUNDING: f64 = 1e-4;

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: f64,
    pub last: f64,
    /// The time that the solver calls zero.
    pub origin: f64,
}

impl Span {
    /// Its origin is the first time if `T` cannot hold the times, as `f32` cannot hold Unix seconds.
    pub fn of<T: Scalar>(model: &OdeModel, first: f64, last: f64) -> Result<Self> {
        let (length, rounding) = ((last - first).abs(), 0.5 * f64::from(f32::EPSILON) * first.abs());
        let coarsest = if model.uses_time { COARSEST_USABLE_ROUNDING } else { COARSEST_ROUNDING };
        if T::KIND != ScalarKind::F32 || length == 0.0 || rounding <= coarsest * length {
            Ok(Self { first, last, origin: 0.0 })
        } else if model.uses_time {
            Err(Error::CoarseTimes { first, span: length })
        } else {
            Ok(Self { first, last, origin: first })
        }
    }

    /// Whether it is that of a fit, whose lanes end at their own last observations.
    pub fn is_open_ended(self) -> bool {
        self.last.is_infinite()
    }

    /// 1, or −1 if the time falls.
    pub fn direction(self) -> f64 {
        if self.last < self.first { -1.0 } else { 1.0 }
    }

    /// A time of the model, as the solver counts it.
    pub fn solver_time<T: Scalar>(self, time: f64) -> T {
        T::of(time - self.origin)
    }

    /// A time of the solver, as the model counts it.
    pub fn model_time<T: Scalar>(self, time: T) -> f64 {
        time.widen() + self.origin
    }
}
