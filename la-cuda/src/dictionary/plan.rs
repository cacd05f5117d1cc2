//! The sizes of one routing call, and its working memory, which does not grow with the dictionary.

use la_core::dictionary::DictionaryShape;
use la_core::{Buffer, Result};

use super::address;
use super::screen::{DeviceDictionary, STAGE_COLUMNS, TILE_ROWS};
use super::sources::CLUSTER;
use crate::Cuda;

/// The working memory that a call aims to stay under.
const WORKSPACE_BYTES: usize = 512 << 20;
/// The rows in flight, as `f16`, should stay in the second-level cache.
const ROW_COPY_BYTES: usize = 32 << 20;
/// The first pass looks at one tile in this many.
const SAMPLE_RATIO: usize = 12;
/// In a large product it looks at fewer, and the second pass makes up for that by pausing to tighten the thresholds.
const SMALL_SAMPLE_RATIO: usize = 64;
/// It pauses once it has seen one tile in this many.
const PAUSE_RATIOS: [usize; 2] = [16, 4];
/// The pauses pay if the smaller sample saves each multiprocessor this many stages.
const STAGES_WORTH_PAUSES: usize = 32;
/// The maxima that the first pass gets from one tile.
const TILE_SAMPLES: usize = 32;
/// With fewer multiplications than this, grouping the candidates by block costs more than it saves.
const GROUPING_WORK: usize = 1 << 24;
const MAX_BUCKETS: usize = 1 << 16;

/// `Routing` of `layout.cuh`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct DeviceRouting {
    pub(super) dictionary: DeviceDictionary,
    pub(super) rows: u64,
    pub(super) indices: u64,
    pub(super) gates: u64,
    pub(super) codes: u64,
    pub(super) status: u64,
    pub(super) candidates: u64,

    row_copy: u64,
    row_terms: u64,
    sample_maxima: u64,
    survivor_counts: u64,
    pub(super) survivors: u64,
    pair_spans: u64,
    pairs: u64,
    pair_tickets: u64,
    pair_order: u64,
    pair_keys: u64,
    pair_codes: u64,
    buckets: u64,
    pub(super) exact_rows: u64,
    counters: u64,

    pub(super) row_count: u32,
    pub(super) row_tiles: u32,
    k: u32,
    pub(super) first_tile: u32,
    pub(super) end_tile: u32,
    sample_slots: u32,
    pub(super) survivor_limit: u32,
    pub(super) candidate_limit: u32,
    pub(super) bucket_count: u32,
    bucket_shift: u32,
}

impl DeviceRouting {
    /// Sets the number of rows, whose tiles fill whole clusters.
    pub(super) fn set_rows(&mut self, rows: usize) {
        self.row_count = rows as u32;
        self.row_tiles = rows.div_ceil(TILE_ROWS).next_multiple_of(CLUSTER) as u32;
    }
}

pub(super) struct Plan {
    /// Complete but for the rows and the outputs.
    pub(super) routing: DeviceRouting,
    /// The most rows that the workspace has room for.
    pub(super) chunk: usize,
    pub(super) passes: Passes,
    pub(super) workspace: Buffer<u8, Cuda>,
}

/// How the screen's two passes go through the tiles of atoms.
pub(super) struct Passes {
    /// The first pass takes this many.
    pub(super) sample_tiles: u32,
    /// The second takes all, and tightens the thresholds when it has seen this many. They ascend.
    pub(super) pauses: Vec<u32>,
}

impl Passes {
    /// The passes that multiply least, where a sample of `usual_sample` tiles would need no pauses.
    fn new(
        dictionary: &DeviceDictionary,
        row_tiles: usize,
        processors: usize,
        least_sample: usize,
        usual_sample: usize,
    ) -> Self {
        let tiles = dictionary.tiles as usize;
        let small_sample = (tiles / SMALL_SAMPLE_RATIO).max(least_sample).min(usual_sample);
        if (usual_sample - small_sample) * row_tiles * (dictionary.stages as usize) < STAGES_WORTH_PAUSES * processors {
            return Self { sample_tiles: usual_sample as u32, pauses: Vec::new() };
        }
        // A part that fills its last wave leaves no processor idle.
        let whole_waves = |part: usize| ((part * row_tiles).next_multiple_of(processors) / row_tiles).min(tiles);
        let pauses = PAUSE_RATIOS.iter().map(|&ratio| whole_waves(tiles.div_ceil(ratio)) as u32).collect();
        Self { sample_tiles: small_sample as u32, pauses }
    }
}

