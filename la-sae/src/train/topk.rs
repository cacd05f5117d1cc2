//! Training a TopK autoencoder: its start, schedule and revival, around la-core's step.

use std::time::Instant;

use la_core::backend::{check, host_zeros};
use la_core::dictionary::{
    AdamStep, Atoms, DictionaryShape, Gate, Selection, StepErrors, TopKState, TopKWeights, host,
};
use la_core::{Buffer, Context, OnProgress, Progress};
use rand::Rng;

use super::checkpointer::{Checkpointer, Resumed};
use super::loader::Loader;
use super::{Purpose, Trained, Training, random};
use crate::checkpoint::native;
use crate::model::{Activation, Encoder, Kind, Metadata};
use crate::spread::Spread;
use crate::{Error, Model, Result, RowSource};

/// The rows from which the offset and the scales are taken.
const SAMPLE_ROWS: usize = 4096;
/// About how many losses are recorded. Each makes the host wait for the device.
const LOSS_POINTS: u64 = 256;

/// The length of a restarted encoder atom: enough to win on rows like its own, without swamping others.
const RESTART_GAIN: f32 = 0.5;

/// What a run knows besides its weights and moments.
#[derive(serde::Serialize, serde::Deserialize)]
struct State {
    steps: u32,
    /// The mean squared distance of a row from the mean, which sets the scale of the loss.
    variance: f64,
    revived: u64,
    losses: Vec<(u64, f64)>,
}

struct Schedule {
    steps: u32,
    batch: usize,
    rate: f64,
    /// The steps without a use after which an atom is dead.
    patience: u32,
}

impl Schedule {
    fn new(training: &Training, shape: DictionaryShape, batch: usize, batches: u64) -> Result<Self> {
        let steps = (batches as usize).saturating_mul(training.epochs);
        check::limit("train", "the number of steps", u32::MAX as usize, steps)?;
        // An atom has unit length, and a longer run can afford smaller steps.
        let rate = 0.06 / (shape.width as f64).sqrt() * (1024.0 / steps as f64).sqrt().min(1.0);
        // An average atom would have had 64 uses by then. A long run waits longer, for rare features.
        let patience = (64 * shape.blocks).div_ceil(training.k * batch).max(steps / 32).clamp(4, steps.max(4));
        Ok(Self {
            steps: steps as u32,
            batch,
            rate: training.learning_rate.map_or(rate, f64::from),
            patience: patience as u32,
        })
    }

    /// The rate rises over the first twentieth of the run, and falls to zero over its second half.
    fn adam(&self, step: u32, width: usize, variance: f64) -> AdamStep {
        let (done, steps) = (f64::from(step), f64::from(self.steps));
        let rate = self.rate * (done / (0.05 * steps)).min((steps + 1.0 - done) / (0.5 * steps)).min(1.0);
        // Biases have the units of the rows, so the run does not depend on their scale.
        let bias_rate = rate * (variance / width as f64).sqrt();
        AdamStep::new(step, rate as f32, bias_rate as f32, (1.0 / (self.batch as f64 * variance)) as f32)
    }

    /// The last fifth of the run is left for the atoms to settle.
    fn revives_after(&self, step: u32) -> bool {
        step.is_multiple_of(self.patience / 4) && step >= self.patience && step <= self.steps - self.steps / 5
    }
}

