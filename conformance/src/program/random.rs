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
    When(usize, usize, Vec<Step>),
    Count(usize, Vec<Step>),
}

fn block(rng: &mut impl Rng, depth: usize) -> Vec<Step> {
    let step = |_| {
        let [a, b, c, d] = std::array::from_fn(|_| rng.random_range(0..6));
        match rng.random_range(0..if depth > 0 { 14 } else { 12 }) {
            0..=2 => Step::Get(a % VARIABLES),
            3..=6 => Step::Set(a % VARIABLES, b),
            7 => Step::Arithmetic([a, b, c, d]),
            8 => Step::Combination([a, b, c, d]),
            9 => Step::Choose([a, b, c, d]),
            10 => Step::Load(a % 2, b),
            11 => Step::Store(a % 2, b, c),
            12 => Step::When(a, b, block(rng, depth - 1)),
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
    arrays: [[f64; MODULUS as usize]; 2],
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
    scratch: Scratch,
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
                Step::Load(0, a) => stack.push(self.data.get(Int::truncating(at(a)))),
                Step::Load(_, a) => stack.push(self.scratch.get(Int::truncating(at(a)))),
                Step::Store(0, a, b) => self.data.set(Int::truncating(at(a)), at(b)),
                Step::Store(_, a, b) => self.scratch.set(Int::truncating(at(a)), at(b)),
                Step::When(a, b, ref body) => self.b.when(at(a).lt(at(b)), || self.run(body, &mut stack.clone())),
                Step::Count(a, ref body) => {
                    self.b.for_range(0, Int::truncating(at(a)) / 2, |round| self.round(round, body, stack));
                }
            }
        }
    }

    fn round(&self, round: Int, body: &[Step], stack: &[Expr]) {
        self.run(body, &mut [stack, &[round.to_real()]].concat());
    }
}

/// A program, each lane's array before it, and that array and the variables after it.
fn sample(seed: u64, interface: &Interface, data: Output) -> la_core::Result<(Program, Vec<f64>, Vec<f64>)> {
    let mut rng = rng(seed);
    let [before, main, after] = [1, 2, 1].map(|depth| block(&mut rng, depth));
    let program = Program::build(interface, |b| {
        b.fuse_multiply_add();
        let size = MODULUS as usize;
        let mut stack = data.first(VARIABLES);
        let traced = Traced { b, variables: b.vars(&stack), data, scratch: b.scratch(size) };
        traced.run(&before, &mut stack);
        b.iterate(Int::truncating(stack[0]), || true.into(), |round| traced.round(round, &main, &stack));
        traced.run(&after, &mut stack);
        data.set_from(size, &traced.variables.iter().map(|variable| variable.get()).collect::<Vec<_>>());
    })?;
    let (mut start, mut end) = (Vec::new(), Vec::new());
    for _ in 0..LANES {
        let data: [f64; MODULUS as usize] = std::array::from_fn(|_| rng.random_range(0.0..MODULUS).floor());
        let mut direct = Direct { variables: std::array::from_fn(|k| data[k]), arrays: [data, [0.0; _]] };
        let mut stack = direct.variables.to_vec();
        direct.run(&before, &mut stack);
        direct.repeat(stack[0] as usize, &main, &stack);
        direct.run(&after, &mut stack);
        start.extend(data.into_iter().chain([0.0; VARIABLES]));
        end.extend(direct.arrays[0].into_iter().chain(direct.variables));
    }
    Ok((program, start, end))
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
    let mut interface = Interface::new();
    let port = interface.output("data");
    for seed in seeds {
        let (program, start, end) = sample(seed, &interface, port)?;
        let mut data = Vector::from_vec(context, start.len() / LANES, LANES, start.into_iter().map(T::of).collect())?;
        Launch::new(&program, context, LANES).output(port, &mut data).run()?;
        assert!(data.to_vec()?.into_iter().map(T::widen).eq(end), "program {seed}");
    }
    Ok(())
}
