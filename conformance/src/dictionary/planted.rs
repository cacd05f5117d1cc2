//! Rows made from a known dictionary, and how well a model recovers it.

use std::f32::consts::TAU;

use la_sae::Model;
use rand::Rng;

use super::naive::{normal, product, scale};
use crate::support::rng;

pub(super) const NOISE: f32 = 0.02;

/// How the codes of a planted block are drawn.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Codes {
    Positive,
    Gaussian,
    /// Even planes hold circles, and odd ones Gaussian codes.
    Mixed,
}

#[derive(Clone, Copy)]
pub(super) struct PlantedShape {
    pub(super) rows: usize,
    pub(super) width: usize,
    pub(super) blocks: usize,
    /// The atoms in a block.
    pub(super) block: usize,
    /// The blocks that a row uses.
    pub(super) k: usize,
}

pub(super) struct Planted {
    pub(super) width: usize,
    pub(super) block: usize,
    pub(super) frames: Vec<Vec<f32>>,
    pub(super) rows: Vec<f32>,
    /// For each row, its blocks and their angles.
    pub(super) truth: Vec<Vec<(usize, f32)>>,
}

impl Planted {
    pub(super) fn new(seed: u64, codes: Codes, shape: PlantedShape) -> Self {
        let PlantedShape { rows: count, width, blocks, block, k } = shape;
        let mut frames: Vec<Vec<f32>> =
            normal(seed, blocks * block * width).chunks(block * width).map(Vec::from).collect();
        for frame in &mut frames {
            for at in (0..block * width).step_by(width) {
                let (earlier, atom) = frame[..at + width].split_at_mut(at);
                for other in earlier.chunks(width) {
                    let along = product(atom, other);
                    atom.iter_mut().zip(other).for_each(|(value, other)| *value -= along * other);
                }
                scale(atom, 1.0 / product(atom, atom).sqrt());
            }
        }
        let (mut rows, mut rng, mut gaussian) =
            (normal(seed + 100, count * width), rng(seed), normal(seed + 200, count * k * block).into_iter());
        scale(&mut rows, NOISE);
        let mut plant = |row: &mut [f32]| {
            let chosen: Vec<_> = rand::seq::index::sample(&mut rng, blocks, k)
                .into_iter()
                .map(|frame| (frame, rng.random_range(0.0..TAU)))
                .collect();
            for &(frame, angle) in &chosen {
                for (axis, (atom, draw)) in frames[frame].chunks(width).zip(&mut gaussian).enumerate() {
                    let code = match codes {
                        Codes::Positive => 0.5 + angle / TAU,
                        Codes::Mixed if frame % 2 == 0 => [angle.cos(), angle.sin()][axis],
                        _ => draw / (block as f32).sqrt(),
                    };
                    row.iter_mut().zip(atom).for_each(|(value, atom)| *value += code * atom);
                }
            }
            chosen
        };
        let truth = rows.chunks_mut(width).map(&mut plant).collect();
        Self { width, block, frames, rows, truth }
    }

    /// For each planted frame, the learned one whose every principal cosine with it is over 0.95.
    pub(super) fn partners(&self, model: &Model) -> Vec<Option<usize>> {
        let overlap = |a: &[f32], b: &[f32]| {
            a.chunks(self.width).flat_map(|a| b.chunks(self.width).map(|b| product(a, b).powi(2))).sum::<f32>()
        };
        let learned = || model.decoder().chunks(self.block * self.width);
        self.frames
            .iter()
            .map(|frame| learned().position(|other| overlap(frame, other) > self.block as f32 - 0.09))
            .collect()
    }

    /// The squared error of `decoded` over what the noise leaves when a row has `free` codes.
    pub(super) fn error_over_floor(&self, decoded: &[f32], free: f64) -> f64 {
        let error: f64 = self.rows.iter().zip(decoded).map(|(x, y)| f64::from(x - y).powi(2)).sum();
        error / (f64::from(NOISE).powi(2) * self.truth.len() as f64 * (self.width as f64 - free))
    }
}
