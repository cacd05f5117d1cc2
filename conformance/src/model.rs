//! Model files and their fits, against closed forms and finite differences.

use std::ops::ControlFlow;

use la_core::{Context, Scalar, Status};
use la_model::{
    ArrayFitting, Arrays, Error, FitModel, FitSettings, Fitting, GroupFit, Lanes, Observations, OdeModel, OdeOptions,
    Result, Simulation, Table,
};
use la_solve::fit::FitOptions;
use la_solve::ode::OdeMethod;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::Outcome;

const METHODS: [OdeMethod; 3] = [OdeMethod::Auto, OdeMethod::Rosenbrock, OdeMethod::Bdf];

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0) || (a.is_nan() && b.is_nan());
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(near), "{found:?} is not {expected:?}");
}

/// The outputs and their sensitivities, of lanes that must succeed.
fn solve<C: Context>(
    context: &C,
    lanes: Lanes<'_>,
    method: OdeMethod,
    chosen: &[&str],
) -> Result<(Vec<f64>, Vec<f64>)> {
    let options = OdeOptions::new().method(method).rtol(1e-10).atol(1e-11);
    let simulation = Simulation::<f64>::new(lanes, options)?.sensitivities(chosen)?;
    let chunk = simulation.chunks(context)?.next().expect("there is a lane")?;
    assert!(chunk.reports().iter().all(|report| report.status.is_success()), "{method:?}: {:?}", chunk.reports());
    Ok((chunk.outputs()?, chunk.sensitivities()?))
}

fn fit<C: Context>(context: &C, model: &FitModel, table: &Table<'_>, settings: FitSettings) -> Result<Vec<GroupFit>> {
    Ok(Fitting::new(&Observations::new(model, table)?, settings)?.run(context)?.fits)
}

