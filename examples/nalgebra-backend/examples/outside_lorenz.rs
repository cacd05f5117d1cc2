//! Times the benchmarks' Lorenz sweep on this backend, beside `Cpu` on one thread.

use std::time::Instant;

use manylane::Result;
use manylane::prelude::*;
use nalgebra_backend::Nalgebra;

const LANES: usize = 20_000;
const TOLERANCE: f64 = 1e-8;
const REPEATS: usize = 30;

/// The sweep, with its inputs on a context.
struct Sweep<C: Context> {
    ode: Ode,
    start: Vector<f64, C>,
    rho: Vector<f64, C>,
    times: Vector<f64, C>,
}

impl<C: Context> Sweep<C> {
    fn new(context: &C) -> Result<Self> {
        Ok(Self {
            ode: Ode::new(3, 1, |_, y, p| {
                [10.0 * (y[1] - y[0]), y[0] * (p[0] - y[2]) - y[1], y[0] * y[1] - 8.0 / 3.0 * y[2]]
            })?,
            start: Vector::from_slice(context, 3, 1, &[1.0, 0.0, 0.0])?,
            rho: Vector::from_fn(context, 1, LANES, |lane, _| 21.0 * lane as f64 / (LANES - 1) as f64)?,
            times: Vector::from_slice(context, 2, 1, &[0.0, 1.0])?,
        })
    }

    fn solve(&self, tolerance: f64) -> Result<OdeSolution<f64, C>> {
        self.ode.solver(OdeMethod::Tsit5).rtol(tolerance).atol(tolerance).solve(&self.start, &self.rho, &self.times)
    }

    fn milliseconds(&self) -> Result<f64> {
        let started = Instant::now();
        self.solve(TOLERANCE)?;
        Ok(1e3 * started.elapsed().as_secs_f64())
    }

    /// Prints the first of `times` and the best, with the largest error of any lane. Returns the best.
    fn report(&self, times: &[f64], exact: &[f64]) -> Result<f64> {
        let found = self.solve(TOLERANCE)?.end_states().to_vec()?;
        let errors = found.iter().zip(exact).map(|(y, exact)| (y - exact).abs() / (exact.abs() + 1.0));
        let (error, best) = (errors.fold(0.0, Scalar::max_or_nan), times.iter().copied().fold(f64::INFINITY, f64::min));
        let (name, first) = (self.rho.context().name(), times[0]);
        println!("{name:8}  first call {first:6.1} ms  best of {REPEATS} {best:6.1} ms  error {error:.1e}");
        Ok(best)
    }
}

fn main() -> Result<()> {
    let cpu = Cpu::with_threads(1)?;
    let (tuned, outside) = (Sweep::new(&cpu)?, Sweep::new(&Nalgebra::default())?);
    let (mut tuned_times, mut outside_times) = (Vec::new(), Vec::new());
    // Taking turns spreads the machine's other load over both.
    for _ in 0..REPEATS {
        tuned_times.push(tuned.milliseconds()?);
        outside_times.push(outside.milliseconds()?);
    }
    let exact = tuned.solve(1e-13)?.end_states().to_vec()?;
    println!("Lorenz, {LANES} lanes, one thread, {:?} on `Cpu`", cpu.simd());
    let tuned_best = tuned.report(&tuned_times, &exact)?;
    println!("ratio {:.2}", outside.report(&outside_times, &exact)? / tuned_best);
    Ok(())
}
