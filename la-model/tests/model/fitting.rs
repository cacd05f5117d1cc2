//! Equations fitted to tables.

use std::f64::consts::E;
use std::ops::ControlFlow;

use manylane::fit::{FitOptions, Loss};
use manylane::model::{
    Cause, Diagnosis, Error, FitModel, FitSettings, Fitting, GroupFit, Observations, Result, RowFault, Table, Warning,
    Wording,
};
use manylane::{Cpu, ScalarKind};

use crate::assert_near;

const NAN: f64 = f64::NAN;

fn xy<'a>(x: &'a [f64], y: &'a [f64]) -> Table<'a> {
    Table::new(x.len()).column("x", x).column("y", y)
}

fn fit(observations: &Observations, start: &[f64]) -> Result<Vec<GroupFit>> {
    Ok(Fitting::new(observations, FitSettings::starting_at(start))?.run(&Cpu::with_threads(1)?)?.fits)
}

#[test]
fn each_group_gets_the_line_of_the_normal_equations() -> Result<()> {
    let x = [0.0, 0.0, 1.0, 1.0, 7.0, 2.0, 2.0, NAN, 9.0];
    let y = [1.0, 5.0, 2.0, 3.0, NAN, 6.0, 1.0, NAN, 9.0].map(f64::exp);
    let table = xy(&x, &y).groups(["B", "A", "B", "A", "A", "B", "A", "a remark", ""]);
    let observations = Observations::new(&FitModel::parse("log(y) = a + b*x", &["a", "b"])?, &table)?;
    let groups: Vec<_> = observations.groups().map(|group| (group.name(), group.rows())).collect();
    assert_eq!(groups, [(Some("B"), &[0, 2, 5][..]), (Some("A"), &[1, 3, 6])]);
    assert!(matches!(&observations.warnings()[..], [Warning::SkippedRows { rows, .. }] if rows == &[4, 7, 8]));

    let fits = fit(&observations, &[0.0, 0.0])?;
    assert_near(&fits[0].parameters, &[0.5, 2.5], 1e-7);
    assert_near(&fits[1].parameters, &[5.0, -2.0], 1e-7);
    // With one degree of freedom, the variances are rss·(1/3 + 1/2) and rss/2.
    assert_near(&[fits[0].rss], &[1.5], 1e-9);
    assert_near(&fits[0].standard_errors, &[1.25_f64.sqrt(), 0.75_f64.sqrt()], 1e-7);
    Ok(())
}

#[test]
fn sigmas_give_the_weighted_mean_and_demings_slope() -> Result<()> {
    let table = Table::new(2).column("y", vec![1.0, 6.0]).column("s", vec![1.0, 2.0]);
    let mean = fit(&Observations::new(&FitModel::parse("y = m", &["m"])?.sigmas(&["s"])?, &table)?, &[0.0])?;
    assert_near(&mean[0].parameters, &[2.0], 1e-7);

    // The points are symmetric about the diagonal, so that is the line of least orthogonal distance.
    let table = xy(&[1.0, 2.0, 3.0, 4.0], &[2.0, 1.0, 4.0, 3.0]).column("s", vec![1.0; 4]);
    let line =
        fit(&Observations::new(&FitModel::parse("y = a*x", &["a"])?.predictor_sigma("x", "s")?, &table)?, &[0.5])?;
    assert_near(&line[0].parameters, &[1.0], 1e-6);
    Ok(())
}

#[test]
fn e_is_eulers_number_unless_the_table_has_it() -> Result<()> {
    let (model, table) = (FitModel::parse("y = a*e", &["a"])?, Table::new(2).column("y", vec![3.0, 3.0]));
    assert_near(&fit(&Observations::new(&model, &table)?, &[1.0])?[0].parameters, &[3.0 / E], 1e-9);
    let own = Observations::new(&model, &table.column("e", vec![2.0, 2.0]))?;
    assert_near(&fit(&own, &[1.0])?[0].parameters, &[1.5], 1e-9);
    Ok(())
}

