//! Vector operations, and the copy and the products that bound every case.

#[cfg(feature = "peers")]
mod diffsol;

use manylane::{Buffer, Context, Cpu, Matrix, Scalar, Vector};
use serde_json::json;

use crate::harness::{Backend, Bench, Group, Outcome, normal};

pub(crate) const GROUPS: &[Group] = &[
    Group { name: "limit", run: limit },
    Group { name: "vector", run: vector },
    Group { name: "vector-more", run: more },
];

/// (length, lanes) on the GPU, as in the peer script.
const GPU_SHAPES: [(usize, usize); 4] = [(3, 20_000_000), (30, 2_000_000), (300, 200_000), (60_000_000, 1)];
const CPU_SHAPES: [(usize, usize); 5] = [(5, 60_000), (30, 10_000), (300, 1000), (3000, 100), (300_000, 1)];
/// Lengths on both sides of each change of launch shape.
const SWEPT_LENGTHS: [usize; 14] = [3, 4, 5, 8, 9, 17, 33, 65, 129, 1000, 2049, 5000, 16_385, 1_000_000];

const RTOL: f64 = 1e-3;
const ATOL: f64 = 1e-6;
/// The weights of a column combination, and with two more the columns of a difference table.
const WEIGHTS: [f64; 4] = [0.1, 0.2, 0.3, 0.4];

fn limit(bench: &Bench) -> Outcome {
    fn copy<C: Context>(bench: &Bench, context: &C, len: usize) -> Outcome {
        let source = random(context, 0, len, 1)?.into_buffer();
        let mut target = Buffer::scratch(context, len)?;
        time(bench, "limit/copy", "manylane", 2 * len, &mut || target.copy_from(0, &source, 0, len))
    }
    fn product<T: Scalar>(bench: &Bench, cpu: &Cpu) -> Outcome {
        let (n, case) = (2048, format!("limit/gemm/float{}", 8 * size_of::<T>()));
        if bench.wants(&case) {
            let a = Matrix::<T, _>::from_vec(cpu, n, n, 1, normal(0, n * n))?;
            let ms = bench.median_ms(3, || a.try_mul(&a))?;
            bench.report(&case, "manylane", ms, json!({"tflops": (2 * n * n * n) as f64 / ms / 1e9}));
        }
        Ok(())
    }
    match &bench.backend {
        Backend::Cpu(cpu) => copy(bench, cpu, 1 << 25).and(product::<f64>(bench, cpu)).and(product::<f32>(bench, cpu)),
        // The peer script measures the GPU's products.
        Backend::Cuda(cuda) => copy(bench, cuda, 1 << 27),
    }
}

fn vector(bench: &Bench) -> Outcome {
    match &bench.backend {
        Backend::Cuda(cuda) => GPU_SHAPES.into_iter().try_for_each(|shape| core_cases(bench, cuda, shape)),
        Backend::Cpu(cpu) => CPU_SHAPES.into_iter().try_for_each(|shape| {
            #[cfg(feature = "peers")]
            diffsol::core_cases(bench, shape)?;
            core_cases(bench, cpu, shape)
        }),
    }
}

fn more(bench: &Bench) -> Outcome {
    match &bench.backend {
        Backend::Cuda(cuda) => {
            SWEPT_LENGTHS.into_iter().try_for_each(|len| core_cases(bench, cuda, (len, 60_000_000 / len)))?;
            GPU_SHAPES.into_iter().try_for_each(|shape| other_cases(bench, cuda, shape))
        }
        Backend::Cpu(cpu) => CPU_SHAPES.into_iter().try_for_each(|shape| {
            #[cfg(feature = "peers")]
            diffsol::other_cases(bench, shape)?;
            other_cases(bench, cpu, shape)
        }),
    }
}

