//! Checks what the screen's proof assumes about tensor cores, on the instructions that it uses.

use la_core::Buffer;
use la_core::dictionary::{DictionaryShape, Gate};

use super::address;
use super::plan::Plan;
use super::route::Stages;
use super::screen::{STAGE_COLUMNS, Screen, TILE_ATOMS, products_at_once};
use super::sources::Product;
use crate::Cuda;

const WIDTH: usize = 4096;

/// Lines of values that `f16` holds exactly, made so that their products lose the most to truncation:
/// one large term, then thousands that lie just under a power of two far below it.
fn lines(count: usize) -> Vec<f32> {
    let value = |line: usize, column: usize| {
        let just_under = |power: usize| (2047.0 / 2048.0) * 0.5_f32.powi(power as i32);
        let scattered = ((line * 2_654_435_761 + column * column * 40_503) % 4093) as f32 / 2048.0 - 1.0;
        match line % 4 {
            0 if column == 0 => 1.0,
            1 if column == 16 * (line % 200) + 5 => 1.0,
            0 | 1 => just_under(9 + line / 4 % 6),
            2 => scattered,
            _ => scattered.abs(),
        }
    };
    (0..count * WIDTH).map(|at| value(at / WIDTH, at % WIDTH)).collect()
}

/// The largest error of a screened score, in units of `2⁻²³ · Σ n·|x·d|`, where `n` counts the columns from
/// the start of a term's stage to the end of the row.
fn worst_loss(cuda: &Cuda, product: Option<Product>) -> la_core::Result<f64> {
    let (row_values, atom_values) = (lines(48), lines(TILE_ATOMS));
    let (rows, atoms) = (Buffer::from_slice(cuda, &row_values)?, Buffer::from_slice(cuda, &atom_values)?);
    let shape = DictionaryShape::of(atoms.len(), WIDTH, 1)?;
    let mut screen = match product {
        Some(product) => Screen::new(cuda, shape, Gate::Signed, product)?,
        None => Screen::best(cuda, shape, Gate::Signed)?,
    };
    // SAFETY: the screen was made for these atoms.
    unsafe { screen.fill(&atoms, None, &mut Buffer::zeros(cuda, 1)?)? };
    let Plan { mut routing, workspace, .. } = Plan::new(cuda, screen.describe(&atoms, None), shape, 48, 1)?;
    routing.set_rows(48);
    routing.rows = address(&rows);
    // SAFETY: the plan is for these rows, and these steps write no outputs.
    let stages = unsafe { Stages::new(cuda, &screen.sources, routing) };
    // Without thresholds, every score survives.
    stages.prepare_rows()?;
    stages.sift(0..routing.dictionary.tiles)?;
    assert_eq!(routing.survivor_limit as usize, TILE_ATOMS);
    let mut survivors = vec![[0_u32; 2]; 48 * TILE_ATOMS];
    workspace.read((routing.survivors - address(&workspace)) as usize, bytemuck::cast_slice_mut(&mut survivors))?;

    let stride = la_core::dictionary::shuffle_stride(TILE_ATOMS);
    let mut worst = 0.0_f64;
    for (row, survivors) in row_values.chunks(WIDTH).zip(survivors.chunks_mut(TILE_ATOMS)) {
        survivors.sort_unstable_by_key(|survivor| survivor[1]);
        for (position, &[score, term]) in survivors.iter().enumerate() {
            assert_eq!(term as usize, position);
            let atom = &atom_values[position * stride % TILE_ATOMS * WIDTH..];
            let terms = row.iter().zip(atom).map(|(&x, &d)| f64::from(x) * f64::from(d));
            let exposure = |column: usize| (WIDTH - column / STAGE_COLUMNS * STAGE_COLUMNS) as f64;
            let (sum, size) = terms
                .enumerate()
                .fold((0.0, 0.0), |(sum, size), (column, term)| (sum + term, size + exposure(column) * term.abs()));
            let error = (f64::from(f32::from_bits(score)) - sum).abs();
            assert!(error.is_finite());
            worst = worst.max(error / (f64::from(f32::EPSILON) * size));
        }
    }
    Ok(worst)
}

#[test]
#[ignore = "needs a GPU"]
fn tensor_cores_lose_no_more_than_the_bound_assumes() {
    let cuda = Cuda::new(0).unwrap();
    for product in [None, Some(Product::Warp)] {
        let loss = worst_loss(&cuda, product).unwrap();
        println!("{product:?}: the worst loss is {loss:.3} of a last place per term");
        let at_once = products_at_once(&cuda) as f64;
        assert!(loss <= (at_once + 2.0) / at_once, "{product:?} loses {loss} of a last place per term");
    }
}
