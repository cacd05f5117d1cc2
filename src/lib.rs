//! Many small numerical problems at once, on the CPU or a GPU.
//!
//! One problem is a *lane*. Solvers are written once against [`Context`], and run on any backend.
//! The [`prelude`] has the names that most programs need.
//!
//! ```
//! use manylane::prelude::*;
//!
//! let context = Cpu::new()?; // or Cuda::new(0)?
//! let squares = Vector::from_fn(&context, 1, 1000, |lane, _| 1.0 + lane as f64)?;
//! let roots = Newton::new(1, 1, |x, square| [x[0] * x[0] - square[0]])?.solve(&squares, &squares)?;
//! assert!((roots.x().get(48, 0)? - 7.0).abs() < 1e-9);
//! # Ok::<(), manylane::Error>(())
//! ```
//!
//! | To | See |
//! | --- | --- |
//! | hold and combine data | [`Vector`], [`Matrix`] |
//! | run your own mathematics in every lane | [`program`] |
//! | write a solver of your own | [`program::build`] |
//! | solve linear systems | `dense`, `arrow` |
//! | solve nonlinear systems, fit curves, integrate | `newton`, `fit`, `ode` |
//! | sweep a model file, or fit an equation given as text | `model` |
//! | route and train sparse dictionaries | `sae` |
//! | choose the backend at run time | `Runner` |
//! | write a backend | the crate `la-core` |

mod convert;
#[cfg(feature = "cpu")]
mod policy;
pub mod prelude;

pub use convert::{FromLanes, HostLane, ToLanes};
pub use la_core::{
    Access, Borrowed, BorrowedMut, Buffer, Context, Element, Entries, Error, Indices, Matrix, MatrixView,
    MatrixViewMut, OnProgress, Progress, Result, Scalar, ScalarKind, Shape, Status, Traffic, Vector, VectorView,
    VectorViewMut, matrix, program, vector,
};
#[cfg(feature = "cpu")]
pub use la_cpu::{Cpu, SimdLevel};
#[cfg(feature = "cuda-beside")]
pub use la_cuda::{Cuda, CudaStream, CudaVersion, DeviceInfo, Loan};
#[cfg(feature = "model")]
pub use la_model as model;
#[cfg(feature = "sae")]
pub use la_sae as sae;
#[cfg(feature = "solve")]
pub use la_solve::{arrow, dense, fit, newton, ode};
#[cfg(feature = "cpu")]
pub use policy::{Backend, Job, Policy, Report, Runner, Work};

/// Runs the Rust in the manual as doctests.
#[cfg(all(doctest, feature = "cpu", feature = "model", feature = "sae"))]
mod manual {
    macro_rules! pages {
        ($($name:ident),*) => {$(
            #[doc = include_str!(concat!("../docs/", stringify!($name), ".md"))]
            mod $name {}
        )*};
    }

    #[doc = include_str!("../README.md")]
    mod readme {}

    pages!(arrow, dense, dictionaries, fitting, lanes, models, newton, ode, programs, routing);
}
