//! Products between rows and the blocks that they chose.

use la_core::Result;
use la_core::dictionary::host::{self, Groups, SupportChange};
use la_core::dictionary::{Accumulate, ChangeSupport, Decode, Project, Selection, defined};

use super::exact::{self, Scorer};
use super::{vector_bits, vectorised};
use crate::Cpu;
use crate::memory::HostBuffer;

/// The rows in a task.
pub(super) const ROWS: usize = 32;

/// The multiplications in one pass over every chosen atom.
fn work(selection: &Selection<'_, Cpu>) -> usize {
    (selection.rows() * selection.shape().width).saturating_mul(selection.k() * selection.shape().block + 1)
}

fn scorer<'a>(cpu: &Cpu, selection: &Selection<'a, Cpu>) -> Scorer<'a> {
    Scorer {
        products: exact::kernel(vector_bits(cpu)),
        shape: selection.shape(),
        atoms: selection.atoms().slice(),
        bias: None,
    }
}

pub(super) fn decode(cpu: &Cpu, op: Decode<'_, Cpu>) {
    let (shape, k) = (op.selection.shape(), op.selection.k());
    let (atoms, indices, codes) = (op.selection.atoms().slice(), op.selection.indices().slice(), op.codes.slice());
    let offset = op.offset.map(|offset| offset.slice());
    cpu.for_each(
        work(op.selection) / 4,
        op.rows.slice_mut().chunks_mut(ROWS * shape.width).enumerate(),
        |(task, rows)| {
            vectorised!(cpu, {
                for (at, row) in (task * ROWS..).zip(rows.chunks_exact_mut(shape.width)) {
                    let chosen = (&indices[at * k..][..k], &codes[at * k * shape.block..][..k * shape.block]);
                    defined::decode((shape, atoms), chosen, offset, row);
                    if let Some(minuend) = op.minuend {
                        host::subtract_from(&minuend.slice()[at * shape.width..], row);
                    }
                }
            });
        },
    );
}

pub(super) fn project(cpu: &Cpu, op: Project<'_, Cpu>) {
    let (shape, k, scorer) = (op.selection.shape(), op.selection.k(), scorer(cpu, op.selection));
    let inputs = op.rows.slice().chunks(ROWS * shape.width).zip(op.selection.indices().slice().chunks(ROWS * k));
    let tasks = inputs.zip(op.codes.slice_mut().chunks_mut(ROWS * k * shape.block));
    cpu.for_each(work(op.selection), tasks, |((rows, indices), codes)| {
        let inputs = rows.chunks_exact(shape.width).zip(indices.chunks_exact(k));
        for ((row, blocks), codes) in inputs.zip(codes.chunks_exact_mut(k * shape.block)) {
            scorer.codes(row, blocks, codes);
        }
    });
}

pub(super) fn accumulate(cpu: &Cpu, op: Accumulate<'_, Cpu>) -> Result<()> {
    let (shape, k) = (op.selection.shape(), op.selection.k());
    let groups = Groups::new(op.selection.indices().slice(), shape.blocks)?;
    let tasks = op.sums.slice_mut().chunks_exact_mut(shape.block * shape.width).enumerate();
    cpu.for_each(work(op.selection) / 4, tasks, |(block, sums)| {
        vectorised!(cpu, host::accumulate((shape, k), groups.places(block), (op.codes.slice(), op.rows.slice()), sums));
    });
    Ok(())
}

pub(super) fn change_support(cpu: &Cpu, op: ChangeSupport<'_, Cpu>) {
    let (scorer, row_count) = (scorer(cpu, op.old), op.old.rows());
    let change = SupportChange {
        shape: op.old.shape(),
        row_count,
        atoms: op.old.atoms().slice(),
        rows: op.rows.slice(),
        indices: op.old.indices().slice(),
        gram: op.old_gram.slice(),
        projections: op.old_projections.slice(),
        dropped: op.dropped,
        offered: op.offered.map(|offered| offered.slice()),
        ridge: op.ridge,
    };
    let (slots, order) = (op.indices.len() / row_count, op.projections.len() / row_count);
    let tasks =
        op.indices.slice_mut().chunks_mut(ROWS * slots).zip(op.gram.slice_mut().chunks_mut(ROWS * order * order));
    let tasks = tasks.zip(op.projections.slice_mut().chunks_mut(ROWS * order)).enumerate();
    cpu.for_each(work(op.old).saturating_mul(4), tasks, |(task, ((indices, gram), projections))| {
        let outputs = indices.chunks_mut(slots).zip(gram.chunks_mut(order * order)).zip(projections.chunks_mut(order));
        for (row, ((indices, gram), projections)) in (task * ROWS..).zip(outputs) {
            change.apply(row, |line, blocks, codes| scorer.codes(line, blocks, codes), (indices, gram, projections));
        }
    });
}
