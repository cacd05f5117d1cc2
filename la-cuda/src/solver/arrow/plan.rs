//! The tables that divide a batch of arrow systems among warps and blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use la_core::backend::check;
use la_core::solver::{ArrowPlace, ArrowShape};
use la_core::{Buffer, Result, Scalar};

use crate::Cuda;
use crate::solver::WARP;

const CHUNK_ROWS: usize = 256;

/// A system with more chunks than this has them added in runs of this many first.
pub(super) const FOLD: usize = 64;

/// The largest block that `rows.cu` takes.
pub(super) const LARGEST_TUNED_D: usize = 4;

/// Which kernels take a system's rows. It depends on the system's own shape alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// `rows.cu`, for a border of at most `tiles` times 8 unknowns.
    Tuned { d: usize, tiles: usize },
    /// `any.cu`.
    Any,
}

impl Class {
    fn of(d: usize, k: usize) -> Self {
        if d <= LARGEST_TUNED_D && k <= 32 { Self::Tuned { d, tiles: k.div_ceil(8).max(1) } } else { Self::Any }
    }
}

/// `Chunk` of `arrow.cuh`: a system, and the index of a chunk within it.
type Chunk = [u64; 2];

/// `System` of `arrow.cuh`.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct System {
    rows: u64,
    d: u64,
    k: u64,
    blocks: u64,
    couplings: u64,
    latents: u64,
    border: u64,
    shared: u64,
    chunk_rows: u64,
    chunks: u64,
    first_chunk: u64,
    sums: u64,
    eliminated: u64,
}

/// Systems whose borders one launch solves.
pub(super) struct Borders {
    pub(super) systems: Buffer<u64, Cuda>,
    pub(super) threads: usize,
    /// The shared memory of a block, or 0 if it works in the outputs.
    pub(super) shared_bytes: usize,
}

pub(super) struct Plan<T: Scalar> {
    pub(super) systems: Buffer<System, Cuda>,
    /// Every chunk, class after class. Every system has at least one.
    pub(super) chunks: Buffer<Chunk, Cuda>,
    pub(super) classes: Vec<(Class, Range<usize>)>,
    /// The first chunk of each run that is folded.
    pub(super) folds: Buffer<Chunk, Cuda>,
    pub(super) borders: Vec<Borders>,
    pub(super) sums: Buffer<T, Cuda>,
    pub(super) eliminated: Buffer<T, Cuda>,
    pub(super) chunk_failures: Buffer<u64, Cuda>,
}

impl<T: Scalar> Plan<T> {
    pub(super) fn new(cuda: &Cuda, places: &[ArrowPlace]) -> Result<Self> {
        let mut systems = Vec::with_capacity(places.len());
        let mut classes = BTreeMap::<Class, Vec<Chunk>>::new();
        let mut borders = BTreeMap::<(usize, usize), Vec<u64>>::new();
        let mut folds = Vec::new();
        let (mut first_chunk, mut sums, mut eliminated) = (0, 0, 0);
        for (index, place) in (0..).zip(places) {
            let (rows, ArrowShape { d, k, .. }) = (place.live_rows(), place.shape);
            let d = if rows == 0 { 1 } else { d };
            // A chunk's sums never outweigh its couplings by much.
            let (class, chunk_rows) = (Class::of(d, k), CHUNK_ROWS.max(k));
            let chunks = rows.div_ceil(chunk_rows).max(1);
            systems.push(System {
                rows: rows as u64,
                d: d as u64,
                k: k as u64,
                blocks: place.blocks.start as u64,
                couplings: place.couplings.start as u64,
                latents: place.row_vectors.start as u64,
                border: place.border.start as u64,
                shared: place.border_vector.start as u64,
                chunk_rows: chunk_rows as u64,
                chunks: chunks as u64,
                first_chunk: first_chunk as u64,
                sums: sums as u64,
                eliminated: eliminated as u64,
            });
            let own = (0..chunks as u64).map(|chunk| [index, chunk]);
            classes.entry(class).or_default().extend(own.clone());
            if chunks > FOLD {
                folds.extend(own.step_by(FOLD));
            }
            borders.entry(Self::border_launch(cuda, k)).or_default().push(index);
            first_chunk += chunks;
            sums += check::count("arrow", &[chunks, k * k + k + 1])?;
            if class == Class::Any {
                eliminated += check::count("arrow", &[rows, d, d + k + 1])?;
            }
        }

        let mut chunks = Vec::with_capacity(first_chunk);
        let classes = classes.into_iter().map(|(class, own)| {
            let start = chunks.len();
            chunks.extend(own);
            (class, start..chunks.len())
        });
        let borders = borders.into_iter().map(|((threads, shared_bytes), systems)| {
            Ok(Borders { systems: Buffer::from_slice(cuda, &systems)?, threads, shared_bytes })
        });
        Ok(Self {
            systems: Buffer::from_slice(cuda, &systems)?,
            classes: classes.collect(),
            chunks: Buffer::from_slice(cuda, &chunks)?,
            folds: Buffer::from_slice(cuda, &folds)?,
            borders: borders.collect::<Result<_>>()?,
            sums: Buffer::zeros(cuda, sums)?,
            eliminated: Buffer::scratch(cuda, eliminated)?,
            chunk_failures: Buffer::scratch(cuda, first_chunk)?,
        })
    }

    /// The threads and the shared memory for a border of `k`, in few enough sizes to share launches.
    fn border_launch(cuda: &Cuda, k: usize) -> (usize, usize) {
        let room = k.next_power_of_two().max(8);
        let bytes = room.saturating_mul(room + 1).saturating_mul(size_of::<T>());
        ((4 * room).clamp(WARP, 256), if bytes <= cuda.info().shared_memory_per_block { bytes } else { 0 })
    }
}
