//! Products between rows and the blocks that they chose.

use la_core::dictionary::{Accumulate, ChangeSupport, Decode, DictionaryShape, Project, Selection};
use la_core::{Buffer, Result};

use super::{address, address_or_null, sources, striding, warp_each};
use crate::Cuda;
use crate::runtime::Grid;

/// `Selection` of `selection.cuh`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct DeviceSelection {
    atoms: u64,
    indices: u64,
    width: u64,
    blocks: u64,
    rows: u64,
    k: u64,
}

impl DeviceSelection {
    pub(super) fn of(selection: &Selection<'_, Cuda>) -> Self {
        let shape = selection.shape();
        Self {
            atoms: address(selection.atoms()),
            indices: address(selection.indices()),
            width: shape.width as u64,
            blocks: shape.blocks as u64,
            rows: selection.rows() as u64,
            k: selection.k() as u64,
        }
    }
}

/// `Grouping` of `group.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct DeviceGrouping {
    indices: u64,
    cells: u64,
    cursor: u64,
    unordered: u64,
    spans: u64,
    places: u64,
    place_count: u32,
    blocks: u32,
    chunks: u32,
    chunk_places: u32,
}

/// `Groups` of `selection.cuh`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct DeviceGroups {
    spans: u64,
    places: u64,
}

/// The places that chose each block, in ascending order.
pub(super) struct Groups {
    spans: Buffer<[u32; 2], Cuda>,
    places: Buffer<u32, Cuda>,
}

impl Groups {
    /// Groups up to 2³¹ `indices`, of which a row has about `k`.
    pub(super) fn new(shape: DictionaryShape, indices: &Buffer<u32, Cuda>, k: usize) -> Result<Self> {
        let (cuda, count) = (indices.context(), indices.len());
        // Ordering a cell is quadratic in its size, so a chunk has about 256 rows, if the cells fit.
        let most_chunks = ((1 << 22) / shape.blocks).max(1);
        let chunk_places = count.div_ceil(most_chunks).max((256 * k).clamp(1, 1 << 14));
        let chunks = count.div_ceil(chunk_places).max(1);
        let cells = Buffer::<u32, _>::zeros(cuda, chunks * shape.blocks + 1)?;
        let unordered = Buffer::<u32, _>::scratch(cuda, count)?;
        let groups = Self { spans: Buffer::scratch(cuda, shape.blocks)?, places: Buffer::scratch(cuda, count)? };
        let grouping = DeviceGrouping {
            indices: address(indices),
            cells: address(&cells),
            cursor: cells.storage().address(chunks * shape.blocks),
            unordered: address(&unordered),
            spans: address(&groups.spans),
            places: address(&groups.places),
            place_count: count as u32,
            blocks: shape.blocks as u32,
            chunks: chunks as u32,
            chunk_places: chunk_places as u32,
        };
        let source = sources::group(shape);
        for (entry, items) in
            [("count_cells", count), ("place_cells", shape.blocks), ("fill_cells", count), ("order_cells", count)]
        {
            // SAFETY: every array was just allocated for these sizes, and indices out of range are skipped.
            unsafe { cuda.kernel(&source, entry)?.launch(Grid::covering(items, 128), &[&grouping])? };
        }
        Ok(groups)
    }

    /// The kernels' view of these groups.
    pub(super) fn describe(&self) -> DeviceGroups {
        DeviceGroups { spans: address(&self.spans), places: address(&self.places) }
    }
}

pub(super) fn decode(cuda: &Cuda, op: Decode<'_, Cuda>) -> Result<()> {
    let (shape, selection) = (op.selection.shape(), DeviceSelection::of(op.selection));
    let grid = striding(op.selection.rows() * shape.width.div_ceil(4), 256);
    let [codes, offset, minuend, rows] = [Some(op.codes), op.offset, op.minuend, Some(op.rows)].map(address_or_null);
    // SAFETY: la-core checked every size, and the kernel checks each index.
    unsafe {
        cuda.kernel(&sources::decode(shape), "decode")?.launch(grid, &[&selection, &codes, &offset, &minuend, &rows])
    }
}

pub(super) fn project(cuda: &Cuda, op: Project<'_, Cuda>) -> Result<()> {
    let kernel = cuda.kernel(&sources::decode(op.selection.shape()), "project")?;
    // SAFETY: la-core checked every size, and the kernel checks each index.
    unsafe {
        kernel.launch(
            striding(op.codes.len(), 128),
            &[&DeviceSelection::of(op.selection), &address(op.rows), &address(op.codes)],
        )
    }
}

pub(super) fn accumulate(cuda: &Cuda, op: Accumulate<'_, Cuda>) -> Result<()> {
    let (shape, selection) = (op.selection.shape(), DeviceSelection::of(op.selection));
    let groups = Groups::new(shape, op.selection.indices(), op.selection.k())?;
    let [codes, rows, sums] = [op.codes, op.rows, op.sums].map(address);
    let (kernel, grid) =
        (cuda.kernel(&sources::group(shape), "accumulate")?, striding(shape.blocks * shape.width.div_ceil(4), 256));
    // SAFETY: la-core checked every size, and the groups hold only places of this selection.
    unsafe { kernel.launch(grid, &[&selection, &groups.describe(), &codes, &rows, &sums]) }
}

pub(super) fn change_support(cuda: &Cuda, op: ChangeSupport<'_, Cuda>) -> Result<()> {
    let (old, dropped) = (DeviceSelection::of(op.old), op.dropped as u32);
    let [old_gram, old_projections, rows, gram, projections] =
        [op.old_gram, op.old_projections, op.rows, op.gram, op.projections].map(address);
    let (offered, count) =
        (address_or_null(op.offered), op.offered.map_or(0, |offered| offered.len() / op.old.rows()) as u32);
    let kernel = cuda.kernel(&sources::decode(op.old.shape()), "change_support")?;
    // SAFETY: la-core checked every size, and the kernel checks each index.
    unsafe {
        kernel.launch(
            warp_each(op.old.rows()),
            &[
                &old,
                &old_gram,
                &old_projections,
                &rows,
                &dropped,
                &offered,
                &count,
                &op.ridge,
                &address(op.indices),
                &gram,
                &projections,
            ],
        )
    }
}
