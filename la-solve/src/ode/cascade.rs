//! Which programs solve a batch. A lane that one does not suit is handed on, and starts again in the next:
//! from an explicit method to a stiff one, and from fixed pivots to dense factors with pivoting.
//!
//! A lane decides that from its own steps, so its result does not depend on its neighbours.

use std::ops::ControlFlow;

use la_core::{Buffer, Context, Progress, Result, Scalar, ScalarKind, Status};

use super::definition::Ode;
use super::plan::Plan;
use super::ports::PORTS;
use super::problem::Problem;
use super::solution::OdeSolution;
use super::variant::{MAX_DENSE_ROSENBROCK_STATES, OdeMethod, Variant};
use super::{bdf, subset};

/// Vern9 is the faster from this tolerance down, or from the second where outputs or pacing limit its steps.
const VERN9_RTOL: f64 = 1e-7;
const VERN9_RTOL_IN_SHORT_STEPS: f64 = 1e-10;
const MANY_OUTPUTS: usize = 100;
/// With more states than this and a dense Jacobian, BDF gains more by keeping its factors than it loses in steps.
const MOST_STATES_FOR_DENSE_ROSENBROCK: usize = 16;
/// The dense matrices of the lanes that BDF solves at once may have this many entries in all.
const MOST_DENSE_ENTRIES: usize = 1 << 27;
/// About how many steps a stiff method takes over a transient, at a tolerance of `1e-6`.
const STIFF_STEPS: f64 = 100.0;

/// Is told how many lanes are left, and can cancel.
pub(super) type Report<'a> = Option<&'a mut dyn FnMut(usize) -> Result<()>>;

/// The first variant to try, for the one that the user asked for.
pub(super) fn first<T: Scalar>(ode: &Ode, asked: Variant, rtol: f64, outputs: usize) -> Variant {
    if asked.method != OdeMethod::Auto {
        return with_pivots(ode, asked);
    }
    if ode.system.mass.is_some() {
        return stiff(ode, asked);
    }
    let has_short_steps = asked.is_paced(&ode.system) || asked.max_step || outputs > MANY_OUTPUTS;
    let is_tight =
        T::KIND == ScalarKind::F64 && rtol <= if has_short_steps { VERN9_RTOL_IN_SHORT_STEPS } else { VERN9_RTOL };
    Variant { method: if is_tight { OdeMethod::Vern9 } else { OdeMethod::Tsit5 }, hands_on: true, ..asked }
}

fn with_pivots(ode: &Ode, variant: Variant) -> Variant {
    Variant { hands_on: !variant.method.is_explicit() && ode.elimination(&variant).is_some(), ..variant }
}

fn stiff(ode: &Ode, variant: Variant) -> Variant {
    let suits_rosenbrock = ode.elimination(&variant).is_some() || ode.states() <= MOST_STATES_FOR_DENSE_ROSENBROCK;
    with_pivots(
        ode,
        Variant { method: if suits_rosenbrock { OdeMethod::Rosenbrock } else { OdeMethod::Bdf }, ..variant },
    )
}

fn next(ode: &Ode, variant: Variant) -> Variant {
    if variant.method.is_explicit() {
        return stiff(ode, variant);
    }
    let method = if ode.states() > MAX_DENSE_ROSENBROCK_STATES { OdeMethod::Bdf } else { variant.method };
    Variant { method, hands_on: false, ..variant }
}

/// The operations of a stiff method's step over those of an explicit one's.
fn stiff_step_cost(ode: &Ode, explicit: &Variant) -> f64 {
    let (n, rate) = (ode.states(), ode.system.rate.operations());
    let algebra = match ode.elimination(explicit) {
        Some(elimination) => elimination.operations + 8 * elimination.entries(),
        // BDF takes about three steps for one of Rosenbrock's, and factors in one of ten.
        None => n.pow(3) / 10 + 8 * n * n,
    };
    let explicit_step = if explicit.method == OdeMethod::Vern9 { 16 * rate + 120 * n } else { 6 * rate + 40 * n };
    (11 * rate + 80 * n + algebra) as f64 / explicit_step as f64
}

