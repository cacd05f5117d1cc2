//! Finds the planes that best explain each row, on the GPU if there is one.

use manylane::prelude::*;

const WIDTH: usize = 64;

fn route(context: &impl Context) -> manylane::Result<()> {
    // Block `f` holds the cosine and the sine of frequency `f`.
    let wave = |frequency: usize, phase: f32| {
        (0..WIDTH).map(move |at| (std::f32::consts::TAU * (frequency * at) as f32 / WIDTH as f32 + phase).cos())
    };
    let atoms: Vec<f32> = (0..32).flat_map(|f| wave(f, 0.0).chain(wave(f, -std::f32::consts::FRAC_PI_2))).collect();
    let rows: Vec<f32> = [(3, 11), (20, 5)]
        .into_iter()
        .flat_map(|(a, b)| wave(a, 0.4).zip(wave(b, 2.0)).map(|(a, b)| a + 0.5 * b))
        .collect();

    let dictionary = DictionaryBuilder::new(WIDTH).block(2).build(context, atoms)?;
    for row in dictionary.route(&rows, 2)?.iter() {
        println!("{}: frequencies {:?} with gates {:.1?}", context.name(), row.indices, row.gates);
    }
    Ok(())
}

fn main() -> manylane::Result<()> {
    match Cuda::new(0) {
        Ok(cuda) => route(&cuda),
        Err(_) => route(&Cpu::new()?),
    }
}
