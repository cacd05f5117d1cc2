//! Random programs with nested control flow, against running the same steps in plain Rust.
//!
//! Values are small whole numbers, so every backend must agree exactly.

use std::ops::{Add, Mul, Range, Sub};

use la_core::program::Expr;
use la_core::program::build::{Builder, Int, Interface, Launch, Output, Program, Scratch, Var};
use la_core::{Context, Scalar, Vector};
use rand::Rng;

use crate::harness::Outcome;
use crate::support::rng;

const VARIABLES: usize = 4;
const MODULUS: f64 = 8.0;
const SIZE: usize = MODULUS as usize;
const LANES: usize = 150;
/// How many programs `program_cases` tries. `random_program_cases` has the rest.
const FIRST_SEEDS: u64 = 8;

/// Operands are positions in a stack of values, counted round it. A block drops what it pushed.
enum Step {
    Get(usize),
    Set(usize, usize),
    Arithmetic([usize; 4]),
    Combination([usize; 4]),
    Choose([usize; 4]),
    Load(usize, usize),
    Store(usize, usize, usize),
    /// At a constant index of the first array.
    LoadAt(usize),
    StoreAt(usize, usize),
    When(usize, usize, Vec<Step>),
    Count(usize, Vec<Step>),
}

fn block(rng: &mut impl Rng, depth: usize) -> Vec<Step> {
    let step = |_| {
        let [a, b, c, d] = std::array::from_fn(|_| rng.random_range(0..6));
        match rng.random_range(0..if depth > 0 { 16 } else { 14 }) {
            0..=2 => Step::Get(a % VARIABLES),
            3..=6 => Step::Set(a % VARIABLES, b),
            7 => Step::Arithmetic([a, b, c, d]),
            8 => Step::Combination([a, b, c, d]),
            9 => Step::Choose([a, b, c, d]),
            10 => Step::Load(a % 2, b),
            11 => Step::Store(a % 2, b, c),
            12 => Step::LoadAt(a),
            13 => Step::StoreAt(a, b),
            14 => Step::When(a, b, block(rng, depth - 1)),
            _ => Step::Count(a, block(rng, depth - 1)),
        }
    };
    (0..6 + 4 * depth).map(step).collect()
}

fn pick<V: Copy>(stack: &[V], position: usize) -> V {
    stack[stack.len() - 1 - position % stack.len()]
}

/// Shapes that a backend may fuse into one instruction.
fn arithmetic<V>(form: usize, [a, b, c]: [V; 3]) -> V
where
    V: Copy + From<f64> + Add<Output = V> + Sub<Output = V> + Mul<Output = V>,
{
    match form {
        0 => a * b - c + 1.0.into(),
        1 => (a - b) * (c + 3.0.into()),
        2 => a * (b - c) - b,
        3 => c - (a + b) * a,
        4 => a * b - c * 3.0.into(),
        _ => a * a + b * c + (a - c) * b,
    }
}

struct Direct {
    variables: [f64; VARIABLES],
    arrays: [[f64; SIZE]; 2],
}

impl Direct {
    fn run(&mut self, steps: &[Step], stack: &mut Vec<f64>) {
        for step in steps {
            let at = |position| pick(stack, position);
            match *step {
                Step::Get(variable) => stack.push(self.variables[variable]),
                Step::Set(variable, a) => self.variables[variable] = at(a),
                Step::Arithmetic([a, b, c, d]) => stack.push(arithmetic(d, [a, b, c].map(at)).rem_euclid(MODULUS)),
                Step::Combination([a, b, c, d]) => {
                    stack.push((at(d) + at(a) * (3.0 * at(a) + 5.0 * at(b) + 7.0 * at(c))).rem_euclid(MODULUS));
                }
                Step::Choose([a, b, c, d]) => stack.push(if at(a) <= at(b) { at(c) } else { at(d) }),
                Step::Load(array, a) => stack.push(self.arrays[array][at(a) as usize]),
                Step::Store(array, a, b) => self.arrays[array][at(a) as usize] = at(b),
                Step::LoadAt(index) => stack.push(self.arrays[0][index]),
                Step::StoreAt(index, a) => self.arrays[0][index] = at(a),
                Step::When(a, b, ref body) if at(a) < at(b) => self.run(body, &mut stack.clone()),
                Step::When(..) => {}
                Step::Count(a, ref body) => self.repeat(at(a) as usize / 2, body, stack),
            }
        }
    }

    fn repeat(&mut self, rounds: usize, body: &[Step], stack: &[f64]) {
        (0..rounds).for_each(|round| self.run(body, &mut [stack, &[round as f64]].concat()));
    }
}

struct Traced<'a> {
    b: &'a Builder,
    variables: Vec<Var>,
    data: Output,
    /// Without it, the second array follows the first in `data`.
    scratch: Option<Scratch>,
}