/// Every part of the language has an output of its own.
pub fn the_language_has_its_closed_forms<C: Context>(context: &C) -> Outcome {
    let model = OdeModel::parse(
        r#"
        times = { from = 0, to = 4, count = 3 }
        outputs = ["left", "product", "lit", "stepped", "infused", "clock", "hot"]
        parameters = { k = 0.5, speed = 1 }
        definitions = { left = "half(twice)", twice = "2*a" }
        functions.half = { of = ["x"], is = "x/2" }
        tables.light = { x = [1, 1.001, 1.002], y = [0, 1000, 0] }
        tables.stairs = { x = [1, 3], y = [2, 5], between = "step" }
        reactions = [{ equation = "2 a -> product", rate = "k*a^2" }]
        doses = [{ time = 0.5, add = { infused = 3 }, every = 1.25, count = 2, over = 0.5 }]
        events = [{ when = "clock > 1 and t > 1.5", set = { speed = "3*speed" } }]
        [states]
        a.start = 1
        product.start = 0
        lit = { start = 0, rate = "light(t)" }
        stepped = { start = 0, rate = "stairs(t)" }
        infused.start = 0
        clock = { start = 0, rate = "speed" }
        hot = { start = 0, rate = "if(a < 0.5, 1, 0)" }
        "#,
    )?;
    let expected = [
        [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [1.0 / 3.0, 1.0 / 3.0, 1.0, 4.0, 4.5, 3.0, 1.0],
        [0.2, 0.4, 1.0, 11.0, 6.0, 9.0, 3.0],
    ];
    for method in METHODS {
        assert_near(&solve(context, Lanes::new(&model), method, &[])?.0, expected.as_flattened(), 1e-6);
    }
    Ok(())
}

/// A constraint carries the first event's jump to the second one's test.
pub fn events_of_a_file_can_cascade<C: Context>(context: &C) -> Outcome {
    let model = OdeModel::parse(
        r#"
        times = [0, 1, 2]
        outputs = ["x", "before", "after", "begun", "dropped"]
        parameters = { before = 0, after = 0, begun = 0, dropped = 0 }
        states.x = { start = 0, rate = "1" }
        states.twice = { start = 1, rate = "twice - 2*x", mass = 0 }
        events = [
            { cascade = true, when = "t == 1", set = { x = "x + 10" } },
            { cascade = true, when = "t >= 1", remember = { old = "x" }, set = { before = "old" } },
            { cascade = true, when = "twice > 20", set = { after = "twice" } },
            { cascade = true, when = "1", at_start = true, set = { begun = "begun + 1" } },
            { cascade = true, when = "t >= 1 and x < 5", persistent = false, set = { dropped = 1 } },
        ]
        "#,
    )?;
    let expected = [[0.0, 0.0, 0.0, 1.0, 0.0], [11.0, 1.0, 22.0, 1.0, 0.0], [12.0, 1.0, 22.0, 1.0, 0.0]];
    for method in METHODS {
        assert_near(&solve(context, Lanes::new(&model), method, &[])?.0, expected.as_flattened(), 1e-8);
    }
    Ok(())
}

pub fn a_test_that_holds_only_briefly_fires<C: Context>(context: &C) -> Outcome {
    let model = OdeModel::parse(
        r#"
        times = [0, 100]
        outputs = ["plain", "cascading", "timed", "never"]
        parameters = { plain = 0, cascading = 0, timed = 0, never = 0 }
        states.x = { start = 0, rate = "1" }
        events = [
            { when = "x > 30.11 and x < 30.12", set = { plain = "plain + x" } },
            { cascade = true, when = "40.11 <= x <= 40.12", set = { cascading = "cascading + x" } },
            { cascade = true, when = "x > 50.11 and t < 50.12", set = { timed = "timed + x" } },
            { when = "x > 60.12 and x < 60.11", set = { never = 1 } },
        ]
        "#,
    )?;
    for method in [OdeMethod::Tsit5, OdeMethod::Bdf] {
        assert_near(&solve(context, Lanes::new(&model), method, &[])?.0[4..], &[30.11, 40.11, 50.11, 0.0], 1e-8);
    }
    Ok(())
}

/// Random points of a model in which a start, a lag, an infusion's length, an event and a test all move.
pub fn sensitivities_match_finite_differences<C: Context>(context: &C) -> Outcome {
    const NAMES: [&str; 6] = ["k", "first", "lag", "length", "level", "gut"];
    const STEP: f64 = 1e-4;
    let model = OdeModel::parse(
        r#"
        times = [0, 3.1, 9]
        outputs = ["gut", "seen"]
        parameters = { k = 1, first = 1, lag = 1, length = 1, level = 1, gain = 1 }
        definitions.seen = "gain*body/first"
        states.gut = { start = 1, rate = "-k*gut" }
        states.body = { start = "first^2/4", rate = "k*gut - if(body > level, 0.1, 0.05)*body" }
        doses = [{ time = "lag", add = { gut = "2*first" } }, { time = "4 + lag", add = { body = 2 }, over = "length" }]
        events = [{ when = "body > 1.7*level", set = { gain = "gain + k", gut = "gut + 0.5" } }]
        "#,
    )?;
    let mut random = ChaCha8Rng::seed_from_u64(16);
    let points: Vec<[f64; 6]> = (0..6).map(|_| NAMES.map(|_| random.random_range(0.8..1.2))).collect();
    // Each point as it is, and then with each value a step down and a step up.
    let (copies, mut lanes) = (1 + 2 * NAMES.len(), Lanes::new(&model));
    for (j, name) in NAMES.iter().enumerate() {
        let shift = |copy: usize| STEP * (f64::from(copy == 2 * j + 2) - f64::from(copy == 2 * j + 1));
        let values = points.iter().flat_map(|point| (0..copies).map(move |copy| point[j] + shift(copy)));
        lanes = lanes.column(name, values.collect::<Vec<_>>())?;
    }
    for method in METHODS {
        let (outputs, sensitivities) = solve(context, lanes.clone(), method, &NAMES)?;
        let len = outputs.len() / lanes.count();
        for (y, found) in outputs.chunks(copies * len).zip(sensitivities.chunks(copies * len * NAMES.len())) {
            let slope = |at: usize, j: usize| (y[(2 * j + 2) * len + at] - y[(2 * j + 1) * len + at]) / (2.0 * STEP);
            let expected: Vec<f64> =
                (0..len * NAMES.len()).map(|entry| slope(entry / NAMES.len(), entry % NAMES.len())).collect();
            assert_near(&found[..expected.len()], &expected, 3e-4);
        }
    }
    Ok(())
}

/// A dose makes a test true, and the event's time is then the dose's. Repeated doses meet outputs that they round past.
pub fn doses_fire_events_and_meet_their_outputs<C: Context>(context: &C) -> Outcome {
    let model = OdeModel::parse(
        r#"
        times = [0, 0.3, 0.7, 2]
        parameters = { lag = 1, k = 0.1, length = 0 }
        states = { A = { start = 0, rate = "-k*A" }, count.start = 0, B = { start = 0, rate = "-B" } }
        events = [{ when = "A > 5", set = { k = "10*k" } }]
        doses = [
            { time = "lag", add.A = 10 },
            { time = 0, add.count = 1, every = 0.1, count = 8 },
            { time = 1.5, add.B = 1, over = "length" },
        ]
        "#,
    )?;
    let (a, b) = (10.0 / 1_f64.exp(), (-0.5_f64).exp());
    for method in METHODS {
        let (outputs, sensitivities) = solve(context, Lanes::new(&model), method, &["lag", "k", "length"])?;
        assert_near(&outputs, &[0.0, 1.0, 0.0, 0.0, 4.0, 0.0, 0.0, 8.0, 0.0, a, 8.0, b], 1e-6);
        assert_near(&sensitivities[27..], &[a, -10.0 * a, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.5 * b], 1e-5);
    }
    Ok(())
}

/// A decay over 15 powers of ten, and a lag that the data would have before the start.
pub fn a_long_tail_and_a_lost_dose_mislead_no_fit<T: Scalar, C: Context>(context: &C) -> Outcome {
    let ode = OdeModel::parse(
        "parameters = { k = 1, lag = 0 }\nstates.A = { start = 0, rate = '-k*A' }\ndoses = [{ time = 'lag', add.A = 1 }]",
    )?;
    let times = [1.0, 4.0, 12.0, 24.0];
    let table =
        |lag: f64| Table::new(4).column("t", &times[..]).column("y", times.map(|t| (-1.5 * (t - lag)).exp()).to_vec());
    let model = FitModel::of_ode(&ode, "t", &["log(y) = log(A)"], &["k", "lag"])?;
    let settings = FitSettings::starting_at(&[0.7, 0.1]).precision(T::KIND);
    assert_near(&fit(context, &model, &table(0.5), settings.clone())?[0].parameters, &[1.5, 0.5], 1e-3);
    let early = fit(context, &model, &table(-0.5), settings)?.remove(0);
    assert!(!early.status.is_success() && early.last_parameters[1] >= 0.0, "{early:?}");
    Ok(())
}

/// Groups of noise have no decay to find, whatever the floor is.
pub fn a_group_of_noise_stops_no_shared_fit<C: Context>(context: &C) -> Outcome {
    let (model, mut random) = (FitModel::parse("y = a*exp(-k*t) + c", &["a", "k", "c"])?, ChaCha8Rng::seed_from_u64(5));
    for _ in 0..6 {
        let t: Vec<f64> = (0..60).map(|row| f64::from(row % 12)).collect();
        let value = |(row, t): (usize, &f64)| match row / 12 {
            4 => 5.0 + random.random_range(-30.0..30.0),
            group => 5.0 + 50.0 * (-(0.5 + 0.1 * group as f64) * t).exp() + random.random_range(-0.5..0.5),
        };
        let y: Vec<f64> = t.iter().enumerate().map(value).collect();
        let table = Table::new(60).column("t", t).column("y", y).groups((0..60).map(|row| (row / 12).to_string()));
        let fits = fit(
            context,
            &model,
            &table,
            FitSettings::starting_at(&[50.0, 1.0, 1.0]).options(FitOptions::new().share(2)),
        )?;
        assert!(
            fits[..4].iter().all(|fit| fit.status.is_success() && (fit.parameters[2] - 5.0).abs() < 3.0),
            "{fits:?}"
        );
    }
    Ok(())
}

/// Subjects differ in their weights, doses and number of samples. The third has a sample before the start.
pub fn subjects_fit_with_their_own_doses<T: Scalar, C: Context>(context: &C) -> Outcome {
    let ode = OdeModel::parse("parameters = { k = 1, V = 1, weight = 1 }\nstates.A = { start = 0, rate = '-k*A' }")?;
    let model = FitModel::of_ode(&ode, "hour", &["level = A/(V*weight)"], &["k", "V"])?.dose("A", "amount")?;
    let mut rows = Vec::new();
    for (subject, weight, samples) in [(0.0, 2.0, 4), (1.0, 3.0, 9), (2.0, 1.0, 4)] {
        let doses = [(0.0, 10.0), (1.0 + subject, 5.0)];
        for hour in (0..samples).map(|sample| f64::from(sample) + 1.0) {
            // The sample at the time of the second dose comes first, and so is a trough.
            let amount: f64 =
                doses.iter().filter(|dose| dose.0 < hour).map(|dose| dose.1 * (-0.3 * (hour - dose.0)).exp()).sum();
            rows.extend((hour == 1.0).then_some([subject, weight, 0.0, 10.0, 0.0]));
            rows.push([subject, weight, hour, 0.0, amount / (1.5 * weight)]);
            rows.extend((hour == doses[1].0).then_some([subject, weight, hour, 5.0, 0.0]));
        }
    }
    rows.push([2.0, 1.0, -1.0, 0.0, 0.0]);
    let table = Table::new(rows.len()).groups(rows.iter().map(|row| row[0].to_string()));
    let column = |at: usize| rows.iter().map(|row| row[at]).collect::<Vec<_>>();
    let table = (1..)
        .zip(["weight", "hour", "amount", "level"])
        .fold(table, |table, (at, name)| table.column(name, column(at)));
    for options in [FitOptions::new(), FitOptions::new().share(0)] {
        let fits =
            fit(context, &model, &table, FitSettings::starting_at(&[1.0, 1.0]).precision(T::KIND).options(options))?;
        assert_eq!(
            fits.iter().map(|fit| fit.status).collect::<Vec<_>>(),
            [Status::Success, Status::Success, Status::InvalidInput]
        );
        fits[..2]
            .iter()
            .for_each(|fit| assert_near(&fit.parameters, &[0.3, 1.5], 3.0 * T::epsilon().widen().powf(0.4)));
    }
    Ok(())
}

/// The solution has a pole at `1/k`, which some trials bring before the last sample.
pub fn a_trial_that_blows_up_is_rejected<C: Context>(context: &C) -> Outcome {
    let ode = OdeModel::parse("parameters.k = 1\nstates.y = { start = 1, rate = 'k*y^2' }")?;
    let times = [0.2, 0.5, 0.8, 1.0];
    let table = Table::new(4).column("t", &times[..]).column("y", times.map(|t| 1.0 / (1.0 - 0.95 * t)).to_vec());
    let model = FitModel::of_ode(&ode, "t", &["y = y"], &["k"])?;
    assert_near(&fit(context, &model, &table, FitSettings::starting_at(&[0.5]))?[0].parameters, &[0.95], 1e-6);
    assert_eq!(fit(context, &model, &table, FitSettings::starting_at(&[2.0]))?[0].status, Status::NotFinite);
    let scattered =
        FitSettings::starting_at(&[2.0]).options(FitOptions::new().bound(0, 0.01, 100.0)).random_starts(16, 1);
    assert_near(&fit(context, &model, &table, scattered)?[0].parameters, &[0.95], 1e-6);
    Ok(())
}

/// The analysis of covariance: lines with their own intercepts and one slope.
pub fn a_shared_slope_has_the_pooled_errors<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (x, y) = (vec![0.0, 1.0, 2.0, 1.0, 3.0, 5.0], vec![0.0, 2.0, 1.0, 5.0, 9.0, 10.0]);
    let table = Table::new(6).column("x", x).column("y", y).groups(["A", "A", "A", "B", "B", "B"]);
    let settings = FitSettings::starting_at(&[0.0, 0.0]).options(FitOptions::new().share(1)).precision(T::KIND);
    let fits = fit(context, &FitModel::parse("y = a + b*x", &["a", "b"])?, &table, settings)?;
    // Within the groups, the sums of squares and products are xx = 10, xy = 11 and yy = 16.
    let (slope, variance): (f64, f64) = (1.1, (16.0 - 12.1) / 3.0);
    for (fit, (mean_x, mean_y)) in fits.iter().zip([(1.0, 1.0), (3.0, 8.0)]) {
        let shared = variance / 10.0;
        assert_near(&fit.parameters, &[mean_y - slope * mean_x, slope], 1e-3);
        assert_near(
            &fit.covariance,
            &[variance / 3.0 + mean_x * mean_x * shared, -mean_x * shared, -mean_x * shared, shared],
            1e-3,
        );
        assert_eq!(fit.degrees_of_freedom, 3);
    }
    Ok(())
}

