//! The trainer, with each kind of autoencoder and transcoder, on one rank and on several.

use std::ops::ControlFlow;
use std::sync::Arc;

use la_core::{Buffer, Context, Progress};
use la_sae::AutoencoderKind::{BatchTopK, Matryoshka, TopK};
use la_sae::{AutoencoderKind, Model, ProcessGroup, RowSlice, Training, TrainingData};

use super::dense::{Dense, Form, Gradients};
use super::naive::{Checked, normal, scale};
use super::planted::{Codes, Planted, PlantedShape};
use super::threads::on_ranks;
use super::training::files;
use crate::harness::Outcome;

const PLAIN: Form =
    Form { atoms: 90, width: 12, target_width: None, has_skip: false, has_unit_decoder: true, has_thresholds: false };
const SKIP: Form = Form { target_width: Some(20), has_skip: true, has_unit_decoder: false, ..PLAIN };

fn go_on(_: Progress) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

/// The rows that a rank brings. Of three ranks, the first brings none.
fn own_rows<'a, C: Context>(rows: &'a [f32], width: usize, group: &Arc<dyn ProcessGroup<C>>) -> &'a [f32] {
    let end = |rank: usize| rows.len() / width * (rank * rank / 2) / (group.size().pow(2) / 2).max(1) * width;
    if group.size() == 1 { rows } else { &rows[end(group.rank())..end(group.rank() + 1)] }
}

/// Compares the first step with dense loops, with no group and with three ranks.
fn check_first_step<C: Context>(context: &C, form: Form, kind: AutoencoderKind, k: usize, rows: &[f32]) -> Outcome {
    let (dense, count) = (Dense::random(form), rows.len() / form.width);
    let targets = form.target_width.map(|width| normal(21, count * width));
    let levels = if kind == Matryoshka { vec![7, 40, form.atoms] } else { vec![form.atoms] };
    let expected = dense.gradients(rows, targets.as_deref().unwrap_or(rows), kind, k, &levels);
    let training = Training::new(form.atoms, k).init(dense.model()?).kind(kind);
    let training = if kind == Matryoshka { training.widths([7, 40]) } else { training };
    for size in [1, 3] {
        let folder = tempfile::tempdir()?;
        on_ranks(size, |group| {
            let trainer = training.clone().log(folder.path().join("log.jsonl")).trainer(context, form.width, 10)?;
            let mut trainer = if size > 1 { trainer.in_group(group.clone())? } else { trainer };
            let targets = targets.as_ref().map(|targets| own_rows(targets, targets.len() / count, &group));
            trainer.step(own_rows(rows, form.width, &group), targets)?;
            trainer.save(&folder)
        })?;
        Gradients::of_first_step(folder.path(), form)?.assert_near(&expected, &format!("{kind:?} {form:?} on {size}"));
    }
    Ok(())
}

pub fn every_kind_has_the_loss_and_gradients_of_dense_loops<C: Context>(context: &C) -> Outcome {
    let cases = [
        (PLAIN, TopK),
        (PLAIN, BatchTopK),
        (PLAIN, Matryoshka),
        (Form { has_unit_decoder: false, has_thresholds: true, ..PLAIN }, BatchTopK),
        (SKIP, TopK),
        (Form { has_thresholds: true, ..SKIP }, Matryoshka),
        (Form { width: 1030, target_width: Some(7), ..PLAIN }, Matryoshka),
        (Form { width: 33, target_width: Some(140), ..SKIP }, BatchTopK),
    ];
    for (form, kind) in cases {
        // Rows of uneven length keep uneven numbers of codes.
        let mut rows = normal(20, 70 * form.width);
        rows.chunks_mut(form.width).enumerate().for_each(|(at, row)| scale(row, 0.5 + (at % 7) as f32 / 4.0));
        check_first_step(context, form, kind, 5, &rows)?;
    }
    Ok(())
}

/// That row has more codes than routing's largest `k`, and most others have none.
pub fn one_row_may_take_most_of_a_batchs_codes<C: Context>(context: &C) -> Outcome {
    let mut rows = normal(22, 200 * PLAIN.width);
    scale(&mut rows[77 * PLAIN.width..][..PLAIN.width], 100.0);
    check_first_step(context, Form { atoms: 3000, ..PLAIN }, BatchTopK, 8, &rows)
}

