//! The dictionary cases.

mod dense;
pub mod kinds;
mod naive;
mod planted;
pub mod routing;
pub mod sparse;
pub mod step;
mod threads;
pub mod training;

#[doc(hidden)]
#[macro_export]
macro_rules! dictionary_cases {
    ($settings:tt) => {
        $crate::cases!($settings, routing = $crate::dictionary::routing, per_scalar: [],
            once: [
                any_shape_gives_the_naive_bits,
                any_magnitudes_give_the_naive_bits,
                every_block_size_gives_the_naive_bits,
                many_tiles_and_rows_give_the_naive_bits,
                rows_with_outliers_and_a_common_mean_keep_few_candidates,
                a_sorted_dictionary_keeps_few_candidates,
                one_huge_atom_loosens_no_other_interval,
                cancellation_does_not_hide_the_best_atom,
                worst_case_rounding_and_truncation_lose_no_winner,
                duplicate_atoms_tie_to_the_lower_index,
                zero_rows_and_wholly_tied_gates_take_the_first_blocks,
                gates_one_ulp_apart_are_told_apart,
                extreme_magnitudes_overflow_and_underflow_as_defined,
                one_column_suffices,
                k_reaches_its_limit_and_may_exceed_the_blocks,
                no_rows_and_no_blocks_are_valid,
                a_row_that_is_not_finite_fails_alone,
                bad_input_is_refused_by_name,
                progress_counts_rows_and_can_cancel,
                only_results_cross_to_the_host,
            ],
            two_contexts: [rows_of_another_context_are_refused],
        );
        $crate::cases!($settings, sparse = $crate::dictionary::sparse, per_scalar: [],
            once: [
                decoding_gives_the_naive_bits,
                projecting_and_accumulating_give_the_naive_bits,
                supports_hold_their_normal_equations,
                the_nth_largest_is_that_of_a_sorted_list,
            ],
        );
        $crate::cases!($settings, step = $crate::dictionary::step, per_scalar: [],
            once: [
                a_transcoders_atoms_restart_along_a_row_and_its_first_residual,
                topk_gradients_match_finite_differences,
                a_topk_step_is_adam_and_keeps_the_screen_fresh,
                a_bad_row_or_a_zero_atom_leaves_the_weights_finite,
                restarted_atoms_point_along_their_rows,
            ],
        );
        $crate::cases!($settings, kinds = $crate::dictionary::kinds, per_scalar: [],
            once: [
                every_kind_has_the_loss_and_gradients_of_dense_loops,
                one_row_may_take_most_of_a_batchs_codes,
                revival_does_no_harm_beside_a_huge_row_that_recurs,
                batches_may_differ_in_size,
                batch_kinds_recover_planted_atoms_and_keep_k_on_average,
                transcoders_learn_a_planted_map_at_any_scale,
                every_kind_resumes_to_the_same_bytes,
                a_bad_batch_changes_nothing,
                a_step_moves_no_rows_or_weights_to_the_host,
                ranks_share_the_atoms_and_resume_as_any_number,
                features_are_the_strongest_codes,
            ],
        );
        $crate::cases!($settings, training = $crate::dictionary::training, per_scalar: [],
            once: [
                a_topk_autoencoder_recovers_planted_atoms,
                revival_finds_what_dead_atoms_miss,
                frames_recover_planted_blocks_down_to_the_noise,
                circles_are_promoted_and_gaussian_planes_are_not,
                a_run_stopped_anywhere_resumes_to_the_same_bytes,
                frames_fail_only_the_row_that_is_not_finite,
                threshold_models_keep_exactly_the_codes_above_their_thresholds,
            ],
        );
    };
}
