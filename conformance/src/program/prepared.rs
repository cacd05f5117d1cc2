//! Prepared maps and reductions, against plain loops.

use la_core::program::{Argument, ElementMap, Expr, LaneMap, MapOperand, Reduction, Site};
use la_core::{Buffer, Context, Result, Scalar, Vector};

use crate::harness::Outcome;

/// Small whole numbers, so that every sum and product below is exact.
fn digit(seed: usize, lane: usize, k: usize) -> f64 {
    ((seed + 5 * lane + 7 * k + lane * k / 3) % 11) as f64 - 5.0
}

fn digits<T: Scalar, C: Context>(context: &C, seed: usize, len: usize, lanes: usize) -> Result<Vector<T, C>> {
    Vector::from_fn(context, len, lanes, |lane, k| T::of(digit(seed, lane, k)))
}

#[track_caller]
fn assert_holds<T: Scalar, C: Context>(found: &Vector<T, C>, expected: impl Fn(usize, usize) -> f64) -> Outcome {
    for (at, value) in found.to_vec()?.into_iter().map(T::widen).enumerate() {
        let expected = expected(at / found.len(), at % found.len());
        assert!(value == expected || (value.is_nan() && expected.is_nan()), "element {at}: {value} for {expected}");
    }
    Ok(())
}

pub fn a_prepared_map_takes_any_number_of_operands<T: Scalar, C: Context>(context: &C) -> Outcome {
    for count in [1, 7] {
        // Each output gains the sum of the inputs up to its own.
        let map = ElementMap::new(count, count, |_, x, y| {
            y.iter_mut().enumerate().for_each(|(k, y)| *y += x[..=k].iter().map(MapOperand::value).sum::<Expr>());
        })?;
        for (len, lanes) in [(0, 2), (1, 1), (5, 3), (100, 40)] {
            let all =
                |first| (0..count).map(|k| digits::<T, C>(context, first + k, len, lanes)).collect::<Result<Vec<_>>>();
            let (inputs, mut outputs) = (all(0)?, all(20)?);
            map.run(&mut outputs, &inputs)?;
            for (j, y) in outputs.iter().enumerate() {
                assert_holds(y, |lane, k| digit(20 + j, lane, k) + (0..=j).map(|i| digit(i, lane, k)).sum::<f64>())?;
            }
        }
    }
    Ok(())
}

/// Positions in a table of 7, of which some are outside it.
fn position(lane: usize, k: usize) -> i32 {
    ((3 * lane + 2 * k) % 9) as i32 - 1
}

fn positions<C: Context>(context: &C, len: usize, lanes: usize) -> Result<Buffer<i32, C>> {
    Buffer::from_vec(context, (0..len * lanes).map(|at| position(at / len, at % len)).collect())
}

/// What the table of `table_lane` holds at the position of this element.
fn looked_up(table_lane: usize, lane: usize, k: usize) -> f64 {
    usize::try_from(position(lane, k)).ok().filter(|&at| at < 7).map_or(f64::NAN, |at| digit(1, table_lane, at))
}

pub fn prepared_maps_read_lanes_by_index<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (len, lanes) = (50, 6);
    let (table, indices) = (digits::<T, C>(context, 1, 7, 2)?, positions(context, len, lanes)?);
    let mut y = Vector::zeros(context, len, lanes)?;
    let gather = ElementMap::new(2, 1, |_, x, y| y[0] = x[0].get(x[1].integer()))?;
    gather.run([&mut y], [(&table).into(), Argument::integers(&indices, lanes)?])?;
    assert_holds(&y, |lane, k| looked_up(lane / 3, lane, k))?;

    // A matrix times a vector, of a size that is known only at the call.
    let product = ElementMap::new(2, 1, |at, x, y| {
        let (sum, columns) = (at.builder.var(0.0), x[1].length());
        let rows = x[0].length() / columns;
        at.builder.for_range(0, columns, |j| sum.set(sum.get() + x[0].get(j * rows + at.element) * x[1].get(j)));
        y[0] = sum.get();
    })?;
    product.run([&mut y], [&digits(context, 2, len * 7, lanes)?, &table])?;
    assert_holds(&y, |lane, k| (0..7).map(|j| digit(2, lane, j * len + k) * digit(1, lane / 3, j)).sum())?;

    let reversal = LaneMap::new(1, 1, |b, x, y| {
        b.for_range(0, y[0].length(), |k| y[0].set(k, x[0].get(x[0].length() - 1 - k)));
    })?;
    reversal.run([&mut y], [&table])?;
    assert_holds(&y, |lane, k| if k < 7 { digit(1, lane / 3, 6 - k) } else { f64::NAN })
}

