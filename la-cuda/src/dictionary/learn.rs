//! A training step: residuals row by row, then gradients and Adam atom by atom.

use la_core::dictionary::DictionaryShape;
use la_core::dictionary::{
    AdamStep, DescendAtoms, FindResiduals, KeptCodes, MAX_LEVELS, Objective, RestartAtoms, TrainingState,
};
use la_core::{Buffer, Result};

use super::sparse::Groups;
use super::{address, address_or_null, sources};
use crate::Cuda;
use crate::runtime::Grid;

/// The most blocks that share the atoms. It fixes the order in which the offset's gradient is summed.
const ATOM_BLOCKS: usize = 8192;

/// `Adam` of `train.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct DeviceAdam {
    encoder_rate: f32,
    bias_rate: f32,
    decoder_rate: f32,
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
            encoder_rate: adam.rates.encoder,
            bias_rate: adam.rates.bias,
            decoder_rate: adam.rates.decoder,
            first_decay: adam.first_decay,
            second_decay: adam.second_decay,
            second_correction: adam.second_correction,
            epsilon: adam.epsilon,
            gradient_scale: adam.gradient_scale,
            step: adam.step,
        }
    }
}

/// `Objective` of `train.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct DeviceObjective {
    levels: [u32; MAX_LEVELS],
    has_unit_decoder: u32,
    subtracts_offset: u32,
    offset_share: f32,
}

impl DeviceObjective {
    fn of(objective: &Objective) -> Self {
        Self {
            levels: std::array::from_fn(|level| objective.levels.get(level).copied().unwrap_or(0)),
            has_unit_decoder: objective.has_unit_decoder.into(),
            subtracts_offset: objective.subtracts_offset.into(),
            offset_share: objective.offset_share,
        }
    }
}

/// `Kept` of `train.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct DeviceKept {
    indices: u64,
    codes: u64,
    starts: u64,
    owners: u64,
    rows: u64,
    places: u32,
    k: u32,
}

impl DeviceKept {
    fn of(kept: &KeptCodes<Cuda>) -> Self {
        Self {
            indices: address(&kept.indices),
            codes: address(&kept.codes),
            starts: address_or_null(kept.ragged.as_ref().map(|ragged| &ragged.starts)),
            owners: address_or_null(kept.ragged.as_ref().map(|ragged| &ragged.owners)),
            rows: kept.rows as u64,
            places: kept.indices.len() as u32,
            k: kept.k() as u32,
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
    atom_moments: u64,
    bias_moments: u64,
    last_used: u64,
    uses: u64,
}

impl DeviceWeights {
    fn of(encoder: &Buffer<f32, Cuda>, bias: &Buffer<f32, Cuda>, state: &TrainingState<Cuda>) -> Self {
        Self {
            encoder: address(encoder),
            bias: address(bias),
            decoder: address(&state.decoder),
            atom_moments: address(&state.atom_moments),
            bias_moments: address(&state.bias_moments),
            last_used: address(&state.last_used),
            uses: address(&state.uses),
        }
    }
}

/// `Restart` of `train.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct DeviceRestart {
    pairs: u64,
    residuals: u64,
    inputs: u64,
    encoder_length: f32,
    decoder_length: f32,
    step: u32,
}

pub(super) fn find_residuals(cuda: &Cuda, op: FindResiduals<'_, Cuda>) -> Result<()> {
    let (source, threads) = sources::train(op.objective);
    let (kernel, grid) = (cuda.kernel(&source, "find_residuals")?, Grid::new(op.kept.rows, threads));
    let (objective, kept) = (DeviceObjective::of(op.objective), DeviceKept::of(op.kept));
    let [decoder, targets, residuals, losses] =
        [op.decoder, op.targets, &op.errors.residuals, &op.errors.losses].map(address);
    // SAFETY: la-core checked every size, and the kernel checks each start and index.
    unsafe { kernel.launch(grid, &[&objective, &kept, &decoder, &targets, &residuals, &losses]) }
}

pub(super) fn descend_atoms(cuda: &Cuda, op: DescendAtoms<'_, Cuda>) -> Result<()> {
    let Objective { atoms, width, output_width, .. } = *op.objective;
    let (blocks, (source, threads)) = (atoms.min(ATOM_BLOCKS), sources::train(op.objective));
    let groups = Groups::new(DictionaryShape::of(atoms * width, width, 1)?, &op.kept.indices, op.kept.k())?;
    let offset_gradients = Buffer::<f32, _>::scratch(cuda, blocks * output_width)?;
    let (objective, kept, adam) = (DeviceObjective::of(op.objective), DeviceKept::of(op.kept), DeviceAdam::of(op.adam));
    let (weights, spans) = (DeviceWeights::of(op.encoder, op.bias, op.state), groups.describe());
    let [inputs, residuals, partials, gradient] =
        [op.inputs, op.residuals, &offset_gradients, op.offset_gradient].map(address);
    let [descend, sum] = ["descend_atoms", "sum_partials"].map(|entry| cuda.kernel(&source, entry));
    // SAFETY: la-core checked every size, the groups hold only places of these codes, the kernel checks each
    // owner, and each block of `descend_atoms` has its row of `partials`.
    unsafe {
        descend?.launch(
            Grid::new(blocks, threads),
            &[&objective, &kept, &spans, &weights, &adam, &inputs, &residuals, &partials],
        )?;
        sum?.launch(Grid::new(output_width.div_ceil(8), 1024), &[&partials, &(blocks as u32), &gradient])
    }
}

pub(super) fn restart_atoms(cuda: &Cuda, op: RestartAtoms<'_, Cuda>) -> Result<()> {
    let (pairs, weights) =
        (Buffer::from_slice(cuda, op.restart.pairs)?, DeviceWeights::of(op.encoder, op.bias, op.state));
    let restart = DeviceRestart {
        pairs: address(&pairs),
        residuals: address(op.restart.residuals),
        inputs: address_or_null(op.restart.inputs),
        encoder_length: op.restart.encoder_length,
        decoder_length: op.restart.decoder_length,
        step: op.restart.step,
    };
    let (source, threads) = sources::train(op.objective);
    // SAFETY: la-core checked every size, and that the pairs are in range and name different atoms.
    unsafe { cuda.kernel(&source, "restart_atoms")?.launch(Grid::new(pairs.len(), threads), &[&weights, &restart]) }
}
