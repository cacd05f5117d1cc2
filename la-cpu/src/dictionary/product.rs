//! The screen's product: 16-bit integers summed exactly in 32 bits, at twice the rate of `f32`.
//!
//! A word holds two neighbouring columns. Both operands are stored word column by word column.

/// The rows that one call multiplies.
pub(super) const TILE_ROWS: usize = 12;
/// The atoms that one call multiplies.
pub(super) const PANEL_ATOMS: usize = 32;

/// One word of each row of a tile.
pub(super) type TileWords = [i32; TILE_ROWS];
/// The products of a tile and a panel.
pub(super) type Products = [[i32; PANEL_ATOMS]; TILE_ROWS];
/// Multiplies a tile by a panel. No sum may overflow.
pub(super) type Multiply = fn(&[TileWords], &[PanelWords], &mut Products);

/// One word of each atom of a panel.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct PanelWords(pub(super) [i32; PANEL_ATOMS]);

/// The kernels that this processor can run with vectors of at most `bits` bits, fastest first.
pub(super) fn kernels(bits: usize) -> Vec<Multiply> {
    let mut kernels: Vec<(usize, Multiply)> = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni") {
            // SAFETY: the processor has the features that the kernel enables.
            kernels.push((512, |tile, panel, products| unsafe { x86::vnni(tile, panel, products) }));
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has the feature that the kernel enables.
            kernels.push((256, |tile, panel, products| unsafe { x86::avx2(tile, panel, products) }));
        }
    }
    kernels.push((0, portable));
    kernels.into_iter().filter(|&(needs, _)| needs <= bits).map(|(_, kernel)| kernel).collect()
}

/// Shaped so that the compiler finds widening multiply-adds, with the sums in 16 registers.
fn portable(tile: &[TileWords], panel: &[PanelWords], products: &mut Products) {
    for first_row in (0..TILE_ROWS).step_by(4) {
        for first_atom in (0..PANEL_ATOMS).step_by(8) {
            let mut sums = [[0_i32; 16]; 4];
            for (rows, atoms) in tile.iter().zip(panel) {
                let atoms: &[i16] = bytemuck::cast_slice(&atoms.0[first_atom..first_atom + 8]);
                for (sums, &word) in sums.iter_mut().zip(&rows[first_row..first_row + 4]) {
                    let row: [i16; 16] = bytemuck::cast([word; 8]);
                    for half in 0..16 {
                        sums[half] += i32::from(row[half]) * i32::from(atoms[half]);
                    }
                }
            }
            for (products, sums) in products[first_row..].iter_mut().zip(&sums) {
                for (product, halves) in products[first_atom..].iter_mut().zip(sums.chunks_exact(2)) {
                    *product = halves[0] + halves[1];
                }
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;
    use std::arch::x86_64::*;

    use super::{PANEL_ATOMS, PanelWords, Products, TILE_ROWS, TileWords};

    #[target_feature(enable = "avx512f,avx512vnni")]
    pub(super) fn vnni(tile: &[TileWords], panel: &[PanelWords], products: &mut Products) {
        let mut sums = [[_mm512_setzero_si512(); 2]; TILE_ROWS];
        for (rows, atoms) in tile.iter().zip(panel) {
            let atoms: [__m512i; 2] = bytemuck::cast(atoms.0);
            for (sums, &word) in sums.iter_mut().zip(rows) {
                let row = _mm512_set1_epi32(word);
                for (sum, atoms) in sums.iter_mut().zip(atoms) {
                    // SAFETY: the instruction touches only these registers, and its feature is enabled.
                    // The intrinsic will not do: the compiler splits it in two to shorten its latency.
                    unsafe {
                        asm!("vpdpwssd {}, {}, {}", inout(zmm_reg) *sum, in(zmm_reg) row, in(zmm_reg) atoms,
                            options(pure, nomem, nostack, preserves_flags));
                    }
                }
            }
        }
        *products = bytemuck::cast(sums);
    }

    #[target_feature(enable = "avx2")]
    pub(super) fn avx2(tile: &[TileWords], panel: &[PanelWords], products: &mut Products) {
        for first_atom in (0..PANEL_ATOMS).step_by(16) {
            for first_row in (0..TILE_ROWS).step_by(4) {
                let mut sums = [[_mm256_setzero_si256(); 2]; 4];
                for (rows, atoms) in tile.iter().zip(panel) {
                    let atoms = bytemuck::cast_ref::<_, [[__m256i; 2]; 2]>(atoms)[first_atom / 16];
                    for (sums, &word) in sums.iter_mut().zip(&rows[first_row..first_row + 4]) {
                        let row = _mm256_set1_epi32(word);
                        for (sum, atoms) in sums.iter_mut().zip(atoms) {
                            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(row, atoms));
                        }
                    }
                }
                for (products, sums) in products[first_row..].iter_mut().zip(sums) {
                    products[first_atom..first_atom + 16].copy_from_slice(&bytemuck::cast::<_, [i32; 16]>(sums));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_gives_the_exact_products() {
        let value = |line: usize, column: usize| ((line * 7919 + column * column * 104_729) % 8001) as i16 - 4000;
        let word = |line, pair: usize| bytemuck::cast([value(line, 2 * pair), value(line, 2 * pair + 1)]);
        let tile: Vec<TileWords> = (0..9).map(|pair| std::array::from_fn(|row| word(row, pair))).collect();
        let panel: Vec<_> = (0..9).map(|pair| PanelWords(std::array::from_fn(|atom| word(50 + atom, pair)))).collect();
        let dot = |row, atom| (0..18).map(|c| i32::from(value(row, c)) * i32::from(value(50 + atom, c))).sum();
        let expected: Products = std::array::from_fn(|row| std::array::from_fn(|atom| dot(row, atom)));
        for multiply in kernels(512) {
            let mut products = [[-1; PANEL_ATOMS]; TILE_ROWS];
            multiply(&tile, &panel, &mut products);
            assert_eq!(products, expected);
        }
    }
}