fn planted(rows: usize) -> Planted {
    Planted::new(1, Codes::Positive, PlantedShape { rows, width: 32, blocks: 24, block: 1, k: 2 })
}

pub fn revival_does_no_harm_beside_a_huge_row_that_recurs<C: Context>(context: &C) -> Outcome {
    for (seed, kind) in [(1, BatchTopK), (2, BatchTopK), (3, BatchTopK), (4, Matryoshka), (5, Matryoshka)] {
        let (plain, huge) = (normal(seed, 4096 * 32), normal(10 + seed, 32));
        let mut rows = plain.clone();
        for row in rows.chunks_exact_mut(32).step_by(32) {
            row.iter_mut().zip(&huge).for_each(|(value, huge)| *value = 10.0 * huge);
        }
        let unexplained = |revive: bool| -> la_core::Result<f64> {
            let training = Training::new(256, 4).kind(kind).batch(256).epochs(8).revive(revive);
            let trained = training.run_on(context, TrainingData::new(&RowSlice::new(&rows, 32)?), go_on)?;
            assert_eq!(trained.revived > 0, revive);
            Ok(trained.model.on(context)?.evaluate(&RowSlice::new(&plain, 32)?)?.fvu)
        };
        let (with, without) = (unexplained(true)?, unexplained(false)?);
        assert!(with < 1.15 * without, "{kind:?}, seed {seed}: {with} for {without}");
    }
    Ok(())
}

/// Neither a large first batch nor a last one of one row spoils the model.
pub fn batches_may_differ_in_size<C: Context>(context: &C) -> Outcome {
    let rows = planted(4096).rows;
    let figures = |first: usize, last: usize| -> la_core::Result<_> {
        let mut trainer = Training::new(32, 2).kind(BatchTopK).trainer(context, 32, 50)?;
        trainer.step(&rows[..32 * first], None)?;
        rows.chunks(32 * 128).cycle().take(48).try_for_each(|batch| trainer.step(batch, None).map(drop))?;
        trainer.step(&rows[..32 * last], None)?;
        trainer.model()?.on(context)?.evaluate(&RowSlice::new(&rows, 32)?)
    };
    let (even, uneven) = (figures(128, 128)?, figures(4096, 1)?);
    assert!(uneven.fvu < 1.3 * even.fvu && (uneven.mean_active - 2.0).abs() < 0.3, "{uneven:?} for {even:?}");
    Ok(())
}

pub fn batch_kinds_recover_planted_atoms_and_keep_k_on_average<C: Context>(context: &C) -> Outcome {
    let planted = planted(5120);
    let (rows, heldout) = planted.rows.split_at(4096 * 32);
    let (rows, heldout) = (RowSlice::new(rows, 32)?, RowSlice::new(heldout, 32)?);
    for training in [Training::new(32, 2).kind(BatchTopK), Training::new(32, 2).widths([24])] {
        let trained = training.epochs(8).run_on(context, TrainingData::new(&rows).heldout(&heldout, None), go_on)?;
        let figures = trained.model.on(context)?.evaluate(&heldout)?;
        let found = planted.partners(&trained.model).iter().flatten().count();
        assert!(found >= 23 && figures.fvu < 0.08 && (figures.mean_active - 2.0).abs() < 0.1, "{found}: {figures:?}");
        let (steps, last) = *trained.heldout_losses.last().ok_or("no held-out curve")?;
        assert!(steps == trained.steps && (last - figures.fvu).abs() < 1e-4, "{last} for {}", figures.fvu);
    }
    Ok(())
}

/// Each planted atom adds its own direction to the target, and `linear` times the row is added too.
fn planted_targets(planted: &Planted, width: usize, linear: f32) -> Vec<f32> {
    let (directions, mut targets) = (normal(23, 24 * width), vec![3.0; planted.truth.len() * width]);
    for ((target, row), truth) in targets.chunks_mut(width).zip(planted.rows.chunks(32)).zip(&planted.truth) {
        target.iter_mut().zip(row).for_each(|(target, value)| *target += linear * value);
        for &(atom, angle) in truth {
            let code = 0.5 + angle / std::f32::consts::TAU;
            target.iter_mut().zip(&directions[atom * width..]).for_each(|(target, value)| *target += code * value);
        }
    }
    targets
}

