use la_conformance::program::Sample;
use la_core::program::build::{Int, Interface, Launch, Output, Program, rough_exp2, rough_log2, rough_recip};
use la_core::program::{Expr, Formula};
use la_core::{Scalar, ScalarKind, Vector};

use super::thread::{self, Target};
use super::warp::Interpreter;
use super::{Compiling, Prepared};
use crate::Cuda;
use crate::runtime::Source;

/// A program with every kind of operation, array and statement.
fn everything() -> Program {
    let mut interface = Interface::new();
    let (reals, result, start) = (interface.input("reals"), interface.output("result"), interface.uniform("start"));
    let (signed, unsigned) = (interface.input_of::<i32>("signed"), interface.input_of::<u32>("unsigned"));
    let (wide, status) = (interface.input_of::<i64>("wide"), interface.output_of::<u32>("status"));
    let (wanted, kept) = (interface.input_of::<bool>("wanted"), interface.output_of::<bool>("kept"));
    let (limit, go) = (interface.uniform_int("limit"), interface.uniform_bool("go"));
    Program::build(&interface, |b| {
        b.fuse_multiply_add();
        let (x, y, history, order) = (reals.get(b.item()), b.var(start.get()), b.scratch(81), b.scratch_int(9));
        let count = signed.get(0) + unsigned.get(0) * wide.get(b.lane());
        b.iterate(
            limit.get(),
            || y.get().le(1e300) & go.get(),
            |round| {
                let v = y.get();
                let curved = v.sqrt().exp().ln().sin().cos().tan().atan().tanh().exp_m1().ln_1p().floor().powf(x);
                let rough = rough_exp2(rough_log2(rough_recip(v.abs()))).min(f64::INFINITY).max(-v);
                b.for_range(0, reals.length(), |k| history.set(order.get(k), rough - x * v * (curved * x - v)));
                order.set(round, count);
                y.set([0, 1, 2, 3].map(|k| reals.get(round + k)).into_iter().sum::<Expr>());
                let whole = Int::truncating(history.get(round) / x).min(count / round - 1).to_real();
                b.when(v.ne(x) | round.eq(3), || y.set(v.lt(0.0).select(f64::NAN, whole * whole + x)));
            },
        );
        result.set(0, y.get());
        kept.set(0, wanted.get(count) & y.get().lt(0.0));
        status.set(0, b.checked_status(0));
    })
    .unwrap()
}

/// Fills a row of variables in each round of a loop, from the row before, and then shifts them by one.
struct Staged {
    program: Program,
    values: Output,
    width: usize,
}

impl Staged {
    const STAGES: usize = 9;

    fn new(width: usize) -> Self {
        let mut interface = Interface::new();
        let values = interface.output("values");
        let program = Program::build(&interface, |b| {
            let start = values.get(0);
            let kept = b.vars(&vec![start; Self::STAGES * width]);
            b.for_range(0, Int::truncating(start), |stage| {
                for row in 1..Self::STAGES {
                    let places = row * width..(row + 1) * width;
                    b.when(stage.eq(row), || places.for_each(|k| kept[k].set(kept[k - width].get() + k as f64)));
                }
            });
            let before: Vec<_> = kept.iter().map(|variable| variable.get()).collect();
            b.when(start.gt(2.0), || kept[1..].iter().zip(&before).for_each(|(variable, value)| variable.set(value)));
            kept.iter().zip(&before).enumerate().for_each(|(k, (now, before))| values.set(k, now.get() + before));
        });
        Self { program: program.unwrap(), values, width }
    }

    fn expected(&self, start: usize) -> Vec<f64> {
        let width = self.width;
        let mut before = vec![start as f64; Self::STAGES * width];
        for k in width..start.min(Self::STAGES) * width {
            before[k] = before[k - width] + k as f64;
        }
        (0..before.len()).map(|k| before[if start > 2 { k.saturating_sub(1) } else { k }] + before[k]).collect()
    }
}

