//! Sweeps, doses and chunks.

use std::ops::ControlFlow;

use manylane::model::{Error, Lanes, OdeModel, OdeOptions, Result, Simulation, Sweep, Warning};
use manylane::ode::OdeMethod;
use manylane::{Cpu, Progress, Scalar, Status};
use proptest::prelude::*;

use crate::{assert_near, fuzz};

const DECAY: &str = "times = [0, 1, 2]\nparameters.k = 1\nstates.y = { start = '2*k', rate = '-k*y' }";

/// Everything that a simulation gives.
#[derive(Default)]
struct Solved {
    outputs: Vec<f64>,
    statuses: Vec<Status>,
    end_times: Vec<f64>,
    event_times: Vec<f64>,
    warnings: Vec<Warning>,
}

fn solve<T: Scalar>(simulation: &Simulation<'_, T>) -> Result<Solved> {
    let (cpu, mut solved) = (Cpu::with_threads(1)?, Solved::default());
    let mut chunks = simulation.chunks(&cpu)?;
    for chunk in &mut chunks {
        let chunk = chunk?;
        assert_eq!(chunk.lanes().start, solved.statuses.len());
        solved.outputs.extend(chunk.outputs()?.into_iter().map(T::widen));
        solved.statuses.extend(chunk.reports().iter().map(|report| report.status));
        solved.end_times.extend(chunk.reports().iter().map(|report| report.end_time));
        solved.event_times.extend(chunk.first_event_times()?);
    }
    assert_eq!(solved.statuses.len(), simulation.lanes());
    Ok(Solved { warnings: chunks.warnings(), ..solved })
}