impl Traced<'_> {
    fn run(&self, steps: &[Step], stack: &mut Vec<Expr>) {
        let wrapped = |x: Expr| x - MODULUS * (x / MODULUS).floor();
        for step in steps {
            let at = |position| pick(stack, position);
            match *step {
                Step::Get(variable) => stack.push(self.variables[variable].get()),
                Step::Set(variable, a) => self.variables[variable].set(at(a)),
                Step::Arithmetic([a, b, c, d]) => stack.push(wrapped(arithmetic(d, [a, b, c].map(at)))),
                Step::Combination([a, b, c, d]) => {
                    stack.push(wrapped(at(d) + at(a) * (3.0 * at(a) + 5.0 * at(b) + 7.0 * at(c))));
                }
                Step::Choose([a, b, c, d]) => stack.push(at(a).le(at(b)).select(at(c), at(d))),
                Step::Load(array, a) => stack.push(self.load(array, Int::truncating(at(a)))),
                Step::Store(array, a, b) => self.store(array, Int::truncating(at(a)), at(b)),
                Step::LoadAt(index) => stack.push(self.data.get(index)),
                Step::StoreAt(index, a) => self.data.set(index, at(a)),
                Step::When(a, b, ref body) => self.b.when(at(a).lt(at(b)), || self.run(body, &mut stack.clone())),
                Step::Count(a, ref body) => {
                    self.b.for_range(0, Int::truncating(at(a)) / 2, |round| self.round(round, body, stack));
                }
            }
        }
    }

    fn load(&self, array: usize, index: Int) -> Expr {
        match self.scratch {
            Some(scratch) if array == 1 => scratch.get(index),
            _ => self.data.get(index + array * SIZE),
        }
    }

    fn store(&self, array: usize, index: Int, value: Expr) {
        match self.scratch {
            Some(scratch) if array == 1 => scratch.set(index, value),
            _ => self.data.set(index + array * SIZE, value),
        }
    }

    fn round(&self, round: Int, body: &[Step], stack: &[Expr]) {
        self.run(body, &mut [stack, &[round.to_real()]].concat());
    }
}

/// A program with one array, and what each lane has in that before and after it.
#[doc(hidden)]
#[derive(Debug)]
pub struct Sample {
    pub program: Program,
    pub data: Output,
    pub start: Vec<Vec<f64>>,
    pub end: Vec<Vec<f64>>,
}

impl Sample {
    /// Each part of the program is `length` random blocks long.
    pub fn new(seed: u64, length: usize, has_scratch: bool) -> la_core::Result<Self> {
        let (mut rng, mut interface) = (rng(seed), Interface::new());
        let data = interface.output("data");
        let [before, main, after] =
            [1, 2, 1].map(|depth| (0..length).flat_map(|_| block(&mut rng, depth)).collect::<Vec<_>>());
        let program = Program::build(&interface, |b| {
            b.fuse_multiply_add();
            let mut stack = data.first(VARIABLES);
            let traced = Traced { b, variables: b.vars(&stack), data, scratch: has_scratch.then(|| b.scratch(SIZE)) };
            traced.run(&before, &mut stack);
            b.iterate(Int::truncating(stack[0]), || true.into(), |round| traced.round(round, &main, &stack));
            traced.run(&after, &mut stack);
            (0..SIZE).for_each(|k| data.set(SIZE + k, traced.load(1, k.into())));
            data.set_from(2 * SIZE, &traced.variables.iter().map(|variable| variable.get()).collect::<Vec<_>>());
        })?;
        let (mut start, mut end) = (Vec::new(), Vec::new());
        for _ in 0..LANES.div_ceil(length.isqrt()) {
            let first: [f64; SIZE] = std::array::from_fn(|_| rng.random_range(0.0..MODULUS).floor());
            let mut direct = Direct { variables: std::array::from_fn(|k| first[k]), arrays: [first, [0.0; _]] };
            let mut stack = direct.variables.to_vec();
            direct.run(&before, &mut stack);
            direct.repeat(stack[0] as usize, &main, &stack);
            direct.run(&after, &mut stack);
            start.push([&first[..], &[0.0; SIZE + VARIABLES]].concat());
            end.push([direct.arrays.as_flattened(), &direct.variables].concat());
        }
        Ok(Self { program, data, start, end })
    }

    /// Whether the context gives every lane its `end`.
    pub fn is_matched<T: Scalar, C: Context>(&self, context: &C) -> la_core::Result<bool> {
        let (len, lanes) = (self.start[0].len(), self.start.len());
        let mut data = Vector::from_fn(context, len, lanes, |lane, k| T::of(self.start[lane][k]))?;
        Launch::new(&self.program, context, lanes).output(self.data, &mut data).run()?;
        Ok(data.to_vec()?.into_iter().map(T::widen).eq(self.end.concat()))
    }
}

/// A backend may have another way to run a program of tens of thousands of statements.
pub fn a_long_random_program_matches_direct_execution<T: Scalar, C: Context>(context: &C) -> Outcome {
    assert!(Sample::new(0, 100, false)?.is_matched::<T, C>(context)?);
    Ok(())
}

pub fn random_programs_match_direct_execution<T: Scalar, C: Context>(context: &C) -> Outcome {
    check_samples::<T, C>(context, 0..FIRST_SEEDS)
}

pub fn further_random_programs_match_direct_execution<T: Scalar, C: Context>(context: &C) -> Outcome {
    // A device compiles each program, which takes far longer than running it.
    let in_host_memory = C::as_host(&context.allocate::<u8>(1)?).is_some();
    check_samples::<T, C>(context, FIRST_SEEDS..if in_host_memory { 300 } else { FIRST_SEEDS + 4 })
}

fn check_samples<T: Scalar, C: Context>(context: &C, seeds: Range<u64>) -> Outcome {
    for seed in seeds {
        assert!(Sample::new(seed, 1, true)?.is_matched::<T, C>(context)?, "program {seed}");
    }
    Ok(())
}
