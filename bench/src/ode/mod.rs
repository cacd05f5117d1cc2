//! Sweeps of differential equations, each with its measured error.
//!
//! `error` is the largest `abs(y − exact) / (abs(exact) + atol / rtol)` at the last time, over 101
//! lanes spread through the sweep. `exact` comes from a solve at a far tighter tolerance.

#[cfg(feature = "peers")]
mod diffsol;
mod problems;
mod sweeps;

use std::time::Instant;

use manylane::ode::{Ode, OdeMethod, OdeReport, OdeSolution};
use manylane::{Context, Cpu, Result, Scalar, Vector};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

pub(crate) use self::sweeps::LORENZ;
use self::sweeps::{BRUSSELATOR, CHAIN_100, CHAIN_1000, HIRES, KEPLER, PLEIADES, POLLU, ROBERTSON, Sweep};
use crate::harness::{Backend, Bench, Group, Outcome};

pub(crate) const GROUPS: &[Group] = &[Group { name: "ode", run }];

/// Each sweep with its lanes for a thread.
const CPU_SWEEPS: [(Sweep, usize); 9] = [
    (LORENZ, 200_000),
    (ROBERTSON, 20_000),
    (HIRES, 8192),
    (POLLU, 2048),
    (BRUSSELATOR, 64),
    (KEPLER, 1024),
    (PLEIADES, 256),
    (CHAIN_100, 64),
    (CHAIN_1000, 64),
];
const GPU_SWEEPS: [(Sweep, usize); 10] = [
    (LORENZ, 1_000_000),
    (ROBERTSON, 100_000),
    (HIRES, 32_768),
    (POLLU, 32_768),
    (BRUSSELATOR, 2048),
    (BRUSSELATOR, 32_768),
    (KEPLER, 32_768),
    (PLEIADES, 32_768),
    (CHAIN_100, 2048),
    (CHAIN_1000, 2048),
];

fn run(bench: &Bench) -> Outcome {
    match &bench.backend {
        Backend::Cpu(cpu) => {
            CPU_SWEEPS.into_iter().try_for_each(|(sweep, lanes)| compare(bench, cpu, sweep, lanes * cpu.threads()))?;
            compare(bench, cpu, BRUSSELATOR, 1)?;
            stragglers(bench, cpu, 50_000 * cpu.threads())
        }
        Backend::Cuda(cuda) => {
            GPU_SWEEPS.into_iter().try_for_each(|(sweep, lanes)| compare(bench, cuda, sweep, lanes))?;
            stragglers(bench, cuda, 1_000_000).and_then(|()| stragglers(bench, cuda, 4_000_000))
        }
    }
}

/// A sweep with its inputs on a context.
struct Resident<C: Context> {
    ode: Ode,
    inputs: [Vector<f64, C>; 3],
}

impl<C: Context> Resident<C> {
    fn new(context: &C, sweep: &Sweep, parameters: &[f64]) -> Result<Self> {
        let start = (sweep.start)();
        let inputs = [
            Vector::from_slice(context, start.len(), 1, &start)?,
            Vector::from_slice(context, 1, parameters.len(), parameters)?,
            Vector::from_slice(context, 2, 1, &[0.0, sweep.end])?,
        ];
        Ok(Self { ode: sweep.ode()?, inputs })
    }

    fn solve(&self, sweep: &Sweep) -> Result<OdeSolution<f64, C>> {
        let [start, parameters, times] = &self.inputs;
        self.ode.solver(sweep.method).rtol(sweep.rtol).atol(sweep.atol).solve(start, parameters, times)
    }
}

fn mean_steps(reports: &[OdeReport]) -> Outcome<f64> {
    if let Some(failed) = reports.iter().find(|report| !report.status.is_success()) {
        return Err(format!("a lane failed: {failed:?}").into());
    }
    Ok(reports.iter().map(|report| (report.steps + report.rejected_steps) as f64).sum::<f64>() / reports.len() as f64)
}

/// Gives the error of all lanes' final states.
fn judge(sweep: Sweep, parameters: &[f64]) -> Result<impl Fn(&[f64]) -> f64 + use<>> {
    let mut sample: Vec<usize> = (0..=100).map(|k| k * (parameters.len() - 1) / 100).collect();
    sample.dedup();
    let sampled: Vec<f64> = sample.iter().map(|&lane| parameters[lane]).collect();
    let tight = sweep.loosened(if sweep.method == OdeMethod::Rosenbrock { 1e-12 } else { 4e-15 } / sweep.rtol);
    let exact = Resident::new(&Cpu::new()?, &tight, &sampled)?.solve(&tight)?.end_states().to_vec()?;
    let n = exact.len() / sample.len();
    Ok(move |ends: &[f64]| {
        let found = sample.iter().flat_map(|&lane| &ends[lane * n..][..n]);
        let errors = found.zip(&exact).map(|(y, exact)| (y - exact).abs() / (exact.abs() + sweep.atol / sweep.rtol));
        errors.fold(0.0, Scalar::max_or_nan)
    })
}

