//! Machine code gives the interpreter's bits, at every SIMD level and width of a tile.
#![cfg(all(target_arch = "x86_64", unix))]

use la_conformance::harness::run;
use la_conformance::program;
use la_core::program::{Formula, map_lanes};
use la_core::{Result, Scalar, Vector};
use la_cpu::{Cpu, Engine, SimdLevel};
use manylane::fit::{CurveFit, FitData};
use manylane::ode::{Crossing, Ode, OdeMethod};

const LANES: usize = 37;

/// Each context that runs machine code, with the interpreter at the same level.
fn pairs() -> Result<Vec<(Cpu, Cpu)>> {
    let mut pairs = Vec::new();
    for level in [SimdLevel::Avx2, SimdLevel::Avx512] {
        let interpreter = Cpu::with_engine(2, level, Engine::Interpreter)?;
        for vectors in [1, 2, 4].into_iter().filter(|_| interpreter.simd() == level) {
            pairs.push((Cpu::with_engine(2, level, Engine::Native { vectors })?, interpreter.clone()));
        }
    }
    Ok(pairs)
}

fn assert_same_bits<T: Scalar>(results: impl Fn(&Cpu) -> Result<Vec<T>>) -> Result<()> {
    // Printing tells all values apart, but no NaN from another.
    for (native, interpreter) in pairs()? {
        let (found, expected) = (results(&native)?, results(&interpreter)?);
        assert!(expected.iter().filter(|value| value.is_finite()).count() > expected.len() / 4);
        assert!(format!("{found:?}") == format!("{expected:?}"), "{native:?}");
    }
    Ok(())
}

fn functions<T: Scalar>(cpu: &Cpu) -> Result<Vec<T>> {
    let names = "exp expm1 log log1p log2 log10 sqrt abs floor sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc gamma lgamma";
    let texts = names
        .split(' ')
        .map(|name| format!("{name}(x)"))
        .chain(["x^x", "atan2(x, 1 - x)", "max(x, 1/x)"].map(String::from));
    let functions = texts.map(|text| Formula::parse(&text)?.function(&["x"])).collect::<Result<Vec<_>>>()?;
    let edges = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1e-310, 1e-42, 1e30, -7e8, 710.0];
    let value =
        |lane: usize| edges.get(lane).copied().unwrap_or((lane as f64).sin() * 1.05_f64.powi(lane as i32 - 150));
    let (x, mut y) =
        (Vector::from_fn(cpu, 1, 301, |lane, _| T::of(value(lane)))?, Vector::zeros(cpu, functions.len(), 301)?);
    map_lanes([&mut y], [&x], |_, [x], [y]| y.iter_mut().zip(&functions).for_each(|(y, f)| *y = f.call(x)[0]))?;
    y.to_vec()
}

fn sweeps<T: Scalar>(cpu: &Cpu) -> Result<Vec<T>> {
    let ode = Ode::new(12, 1, |t, y, p| {
        (0..12).map(|k| p[0] * (y[(k + 11) % 12] - y[k]) + (t + y[(k + 5) % 12]).sin()).collect::<Vec<_>>()
    })?
    .reset_at(Crossing::Rising, |_, y, _| y[0] - 0.5, |_, y, _| y.iter().map(|y| 0.5 * y).collect::<Vec<_>>())?;
    let start = Vector::from_fn(cpu, 12, 1, |_, k| T::of(0.02 * k as f64))?;
    let couplings =
        Vector::from_fn(cpu, 1, LANES, |lane, _| T::of(if lane == 9 { f64::NAN } else { 1.2_f64.powi(lane as i32) }))?;
    let times = Vector::from_fn(cpu, 4, 1, |_, k| T::of(0.5 * k as f64))?;
    let states = |method| ode.solver(method).solve(&start, &couplings, &times)?.states().to_vec();
    let all = [OdeMethod::Tsit5, OdeMethod::Vern9, OdeMethod::Rosenbrock, OdeMethod::Bdf].map(states);
    Ok(all.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

fn fits<T: Scalar>(cpu: &Cpu) -> Result<Vec<T>> {
    let x = Vector::from_fn(cpu, 29, 1, |_, at| T::of(0.2 * at as f64))?;
    let value =
        |lane: usize, at: usize| (-0.01 * ((lane + 3) * at) as f64).exp() + 0.01 * ((lane + 7 * at) as f64).sin();
    let y = Vector::from_fn(cpu, 29, LANES, |lane, at| T::of(value(lane, at)))?;
    let model = CurveFit::new(1, 3, |x, b| b[0] * (-b[1] * x[0]).exp() + b[2])?;
    let fits = model.fit(&FitData::new(&y).predictor(&x), &Vector::constant(cpu, 3, 1, T::of(1.0))?)?;
    Ok([fits.parameters().to_vec()?, fits.covariance().to_vec()?].concat())
}

#[test]
fn functions_have_the_same_bits() -> Result<()> {
    assert_same_bits(functions::<f32>).and(assert_same_bits(functions::<f64>))
}

#[test]
fn sweeps_have_the_same_bits() -> Result<()> {
    assert_same_bits(sweeps::<f32>).and(assert_same_bits(sweeps::<f64>))
}

#[test]
fn fits_have_the_same_bits() -> Result<()> {
    assert_same_bits(fits::<f32>).and(assert_same_bits(fits::<f64>))
}

#[test]
fn every_engine_runs_the_program_cases() -> Result<()> {
    let cases = [
        program::every_operation_keeps_its_definition::<f32, Cpu>,
        program::every_operation_keeps_its_definition::<f64, Cpu>,
        program::further_random_programs_match_direct_execution::<f32, Cpu>,
        program::random_programs_match_direct_execution::<f64, Cpu>,
        program::masks_hold_truth_values::<f32, Cpu>,
        program::maps_and_reductions_take_any_shape::<f64, Cpu>,
        program::prepared_maps_read_lanes_by_index::<f32, Cpu>,
        program::a_bad_index_marks_only_its_lane::<Cpu>,
    ];
    for cpu in pairs()?.into_iter().flat_map(<[Cpu; 2]>::from) {
        cases.into_iter().for_each(|case| run(cpu.clone(), true, case));
    }
    Ok(())
}