fn precisely(lanes: Lanes<'_>) -> Result<Simulation<'_, f64>> {
    Simulation::new(lanes, OdeOptions::new().rtol(1e-10))
}

#[test]
fn a_sweep_follows_the_closed_form_by_each_method_in_chunks_of_any_size() -> Result<()> {
    let model = OdeModel::parse(DECAY)?;
    let lanes = Lanes::new(&model).sweep(Sweep::linear("k", 0.5, 2.0, 7))?;
    let rates = (0..7).map(|lane| 0.5 + 0.25 * f64::from(lane));
    let exact: Vec<f64> = rates.flat_map(|k| [0.0, 1.0, 2.0].map(|t| 2.0 * k * (-k * t).exp())).collect();
    for method in [OdeMethod::Tsit5, OdeMethod::Rosenbrock, OdeMethod::Bdf] {
        let simulation = Simulation::<f64>::new(lanes.clone(), OdeOptions::new().method(method).rtol(1e-10))?;
        let whole = solve(&simulation)?;
        assert_near(&whole.outputs, &exact, 1e-6);
        assert!(whole.warnings.is_empty() && whole.event_times.iter().all(|time| time.is_nan()));
        for size in [0, 3, usize::MAX] {
            assert_eq!(solve(&simulation.clone().lanes_per_chunk(size))?.outputs, whole.outputs, "{method:?}, {size}");
        }
    }
    assert_near(&solve(&Simulation::<f32>::new(lanes, OdeOptions::new())?)?.outputs, &exact, 2e-3);
    Ok(())
}

#[test]
fn rows_vary_slowest_and_the_last_sweep_fastest() -> Result<()> {
    let model = OdeModel::parse(
        "times = [0]\nparameters = { a = 0, b = 0, own = 4 }\n[states]\n\
         digits = { start = '1000*own + 10*a + b', rate = 0 }\nrow = { start = 0, rate = 0 }",
    )?;
    let lanes = Lanes::new(&model).sweep(Sweep::linear("b", 1.0, 2.0, 2))?.column("row", &[7.0, 8.0][..])?;
    let solved = solve(&precisely(lanes.sweep(Sweep::linear("a", 3.0, 1.0, 3))?)?.lanes_per_chunk(5))?;
    let grid = [4031.0, 4021.0, 4011.0, 4032.0, 4022.0, 4012.0];
    assert_eq!(solved.outputs, [7.0, 8.0].map(|row| grid.map(|digits| [digits, row])).as_flattened().concat());

    let no_rows = Lanes::new(&model).column("a", Vec::new())?;
    assert!(solve(&precisely(no_rows)?)?.outputs.is_empty());
    Ok(())
}

#[test]
fn each_lane_gets_its_own_doses_in_order_and_lost_ones_are_counted() -> Result<()> {
    let model = OdeModel::parse(
        "times = [0, 4]\nparameters.at = 0\nstates.y = { start = 0, rate = '-0.5*y' }\n\
         doses = [{ time = 'at', add.y = '10*at' }, { time = 2, add.y = 1 }]",
    )?;
    let lanes = Lanes::new(&model).sweep(Sweep::linear("at", 1.0, 7.0, 4))?;
    let solved = solve(&precisely(lanes)?.lanes_per_chunk(3))?;
    let left_of = |amount: f64, time: f64| if time <= 4.0 { amount * (-0.5 * (4.0 - time)).exp() } else { 0.0 };
    let exact = [1.0, 3.0, 5.0, 7.0].map(|at| [0.0, left_of(10.0 * at, at) + left_of(1.0, 2.0)]);
    assert_near(&solved.outputs, exact.as_flattened(), 1e-7);
    assert!(
        matches!(&solved.warnings[..], [Warning::DoseOutsideSpan { times, lanes: 2, total: 4, .. }] if times == &[5.0, 7.0])
    );

    // Doses that no sweep reaches are shared by the lanes of a chunk, and still count for each.
    let shared = Lanes::new(&model).sweep(Sweep::linear("y", 0.0, 1.0, 5))?;
    assert!(solve(&precisely(shared)?)?.warnings.is_empty());
    let early = OdeModel::parse(&format!("{DECAY}\ndoses = [{{ time = -1, add.y = 1 }}]"))?;
    let lanes = Lanes::new(&early).sweep(Sweep::linear("k", 0.0, 1.0, 5))?;
    let warnings = solve(&precisely(lanes)?.lanes_per_chunk(2))?.warnings;
    assert!(matches!(&warnings[..], [Warning::DoseOutsideSpan { times, lanes: 5, total: 5, .. }] if times == &[-1.0]));
    Ok(())
}

#[test]
fn an_event_stops_a_lane_and_a_failed_lane_is_nan_throughout() -> Result<()> {
    let model = OdeModel::parse(
        "times = [0, 1, 3]\nevents = [{ when = 'h < 0' }]\n[states]\n\
         h = { start = 0, rate = 'v' }\nv = { start = 0, rate = -10 }",
    )?;
    let solved = solve(&precisely(Lanes::new(&model).column("h", vec![20.0, f64::NAN, 50.0])?)?)?;
    const NAN: f64 = f64::NAN;
    let exact = [[20.0, 0.0, 15.0, -10.0, NAN, NAN], [NAN; 6], [50.0, 0.0, 45.0, -10.0, 5.0, -30.0]];
    assert_near(&solved.outputs, exact.as_flattened(), 1e-8);
    assert_near(&solved.event_times, &[2.0, NAN, NAN], 1e-8);
    assert_eq!(solved.statuses, [Status::Success, Status::NotFinite, Status::Success]);
    Ok(())
}

#[test]
fn f32_counts_unix_seconds_from_the_first_and_reports_the_true_times() -> Result<()> {
    let text = "times = [1700000000, 1700000010, 1700000020]\nstates.x = { start = 0, rate = 1 }\n\
                doses = [{ time = 1700000005, add.x = 100 }]\nevents = [{ when = 'x > 113' }]";
    let model = OdeModel::parse(text)?;
    let simulation = Simulation::<f32>::new(Lanes::new(&model), OdeOptions::new())?;
    assert!(simulation.times_need_f64() && !precisely(Lanes::new(&model))?.times_need_f64());
    let solved = solve(&simulation)?;
    assert_near(&solved.outputs, &[0.0, 110.0, f64::NAN], 1e-3);
    assert_near(&[solved.event_times[0], solved.end_times[0]], &[1_700_000_013.0; 2], 1e-3);

    let timed = OdeModel::parse(&text.replace("x > 113", "t > 0"))?;
    let refused = Simulation::<f32>::new(Lanes::new(&timed), OdeOptions::new());
    assert!(matches!(refused, Err(Error::CoarseTimes { first: 1.7e9, span: 20.0, .. })));
    Ok(())
}

#[test]
fn running_out_of_steps_suggests_a_stiff_method() -> Result<()> {
    let model = OdeModel::parse("times = [0, 1]\nstates.y = { start = 0, rate = '1e6*(1 - y)' }")?;
    let by =
        |method| solve(&Simulation::<f64>::new(Lanes::new(&model), OdeOptions::new().method(method).max_steps(500))?);
    assert!(matches!(by(OdeMethod::Tsit5)?.warnings[..], [Warning::MayBeStiff { .. }]));
    assert_near(&by(OdeMethod::Rosenbrock)?.outputs, &[0.0, 1.0], 1e-6);
    let by_default = solve(&Simulation::<f64>::new(Lanes::new(&model), OdeOptions::new().max_steps(500))?)?;
    assert_near(&by_default.outputs, &[0.0, 1.0], 1e-6);
    assert!(by_default.warnings.is_empty());
    Ok(())
}

#[test]
fn progress_counts_the_lanes_of_all_chunks_and_can_cancel() -> Result<()> {
    let (model, cpu) = (OdeModel::parse(DECAY)?, Cpu::with_threads(1)?);
    let simulation = precisely(Lanes::new(&model).sweep(Sweep::linear("k", 0.0, 1.0, 10))?)?.lanes_per_chunk(4);
    let (mut chunks, mut seen) = (simulation.chunks(&cpu)?, Vec::new());
    let mut record = |progress: Progress| {
        seen.push((progress.done, progress.total));
        ControlFlow::Continue(())
    };
    while chunks.next_with_progress(&mut record).transpose()?.is_some() {}
    assert!(seen.is_sorted() && [(4, 10), (8, 10), (10, 10)].iter().all(|end| seen.contains(end)), "{seen:?}");

    let mut chunks = simulation.chunks(&cpu)?;
    let cancelled = chunks.next_with_progress(|_| ControlFlow::Break(()));
    assert!(matches!(cancelled, Some(Err(Error::Core(manylane::Error::Cancelled)))) && chunks.next().is_none());
    Ok(())
}

#[test]
fn bad_lanes_and_options_are_refused_by_name() -> Result<()> {
    let model = OdeModel::parse(DECAY)?;
    let swept = |name, to, count| Lanes::new(&model).sweep(Sweep::linear(name, 0.0, to, count));
    assert!(
        matches!(swept("q", 1.0, 2), Err(Error::UnknownName { name, known, .. }) if name == "q" && known == ["k", "y"])
    );
    assert!(matches!(swept("k", 1.0, 2)?.column("k", vec![1.0]), Err(Error::VariedTwice { name, .. }) if name == "k"));
    assert!(matches!(swept("k", 1.0, usize::MAX), Err(Error::TooManyLanes { .. })));
    assert!(matches!(swept("k", 1.0, 1 << 36)?.column("y", vec![0.0; 2]), Err(Error::TooManyLanes { .. })));
    let ragged = Lanes::new(&model).column("k", vec![1.0])?.column("y", vec![1.0; 2]);
    for (refused, cause) in [
        (swept("k", 1.0, 0), "a count from 1"),
        (swept("k", f64::NAN, 2), "`k` needs finite ends"),
        (ragged, "`y` has 2 values, but there are 1 rows"),
    ] {
        let message = refused.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let simulation = Simulation::<f32>::new(Lanes::new(&model), OdeOptions::new().rtol(1e-9))?;
    assert!(simulation.chunks(&Cpu::with_threads(1)?).unwrap_err().to_string().contains("rtol is 1e-9"));
    Ok(())
}

proptest! {
    #![proptest_config(fuzz::seeded())]

    #[test]
    fn a_sweep_between_any_ends_goes_steadily_from_one_to_the_other(
        ends in prop::array::uniform2(-1.0..1.0_f64),
        scale in prop::sample::select(vec![1e-300, 1.0, f64::MAX]),
        count in 2..20_usize,
    ) {
        let model = OdeModel::parse("times = [0]\nstates.y = { start = 0, rate = 0 }")?;
        let [from, to] = ends.map(|end| end * scale);
        let values = solve(&precisely(Lanes::new(&model).sweep(Sweep::linear("y", from, to, count))?)?)?.outputs;
        prop_assert_eq!([values[0], values[count - 1]], [from, to]);
        let step = (ends[1] - ends[0]) / (count - 1) as f64;
        prop_assert!(values.windows(2).all(|pair| (pair[1] / scale - pair[0] / scale - step).abs() < 1e-12));
    }
}
