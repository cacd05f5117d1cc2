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
//! | do one of those many times, or read a lane by index | [`ElementMap`], [`LaneMap`], [`Reduction`] |
//! | write a solver, with loops that stop lane by lane | [`build`] |
//! | compile programs for a backend | [`ir`] |
//! | keep, differentiate or parse a function | [`Function`], [`Formula`] |
//! | run code that cannot be traced | the same four names, ending in `_on_host` |

pub mod build;
mod derivative;
mod expr;
mod formula;
mod function;
mod host;
mod interpret;
pub mod ir;
pub(crate) mod kernels;
mod maps;
mod op;
mod prepared;
mod reductions;
mod simplify;
mod special;
#[cfg(test)]
mod tests;
mod trace;

pub use derivative::Gradient;
pub use expr::{Condition, Expr};
pub use formula::Formula;
pub use function::{Function, Use};
pub use host::{map_elements_on_host, map_lanes_on_host, reduce_elements_on_host, reduce_lanes_on_host};
pub use maps::{Position, map_elements, map_lanes};
pub use prepared::{Argument, ElementMap, LaneMap, MapOperand, Reduction, Site};
pub use reductions::{reduce_elements, reduce_lanes};
