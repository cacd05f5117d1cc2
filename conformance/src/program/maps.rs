//! Maps and reductions, traced and on the host, against plain loops.

use std::array::from_fn;

use la_core::program::{self, Expr};
use la_core::{Context, Error, Matrix, Scalar, Vector};
use proptest::prelude::*;

use crate::harness::Outcome;
use crate::support::{close, for_all};

/// Lengths and lane counts at the edges of tiles, warps and runs.
const LENGTHS: [usize; 10] = [0, 1, 3, 31, 32, 33, 64, 85, 86, 300];
const LARGE: [(usize, usize); 2] = [(300_000, 1), (3, 70_000)];

/// Small whole numbers, so that every sum and product below is exact.
fn digit(seed: usize, lane: usize, k: usize) -> f64 {
    ((seed + 7 * lane + 3 * k + lane * k / 5) % 9) as f64 - 4.0
}

fn widened<T: Scalar>(values: Vec<T>) -> Vec<f64> {
    values.into_iter().map(T::widen).collect()
}

fn table(len: usize, lanes: usize, value: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    (0..len * lanes).map(|at| value(at / len, at % len)).collect()
}

/// `x` is the middle column of a matrix, `g` has `groups` lanes, and `s` has one value a lane.
struct Inputs<T: Scalar, C: Context> {
    matrix: Matrix<T, C>,
    g: Vector<T, C>,
    s: Vector<T, C>,
}

impl<T: Scalar, C: Context> Inputs<T, C> {
    fn new(context: &C, len: usize, lanes: usize, groups: usize) -> la_core::Result<Self> {
        let padded = |lane, k| T::of(if (len..2 * len).contains(&k) { digit(0, lane, k - len) } else { f64::NAN });
        Ok(Self {
            matrix: Vector::from_fn(context, 3 * len, lanes, padded)?.into_matrix(len, 3)?,
            g: Vector::from_fn(context, len, groups, |lane, k| T::of(digit(1, lane, k)))?,
            s: Vector::from_fn(context, 1, lanes, |lane, _| T::of(digit(2, lane, 0)))?,
        })
    }

    fn views(&self) -> la_core::Result<[la_core::VectorView<'_, T, C>; 3]> {
        Ok([self.matrix.column(1)?, self.g.view(), self.s.view()])
    }

    fn expected(&self, lane: usize, k: usize) -> f64 {
        digit(0, lane, k) * digit(1, lane * self.g.lanes() / self.s.lanes(), k) + digit(2, lane, 0)
    }
}

fn check_maps<T: Scalar, C: Context>(context: &C, len: usize, lanes: usize, groups: usize) -> Outcome {
    let inputs = Inputs::<T, C>::new(context, len, lanes, groups)?;
    for on_host in [false, true] {
        let mut y = Matrix::constant(context, len, 2, lanes, T::of(5.0))?;
        let mut z = Vector::constant(context, len, lanes, T::nan())?;
        let outputs = [y.column_mut(1)?, z.view_mut()];
        if on_host {
            program::map_elements_on_host(outputs, inputs.views()?, |at, [x, g, s], [y, z]| {
                (*y, *z) = (*y + x * g + s, T::of(at.lane as f64 - 2.0 * at.element as f64));
            })?;
        } else {
            program::map_elements(outputs, inputs.views()?, |at, [x, g, s], [y, z]| {
                (*y, *z) = (*y + x * g + s, at.lane - 2.0 * at.element);
            })?;
        }
        let column = |lane, k| if k < len { 5.0 } else { 5.0 + inputs.expected(lane, k - len) };
        assert!(widened(y.to_vec()?) == table(2 * len, lanes, column), "{len} by {lanes}");
        assert!(widened(z.to_vec()?) == table(len, lanes, |lane, k| lane as f64 - 2.0 * k as f64), "{len} by {lanes}");
    }
    Ok(())
}

fn check_lane_maps<T: Scalar, C: Context>(context: &C, len: usize, lanes: usize, groups: usize) -> Outcome {
    let inputs = Inputs::<T, C>::new(context, len, lanes, groups)?;
    for on_host in [false, true] {
        let mut reversed = Vector::constant(context, len, lanes, T::nan())?;
        let mut pair = Vector::constant(context, 2, lanes, T::of(5.0))?;
        if on_host {
            program::map_lanes_on_host([&mut reversed, &mut pair], inputs.views()?, |lane, [x, g, s], [y, pair]| {
                (0..len).for_each(|k| y[len - 1 - k] = x[k] * g[k] + s[0]);
                pair[1] += T::of(lane as f64);
            })?;
        } else {
            program::map_lanes([&mut reversed, &mut pair], inputs.views()?, |lane, [x, g, s], [y, pair]| {
                (0..len).for_each(|k| y[len - 1 - k] = x[k] * g[k] + s[0]);
                pair[1] += lane;
            })?;
        }
        assert!(widened(reversed.to_vec()?) == table(len, lanes, |lane, k| inputs.expected(lane, len - 1 - k)));
        assert!(widened(pair.to_vec()?) == table(2, lanes, |lane, k| 5.0 + (k * lane) as f64));
    }
    Ok(())
}

