//! NIST's certified nonlinear regressions, and Pearson's points with York's weights.
//!
//! `MANYLANE_DATA` names a folder that holds `nist_nls.json` and `pearson_york.json`.

#![cfg(all(feature = "cpu", feature = "solve"))]

use std::path::Path;

use manylane::fit::{CurveFit, FitData, FitOptions};
use manylane::program::Formula;
use manylane::{Context, Cpu, Result, Status, Vector};
use serde_json::Value;

fn load(name: &str) -> Value {
    let folder = std::env::var("MANYLANE_DATA").expect("MANYLANE_DATA names the folder of reference data");
    serde_json::from_slice(&std::fs::read(Path::new(&folder).join(name)).unwrap()).unwrap()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

/// The fewest significant digits in which a value agrees with its reference; 0 for NaN.
fn digits(found: &[f64], certified: &[f64]) -> f64 {
    let digits = found.iter().zip(certified).map(|(found, certified)| -(found / certified - 1.0).abs().log10());
    digits.map(|digits| if digits.is_nan() { 0.0 } else { digits }).fold(16.0, f64::min)
}

/// Whether both runs of a problem pass.
fn nist_problem<C: Context>(context: &C, problem: &Value) -> Result<bool> {
    let text = |key: &str| problem[key].as_str().unwrap();
    let column = |values: Vec<f64>| Vector::from_vec(context, values.len(), 1, values);
    let (formula, certified) = (Formula::parse(text("model"))?, numbers(&problem["certified_params"]));
    let p = certified.len();
    let mut names: Vec<String> = formula.names().filter(|name| name.starts_with('x')).map(str::to_owned).collect();
    let predictors = names.iter().map(|name| column(numbers(&problem["data"][name]))).collect::<Result<Vec<_>>>()?;
    names.extend((1..=p).map(|j| format!("b{j}")));
    let response = Formula::parse(text("response"))?.function(&["y"])?;
    let y = numbers(&problem["data"]["y"]).into_iter().map(|y| Ok(response.evaluate(&[y])?[0]));
    let y = column(y.collect::<Result<_>>()?)?;
    let starts = Vector::from_vec(context, p, 2, [numbers(&problem["start1"]), numbers(&problem["start2"])].concat())?;

    let data = predictors.iter().fold(FitData::new(&y), FitData::predictor);
    let fits = CurveFit::from_function(&formula.function(&names)?, p)?.fit(&data, &starts)?;
    let mut passed = true;
    for (start, (status, iterations)) in fits.statuses()?.into_iter().zip(fits.iterations()?).enumerate() {
        let of_parameters = digits(&fits.parameters().lane(start)?.to_vec()?, &certified);
        let of_errors = digits(&fits.standard_errors().lane(start)?.to_vec()?, &numbers(&problem["certified_sd"]));
        let name = text("name");
        println!(
            "{name:9} {} {status}, {iterations:3} steps, {of_parameters:4.1} and {of_errors:4.1} digits",
            start + 1
        );
        // The residuals of Lanczos1 are near 1e-13, which f64 resolves to three digits.
        let errors_needed = if name == "Lanczos1" { 2.0 } else { 4.0 };
        passed &= status == Status::Success && of_parameters >= 6.0 && of_errors >= errors_needed;
    }
    Ok(passed)
}

fn nist<C: Context>(context: &C) {
    let file = load("nist_nls.json");
    let problems = file["problems"].as_array().unwrap();
    let passed = std::thread::scope(|scope| {
        let runs: Vec<_> = problems.iter().map(|problem| scope.spawn(|| nist_problem(context, problem))).collect();
        runs.into_iter().map(|run| usize::from(run.join().unwrap().unwrap())).sum::<usize>()
    });
    assert_eq!(passed, 27);
}

fn pearson_york<C: Context>(context: &C) -> Result<()> {
    let file = load("pearson_york.json");
    let column = |name: &str, map: fn(f64) -> f64| {
        let values: Vec<f64> = numbers(&file["data"][name]).into_iter().map(map).collect();
        Vector::from_vec(context, values.len(), 1, values)
    };
    let (x, y) = (column("x", |x| x)?, column("y", |y| y)?);
    let (sigma_x, sigma_y) = (column("wx", |w| w.powf(-0.5))?, column("wy", |w| w.powf(-0.5))?);
    let data = FitData::new(&y).sigma(&sigma_y).predictor_with_sigma(&x, &sigma_x);
    let (start, options) =
        (Vector::from_vec(context, 2, 1, numbers(&file["start"]))?, FitOptions::new().absolute_sigma(true));
    let fits = CurveFit::new(1, 2, |x, b| b[0] + b[1] * x[0])?.fit_with(&data, &start, &options)?;
    let published = &file["published"];
    let agreement = [
        digits(&fits.parameters().to_vec()?, &numbers(&published["params"])),
        digits(&fits.standard_errors().to_vec()?, &numbers(&published["sd_unscaled"])),
        digits(&[fits.rss().get(0, 0)? / 8.0], &[published["chi2_per_dof"].as_f64().unwrap()]),
    ];
    println!("Pearson-York: {} steps, {agreement:.1?} digits", fits.iterations()?[0]);
    assert!(agreement.iter().all(|&digits| digits >= 6.0));
    Ok(())
}

#[test]
#[ignore = "needs MANYLANE_DATA"]
fn cpu_matches_the_certified_values() -> Result<()> {
    let cpu = Cpu::new()?;
    nist(&cpu);
    pearson_york(&cpu)
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs a GPU and MANYLANE_DATA"]
fn cuda_matches_the_certified_values() -> Result<()> {
    let cuda = manylane::Cuda::new(0)?;
    nist(&cuda);
    pearson_york(&cuda)?;
    assert_eq!(cuda.traffic().portable, 0);
    Ok(())
}
