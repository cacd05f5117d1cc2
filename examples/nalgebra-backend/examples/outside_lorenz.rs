//! Times the benchmarks' Lorenz sweep on this backend, beside `Cpu` on one thread.

use std::time::Instant;

use manylane::Result;
use manylane::prelude::*;
use nalgebra_backend::Nalgebra;

const LANES: usize = 20_000;
const TOLERANCE: f64 = 1e-8;
const REPEATS: usize = 15;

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
}

/// Prints one backend's line, and returns its best time.
fn measure<C: Context>(context: &C, exact: &[f64]) -> Result<f64> {
    let sweep = Sweep::new(context)?;
    let first = sweep.milliseconds()?;
    let best = (0..REPEATS).try_fold(f64::INFINITY, |best, _| sweep.milliseconds().map(|time| time.min(best)))?;
    let found = sweep.solve(TOLERANCE)?.end_states().to_vec()?;
    let errors = found.iter().zip(exact).map(|(y, exact)| (y - exact).abs() / (exact.abs() + 1.0));
    let error = errors.fold(0.0, Scalar::max_or_nan);
    println!("{:8}  first call {first:6.1} ms  best of {REPEATS} {best:6.1} ms  error {error:.1e}", context.name());
    Ok(best)
}

fn main() -> Result<()> {
    let cpu = Cpu::with_threads(1)?;
    let exact = Sweep::new(&cpu)?.solve(1e-13)?.end_states().to_vec()?;
    println!("Lorenz, {LANES} lanes, one thread, {:?} on `Cpu`", cpu.simd());
    let tuned = measure(&cpu, &exact)?;
    let outside = measure(&Nalgebra::default(), &exact)?;
    println!("ratio {:.2}", outside / tuned);
    Ok(())
}
