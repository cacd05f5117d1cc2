//! What an autoencoder's run knows besides its weights, and what it does at each step.

use la_core::dictionary::{AdamStep, Rates};

use super::Training;
use super::data::Widths;

/// About how many losses are recorded. Each makes the host wait for the device.
const LOSS_POINTS: u32 = 256;
const HELDOUT_POINTS: u32 = 16;
const MOST_STEPS_BETWEEN_LOG_LINES: u32 = 100;

/// The default rate of fine-tuning, as a share of a new model's.
const FINE_TUNING_SHARE: f64 = 0.25;
/// The rate of a skip connection, as a share of the atoms'. Every row moves all of it.
const SKIP_SHARE: f64 = 0.25;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct State {
    pub(super) steps: u32,
    /// The mean squared distance of a target from the mean, which sets the scale of the loss.
    pub(super) variance: f64,
    pub(super) revived: u64,
    pub(super) losses: Vec<(u64, f64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) heldout_losses: Vec<(u64, f64)>,
    /// The mean rows in a step, unless they follow from the options.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) batch: Option<f64>,
    /// The running mean of the least gate that a batch kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) threshold: Option<f64>,
    /// `None` for a new autoencoder, whose units are all 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) units: Option<Units>,
}

/// The typical sizes of the weights, which their rates follow.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Units {
    /// The spread of the targets over that of the encoder's rows.
    pub(super) gain: f64,
    /// The same for the skip connection's rows.
    pub(super) skip_gain: f64,
    /// The root mean square length of the decoder's atoms at the start, or `None` if each is held at 1.
    pub(super) decoder_length: Option<f64>,
}

impl State {
    pub(super) fn units(&self) -> Units {
        self.units.unwrap_or(Units { gain: 1.0, skip_gain: 1.0, decoder_length: None })
    }
}

impl Units {
    pub(super) fn decoder(self) -> f64 {
        self.decoder_length.unwrap_or(1.0)
    }

    pub(super) fn encoder(self) -> f64 {
        self.gain / self.decoder()
    }
}

/// The rows in a step.
#[derive(Clone, Copy)]
pub(super) struct BatchSize {
    /// Those of a typical step, and those over which this step's loss is a mean.
    pub(super) usual: usize,
    pub(super) averaged: usize,
}

pub(super) struct Schedule {
    steps: u32,
    batch: BatchSize,
    widths: Widths,
    rate: f64,
    /// The steps without a use after which an atom is dead.
    pub(super) patience: u32,
}

impl Schedule {
    pub(super) fn new(training: &Training, widths: Widths, batch: BatchSize, steps: u32) -> Self {
        // An atom has unit length, and a longer run can afford smaller steps.
        let rate = 0.06 / (widths.row as f64).sqrt() * (1024.0 / f64::from(steps)).sqrt().min(1.0);
        let rate = if training.init.is_some() { FINE_TUNING_SHARE * rate } else { rate };
        // An average atom would have had 64 uses by then. A long run waits longer, for rare features.
        let uses = (64 * training.atoms).div_ceil(training.k.saturating_mul(batch.usual));
        let patience = uses.max(steps as usize / 32).clamp(4, steps.max(4) as usize) as u32;
        Self { steps, batch, widths, rate: training.learning_rate.map_or(rate, f64::from), patience }
    }

    /// The rate rises over the first twentieth of the run, and falls to zero over its second half.
    pub(super) fn rate(&self, step: u32) -> f64 {
        let (done, steps) = (f64::from(step), f64::from(self.steps));
        self.rate * (done / (0.05 * steps)).min((steps + 1.0 - done) / (0.5 * steps)).min(1.0)
    }

    /// Each rate has the units of its weights, so the run does not depend on the scale of the rows.
    pub(super) fn adam(&self, step: u32, state: &State) -> AdamStep {
        let (rate, units, output_width) = (self.rate(step), state.units(), self.widths.output() as f64);
        let offset = rate * (state.variance / self.widths.row as f64).sqrt();
        // The entries of a unit atom are smaller where it has more of them.
        let narrowing = (self.widths.row as f64 / output_width).sqrt();
        let rates = Rates {
            encoder: (rate * units.encoder()) as f32,
            bias: (offset / units.decoder()) as f32,
            decoder: (rate * units.decoder() * narrowing) as f32,
            offset: (offset * narrowing) as f32,
            skip: (SKIP_SHARE * rate * units.skip_gain * narrowing) as f32,
        };
        AdamStep::new(step, rates, (1.0 / (self.batch.averaged as f64 * state.variance)) as f32)
    }

    /// The threshold after a step on so many `rows`, whose least kept gate was `least`. It follows about the last 50th
    /// of the run, and at most its last hundred steps, but faster at first. A small batch counts for less.
    pub(super) fn threshold(&self, step: u32, old: Option<f64>, least: f32, rows: usize) -> f64 {
        let at_first = 8.0 / (f64::from(step) + 7.0);
        let share = (50.0 / f64::from(self.steps)).clamp(0.01, 1.0).max(at_first)
            * (rows as f64 / self.batch.usual as f64).min(1.0);
        old.map_or(least.into(), |old| old + share * (f64::from(least) - old))
    }

    /// The last fifth of the run is left for the atoms to settle.
    pub(super) fn revives_after(&self, step: u32) -> bool {
        step.is_multiple_of(self.patience / 4) && step >= self.patience && step <= self.steps - self.steps / 5
    }

    pub(super) fn records_loss(&self, step: u32) -> bool {
        self.is_every(step, self.steps.div_ceil(LOSS_POINTS))
    }

    pub(super) fn logs(&self, step: u32) -> bool {
        self.is_every(step, self.steps.div_ceil(LOSS_POINTS).min(MOST_STEPS_BETWEEN_LOG_LINES))
    }

    pub(super) fn scores_heldout(&self, step: u32) -> bool {
        self.is_every(step, self.steps.div_ceil(HELDOUT_POINTS))
    }

    /// The first step, the last, and every so many between.
    fn is_every(&self, step: u32, stride: u32) -> bool {
        (step - 1).is_multiple_of(stride) || step == self.steps
    }
}
