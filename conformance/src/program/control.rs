//! Loops of uneven length, bad indices, masks, progress, and the small LU.

use std::ops::ControlFlow;

use la_core::program::build::{Int, Launch, Program, SmallLu};
use la_core::{Buffer, Context, Error, Progress, Scalar, Status, Vector};

use crate::harness::Outcome;
use crate::support::{rng, uniform};

/// Takes `x` through a chaotic map as many times as the lane asks, and counts the rounds.
fn wandering() -> la_core::Result<Program> {
    Program::build(|b| {
        let (x, wanted, history) = (b.output("x"), b.input_i64("rounds").get(0), b.scratch(2));
        let (value, count) = (b.var(x.get(0)), b.var_int(0));
        let limited = b.iterate(
            b.uniform::<Int>("limit"),
            || count.get().lt(wanted),
            |round| {
                let slot = round - round / 2 * 2;
                value.set((3.0 * value.get()).sin() + history.get(slot) * 0.25);
                history.set(slot, (-value.get()).exp().powf(0.3));
                count.set(count.get() + 1);
            },
        );
        x.set(0, value.get());
        b.output_i64("count").set(0, Int::select(limited, -1, count.get()));
    })
}

pub fn uneven_lanes_keep_their_bits<T: Scalar, C: Context>(context: &C) -> Outcome {
    let program = wandering()?;
    let run = |start: &[T], rounds: &[i64]| -> la_core::Result<_> {
        let mut x = Vector::from_slice(context, 1, start.len(), start)?;
        let (rounds, mut count) =
            (Buffer::from_slice(context, rounds)?, Buffer::<i64, C>::zeros(context, start.len())?);
        let launch = Launch::new(&program, context, start.len()).uniform_int("limit", 9000).output("x", &mut x);
        launch.input_buffer("rounds", &rounds, start.len()).output_buffer("count", &mut count).run()?;
        Ok((x.to_vec()?, count.to_vec()?))
    };
    let (alone, _) = run(&[T::of(0.3)], &[5000])?;
    let mut start = uniform::<T>(&mut rng(1), 40_000);
    let mut rounds: Vec<i64> = (0..40_000).map(|lane| if lane % 997 == 5 { 200 } else { lane % 7 }).collect();
    let places = [0, 31, 32, 999, 39_999];
    places.into_iter().for_each(|lane| (start[lane], rounds[lane]) = (T::of(0.3), 5000));
    (start[1], rounds[2]) = (T::nan(), i64::MAX);
    let (values, counts) = run(&start, &rounds)?;
    assert!(places.iter().all(|&lane| values[lane] == alone[0]));
    rounds[2] = -1;
    assert!(counts == rounds);
    Ok(())
}