#[test]
fn only_the_group_that_f32_would_blur_is_fitted_in_f64() -> Result<()> {
    let (x, y) = ([0.0, 1.0, 2.0, 1.7e9, 1.7e9 + 1.0, 1.7e9 + 2.0], [0.0, 3.0, 6.0, 0.0, 3.0, 6.0]);
    let model = FitModel::parse("y = a*(x - if(x > 1e9, 1.7e9, 0))", &["a"])?;
    let observations = Observations::new(&model, &xy(&x, &y).groups(["near", "near", "near", "far", "far", "far"]))?;
    let (fitting, cpu) = (
        Fitting::new(&observations, FitSettings::starting_at(&[1.0]).precision(ScalarKind::F32))?,
        Cpu::with_threads(1)?,
    );
    let done = fitting.run(&cpu)?;
    assert_eq!([done.fits[0].precision, done.fits[1].precision], [ScalarKind::F32, ScalarKind::F64]);
    assert_near(&[done.fits[0].parameters[0], done.fits[1].parameters[0]], &[3.0; 2], 1e-5);
    assert!(matches!(done.warnings[..], [Warning::FittedInF64 { fits: 1, total: 2, .. }]));

    let cancelled = fitting.run_with_progress(&cpu, |_| ControlFlow::Break(()));
    assert_eq!(cancelled.unwrap_err(), Error::Core(manylane::Error::Cancelled));
    Ok(())
}

#[test]
fn a_diagnosis_holds_the_cause_and_the_rows_of_the_table() -> Result<()> {
    let diagnose = |text: &str, start: f64, options: FitOptions| -> Result<Option<Diagnosis>> {
        let table = xy(&[NAN, 2.0, 0.0, 4.0], &[1.0, 2.0, 1.0, -3.0]);
        let observations = Observations::new(&FitModel::parse(text, &["a"])?, &table)?;
        let fitting = Fitting::new(&observations, FitSettings::starting_at(&[start]).options(options))?;
        let cpu = Cpu::with_threads(1)?;
        let fits = fitting.run(&cpu)?.fits;
        assert!(fitting.diagnose(&cpu, 1, &fits[0]).is_err());
        fitting.diagnose(&cpu, 0, &fits[0])
    };
    let cause = |text, start, options| Ok::<_, Error>(diagnose(text, start, options)?.expect("the fit fails").cause);
    assert_eq!(diagnose("y = a*x", 1.0, FitOptions::new())?, None);
    assert!(matches!(
        cause("y = a + x", 1.0, FitOptions::new().loss(Loss::Poisson))?,
        Cause::BadData { fault: RowFault::NegativeCount { .. }, rows, .. } if rows == [3]
    ));
    assert!(matches!(cause("y = exp(a*x)", 100.0, FitOptions::new())?, Cause::Overflow { .. }));
    assert!(matches!(cause("y = exp(a*x)", 5.0, FitOptions::new().max_iterations(2))?, Cause::IterationLimit { .. }));

    let at_zero = diagnose("y = a*log(x)", 1.5, FitOptions::new())?.expect("the fit fails");
    assert!(at_zero.to_string().starts_with("at the start a=1.5, the model is not finite in row 2;"), "{at_zero}");
    let mut wording = Wording::default();
    wording.lines = Some(&[10, 11, 15, 16]);
    assert!(at_zero.describe(&wording).contains("in line 15;"));
    wording.lines = Some(&[10]);
    assert!(at_zero.describe(&wording).contains("in row 2;"));
    Ok(())
}

#[test]
fn the_response_is_named_as_it_was_written() -> Result<()> {
    for (text, response) in [(" log(y != 0)  = a", "log(y != 0)"), ("`y=~` ~ a", "y=~"), ("`u`/`v`=a", "`u`/`v`")] {
        assert_eq!(FitModel::parse(text, &["a"])?.responses().next(), Some(response));
    }
    Ok(())
}

