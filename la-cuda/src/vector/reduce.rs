//! Sums and norms. Partial results are reduced by further passes of the same kernel, never by atomics.

use la_core::backend::{Checked, Fold, Reduce, Terms};
use la_core::{Buffer, Result, Scalar};

use super::groups::Items;
use super::{THREADS, unit};
use crate::Cuda;
use crate::runtime::{Grid, Lanes, Source};

/// The most blocks that each leave a maximum: few enough for one block to finish quickly.
const MAX_MAXIMA: usize = 4096;

/// One launch. A `fold` of `None` takes the largest value.
#[derive(Clone, Copy)]
struct Pass<T> {
    fold: Option<Fold<T>>,
    operands: [Lanes; 3],
    items: Items,
}

fn fold_name<T>(fold: Option<Fold<T>>) -> Option<&'static str> {
    Some(match fold {
        None => "MAXIMUM",
        Some(Fold::Sum) => "SUM",
        Some(Fold::Dot) => "DOT",
        Some(Fold::Norm(1)) => "NORM_1",
        Some(Fold::Norm(2)) => "NORM_2",
        Some(Fold::Norm(_)) => "NORM_K",
        Some(Fold::MaxNorm) => "NORM_MAX",
        Some(Fold::ErrorNorm(_)) => "ERROR_NORM",
        Some(_) => return None,
    })
}

impl<T: Scalar> Pass<T> {
    fn first(terms: &Terms<'_, T, Cuda>) -> Option<Self> {
        let operands = [&terms.x, &terms.y, &terms.atol].map(Lanes::of);
        fold_name(Some(terms.fold))?;
        Some(Self { fold: Some(terms.fold), operands, items: Items::new(terms.x.layout().len, terms.lanes) })
    }

    fn source(&self, largest: bool) -> Source {
        let source = unit::<T>("vector/reduce.cu", include_str!("reduce.cu"));
        self.items
            .specialise(source)
            .define("FOLD", fold_name(self.fold).unwrap_or_default())
            .define("LARGEST", largest)
    }

    /// Stores each lane's result in `out`, or with `largest` only the largest.
    fn finish(&self, cuda: &Cuda, out: Lanes, largest: bool) -> Result<()> {
        let segments = self.items.segments();
        let maxima = (largest && segments == 1).then(|| self.items.blocks().min(MAX_MAXIMA));
        let (fold, len, count) = match maxima {
            Some(blocks) => (None, blocks, blocks),
            None => (self.fold.map(Fold::of_partials), segments, self.items.count),
        };
        if len == 1 {
            return self.launch(cuda, out, maxima);
        }
        let partials = Buffer::<T, _>::scratch(cuda, count)?;
        let address = partials.storage().address(0);
        self.launch(cuda, Lanes::new(address, 1), maxima)?;
        Self { fold, operands: [Lanes::new(address, len); 3], items: Items::new(len, count / len) }
            .finish(cuda, out, largest)
    }

    /// Stores one value an item, or one maximum for each of `maxima` blocks.
    fn launch(&self, cuda: &Cuda, out: Lanes, maxima: Option<usize>) -> Result<()> {
        let rtol = if let Some(Fold::ErrorNorm(rtol)) = self.fold { rtol } else { T::zero() };
        let k = if let Some(Fold::Norm(k)) = self.fold { k } else { 1 };
        let ([x, y, atol], grid) = (&self.operands, Grid::new(maxima.unwrap_or(self.items.blocks()), THREADS));
        let kernel = cuda.kernel(&self.source(maxima.is_some()), "reduce")?;
        // SAFETY: the arguments match the kernel's; the operands are checked ones or the last pass's
        // results, and `finish` gives `out` room for this pass's.
        unsafe { kernel.launch(grid, &[&out, x, y, atol, &self.items, &rtol, &k]) }
    }
}

pub(super) fn per_lane<T: Scalar>(cuda: &Cuda, call: Checked<Reduce<'_, T, Cuda>>) -> Result<()> {
    match Pass::first(&call.terms) {
        Some(pass) => pass.finish(cuda, Lanes::of_target(&call.out), false),
        None => call.portable(),
    }
}

pub(super) fn largest<T: Scalar>(cuda: &Cuda, call: Checked<Terms<'_, T, Cuda>>) -> Result<T> {
    match Pass::first(&call) {
        Some(pass) => cuda.read_back(|address| pass.finish(cuda, Lanes::new(address, 1), true)),
        None => call.portable(),
    }
}

#[cfg(test)]
pub(super) fn variants<T: Scalar>() -> Vec<Source> {
    let folds =
        [Fold::Sum, Fold::Dot, Fold::Norm(1), Fold::Norm(2), Fold::Norm(3), Fold::MaxNorm, Fold::ErrorNorm(T::one())];
    let shapes = [(3, true), (30, false), (300, true), (30_000, false)].into_iter().cycle();
    let pass = |fold, len| Pass { fold, operands: [Lanes::default(); 3], items: Items::new(len, 1) };
    folds
        .map(Some)
        .into_iter()
        .chain([None])
        .zip(shapes)
        .map(|(fold, (len, largest))| pass(fold, len).source(largest))
        .collect()
}
