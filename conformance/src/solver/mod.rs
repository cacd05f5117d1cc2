//! The solver cases.

pub mod arrow;
pub mod dense;
pub mod dense_api;
mod oracle;
mod problems;
pub mod rounding;
pub mod row_major;
pub mod scaled_rows;

#[doc(hidden)]
#[macro_export]
macro_rules! solver_cases {
    ($settings:tt) => {
        $crate::cases!(
            $settings,
            arrow = $crate::solver::arrow,
            per_scalar: [
                ragged_batches_match_a_dense_solve,
                every_tuned_shape_matches_a_dense_solve,
                large_blocks_and_borders_match_a_dense_solve,
                systems_may_lack_rows_or_a_border,
                long_systems_leave_a_small_residual,
                an_indefinite_system_fails_alone_until_its_ridge_is_raised,
                each_fault_gets_its_status,
                a_system_has_the_same_bits_anywhere,
                extreme_scales_keep_the_log_determinant,
                flags_choose_the_systems_and_nothing_moves,
            ],
            once: [seventy_thousand_systems, a_million_rows, bad_arguments_are_named],
            two_contexts: [buffers_of_another_context_are_refused],
        );
        $crate::cases!(
            $settings,
            dense = $crate::solver::dense,
            per_scalar: [
                lu_is_backward_stable,
                cholesky_is_backward_stable,
                qr_is_backward_stable,
                least_squares_leaves_an_orthogonal_residual,
                factors_multiply_back_and_give_the_determinant,
                one_singular_lane,
                cholesky_names_the_failing_pivot,
                zero_leading_pivots_solve,
                repeated_rows_and_columns_are_singular,
                bad_lanes_change_no_other,
                extreme_scales_solve,
            ],
            once: [lane_counts_past_the_launch_grid_limits, matrices_beyond_shared_memory],
        );
        $crate::cases!(
            $settings,
            dense_api = $crate::solver::dense_api,
            per_scalar: [
                every_way_to_solve_gives_the_same_bits,
                lanes_broadcast,
                flags_choose_the_lanes_and_nothing_moves,
                one_bad_right_hand_side_fails_its_lane,
            ],
            once: [views_leave_their_surroundings, empty_batches_are_valid, bad_arguments_are_named],
            two_contexts: [operands_of_another_context_are_refused],
        );
        $crate::cases!(
            $settings,
            rounding = $crate::solver::rounding,
            per_scalar: [
                a_last_pivot_of_rounding_error_is_singular,
                singular_matrices_fail_alone_at_any_scale,
                laplacians_of_complete_graphs_are_singular,
                the_first_dependent_column_is_named,
                regular_matrices_solve_at_any_scale,
                hilbert_matrices_solve_while_digits_remain,
                semidefinite_arrow_systems_fail_at_any_scale,
            ],
            once: [],
        );
        $crate::cases!(
            $settings,
            scaled_rows = $crate::solver::scaled_rows,
            per_scalar: [
                a_heavy_row_does_not_swamp_a_light_one,
                heavy_rows_act_as_constraints,
                repeated_observations_give_their_weighted_means,
                long_dependent_columns_stay_singular,
                bidiagonal_matrices_solve_at_any_scale,
                factors_still_multiply_back_and_give_the_determinant,
                every_way_to_solve_gives_the_same_bits,
                refactoring_replaces_only_the_chosen_lanes,
            ],
            once: [],
        );
        $crate::cases!(
            $settings,
            row_major = $crate::solver::row_major,
            per_scalar: [matrices_give_the_same_bits, right_sides_give_row_major_solutions],
            once: [views_broadcast_and_bad_shapes_are_named],
        );
    };
}
