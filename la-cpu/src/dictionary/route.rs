//! Routing: each task screens a few rows against the whole dictionary, then rescores them.

use std::sync::OnceLock;

use la_core::dictionary::{PrepareDictionary, Route, defined};
use la_core::{Result, Status};

use super::exact::{self, Scorer};
use super::product::{self, TILE_ROWS};
use super::screen::{Screen, is_zero};
use super::{vector_bits, vectorised};
use crate::Cpu;
use crate::memory::HostBuffer;

/// A task's rows, as integers, should stay in the second-level cache.
const TASK_BYTES: usize = 384 << 10;
const MAX_TASK_TILES: usize = 16;

pub(super) fn prepare(cpu: &Cpu, op: PrepareDictionary<'_, Cpu>) -> Result<()> {
    let old = op.screen.take().and_then(|old| old.downcast::<Screen>().ok()).filter(|old| old.shape == op.shape);
    let mut screen = old.map_or_else(|| Screen::allocate(op.shape).map(Box::new), Ok)?;
    op.fault.slice_mut()[0] = screen.fill(cpu, op.atoms.slice(), op.bias.map(|bias| bias.slice()));
    *op.screen = Some(screen);
    Ok(())
}

/// Every row's result is defined by that row alone, so tasks may depend on the number of threads.
fn task_rows(rows: usize, width: usize, threads: usize) -> usize {
    let (tiles, most) = (rows.div_ceil(TILE_ROWS), (TASK_BYTES / (2 * width * TILE_ROWS)).clamp(1, MAX_TASK_TILES));
    tiles.div_ceil(tiles.div_ceil(most).next_multiple_of(threads)) * TILE_ROWS
}

pub(super) fn route(cpu: &Cpu, op: Route<'_, Cpu>) -> Result<()> {
    let (shape, gate, k) = (op.dictionary.shape(), op.dictionary.gate(), op.k);
    let screen = op.screen.and_then(|screen| screen.downcast_ref::<Screen>());
    let multiply = product::kernels(vector_bits(cpu))[0];
    let scorer = Scorer {
        products: exact::kernel(vector_bits(cpu)),
        shape,
        atoms: op.dictionary.values().slice(),
        bias: op.dictionary.bias().map(|bias| bias.slice()),
    };

    let size = task_rows(op.row_count, shape.width, cpu.threads());
    let mut rest = (op.indices.slice_mut(), op.gates.slice_mut(), op.codes.slice_mut());
    let reports = op.status_codes.slice_mut().chunks_mut(size).zip(op.candidates.slice_mut().chunks_mut(size));
    let tasks = op.rows.slice().chunks(size * shape.width).zip(reports).map(move |(rows, reports)| {
        let places = reports.0.len() * k;
        (
            rows,
            reports,
            (front(&mut rest.0, places), front(&mut rest.1, places), front(&mut rest.2, places * shape.block)),
        )
    });
    let work = op.rows.len().saturating_mul(shape.atoms() / 16 + k * shape.block);
    let of_a_zero_row = OnceLock::new();
    cpu.for_each(work, tasks, |(rows, (status, candidates), (mut indices, mut gates, mut codes))| {
        let lists =
            screen.map(|screen| vectorised!(cpu, screen.candidates(multiply, gate, rows, k))).unwrap_or_default();
        for (at, row) in rows.chunks_exact(shape.width).enumerate() {
            let (indices, gates, codes) =
                (front(&mut indices, k), front(&mut gates, k), front(&mut codes, k * shape.block));
            let for_zeros = || of_a_zero_row.get_or_init(|| scorer.best_for_zeros(gate, k)).as_ref();
            let is_padding = screen.is_some_and(Screen::is_finite) && is_zero(row);
            let (best, scored) = match if is_padding { for_zeros() } else { lists.get(at).and_then(Option::as_ref) } {
                Some(list) => (scorer.best(gate, row, list.iter().copied(), k), list.len()),
                _ => (scorer.best(gate, row, 0..shape.blocks as u32, k), shape.blocks),
            };
            let Some(best) = best else {
                defined::fail(indices, gates, codes);
                (status[at], candidates[at]) = (Status::NotFinite.code(), 0);
                continue;
            };
            (status[at], candidates[at]) = (Status::Success.code(), scored as u32);
            for (place, (choice, codes)) in best.iter().zip(codes.chunks_exact_mut(shape.block)).enumerate() {
                (indices[place], gates[place]) = (choice.block, choice.gate);
                codes.copy_from_slice(&choice.codes[..shape.block]);
            }
        }
    });
    Ok(())
}

/// Takes the first `len` elements off `rest`. Unlike `chunks_mut`, it accepts a length of zero.
fn front<'a, E>(rest: &mut &'a mut [E], len: usize) -> &'a mut [E] {
    let (front, back) = std::mem::take(rest).split_at_mut(len);
    *rest = back;
    front
}
