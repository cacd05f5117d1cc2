//! Solves Kepler's equation `E − e·sin(E) = M` for 100,000 orbits.

use manylane::prelude::*;

fn main() -> manylane::Result<()> {
    let context = Cpu::new()?;
    let orbits = Vector::from_fn(&context, 2, 100_000, |orbit, k| [1.0, 0.99e-5 * orbit as f64][k])?;

    let kepler = Newton::new(1, 2, |anomaly, orbit| [anomaly[0] - orbit[1] * anomaly[0].sin() - orbit[0]])?;
    let mean_anomalies = orbits.elements(..1)?;
    let roots = kepler.solve(mean_anomalies, &orbits)?;

    for (orbit, status) in roots.statuses()?.iter().enumerate().step_by(25_000) {
        println!("e = {:.4}: {status}, E = {:.12}", orbits.get(orbit, 1)?, roots.x().get(orbit, 0)?);
    }
    Ok(())
}
