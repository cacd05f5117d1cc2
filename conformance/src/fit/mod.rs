//! Curve fits, latent fits and Newton's method.

pub mod curve;
mod curves;
pub mod latent;
pub mod newton;
pub mod options;
pub mod random;
pub mod starts;
pub mod stops;
mod support;

#[doc(hidden)]
#[macro_export]
macro_rules! fit_cases {
    ($settings:tt) => {
        $crate::cases!($settings, fit = $crate::fit::curve,
            per_scalar: [
                weighted_lines_match_the_closed_form,
                peaks_are_stationary_and_near_the_truth,
                lines_fit_in_chunks,
                unequal_lengths_give_the_bits_of_each_alone,
                long_data_sets_match_the_closed_form,
                supplied_derivatives_give_the_same_fit,
                many_parameters_and_predictors_fit,
            ],
            once: [units_do_not_change_the_path, a_curved_valley_is_followed, nothing_is_read_back,
                the_most_predictors_fit, lines_are_accurate_at_any_conditioning, rounding_does_not_build_up_over_the_rows],
        );
        $crate::cases!($settings, fit_options = $crate::fit::options,
            per_scalar: [bounds_hold_and_fix_parameters, robust_losses_solve_their_equations, counts_get_maximum_likelihood],
            once: [bad_arguments_are_refused],
        );
        $crate::cases!($settings, fit_stops = $crate::fit::stops,
            per_scalar: [
                a_plateau_is_never_success,
                bad_lanes_get_reasons_and_harm_no_other,
                position_in_the_batch_changes_no_bit,
                exact_and_redundant_fits_have_no_errors,
                a_line_is_right_at_the_ends_of_the_range,
            ],
            once: [],
        );
        $crate::cases!($settings, fit_starts = $crate::fit::starts,
            per_scalar: [
                every_kind_of_fit_finds_a_far_amplitude,
                no_step_crosses_a_pole,
                a_round_start_finds_a_tilted_spot,
                redundant_parameters_converge_from_their_bounds, a_start_in_the_wrong_units_is_rescaled,
                a_dead_start_on_its_bounds_is_no_success, a_run_to_infinity_is_no_success,
                a_start_on_a_plateau_is_not_taken_for_redundancy,
                a_zero_dose_or_an_onset_has_finite_derivatives,
            ],
            once: [a_position_that_cannot_be_resolved_is_no_success],
        );
        $crate::cases!($settings, fit_random = $crate::fit::random,
            per_scalar: [ones_reach_the_minimum_of_each_family, no_success_is_wrong],
            once: [ones_do_as_well_with_bounds_and_outliers, robust_errors_match_the_spread_of_the_estimates],
        );
        $crate::cases!($settings, fit_latent = $crate::fit::latent,
            per_scalar: [orthogonal_lines_match_deming, circles_fit_with_latent_angles,
                points_outside_sharp_bends_settle, failures_stay_in_their_lane],
            once: [exact_predictors_give_the_ordinary_fit],
        );
        $crate::cases!($settings, newton = $crate::fit::newton,
            per_scalar: [roots_match_closed_forms, the_line_search_tames_overshoot, failures_get_reasons, a_large_system_solves, linear_systems_are_pivoted],
            once: [],
        );
    };
}