#[test]
fn bad_models_and_tables_are_refused_by_name() -> Result<()> {
    assert!(matches!(
        FitModel::parse("y = a*(x", &["a"]),
        Err(Error::Core(manylane::Error::Formula { column: 9, .. }))
    ));
    for (parameters, culprit) in [(["a", "a"], "a"), (["a", "y"], "y"), (["a", "b"], "b")] {
        assert!(
            matches!(FitModel::parse("y = a*x", &parameters), Err(Error::Parameter { name, .. }) if name == culprit)
        );
    }
    let (model, good) = (FitModel::parse("y = a*x", &["a"])?, xy(&[1.0, 2.0], &[2.0, 4.0]));
    for (table, cause) in [
        (Table::new(1).column("y", vec![1.0]), "`x` is neither a parameter nor a column"),
        (xy(&[1.0, NAN], &[NAN, 1.0]), "no row has a value in every column"),
        (xy(&[], &[]), "no row has a value in every column"),
        (xy(&[1.0, 2.0], &[1.0]), "the column `y` has 1 values, but there are 2 rows"),
        (good.clone().groups(["A"]), "labels has 1 values"),
    ] {
        let message = Observations::new(&model, &table).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(fit(&Observations::new(&model, &good)?, &[1.0, 2.0]).is_err() && model.predictor_sigma("y", "s").is_err());
    Ok(())
}

#[test]
fn a_line_has_the_intervals_of_the_textbook() -> Result<()> {
    // Student's 97.5% point for two degrees of freedom.
    const T: f64 = 4.302_652_729_749;
    let table = xy(&[-3.0, -1.0, 1.0, 3.0], &[0.0, 3.0, 3.0, 6.0]);
    let observations = Observations::new(&FitModel::parse("y = a + b*x", &["a", "b"])?, &table)?;
    let (fitting, cpu) = (Fitting::new(&observations, FitSettings::starting_at(&[0.0, 0.0]))?, Cpu::with_threads(1)?);
    let fits = fitting.run(&cpu)?.fits;
    let around = |value: f64, variance: f64| [value - T * (0.9 * variance).sqrt(), value + T * (0.9 * variance).sqrt()];
    let intervals: Vec<f64> = fits[0].confidence_intervals().flatten().collect();
    assert_near(&intervals, [around(3.0, 0.25), around(0.9, 0.05)].as_flattened(), 1e-6);
    let (last, far) = (fitting.predict(&cpu, &fits)?[3], fitting.curve(&cpu, 0, &fits[0], 0, 0, &[10.0])?[0]);
    assert_near(
        [last.confidence, last.prediction].as_flattened(),
        [around(5.7, 0.7), around(5.7, 1.7)].as_flattened(),
        1e-6,
    );
    assert_near(&far.prediction, &around(12.0, 6.25), 1e-6);
    Ok(())
}

#[test]
fn an_empty_cell_skips_only_its_own_response() -> Result<()> {
    let table = xy(&[1.0, NAN, 3.0, NAN], &[1.0, 50.0, NAN, 2.0]).column("z", vec![2.0, 3.0, 6.0, NAN]);
    let model = FitModel::parse_all(&["y = a*x", "z = a"], &["a"])?.start_formulas(&["mean(z) + last(x)"])?;
    let observations = Observations::new(&model, &table)?;
    assert_eq!(observations.skipped_rows(), [3]);
    let fit = |options| Fitting::new(&observations, FitSettings::new().options(options))?.run(&Cpu::with_threads(1)?);
    assert_near(&fit(FitOptions::new())?.fits[0].parameters, &[3.0], 1e-7);
    assert_near(&fit(FitOptions::new().max_iterations(0))?.fits[0].last_parameters, &[11.0 / 3.0 + 3.0], 1e-12);
    Ok(())
}

#[test]
fn redundant_parameters_are_named_and_the_others_keep_their_errors() -> Result<()> {
    let table = xy(&[-3.0, -1.0, 1.0, 3.0], &[0.0, 3.0, 3.0, 6.0]);
    let model = FitModel::parse("y = a + b*c*x", &["a", "b", "c"])?;
    let found = fit(&Observations::new(&model, &table)?, &[1.0, 1.0, 1.0])?.remove(0);
    assert!(found.status.is_success() && found.undetermined == [1, 2], "{found:?}");
    assert_near(&found.standard_errors, &[0.225_f64.sqrt(), NAN, NAN], 1e-6);
    assert_near(&[found.parameters[1] * found.parameters[2]], &[0.9], 1e-6);
    Ok(())
}
