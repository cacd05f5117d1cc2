//! The dictionary kernels.

mod learn;
mod order;
mod plan;
mod route;
mod screen;
mod sources;
mod sparse;
#[cfg(test)]
mod tests;

use la_core::backend::{Checked, DictionaryKernels};
use la_core::dictionary::{
    Accumulate, ChangeSupport, Decode, DescendAtoms, FindResiduals, NthLargest, PrepareDictionary, Project,
    RestartAtoms, Route,
};
use la_core::{Buffer, Element, Result};

use crate::Cuda;
use crate::runtime::{Grid, address};

#[cfg(test)]
pub(crate) use sources::variants;

impl DictionaryKernels for Cuda {
    fn prepare_dictionary(&self, call: Checked<PrepareDictionary<'_, Self>>) -> Result<()> {
        screen::prepare(self, call.into_inner())
    }

    fn route(&self, call: Checked<Route<'_, Self>>) -> Result<()> {
        route::route(self, call.into_inner())
    }

    fn decode(&self, call: Checked<Decode<'_, Self>>) -> Result<()> {
        sparse::decode(self, call.into_inner())
    }

    fn project(&self, call: Checked<Project<'_, Self>>) -> Result<()> {
        sparse::project(self, call.into_inner())
    }

    fn accumulate(&self, call: Checked<Accumulate<'_, Self>>) -> Result<()> {
        sparse::accumulate(self, call.into_inner())
    }

    fn change_support(&self, call: Checked<ChangeSupport<'_, Self>>) -> Result<()> {
        sparse::change_support(self, call.into_inner())
    }

    fn nth_largest(&self, call: Checked<NthLargest<'_, Self>>) -> Result<()> {
        order::nth_largest(self, call.into_inner())
    }

    fn find_residuals(&self, call: Checked<FindResiduals<'_, Self>>) -> Result<()> {
        learn::find_residuals(self, call.into_inner())
    }

    fn descend_atoms(&self, call: Checked<DescendAtoms<'_, Self>>) -> Result<()> {
        learn::descend_atoms(self, call.into_inner())
    }

    fn restart_atoms(&self, call: Checked<RestartAtoms<'_, Self>>) -> Result<()> {
        learn::restart_atoms(self, call.into_inner())
    }
}

fn address_or_null<E: Element>(buffer: Option<&Buffer<E, Cuda>>) -> u64 {
    buffer.map_or(0, address)
}

/// One warp for each of `items`, in the blocks of 128 threads that such kernels are compiled for.
fn warp_each(items: usize) -> Grid {
    Grid::new(items.div_ceil(4), 128)
}

/// A grid for a kernel whose threads stride over `items`.
fn striding(items: usize, threads: usize) -> Grid {
    Grid::new(items.div_ceil(threads).min(1 << 20), threads)
}
