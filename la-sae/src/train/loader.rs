//! Shuffled batches from rows on disk, in bounded memory.
//!
//! An epoch visits short runs of rows in a pseudo-random order that needs no table. Threads read
//! windows of runs ahead of the training step, and shuffle the rows within each. A batch depends only
//! on the seed and its number.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::Scope;

use la_core::backend::host_zeros;
use rand::Rng;
use rand::seq::SliceRandom;

use super::{Purpose, random};
use crate::source::read_finite;
use crate::{Result, RowSource};

/// The values in one read, and in one window.
const RUN_VALUES: usize = 1 << 13;
const WINDOW_VALUES: usize = 1 << 22;

/// A bijection on `0..len`: a Feistel network, repeated until its output is in range.
struct Permutation {
    len: u64,
    half_bits: u32,
    keys: [u64; 6],
}

impl Permutation {
    fn new(len: usize, rng: &mut impl Rng) -> Self {
        Self { len: len as u64, half_bits: len.next_power_of_two().ilog2().div_ceil(2).max(1), keys: rng.random() }
    }

    fn at(&self, index: usize) -> usize {
        let (mask, mut value) = ((1 << self.half_bits) - 1, index as u64);
        loop {
            for key in self.keys {
                let mixed = ((value & mask) ^ key).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> (64 - self.half_bits);
                value = (value & mask) << self.half_bits | (value >> self.half_bits ^ mixed);
            }
            if value < self.len {
                return value as usize;
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Loader<'a> {
    source: &'a dyn RowSource,
    seed: u64,
    batch: usize,
    /// The rows in a run, and the batches in a window.
    run: usize,
    window: usize,
}

impl<'a> Loader<'a> {
    pub(super) fn new(source: &'a dyn RowSource, batch: usize, seed: u64) -> Self {
        let (run, batch) = ((RUN_VALUES / source.width()).clamp(1, 32), batch.min(source.count()));
        Self { source, seed, batch, run, window: (WINDOW_VALUES / source.width() / batch).max(1) }
    }

    /// The batches in an epoch. The last may be short.
    pub(super) fn batches(&self) -> u64 {
        self.source.count().div_ceil(self.batch) as u64
    }

    /// Fills `out` with the rows from place `first` on in the order of runs of `epoch`.
    pub(super) fn read(&self, epoch: u64, first: usize, mut out: &mut [f32]) -> Result<()> {
        let (width, whole_runs) = (self.source.width(), self.source.count() / self.run);
        let runs = Permutation::new(whole_runs, &mut random(self.seed, Purpose::Runs { epoch }));
        let mut place = first;
        while !out.is_empty() {
            let (run, within) = (place / self.run, place % self.run);
            let (piece, rest) = out.split_at_mut(((self.run - within) * width).min(out.len()));
            read_finite(self.source, if run < whole_runs { runs.at(run) * self.run + within } else { place }, piece)?;
            (place, out) = (place + piece.len() / width, rest);
        }
        Ok(())
    }

    fn windows(&self) -> u64 {
        self.batches().div_ceil(self.window as u64)
    }

    /// The batches of a window, which is counted across epochs.
    fn window(&self, number: u64) -> Result<Vec<Vec<f32>>> {
        let (epoch, index, width) = (number / self.windows(), number % self.windows(), self.source.width());
        let first = index as usize * self.window * self.batch;
        let count = (self.window * self.batch).min(self.source.count() - first);
        let mut rows = host_zeros(count * width)?;
        self.read(epoch, first, &mut rows)?;
        if count <= self.batch {
            return Ok(vec![rows]);
        }
        let mut order: Vec<&[f32]> = rows.chunks_exact(width).collect();
        order.shuffle(&mut random(self.seed, Purpose::Window { epoch, index }));
        Ok(order.chunks(self.batch).map(<[_]>::concat).collect())
    }

    /// Every batch from number `first` on, read ahead by `threads` threads until the iterator is dropped.
    pub(super) fn stream<'scope>(
        self,
        scope: &'scope Scope<'scope, 'a>,
        first: u64,
        threads: usize,
    ) -> impl Iterator<Item = Result<Vec<f32>>> {
        let (epoch, within) = (first / self.batches(), first % self.batches());
        let first_window = epoch * self.windows() + within / self.window as u64;
        let spawn = |thread: usize| {
            let (sender, receiver) = sync_channel(0);
            let mut numbers = (first_window + thread as u64..).step_by(threads);
            scope.spawn(move || numbers.try_for_each(|number| sender.send(self.window(number)).ok()));
            receiver
        };
        let receivers: Vec<Receiver<_>> = (0..threads).map(spawn).collect();
        let mut skipped = (within % self.window as u64) as usize;
        (0..).map_while(move |turn: usize| receivers[turn % threads].recv().ok()).flat_map(move |window| match window {
            Ok(batches) => batches.into_iter().skip(std::mem::take(&mut skipped)).map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RowSlice;

    #[test]
    fn an_epoch_holds_every_row_once_wherever_it_starts() {
        for (count, batch, window) in [(1, 5, 1), (31, 4, 3), (1000, 64, 2), (1024, 100, 50)] {
            let values: Vec<f32> = (0..count).map(|row| row as f32).collect();
            let source = RowSlice::new(&values, 1).unwrap();
            let loader = Loader { window, ..Loader::new(&source, batch, 7) };
            let each = loader.batches() as usize;
            let read = |first: usize, threads| -> Vec<_> {
                std::thread::scope(|scope| {
                    loader.stream(scope, first as u64, threads).take(2 * each - first).map(Result::unwrap).collect()
                })
            };
            let batches = read(0, 1);
            let epochs = [batches[..each].concat(), batches[each..].concat()];
            assert!(count == 1 || epochs[0] != epochs[1]);
            for mut epoch in epochs {
                epoch.sort_by(f32::total_cmp);
                assert_eq!(epoch, values);
            }
            assert!([each / 2, each, 2 * each - 1].into_iter().all(|first| read(first, 3) == batches[first..]));
        }
    }
}
