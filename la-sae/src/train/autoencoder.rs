//! A whole run of an autoencoder or a transcoder: a [`Trainer`] fed with shuffled batches.

use la_core::{Context, OnProgress, Progress};

use super::checkpointer::{Checkpointer, Identity};
use super::data::{Batch, TrainingData};
use super::loader::Loader;
use super::ranks::Ranks;
use super::schedule::BatchSize;
use super::{Trained, Trainer, Training};
use crate::{Result, RowSource};

pub(super) fn train<C: Context>(
    training: &Training,
    context: &C,
    TrainingData { examples, heldout }: TrainingData<'_>,
    progress: &mut OnProgress<'_>,
) -> Result<Trained> {
    let batch = training.batch.unwrap_or((examples.count() / 256).clamp(64, 8192)).min(examples.count());
    let (loader, widths) = (Loader::new(&examples, batch, training.seed), examples.widths());
    let steps = (loader.batches() as usize).saturating_mul(training.epochs);
    let (identity, mut checkpointer) = (Identity::of_run(training, &examples)?, Checkpointer::new(training)?);
    let mut trainer =
        Trainer::new(training, Ranks { context: context.clone(), group: None }, widths.row, steps, identity)?;
    if let Some(folder) = checkpointer.folder_to_resume() {
        trainer = trainer.resume(folder)?;
    }
    match &trainer.network {
        Some(network) => widths.check(examples.name(), network.widths)?,
        None => trainer.start(&examples)?,
    }

    // A device outruns one reader. The CPU has better uses for its cores.
    let readers = if la_core::Buffer::<f32, C>::zeros(context, 1)?.as_slice().is_some() { 1 } else { 6 };
    std::thread::scope(|scope| -> Result<()> {
        let done = trainer.steps_done();
        for joined in loader.stream(scope, done as u64, readers).take(steps.saturating_sub(done)) {
            let Batch { rows, targets } = Batch::of_joined(context, joined?, widths)?;
            trainer.advance((&rows, targets.as_ref()), BatchSize { usual: batch, averaged: batch }, heldout)?;
            let reported = Progress::report(progress, trainer.steps_done() as u64, steps as u64);
            if checkpointer.is_due() || reported.is_err() {
                checkpointer.save(|folder| trainer.save(folder))?;
            }
            reported?;
        }
        Ok(())
    })?;
    checkpointer.save(|folder| trainer.save(folder))?;
    let uses = trainer.network.as_ref().map(|network| network.weights.state().uses.to_vec()).transpose()?;
    Ok(Trained {
        model: trainer.model()?,
        uses: uses.into_iter().flatten().map(u64::from).collect(),
        steps: trainer.state.steps.into(),
        revived: trainer.state.revived,
        losses: trainer.state.losses,
        heldout_losses: trainer.state.heldout_losses,
        sweeps: 0,
        not_promoted: Vec::new(),
    })
}
