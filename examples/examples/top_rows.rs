//! Trains a TopK autoencoder on a file of activations, and lists the rows that fire one feature most.
//!
//! `cargo run --release -p la-examples --example top_rows -- activations.npy 17`

use manylane::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [file, feature] = &arguments[..] else {
        println!("usage: top_rows ACTIVATIONS.npy FEATURE");
        return Ok(());
    };
    let (cpu, rows, feature) = (Cpu::new()?, RowFile::open(file)?, feature.parse::<u32>()?);
    let model = Training::new(2048, 32).run(&cpu, &rows)?.model.on(&cpu)?;

    let mut firings = Vec::new();
    for first in (0..rows.count()).step_by(8192) {
        let mut chunk = vec![0.0; (rows.count() - first).min(8192) * rows.width()];
        rows.read(first, &mut chunk)?;
        for (at, row) in (first..).zip(model.encode(&chunk)?.iter()) {
            firings.extend(row.indices.iter().position(|&index| index == feature).map(|slot| (row.codes[slot], at)));
        }
    }
    firings.sort_by(|a, b| b.0.total_cmp(&a.0));
    firings.iter().take(10).for_each(|(code, row)| println!("row {row}: {code:.2}"));
    Ok(())
}
