//! The names that most programs need.

#[cfg(feature = "cuda-beside")]
pub use crate::Cuda;
pub use crate::program::{
    self, Condition, Expr, Formula, Function, map_elements, map_lanes, reduce_elements, reduce_lanes,
};
#[cfg(feature = "sae")]
pub use crate::sae::{self, Dictionary, DictionaryBuilder, Gate, Model, RowFile, RowSlice, RowSource, Training};
pub use crate::{
    Buffer, Context, FromLanes, Indices, Matrix, MatrixView, MatrixViewMut, Scalar, Status, ToLanes, Vector,
    VectorView, VectorViewMut,
};
#[cfg(feature = "cpu")]
pub use crate::{Cpu, Job, Policy, Runner, Work};
#[cfg(feature = "solve")]
pub use crate::{
    arrow::{self, ArrowBatch, ArrowShape, ArrowSystem},
    dense::{self, Factors},
    fit::{CurveFit, FitData, FitOptions, Fits, LatentFit, Loss, SuppliedFit},
    newton::{Newton, NewtonOptions, NewtonSolution},
    ode::{Crossing, Ode, OdeMethod, OdeSolution},
};
