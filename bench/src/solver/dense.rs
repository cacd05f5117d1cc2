//! Dense solves, beside a faer loop that allocates nothing and a fixed-size nalgebra loop.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::lu::partial_pivoting as lu;
use faer::{Mat, MatMut, MatRef, Par};
use manylane::dense::{self, Method};
use manylane::{Context, Matrix, Vector};
use nalgebra::{Const, DimMin, SMatrix, SVector};
use rayon::prelude::*;
use serde_json::json;

use super::{REPEATS, check_agreement, time_peer};
use crate::harness::{Backend, Bench, Outcome, draws};

pub(super) fn run(bench: &Bench) -> Outcome {
    size::<4>(bench, 1_000_000)?;
    size::<8>(bench, 1_000_000)?;
    size::<16>(bench, 250_000)?;
    size::<32>(bench, 100_000)?;
    size::<64>(bench, 20_000)
}

/// Replaces `a` with `a aᵀ + n I`.
pub(super) fn make_definite(a: &mut [f64], n: usize) {
    let root = MatRef::from_column_major_slice(a, n, n);
    let product = root * root.transpose();
    for (at, entry) in a.iter_mut().enumerate() {
        *entry = product[(at % n, at / n)] + if at % (n + 1) == 0 { n as f64 } else { 0.0 };
    }
}

fn size<const N: usize>(bench: &Bench, lanes: usize) -> Outcome
where
    Const<N>: DimMin<Const<N>, Output = Const<N>>,
{
    for (method, name) in [(Method::Lu, "lu"), (Method::Cholesky, "cholesky"), (Method::Qr, "qr")] {
        let case = format!("{name}_solve/n{N}/lanes{lanes}");
        if !bench.wants(&case) {
            continue;
        }
        let (mut a, b) = (draws(1, N * N * lanes), draws(2, N * lanes));
        if method == Method::Cholesky {
            a.par_chunks_exact_mut(N * N).for_each(|a| make_definite(a, N));
        }
        let cpu = match &bench.backend {
            Backend::Cpu(cpu) => cpu,
            Backend::Cuda(cuda) => {
                time(bench, cuda, &case, method, N, &a, &b)?;
                continue;
            }
        };
        let ours = time(bench, cpu, &case, method, N, &a, &b)?;
        if method == Method::Qr {
            continue;
        }
        for peer in ["faer", "nalgebra"] {
            let mut x = vec![0.0; b.len()];
            let ms = time_peer(bench, cpu.threads(), || {
                let lanes = x.par_chunks_exact_mut(N).zip(a.par_chunks_exact(N * N).zip(b.par_chunks_exact(N)));
                if peer == "faer" {
                    lanes.for_each_init(|| Faer::new(N), |faer, (x, (a, b))| faer.solve(method, a, b, x));
                } else {
                    lanes.for_each(|(x, (a, b))| nalgebra_solve::<N>(method, a, b, x));
                }
            })?;
            check_agreement(&case, &ours, &x)?;
            bench.report(&case, peer, ms, json!({}));
        }
    }
    Ok(())
}

/// Times the fused solve, and returns its solutions.
fn time<C: Context>(
    bench: &Bench,
    context: &C,
    case: &str,
    method: Method,
    n: usize,
    a: &[f64],
    b: &[f64],
) -> Outcome<Vec<f64>> {
    let (lanes, bytes) = (b.len() / n, size_of_val(a) + 2 * size_of_val(b));
    let (a, b) = (Matrix::from_slice(context, n, n, lanes, a)?, Vector::from_slice(context, n, lanes, b)?);
    let mut solution = dense::solve(method, &a, &b)?;
    let ms = bench.median_ms(REPEATS, || dense::solve_into(method, &a, &b, &mut solution))?;
    if let Some(status) = solution.statuses()?.iter().find(|status| !status.is_success()) {
        return Err(format!("{case}: a lane ended with: {status}").into());
    }
    let thirds = match method {
        Method::Cholesky => 1,
        Method::Lu => 2,
        _ => 4,
    };
    bench.report(case, "manylane", ms, json!({"bytes": bytes, "f64_operations": lanes * thirds * n.pow(3) / 3}));
    Ok(solution.x().to_vec()?)
}

fn nalgebra_solve<const N: usize>(method: Method, a: &[f64], b: &[f64], x: &mut [f64])
where
    Const<N>: DimMin<Const<N>, Output = Const<N>>,
{
    let (a, b) = (SMatrix::<f64, N, N>::from_column_slice(a), SVector::<f64, N>::from_column_slice(b));
    let solution = if method == Method::Lu { a.lu().solve(&b) } else { a.cholesky().map(|factor| factor.solve(&b)) };
    x.copy_from_slice(solution.unwrap_or(SVector::repeat(f64::NAN)).as_slice());
}

/// One thread's working memory for faer.
struct Faer {
    factors: Mat<f64>,
    order: Vec<u32>,
    inverse_order: Vec<u32>,
    memory: MemBuffer,
}

impl Faer {
    fn new(n: usize) -> Self {
        let memory = lu::factor::lu_in_place_scratch::<u32, f64>(n, n, Par::Seq, Default::default())
            .or(lu::solve::solve_in_place_scratch::<u32, f64>(n, 1, Par::Seq))
            .or(llt::factor::cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default()));
        Self { factors: Mat::zeros(n, n), order: vec![0; n], inverse_order: vec![0; n], memory: MemBuffer::new(memory) }
    }

    fn solve(&mut self, method: Method, a: &[f64], b: &[f64], x: &mut [f64]) {
        let (n, Self { factors, order, inverse_order, memory }) = (b.len(), self);
        a.chunks_exact(n).enumerate().for_each(|(j, column)| factors.col_as_slice_mut(j).copy_from_slice(column));
        x.copy_from_slice(b);
        let (mut x, stack) = (MatMut::from_column_major_slice_mut(x, n, 1), MemStack::new(memory));
        if method == Method::Lu {
            let (_, order) =
                lu::factor::lu_in_place(factors.as_mut(), order, inverse_order, Par::Seq, stack, Default::default());
            lu::solve::solve_in_place(factors.as_ref(), factors.as_ref(), order, x, Par::Seq, stack);
        } else if llt::factor::cholesky_in_place(
            factors.as_mut(),
            Default::default(),
            Par::Seq,
            stack,
            Default::default(),
        )
        .is_ok()
        {
            llt::solve::solve_in_place(factors.as_ref(), x, Par::Seq, stack);
        } else {
            x.fill(f64::NAN);
        }
    }
}
