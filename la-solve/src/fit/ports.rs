//! What the programs of a fit are given, and what they write.

use la_core::program::Condition;
use la_core::program::build::{Input, Int, Output, Uniform};

use super::{LARGEST_UNROLLED, MAX_COLUMNS};
use crate::lane::{Passed, SavedPorts};

crate::lane::ports! {
    // The options.
    tolerance: Uniform,
    epsilon: Uniform,
    precision: Uniform,
    floor: Uniform,
    loss_threshold: Uniform,
    normal_scatter: Uniform,
    max_iterations: Uniform<Int>,
    longest_fused: Uniform<Int>,
    unknowns: Uniform<Int>,
    absolute_sigma: Uniform<Condition>,
    redundancy: Uniform,
    only_far_starts: Uniform<Condition>,
    /// The bounds in an unrolled program, where uniforms take no registers.
    lower: [Uniform; LARGEST_UNROLLED],
    upper: [Uniform; LARGEST_UNROLLED],
    /// The lower and the upper bound of each parameter, in any other.
    bounds: Input,

    // The data.
    /// In the order of [`FitData::columns`](super::FitData::columns).
    columns: [Input; 2 * (1 + MAX_COLUMNS)],
    /// The first row of a lane, and its end.
    rows: Input<i64>,
    start: Input,
    /// The same, for the few lanes that look back at it. Sharing the loads of the array that a lane
    /// begins from would keep them in registers throughout.
    start_again: Input,
    supplied_values: Input,
    supplied_jacobian: Input,

    // Between the launches of one fit.
    saved: SavedPorts,
    running: Passed<i32>,
    spans: Input<i64>,
    /// What each worker of a tree's level makes of its span.
    parts: Passed,
    trials: Passed,
    thresholds: Passed,
    latents: Passed,

    // A fit that shares parameters.
    /// The own parameters, and then the shared ones.
    order: Input<i64>,
    takes_part: Input<bool>,
    /// Which shared parameter to give the derivative by.
    column: Uniform<Int>,
    projected_values: Output,
    projected_column: Output,

    // The arrow system of a latent fit.
    blocks: Output,
    couplings: Output,
    row_gradients: Output,
    borders: Passed,
    border_gradients: Output,
    row_steps: Input,
    border_steps: Input,
    border_factors: Input,
    arrow_status: Input<u32>,

    // The results.
    parameters: Output,
    last_parameters: Output,
    standard_errors: Output,
    covariance: Output,
    rss: Output,
    iterations: Output<u32>,
    attempts: Output<u32>,
    status: Passed<u32>,
}
