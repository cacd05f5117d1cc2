//! The dictionary kernels.

mod learn;
mod plan;
mod route;
mod screen;
mod sources;
mod sparse;
#[cfg(test)]
mod tests;

use la_core::backend::{Checked, DictionaryKernels};
use la_core::dictionary::{
    Accumulate, ChangeSupport, Decode, PrepareDictionary, Project, RestartAtoms, Route, TrainTopK,
};
use la_core::{Buffer, Element, Result};

use crate::Cuda;
use crate::runtime::Grid;

#[cfg(test)]
pub(crate) use sources::variants;

impl DictionaryKernels for Cuda {
    fn prepare_dictionary_kernel(&self, op: Checked<PrepareDictionary<'_, Self>>) -> Result<()> {
        screen::prepare(self, op.into_inner())
    }

    fn route_kernel(&self, op: Checked<Route<'_, Self>>) -> Result<()> {
        route::route(self, op.into_inner())
    }

    fn decode_kernel(&self, op: Checked<Decode<'_, Self>>) -> Result<()> {
        sparse::decode(self, op.into_inner())
    }

    fn project_kernel(&self, op: Checked<Project<'_, Self>>) -> Result<()> {
        sparse::project(self, op.into_inner())
    }

    fn accumulate_kernel(&self, op: Checked<Accumulate<'_, Self>>) -> Result<()> {
        sparse::accumulate(self, op.into_inner())
    }

    fn change_support_kernel(&self, op: Checked<ChangeSupport<'_, Self>>) -> Result<()> {
        sparse::change_support(self, op.into_inner())
    }

    fn train_topk_kernel(&self, op: Checked<TrainTopK<'_, Self>>) -> Result<()> {
        learn::train_topk(self, op.into_inner())
    }

    fn restart_atoms_kernel(&self, op: Checked<RestartAtoms<'_, Self>>) -> Result<()> {
        learn::restart_atoms(self, op.into_inner())
    }
}

fn address<E: Element>(buffer: &Buffer<E, Cuda>) -> u64 {
    buffer.storage().address(0)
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