pub fn progress_is_reported_and_can_cancel<C: Context>(context: &C) -> Outcome {
    let program = wandering()?;
    let run = |rounds: i64, callback: &mut la_core::OnProgress<'_>| {
        let (mut x, mut count) = (Vector::constant(context, 1, 3, 0.5)?, Buffer::<i64, C>::zeros(context, 3)?);
        let rounds = Buffer::from_slice(context, &[rounds])?;
        let launch = Launch::new(&program, context, 3).uniform_int("limit", i64::MAX).output("x", &mut x);
        launch.input_buffer("rounds", &rounds, 1).output_buffer("count", &mut count).run_with_progress(Some(callback))
    };
    let mut seen = Vec::new();
    run(1000, &mut |progress: Progress| {
        seen.push((progress.done, progress.total));
        ControlFlow::Continue(())
    })?;
    assert!(seen.is_sorted() && seen.first() == Some(&(0, 3)) && seen.last() == Some(&(3, 3)));
    // These lanes would run for centuries.
    let mut calls = 0;
    let outcome = run(i64::MAX, &mut |_| {
        calls += 1;
        if calls < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    assert_eq!(outcome, Err(Error::Cancelled));
    Ok(())
}

pub fn a_bad_index_marks_only_its_lane<C: Context>(context: &C) -> Outcome {
    let program = Program::build(|b| {
        let (indices, y) = (b.input_i64("indices").first(2), b.output("y"));
        y.set(indices[1], b.input("table").get(indices[0]));
        b.output_u32("status").set(0, b.checked_status(Status::Success));
    })?;
    let indices = Buffer::from_slice(context, &[2, 1, 3, 0, 0, 2, 0, -1, 1, i64::MIN, 1, 0_i64])?;
    let table = Vector::from_slice(context, 3, 1, &[10.0_f32, 20.0, 30.0])?;
    let (mut y, mut status) = (Vector::zeros(context, 2, 6)?, Buffer::<u32, C>::zeros(context, 6)?);
    let launch = Launch::new(&program, context, 6).input("table", &table).input_buffer("indices", &indices, 6);
    launch.output("y", &mut y).output_buffer("status", &mut status).run()?;
    let (good, bad) = (Status::Success, Status::IndexOutOfRange);
    assert_eq!(Status::from_codes(&status.to_vec()?)?, [good, bad, bad, bad, bad, good]);
    let y = y.to_vec()?;
    assert!(y[..2] == [0.0, 30.0] && y[2].is_nan() && y[3..10] == [0.0; 7] && y[10..] == [20.0, 0.0]);
    Ok(())
}

pub fn masks_hold_truth_values<T: Scalar, C: Context>(context: &C) -> Outcome {
    let program = Program::build(|b| {
        let (given, flags) = (b.input_mask("given"), b.output_mask("flags"));
        let chosen = given.get(b.input_i64("index").get(0));
        b.output("y").set(0, chosen.select(1.0, -1.0));
        flags.set(0, flags.get(0));
        flags.set(1, true);
        b.when(!chosen, || flags.set(2, given.get(0)));
        b.output_mask("opposite").set(0, !chosen);
        b.output_u32("status").set(0, b.checked_status(Status::Success));
    })?;
    for lanes in [1, 5, 300] {
        let byte = |position: usize| [0, 1, 0, 2, 255, 0, 128_u8][position % 7];
        // Each lane has three bytes, so the indices −1 and 3 are out of range.
        let indices: Vec<i64> = (0..lanes as i64).map(|lane| (lane + 2) % 5 - 1).collect();
        let given = Buffer::from_vec(context, (0..3 * lanes).map(byte).collect())?;
        let (index, mut flags) = (Buffer::from_slice(context, &indices)?, given.try_clone()?);
        let (mut y, mut opposite) =
            (Vector::<T, C>::zeros(context, 1, lanes)?, Buffer::<u8, C>::zeros(context, lanes)?);
        let mut status = Buffer::<u32, C>::zeros(context, lanes)?;
        Launch::new(&program, context, lanes)
            .input_buffer("given", &given, lanes)
            .input_buffer("index", &index, lanes)
            .output("y", &mut y)
            .output_buffer("flags", &mut flags)
            .output_buffer("opposite", &mut opposite)
            .output_buffer("status", &mut status)
            .run()?;
        let (y, flags, opposite, status) = (y.to_vec()?, flags.to_vec()?, opposite.to_vec()?, status.to_vec()?);
        for (lane, &index) in indices.iter().enumerate() {
            let is_inside = (0..3).contains(&index);
            let chosen = is_inside && byte(3 * lane + index as usize) != 0;
            let first = u8::from(byte(3 * lane) != 0);
            assert_eq!(y[lane].widen(), if chosen { 1.0 } else { -1.0 }, "lane {lane} of {lanes}");
            assert_eq!(flags[3 * lane..][..3], [first, 1, if chosen { byte(3 * lane + 2) } else { first }]);
            assert_eq!(opposite[lane], u8::from(!chosen));
            assert_eq!(status[lane], if is_inside { Status::Success } else { Status::IndexOutOfRange }.code());
        }
    }
    Ok(())
}

pub fn small_lu_solves<T: Scalar, C: Context>(context: &C) -> Outcome {
    const LANES: usize = 50;
    for n in [1, 3, 8, 11] {
        let program = Program::build(|b| {
            let (a, x) = (b.input("a"), b.output("x"));
            let factors = SmallLu::factor(b, n, |i, j| a.get(i + j * n));
            x.set_from(0, &factors.solve(b, &x.first(n)));
            b.output_i32("regular").set(0, Int::select(factors.is_regular(), 1, 0));
        })?;
        let (mut a, rhs) = (uniform::<T>(&mut rng(2), n * n * LANES), uniform::<T>(&mut rng(3), n * LANES));
        // The first lane is singular, and the second has a zero where its first pivot would be.
        a[..n].fill(T::zero());
        a[n * n] = T::of(f64::from(n == 1));
        let matrices = Vector::from_slice(context, n * n, LANES, &a)?;
        let (mut x, mut regular) =
            (Vector::from_slice(context, n, LANES, &rhs)?, Buffer::<i32, C>::zeros(context, LANES)?);
        let launch = Launch::new(&program, context, LANES).input("a", &matrices).output("x", &mut x);
        launch.output_buffer("regular", &mut regular).run()?;
        assert!(regular.to_vec()?.into_iter().eq((0..LANES).map(|lane| i32::from(lane > 0))));
        for ((a, x), rhs) in a.chunks(n * n).zip(x.to_vec()?.chunks(n)).zip(rhs.chunks(n)).skip(1) {
            let size: f64 = x.iter().map(|x| x.widen().abs()).sum();
            for i in 0..n {
                let residual = (0..n).map(|j| a[i + j * n].widen() * x[j].widen()).sum::<f64>() - rhs[i].widen();
                assert!(residual.abs() <= 4.0 * n as f64 * T::epsilon().widen() * size, "n = {n}: {residual}");
            }
        }
    }
    Ok(())
}
