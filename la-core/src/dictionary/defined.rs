//! The arithmetic that defines a routing. Every backend returns its bits.

use super::{DictionaryShape, Gate, NO_BLOCK};

/// The sum of `row[c] · atom[c]` from zero in ascending `c`, each product and sum rounded alone.
#[inline]
pub fn product(row: &[f32], atom: &[f32]) -> f32 {
    row.iter().zip(atom).fold(0.0, |sum, (x, d)| sum + x * d)
}

/// The gate of a block with these codes, bias included.
#[inline]
pub fn gate(gate: Gate, codes: &[f32]) -> f32 {
    match (gate, codes) {
        (Gate::Signed, [code]) => *code,
        (_, [code]) => code.abs(),
        _ => product(codes, codes).sqrt(),
    }
}

/// The order of `(gate, block)` pairs, best first: the larger gate, then the lower block.
#[inline]
pub fn rank(a: (f32, u32), b: (f32, u32)) -> std::cmp::Ordering {
    b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))
}

/// Marks one row's outputs as failed.
pub fn fail(indices: &mut [u32], gates: &mut [f32], codes: &mut [f32]) {
    indices.fill(NO_BLOCK);
    gates.fill(f32::NAN);
    codes.fill(f32::NAN);
}

/// Sets `row` to the sum of `codes` times the atoms of the blocks `indices`, from zero and in
/// order, then adds `offset`. An index past the last block makes the row NaN.
#[inline(always)]
pub fn decode(
    (shape, atoms): (DictionaryShape, &[f32]),
    (indices, codes): (&[u32], &[f32]),
    offset: Option<&[f32]>,
    row: &mut [f32],
) {
    if indices.iter().any(|&index| index as usize >= shape.blocks) {
        return row.fill(f32::NAN);
    }
    row.fill(0.0);
    for (&index, codes) in indices.iter().zip(codes.chunks_exact(shape.block)) {
        let block = &atoms[index as usize * shape.block * shape.width..];
        for (code, atom) in codes.iter().zip(block.chunks_exact(shape.width)) {
            for (sum, value) in row.iter_mut().zip(atom) {
                *sum += code * value;
            }
        }
    }
    for (sum, value) in row.iter_mut().zip(offset.unwrap_or_default()) {
        *sum += value;
    }
}

/// Sets `codes` to the [`product`] of `row` with each atom of `blocks`: NaN past the last block.
pub fn project((shape, atoms): (DictionaryShape, &[f32]), row: &[f32], blocks: &[u32], codes: &mut [f32]) {
    let chosen = blocks.iter().flat_map(|&block| (block as usize * shape.block..).take(shape.block));
    for (code, atom) in codes.iter_mut().zip(chosen) {
        *code = if atom < shape.atoms() { product(row, &atoms[atom * shape.width..]) } else { f32::NAN };
    }
}
