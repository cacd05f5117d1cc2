//! What the program of Newton's method is given, and what it writes.

use la_core::program::build::{Input, Int, Output, Uniform};

crate::lane::ports! {
    start: Input,
    parameters: Input,
    rtol: Uniform,
    atol: Uniform,
    epsilon: Uniform,
    max_iterations: Uniform<Int>,

    x: Output,
    residual: Output,
    iterations: Output<u32>,
    status: Output<u32>,
}