fn compare<C: Context>(bench: &Bench, context: &C, sweep: Sweep, lanes: usize) -> Outcome {
    let case = format!("ode/{}/lanes{lanes}", sweep.name);
    if !bench.wants(&case) {
        return Ok(());
    }
    let parameters = sweep.parameters(lanes);
    let (resident, error_of) = (Resident::new(context, &sweep, &parameters)?, judge(sweep, &parameters)?);
    let measure = |name: &str, sweep: &Sweep| -> Outcome {
        let started = Instant::now();
        let solution = resident.solve(sweep)?;
        context.synchronize()?;
        let first_call_ms = started.elapsed().as_millis();
        let reports = solution.reports()?;
        let (error, steps) = (error_of(&solution.end_states().to_vec()?), mean_steps(&reports)?);
        let operations = (steps * lanes as f64 * sweep.step_operations()? as f64).round();
        drop(solution);
        let ms = bench.median_ms(7, || resident.solve(sweep))?;
        bench.report(
            &case,
            name,
            ms,
            json!({
                "rtol": sweep.rtol,
                "error": error,
                "mean_steps": steps,
                "first_call_ms": first_call_ms,
                "f64_operations": operations,
            }),
        );
        Ok(())
    };
    measure("manylane", &sweep)?;
    measure("manylane-auto", &Sweep { method: OdeMethod::Auto, ..sweep })?;
    if sweep.name == BRUSSELATOR.name && lanes <= 2048 {
        // This is at least as accurate as BDF is at the sweep's own tolerances.
        measure("manylane-looser", &sweep.loosened(5.0))?;
        measure("manylane-bdf", &Sweep { method: OdeMethod::Bdf, ..sweep })?;
    }
    if sweep.name == LORENZ.name {
        measure("manylane-tsit5", &Sweep { method: OdeMethod::Tsit5, ..sweep })?;
    }
    #[cfg(feature = "peers")]
    if let Backend::Cpu(cpu) = &bench.backend {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(cpu.threads()).build()?;
        for (name, method) in sweep.system.into_iter().flat_map(diffsol::methods) {
            // A loop takes the same time for each lane, so a part of the sweep is timed.
            let timed = sweep.parameters(lanes.min(2000 * cpu.threads()));
            let error = judge(sweep, &timed)?(&diffsol::run(&pool, method, &sweep, &timed)?);
            let ms = bench.median_ms(3, || diffsol::run(&pool, method, &sweep, &timed))?;
            bench.report(
                &case,
                name,
                ms * lanes as f64 / timed.len() as f64,
                json!({"rtol": sweep.rtol, "error": error}),
            );
        }
    }
    Ok(())
}

/// A shuffled Lorenz sweep, even and then with 1% of its lanes running a hundred times the steps.
fn stragglers<C: Context>(bench: &Bench, context: &C, lanes: usize) -> Outcome {
    let case = format!("ode/stragglers/lanes{lanes}");
    if !bench.wants(&case) {
        return Ok(());
    }
    let (mut rng, mut parameters) = (ChaCha8Rng::seed_from_u64(1), LORENZ.parameters(lanes));
    let sweep = Sweep { method: OdeMethod::Tsit5, ..LORENZ };
    let mut resident = Resident::new(context, &sweep, &parameters)?;
    let cost = |resident: &Resident<C>| -> Outcome<_> {
        Ok((bench.median_ms(5, || resident.solve(&sweep))?, mean_steps(&resident.solve(&sweep)?.reports()?)?))
    };
    let (even_ms, even_steps) = cost(&resident)?;
    parameters.shuffle(&mut rng);
    let hard: Vec<bool> = (0..lanes).map(|_| rng.random_bool(0.01)).collect();
    resident.inputs[1] =
        Vector::from_fn(context, 1, lanes, |lane, _| if hard[lane] { 28.0 } else { parameters[lane] })?;
    resident.inputs[2] = Vector::from_fn(context, 2, lanes, |lane, k| k as f64 * if hard[lane] { 72.0 } else { 1.0 })?;
    let (ms, steps) = cost(&resident)?;
    let over_share = (ms / steps) / (even_ms / even_steps);
    bench.report(
        &case,
        "manylane",
        ms,
        json!({"mean_steps": steps, "even_ms": even_ms, "even_steps": even_steps, "over_share": over_share}),
    );
    Ok(())
}
