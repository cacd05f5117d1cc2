//! Models and their training, on rows whose dictionary is known.

use std::ops::ControlFlow;
use std::path::Path;

use la_core::{Context, Status};
use la_sae::{Coder, Model, RowSlice, Training};

use super::naive::{Checked, bits, normal, product};
use super::planted::{Codes, Planted, PlantedShape};
use crate::harness::Outcome;

pub(super) fn files(folder: &Path) -> Checked<Vec<(std::ffi::OsString, Vec<u8>)>> {
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        entry.and_then(|entry| Ok((entry.file_name(), std::fs::read(entry.path())?)))
    };
    let mut files = std::fs::read_dir(folder)?.map(read).collect::<Result<Vec<_>, _>>()?;
    files.sort();
    Ok(files)
}

pub fn a_topk_autoencoder_recovers_planted_atoms<C: Context>(context: &C) -> Outcome {
    let planted = Planted::new(1, Codes::Positive, PlantedShape { rows: 4096, width: 32, blocks: 24, block: 1, k: 2 });
    let rows = RowSlice::new(&planted.rows, 32)?;
    let trained = Training::new(32, 2).epochs(8).run(context, &rows)?;
    let figures = trained.model.on(context)?.evaluate(&rows)?;
    assert!(planted.partners(&trained.model).iter().all(Option::is_some) && figures.fvu < 0.05, "{figures:?}");
    assert!(trained.model.decoder().chunks(32).all(|atom| (product(atom, atom) - 1.0).abs() < 1e-5));
    Ok(())
}

/// Most rows use a few atoms, so the start spends its atoms on copies of those, which then die.
pub fn revival_finds_what_dead_atoms_miss<C: Context>(context: &C) -> Outcome {
    let common = Planted::new(2, Codes::Positive, PlantedShape { rows: 3800, width: 48, blocks: 3, block: 1, k: 1 });
    let rare = Planted::new(3, Codes::Positive, PlantedShape { rows: 300, width: 48, blocks: 12, block: 1, k: 1 });
    let values = [&common.rows[..], &rare.rows].concat();
    let rows = RowSlice::new(&values, 48)?;
    let outcome = |revive| -> Checked<_> {
        let trained = Training::new(16, 1).batch(128).epochs(8).revive(revive).run(context, &rows)?;
        let figures = trained.model.on(context)?.evaluate(&rows)?;
        Ok((trained.revived, figures))
    };
    let (revivals, left) = outcome(false)?;
    assert!(revivals == 0 && left.dead_fraction > 0.1, "no atoms die: {left:?}");
    let (revivals, revived) = outcome(true)?;
    assert!(revivals > 0);
    assert!(revived.dead_fraction < left.dead_fraction / 2.0 && revived.fvu < left.fvu, "{revived:?} against {left:?}");
    Ok(())
}

pub fn frames_recover_planted_blocks_down_to_the_noise<C: Context>(context: &C) -> Outcome {
    for block in [1, 3] {
        let planted = Planted::new(4, Codes::Gaussian, PlantedShape { rows: 1500, width: 32, blocks: 8, block, k: 2 });
        let trained = Training::new(8 * block, 2)
            .frames(block)
            .curved(block > 1)
            .run(context, &RowSlice::new(&planted.rows, 32)?)?;
        assert!(planted.partners(&trained.model).iter().all(Option::is_some), "blocks of {block}");
        assert!(trained.steps <= 150 && trained.model.curves().count() == 0);
        let resident = trained.model.on(context)?;
        let ratio = planted.error_over_floor(&resident.decode(&resident.encode(&planted.rows)?)?, 2.0 * block as f64);
        assert!(ratio <= 1.05, "blocks of {block} leave {ratio} times the floor");
    }
    Ok(())
}

