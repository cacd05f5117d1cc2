//! Nonlinear least squares: one curve to fit in each lane.
//!
//! | The model is | Use |
//! | --- | --- |
//! | a closure or a formula, with or without errors in its predictors | [`CurveFit`] |
//! | computed by other means, such as an ODE solver | [`SuppliedFit`] |
//! | a set of residuals with unknowns of each observation's own | [`LatentFit`] |
//!
//! Each takes [`FitData`], a start and [`FitOptions`], and gives [`Fits`].

mod closeness;
mod controller;
mod criteria;
mod curve;
mod data;
mod fits;
mod influence;
mod latent;
mod loss;
mod marquardt;
mod normal;
mod options;
mod ports;
mod problem;
mod redundancy;
mod structure;
mod summary;
mod supplied;
mod tree;
mod triangle;

pub use curve::CurveFit;
pub use data::FitData;
pub use fits::Fits;
pub use latent::LatentFit;
pub use loss::Loss;
pub use options::FitOptions;
pub use supplied::SuppliedFit;

use la_core::backend::check;
use la_core::program::build::Builder;
use la_core::program::{Condition, Expr, Function};
use la_core::{Error, Result};

use crate::lane::Unroller;

const OPERATION: &str = "fit";
const MAX_PARAMETERS: usize = 256;
const MAX_COLUMNS: usize = 64;
/// Up to this many parameters every loop is unrolled. The code grows as their cube.
const LARGEST_UNROLLED: usize = 10;

/// The loops of a program of a fit with `p` parameters. Every such program fuses products with sums.
fn over_parameters(b: &Builder, p: usize) -> Unroller<'_> {
    b.fuse_multiply_add();
    Unroller::new(b, p, LARGEST_UNROLLED)
}

fn check_parameter_count(count: usize, limit: usize) -> Result<()> {
    if count == 0 {
        return Err(Error::invalid(OPERATION, "a model needs at least one parameter"));
    }
    check::limit(OPERATION, "the number of parameters", limit, count)
}

/// Whether one of a function's denominators has different signs at two sets of arguments.
fn has_pole_between(denominators: &[Function], from: &[Expr], to: &[Expr]) -> Condition {
    denominators.iter().fold(false.into(), |any, denominator| {
        let (before, after) = (denominator.call(from)[0], denominator.call(to)[0]);
        any | (before.lt(0.0) & after.gt(0.0)) | (before.gt(0.0) & after.lt(0.0))
    })
}

/// Each output of a function, with its derivatives by the last `count` arguments.
fn linearized(function: &Function, arguments: &[Expr], count: usize) -> Vec<(Expr, Vec<Expr>)> {
    let (values, gradients) = function.linearize(arguments, arguments.len() - count..arguments.len());
    let dense = |gradient: Vec<(usize, Expr)>| {
        let mut derivatives = vec![Expr::from(0.0); count];
        gradient.into_iter().for_each(|(at, derivative)| derivatives[at] = derivative);
        derivatives
    };
    values.into_iter().zip(gradients.into_iter().map(dense)).collect()
}
