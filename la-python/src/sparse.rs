//! The sparse products behind `manylane.torch`. Indices and values are (rows, k), and atoms (atoms, width).

use std::sync::Arc;

use la_core::dictionary::{Atoms, DictionaryShape, Gate, Selection};
use manylane::{Buffer, Result, ScalarKind, Work};
use pyo3::prelude::*;

use crate::call::{Arrays, Call, Size, Task, Watch, identity};
use crate::input::{Borrower, Input};
use crate::output::{Real, Results};

enum Product {
    Transpose { matrix: Input, out: Input },
    TopK { rows: Input, atoms: Input, bias: Input, k: usize },
    Decode { indices: Input, values: Input, atoms: Input },
    Project { indices: Input, rows: Input, atoms: Input },
    Accumulate { indices: Input, values: Input, rows: Input, atoms: usize },
}

/// Writes the transpose of `matrix` into `out`, a new array that nothing else uses.
#[pyfunction]
pub fn transpose(py: Python<'_>, call: Call, matrix: Input, out: Input) -> PyResult<Arrays> {
    let size = Size {
        work: Work::routing(1, 1, 1),
        most_operations: matrix.axis_from_end(1) as f64,
        ..size_of_product("transpose", &matrix, 1)
    };
    call.run(py, size, Product::Transpose { matrix, out })
}

/// The `k` largest of each row's products with the atoms, plus their biases.
#[pyfunction]
pub fn top_k(py: Python<'_>, call: Call, rows: Input, atoms: Input, bias: Input, k: usize) -> PyResult<Arrays> {
    let size = Size::of_routing(call.lanes(), atoms.axis_from_end(0), atoms.axis_from_end(1), ("top_k", k));
    call.run(py, size, Product::TopK { rows, atoms, bias, k })
}

/// Each row's sum of values times atoms.
#[pyfunction]
pub fn decode(py: Python<'_>, call: Call, indices: Input, values: Input, atoms: Input) -> PyResult<Arrays> {
    call.run(
        py,
        size_of_product("decode", &indices, atoms.axis_from_end(0)),
        Product::Decode { indices, values, atoms },
    )
}

/// Each row's products with its own atoms.
#[pyfunction]
pub fn project(py: Python<'_>, call: Call, indices: Input, rows: Input, atoms: Input) -> PyResult<Arrays> {
    call.run(
        py,
        size_of_product("project", &indices, atoms.axis_from_end(0)),
        Product::Project { indices, rows, atoms },
    )
}

/// For each of so many atoms, the `sums` of its values times their rows, and the `totals` of its values.
#[pyfunction]
pub fn accumulate(
    py: Python<'_>,
    call: Call,
    indices: Input,
    values: Input,
    rows: Input,
    atoms: usize,
) -> PyResult<Arrays> {
    call.run(
        py,
        size_of_product("accumulate", &indices, rows.axis_from_end(0)),
        Product::Accumulate { indices, values, rows, atoms },
    )
}

pub fn size_of_product(name: &str, indices: &Input, width: usize) -> Size {
    let k = indices.axis_from_end(0);
    Size {
        kind: ScalarKind::F32,
        work: Work::routing(indices.axis_from_end(1), width, k),
        most_operations: 8.0 * (k * width) as f64,
        identity: identity((name, width)),
    }
}

impl Task for Product {
    const IS_OPERATOR: bool = true;

    fn run<T: Real, C: Borrower>(&self, context: &C, _: Option<Watch<'_>>, results: &mut Results) -> Result<()> {
        // SAFETY: the task holds each array until the caller's stream has been made to wait for this work. PyTorch reuses
        // freed memory in the order of that stream.
        let unowned = |array: &Input| unsafe { array.unowned() };
        let (floats, integers) = (|array| unowned(array).buffer(context), |array| unowned(array).indices(context));
        let shape_of = |atoms: &Input| DictionaryShape::of(atoms.shape.iter().product(), atoms.axis_from_end(0), 1);
        let mut share =
            |name, axes: &[usize], values: Buffer<f32, C>| results.share(name, axes, &Arc::new(values), |own| own);
        match self {
            Self::Transpose { matrix, out } => {
                let (values, [rows, columns]) = (floats(matrix)?, [1, 0].map(|axis| matrix.axis_from_end(axis)));
                // SAFETY: the package has just made this array, for this call alone to write.
                let mut out = unsafe { unowned(out).writable(context) }?;
                let mut transposed = out.as_vector_mut(values.len(), 1)?.into_matrix(rows, columns)?;
                transposed.transpose_from(values.as_vector(values.len(), 1)?.into_matrix(columns, rows)?)
            }
            Self::TopK { rows, atoms, bias, k } => {
                let atoms =
                    Atoms::unread(floats(atoms)?, Some(floats(bias)?), atoms.axis_from_end(0), 1, Gate::Signed)?;
                let routed = Arc::new(atoms.route(&floats(rows)?, *k)?);
                results.share("indices", &[routed.k()], &routed, |routed| routed.indices())?;
                results.share("values", &[routed.k()], &routed, |routed| routed.codes())
            }
            Self::Decode { indices, values, atoms } => {
                let (chosen, all) = (integers(indices)?, floats(atoms)?);
                let selection = Selection::new(shape_of(atoms)?, &all, &chosen, indices.axis_from_end(1))?;
                share("rows", &[atoms.axis_from_end(0)], selection.decode(&floats(values)?, None)?)
            }
            Self::Project { indices, rows, atoms } => {
                let (chosen, all) = (integers(indices)?, floats(atoms)?);
                let selection = Selection::new(shape_of(atoms)?, &all, &chosen, indices.axis_from_end(1))?;
                share("values", &[indices.axis_from_end(0)], selection.project(&floats(rows)?)?)
            }
            &Self::Accumulate { ref indices, ref values, ref rows, atoms } => {
                let (chosen, values, count) = (integers(indices)?, floats(values)?, indices.axis_from_end(1));
                let sums_of = |rows: &Buffer<f32, C>, width: usize| -> Result<_> {
                    let (unread, mut sums) =
                        (Buffer::scratch(context, atoms * width)?, Buffer::zeros(context, atoms * width)?);
                    let selection =
                        Selection::new(DictionaryShape::of(unread.len(), width, 1)?, &unread, &chosen, count)?;
                    selection.accumulate(rows, &values, &mut sums).map(|()| sums)
                };
                let (width, ones) = (rows.axis_from_end(0), manylane::Vector::constant(context, 1, count, 1.0)?);
                share("sums", &[width], sums_of(&floats(rows)?, width)?)?;
                share("totals", &[], sums_of(ones.as_buffer(), 1)?)
            }
        }
    }
}
