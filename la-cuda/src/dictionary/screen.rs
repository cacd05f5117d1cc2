//! A dictionary's `f16` screening copy. The layout is described in `layout.cuh`.

use la_core::dictionary::{DictionaryShape, Gate, PrepareDictionary, ScreenBound, shuffle_stride};
use la_core::{Buffer, Result};

use super::route::WARPGROUP_SHARED_BYTES;
use super::sources::{Product, RoutingSources};
use super::{address, address_or_null, warp_each};
use crate::Cuda;

pub(super) const TILE_ROWS: usize = 128;
pub(super) const TILE_ATOMS: usize = 256;
pub(super) const STAGE_COLUMNS: usize = 64;

/// `Dictionary` of `layout.cuh`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct DeviceDictionary {
    atoms: u64,
    bias: u64,
    copy: u64,
    terms: u64,
    largest: u64,
    width: u64,
    blocks: u32,
    pub(super) tiles: u32,
    pub(super) stages: u32,
    shuffle: u32,
    bound: DeviceBound,
}

/// `Bound` of `layout.cuh`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
struct DeviceBound {
    summation: f32,
    inflation: f32,
    relative: f32,
    floor: f32,
    limit: f32,
}

pub(super) struct Screen {
    pub(super) shape: DictionaryShape,
    pub(super) gate: Gate,
    pub(super) sources: RoutingSources,
    shuffle: usize,
    copy: Buffer<u16, Cuda>,
    /// An `AtomTerms` of `layout.cuh` for each line. Only kernels read and write them.
    terms: Buffer<[f32; 4], Cuda>,
    largest: Buffer<u32, Cuda>,
}

/// The fewest products that a tensor core is assumed to add to its running sum in one step.
pub(super) fn products_at_once(cuda: &Cuda) -> usize {
    if cuda.0.device().target.architecture < 80 { 4 } else { 16 }
}

/// The blocks in a tile: a whole number for each thread of a quad.
pub(super) fn tile_blocks(shape: DictionaryShape) -> usize {
    4 * (TILE_ATOMS / 4 / shape.block)
}

impl Screen {
    /// Room for a dictionary, to be multiplied by the best instructions of the device.
    pub(super) fn best(cuda: &Cuda, shape: DictionaryShape, gate: Gate) -> Result<Self> {
        let hopper =
            cuda.0.device().target.is_hopper() && cuda.info().shared_memory_per_block >= WARPGROUP_SHARED_BYTES;
        Self::new(cuda, shape, gate, if hopper { Product::Warpgroup } else { Product::Warp })
    }

    pub(super) fn new(cuda: &Cuda, shape: DictionaryShape, gate: Gate, product: Product) -> Result<Self> {
        let lines = shape.blocks.div_ceil(tile_blocks(shape)) * TILE_ATOMS;
        Ok(Self {
            shape,
            gate,
            sources: RoutingSources::new(shape, gate, product),
            shuffle: shuffle_stride(shape.blocks),
            copy: Buffer::zeros(cuda, lines * shape.width.next_multiple_of(STAGE_COLUMNS))?,
            terms: Buffer::zeros(cuda, lines)?,
            largest: Buffer::scratch(cuda, 3)?,
        })
    }

    /// The kernels' view of this copy of `atoms` and `bias`.
    pub(super) fn describe(&self, atoms: &Buffer<f32, Cuda>, bias: Option<&Buffer<f32, Cuda>>) -> DeviceDictionary {
        let bound = ScreenBound::truncated_sums(self.shape, products_at_once(atoms.context()));
        DeviceDictionary {
            atoms: address(atoms),
            bias: address_or_null(bias),
            copy: address(&self.copy),
            terms: address(&self.terms),
            largest: address(&self.largest),
            width: self.shape.width as u64,
            blocks: self.shape.blocks as u32,
            tiles: (self.terms.len() / TILE_ATOMS) as u32,
            stages: self.shape.width.div_ceil(STAGE_COLUMNS) as u32,
            shuffle: self.shuffle as u32,
            bound: DeviceBound {
                summation: bound.summation,
                inflation: bound.inflation,
                relative: bound.relative,
                floor: bound.floor,
                limit: bound.limit,
            },
        }
    }

    /// # Safety
    /// `atoms` and `bias` have this screen's shape, `fault` is not empty, and all are on its context.
    pub(super) unsafe fn fill(
        &mut self,
        atoms: &Buffer<f32, Cuda>,
        bias: Option<&Buffer<f32, Cuda>>,
        fault: &mut Buffer<u32, Cuda>,
    ) -> Result<()> {
        self.largest.storage_mut().set_zero()?;
        let dictionary = self.describe(atoms, bias);
        let kernel = atoms.context().kernel(&self.sources.prepare, "prepare_dictionary")?;
        // SAFETY: by the caller's promise, and the copy was allocated for this shape.
        unsafe {
            kernel
                .launch(warp_each(dictionary.tiles as usize * tile_blocks(self.shape)), &[&dictionary, &address(fault)])
        }
    }
}

pub(super) fn prepare(cuda: &Cuda, op: PrepareDictionary<'_, Cuda>) -> Result<()> {
    let old = op.screen.take().and_then(|old| old.downcast::<Screen>().ok());
    let old = old.filter(|old| (old.shape, old.gate) == (op.shape, op.gate));
    let mut screen = old.map_or_else(|| Screen::best(cuda, op.shape, op.gate).map(Box::new), Ok)?;
    // SAFETY: la-core checked the buffers against the shape, which is the screen's.
    unsafe { screen.fill(op.atoms, op.bias, op.fault)? };
    *op.screen = Some(screen);
    Ok(())
}