/// No sample is early enough to show the absorption.
pub fn an_undetermined_rate_leaves_the_others_visible<C: Context>(context: &C) -> Outcome {
    let times = [24.0, 36.0, 48.0, 72.0, 96.0];
    let levels = times.map(|t: f64| 12.5 * (-0.02 * t).exp() + if t == 24.0 { 0.2 } else { 0.0 });
    let table = Table::new(5).column("t", &times[..]).column("y", &levels[..]);
    let decay = fit(
        context,
        &FitModel::parse("y = 100/V*exp(-k*t)", &["V", "k"])?,
        &table,
        FitSettings::starting_at(&[9.0, 0.01]),
    )?;
    let ode = OdeModel::parse(
        "parameters = { V = 1, k = 1, ka = 1 }\nstates.gut = { start = 100, rate = '-ka*gut' }\n\
         states.C = { start = 0, rate = 'ka*gut/V - k*C' }",
    )?;
    let names = ["V", "k", "ka"];
    for model in [
        FitModel::parse("y = 100/V*ka/(ka - k)*(exp(-k*t) - exp(-ka*t))", &names)?,
        FitModel::of_ode(&ode, "t", &["y = C"], &names)?,
    ] {
        let found = fit(context, &model, &table, FitSettings::starting_at(&[9.0, 0.01, 1.0]))?.remove(0);
        assert_eq!((found.status, &found.undetermined[..]), (Status::Undetermined, &[2][..]));
        assert_near(&found.parameters, &[decay[0].parameters[0], decay[0].parameters[1], f64::NAN], 0.06);
        assert_near(&[found.rss, found.standard_errors[1]], &[decay[0].rss, decay[0].standard_errors[1]], 1e-4);
    }
    Ok(())
}

