//! Arrow systems, beside two nalgebra loops over systems: one that takes `d` and `k` at run time, as
//! manylane does, and one compiled for the case's own.

use manylane::arrow::{ArrowBatch, ArrowPlace, ArrowShape};
use manylane::{Buffer, Context, Cpu};
use nalgebra::{DMatrix, DMatrixView, DVector, SMatrix, SVector};
use rayon::prelude::*;
use serde_json::json;

use super::{REPEATS, check_agreement, time_peer};
use crate::harness::{Backend, Bench, Outcome, draws};

pub(super) fn run(bench: &Bench) -> Outcome {
    // The lengths fall as 1/rank, and add up to those of the first case.
    let harmonic: f64 = (1..=16_384).map(|rank| f64::from(rank).recip()).sum();
    let zipf =
        (0..16_384).map(|index| (16_384.0 * 256.0 / harmonic / f64::from(index * 6151 % 16_384 + 1)).round() as usize);
    case::<2, 8>(bench, "systems16384/rows256", vec![256; 16_384])?;
    case::<2, 32>(bench, "systems2048/rows1024", vec![1024; 2048])?;
    case::<3, 9>(bench, "systems512/rows4096", vec![4096; 512])?;
    case::<2, 8>(bench, "systems16384/zipf256", zipf.collect())?;
    case::<2, 8>(bench, "systems1/rows4194304", vec![16_384 * 256])
}

fn case<const D: usize, const K: usize>(bench: &Bench, name: &str, lengths: Vec<usize>) -> Outcome {
    let case = format!("arrow/{name}/d{D}/k{K}");
    if !bench.wants(&case) {
        return Ok(());
    }
    let shapes: Vec<_> = lengths.into_iter().map(|rows| ArrowShape { rows, d: D, k: K }).collect();
    match &bench.backend {
        Backend::Cuda(cuda) => time(bench, cuda, &case, &shapes).map(drop),
        Backend::Cpu(cpu) => time_nalgebra::<D, K>(bench, cpu, &case, &time(bench, cpu, &case, &shapes)?),
    }
}

/// Times systems drawn as the peer script draws them.
fn time<C: Context>(bench: &Bench, context: &C, case: &str, shapes: &[ArrowShape]) -> Outcome<ArrowBatch<f64, C>> {
    let (ArrowShape { d, k, .. }, rows) = (shapes[0], shapes.iter().map(|shape| shape.rows).sum::<usize>());
    let mut blocks = draws(1, rows * d * d);
    blocks.chunks_exact_mut(d * d).for_each(|block| super::dense::make_definite(block, d));
    let diagonal = |rows: usize| (0..k * k).map(move |at| if at % (k + 1) == 0 { 4.0 * rows as f64 } else { 0.0 });
    let mut batch = ArrowBatch::zeros(context, shapes)?;
    let inputs = batch.inputs_mut();
    inputs.blocks = Buffer::from_vec(context, blocks)?;
    inputs.couplings = Buffer::from_vec(context, draws(2, rows * d * k))?;
    inputs.row_gradients = Buffer::from_vec(context, draws(3, rows * d))?;
    inputs.borders = Buffer::from_vec(context, shapes.iter().flat_map(|shape| diagonal(shape.rows)).collect())?;
    inputs.border_gradients = Buffer::from_vec(context, draws(4, shapes.len() * k))?;

    let ms = bench.median_ms(REPEATS, || batch.solve())?;
    if let Some(status) = batch.statuses()?.iter().find(|status| !status.is_success()) {
        return Err(format!("{case}: a system ended with: {status}").into());
    }
    let bytes = 8 * (rows * d * (d + k + 2) + shapes.len() * k * (k + 2));
    bench.report(case, "manylane", ms, json!({"bytes": bytes, "f64_operations": rows * d * k * (d + k)}));
    Ok(batch)
}

fn time_nalgebra<const D: usize, const K: usize>(
    bench: &Bench,
    cpu: &Cpu,
    case: &str,
    batch: &ArrowBatch<f64, Cpu>,
) -> Outcome {
    let ours = batch.outputs().row_steps.storage();
    let mut steps: Vec<Vec<f64>> = batch.places().iter().map(|place| vec![0.0; place.row_vectors.len()]).collect();
    for peer in ["nalgebra", "nalgebra-fixed-size"] {
        steps.iter_mut().for_each(|steps| steps.fill(0.0));
        let ms = time_peer(bench, cpu.threads(), || {
            steps.par_iter_mut().zip(batch.places()).for_each_init(Vec::new, |kept, (steps, place)| {
                if peer == "nalgebra" {
                    std::hint::black_box(dynamic_step(batch, place, steps));
                } else {
                    std::hint::black_box(fixed_size_step::<D, K>(batch, place, kept, steps));
                }
            });
        })?;
        check_agreement(case, ours, &steps.concat())?;
        bench.report(case, peer, ms, json!({}));
    }
    Ok(())
}

