//! The portable bodies of the dictionary kernels: plain loops, one row or atom at a time.

use std::borrow::Cow;

use super::host::{self, Groups, SupportChange};
use super::host_training::{self, AtomState, Batch, HostCodes};
use super::{
    Accumulate, ChangeSupport, Decode, DescendAtoms, FindResiduals, NthLargest, Objective, PrepareDictionary, Project,
    RestartAtoms, Route, TrainingState, defined,
};
use crate::backend::host_zeros;
use crate::{Buffer, Context, Element, Result, Status};

fn whole<E: Element, C: Context>(buffer: &Buffer<E, C>) -> Result<Cow<'_, [E]>> {
    buffer.host(0..buffer.len())
}

/// Lets `change` work on all of `buffer`.
fn update<E: Element, C: Context>(buffer: &mut Buffer<E, C>, change: impl FnOnce(&mut [E])) -> Result<()> {
    let mut host = buffer.host_mut(0..buffer.len())?;
    change(host.all());
    host.commit()
}

fn store<E: Element, C: Context>(buffer: &mut Buffer<E, C>, values: &[E]) -> Result<()> {
    update(buffer, |all| all.copy_from_slice(values))
}

pub(super) fn prepare<C: Context>(op: PrepareDictionary<'_, C>) -> Result<()> {
    let first_fault = |values: &[f32], per_block| values.iter().position(|v| !v.is_finite()).map(|at| at / per_block);
    let in_atoms = first_fault(&whole(op.atoms)?, op.shape.block * op.shape.width);
    let in_bias = op.bias.map(whole).transpose()?.and_then(|bias| first_fault(&bias, op.shape.block));
    match in_atoms.into_iter().chain(in_bias).min() {
        Some(block) => store(op.fault, &[!(block as u32)]),
        None => Ok(()),
    }
}

pub(super) fn route<C: Context>(op: Route<'_, C>) -> Result<()> {
    let (shape, k) = (op.dictionary.shape(), op.k);
    let (atoms, rows) = (whole(op.dictionary.values())?, whole(op.rows)?);
    let bias = op.dictionary.bias().map(whole).transpose()?;
    let (mut indices, mut gates) = (host_zeros(op.indices.len())?, host_zeros(op.gates.len())?);
    let (mut status, mut candidates) = (host_zeros(op.row_count)?, host_zeros(op.row_count)?);
    let (mut codes, mut all_codes) = (host_zeros(op.codes.len())?, host_zeros::<f32>(shape.atoms())?);

    for (at, row) in rows.chunks_exact(shape.width).enumerate() {
        for (atom, (code, values)) in all_codes.iter_mut().zip(atoms.chunks_exact(shape.width)).enumerate() {
            *code = defined::product(row, values) + bias.as_ref().map_or(0.0, |bias| bias[atom]);
        }
        let all_gates = all_codes.chunks_exact(shape.block).map(|codes| defined::gate(op.dictionary.gate(), codes));
        let mut ranked: Vec<(f32, u32)> = all_gates.zip(0..).collect();
        let (indices, gates) = (&mut indices[at * k..][..k], &mut gates[at * k..][..k]);
        let codes = &mut codes[at * k * shape.block..][..k * shape.block];
        if row.iter().chain(ranked.iter().map(|(gate, _)| gate)).any(|value| !value.is_finite()) {
            defined::fail(indices, gates, codes);
            status[at] = Status::NotFinite.code();
            continue;
        }
        ranked.sort_unstable_by(|&a, &b| defined::rank(a, b));
        for (place, codes) in codes.chunks_exact_mut(shape.block).enumerate() {
            (gates[place], indices[place]) = ranked[place];
            codes.copy_from_slice(&all_codes[indices[place] as usize * shape.block..][..shape.block]);
        }
        candidates[at] = shape.blocks as u32;
    }
    store(op.indices, &indices)?;
    store(op.gates, &gates)?;
    store(op.codes, &codes)?;
    store(op.status_codes, &status)?;
    store(op.candidates, &candidates)
}

pub(super) fn decode<C: Context>(op: Decode<'_, C>) -> Result<()> {
    let (shape, k) = (op.selection.shape, op.selection.k);
    let (atoms, indices, codes) = (whole(op.selection.atoms)?, whole(op.selection.indices)?, whole(op.codes)?);
    let (offset, minuend) = (op.offset.map(whole).transpose()?, op.minuend.map(whole).transpose()?);
    update(op.rows, |rows| {
        for (at, row) in rows.chunks_exact_mut(shape.width).enumerate() {
            let chosen = (&indices[at * k..][..k], &codes[at * k * shape.block..][..k * shape.block]);
            defined::decode((shape, &atoms), chosen, offset.as_deref(), row);
            if let Some(minuend) = &minuend {
                host::subtract_from(&minuend[at * shape.width..], row);
            }
        }
    })
}

pub(super) fn project<C: Context>(op: Project<'_, C>) -> Result<()> {
    let (shape, k) = (op.selection.shape, op.selection.k);
    let (atoms, indices, rows) = (whole(op.selection.atoms)?, whole(op.selection.indices)?, whole(op.rows)?);
    update(op.codes, |codes| {
        for (at, codes) in codes.chunks_exact_mut(k * shape.block).enumerate() {
            defined::project((shape, &atoms), &rows[at * shape.width..][..shape.width], &indices[at * k..][..k], codes);
        }
    })
}

