//! Solves 100,000 small systems at once, then keeps the factors for more right-hand sides.

use manylane::prelude::*;

fn main() -> manylane::Result<()> {
    let cpu = Cpu::new()?;
    // Lane `s` holds s·I plus a matrix of ones, so lane 0 is singular.
    let a = Matrix::from_fn(&cpu, 4, 4, 100_000, |s, row, col| if row == col { 1.0 + s as f64 } else { 1.0 })?;
    let b = Vector::from_slice(&cpu, 4, 1, &[1.0, 2.0, 3.0, 4.0])?;

    let solution = dense::solve(dense::Method::Lu, &a, &b)?;
    println!("statuses {:?}, lane 1: {:.3?}", &solution.statuses()?[..2], solution.x().lane(1)?.to_vec()?);

    let factors = Factors::new(dense::Method::Cholesky, &a)?;
    let twice = factors.solve(factors.solve(&b)?.x())?;
    println!("lane 1: A⁻²b = {:.3?}, log det = {:.3}", twice.x().lane(1)?.to_vec()?, factors.log_det()?.log.get(1, 0)?);
    Ok(())
}
