//! Lists the rows that fire one feature most, of any checkpoint or of a TopK autoencoder that it trains on them.
//!
//! `cargo run --release -p la-examples --example top_rows -- activations.npy 17 [checkpoint]`

use std::ops::ControlFlow;

use manylane::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [file, feature, checkpoint @ ..] = &arguments[..] else {
        println!("usage: top_rows ACTIVATIONS.npy FEATURE [CHECKPOINT]");
        return Ok(());
    };
    let (cpu, rows, feature) = (Cpu::new()?, RowFile::open(file)?, feature.parse::<usize>()?);
    let model = match checkpoint {
        [folder, ..] => sae::Model::load(folder)?,
        [] => Training::new(2048, 32).run(&cpu, &rows)?.model,
    };
    let features = model.on(&cpu)?.features(&rows, 10, |_| ControlFlow::Continue(()))?;
    for top in features.top_rows.get(feature).ok_or("the model has no such feature")? {
        println!("row {}: {:.2}", top.row, top.strength);
    }
    Ok(())
}
