//! A training step: residuals row by row, then gradients and Adam atom by atom.

use la_core::backend::host_zeros;
use la_core::dictionary::host::{self, Groups};
use la_core::dictionary::host_training::{self, AtomState, Batch, HostCodes};
use la_core::dictionary::{DescendAtoms, FindResiduals, Objective, RestartAtoms, TrainingState};
use la_core::{Buffer, Result};

use super::sparse::ROWS;
use super::vectorised;
use crate::Cpu;
use crate::memory::HostBuffer;

/// The atoms are cut into this many tasks, each with its own part of the offset's gradient.
const ATOM_TASKS: usize = 128;

fn atom_states<'a>(
    objective: &Objective,
    (encoder, bias, state): (&'a mut Buffer<f32, Cpu>, &'a mut Buffer<f32, Cpu>, &'a mut TrainingState<Cpu>),
) -> impl Iterator<Item = AtomState<'a>> + use<'a> {
    let floats = [encoder, bias, &mut state.decoder, &mut state.atom_moments, &mut state.bias_moments];
    let counts = [&mut state.last_used, &mut state.uses];
    AtomState::split(objective, floats.map(|all| all.slice_mut()), counts.map(|all| all.slice_mut()))
}

pub(super) fn find_residuals(cpu: &Cpu, op: FindResiduals<'_, Cpu>) -> Result<()> {
    let (objective, kept) = (op.objective, HostCodes::of(op.kept)?);
    let (width, decoder, targets) = (objective.output_width, op.decoder.slice(), op.targets.slice());
    let residuals = op.errors.residuals.slice_mut().chunks_mut(ROWS * objective.residual_len());
    let tasks = residuals.zip(op.errors.losses.slice_mut().chunks_mut(ROWS)).enumerate();
    cpu.for_each(kept.indices.len() * width / 4, tasks, |(task, (residuals, losses))| {
        vectorised!(cpu, {
            let outputs = residuals.chunks_exact_mut(objective.residual_len()).zip(losses);
            for (row, (residuals, loss)) in (task * ROWS..).zip(outputs) {
                *loss = kept.find_residuals(objective, decoder, row, &targets[row * width..][..width], residuals);
            }
        });
    });
    Ok(())
}

pub(super) fn descend_atoms(cpu: &Cpu, op: DescendAtoms<'_, Cpu>) -> Result<()> {
    let (objective, kept, rows) = (op.objective, &HostCodes::of(op.kept)?, op.kept.rows);
    let batch = Batch { objective, adam: op.adam, kept, inputs: op.inputs.slice(), residuals: op.residuals.slice() };
    let (width, row_tasks, task_atoms) =
        (objective.output_width, rows.div_ceil(ROWS), objective.atoms.div_ceil(ATOM_TASKS));
    let mut partials = host_zeros((row_tasks + objective.atoms.div_ceil(task_atoms)) * width)?;
    let (row_partials, atom_partials) = partials.split_at_mut(row_tasks * width);
    cpu.for_each(rows * width / 4, row_partials.chunks_mut(width).enumerate(), |(task, partial)| {
        vectorised!(cpu, batch.add_offset_gradient(task * ROWS..rows.min((task + 1) * ROWS), partial));
    });

    let groups = Groups::new(&kept.indices, objective.atoms)?;
    let mut atoms = atom_states(objective, (op.encoder, op.bias, op.state));
    let tasks = atom_partials
        .chunks_mut(width)
        .map(move |partial| (atoms.by_ref().take(task_atoms).collect::<Vec<_>>(), partial));
    cpu.for_each((kept.indices.len() + objective.atoms) * width, tasks, |(atoms, partial)| {
        let mut scratch = vec![0.0; objective.width + width];
        vectorised!(cpu, {
            for state in atoms {
                let places = groups.places(state.atom);
                state.descend(&batch, places, &mut scratch, partial);
            }
        });
    });

    let (gradient, rest) = partials.split_at_mut(width);
    rest.chunks_exact(width).for_each(|partial| host::add_scaled(gradient, 1.0, partial));
    op.offset_gradient.slice_mut().copy_from_slice(gradient);
    Ok(())
}

pub(super) fn restart_atoms(op: RestartAtoms<'_, Cpu>) -> Result<()> {
    host_training::restart_atoms(op.objective, op.restart, atom_states(op.objective, (op.encoder, op.bias, op.state)))
}