/// Normal draws. Large vectors repeat a stretch of them, which is quicker to make and as slow to read.
fn random<C: Context>(context: &C, seed: u64, len: usize, lanes: usize) -> Outcome<Vector<f64, C>> {
    let count = len * lanes;
    let mut buffer = Buffer::scratch(context, count)?;
    let stretch = Buffer::from_vec(context, normal(seed, count.min(2_000_003)))?;
    for start in (0..count).step_by(stretch.len()) {
        buffer.copy_from(start, &stretch, 0, stretch.len().min(count - start))?;
    }
    Ok(Vector::from_buffer(len, lanes, buffer)?)
}

fn name(operation: &str, (len, lanes): (usize, usize)) -> String {
    format!("{operation}/n{len}/lanes{lanes}")
}

/// Times a case that must read and write `elements` values in all.
fn time(
    bench: &Bench,
    case: &str,
    implementation: &str,
    elements: usize,
    run: &mut dyn FnMut() -> manylane::Result<()>,
) -> Outcome {
    if bench.wants(case) {
        let repeats = if matches!(bench.backend, Backend::Cuda(_)) { 15 } else { 101 };
        let (ms, bytes) = (bench.median_ms(repeats, run)?, elements * size_of::<f64>());
        bench.report(case, implementation, ms, json!({"bytes": bytes, "gb_per_s": (bytes as f64 / ms / 1e6).round()}));
    }
    Ok(())
}

/// The peer script's cases. Each reduction includes reading its result back.
fn core_cases<C: Context>(bench: &Bench, context: &C, shape @ (len, lanes): (usize, usize)) -> Outcome {
    let (x, mut y, count) = (random(context, 1, len, lanes)?, random(context, 2, len, lanes)?, len * lanes);
    let atol = Vector::constant(context, len, 1, ATOL)?;
    time(bench, &name("axpy", shape), "manylane", 3 * count, &mut || y.axpby(0.5, &x, 1.0))?;
    time(bench, &name("norm2", shape), "manylane", count, &mut || x.norm_l2().max().map(drop))?;
    time(bench, &name("error_norm", shape), "manylane", 2 * count + len, &mut || {
        x.error_norm(&y, &atol, RTOL).max().map(drop)
    })
}

fn other_cases<C: Context>(bench: &Bench, context: &C, shape @ (len, lanes): (usize, usize)) -> Outcome {
    let (x, mut y, count) = (random(context, 1, len, lanes)?, random(context, 2, len, lanes)?, len * lanes);
    let (alpha, shared) = (random(context, 3, 1, lanes)?, random(context, 4, len, 1)?);
    let (used, cols) = (WEIGHTS.len(), WEIGHTS.len() + 2);
    let mut table: Matrix<_, _> = random(context, 5, len * cols, lanes)?.into_matrix(len, cols)?;
    let mix = [0.25; WEIGHTS.len() * WEIGHTS.len()];
    let case = |operation, elements, run: &mut dyn FnMut() -> _| {
        time(bench, &name(operation, shape), "manylane", elements, run)
    };
    case("copy", 2 * count, &mut || y.copy_from(&x))?;
    case("axpy_shared", 2 * count + len, &mut || y.axpby(0.5, &shared, 1.0))?;
    case("axpy_per_lane", 3 * count + lanes, &mut || y.axpby_per_lane(&alpha, &x, 1.0))?;
    case("combine_columns", (used + 1) * count, &mut || y.combine_columns(1.0, table.columns(..used)?, &WEIGHTS, 0.0))?;
    case("mix_columns", 2 * used * count, &mut || table.columns_mut(..used)?.mix_columns(&mix))?;
    let (sixths, mix) = ([1.0 / 6.0; 6], [1.0 / 6.0; 36]);
    case("combine_all_columns", (cols + 1) * count, &mut || y.combine_columns(1.0, &table, &sixths, 0.0))?;
    case("mix_all_columns", 2 * cols * count, &mut || table.mix_columns(&mix))?;
    case("update_differences", 2 * cols * count, &mut || table.update_differences(cols - 3, &x))
}
