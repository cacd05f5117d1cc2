//! Every operation of the IR on its own, at the edges of its domain.

use std::collections::HashSet;

use la_core::program::build::{Int, Interface, Launch, Program, rough_exp2, rough_log2, rough_recip};
use la_core::program::ir::{Node, Number, Op, Statement};
use la_core::program::{self, Condition, Expr, Function};
use la_core::{Buffer, Context, Scalar, Vector};

use crate::harness::Outcome;
use crate::support::{close, rng, uniform};

/// How many variants [`Op`] has.
const OPERATIONS: usize = 57;
const EDGES: usize = 14;
const INFINITY: f64 = f64::INFINITY;
const REALS: [f64; EDGES] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.3,
    -0.7,
    2.5,
    -2.5,
    1e-20,
    9_223_372_036_854_775_808.0,
    -1e30,
    INFINITY,
    -INFINITY,
    f64::NAN,
];
/// The last is rounded twice, and so wrongly, if it goes to `f32` by way of `f64`.
const INTEGERS: [i64; EDGES] =
    [0, 1, -1, 2, -2, 7, -7, 1 << 31, 1 << 32, (1 << 53) + 1, i64::MAX, i64::MIN, -i64::MAX, (1 << 60) + (1 << 36) + 1];

/// The first, second and third operand, in each type.
struct Operands {
    a: Expr,
    b: Expr,
    c: Expr,
    /// Separate loads of `a`, since only a product with one use is fused with a sum.
    a_again: [Expr; 2],
    i: Int,
    j: Int,
    k: Int,
    p: Condition,
    q: Condition,
}

type Row<S> = (Op, fn(&Operands) -> S);

const GIVING_REALS: &[Row<Expr>] = &[
    (Op::Neg, |o| -o.a),
    (Op::Abs, |o| o.a.abs()),
    (Op::Sqrt, |o| o.a.sqrt()),
    (Op::Floor, |o| o.a.floor()),
    (Op::Exp, |o| o.a.exp()),
    (Op::ExpM1, |o| o.a.exp_m1()),
    (Op::Log, |o| o.a.ln()),
    (Op::Log1p, |o| o.a.ln_1p()),
    (Op::Sin, |o| o.a.sin()),
    (Op::Cos, |o| o.a.cos()),
    (Op::Tan, |o| o.a.tan()),
    (Op::Atan, |o| o.a.atan()),
    (Op::Tanh, |o| o.a.tanh()),
    (Op::Log2, |o| o.a.log2()),
    (Op::Log10, |o| o.a.log10()),
    (Op::Asin, |o| o.a.asin()),
    (Op::Acos, |o| o.a.acos()),
    (Op::Sinh, |o| o.a.sinh()),
    (Op::Cosh, |o| o.a.cosh()),
    (Op::Asinh, |o| o.a.asinh()),
    (Op::Acosh, |o| o.a.acosh()),
    (Op::Atanh, |o| o.a.atanh()),
    (Op::Erf, |o| o.a.erf()),
    (Op::Erfc, |o| o.a.erfc()),
    (Op::Gamma, |o| o.a.gamma()),
    (Op::LogGamma, |o| o.a.lgamma()),
    (Op::RoughRecip, |o| rough_recip(o.a)),
    (Op::RoughLog2, |o| rough_log2(o.a)),
    (Op::RoughExp2, |o| rough_exp2(o.a)),
    (Op::Add, |o| o.a + o.b),
    (Op::Sub, |o| o.a - o.b),
    (Op::Mul, |o| o.a * o.b),
    (Op::Div, |o| o.a / o.b),
    (Op::Pow, |o| o.a.powf(o.b)),
    (Op::Atan2, |o| o.a.atan2(o.b)),
    (Op::Min, |o| o.a.min(o.b)),
    (Op::Max, |o| o.a.max(o.b)),
    (Op::MulAdd, |o| o.a.mul_add(o.b, o.c)),
    (Op::MulSub, |o| o.a_again[0] * o.b - o.c),
    (Op::NegMulAdd, |o| o.c - o.a_again[1] * o.b),
    (Op::Select, |o| o.p.select(o.b, o.c)),
    (Op::ToReal, |o| o.i.to_real()),
];

const GIVING_INTEGERS: &[Row<Int>] = &[
    (Op::IntAdd, |o| o.i + o.j),
    (Op::IntSub, |o| o.i - o.j),
    (Op::IntMul, |o| o.i * o.j),
    (Op::IntDiv, |o| o.i / o.j),
    (Op::IntSelect, |o| Int::select(o.p, o.j, o.k)),
    (Op::ToInt, |o| Int::truncating(o.a)),
];

