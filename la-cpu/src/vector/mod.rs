//! The vector kernels.

mod elementwise;
mod indexed;
pub(crate) mod pieces;
pub(crate) mod reader;
mod reduce;
mod roots;

use la_core::backend::{Checked, CopyIndexed, Elementwise, FindRoots, Reduce, Terms, VectorKernels};
use la_core::{Result, Scalar};

use crate::Cpu;
use crate::per_scalar::per_scalar;

impl VectorKernels for Cpu {
    fn elementwise<T: Scalar>(&self, call: Checked<Elementwise<'_, T, Self>>) -> Result<()> {
        per_scalar!(elementwise::run as fn(&Cpu, Checked<Elementwise<'_, T, Cpu>>) -> Result<()>)?(self, call)
    }

    fn copy_indexed<T: Scalar>(&self, call: Checked<CopyIndexed<'_, T, Self>>) -> Result<()> {
        per_scalar!(indexed::run as fn(&Cpu, CopyIndexed<'_, T, Cpu>)).map(|run| run(self, call.into_inner()))
    }

    fn reduce<T: Scalar>(&self, call: Checked<Reduce<'_, T, Self>>) -> Result<()> {
        per_scalar!(reduce::per_lane as fn(&Cpu, Checked<Reduce<'_, T, Cpu>>) -> Result<()>)?(self, call)
    }

    fn reduce_max<T: Scalar>(&self, call: Checked<Terms<'_, T, Self>>) -> Result<T> {
        per_scalar!(reduce::largest as fn(&Cpu, Checked<Terms<'_, T, Cpu>>) -> Result<T>)?(self, call)
    }

    fn find_roots<T: Scalar>(&self, call: Checked<FindRoots<'_, T, Self>>) -> Result<()> {
        per_scalar!(roots::run as fn(&Cpu, FindRoots<'_, T, Cpu>)).map(|run| run(self, call.into_inner()))
    }
}
