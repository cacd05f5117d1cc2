//! Lane programs: your own mathematics, written as a closure or a formula and run on any backend.
//!
//! A closure runs once, on symbolic [`Expr`] values, and so records an expression graph. From that
//! graph come exact derivatives, a vectorised CPU evaluator and a CUDA kernel.
//!
//! | To | Use |
//! | --- | --- |
//! | compute each element | [`map_elements`] |
//! | compute each lane as a whole | [`map_lanes`] |
//! | combine the elements of each lane | [`reduce_elements`] |
//! | combine the lanes | [`reduce_lanes`] |
//! | keep, differentiate or parse a function | [`Function`], [`Formula`] |
//! | run code that cannot be traced | the same four names, ending in `_on_host` |

mod builder;
mod derivative;
mod expr;
mod finish;
mod formula;
mod function;
mod host;
mod int;
mod interpret;
pub mod ir;
pub(crate) mod kernels;
mod launch;
mod lu;
mod map;
mod op;
mod reduce;
mod simplify;
mod special;
mod structure;
#[cfg(test)]
mod tests;
mod trace;

pub use expr::{Condition, Expr};
pub use formula::Formula;
pub use function::Function;
pub use host::{map_elements_on_host, map_lanes_on_host, reduce_elements_on_host, reduce_lanes_on_host};
pub use map::{Position, map_elements, map_lanes};
pub use reduce::{reduce_elements, reduce_lanes};

/// Programs with control flow, for manylane's own solvers and backends. Not a stable interface.
#[doc(hidden)]
pub mod build {
    pub use super::builder::{Array, Builder, Program, Symbol, Var};
    pub use super::derivative::Gradient;
    pub use super::int::{Int, rough_exp2, rough_log2, rough_recip};
    pub use super::launch::Launch;
    pub use super::lu::SmallLu;
}