const GIVING_TRUTHS: &[Row<Condition>] = &[
    (Op::Less, |o| o.a.lt(o.b)),
    (Op::LessEqual, |o| o.a.le(o.b)),
    (Op::Equal, |o| o.a.eq(o.b)),
    (Op::IntLess, |o| o.i.lt(o.j)),
    (Op::IntEqual, |o| o.i.eq(o.j)),
    (Op::And, |o| o.p & o.q),
    (Op::Or, |o| o.p | o.q),
    (Op::Not, |o| !o.p),
];

/// One lane's operands. The lanes hold every pair of edges as the first two.
struct Lane<T> {
    reals: [T; 3],
    integers: [i64; 3],
    truths: [bool; 2],
}

impl<T: Scalar> Lane<T> {
    fn new(lane: usize) -> Self {
        let edges = [lane / EDGES, lane % EDGES, (lane / EDGES + 3 * lane) % EDGES];
        Self {
            reals: edges.map(|edge| T::of(REALS[edge])),
            integers: edges.map(|edge| INTEGERS[edge]),
            truths: [edges[0].is_multiple_of(2), edges[1].is_multiple_of(2)],
        }
    }

    fn reference(&self, op: Op) -> Number<T> {
        use Op::*;
        let (reals, integers) = (self.reals.map(Number::Real), self.integers.map(Number::Int));
        let [p, q] = self.truths.map(Number::Bool);
        op.apply(match op {
            Select => [p, reals[1], reals[2]],
            IntSelect => [p, integers[1], integers[2]],
            And | Or | Not => [p, q, p],
            IntAdd | IntSub | IntMul | IntDiv | IntLess | IntEqual | ToReal => integers,
            _ => reals,
        })
    }

    /// Whether the definition of an operation allows it to give this real.
    fn allows(&self, op: Op, found: T) -> bool {
        use Op::*;
        let Number::Real(expected) = self.reference(op) else { return false };
        let [a, b, c] = self.reals;
        let within = |tolerance: f64| close(found.widen(), expected.widen(), tolerance);
        let size = if expected.is_finite() { expected.abs().widen() } else { 0.0 };
        let is_positive_normal = a.is_normal() && a > T::zero();
        match op {
            Neg | Abs | Sqrt | Floor | Add | Sub | Mul | Div | Min | Max | Select | ToReal => same(found, expected),
            MulAdd => same(found, expected) || same(found, a * b + c),
            MulSub => same(found, expected) || same(found, a * b - c),
            NegMulAdd => same(found, expected) || same(found, c - a * b),
            RoughRecip => !is_positive_normal || within(1e-3 * size),
            RoughLog2 if same(a, T::zero()) => found.widen() < -120.0,
            RoughLog2 if a == T::infinity() => found.widen() > 120.0,
            RoughLog2 => !is_positive_normal || within(0.01),
            RoughExp2 => a.is_nan() || a.abs().widen() >= 100.0 || within(0.005 * size),
            // Other cases test the accuracy of the functions. This only tells them apart.
            _ => within(1e-4 * size.max(1.0)),
        }
    }
}

/// Whether two reals have the same bits, or are both NaN.
fn same<T: Scalar>(a: T, b: T) -> bool {
    a.widen().to_bits() == b.widen().to_bits() || (a.is_nan() && b.is_nan())
}

fn operations_in(program: &Program) -> HashSet<Op> {
    let code = program.code();
    let operation = |statement: &Statement| match *statement {
        Statement::Define(id) if let Node::Apply(op, _) = code.nodes[id] => Some(op),
        _ => None,
    };
    code.prologue.iter().filter_map(operation).collect()
}

