//! The screening copy of a dictionary, and the pass that narrows each row to a few candidates.

use std::sync::{Mutex, PoisonError};

use la_core::Result;
use la_core::backend::host_zeros;
use la_core::dictionary::{DictionaryShape, Gate, RowTerms, ScreenBound, shuffle_stride};

use super::product::{Multiply, PANEL_ATOMS, PanelWords, Products, TILE_ROWS, TileWords};
use super::quantise::Quantiser;
use super::shortlist::Shortlist;
use super::vectorised;
use crate::Cpu;

type Lanes = [f32; PANEL_ATOMS];

/// The terms of a strip: 32 blocks, one to a lane, with a panel for each atom of a block.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct StripTerms {
    unit: Lanes,
    gain: Lanes,
    error: Lanes,
}

/// What a strip, or a whole dictionary, holds at worst.
#[derive(Clone, Copy, Default)]
struct Extremes {
    size: f32,
    bias: f32,
    /// The complement of the first block that is not finite, or 0.
    fault: u32,
}

impl Extremes {
    fn with(self, other: Self) -> Self {
        Self { size: self.size.max(other.size), bias: self.bias.max(other.bias), fault: self.fault.max(other.fault) }
    }
}

/// A dictionary as 16-bit integers, with its blocks shuffled.
pub(super) struct Screen {
    pub(super) shape: DictionaryShape,
    bound: ScreenBound,
    shuffle: usize,
    panels: Vec<PanelWords>,
    terms: Vec<StripTerms>,
    /// One entry per panel. NaN marks padding, which then passes no comparison.
    biases: Vec<Lanes>,
    extremes: Extremes,
}

/// A row during the pass.
struct Row {
    unit: f32,
    terms: RowTerms,
    shortlist: Shortlist,
}

impl Screen {
    /// Room for a dictionary of this shape, to be filled.
    pub(super) fn allocate(shape: DictionaryShape) -> Result<Self> {
        let strips = shape.blocks.div_ceil(PANEL_ATOMS);
        Ok(Self {
            shape,
            bound: ScreenBound::exact_sums(shape),
            shuffle: shuffle_stride(shape.blocks),
            panels: host_zeros(strips * shape.block * shape.width.div_ceil(2))?,
            terms: host_zeros(strips)?,
            biases: host_zeros(strips * shape.block)?,
            extremes: Extremes::default(),
        })
    }

    /// Rounds `atoms` into this copy. Returns the complement of the first faulty block, or 0.
    pub(super) fn fill(&mut self, cpu: &Cpu, atoms: &[f32], bias: Option<&[f32]>) -> u32 {
        let Self { shape, bound, shuffle, .. } = *self;
        let words = shape.width.div_ceil(2);
        let parts = self.panels.chunks_mut(shape.block * words).zip(&mut self.terms);
        let strips = parts.zip(self.biases.chunks_mut(shape.block)).enumerate();
        let overall = Mutex::new(Extremes::default());
        cpu.drain(atoms.len(), strips, &|strips| {
            let (mut quantiser, mut extremes) = (Quantiser::new(shape.width, shape.block), Extremes::default());
            for (strip, ((panels, terms), biases)) in strips {
                biases.fill([f32::NAN; PANEL_ATOMS]);
                for (lane, position) in (strip * PANEL_ATOMS..shape.blocks).take(PANEL_ATOMS).enumerate() {
                    let block = block_at(position, shuffle, shape.blocks);
                    let first = block as usize * shape.block;
                    let bias = bias.map_or(&[0.0; 8][..], |bias| &bias[first..first + shape.block]);
                    let lines = &atoms[first * shape.width..][..shape.block * shape.width];
                    let rounded = vectorised!(cpu, quantiser.round(lines));
                    let Some(rounded) = rounded.filter(|_| bias.iter().all(|value| value.is_finite())) else {
                        extremes = extremes.with(Extremes { size: f32::INFINITY, bias: 0.0, fault: !block });
                        continue;
                    };
                    for (atom, panel) in panels.chunks_exact_mut(words).enumerate() {
                        panel.iter_mut().zip(quantiser.words(atom)).for_each(|(words, word)| words.0[lane] = word);
                        biases[atom][lane] = bias[atom];
                    }
                    let own = bound.block(rounded.unit, rounded.kept, rounded.lost);
                    (terms.unit[lane], terms.gain[lane], terms.error[lane]) = (rounded.unit, own.gain, own.error);
                    let bias = bias.iter().map(|value| value.abs()).sum();
                    extremes = extremes.with(Extremes { size: own.size, bias, fault: 0 });
                }
            }
            let mut overall = overall.lock().unwrap_or_else(PoisonError::into_inner);
            *overall = overall.with(extremes);
        });
        self.extremes = overall.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.extremes.fault
    }

    pub(super) fn is_finite(&self) -> bool {
        self.extremes.fault == 0
    }

