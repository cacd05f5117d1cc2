//! The matrix kernels.

mod columns;
mod product;
mod transpose;

use la_core::backend::{Checked, MatrixKernels, MixColumns, Product, Transpose, UpdateDifferences, Weights};
use la_core::{Result, Scalar};

use crate::Cpu;
use crate::per_scalar::per_scalar;
use crate::vector::reader::Reader;

impl MatrixKernels for Cpu {
    fn product<T: Scalar>(&self, call: Checked<Product<'_, T, Self>>) -> Result<()> {
        per_scalar!(product::run as fn(&Cpu, Product<'_, T, Cpu>)).map(|run| run(self, call.into_inner()))
    }

    fn mix_columns<T: Scalar>(&self, call: Checked<MixColumns<'_, T, Self>>) -> Result<()> {
        per_scalar!(columns::mix as fn(&Cpu, MixColumns<'_, T, Cpu>)).map(|run| run(self, call.into_inner()))
    }

    fn transpose<T: Scalar>(&self, call: Checked<Transpose<'_, T, Self>>) -> Result<()> {
        per_scalar!(transpose::run as fn(&Cpu, Transpose<'_, T, Cpu>)).map(|run| run(self, call.into_inner()))
    }

    fn update_differences<T: Scalar>(&self, call: Checked<UpdateDifferences<'_, T, Self>>) -> Result<()> {
        per_scalar!(columns::differences as fn(&Cpu, UpdateDifferences<'_, T, Cpu>))
            .map(|run| run(self, call.into_inner()))
    }
}

fn read_weights<T: Scalar>(weights: Weights<'_, T, Cpu>) -> Reader<'_, T> {
    match weights {
        Weights::Host(values) => Reader::shared(values),
        Weights::Lanes(operand) => Reader::new(operand),
    }
}

/// How many lanes ahead to prefetch, for lanes of `len` values. Kernels that jump between the columns
/// of a small matrix defeat the processor's own prefetcher; in a large one, each column is a stream.
fn lookahead<T>(len: usize) -> Option<usize> {
    let bytes = len * size_of::<T>();
    (bytes <= 16 << 10).then(|| (2048_usize).div_ceil(bytes))
}