/// The value and the derivative of a formula.
fn formula(text: &str, name: &str) -> Program {
    let function = Formula::parse(text).unwrap().function(&[name]).unwrap();
    let slope = function.jacobian(0..1).unwrap();
    let mut interface = Interface::new();
    let (x, y) = (interface.input("x"), interface.output("y"));
    Program::build(&interface, |_| {
        let x = x.first(1);
        y.set_from(0, &[function.call(&x)[0], slope.call(&x)[0]]);
    })
    .unwrap()
}

fn source(program: &Program, scalar: ScalarKind) -> Source {
    let target = Target { scalar, shared_bytes: 2000, repeats_lanes: scalar == ScalarKind::F32 };
    thread::generate(program.code(), target).unwrap().source
}

/// The variants that the compile-only test covers.
pub(crate) fn variants() -> Vec<Source> {
    let both = |program: Program| [ScalarKind::F32, ScalarKind::F64].map(|kind| source(&program, kind));
    let special = "log2(log10(asin(acos(sinh(cosh(asinh(acosh(atanh(erf(erfc(gamma(lgamma(atan2(x, 2))))))))))))))";
    let squeezed = both(everything()).map(|source| source.define("LEAST_BLOCKS", 3));
    let interpreters = [(ScalarKind::F32, 0), (ScalarKind::F64, 1)].map(|(kind, is_shared)| {
        Interpreter::new(formula(special, "x").code(), kind).unwrap().source.define("SLOTS_ARE_SHARED", is_shared)
    });
    [
        both(everything()),
        both(Staged::new(40).program),
        squeezed,
        interpreters,
        both(formula("x^2 - 1e-60", "x")),
        both(formula(special, "x")),
    ]
    .concat()
}

#[test]
fn no_text_of_a_formula_reaches_the_kernel() {
    let kernel = |text, name| source(&formula(text, name), ScalarKind::F64);
    assert_eq!(kernel("exp( __syncthreads )*002.50", "__syncthreads"), kernel("exp(x)*2.5", "x"));
    assert_ne!(kernel("exp(x)*2.6", "x"), kernel("exp(x)*2.5", "x"));
}

#[test]
#[ignore = "needs a GPU"]
fn both_ways_of_running_match_direct_execution() {
    fn check<T: Scalar>(cuda: &Cuda, seed: u64) {
        for compiling in [Compiling::AtOnce, Compiling::OnceItPays] {
            let sample = Sample::new(seed, 3, false).unwrap();
            let prepared = sample.program.prepared(|code| Prepared::<T> { compiling, ..Prepared::new(code) });
            assert!(sample.is_matched::<T, _>(cuda).unwrap(), "program {seed}");
            assert_eq!(prepared.interpreter.get().is_some(), compiling == Compiling::OnceItPays);
        }
    }
    let cuda = Cuda::new(0).unwrap();
    for seed in 0..3 {
        check::<f32>(&cuda, seed);
        check::<f64>(&cuda, seed);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn parked_variables_keep_their_values() -> la_core::Result<()> {
    // The first fits in the shared memory of a Hopper card, and the second does not.
    check_parking::<f32>(&Staged::new(17), true).and(check_parking::<f64>(&Staged::new(40), false))
}

fn check_parking<T: Scalar>(staged: &Staged, is_shared: bool) -> la_core::Result<()> {
    const HOPPER_SHARED_BYTES: usize = 227 << 10;
    let (cuda, program) = (Cuda::new(0)?, &staged.program);
    program.prepared(|code| Prepared::<T> { compiling: Compiling::AtOnce, ..Prepared::new(code) });
    let target = Target { scalar: T::KIND, shared_bytes: thread::most_shared_bytes(&cuda), repeats_lanes: false };
    if cuda.info().shared_memory_per_block >= HOPPER_SHARED_BYTES {
        assert_eq!(thread::generate(program.code(), target).unwrap().shared_bytes > 0, is_shared);
    }
    // A long launch has blocks of several warps.
    for lanes in [50, 40_000] {
        let mut data =
            Vector::from_fn(&cuda, Staged::STAGES * staged.width, lanes, |lane, _| T::of((lane % 11) as f64))?;
        Launch::new(program, &cuda, lanes).output(staged.values, &mut data).run()?;
        assert!(data.to_vec()?.into_iter().map(T::widen).eq((0..lanes).flat_map(|lane| staged.expected(lane % 11))));
    }
    Ok(())
}