    /// For each of `rows`, blocks among which its best `k` are sure to be, or `None` if the row
    /// is zero or needs an exact scan.
    #[inline(always)]
    pub(super) fn candidates(&self, multiply: Multiply, gate: Gate, rows: &[f32], k: usize) -> Vec<Option<Vec<u32>>> {
        let (block, words) = (self.shape.block, self.shape.width.div_ceil(2));
        let (tiles, mut states) = self.round_rows(rows, k);
        let mut products: Vec<Products> = vec![[[0; PANEL_ATOMS]; TILE_ROWS]; block];
        let strips = self.panels.chunks_exact(block * words).zip(&self.terms).zip(self.biases.chunks_exact(block));
        for (strip, ((panels, terms), biases)) in strips.enumerate() {
            for (tile, states) in tiles.chunks_exact(words).zip(states.chunks_mut(TILE_ROWS)) {
                for (panel, products) in panels.chunks_exact(words).zip(&mut products) {
                    multiply(tile, panel, products);
                }
                for (line, state) in states.iter_mut().enumerate() {
                    let Some(row) = state else { continue };
                    let gates = screened_gates(gate, row.unit, &terms.unit, (&products, line), biases);
                    if !self.offer(row, strip, terms, &gates) {
                        *state = None;
                    }
                }
            }
        }
        let blocks = |row: Row| row.shortlist.finish().map(|at| block_at(at as usize, self.shuffle, self.shape.blocks));
        states.into_iter().map(|state| state.map(|row| blocks(row).collect())).collect()
    }

    #[inline(always)]
    fn round_rows(&self, rows: &[f32], k: usize) -> (Vec<TileWords>, Vec<Option<Row>>) {
        let (width, words) = (self.shape.width, self.shape.width.div_ceil(2));
        let mut quantiser = Quantiser::new(width, 1);
        let mut tiles = vec![[0; TILE_ROWS]; (rows.len() / width).div_ceil(TILE_ROWS) * words];
        let mut states = Vec::new();
        for (at, row) in rows.chunks_exact(width).enumerate() {
            states.push(quantiser.round(row).filter(|_| !is_zero(row)).and_then(|rounded| {
                let tile = &mut tiles[at / TILE_ROWS * words..][..words];
                tile.iter_mut().zip(quantiser.words(0)).for_each(|(words, word)| words[at % TILE_ROWS] = word);
                let terms = self.bound.row(rounded.unit, rounded.kept, rounded.lost);
                let admitted = self.bound.admits(terms, self.extremes.size, self.extremes.bias);
                admitted.then(|| Row { unit: rounded.unit, terms, shortlist: Shortlist::new(k) })
            }));
        }
        (tiles, states)
    }

    /// Adds the blocks of a strip that may matter to the row's shortlist. False if that overflows.
    #[inline(always)]
    fn offer(&self, row: &mut Row, strip: usize, terms: &StripTerms, gates: &Lanes) -> bool {
        let mut radii = [0.0; PANEL_ATOMS];
        let (threshold, mut reaching) = (row.shortlist.threshold(), 0_u32);
        for lane in 0..PANEL_ATOMS {
            radii[lane] = row.terms.spread(terms.gain[lane], terms.error[lane]) + self.bound.rounding(gates[lane]);
            reaching |= u32::from(gates[lane] + radii[lane] >= threshold) << lane;
        }
        while reaching != 0 {
            let lane = reaching.trailing_zeros() as usize;
            row.shortlist.push(
                gates[lane] - radii[lane],
                gates[lane] + radii[lane],
                (strip * PANEL_ATOMS + lane) as u32,
            );
            reaching &= reaching - 1;
        }
        row.shortlist.settle()
    }
}

/// All blocks may tie on such a row, so screening cannot narrow them down.
pub(super) fn is_zero(row: &[f32]) -> bool {
    row.iter().all(|&value| value == 0.0)
}

fn block_at(position: usize, shuffle: usize, blocks: usize) -> u32 {
    (position as u64 * shuffle as u64 % blocks as u64) as u32
}

#[inline(always)]
fn screened_gates(
    gate: Gate,
    unit: f32,
    units: &Lanes,
    (products, line): (&[Products], usize),
    biases: &[Lanes],
) -> Lanes {
    let mut gates = [0.0; PANEL_ATOMS];
    if let ([products], [bias]) = (products, biases) {
        let kept_bits = if gate == Gate::Signed { u32::MAX } else { u32::MAX >> 1 };
        for lane in 0..PANEL_ATOMS {
            let code = products[line][lane] as f32 * (unit * units[lane]) + bias[lane];
            gates[lane] = f32::from_bits(code.to_bits() & kept_bits);
        }
        return gates;
    }
    for (products, bias) in products.iter().zip(biases) {
        for lane in 0..PANEL_ATOMS {
            let code = products[line][lane] as f32 * (unit * units[lane]) + bias[lane];
            gates[lane] += code * code;
        }
    }
    for gate in &mut gates {
        *gate = gate.sqrt();
    }
    gates
}
