//! Trains a sparse dictionary on rows that each mix two of 24 waves, and encodes one row.

use manylane::prelude::*;

fn main() -> manylane::Result<()> {
    let wave = |number: usize, column: usize| (0.09 * ((1 + number % 24) * (1 + column)) as f32).sin();
    let values: Vec<f32> = (0..2048 * 32).map(|at| wave(at / 32, at % 32) + 0.5 * wave(at / 768, at % 32)).collect();
    let (cpu, rows) = (Cpu::new()?, RowSlice::new(&values, 32)?);

    let model = Training::new(64, 2).epochs(8).run(&cpu, &rows)?.model.on(&cpu)?;
    println!("unexplained variance: {:.4}", model.evaluate(&rows)?.fvu);
    for row in model.encode(&values[32..64])?.iter() {
        println!("row 1 uses atoms {:?} with codes {:.2?}", row.indices, row.codes);
    }
    Ok(())
}
