//! Loops of uneven length, bad indices, masks, progress, and launches that are misused.

use std::ops::ControlFlow;

use la_core::program::build::{Input, Int, Interface, Launch, Output, Program, Uniform};
use la_core::{Buffer, Context, Error, Progress, Scalar, Status, Vector};

use crate::harness::Outcome;
use crate::support::{rng, uniform};

/// Takes `x` through a chaotic map as many times as the lane asks, and counts the rounds.
struct Wandering {
    program: Program,
    x: Output,
    rounds: Input<i64>,
    limit: Uniform<Int>,
    count: Output<i64>,
}

impl Wandering {
    fn new() -> la_core::Result<Self> {
        let mut interface = Interface::new();
        let (x, rounds) = (interface.output("x"), interface.input_of::<i64>("rounds"));
        let (limit, count) = (interface.uniform_int("limit"), interface.output_of::<i64>("count"));
        let program = Program::build(&interface, |b| {
            let (wanted, history) = (rounds.get(0), b.scratch(2));
            let (value, done) = (b.var(x.get(0)), b.var_int(0));
            let limited = b.iterate(
                limit.get(),
                || done.get().lt(wanted),
                |round| {
                    value.set((3.0 * value.get()).sin() + history.get(round % 2) * 0.25);
                    history.set(round % 2, (-value.get()).exp().powf(0.3));
                    done.set(done.get() + 1);
                },
            );
            x.set(0, value.get());
            count.set(0, Int::select(limited, -1, done.get()));
        })?;
        Ok(Self { program, x, rounds, limit, count })
    }
}