pub fn transcoders_learn_a_planted_map_at_any_scale<C: Context>(context: &C) -> Outcome {
    let mut planted = planted(4096);
    let targets = planted_targets(&planted, 20, 0.0);
    // Columns of noise that only a skip connection can pass on.
    let noisy: Vec<f32> =
        planted.rows.iter().zip(normal(24, planted.rows.len())).map(|(x, noise)| x + 0.1 * noise).collect();
    let clean = std::mem::replace(&mut planted.rows, noisy);
    let mixed = planted_targets(&planted, 20, 10.0);
    let fvu = |rows: &[f32], targets: &[f32], size: f32, skip: bool| -> Checked<f64> {
        let rows: Vec<f32> = rows.iter().map(|value| size * (value + 2.0)).collect();
        let (rows, targets) = (RowSlice::new(&rows, 32)?, RowSlice::new(targets, 20)?);
        let training = Training::new(48, 2).epochs(8).skip(skip);
        let model = training.run_on(context, TrainingData::new(&rows).targets(&targets), go_on)?.model;
        Ok(model.on(context)?.evaluate_against(&rows, &targets, go_on)?.fvu)
    };
    for size in [1e-3, 1e3] {
        let plain = fvu(&clean, &targets, size, false)?;
        assert!(plain < 0.06, "{plain} at the scale {size}");
        let [without, with] = [false, true].map(|skip| fvu(&planted.rows, &mixed, size, skip));
        let (without, with) = (without?, with?);
        assert!(with < 0.5 * without, "{with} against {without} at the scale {size}");
    }
    Ok(())
}

pub fn every_kind_resumes_to_the_same_bytes<C: Context>(context: &C) -> Outcome {
    let (values, targets) = (normal(25, 500 * 12), normal(26, 500 * 20));
    let (rows, targets) = (RowSlice::new(&values, 12)?, RowSlice::new(&targets, 20)?);
    let plain = TrainingData::new(&rows).heldout(&rows, None);
    let transcoding = TrainingData::new(&rows).targets(&targets).heldout(&rows, Some(&targets));
    let runs = [
        (Training::new(300, 2).kind(BatchTopK), plain),
        (Training::new(90, 3).kind(Matryoshka), plain),
        (Training::new(300, 2), transcoding),
        (Training::new(90, 3).skip(true), transcoding),
        (
            Training::new(90, 3).init(Dense::random(Form { has_thresholds: true, ..SKIP }).model()?).revive(true),
            transcoding,
        ),
    ];
    for (training, data) in runs {
        let (whole, broken) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let [unbroken, resuming] = [&whole, &broken]
            .map(|folder| training.clone().checkpoint(folder.path()).log(folder.path().join("log")).resume(true));
        let steps = unbroken.run_on(context, data, go_on)?.steps;
        for stop in (1..steps).step_by(9) {
            let stopping =
                |progress: Progress| if progress.done >= stop { ControlFlow::Break(()) } else { go_on(progress) };
            assert!(matches!(resuming.run_on(context, data, stopping), Err(la_core::Error::Cancelled)));
        }
        resuming.run_on(context, data, go_on)?;
        assert!(files(whole.path())? == files(broken.path())?, "{training:?}");
    }
    Ok(())
}

pub fn a_bad_batch_changes_nothing<C: Context>(context: &C) -> Outcome {
    let (rows, targets) = (normal(27, 40 * 12), normal(28, 40 * 20));
    let (mut bad_rows, mut bad_targets) = (rows.clone(), targets.clone());
    (bad_rows[12 * 31 + 4], bad_targets[20 * 7]) = (f32::NAN, f32::INFINITY);
    let mut trainer = Training::new(30, 2).kind(BatchTopK).skip(true).trainer(context, 12, 2)?;
    trainer.step(&rows, Some(&targets))?;
    let before = trainer.model()?;
    for (rows, targets, cause) in [
        (&bad_rows[..], Some(&targets[..]), "the rows: row 31 has NaN in column 4"),
        (&rows, Some(&bad_targets), "the targets: row 7 has inf in column 0"),
        (&rows, None, "each row needs a target"),
        (&rows, Some(&targets[..40 * 19]), "the targets have 19 columns"),
        (&rows, Some(&targets[1..]), "one target for each row"),
        (&rows[1..], Some(&targets), "not a whole number of rows"),
        (&[], Some(&[]), "at least one row"),
    ] {
        let error = trainer.step(rows, targets).err().ok_or(cause)?.to_string();
        assert!(error.contains(cause) && trainer.model()? == before, "{error}");
    }
    trainer.step(&rows, Some(&targets))?;
    assert!(trainer.step(&rows, Some(&targets)).is_err_and(|error| error.to_string().contains("all 2 steps")));
    Ok(())
}