pub(super) fn train<C: Context>(
    training: &Training,
    shape: DictionaryShape,
    context: &C,
    rows: &dyn RowSource,
    progress: &mut OnProgress<'_>,
) -> Result<Trained> {
    let batch = training.batch.unwrap_or((rows.count() / 256).clamp(64, 8192)).min(rows.count());
    let (loader, mut checkpointer) = (Loader::new(rows, batch, training.seed), Checkpointer::new(training, rows)?);
    let schedule = Schedule::new(training, shape, batch, loader.batches())?;
    let (mut weights, mut state) = match checkpointer.resumed()? {
        Some(resumed) => restore(context, resumed)?,
        None => start(training, shape, context, (&loader, rows.count()))?,
    };

    // A device outruns one reader. The CPU has better uses for its cores.
    let readers = if C::as_host(weights.state().offset.storage()).is_some() { 1 } else { 6 };
    std::thread::scope(|scope| -> Result<()> {
        let batches = loader.stream(scope, state.steps.into(), readers);
        for (step, batch) in (state.steps.saturating_add(1)..=schedule.steps).zip(batches) {
            let adam = schedule.adam(step, shape.width, state.variance);
            let errors = weights.step(&Buffer::from_vec(context, batch?)?, training.k, adam)?;
            state.steps = step;
            if u64::from(step - 1).is_multiple_of(u64::from(schedule.steps).div_ceil(LOSS_POINTS))
                || step == schedule.steps
            {
                let total: f64 = errors.losses.to_vec()?.into_iter().map(f64::from).sum();
                if !total.is_finite() {
                    return Err(Error::invalid(
                        "train",
                        format!("the loss is not finite at step {step}; try a lower learning rate"),
                    ));
                }
                state.losses.push((step.into(), total / errors.losses.len() as f64 / state.variance));
            }
            if training.revive && schedule.revives_after(step) {
                state.revived += revive(&mut weights, &errors, step, schedule.patience)?;
            }
            let reported = Progress::report(progress, step.into(), schedule.steps.into());
            if checkpointer.is_due() || reported.is_err() {
                save(&mut checkpointer, &weights, training.k, &state)?;
            }
            reported?;
        }
        Ok(())
    })?;
    save(&mut checkpointer, &weights, training.k, &state)?;
    let uses = weights.state().uses.to_vec()?.into_iter().map(u64::from).collect();
    let (steps, revived) = (state.steps.into(), state.revived);
    Ok(Trained { model: model(&weights, training.k)?, losses: state.losses, uses, steps, revived, sweeps: 0 })
}

