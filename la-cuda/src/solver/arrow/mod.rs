//! Arrow systems, in four steps: reduce each chunk of rows, solve each border, substitute back into
//! each chunk, and fill the systems that failed with NaN.

mod plan;

use la_core::backend::Checked;
use la_core::solver::{ArrowStep, Method, rounding};
use la_core::{Result, Scalar};
use plan::{Class, FOLD, LARGEST_TUNED_D, Plan};

use super::{WARP, address};
use crate::Cuda;
use crate::runtime::{Grid, Source};

/// The threads of a block in `rows.cu`, where a warp takes a chunk.
const TUNED_THREADS: usize = 128;

/// The threads of a block in `any.cu`, and for folding and retiring.
const THREADS: usize = 256;

/// `Batch` of `arrow.cuh`: its pointers, in order.
type Batch = [u64; 18];

fn source<T: Scalar>(name: &'static str, text: &'static str) -> Source {
    super::source::<T>(name, text).header("arrow.cuh", include_str!("arrow.cuh"))
}

fn rows_source<T: Scalar>(class: Class) -> Source {
    match class {
        Class::Tuned { d, tiles } => source::<T>("arrow/rows.cu", include_str!("rows.cu"))
            .header("arrow_ptx.cuh", include_str!("arrow_ptx.cuh"))
            .define("WARPS", TUNED_THREADS / WARP)
            .define("D", d)
            .define("TILES", tiles),
        Class::Any => source::<T>("arrow/any.cu", include_str!("any.cu")).define("THREADS", THREADS),
    }
}

fn border_source<T: Scalar>() -> Source {
    source::<T>("arrow/border.cu", include_str!("border.cu"))
        .header("review.cuh", include_str!("review.cuh"))
        .define("FOLD", FOLD)
        .define("LARGEST_TUNED_D", LARGEST_TUNED_D)
        .define("MOST_SUMMED_TERMS", rounding::MOST_SUMMED_TERMS)
        .define("CHOLESKY_SCREEN_LIMIT", rounding::screen_limit::<T>(Method::Cholesky))
}

pub(super) fn step<T: Scalar>(cuda: &Cuda, call: Checked<ArrowStep<'_, T, Cuda>>) -> Result<()> {
    let ArrowStep { places, inputs, outputs, active, prepared, .. } = call.into_inner();
    let plan = match prepared.take().and_then(|plan| plan.downcast::<Plan<T>>().ok()) {
        Some(plan) => plan,
        None => Box::new(Plan::new(cuda, places)?),
    };
    let batch: Batch = [
        address(&plan.systems),
        address(&inputs.blocks),
        address(&inputs.couplings),
        address(&inputs.row_gradients),
        address(&inputs.borders),
        address(&inputs.border_gradients),
        address(&inputs.row_ridges),
        address(&inputs.border_ridges),
        active.map_or(0, address),
        address(&outputs.row_steps),
        address(&outputs.border_steps),
        address(&outputs.border_factors),
        address(&outputs.log_dets),
        address(&outputs.status_codes),
        address(&outputs.failed_rows),
        address(&plan.sums),
        address(&plan.eliminated),
        address(&plan.chunk_failures),
    ];
    let launch = |source: &Source, entry, grid, table: u64, number: usize| {
        // SAFETY: every arrow kernel takes the batch, a table and a number. The plan was made from
        // `places`, by which la-core has checked the length of every array.
        unsafe { cuda.kernel(source, entry)?.launch(grid, &[&batch, &table, &(number as u64)]) }
    };
    let pass = |entry| {
        plan.classes.iter().try_for_each(|(class, chunks)| {
            let grid = match class {
                Class::Tuned { .. } => Grid::covering(chunks.len() * WARP, TUNED_THREADS),
                Class::Any => Grid::new(chunks.len(), THREADS),
            };
            launch(&rows_source::<T>(*class), entry, grid, plan.chunks.storage().address(chunks.start), chunks.len())
        })
    };

    pass("arrow_reduce")?;
    let border = border_source::<T>();
    launch(&border, "arrow_fold", Grid::new(plan.folds.len(), THREADS), address(&plan.folds), plan.folds.len())?;
    for borders in &plan.borders {
        let grid = Grid::new(borders.systems.len(), borders.threads).shared(borders.shared_bytes);
        launch(&border, "arrow_border", grid, address(&borders.systems), borders.shared_bytes)?;
    }
    pass("arrow_substitute")?;
    let chunks = plan.chunks.len();
    launch(&border, "arrow_retire", Grid::covering(chunks * WARP, THREADS), address(&plan.chunks), chunks)?;
    *prepared = Some(plan);
    Ok(())
}

#[cfg(test)]
pub(super) fn variants<T: Scalar>() -> Vec<Source> {
    let classes = [Class::Tuned { d: 1, tiles: 1 }, Class::Tuned { d: 4, tiles: 4 }, Class::Any];
    classes.into_iter().map(rows_source::<T>).chain([border_source::<T>()]).collect()
}