pub(super) fn accumulate<C: Context>(op: Accumulate<'_, C>) -> Result<()> {
    let (shape, k) = (op.selection.shape, op.selection.k);
    let (indices, codes, rows) = (whole(op.selection.indices)?, whole(op.codes)?, whole(op.rows)?);
    let groups = Groups::new(&indices, shape.blocks)?;
    update(op.sums, |sums| {
        for (block, sums) in sums.chunks_exact_mut(shape.block * shape.width).enumerate() {
            host::accumulate((shape, k), groups.places(block), (&codes, &rows), sums);
        }
    })
}

pub(super) fn change_support<C: Context>(op: ChangeSupport<'_, C>) -> Result<()> {
    let (shape, count) = (op.old.shape, op.old.rows);
    let (atoms, offered) = (whole(op.old.atoms)?, op.offered.map(whole).transpose()?);
    let change = SupportChange {
        shape,
        row_count: count,
        atoms: &atoms,
        rows: &whole(op.rows)?,
        indices: &whole(op.old.indices)?,
        gram: &whole(op.old_gram)?,
        projections: &whole(op.old_projections)?,
        dropped: op.dropped,
        offered: offered.as_deref(),
        ridge: op.ridge,
    };
    let (mut indices, mut gram) = (host_zeros(op.indices.len())?, host_zeros(op.gram.len())?);
    let mut projections = host_zeros(op.projections.len())?;
    let (slots, order) = (indices.len() / count, projections.len() / count);
    let outputs = indices.chunks_mut(slots).zip(gram.chunks_mut(order * order)).zip(projections.chunks_mut(order));
    for (row, ((indices, gram), projections)) in outputs.enumerate() {
        let project =
            |line: &[f32], blocks: &[u32], codes: &mut [f32]| defined::project((shape, &atoms), line, blocks, codes);
        change.apply(row, project, (indices, gram, projections));
    }
    store(op.indices, &indices)?;
    store(op.gram, &gram)?;
    store(op.projections, &projections)
}

pub(super) fn nth_largest<C: Context>(op: NthLargest<'_, C>) -> Result<()> {
    store(op.found, &[host_training::nth_largest(&whole(op.values)?, op.place)])
}

/// Lets `change` work on each atom's weights, moments and counts.
fn update_atoms<C: Context>(
    objective: &Objective,
    (encoder, bias, state): (&mut Buffer<f32, C>, &mut Buffer<f32, C>, &mut TrainingState<C>),
    change: impl FnOnce(&mut dyn Iterator<Item = AtomState<'_>>) -> Result<()>,
) -> Result<()> {
    let floats = [encoder, bias, &mut state.decoder, &mut state.atom_moments, &mut state.bias_moments];
    let mut floats = floats.into_iter().map(|buffer| buffer.host_mut(0..buffer.len())).collect::<Result<Vec<_>>>()?;
    let counts = [&mut state.last_used, &mut state.uses];
    let mut counts = counts.into_iter().map(|buffer| buffer.host_mut(0..buffer.len())).collect::<Result<Vec<_>>>()?;
    if let ([encoder, bias, decoder, moments, bias_moments], [last_used, uses]) = (&mut floats[..], &mut counts[..]) {
        let floats = [encoder, bias, decoder, moments, bias_moments].map(|host| host.all());
        change(&mut AtomState::split(objective, floats, [last_used.all(), uses.all()]))?;
    }
    floats.into_iter().try_for_each(|host| host.commit())?;
    counts.into_iter().try_for_each(|host| host.commit())
}

pub(super) fn find_residuals<C: Context>(op: FindResiduals<'_, C>) -> Result<()> {
    let (objective, kept) = (op.objective, HostCodes::of(op.kept)?);
    let (decoder, targets, mut losses) = (whole(op.decoder)?, whole(op.targets)?, host_zeros(op.kept.rows)?);
    update(&mut op.errors.residuals, |residuals| {
        let rows =
            targets.chunks_exact(objective.output_width).zip(residuals.chunks_exact_mut(objective.residual_len()));
        for (row, (target, residuals)) in rows.enumerate() {
            losses[row] = kept.find_residuals(objective, &decoder, row, target, residuals);
        }
    })?;
    store(&mut op.errors.losses, &losses)
}

pub(super) fn descend_atoms<C: Context>(op: DescendAtoms<'_, C>) -> Result<()> {
    let (objective, kept) = (op.objective, &HostCodes::of(op.kept)?);
    let batch = Batch { objective, adam: op.adam, kept, inputs: &whole(op.inputs)?, residuals: &whole(op.residuals)? };
    let (groups, mut offset_gradient) =
        (Groups::new(&kept.indices, objective.atoms)?, host_zeros(objective.output_width)?);
    let mut scratch = host_zeros(objective.width + objective.output_width)?;
    batch.add_offset_gradient(0..op.kept.rows, &mut offset_gradient);
    update_atoms(objective, (op.encoder, op.bias, op.state), |atoms| {
        for state in atoms {
            let places = groups.places(state.atom);
            state.descend(&batch, places, &mut scratch, &mut offset_gradient);
        }
        Ok(())
    })?;
    store(op.offset_gradient, &offset_gradient)
}

pub(super) fn restart_atoms<C: Context>(op: RestartAtoms<'_, C>) -> Result<()> {
    update_atoms(op.objective, (op.encoder, op.bias, op.state), |atoms| {
        host_training::restart_atoms(op.objective, op.restart, atoms)
    })
}