pub fn circles_are_promoted_and_gaussian_planes_are_not<C: Context>(context: &C) -> Outcome {
    let planted = Planted::new(5, Codes::Mixed, PlantedShape { rows: 2400, width: 32, blocks: 8, block: 2, k: 2 });
    let trained = Training::new(16, 2).frames(2).curved(true).run(context, &RowSlice::new(&planted.rows, 32)?)?;
    let partners: Vec<_> =
        planted.partners(&trained.model).into_iter().collect::<Option<_>>().ok_or("a plane is missing")?;
    let mut circles: Vec<_> = partners.iter().copied().step_by(2).collect();
    circles.sort_unstable();
    assert!(trained.model.curves().map(|curve| curve.0).eq(circles) && (1..=6).contains(&trained.sweeps));

    let folder = tempfile::tempdir()?;
    trained.model.save(&folder)?;
    let resident = Model::load(&folder)?.on(context)?;
    let encoding = resident.encode(&planted.rows)?;
    let ratio = planted.error_over_floor(&resident.decode(&encoding)?, 3.0);
    assert!(ratio <= 1.05, "{ratio} times the floor");
    for (circle, &partner) in partners.iter().enumerate().step_by(2) {
        let pairs = encoding.iter().zip(&planted.truth).filter_map(|(row, truth)| {
            let found = row.angles[row.indices.iter().position(|&index| index as usize == partner)?];
            Some((found, truth.iter().find(|truth| truth.0 == circle)?.1))
        });
        // The length of the mean turn between the two angles gives their spread, up to a shift and a reflection.
        let pairs: Vec<_> = pairs.collect();
        let agreement = |sign: f32| {
            let turns = || pairs.iter().map(|(found, planted)| f64::from(sign * found - planted));
            turns().map(f64::cos).sum::<f64>().hypot(turns().map(f64::sin).sum()) / pairs.len() as f64
        };
        let degrees = (-2.0 * agreement(1.0).max(agreement(-1.0)).ln()).sqrt().to_degrees();
        assert!(pairs.len() > 500 && degrees < 2.0, "circle {circle}: {degrees} degrees over {} rows", pairs.len());
    }
    Ok(())
}