pub fn a_step_moves_no_rows_or_weights_to_the_host<C: Context>(context: &C) -> Outcome {
    let rows = Buffer::from_vec(context, normal(29, 256 * 256))?;
    for kind in [TopK, BatchTopK, Matryoshka] {
        let mut trainer = Training::new(512, 4).kind(kind).trainer(context, 256, 1000)?;
        trainer.step_resident(&rows, None)?;
        let traffic = context.traffic();
        trainer.step_resident(&rows, None)?;
        // A portable body works on the host, and a tuned backend is checked for having none.
        let moved = context.traffic().since(traffic);
        assert!(moved.portable > 0 || moved.total() <= 64 * 256, "{kind:?} moves {moved:?} for 256 rows");
    }
    Ok(())
}

pub fn ranks_share_the_atoms_and_resume_as_any_number<C: Context>(context: &C) -> Outcome {
    let planted = planted(128 * 32);
    let heldout = RowSlice::new(&planted.rows, 32)?;
    for kind in [TopK, BatchTopK] {
        // A run of 256 steps in legs, each with its number of ranks.
        let run = |legs: &[usize]| -> Checked<Model> {
            let folder = tempfile::tempdir()?;
            for (leg, &size) in legs.iter().enumerate() {
                let models = on_ranks(size, |group| {
                    let trainer = Training::new(50, 2).kind(kind).trainer(context, 32, 256)?;
                    let mut trainer = trainer.in_group(group.clone())?.resume(&folder)?;
                    let batches = planted.rows.chunks(128 * 32).cycle().take(256 * (leg + 1) / legs.len());
                    for batch in batches.skip(trainer.steps_done()) {
                        trainer.step(own_rows(batch, 32, &group), None)?;
                    }
                    trainer.save(&folder).and_then(|()| trainer.model())
                })?;
                let saved = Model::load(&folder)?;
                assert!(models.iter().all(|model| *model == saved));
            }
            Ok(Model::load(&folder)?)
        };
        let (alone, shared) = (run(&[1])?, run(&[3])?);
        assert!(run(&[3, 3])? == shared, "{kind:?}");
        let floor = alone.on(context)?.evaluate(&heldout)?.fvu;
        for model in [shared, run(&[2, 1, 3])?] {
            let fvu = model.on(context)?.evaluate(&heldout)?.fvu;
            assert!(fvu < floor + 0.02 && floor < 0.08, "{kind:?}: {fvu} against {floor}");
        }
    }
    Ok(())
}

pub fn features_are_the_strongest_codes<C: Context>(context: &C) -> Outcome {
    let (mut rows, model) = (normal(30, 300 * 12), Dense::random(Form { has_thresholds: true, ..PLAIN }).model()?);
    rows[12 * 5] = f32::NAN;
    rows.copy_within(..12, 12 * 200);
    let resident = model.on(context)?;
    let (features, encoding) = (resident.features(&RowSlice::new(&rows, 12)?, 4, go_on)?, resident.encode(&rows)?);
    assert_eq!((features.rows, features.failed_rows), (299, 1));
    for (atom, (best, frequency)) in (0..).zip(features.top_rows.iter().zip(&features.frequency)) {
        let code = |(at, row): (usize, la_sae::EncodedRow<'_>)| {
            Some((at, row.codes[row.indices.iter().position(|&own| own == atom)?]))
        };
        let mut all: Vec<_> = encoding.iter().enumerate().filter_map(code).collect();
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        assert_eq!(*frequency, all.len() as f64 / 299.0);
        assert!(best.iter().map(|top| (top.row, top.strength)).eq(all.into_iter().take(4)), "atom {atom}");
    }
    Ok(())
}
