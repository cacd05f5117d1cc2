//! The step of a TopK autoencoder: residuals row by row, then gradients and Adam atom by atom.

use la_core::dictionary::{AdamStep, RestartAtoms, Selection, TopKState, TrainTopK};
use la_core::{Buffer, Result};

use super::sparse::{DeviceSelection, Groups};
use super::{address, sources};
use crate::Cuda;
use crate::runtime::Grid;

/// The most blocks that share the atoms. It fixes the order in which the offset's gradient is summed.
const ATOM_BLOCKS: usize = 8192;

/// `Adam` of `train.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct DeviceAdam {
    weight_rate: f32,
    bias_rate: f32,
    first_decay: f32,
    second_decay: f32,
    second_correction: f32,
    epsilon: f32,
    gradient_scale: f32,
    step: u32,
}

impl DeviceAdam {
    fn of(adam: AdamStep) -> Self {
        Self {
            weight_rate: adam.weight_rate,
            bias_rate: adam.bias_rate,
            first_decay: adam.first_decay,
            second_decay: adam.second_decay,
            second_correction: adam.second_correction,
            epsilon: adam.epsilon,
            gradient_scale: adam.gradient_scale,
            step: adam.step,
        }
    }
}

/// `Weights` of `train.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct DeviceWeights {
    encoder: u64,
    bias: u64,
    decoder: u64,
    offset: u64,
    atom_moments: u64,
    bias_moments: u64,
    offset_moments: u64,
    last_used: u64,
    uses: u64,
    width: u64,
}

impl DeviceWeights {
    fn of(encoder: &Buffer<f32, Cuda>, bias: &Buffer<f32, Cuda>, state: &TopKState<Cuda>) -> Self {
        Self {
            encoder: address(encoder),
            bias: address(bias),
            decoder: address(&state.decoder),
            offset: address(&state.offset),
            atom_moments: address(&state.atom_moments),
            bias_moments: address(&state.bias_moments),
            offset_moments: address(&state.offset_moments),
            last_used: address(&state.last_used),
            uses: address(&state.uses),
            width: state.offset.len() as u64,
        }
    }
}

pub(super) fn train_topk(cuda: &Cuda, op: TrainTopK<'_, Cuda>) -> Result<()> {
    let (shape, rows, blocks) = (op.shape, op.routed.rows(), op.shape.blocks.min(ATOM_BLOCKS));
    let selection = DeviceSelection::of(&Selection::new(shape, &op.state.decoder, op.routed.indices(), rows)?);
    let (weights, adam) = (DeviceWeights::of(op.encoder, op.bias, op.state), DeviceAdam::of(op.adam));
    let groups = Groups::new(shape, op.routed.indices(), op.routed.k())?;
    let offset_gradients = Buffer::<f32, _>::scratch(cuda, blocks * shape.width)?;
    let [codes, centred, residuals, losses, partials] =
        [op.routed.codes(), op.centred, op.residuals, op.losses, &offset_gradients].map(address);
    let (source, threads) = sources::train(shape);
    let [find, descend, finish] =
        ["find_residuals", "descend_atoms", "descend_offset"].map(|entry| cuda.kernel(&source, entry));
    // SAFETY: la-core checked every size, the groups hold only places of this routing, and each
    // block of `descend_atoms` has its row of `partials`.
    unsafe {
        find?.launch(Grid::new(rows, threads), &[&selection, &codes, &centred, &residuals, &losses])?;
        let groups = groups.describe();
        descend?.launch(
            Grid::new(blocks, threads),
            &[&selection, &groups, &weights, &adam, &codes, &centred, &residuals, &partials],
        )?;
        finish?.launch(Grid::new(shape.width.div_ceil(8), 1024), &[&weights, &adam, &partials, &(blocks as u32)])
    }
}

pub(super) fn restart_atoms(cuda: &Cuda, op: RestartAtoms<'_, Cuda>) -> Result<()> {
    let (pairs, weights) = (Buffer::from_slice(cuda, op.pairs)?, DeviceWeights::of(op.encoder, op.bias, op.state));
    let (source, threads) = sources::train(op.shape);
    let (kernel, grid) = (cuda.kernel(&source, "restart_atoms")?, Grid::new(pairs.len(), threads));
    // SAFETY: la-core checked every size, and that the pairs are in range and name different atoms.
    unsafe { kernel.launch(grid, &[&weights, &address(&pairs), &address(op.directions), &op.gain, &op.step]) }
}
