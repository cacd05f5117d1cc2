//! Our own format.

use la_cpu::Cpu;
use la_sae::{Model, RowSlice, Training};
use serde_json::json;
use tempfile::tempdir;

use crate::support::{file_starting, fixture, refused, saelens, sparsify, wavy_rows};

#[test]
fn checkpoints_come_at_the_interval() {
    let (cpu, values) = (Cpu::new().unwrap(), wavy_rows());
    let versions_seen = |seconds| {
        let (folder, mut seen) = (tempfile::tempdir().unwrap(), std::collections::HashSet::new());
        let training =
            Training::new(6, 2).checkpoint(folder.path()).checkpoint_interval(std::time::Duration::from_secs(seconds));
        let watch = |_| {
            seen.extend(std::fs::read(folder.path().join("config.json")));
            std::ops::ControlFlow::Continue(())
        };
        training.run_with_progress(&cpu, &RowSlice::new(&values, 4).unwrap(), watch).unwrap();
        seen.len()
    };
    assert!(versions_seen(0) > 10);
    assert_eq!(versions_seen(3600), 0);
}

#[test]
fn a_damaged_checkpoint_is_refused_with_the_file_named() {
    let (cpu, values, folder) = (Cpu::with_threads(1).unwrap(), wavy_rows(), tempdir().unwrap());
    let (rows, training) =
        (RowSlice::new(&values, 4).unwrap(), Training::new(6, 2).checkpoint(folder.path()).resume(true));
    training.run(&cpu, &rows).unwrap();
    for prefix in ["config.json", "weights-", "optimiser-"] {
        let path = file_starting(folder.path(), prefix);
        let whole = std::fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() - 2] ^= 1;
        for damaged in [&whole[..0], &whole[..whole.len() / 2], &whole[..whole.len() - 2], &flipped] {
            std::fs::write(&path, damaged).unwrap();
            refused(training.run(&cpu, &rows), prefix);
            assert_eq!(std::fs::read(&path).unwrap(), damaged);
        }
        std::fs::write(&path, &whole[..whole.len() / 2]).unwrap();
        refused(training.run(&cpu, &rows), "truncated");
        std::fs::write(&path, whole).unwrap();
    }
    let config = std::fs::read_to_string(folder.path().join("config.json")).unwrap();
    std::fs::write(folder.path().join("config.json"), &config[..config.len() / 2]).unwrap();
    refused(Model::load(&folder), "config.json: it is truncated");
    for (old, new, cause) in
        [("\"version\":1", "\"version\":3", "newer manylane"), ("\"weights-", "\"../weights-", "`weights` must be")]
    {
        std::fs::write(folder.path().join("config.json"), config.replace(old, new)).unwrap();
        refused(Model::load(&folder), cause);
    }
}

