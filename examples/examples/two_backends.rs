//! A solver of your own, written once and run on the CPU and, if there is one, a GPU.

use manylane::prelude::*;

/// The largest eigenvalue of any of 10,000 matrices, by power iteration in every lane.
fn largest_eigenvalue<C: Context>(context: &C) -> manylane::Result<f64> {
    let a = Matrix::from_fn(context, 3, 3, 10_000, |lane, row, col| if row == col { 1e-4 * lane as f64 } else { 1.0 })?;
    let mut x = Vector::from_fn(context, 3, a.lanes(), |_, k| 1.0 + k as f64)?;
    for _ in 0..20 {
        let y = &a * &x;
        map_elements([&mut x], [&y, &y.norm_l2().per_lane()?], |_, [y, norm], [x]| *x = y / norm)?;
    }
    x.dot(&(&a * &x)).max()
}

fn main() -> manylane::Result<()> {
    println!("cpu: {:.4}", largest_eigenvalue(&Cpu::new()?)?);
    match Cuda::new(0) {
        Ok(cuda) => println!("cuda: {:.4}", largest_eigenvalue(&cuda)?),
        Err(missing) => println!("{missing}"),
    }
    Ok(())
}