/// Arrays that broadcast in different ways, with a masked pixel and with or without a masked point.
pub fn a_stack_fits_from_its_own_starts<C: Context>(context: &C) -> Outcome {
    fn reader(all: &[f64]) -> impl Fn(usize, &mut [f64]) -> la_core::Result<()> + Sync {
        |at, part| {
            part.copy_from_slice(&all[at..][..part.len()]);
            Ok(())
        }
    }
    let (x, floors): (Vec<f64>, _) = ((0..40).map(f64::from).collect(), [1.0, 7.0]);
    let truth = |pixel: usize| [2.0 + pixel as f64, 5.0 + 6.0 * pixel as f64];
    let value = |pixel: usize, x: f64| truth(pixel)[0] * (-(x - truth(pixel)[1]).powi(2)).exp() + floors[pixel / 3];
    let mut y: Vec<f64> = (0..240).map(|at| if at / 40 == 4 { f64::NAN } else { value(at / 40, x[at % 40]) }).collect();
    for equation in ["y = a*exp(-(x - m)^2) + floor", "y = a*exp(-(x - m)^2) + floor", "y - floor = a*exp(-(x - m)^2)"]
    {
        let model = FitModel::parse(equation, &["a", "m"])?
            .start_formulas(&["max(y) - floor", "mean(x*(y - min(y)))/mean(y - floor)"])?;
        let arrays = Arrays::new().array("x", &[40], reader(&x)).array("y", &[2, 3, 40], reader(&y)).array(
            "floor",
            &[2, 1, 1],
            reader(&floors),
        );
        let (fitting, mut chunks) = (ArrayFitting::new(&model, arrays, FitSettings::new())?, Vec::new());
        fitting.run(context, |fits| {
            chunks.push(fits);
            Ok(())
        })?;
        let expected: Vec<f64> =
            (0..6).flat_map(|pixel| if pixel == 4 { [f64::NAN; 2] } else { truth(pixel) }).collect();
        assert_near(&chunks[0].parameters, &expected, 1e-7);
        assert_eq!((fitting.shape(), chunks[0].statuses[4]), (&[2, 3][..], Status::TooFewPoints));
        let cancelled = fitting.run_with_progress(context, |_| Ok(()), |_| ControlFlow::Break(()));
        assert_eq!(cancelled.err(), Some(Error::Core(la_core::Error::Cancelled)));
        drop(fitting);
        y[6] = f64::NAN;
    }
    Ok(())
}

#[doc(hidden)]
#[macro_export]
macro_rules! model_cases {
    ($settings:tt) => {
        $crate::cases!($settings, model = $crate::model,
            per_scalar: [subjects_fit_with_their_own_doses, a_shared_slope_has_the_pooled_errors,
                a_long_tail_and_a_lost_dose_mislead_no_fit],
            once: [
                the_language_has_its_closed_forms, sensitivities_match_finite_differences,
                a_trial_that_blows_up_is_rejected, an_undetermined_rate_leaves_the_others_visible,
                a_stack_fits_from_its_own_starts, doses_fire_events_and_meet_their_outputs,
                a_group_of_noise_stops_no_shared_fit, events_of_a_file_can_cascade, a_test_that_holds_only_briefly_fires,
            ],
        );
    };
}
