//! Routing as plain loops that share no code with any backend, and inputs to compare it on.

use la_core::{Context, Status};
use la_sae::{Dictionary, DictionaryBuilder, Gate, NO_BLOCK, Routing};
use rand_distr::{Distribution, StandardNormal};

use crate::support::rng;

pub(super) type Checked<R> = Result<R, Box<dyn std::error::Error>>;

pub(super) fn normal(seed: u64, count: usize) -> Vec<f32> {
    StandardNormal.sample_iter(rng(seed)).take(count).collect()
}

pub(super) fn scale(values: &mut [f32], factor: f32) {
    values.iter_mut().for_each(|value| *value *= factor);
}

/// The bits of `values`, with every NaN alike.
pub(super) fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| if value.is_nan() { u32::MAX } else { value.to_bits() }).collect()
}

pub(super) fn product(a: &[f32], b: &[f32]) -> f32 {
    let mut sum = 0.0;
    for column in 0..a.len() {
        sum += a[column] * b[column];
    }
    sum
}

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) rows: usize,
    pub(super) width: usize,
    pub(super) blocks: usize,
    /// The atoms in a block.
    pub(super) block: usize,
}

/// How one row scores on one block.
#[derive(Clone)]
struct Scored {
    gate: f32,
    index: u32,
    codes: Vec<f32>,
}

#[derive(Clone, Debug)]
pub(super) struct Case {
    pub(super) width: usize,
    pub(super) block: usize,
    pub(super) gate: Gate,
    pub(super) atoms: Vec<f32>,
    pub(super) bias: Option<Vec<f32>>,
    pub(super) rows: Vec<f32>,
}

impl Case {
    pub(super) fn random(seed: u64, Sizes { rows, width, blocks, block }: Sizes) -> Self {
        let (atoms, rows) = (normal(seed, blocks * block * width), normal(!seed, rows * width));
        Self { width, block, gate: Gate::Norm, atoms, bias: None, rows }
    }

    pub(super) fn with_bias(self, size: f32) -> Self {
        let mut bias = normal(77, self.atoms.len() / self.width);
        scale(&mut bias, size);
        Self { bias: Some(bias), ..self }
    }

    pub(super) fn signed(self) -> Self {
        Self { gate: Gate::Signed, ..self }
    }

    pub(super) fn dictionary<C: Context>(&self, context: &C) -> la_core::Result<Dictionary<C>> {
        let builder = DictionaryBuilder::new(self.width).block(self.block).gate(self.gate);
        self.bias.as_ref().map_or(builder, |bias| builder.bias(bias)).build(context, &self.atoms)
    }

    /// Every block of one row, best first, or `None` if the row fails.
    fn ranked(&self, row: &[f32]) -> Option<Vec<Scored>> {
        let mut codes: Vec<f32> = self.atoms.chunks(self.width).map(|atom| product(row, atom)).collect();
        codes.iter_mut().zip(self.bias.iter().flatten()).for_each(|(code, bias)| *code += bias);
        let gate = |codes: &[f32]| match (self.gate, self.block) {
            (Gate::Signed, _) => codes[0],
            (_, 1) => codes[0].abs(),
            _ => product(codes, codes).sqrt(),
        };
        let mut blocks: Vec<_> = codes
            .chunks(self.block)
            .zip(0..)
            .map(|(codes, index)| Scored { gate: gate(codes), index, codes: codes.to_vec() })
            .collect();
        if !row.iter().all(|value| value.is_finite()) || !blocks.iter().all(|block| block.gate.is_finite()) {
            return None;
        }
        // The sort is stable, which leaves ties in ascending order.
        blocks.sort_by(|a, b| b.gate.partial_cmp(&a.gate).expect("gates are finite"));
        Some(blocks)
    }

    /// Routes on `context`, and compares every bit with the plain loops.
    pub(super) fn check<C: Context>(&self, context: &C, k: usize) -> Checked<Routing> {
        let routing = self.dictionary(context)?.route(&self.rows, k)?;
        let k = k.min(self.atoms.len() / self.width / self.block);
        assert_eq!((routing.k, routing.iter().len()), (k, self.rows.len() / self.width));
        for (at, (row, found)) in self.rows.chunks(self.width).zip(routing.iter()).enumerate() {
            let ranked = self.ranked(row);
            let status = if ranked.is_some() { Status::Success } else { Status::NotFinite };
            let failed = Scored { gate: f32::NAN, index: NO_BLOCK, codes: vec![f32::NAN; self.block] };
            let best = &ranked.unwrap_or_else(|| vec![failed; k])[..k];
            let (gates, indices): (Vec<_>, Vec<_>) = best.iter().map(|block| (block.gate, block.index)).unzip();
            let codes: Vec<_> = best.iter().flat_map(|block| block.codes.clone()).collect();
            let same = bits(found.gates) == bits(&gates) && bits(found.codes) == bits(&codes);
            if !same || found.indices != indices || found.status != status {
                return Err(format!("row {at} is {found:?}, not {indices:?} {gates:?} {codes:?} {status}").into());
            }
        }
        Ok(routing)
    }
}