impl Plan {
    pub(super) fn new(
        cuda: &Cuda,
        dictionary: DeviceDictionary,
        shape: DictionaryShape,
        rows: usize,
        k: usize,
    ) -> Result<Self> {
        let tiles = dictionary.tiles as usize;
        let (processors, row_tiles) = (cuda.info().multiprocessors, rows.div_ceil(TILE_ROWS).next_multiple_of(CLUSTER));
        // With few rows, a larger sample costs nothing: it fills processors that would be idle.
        let least_sample = (processors / row_tiles).max((4 * k).div_ceil(TILE_SAMPLES));
        let sample_tiles = (tiles / SAMPLE_RATIO).max(least_sample).min(tiles);
        let sample_slots = sample_tiles.min((8 * k).div_ceil(TILE_SAMPLES)) * TILE_SAMPLES;
        // About `1.2k` blocks of the sample pass its threshold. The limits leave room for far worse luck.
        let candidate_limit = (8 * k + 256).min(shape.blocks);
        let survivor_limit = (tiles.div_ceil(sample_tiles.max(1)) * (3 * k + 64) + candidate_limit).min(shape.blocks);
        let bucket_shift = shape.blocks.div_ceil(MAX_BUCKETS).next_power_of_two().ilog2();
        let grouped = (rows * k * shape.block).saturating_mul(shape.width) >= GROUPING_WORK;
        let bucket_count = if grouped { shape.blocks.div_ceil(1 << bucket_shift) } else { 0 };

        let mut routing = DeviceRouting {
            dictionary,
            k: k as u32,
            survivor_limit: survivor_limit as u32,
            candidate_limit: candidate_limit as u32,
            bucket_count: bucket_count as u32,
            bucket_shift,
            ..DeviceRouting::default()
        };
        let copy_bytes = 2 * shape.width.next_multiple_of(STAGE_COLUMNS);
        let per_row = [
            (&mut routing.row_copy, copy_bytes),
            (&mut routing.row_terms, 16),
            (&mut routing.sample_maxima, 4 * sample_slots),
            (&mut routing.survivor_counts, 4),
            (&mut routing.survivors, 8 * survivor_limit),
            (&mut routing.pair_spans, 8),
            (&mut routing.pairs, 8 * candidate_limit),
            (&mut routing.pair_tickets, 4 * candidate_limit),
            (&mut routing.pair_order, 4 * candidate_limit),
            (&mut routing.pair_keys, 8 * candidate_limit),
            (&mut routing.pair_codes, 4 * shape.block * candidate_limit),
            (&mut routing.exact_rows, 4),
        ];
        let (row_bytes, step) = (per_row.iter().map(|part| part.1).sum::<usize>(), CLUSTER * TILE_ROWS);
        let most = ((WORKSPACE_BYTES / row_bytes).min(ROW_COPY_BYTES / copy_bytes) / step).max(1) * step;
        let chunk = rows.div_ceil(rows.div_ceil(most)).next_multiple_of(step);

        let workspace = Buffer::scratch(cuda, chunk * row_bytes + 4 * bucket_count + 16)?;
        let mut next = address(&workspace);
        for (part, bytes) in per_row {
            (*part, next) = (next, next + (chunk * bytes) as u64);
        }
        (routing.counters, routing.buckets) = (next, next + 16);
        let passes = Passes::new(&dictionary, chunk / TILE_ROWS, processors, least_sample, sample_tiles);
        routing.sample_slots = sample_slots.min(passes.sample_tiles as usize * TILE_SAMPLES) as u32;
        Ok(Self { routing, chunk, passes, workspace })
    }
}
