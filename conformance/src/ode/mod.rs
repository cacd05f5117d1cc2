//! Differential equations, against closed forms.

mod accuracy;
mod choice;
mod domains;
mod edges;
mod events;
mod lanes;
mod random;
mod reference;
mod sparse;
mod structure;
mod timing;
mod triggers;

pub use accuracy::*;
pub use choice::*;
pub use domains::*;
pub use edges::*;
pub use events::*;
use la_core::{Context, Result, Scalar, Vector};
use la_solve::ode::{Ode, OdeMethod, OdeReport, OdeSolution, OdeSolver};
pub use lanes::*;
pub use random::*;
pub use reference::*;
pub use sparse::*;
pub use structure::*;
pub use timing::*;
pub use triggers::*;

const METHODS: [OdeMethod; 5] =
    [OdeMethod::Tsit5, OdeMethod::Rosenbrock, OdeMethod::Bdf, OdeMethod::Vern9, OdeMethod::Auto];
const EXPLICIT_METHODS: [OdeMethod; 2] = [OdeMethod::Tsit5, OdeMethod::Vern9];
const STIFF_METHODS: [OdeMethod; 2] = [OdeMethod::Rosenbrock, OdeMethod::Bdf];

/// A solution on the host.
struct Solved {
    /// Each lane's states, time after time.
    states: Vec<Vec<f64>>,
    reports: Vec<OdeReport>,
}

/// One lane for each row.
fn rows<T: Scalar, C: Context>(context: &C, rows: &[impl AsRef<[f64]>]) -> Result<Vector<T, C>> {
    Vector::from_fn(context, rows[0].as_ref().len(), rows.len(), |lane, k| T::of(rows[lane].as_ref()[k]))
}

fn solve<T: Scalar, C: Context>(
    context: &C,
    solver: OdeSolver<'_, T, C>,
    start: &[impl AsRef<[f64]>],
    parameters: &[impl AsRef<[f64]>],
    times: &[impl AsRef<[f64]>],
) -> Result<(Solved, OdeSolution<T, C>)> {
    let solution = solver.solve(&rows(context, start)?, &rows(context, parameters)?, &rows(context, times)?)?;
    let (all, len) = (solution.states().to_vec()?, solution.states().as_vector().len());
    let states = all.chunks(len).map(|lane| lane.iter().map(|value| value.widen()).collect()).collect();
    Ok((Solved { states, reports: solution.reports()? }, solution))
}

/// A solver in `f64` with both tolerances at `tolerance`.
fn tight<C: Context>(ode: &Ode, method: OdeMethod, tolerance: f64) -> OdeSolver<'_, f64, C> {
    ode.solver(method).rtol(tolerance).atol(tolerance)
}

/// A solver in `f64` with no option set.
fn by_default<C: Context>(ode: &Ode, method: OdeMethod) -> OdeSolver<'_, f64, C> {
    ode.solver(method)
}

/// The lane succeeded, and its last states are within the share `rtol` of those expected.
#[track_caller]
fn assert_solved(solved: &Solved, lane: usize, expected: &[f64], rtol: f64, method: OdeMethod) {
    let (states, report) = (&solved.states[lane], solved.reports[lane]);
    let last = &states[states.len() - expected.len()..];
    let is_near = last.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= rtol * expected.abs());
    assert!(report.status.is_success() && is_near, "{method:?}, lane {lane}: {last:?}, not {expected:?}; {report:?}");
}

/// The largest difference, or NaN.
fn distance(found: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    found.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, Scalar::max_or_nan)
}

/// `full` lanes, or a fiftieth of them on a backend that interprets programs.
fn affordable<C: Context>(context: &C, full: usize) -> Result<usize> {
    let (before, mut probe) = (context.traffic(), Vector::<f64, C>::zeros(context, 1, 1)?);
    la_core::program::map_lanes([&mut probe], [&Vector::zeros(context, 0, 1)?], |lane, _, [y]| y[0] = lane)?;
    Ok(if context.traffic().since(before).portable > 0 { full / 50 } else { full })
}

#[doc(hidden)]
#[macro_export]
macro_rules! ode_cases {
    ($settings:tt) => {
        $crate::cases!($settings, ode = $crate::ode,
            per_scalar: [
                errors_fall_with_the_tolerance, spans_differ_by_lane, the_default_tolerance_follows_each_state,
                a_state_that_is_only_rounding_error_stops_no_lane, a_chain_that_starts_empty_is_right_at_any_dose,
                a_time_too_coarse_for_the_rate_is_no_success, random_models_have_no_wrong_success,
                a_root_of_a_decaying_state_adds_up_rightly, a_root_may_vanish_at_any_state,
                saturated_rates_make_nothing_from_nothing,
            ],
            once: [
                one_step_methods_and_their_interpolants_have_their_orders, bdf_and_its_interpolant_reach_order_five,
                stiff_problems_take_few_steps, each_state_has_its_own_tolerance, a_trial_step_may_leave_the_domain,
                bad_lanes_end_alone, position_in_the_batch_changes_no_bit, bad_times_and_options_are_refused,
                progress_counts_lanes_and_can_cancel, events_stop_each_lane_at_its_own_time,
                balls_bounce_at_the_analytic_times, an_event_on_its_surface_does_not_fire_on_the_spot,
                chatter_ends_with_a_status, the_earliest_event_wins_and_resets_read_the_old_state,
                doses_are_added_at_their_times, mass_matrices_and_constraints, sensitivities_match_closed_forms,
                sensitivities_pass_through_a_reset, many_states_follow_the_heat_equation,
                a_rate_that_cancels_at_the_start_takes_few_steps, a_trace_is_not_buried_by_the_states_that_it_drives,
                a_given_tolerance_is_kept, a_population_recovers_from_a_deep_trough,
                stiff_states_are_right_between_steps, an_infinite_slope_holds_no_state_still,
                a_dip_below_zero_ends_no_lane, kinetics_do_not_run_away_below_zero,
                a_state_that_is_meant_to_be_negative_stays_so, a_pulse_is_not_stepped_over,
                a_system_at_rest_takes_few_steps, a_test_of_the_time_ends_a_step, an_event_can_move_a_switch,
                sensitivities_follow_a_switch, brief_crossings_are_seen, timed_events_fire_every_time,
                a_span_may_start_anywhere, a_logarithm_of_a_trace_is_right, saturated_elimination_stops_at_zero,
                a_state_may_lie_beyond_a_pole, states_that_make_each_other_recover_together,
                periodic_pulses_are_not_stepped_over, narrow_windows_of_curved_tests_are_found,
                a_constraint_keeps_to_its_side_of_a_pole, vern9_and_its_interpolant_have_high_orders,
                each_lane_gets_the_method_that_suits_it, a_lane_that_is_handed_on_keeps_all_its_results,
                a_dense_stiff_system_goes_to_bdf, random_sparse_networks_match_their_exponential,
                a_long_chain_needs_no_dense_matrix, constraints_may_stand_in_any_row, a_poor_pivot_costs_no_accuracy,
                a_quiet_phase_is_not_taken_for_stiffness, a_lane_out_of_steps_gets_another_method,
                the_log_holds_each_firing_of_a_passive_event, a_passive_event_never_chatters, events_set_each_other_off,
                a_trigger_fires_exactly_where_its_test_becomes_true, simultaneous_triggers_take_turns,
                an_endless_cascade_is_chatter, a_trigger_sees_every_bounce,
            ],
        );
        $crate::cases!(([#[ignore = "needs the folder MANYLANE_DATA"]], []), ode_data = $crate::ode,
            per_scalar: [], once: [standard_problems_reach_their_references],
        );
    };
}
