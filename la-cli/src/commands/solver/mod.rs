//! `arrow` and `solve`.

mod arrow;
mod solve;

use std::ops::Range;

use la_core::backend::host_zeros;
use la_io::Array;
use manylane::Scalar;

use crate::failure::Result;
use crate::report::Report;
use crate::session::{Dtype, Session};

/// The input is solved in pieces of about this many values, so it may exceed memory.
const PIECE_VALUES: usize = 1 << 23;

/// A scalar that files can be read as and written in.
trait Stored: Scalar + la_io::Float + la_io::Storable {}

impl<T: Scalar + la_io::Float + la_io::Storable> Stored for T {}

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Find the Newton step of each arrow system of a batch
    Arrow(arrow::Arguments),
    /// Solve a dense linear system, or least-squares problem, in each lane
    Solve(solve::Arguments),
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        match self {
            Self::Arrow(arguments) if arguments.dtype == Dtype::F32 => arrow::run::<f32>(&arguments, session),
            Self::Arrow(arguments) => arrow::run::<f64>(&arguments, session),
            Self::Solve(arguments) if arguments.dtype == Dtype::F32 => solve::run::<f32>(&arguments, session),
            Self::Solve(arguments) => solve::run::<f64>(&arguments, session),
        }
    }
}

/// The values of some entries along an array's first axis, each of `len` values.
fn read<T: Stored>(array: &Array, entries: &Range<usize>, len: usize) -> Result<Vec<T>> {
    let mut values = host_zeros(entries.len() * len)?;
    array.read_into(entries.start * len, &mut values)?;
    Ok(values)
}

/// Rewrites each row-major `rows × cols` matrix as column-major.
fn transposed<T: Copy>(mut values: Vec<T>, rows: usize, cols: usize) -> Vec<T> {
    if rows > 1 && cols > 1 && !values.is_empty() {
        let mut original = Vec::new();
        for matrix in values.chunks_exact_mut(rows * cols) {
            matrix.clone_into(&mut original);
            for (j, column) in matrix.chunks_exact_mut(rows).enumerate() {
                column.iter_mut().zip(original[j..].iter().step_by(cols)).for_each(|(to, &from)| *to = from);
            }
        }
    }
    values
}

/// A shape as NumPy prints it.
fn shown(shape: &[usize]) -> String {
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}
