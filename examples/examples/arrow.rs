//! Fits a line to each of many experiments in which every sensor also has an offset of its own.
//!
//! A sensor's offset `t` is a row's unknown, and the line `(a, b)` is the border. Each sensor reads
//! `y = a + b·x + t` at two points, and a ridge keeps the offsets small.

use manylane::prelude::*;

fn main() -> manylane::Result<()> {
    // Two sensors read at x = (0, 1) and (2, 3). These are the blocks of JᵀJ.
    let (blocks, couplings, border) = ([2.0, 2.0], [2.0, 1.0, 2.0, 5.0], [4.0, 6.0, 6.0, 14.0]);
    let readings = [[1.1, 3.1, 4.9, 6.9], [0.0, -1.0, -2.0, -3.0]];
    let gradients =
        readings.map(|y| ([-y[0] - y[1], -y[2] - y[3]], [-y.iter().sum::<f64>(), -y[1] - 2.0 * y[2] - 3.0 * y[3]]));

    let shared = ArrowSystem::new(ArrowShape { rows: 2, d: 1, k: 2 }).ridges(0.01, 0.0);
    let systems: Vec<_> =
        gradients.iter().map(|(g, g_line)| shared.rows(&blocks, &couplings, g).border(&border, g_line)).collect();
    for fit in arrow::solve(&Cpu::new()?, &systems)?.iter() {
        println!("{}: line {:.2?}, offsets {:.2?}", fit.status, fit.border_step, fit.row_steps);
    }
    Ok(())
}
