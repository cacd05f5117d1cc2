//! The dictionary kernels.

mod exact;
mod learn;
mod product;
mod quantise;
mod route;
mod screen;
mod shortlist;
mod sparse;

use la_core::Result;
use la_core::backend::{Checked, DictionaryKernels};
use la_core::dictionary::{
    Accumulate, ChangeSupport, Decode, DescendAtoms, FindResiduals, NthLargest, PrepareDictionary, Project,
    RestartAtoms, Route, host_training,
};

use crate::memory::HostBuffer;
use crate::{Cpu, SimdLevel};

impl DictionaryKernels for Cpu {
    fn prepare_dictionary(&self, call: Checked<PrepareDictionary<'_, Self>>) -> Result<()> {
        route::prepare(self, call.into_inner())
    }

    fn route(&self, call: Checked<Route<'_, Self>>) -> Result<()> {
        route::route(self, call.into_inner())
    }

    fn decode(&self, call: Checked<Decode<'_, Self>>) -> Result<()> {
        sparse::decode(self, call.into_inner());
        Ok(())
    }

    fn project(&self, call: Checked<Project<'_, Self>>) -> Result<()> {
        sparse::project(self, call.into_inner());
        Ok(())
    }

    fn accumulate(&self, call: Checked<Accumulate<'_, Self>>) -> Result<()> {
        sparse::accumulate(self, call.into_inner())
    }

    fn change_support(&self, call: Checked<ChangeSupport<'_, Self>>) -> Result<()> {
        sparse::change_support(self, call.into_inner());
        Ok(())
    }

    fn nth_largest(&self, call: Checked<NthLargest<'_, Self>>) -> Result<()> {
        let op = call.into_inner();
        op.found.slice_mut()[0] = host_training::nth_largest(op.values.slice(), op.place);
        Ok(())
    }

    fn restart_atoms(&self, call: Checked<RestartAtoms<'_, Self>>) -> Result<()> {
        learn::restart_atoms(call.into_inner())
    }

    fn find_residuals(&self, call: Checked<FindResiduals<'_, Self>>) -> Result<()> {
        learn::find_residuals(self, call.into_inner())
    }

    fn descend_atoms(&self, call: Checked<DescendAtoms<'_, Self>>) -> Result<()> {
        learn::descend_atoms(self, call.into_inner())
    }
}

/// The widest x86 vectors that the context may use.
fn vector_bits(cpu: &Cpu) -> usize {
    match cpu.simd() {
        SimdLevel::Avx512 => 512,
        SimdLevel::Avx2 => 256,
        SimdLevel::Scalar | SimdLevel::Neon => 0,
    }
}

/// Runs `$work` compiled for the context's SIMD level, with all that it inlines.
macro_rules! vectorised {
    ($cpu:expr, $work:expr) => {
        $cpu.arch().dispatch(
            #[inline(always)]
            || $work,
        )
    };
}
use vectorised;