/// The sum, the largest value, and where that first occurs: a combiner that does not commute.
fn check_reductions<T: Scalar, C: Context>(context: &C, len: usize, lanes: usize, groups: usize) -> Outcome {
    let inputs = Inputs::<T, C>::new(context, len, lanes, groups)?;
    let identity = [0.0, f64::NEG_INFINITY, -1.0];
    let fold = |count, value: &dyn Fn(usize) -> f64| {
        (0..count).fold(identity, |[sum, top, at], k| {
            [sum + value(k), top.max(value(k)), if value(k) > top { k as f64 } else { at }]
        })
    };
    let along: Vec<_> = (0..lanes).map(|lane| fold(len, &|k| inputs.expected(lane, k))).collect();
    let across: Vec<_> = (0..len).map(|k| fold(lanes, &|lane| inputs.expected(lane, k))).collect();

    let (views, identity) = (inputs.views()?, identity.map(T::of));
    let map = |at, [x, g, s]: [Expr; 3]| [x * g + s, x * g + s, at];
    let combine = |[a, b, i]: [Expr; 3], [c, d, j]: [Expr; 3]| [a + c, b.max(d), d.gt(b).select(j, i)];
    let host_map = |at: usize, [x, g, s]: [T; 3]| [x * g + s, x * g + s, T::of(at as f64)];
    let host_combine = |[a, b, i]: [T; 3], [c, d, j]: [T; 3]| [a + c, b.max(d), if d > b { j } else { i }];
    for (found, expected) in [
        (program::reduce_elements(views, |at, x| map(at.element, x), identity, combine)?, &along),
        (program::reduce_lanes(views, |at, x| map(at.lane, x), identity, combine)?, &across),
        (program::reduce_elements_on_host(views, |at, x| host_map(at.element, x), identity, host_combine)?, &along),
        (program::reduce_lanes_on_host(views, |at, x| host_map(at.lane, x), identity, host_combine)?, &across),
    ] {
        for (k, found) in found.iter().enumerate() {
            assert!(widened(found.to_vec()?).into_iter().eq(expected.iter().map(|all| all[k])), "{len} by {lanes}");
        }
    }
    Ok(())
}

fn fixed_shapes() -> impl Iterator<Item = (usize, usize, usize)> {
    let small = LENGTHS.into_iter().flat_map(|len| [(len, 0, 0), (len, 1, 1), (len, 2, 1), (len, 6, 2)]);
    small.chain(LARGE.map(|(len, lanes)| (len, lanes, lanes.div_ceil(7))))
}

pub fn maps_match_a_plain_loop<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (len, lanes, groups) in fixed_shapes() {
        check_maps::<T, C>(context, len, lanes, groups)?;
        if len <= 300 {
            check_lane_maps::<T, C>(context, len, lanes, groups)?;
        }
    }
    Ok(())
}

pub fn reductions_match_a_plain_loop<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (len, lanes, groups) in fixed_shapes() {
        check_reductions::<T, C>(context, len, lanes, groups)?;
    }
    let x = Vector::from_fn(context, 100, 3, |lane, k| if (lane, k) == (1, 40) { T::nan() } else { T::one() })?;
    let [largest] = program::reduce_elements([&x], |_, x| x, [T::neg_infinity()], |[a], [b]| [a.max(b)])?;
    assert_eq!(largest.to_vec()?.into_iter().map(T::is_nan).collect::<Vec<_>>(), [false, true, false]);
    Ok(())
}

pub fn maps_and_reductions_take_any_shape<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_all(24, (0..70_usize, 1..40_usize, prop::sample::select(vec![1, 2, 5])), |(len, groups, repeat)| {
        check_maps::<T, C>(context, len, groups * repeat, groups)?;
        check_lane_maps::<T, C>(context, len % 2 * 3, groups * repeat, groups)?;
        check_reductions::<T, C>(context, len, groups * repeat, groups)
    })
}

type Pair = (fn(Expr, Expr) -> Expr, fn(f64, f64) -> f64);