/// Starts each atom near a row, and scales the encoder so that the first codes fit best.
fn start<C: Context>(
    training: &Training,
    shape: DictionaryShape,
    context: &C,
    (loader, count): (&Loader<'_>, usize),
) -> Result<(TopKWeights<C>, State)> {
    let width = shape.width;
    let (mut sample, mut decoder) = (host_zeros(count.min(SAMPLE_ROWS) * width)?, host_zeros(shape.blocks * width)?);
    loader.read(u64::MAX, 0, &mut sample)?;
    let spread = Spread::of(&sample, width);
    let (offset, variance) =
        (spread.mean_row(), Some(spread.variance()).filter(|&variance| variance > 1e-30).unwrap_or(1.0));

    let mut rng = random(training.seed, Purpose::Start);
    for (lap, atoms) in decoder.chunks_mut(count * width).enumerate() {
        loader.read(u64::MAX - 1 - lap as u64, 0, atoms)?;
    }
    // Noise as long as the atom keeps equal rows from making equal atoms.
    let noise = (3.0 / width as f64).sqrt() as f32;
    for atom in decoder.chunks_exact_mut(width) {
        host::add_scaled(atom, -1.0, &offset);
        host::normalise(atom);
        atom.iter_mut().for_each(|value| *value += rng.random_range(-noise..noise));
        host::normalise(atom);
    }

    let offset = Buffer::from_vec(context, offset)?;
    let atoms = Atoms::new(Buffer::from_slice(context, &decoder)?, None, width, 1, Gate::Signed)?;
    let centred = Selection::centre(&Buffer::from_vec(context, sample)?, &offset)?;
    let routed = atoms.route(&centred, training.k)?;
    let decoded =
        Selection::new(shape, atoms.values(), routed.indices(), routed.rows())?.decode(routed.codes(), None)?;
    let squares = |values: Vec<f32>| values.into_iter().map(|value| f64::from(value).powi(2)).sum::<f64>();
    // A row's product with its decoding is the sum of its squared codes.
    let gain = Some(squares(routed.codes().to_vec()?) / squares(decoded.to_vec()?))
        .filter(|gain| gain.is_normal())
        .unwrap_or(1.0);
    drop(atoms);

    let encoder = Buffer::from_vec(context, decoder.iter().map(|value| value * gain as f32).collect())?;
    let state = TopKState::new(Buffer::from_vec(context, decoder)?, offset)?;
    let weights = TopKWeights::new(encoder, Buffer::zeros(context, shape.blocks)?, state)?;
    Ok((weights, State { steps: 0, variance, revived: 0, losses: Vec::new() }))
}

/// Points dead atoms along the residuals of the rows that are explained worst, and counts them.
fn revive<C: Context>(weights: &mut TopKWeights<C>, errors: &StepErrors<C>, step: u32, patience: u32) -> Result<u64> {
    let last_used = weights.state().last_used.to_vec()?;
    let dead = (0..).zip(last_used).filter(|&(_, last)| step.saturating_sub(last) >= patience).map(|(atom, _)| atom);
    let mut worst: Vec<(u32, f32)> = (0..).zip(errors.losses.to_vec()?).filter(|&(_, loss)| loss > 0.0).collect();
    worst.sort_by(|a, b| b.1.total_cmp(&a.1));
    let pairs: Vec<_> = dead.zip(&worst[..worst.len().div_ceil(2)]).map(|(atom, &(row, _))| [atom, row]).collect();
    weights.restart(&pairs, &errors.residuals, RESTART_GAIN, step)?;
    Ok(pairs.len() as u64)
}

fn model<C: Context>(weights: &TopKWeights<C>, k: usize) -> Result<Model> {
    let (encoder, state) = (weights.encoder(), weights.state());
    let bias = encoder.bias().map(Buffer::to_vec).transpose()?.unwrap_or_default();
    let kind = Kind::Autoencoder(Encoder::new(encoder.values().to_vec()?, bias, Activation::TopK(k)));
    Ok(Model {
        shape: encoder.shape(),
        decoder: state.decoder.to_vec()?,
        offset: state.offset.to_vec()?,
        kind,
        metadata: Metadata::new(),
    })
}

/// The optimiser's tensors. A count is stored as its upper and lower 16 bits, which `f32` holds exactly.
fn optimiser_tensors(DictionaryShape { width, blocks, .. }: DictionaryShape) -> [(&'static str, Vec<usize>); 5] {
    [
        ("atom_moments", vec![blocks, 4, width]),
        ("bias_moments", vec![blocks, 2]),
        ("offset_moments", vec![width, 2]),
        ("last_used", vec![blocks, 2]),
        ("uses", vec![blocks, 2]),
    ]
}

fn save<C: Context>(
    checkpointer: &mut Checkpointer<'_>,
    weights: &TopKWeights<C>,
    k: usize,
    state: &State,
) -> Result<()> {
    if !checkpointer.is_active() {
        return Ok(());
    }
    let (began, resident) = (Instant::now(), weights.state());
    let halves = |counts: Vec<u32>| {
        counts.into_iter().flat_map(|count| [(count >> 16) as f32, (count & 0xffff) as f32]).collect()
    };
    let values: [Vec<f32>; 5] = [
        resident.atom_moments.to_vec()?,
        resident.bias_moments.to_vec()?,
        resident.offset_moments.to_vec()?,
        halves(resident.last_used.to_vec()?),
        halves(resident.uses.to_vec()?),
    ];
    let tensors = optimiser_tensors(weights.encoder().shape()).into_iter().zip(&values);
    let parts: Vec<_> = tensors.map(|((name, shape), values)| (name, shape, &values[..])).collect();
    checkpointer.save(began, &model(weights, k)?, state, &parts)
}

fn restore<C: Context>(context: &C, resumed: Resumed<'_, State>) -> Result<(TopKWeights<C>, State)> {
    let Resumed { model, state, folder, settings } = resumed;
    let Kind::Autoencoder(encoder @ Encoder { transcodes: false, skip: None, .. }) = model.kind else {
        return Err(settings.error("it is not an autoencoder"));
    };
    let mut resident =
        TopKState::new(Buffer::from_vec(context, model.decoder)?, Buffer::from_vec(context, model.offset)?)?;
    native::read_parts(folder, &settings, "optimiser", |tensors| {
        let [atoms, biases, offsets, last_used, uses] =
            optimiser_tensors(model.shape).map(|(name, shape)| tensors.take(name, &shape));
        let joined = |halves: Vec<f32>| {
            halves.chunks_exact(2).map(|pair| (pair[0] as u32) << 16 | pair[1] as u32).collect::<Vec<_>>()
        };
        resident.atom_moments.write(0, &atoms?)?;
        resident.bias_moments.write(0, &biases?)?;
        resident.offset_moments.write(0, &offsets?)?;
        resident.last_used.write(0, &joined(last_used?))?;
        resident.uses.write(0, &joined(uses?))
    })?;
    Ok((
        TopKWeights::new(
            Buffer::from_vec(context, encoder.atoms)?,
            Buffer::from_vec(context, encoder.bias)?,
            resident,
        )?,
        state,
    ))
}
