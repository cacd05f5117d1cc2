//! The names that most programs need.

#[cfg(feature = "cuda")]
pub use crate::Cuda;
pub use crate::program::{Expr, Formula, Function};
#[cfg(feature = "sae")]
pub use crate::sae::{Dictionary, DictionaryBuilder, Gate, Model, RowSource, Training};
pub use crate::{Buffer, Context, FromLanes, Indices, Matrix, Scalar, Status, ToLanes, Vector};
#[cfg(feature = "cpu")]
pub use crate::{Cpu, Job, Policy, Runner, Work};
#[cfg(feature = "solve")]
pub use crate::{
    arrow::{self, ArrowShape, ArrowSystem},
    dense::{self, Factors, Method},
    fit::{CurveFit, FitData, FitOptions, Loss},
    newton::{Newton, NewtonOptions},
    ode::{Crossing, Ode, OdeMethod},
};