pub(super) fn solve<T: Scalar, C: Context>(
    ode: &Ode,
    variant: Variant,
    problem: &Problem<'_, T, C>,
    report: &mut Report<'_>,
) -> Result<OdeSolution<T, C>> {
    let lanes = problem.lanes;
    if lanes > most_lanes(ode, &variant) {
        let mut solution = OdeSolution::scratch(problem)?;
        let all: Vec<_> = (0..lanes).collect();
        solve_some(ode, &variant, problem, Chosen { lanes: &all, keeps_failures: true }, &mut solution, report)?;
        return Ok(solution);
    }
    let mut handed_on = Buffer::<u8, C>::zeros(problem.context(), if variant.hands_on { lanes } else { 0 })?;
    let is_watching = variant.hands_on && variant.method.is_explicit();
    let is_reported = report.is_some();
    // Until a program has ended, it is not known which of its finished lanes it has handed on.
    let mut report_left = |left: usize| {
        let unsure = if is_watching { (lanes - left).div_ceil(2) } else { 0 };
        report.as_mut().map_or(Ok(()), |report| report((left + unsure).max(usize::from(variant.hands_on))))
    };
    let mut solution = match &*ode.plan(variant.clone())? {
        Plan::Fused(program) => {
            let mut solution = OdeSolution::scratch(problem)?;
            let mut launch = solution.bind(problem.launch(program)).output_buffer(PORTS.handed_on, &mut handed_on);
            if is_watching {
                let forced_steps = if variant.is_paced(&ode.system) { problem.times() } else { 0 };
                let steps = STIFF_STEPS * (1e-6 / problem.settings.rtol.widen()).powf(0.2) + forced_steps as f64;
                launch = launch.uniform(PORTS.least_stiff_steps, T::of(steps));
                launch = launch.uniform(PORTS.stiff_step_cost, T::of(stiff_step_cost(ode, &variant)));
            }
            if is_reported {
                launch.run_with_progress(
                    &mut |progress: Progress| match report_left(lanes - progress.done as usize) {
                        Ok(()) => ControlFlow::Continue(()),
                        Err(_) => ControlFlow::Break(()),
                    },
                )?;
            } else {
                launch.run()?;
            }
            solution
        }
        Plan::Bdf(programs) => bdf::solve(programs, problem, &mut handed_on, &mut report_left)?,
    };
    let flags = handed_on.to_vec()?;
    if !flags.contains(&1) {
        return Ok(solution);
    }
    let (chosen, next): (Vec<_>, _) = ((0..lanes).filter(|&lane| flags[lane] == 1).collect(), next(ode, variant));
    if chosen.len() == lanes {
        drop(solution);
        solution = solve(ode, next.clone(), problem, report)?;
    } else {
        solve_some(ode, &next, problem, Chosen { lanes: &chosen, keeps_failures: true }, &mut solution, report)?;
    }
    for variant in if is_watching { last_resorts::<T>(ode, &next) } else { Vec::new() } {
        let codes = solution.status_codes().to_vec()?;
        let left: Vec<_> = chosen.iter().copied().filter(|&lane| codes[lane] == Status::StepLimit.code()).collect();
        if left.is_empty() {
            break;
        }
        solve_some(ode, &variant, problem, Chosen { lanes: &left, keeps_failures: false }, &mut solution, report)?;
    }
    Ok(solution)
}

/// What `Auto` tries on a lane in which its `stiff` method has run out of steps. The lane may have been less stiff
/// than it looked, or have rounding errors in its rate, which BDF bears better.
fn last_resorts<T: Scalar>(ode: &Ode, stiff: &Variant) -> Vec<Variant> {
    let method = if T::KIND == ScalarKind::F64 { OdeMethod::Vern9 } else { OdeMethod::Tsit5 };
    let explicit = Variant { method, hands_on: false, ..stiff.clone() };
    let bdf = with_pivots(ode, Variant { method: OdeMethod::Bdf, ..stiff.clone() });
    [explicit, bdf].into_iter().filter(|variant| variant.method != stiff.method).collect()
}

/// Lanes to solve again.
struct Chosen<'a> {
    lanes: &'a [usize],
    /// Whether a failure replaces the earlier result too.
    keeps_failures: bool,
}

/// How many lanes to solve at once. Only BDF with dense factors needs much memory for each.
fn most_lanes(ode: &Ode, variant: &Variant) -> usize {
    let is_dense_bdf = variant.method == OdeMethod::Bdf && !variant.hands_on;
    if is_dense_bdf { (MOST_DENSE_ENTRIES / ode.states().pow(2)).max(1) } else { usize::MAX }
}

/// Replaces the results of the `chosen` lanes.
fn solve_some<T: Scalar, C: Context>(
    ode: &Ode,
    variant: &Variant,
    problem: &Problem<'_, T, C>,
    chosen: Chosen<'_>,
    solution: &mut OdeSolution<T, C>,
    report: &mut Report<'_>,
) -> Result<()> {
    let mut later = chosen.lanes.len();
    for group in chosen.lanes.chunks(most_lanes(ode, variant)) {
        later -= group.len();
        let mut with_later = report.as_mut().map(|report| |left: usize| report(left + later));
        let mut report: Report<'_> = with_later.as_mut().map(|report| report as _);
        let mut solved = subset::solve(problem, group, |few| solve(ode, variant.clone(), few, &mut report))?;
        let scatter = if chosen.keeps_failures {
            subset::Scatter::new(problem, group)?
        } else {
            let statuses = solved.statuses()?;
            subset::Scatter::of_some(problem, group, |place| statuses[place].is_success())?
        };
        scatter.solution(&mut solved, solution)?;
    }
    Ok(())
}