pub fn every_operation_keeps_its_definition<T: Scalar, C: Context>(context: &C) -> Outcome {
    // Only the chain rule makes a `MulOrZero`: here, of `0.5/√a` and `b`.
    let slope = Function::trace(2, |x| [x[0].sqrt() * x[1]])?.jacobian(0..1)?;
    let mut interface = Interface::new();
    let (given_reals, given_integers) = (interface.input("x"), interface.input_of::<i64>("n"));
    let (given_truths, found_truths) = (interface.input_of::<bool>("m"), interface.output_of::<bool>("truths"));
    let (found_reals, found_slopes) = (interface.output("reals"), interface.output("slopes"));
    let found_integers = interface.output_of::<i64>("integers");
    let program = Program::build(&interface, |builder| {
        builder.fuse_multiply_add();
        let (x, n, m) = (given_reals.first(5), given_integers.first(3), given_truths.first(2));
        let operands =
            Operands { a: x[0], b: x[1], c: x[2], a_again: [x[3], x[4]], i: n[0], j: n[1], k: n[2], p: m[0], q: m[1] };
        fn results<S>(rows: &[Row<S>], operands: &Operands) -> Vec<S> {
            rows.iter().map(|(_, trace)| trace(operands)).collect()
        }
        found_reals.set_from(0, &results(GIVING_REALS, &operands));
        found_integers.set_from(0, &results(GIVING_INTEGERS, &operands));
        found_truths.set_from(0, &results(GIVING_TRUTHS, &operands));
        found_slopes.set_from(0, &slope.call(&x[..2]));
    })?;
    assert_eq!(operations_in(&program).len(), OPERATIONS);

    let lanes: Vec<Lane<T>> = (0..EDGES * EDGES).map(Lane::new).collect();
    let count = lanes.len();
    let x = Vector::from_fn(context, 5, count, |lane, k| lanes[lane].reals[if k < 3 { k } else { 0 }])?;
    let n = Buffer::from_vec(context, lanes.iter().flat_map(|lane| lane.integers).collect())?;
    let m = Buffer::from_vec(context, lanes.iter().flat_map(|lane| lane.truths.map(u8::from)).collect())?;
    let (mut reals, mut slopes) =
        (Vector::zeros(context, GIVING_REALS.len(), count)?, Vector::zeros(context, 1, count)?);
    let mut integers = Buffer::<i64, C>::zeros(context, GIVING_INTEGERS.len() * count)?;
    let mut truths = Buffer::<u8, C>::zeros(context, GIVING_TRUTHS.len() * count)?;
    Launch::new(&program, context, count)
        .input(given_reals, &x)
        .input_buffer(given_integers, &n, count)
        .input_buffer(given_truths, &m, count)
        .output(found_reals, &mut reals)
        .output_buffer(found_integers, &mut integers)
        .output_buffer(found_truths, &mut truths)
        .output(found_slopes, &mut slopes)
        .run()?;

    let (reals, integers, truths, slopes) = (reals.to_vec()?, integers.to_vec()?, truths.to_vec()?, slopes.to_vec()?);
    for (index, lane) in lanes.iter().enumerate() {
        let given = format!("{:?}, {:?} or {:?}", lane.reals, lane.integers, lane.truths);
        for (&(op, _), &found) in GIVING_REALS.iter().zip(&reals[index * GIVING_REALS.len()..]) {
            assert!(lane.allows(op, found), "{op:?} of {given} is {found:e}, not {:?}", lane.reference(op));
        }
        for (&(op, _), &found) in GIVING_INTEGERS.iter().zip(&integers[index * GIVING_INTEGERS.len()..]) {
            assert_eq!(Number::Int(found), lane.reference(op), "{op:?} of {given}");
        }
        for (&(op, _), &found) in GIVING_TRUTHS.iter().zip(&truths[index * GIVING_TRUTHS.len()..]) {
            assert_eq!(Number::Bool(found == 1), lane.reference(op), "{op:?} of {given}");
        }
        assert!(same(slopes[index], slope.evaluate(&lane.reals[..2])?[0]), "MulOrZero of {given}");
    }
    Ok(())
}

pub fn maps_round_each_operation_on_its_own<T: Scalar, C: Context>(context: &C) -> Outcome {
    const LANES: usize = 500;
    let values = uniform::<T>(&mut rng(4), 4 * LANES);
    let (x, mut y) = (Vector::from_slice(context, 4, LANES, &values)?, Vector::zeros(context, 3, LANES)?);
    program::map_lanes([&mut y], [&x], |_, [x], [y]| {
        y.copy_from_slice(&[x[0] * x[1] + x[2], x[3] - x[0] * x[2], (x[0] + x[1] + x[2]) / 3.0]);
    })?;
    let plain = |x: &[T]| [x[0] * x[1] + x[2], x[3] - x[0] * x[2], (x[0] + x[1] + x[2]) / T::of(3.0)];
    assert!(y.to_vec()?.into_iter().eq(values.chunks(4).flat_map(plain)));
    Ok(())
}