pub fn uneven_lanes_keep_their_bits<T: Scalar, C: Context>(context: &C) -> Outcome {
    let this = Wandering::new()?;
    let run = |start: &[T], rounds: &[i64]| -> la_core::Result<_> {
        let mut x = Vector::from_slice(context, 1, start.len(), start)?;
        let (rounds, mut count) = (Buffer::from_slice(context, rounds)?, Buffer::zeros(context, start.len())?);
        let launch =
            Launch::new(&this.program, context, start.len()).uniform_int(this.limit, 9000).output(this.x, &mut x);
        launch.input_buffer(this.rounds, &rounds, start.len()).output_buffer(this.count, &mut count).run()?;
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
    let this = Wandering::new()?;
    let run = |rounds: i64, callback: &mut la_core::OnProgress<'_>| {
        let (mut x, mut count) = (Vector::constant(context, 1, 3, 0.5)?, Buffer::<i64, C>::zeros(context, 3)?);
        let rounds = Buffer::from_slice(context, &[rounds])?;
        let launch = Launch::new(&this.program, context, 3).uniform_int(this.limit, i64::MAX).output(this.x, &mut x);
        launch.input_buffer(this.rounds, &rounds, 1).output_buffer(this.count, &mut count).run_with_progress(callback)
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
    let mut interface = Interface::new();
    let (positions, entries) = (interface.input_of::<i64>("positions"), interface.input("entries"));
    let (found, codes) = (interface.output("found"), interface.output_of::<u32>("codes"));
    let program = Program::build(&interface, |b| {
        found.set(positions.get(1), entries.get(positions.get(0)));
        codes.set(0, b.checked_status(Status::Success));
    })?;
    let indices = Buffer::from_slice(context, &[2, 1, 3, 0, 0, 2, 0, -1, 1, i64::MIN, 1, 0_i64])?;
    let table = Vector::from_slice(context, 3, 1, &[10.0_f32, 20.0, 30.0])?;
    let (mut y, mut status) = (Vector::zeros(context, 2, 6)?, Buffer::<u32, C>::zeros(context, 6)?);
    let launch = Launch::new(&program, context, 6).input(entries, &table).input_buffer(positions, &indices, 6);
    launch.output(found, &mut y).output_buffer(codes, &mut status).run()?;
    let (good, bad) = (Status::Success, Status::IndexOutOfRange);
    assert_eq!(Status::from_codes(&status.to_vec()?)?, [good, bad, bad, bad, bad, good]);
    let y = y.to_vec()?;
    assert!(y[..2] == [0.0, 30.0] && y[2].is_nan() && y[3..10] == [0.0; 7] && y[10..] == [20.0, 0.0]);
    Ok(())
}

/// A backend may load such elements together, which must not depend on their alignment or reach past the lane.
pub fn consecutive_loads_are_checked_one_by_one<T: Scalar, C: Context>(context: &C) -> Outcome {
    const COUNT: usize = 9;
    let mut interface = Interface::new();
    let (position, entries) = (interface.input_of::<i64>("position"), interface.input("entries"));
    let (found, codes) = (interface.output("found"), interface.output_of::<u32>("codes"));
    let program = Program::build(&interface, |b| {
        let first = position.get(0);
        found.set_from(0, &std::array::from_fn::<_, COUNT, _>(|k| entries.get(first + k)));
        codes.set(0, b.checked_status(Status::Success));
    })?;
    let positions = [0, 4, 1, 6, 7, 8, 10, 12, 16, -4, i64::MAX - 3, i64::MIN];
    let (lanes, indices) = (positions.len(), Buffer::from_slice(context, &positions)?);
    for len in [16, 17] {
        let table = Vector::from_fn(context, len, lanes, |lane, k| T::of((lane * len + k) as f64))?;
        let (mut y, mut status) = (Vector::zeros(context, COUNT, lanes)?, Buffer::<u32, C>::zeros(context, lanes)?);
        let launch = Launch::new(&program, context, lanes).input(entries, &table);
        launch.input_buffer(position, &indices, lanes).output(found, &mut y).output_buffer(codes, &mut status).run()?;
        let (y, status) = (y.to_vec()?, Status::from_codes(&status.to_vec()?)?);
        for (lane, first) in positions.iter().enumerate() {
            let inside = |k: usize| usize::try_from(first.wrapping_add(k as i64)).ok().filter(|&index| index < len);
            let expected: Vec<_> = (0..COUNT).map(|k| inside(k).map(|index| (lane * len + index) as f64)).collect();
            let loaded = y[lane * COUNT..][..COUNT].iter().map(|value| (!value.is_nan()).then_some(value.widen()));
            assert_eq!(loaded.collect::<Vec<_>>(), expected, "from {first} of {len}");
            assert_eq!(status[lane] == Status::IndexOutOfRange, expected.contains(&None), "from {first} of {len}");
        }
    }
    Ok(())
}

pub fn masks_hold_truth_values<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut interface = Interface::new();
    let (mask, position) = (interface.input_of::<bool>("mask"), interface.input_of::<i64>("position"));
    let (changed, negated) = (interface.output_of::<bool>("changed"), interface.output_of::<bool>("negated"));
    let (sign, codes) = (interface.output("sign"), interface.output_of::<u32>("codes"));
    let program = Program::build(&interface, |b| {
        let chosen = mask.get(position.get(0));
        sign.set(0, chosen.select(1.0, -1.0));
        changed.set(0, changed.get(0));
        changed.set(1, true);
        b.when(!chosen, || changed.set(2, mask.get(0)));
        negated.set(0, !chosen);
        codes.set(0, b.checked_status(Status::Success));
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
            .input_buffer(mask, &given, lanes)
            .input_buffer(position, &index, lanes)
            .output(sign, &mut y)
            .output_buffer(changed, &mut flags)
            .output_buffer(negated, &mut opposite)
            .output_buffer(codes, &mut status)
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

pub fn a_misused_launch_is_an_error<C: Context>(context: &C) -> Outcome {
    let mut interface = Interface::new();
    let (x, y, gain) = (interface.input("x"), interface.output("y"), interface.uniform("gain"));
    let (spare, counts) = (interface.uniform_int("spare"), interface.input_of::<i32>("counts"));
    let program = Program::build(&interface, |_| y.set(0, gain.get() * x.get(2)))?;
    // It has the place in its interface that `x` has in the program's.
    let stranger = Interface::new().input("stranger");

    let values = Vector::from_slice(context, 3, 2, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0_f64])?;
    let (short, three_lanes) = (Vector::zeros(context, 2, 2)?, Vector::zeros(context, 3, 3)?);
    let (odd, mut results) = (Buffer::zeros(context, 3)?, Vector::zeros(context, 1, 2)?);
    macro_rules! launch {
        () => {
            Launch::new(&program, context, 2).output(y, &mut results).uniform(gain, 10.0)
        };
    }
    for (outcome, cause) in [
        (launch!().run(), "`x` is not bound"),
        (Launch::<f64, C>::new(&program, context, usize::MAX).run(), "the number of workers"),
        (Launch::new(&program, context, 2).output(y, &mut results).input(x, &values).run(), "`gain` is not bound"),
        (launch!().input(stranger, &values).run(), "`stranger` is not of this program's interface"),
        (launch!().input(x, &values).input(x, &values).run(), "`x` is bound twice"),
        (launch!().input(x, &short).run(), "`x` has 2 elements a worker, but the program uses 3"),
        (launch!().input(x, &three_lanes).run(), "lanes"),
        (launch!().input(x, &values).input_buffer(counts, &odd, 2).run(), "do not divide into 2 parts"),
        (launch!().input(x, &values).uniform_int(spare, u64::MAX).run(), "`spare` does not fit"),
    ] {
        let message = outcome.expect_err(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(results.to_vec()?, [0.0; 2]);
    launch!().input(x, &values).uniform_int(spare, 1).run()?;
    assert_eq!(results.to_vec()?, [30.0, 60.0]);
    Ok(())
}
