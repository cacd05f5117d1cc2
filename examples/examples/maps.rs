//! Softmax of every lane from two traced reductions and a traced map, on the CPU or a GPU.

use manylane::prelude::*;

fn softmax<C: Context>(x: &mut Vector<f64, C>) -> manylane::Result<()> {
    let [top] = reduce_elements([&*x], |_, [x]| [x], [f64::NEG_INFINITY], |[a], [b]| [a.max(b)])?;
    let [total] = reduce_elements([&*x, &top], |_, [x, top]| [(x - top).exp()], [0.0], |[a], [b]| [a + b])?;
    map_elements([x], [&top, &total], |_, [top, total], [x]| *x = (*x - top).exp() / total)
}

fn main() -> manylane::Result<()> {
    let mut x = Vector::from_fn(&Cpu::new()?, 4, 100_000, |lane, k| (lane * k) as f64 * 1e-5)?;
    softmax(&mut x)?;
    println!("last lane: {:.4?}", x.lane(99_999)?.to_vec()?);
    Ok(())
}