#[test]
fn a_run_that_cannot_go_on_leaves_the_last_checkpoint() {
    let (cpu, mut values, folder) = (Cpu::with_threads(1).unwrap(), wavy_rows(), tempdir().unwrap());
    let training = Training::new(6, 2).checkpoint(folder.path());
    let run = |training: Training, values: &[f32], width| training.run(&cpu, &RowSlice::new(values, width).unwrap());
    let model = run(training.clone(), &values, 4).unwrap().model;
    refused(run(training.clone().resume(true), &values, 3), "its run had `width` 4, but this one has 3");
    refused(run(training.clone().resume(true).seed(5), &values, 4), "`seed`");
    refused(run(training.clone().resume(true).epochs(1), &values, 4), "`epochs`");
    refused(run(training.clone().learning_rate(1e30), &values, 4), "learning rate");
    values[4 * 250 + 1] = f32::NAN;
    refused(run(training.clone(), &values, 4), "row 250 has NaN in column 1");
    refused(run(training.clone().frames(2), &values, 4), "row 250 has NaN in column 1");
    values[4 * 250 + 1] = 1e25;
    refused(run(training.clone(), &values, 4), "row 250 is too large");
    assert!(Model::load(&folder).unwrap() == model);
    std::fs::write(folder.path().join(".manylane-killed.partial"), "").unwrap();
    assert_eq!(run(training.resume(true).epochs(6), &wavy_rows(), 4).unwrap().steps, 30);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn training_survives_rows_that_hold_next_to_nothing() {
    let cpu = Cpu::with_threads(1).unwrap();
    for values in [vec![0.0; 1200], vec![3.0; 1200], vec![1.0, 2.0, 3.0, 4.0], [1e-30, 0.0, 0.0, 0.0, 0.0].repeat(400)]
    {
        for training in [Training::new(8, 2), Training::new(8, 2).frames(1), Training::new(8, 2).frames(4).curved(true)]
        {
            let resident = training.run(&cpu, &RowSlice::new(&values, 4).unwrap()).unwrap().model.on(&cpu).unwrap();
            let decoded = resident.decode(&resident.encode(&values[..4]).unwrap()).unwrap();
            assert!(decoded.iter().zip(&values).all(|(found, row)| (found - row).abs() < 1e-3), "{decoded:?}");
        }
    }
}

#[test]
fn version_1_checkpoints_still_load_and_resume() {
    let (cpu, values) = (Cpu::with_threads(1).unwrap(), wavy_rows());
    let (copy, rows) = (fixture("version-1-topk"), RowSlice::new(&values, 4).unwrap());
    let fvu = Model::load(&copy).unwrap().on(&cpu).unwrap().evaluate(&rows).unwrap().fvu;
    assert!((fvu - 0.225_761).abs() < 1e-6, "{fvu}");
    let resumed = Training::new(6, 2).epochs(8).checkpoint(copy.path()).resume(true).run(&cpu, &rows).unwrap();
    assert!(resumed.steps == 40 && resumed.model.on(&cpu).unwrap().evaluate(&rows).unwrap().fvu < fvu);

    // It was trained on the unit circle in the first two of three columns.
    let circle = Model::load(fixture("version-1-curve")).unwrap().on(&cpu).unwrap();
    let decoded = circle.decode(&circle.encode(&[0.9, -1.2, 5.0]).unwrap()).unwrap();
    assert!(decoded.iter().zip([0.6, -0.8, 0.0]).all(|(found, nearest)| (found - nearest).abs() < 0.01), "{decoded:?}");
}

#[test]
fn a_config_that_cannot_be_true_is_refused_by_key() {
    for (name, old, new, cause) in [
        ("version-1-topk", "\"variance\":1", "\"variance\":-1", "`training.state.variance` is -1.47"),
        ("version-1-topk", "8068978,", "e300,", "`training.state.variance` is 1.47"),
        ("version-1-topk", "\"revived\":0", "\"revived\":18446744073709551615", "`training.state.revived`"),
        ("version-1-curve", "true,\"epochs\":4", "false,\"epochs\":5", "`training.state.epochs` is 5"),
        ("version-1-curve", "\"blocks\":1", "\"blocks\":9223372036854775807", "more than any file can hold"),
    ] {
        let folder = fixture(name);
        let config = folder.path().join("config.json");
        std::fs::write(&config, std::fs::read_to_string(&config).unwrap().replace(old, new)).unwrap();
        refused(Model::load(&folder), cause);
    }
}

#[test]
fn the_config_of_another_program_is_never_replaced() {
    let (model, folder) = (Model::load(sparsify(json!({}))).unwrap(), tempdir().unwrap());
    let config = folder.path().join("config.json");
    for foreign in ["{\"layers\": 2}", "[1, 2]", "// a remark\n{}", "{\"limit\": Infinity}"] {
        std::fs::write(&config, foreign).unwrap();
        refused(model.save(&folder), "config.json: it belongs to another program");
        assert_eq!(std::fs::read_to_string(&config).unwrap(), foreign);
    }
}

#[test]
fn saves_that_race_leave_one_whole_checkpoint() {
    let models = [saelens(json!({}), &[]), saelens(json!({"rescale_acts_by_decoder_norm": true}), &[])];
    let models = models.map(|folder| Model::load(folder).unwrap());
    let (folder, together) = (tempdir().unwrap(), std::sync::Barrier::new(2));
    let save = |model: &Model| {
        together.wait();
        model.save(&folder).unwrap();
    };
    for _ in 0..200 {
        std::thread::scope(|scope| models.iter().for_each(|model| drop(scope.spawn(|| save(model)))));
        assert!(models.contains(&Model::load(&folder).unwrap()));
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
    }
}

/// It holds two steps of fine-tuning the skip transcoder of the other fixture, on these rows and their sums.
#[test]
fn a_version_2_run_still_resumes() {
    let (cpu, rows) = (Cpu::with_threads(1).unwrap(), wavy_rows());
    let targets: Vec<f32> = rows.chunks(2).map(|row| row[0] + row[1]).collect();
    let training = Training::new(3, 1).init(Model::load(fixture("version-2-skip-transcoder")).unwrap());
    let mut resumed = training.trainer(&cpu, 2, 4).unwrap().resume(fixture("version-2-fine-tuning")).unwrap();
    let mut unbroken = training.trainer(&cpu, 2, 4).unwrap();
    assert_eq!(resumed.steps_done(), 2);
    let [resumed, unbroken] = [(&mut resumed, 2), (&mut unbroken, 4)]
        .map(|(trainer, steps)| (0..steps).map(|_| trainer.step(&rows, Some(&targets)).unwrap()).last().unwrap());
    assert!((resumed - unbroken).abs() < 1e-5 * unbroken, "{resumed} against {unbroken}");
}