const FUNCTIONS: [Pair; 15] = [
    (|x, _| x.sqrt(), |x, _| x.sqrt()),
    (|x, _| x.floor(), |x, _| x.floor()),
    (|x, _| x.exp(), |x, _| x.exp()),
    (|x, _| x.exp_m1(), |x, _| x.exp_m1()),
    (|x, _| x.ln(), |x, _| x.ln()),
    (|x, _| x.ln_1p(), |x, _| x.ln_1p()),
    (|x, _| x.sin(), |x, _| x.sin()),
    (|x, _| x.cos(), |x, _| x.cos()),
    (|x, _| x.tan(), |x, _| x.tan()),
    (|x, _| x.atan(), |x, _| x.atan()),
    (|x, _| x.tanh(), |x, _| x.tanh()),
    (|x, y| x.powf(y), f64::powf),
    (|x, y| x.abs() / y, |x, y| x.abs() / y),
    (|x, y| x.min(y), |x, y| -(-x).max_or_nan(-y)),
    (|x, y| x.max(y), Scalar::max_or_nan),
];

pub fn functions_are_accurate<T: Scalar, C: Context>(context: &C) -> Outcome {
    let special = [0.0, 1.0, 2.0, 0.5, 3.0, 1e-20, 1e-40, 1e12, 800.0, f64::INFINITY, f64::NAN];
    let sizes = special.into_iter().chain((1..30).map(|k| 0.013 * f64::from(k * k)));
    let values: Vec<T> = sizes.flat_map(|x| [T::of(x), T::of(-x)]).collect();
    let (count, pick) = (values.len(), |lane: usize, k: usize| values[[lane / values.len(), lane % values.len()][k]]);
    let x = Vector::from_fn(context, 2, count * count, pick)?;
    let mut y = Vector::zeros(context, FUNCTIONS.len(), count * count)?;
    program::map_lanes([&mut y], [&x], |_, [x], [y]| y.copy_from_slice(&FUNCTIONS.map(|(f, _)| f(x[0], x[1]))))?;
    for (lane, found) in y.to_vec()?.chunks(FUNCTIONS.len()).enumerate() {
        let [a, b] = from_fn(|k| pick(lane, k).widen());
        for (k, (found, (_, exact))) in found.iter().zip(FUNCTIONS).enumerate() {
            let expected = T::of(exact(a, b)).widen();
            let size = if expected.is_finite() { expected.abs().max(T::min_positive_value().widen()) } else { 0.0 };
            assert!(close(found.widen(), expected, 16.0 * T::epsilon().widen() * size), "{k} of {a}, {b}: {found}");
        }
    }
    Ok(())
}

pub fn bad_shapes_are_refused<C: Context>(context: &C) -> Outcome {
    let vector = |len, lanes| Vector::<f64, C>::zeros(context, len, lanes);
    let (mut y, four, short) = (vector(3, 6)?, vector(3, 4)?, vector(2, 6)?);
    let refused = |result| matches!(result, Err(Error::Broadcast { destination: 6, operand: 4, .. }));
    assert!(refused(program::map_elements([&mut y], [&four], |_, [x], [y]| *y = x)));
    assert!(refused(program::map_lanes([&mut y], [&four], |_, [x], [y]| y[0] = x[0])));
    assert!(refused(program::map_lanes_on_host([&mut y], [&four], |_, [x], [y]| y[0] = x[0])));
    assert!(refused(program::reduce_lanes([&y, &four], |_, [x, _]| [x], [0.0], |[a], [b]| [a + b]).map(drop)));
    assert!(matches!(program::map_elements([&mut y], [&short], |_, [x], [y]| *y = x), Err(Error::Shape { .. })));
    assert!(matches!(
        program::map_lanes([&mut y, &mut vector(3, 2)?], [&short], |_, _, _| ()),
        Err(Error::Shape { .. })
    ));
    assert!(matches!(program::map_lanes([&mut y], [&vector(20_000, 1)?], |_, _, _| ()), Err(Error::Limit { .. })));
    Ok(())
}

pub fn other_contexts_are_refused<C: Context>(context: &C, other: &C) -> Outcome {
    let (mut y, x) = (Vector::<f32, C>::zeros(context, 3, 2)?, Vector::zeros(other, 3, 2)?);
    let refused = |result| matches!(result, Err(Error::ContextMismatch { .. }));
    assert!(refused(program::map_elements([&mut y], [&x], |_, [x], [y]| *y = x)));
    assert!(refused(program::map_elements_on_host([&mut y], [&x], |_, [x], [y]| *y = x)));
    assert!(refused(program::reduce_elements([&y, &x], |_, [x, _]| [x], [0.0], |[a], [b]| [a + b]).map(drop)));
    Ok(())
}