pub fn a_run_stopped_anywhere_resumes_to_the_same_bytes<C: Context>(context: &C) -> Outcome {
    let planted = Planted::new(6, Codes::Mixed, PlantedShape { rows: 700, width: 12, blocks: 4, block: 2, k: 2 });
    let rows = RowSlice::new(&planted.rows, 12)?;
    let runs = [
        (Training::new(40, 2).batch(96), 5),
        (Training::new(8, 2).frames(2).coder(Coder::TopK).curved(true).epochs(2), 17),
    ];
    for (training, stride) in runs {
        let (whole, broken, other) = (tempfile::tempdir()?, tempfile::tempdir()?, tempfile::tempdir()?);
        let unbroken = training.clone().checkpoint(whole.path()).run(context, &rows)?;
        let resuming = training.clone().checkpoint(broken.path()).resume(true);
        for stop in (1..unbroken.steps).step_by(stride).chain([unbroken.steps - 1, unbroken.steps]) {
            let stopping = |progress: la_core::Progress| {
                if progress.done >= stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            let outcome = resuming.run_with_progress(context, &rows, stopping);
            assert!(outcome.is_ok() || matches!(outcome, Err(la_core::Error::Cancelled)));
        }
        assert!(broken.path().join("config.json").exists());
        assert!(resuming.run(context, &rows)?.model == unbroken.model);
        assert!(files(whole.path())? == files(broken.path())?);
        assert!(training.seed(1).checkpoint(other.path()).run(context, &rows)?.model != unbroken.model);
    }
    Ok(())
}

pub fn frames_fail_only_the_row_that_is_not_finite<C: Context>(context: &C) -> Outcome {
    let mut planted =
        Planted::new(7, Codes::Gaussian, PlantedShape { rows: 200, width: 12, blocks: 4, block: 2, k: 2 });
    let model = Training::new(8, 3).frames(2).epochs(1).run(context, &RowSlice::new(&planted.rows, 12)?)?.model;
    let resident = model.on(context)?;
    let clean = resident.encode(&planted.rows)?;
    planted.rows[3 * 12] = f32::NAN;
    let encoding = resident.encode(&planted.rows)?;
    for (at, (row, clean)) in encoding.iter().zip(clean.iter()).enumerate() {
        assert_eq!((row == clean, row.status == Status::NotFinite), (at != 3, at == 3));
        assert!(at == 3 || row.gates.is_sorted_by(|a, b| a >= b));
    }
    assert!(resident.decode(&encoding)?.iter().enumerate().all(|(at, value)| value.is_nan() == (at / 12 == 3)));
    Ok(())
}

/// Rows with no active atom, a few, and more than routing's largest `k`.
pub fn threshold_models_keep_exactly_the_codes_above_their_thresholds<C: Context>(context: &C) -> Outcome {
    let (width, atoms, folder) = (8, 3000, tempfile::tempdir()?);
    let (columns, decoder, offset) = (normal(8, width * atoms), normal(9, atoms * width), normal(10, width));
    let bias: Vec<f32> = normal(11, atoms).iter().map(|bias| 0.1 * bias - 1.0).collect();
    let mut thresholds: Vec<f32> = normal(12, atoms).iter().map(|threshold| 1.0 + threshold).collect();
    let mut rows = normal(13, 8 * width);
    rows.chunks_mut(width)
        .zip([0.0, 9.0, 0.2, 0.4, 30.0, 0.7, f32::NAN, 1.0])
        .for_each(|(row, size)| super::naive::scale(row, size));
    let code = |row: &[f32], atom: usize| {
        product(row, &columns[atom..].iter().copied().step_by(atoms).collect::<Vec<_>>()) + bias[atom]
    };
    // In the last row these codes equal their thresholds, or exceed them by one ulp.
    (0..400).for_each(|atom| {
        thresholds[atom] =
            if atom % 2 == 0 { code(&rows[7 * width..], atom) } else { code(&rows[7 * width..], atom).next_down() }
    });

    let mut out = la_io::OutputDir::create(&folder)?;
    let tensors: [(_, &[usize], &[f32]); 5] = [
        ("w_enc", &[width, atoms], &columns),
        ("b_enc", &[atoms], &bias),
        ("threshold", &[atoms], &thresholds),
        ("w_dec", &[atoms, width], &decoder),
        ("b_dec", &[width], &offset),
    ];
    out.write_safetensors(
        "params.safetensors",
        &tensors.map(|(name, shape, values)| la_io::Tensor::new(name, shape, values)),
        &[],
    )?;
    out.commit()?;
    let resident = Model::load(&folder)?.on(context)?;
    let encoding = resident.encode(&rows)?;
    let (decoded, lengths) =
        (resident.decode(&encoding)?, encoding.iter().map(|row| row.indices.len()).collect::<Vec<_>>());
    assert!(lengths[0] == 0 && lengths[4] > 1024 && encoding.statuses[6] == Status::NotFinite, "{lengths:?}");
    for ((row, found), decoded) in rows.chunks(width).zip(encoding.iter()).zip(decoded.chunks(width)) {
        let mut active: Vec<_> = (0..atoms)
            .map(|atom| (code(row, atom), atom))
            .filter(|&(code, atom)| code > thresholds[atom].max(0.0))
            .collect();
        active.sort_by(|a, b| b.0.total_cmp(&a.0));
        assert!(
            found
                .codes
                .iter()
                .zip(found.indices)
                .map(|(&code, &atom)| (code, atom as usize))
                .eq(active.iter().copied())
        );
        let start = if row[0].is_nan() { f32::NAN } else { 0.0 };
        let column = |c: usize| {
            active.iter().fold(start, |sum, (code, atom)| sum + code * decoder[atom * width + c]) + offset[c]
        };
        assert_eq!(bits(decoded), bits(&(0..width).map(column).collect::<Vec<_>>()));
    }
    Ok(())
}