pub fn prepared_reductions_read_lanes_by_index<T: Scalar, C: Context>(context: &C) -> Outcome {
    // The weighted sum of the entries found, and the number of positions outside the table.
    let map = |_: Site<'_>, x: &[MapOperand]| {
        let entry = x[0].get(x[1].integer());
        [entry.is_nan().select(0.0, entry * x[2].value()), entry.is_nan().select(1.0, 0.0)]
    };
    let add = |a: &[Expr], b: &[Expr]| [a[0] + b[0], a[1] + b[1]];
    let along = Reduction::over_elements(3, map, &[0.0; 2], add)?;
    let across = Reduction::over_lanes(3, map, &[0.0; 2], add)?;
    for (len, lanes) in [(3, 2), (70, 66)] {
        let (table, indices) = (digits::<T, C>(context, 1, 7, 2)?, positions(context, len, lanes)?);
        let weights = digits(context, 2, 1, lanes)?;
        let inputs =
            || Ok::<_, la_core::Error>([(&table).into(), Argument::integers(&indices, lanes)?, (&weights).into()]);
        let term = |result: usize, lane: usize, k: usize| match looked_up(2 * lane / lanes, lane, k) {
            entry if entry.is_nan() => [0.0, 1.0][result],
            entry => [entry * digit(2, lane, 0), 0.0][result],
        };
        for (result, (along, across)) in along.run(inputs()?)?.iter().zip(across.run(inputs()?)?).enumerate() {
            assert_eq!([along.len(), along.lanes(), across.len(), across.lanes()], [1, lanes, len, 1]);
            assert_holds(along, |lane, _| (0..len).map(|k| term(result, lane, k)).sum())?;
            assert_holds(&across, |_, k| (0..lanes).map(|lane| term(result, lane, k)).sum())?;
        }
    }
    Ok(())
}

pub fn the_sites_of_a_reduction_share_nothing<C: Context>(context: &C) -> Outcome {
    let ones = Vector::constant(context, 100, 100, 1.0_f64)?;
    let add = |a: &[Expr], b: &[Expr]| [a[0] + b[0], a[1] + b[1]];
    let map = |at: Site<'_>, x: &[MapOperand]| {
        let scratch = at.builder.scratch(1);
        scratch.set(0, scratch.get(0) + x[0].value());
        [scratch.get(0), (at.builder.lane() * 1000 + at.builder.item()).to_real()]
    };
    let sums = Reduction::over_elements(1, map, &[0.0; 2], add)?.run([&ones])?;
    assert_holds(&sums[0], |_, _| 100.0)?;
    assert_holds(&sums[1], |lane, _| (lane * 100_000 + 4950) as f64)?;
    let sums = Reduction::over_lanes(1, map, &[0.0; 2], add)?.run([&ones])?;
    assert_holds(&sums[1], |_, element| (4_950_000 + element * 100) as f64)?;
    let status = |at: Site<'_>, _: &[MapOperand]| [at.builder.checked_status(0).to_real(); 2];
    assert!(Reduction::over_lanes(1, status, &[0.0; 2], add).is_err());
    Ok(())
}

pub fn wrong_operands_of_prepared_calls_are_errors<C: Context>(context: &C) -> Outcome {
    let (x, longer, indices) =
        (digits::<f32, C>(context, 0, 4, 2)?, digits(context, 0, 5, 2)?, positions(context, 4, 2)?);
    let mut y = x.try_clone()?;
    let map = ElementMap::new(2, 1, |_, x, y| y[0] = x[0].value() + x[1].integer().to_real())?;
    let integers = || Argument::integers(&indices, 2);
    let sum = |count| Reduction::over_elements(1, |_, x| vec![x[0].value(); count], &[0.0], |a, b| [a[0] + b[0]]);
    for (outcome, cause) in [
        (map.run([&mut y], [&x]), "the number of inputs"),
        (map.run([&mut y], [(&x).into(), integers()?, integers()?]), "the number of inputs"),
        (map.run(Vec::<&mut Vector<f32, C>>::new(), [&x, &x]), "the number of outputs"),
        (map.run([&mut y], [&x, &x]), "input 1 holds reals, but is read as integers"),
        (map.run([&mut y], [integers()?, integers()?]), "input 0 holds integers, but is read as reals"),
        (map.run([&mut y], [(&longer).into(), integers()?]), "an input's length"),
        (Argument::<f32, C>::integers(&indices, 3).map(drop), "equal lanes"),
        (ElementMap::new(1, 0, |_, _, _| {}).map(drop), "needs an output"),
        (ElementMap::new(usize::MAX, 1, |_, _, _| {}).map(drop), "the number of inputs"),
        (sum(2).map(drop), "a reduction of 1 values is mapped to 2"),
        (sum(1)?.run([&x, &x]).map(drop), "the number of inputs"),
    ] {
        let message = outcome.expect_err(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_holds(&y, |lane, k| digit(0, lane, k))
}
