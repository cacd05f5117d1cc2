//! The step of a TopK autoencoder: residuals row by row, then gradients and Adam atom by atom.

use la_core::backend::host_zeros;
use la_core::dictionary::host::{self, AtomState, Batch, Groups};
use la_core::dictionary::{RestartAtoms, TopKState, TrainTopK};
use la_core::{Buffer, Result};

use super::sparse::ROWS;
use super::vectorised;
use crate::Cpu;
use crate::memory::HostBuffer;

/// The atoms are cut into this many tasks, each with its own part of the offset's gradient.
const ATOM_TASKS: usize = 128;

fn atom_states<'a>(
    (encoder, bias, state): (&'a mut Buffer<f32, Cpu>, &'a mut Buffer<f32, Cpu>, &'a mut TopKState<Cpu>),
    width: usize,
) -> impl Iterator<Item = AtomState<'a>> {
    let floats = [encoder, bias, &mut state.decoder, &mut state.atom_moments, &mut state.bias_moments];
    let counts = [&mut state.last_used, &mut state.uses];
    AtomState::split(width, floats.map(|all| all.slice_mut()), counts.map(|all| all.slice_mut()))
}

pub(super) fn train_topk(cpu: &Cpu, op: TrainTopK<'_, Cpu>) -> Result<()> {
    let (width, k, adam) = (op.shape.width, op.routed.k(), op.adam);
    let (centred, indices, codes) = (op.centred.slice(), op.routed.indices().slice(), op.routed.codes().slice());
    let (row_tasks, task_atoms) = (op.routed.rows().div_ceil(ROWS), op.shape.blocks.div_ceil(ATOM_TASKS));
    let mut partials = host_zeros((row_tasks + op.shape.blocks.div_ceil(task_atoms)) * width)?;
    let (row_partials, atom_partials) = partials.split_at_mut(row_tasks * width);
    let groups = Groups::new(indices, op.shape.blocks)?;

    let decoder = op.state.decoder.slice();
    let outputs = op.residuals.slice_mut().chunks_mut(ROWS * width).zip(op.losses.slice_mut().chunks_mut(ROWS));
    let tasks = outputs.zip(row_partials.chunks_mut(width)).enumerate();
    cpu.for_each(indices.len() * width / 4, tasks, |(task, ((residuals, losses), partial))| {
        vectorised!(cpu, {
            for (at, (residual, loss)) in (task * ROWS..).zip(residuals.chunks_exact_mut(width).zip(losses)) {
                let chosen = (&indices[at * k..][..k], &codes[at * k..][..k]);
                *loss = host::find_residual(decoder, chosen, &centred[at * width..][..width], residual);
                host::add_scaled(partial, -2.0 * adam.gradient_scale, residual);
            }
        });
    });

    let batch = Batch { k, centred, residuals: op.residuals.slice(), codes };
    let mut atoms = atom_states((op.encoder, op.bias, op.state), width).enumerate();
    let tasks = atom_partials
        .chunks_mut(width)
        .map(move |partial| (atoms.by_ref().take(task_atoms).collect::<Vec<_>>(), partial));
    cpu.for_each((indices.len() + op.shape.blocks) * width, tasks, |(atoms, partial)| {
        let mut scratch = vec![0.0; 2 * width];
        vectorised!(cpu, {
            for (atom, state) in atoms {
                state.descend(&adam, &batch, groups.places(atom), &mut scratch, partial);
            }
        });
    });

    let (gradient, rest) = partials.split_at_mut(width);
    rest.chunks_exact(width).for_each(|partial| host::add_scaled(gradient, 1.0, partial));
    host::descend_offset(&adam, op.state.offset.slice_mut(), op.state.offset_moments.slice_mut(), gradient);
    Ok(())
}

pub(super) fn restart_atoms(op: RestartAtoms<'_, Cpu>) {
    let (width, mut pairs) = (op.shape.width, op.pairs.iter().peekable());
    for (atom, state) in atom_states((op.encoder, op.bias, op.state), width).enumerate() {
        if let Some(&[_, row]) = pairs.next_if(|pair| pair[0] as usize == atom) {
            state.restart(&op.directions.slice()[row as usize * width..][..width], op.gain, op.step);
        }
    }
}
