//! The launches of one routing call. Nothing is read back, and no score reaches memory.

use std::ops::Range;

use la_core::Result;
use la_core::dictionary::Route;

use super::plan::{DeviceRouting, Plan};
use super::screen::{Screen, TILE_ROWS};
use super::sources::{CLUSTER, Product, RoutingSources};
use super::{striding, warp_each};
use crate::Cuda;
use crate::runtime::{Grid, Source};

/// The size of `Shared` in `screen_wgmma.cu`, and room to align it.
pub(super) const WARPGROUP_SHARED_BYTES: usize = 4 * (48 << 10) + 5 * (4 << 10) + 64 + 1024;
/// Up to this `k`, a row's candidates seldom outnumber the threads of a warp.
const MOST_SETTLED_BY_A_WARP: usize = 24;

pub(super) fn route(cuda: &Cuda, op: Route<'_, Cuda>) -> Result<()> {
    let (shape, gate, k) = (op.dictionary.shape(), op.dictionary.gate(), op.k);
    let (atoms, bias) = (op.dictionary.values(), op.dictionary.bias());
    let mut made;
    let screen = match op.screen.and_then(|screen| screen.downcast_ref::<Screen>()) {
        Some(screen) if (screen.shape, screen.gate) == (shape, gate) => screen,
        // The dictionary is empty, or lost its copy to a fault.
        _ => {
            made = Screen::best(cuda, shape, gate)?;
            // SAFETY: the screen was made for these atoms.
            unsafe { made.fill(atoms, bias, &mut la_core::Buffer::zeros(cuda, 1)?)? };
            &made
        }
    };
    let Plan { mut routing, chunk, passes, workspace: _alive } =
        Plan::new(cuda, screen.describe(atoms, bias), shape, op.row_count, k)?;
    for first in (0..op.row_count).step_by(chunk) {
        routing.set_rows(chunk.min(op.row_count - first));
        routing.rows = op.rows.storage().address(first * shape.width);
        routing.indices = op.indices.storage().address(first * k);
        routing.gates = op.gates.storage().address(first * k);
        routing.codes = op.codes.storage().address(first * k * shape.block);
        routing.status = op.status_codes.storage().address(first);
        routing.candidates = op.candidates.storage().address(first);
        if shape.blocks == 0 {
            routing.exact_rows = 0;
        }
        // SAFETY: la-core checked the rows and outputs, and the plan has room for `chunk` rows.
        let stages = unsafe { Stages::new(cuda, &screen.sources, routing) };
        if shape.blocks > 0 {
            stages.prepare_rows()?;
            stages.find_thresholds(passes.sample_tiles)?;
            let mut sifted = 0;
            for &pause in &passes.pauses {
                stages.sift(sifted..pause)?;
                stages.tighten_thresholds()?;
                sifted = pause;
            }
            stages.sift(sifted..routing.dictionary.tiles)?;
            stages.rescore(k)?;
        }
        stages.scan_exactly()?;
    }
    Ok(())
}

/// The steps for one chunk of rows, in the order in which they must run.
pub(super) struct Stages<'a> {
    cuda: &'a Cuda,
    sources: &'a RoutingSources,
    routing: DeviceRouting,
}

impl<'a> Stages<'a> {
    /// # Safety
    /// `routing` comes from a live [`Plan`] for the screen that `sources` belong to, and its rows
    /// and outputs are live, of the sizes that it states. The steps are run in order.
    pub(super) unsafe fn new(cuda: &'a Cuda, sources: &'a RoutingSources, routing: DeviceRouting) -> Self {
        Self { cuda, sources, routing }
    }

    fn launch(&self, source: &Source, entry: &'static str, grid: Grid) -> Result<()> {
        // SAFETY: each of these kernels takes one `Routing`, which is valid by the promise made to `new`.
        unsafe { self.cuda.kernel(source, entry)?.launch(grid, &[&self.routing]) }
    }

    fn rows(&self) -> usize {
        self.routing.row_count as usize
    }

    fn multiply(&self, entry: &'static str, tiles: Range<u32>) -> Result<()> {
        assert!(tiles.end <= self.routing.dictionary.tiles);
        let (items, processors) = (self.routing.row_tiles as usize * tiles.len(), self.cuda.info().multiprocessors);
        let grid = match self.sources.product {
            Product::Warp => Grid::new(items.min(processors), 256),
            Product::Warpgroup => {
                Grid::new(items.min((processors / CLUSTER).max(1) * CLUSTER), 384).shared(WARPGROUP_SHARED_BYTES)
            }
        };
        let mut routing = self.routing;
        (routing.first_tile, routing.end_tile) = (tiles.start, tiles.end);
        Self { routing, ..*self }.launch(&self.sources.screen, entry, grid)
    }

    pub(super) fn prepare_rows(&self) -> Result<()> {
        self.launch(&self.sources.prepare, "prepare_rows", warp_each(self.routing.row_tiles as usize * TILE_ROWS))
    }

    fn find_thresholds(&self, sample_tiles: u32) -> Result<()> {
        self.multiply("screen_sample", 0..sample_tiles)?;
        self.launch(&self.sources.select, "set_thresholds", warp_each(self.rows()))
    }

    pub(super) fn sift(&self, tiles: Range<u32>) -> Result<()> {
        self.multiply("screen_sift", tiles)
    }

    fn tighten_thresholds(&self) -> Result<()> {
        self.launch(&self.sources.select, "tighten_thresholds", warp_each(self.rows()))
    }

    fn rescore(&self, k: usize) -> Result<()> {
        if self.routing.bucket_count == 0 && k <= MOST_SETTLED_BY_A_WARP {
            return self.launch(&self.sources.settle, "settle_rows", warp_each(self.rows()));
        }
        // Only the device knows how many pairs there are. Its threads stride if there are more.
        let pairs = striding(self.rows() * (2 * k + 8).min(self.routing.candidate_limit as usize), 128);
        self.launch(&self.sources.select, "select_candidates", warp_each(self.rows()))?;
        if self.routing.bucket_count > 0 {
            self.launch(
                &self.sources.select,
                "place_buckets",
                Grid::covering(self.routing.bucket_count as usize, 128),
            )?;
            self.launch(&self.sources.select, "order_pairs", pairs)?;
        }
        self.launch(&self.sources.rescore, "rescore_pairs", pairs)?;
        self.launch(&self.sources.rescore, "rank_pairs", warp_each(self.rows()))
    }

    fn scan_exactly(&self) -> Result<()> {
        self.launch(
            &self.sources.exact,
            "scan_exactly",
            Grid::new(self.rows().min(2 * self.cuda.info().multiprocessors), 512),
        )
    }
}
