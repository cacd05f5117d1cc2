//! Many small numerical problems at once, on the CPU or a GPU.
//!
//! One problem is a *lane*. Solvers are written once against [`Context`], and run on any backend.

mod convert;
#[cfg(feature = "cpu")]
mod policy;
pub mod prelude;

pub use convert::{FromLanes, HostLane, ToLanes};
pub use la_core::*;
#[cfg(feature = "cpu")]
pub use la_cpu::{Cpu, SimdLevel};
#[cfg(feature = "cuda")]
pub use la_cuda::{Cuda, DeviceInfo, Version};
#[cfg(feature = "sae")]
pub use la_sae as sae;
#[cfg(feature = "solve")]
pub use la_solve::*;
#[cfg(feature = "cpu")]
pub use policy::{Job, Path, Policy, Report, Runner, Work};

/// Runs the Rust in the manual as doctests.
#[cfg(all(doctest, feature = "cpu", feature = "solve", feature = "sae"))]
mod manual {
    macro_rules! pages {
        ($($name:ident),*) => {$(
            #[doc = include_str!(concat!("../docs/", stringify!($name), ".md"))]
            mod $name {}
        )*};
    }

    #[doc = include_str!("../README.md")]
    mod readme {}

    pages!(architecture, arrow, dense, dictionaries, fitting, lanes, newton, ode, programs, routing);
}