/// One system's step and log-determinant. It allocates nothing for a row, and forms `[Y u]ᵀ[Y u]`
/// in one matrix product.
fn dynamic_step(batch: &ArrowBatch<f64, Cpu>, place: &ArrowPlace, steps: &mut [f64]) -> Option<(DVector<f64>, f64)> {
    let (inputs, ArrowShape { rows, d, k }) = (batch.inputs(), place.shape);
    let view = |values, rows, cols| DMatrixView::from_slice(values, rows, cols);
    let mut factors = view(&inputs.blocks.storage()[place.blocks.clone()], d, rows * d).into_owned();
    let mut solved = DMatrix::zeros(rows * d, k + 1);
    view(&inputs.couplings.storage()[place.couplings.clone()], k, rows * d).transpose_to(&mut solved.columns_mut(0, k));
    solved.column_mut(k).copy_from_slice(&inputs.row_gradients.storage()[place.row_vectors.clone()]);
    let (mut lower, mut log_det) = (DMatrix::zeros(d, d), 0.0);
    for first in (0..rows * d).step_by(d) {
        lower.copy_from(&factors.columns(first, d));
        lower = lower.cholesky()?.unpack_dirty();
        lower.solve_lower_triangular_unchecked_mut(&mut solved.rows_mut(first, d));
        log_det += 2.0 * (0..d).map(|a| lower[(a, a)]).product::<f64>().ln();
        factors.columns_mut(first, d).copy_from(&lower);
    }
    let products = solved.transpose() * &solved;
    let factor =
        (view(&inputs.borders.storage()[place.border.clone()], k, k) - products.view((0, 0), (k, k))).cholesky()?;
    let border_gradient = DVector::from_column_slice(&inputs.border_gradients.storage()[place.border_vector.clone()]);
    let border_step = factor.solve(&(products.column(k).rows(0, k) - border_gradient));
    let mut x = -(solved.columns(0, k) * &border_step + solved.column(k));
    for first in (0..rows * d).step_by(d) {
        factors.columns(first, d).tr_solve_lower_triangular_unchecked_mut(&mut x.rows_mut(first, d));
    }
    steps.copy_from_slice(x.as_slice());
    Some((border_step, log_det + factor.ln_determinant()))
}

/// A row's `L`, `Y` and `u`.
type Eliminated<const D: usize, const K: usize> = (SMatrix<f64, D, D>, SMatrix<f64, D, K>, SVector<f64, D>);

/// The same, a row at a time.
fn fixed_size_step<const D: usize, const K: usize>(
    batch: &ArrowBatch<f64, Cpu>,
    place: &ArrowPlace,
    kept: &mut Vec<Eliminated<D, K>>,
    steps: &mut [f64],
) -> Option<(SVector<f64, K>, f64)> {
    let inputs = batch.inputs();
    let mut schur = SMatrix::<f64, K, K>::from_column_slice(&inputs.borders.storage()[place.border.clone()]);
    let mut rhs =
        -SVector::<f64, K>::from_column_slice(&inputs.border_gradients.storage()[place.border_vector.clone()]);
    let blocks = inputs.blocks.storage()[place.blocks.clone()].chunks_exact(D * D);
    let couplings = inputs.couplings.storage()[place.couplings.clone()].chunks_exact(D * K);
    let gradients = inputs.row_gradients.storage()[place.row_vectors.clone()].chunks_exact(D);
    let mut log_det = 0.0;
    kept.clear();
    for ((block, coupling), gradient) in blocks.zip(couplings).zip(gradients) {
        let lower = SMatrix::<f64, D, D>::from_column_slice(block).cholesky()?.unpack_dirty();
        let y = lower.solve_lower_triangular_unchecked(&SMatrix::<f64, D, K>::from_row_slice(coupling));
        let u = lower.solve_lower_triangular_unchecked(&SVector::<f64, D>::from_column_slice(gradient));
        let transposed = y.transpose();
        for (column, &u) in transposed.column_iter().zip(&u) {
            schur.syger(-1.0, &column, &column, 1.0);
            rhs.axpy(u, &column, 1.0);
        }
        log_det += 2.0 * lower.diagonal().product().ln();
        kept.push((lower, y, u));
    }
    let factor = schur.cholesky()?;
    let border_step = factor.solve(&rhs);
    for ((lower, y, u), step) in kept.iter().zip(steps.chunks_exact_mut(D)) {
        step.copy_from_slice(lower.tr_solve_lower_triangular_unchecked(&-(u + y * border_step)).as_slice());
    }
    Some((border_step, log_det + factor.ln_determinant()))
}
