//! Solves the Lorenz system for 100,000 values of ρ.

use manylane::prelude::*;

fn main() -> manylane::Result<()> {
    let cpu = Cpu::new()?;
    let lorenz =
        Ode::new(3, 1, |_t, y, p| [10.0 * (y[1] - y[0]), y[0] * (p[0] - y[2]) - y[1], y[0] * y[1] - 8.0 / 3.0 * y[2]])?;
    let start = Vector::from_slice(&cpu, 3, 1, &[1.0, 0.0, 0.0])?;
    let rho = Vector::from_fn(&cpu, 1, 100_000, |lane, _| 21.0 * lane as f64 / 99_999.0)?;
    let times = Vector::from_slice(&cpu, 3, 1, &[0.0, 0.5, 1.0])?;

    let solution = lorenz.solver(OdeMethod::Tsit5).rtol(1e-8).solve(&start, &rho, &times)?;
    println!("ρ = 21 ends at {:.6?}", solution.end_states().lane(99_999)?.to_vec()?);
    println!("{:?}", solution.reports()?[99_999]);
    Ok(())
}
