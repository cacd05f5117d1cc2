//! Lane programs: the users' maps and reductions, and the control flow that solvers rely on.

mod control;
mod maps;
mod operations;
mod prepared;
mod random;
mod special;

pub use control::*;
pub use maps::*;
pub use operations::*;
pub use prepared::*;
pub use random::*;
pub use special::*;

#[doc(hidden)]
#[macro_export]
macro_rules! program_cases {
    ($settings:tt) => {
        $crate::cases!($settings, program = $crate::program,
            per_scalar: [
                maps_match_a_plain_loop, reductions_match_a_plain_loop, maps_and_reductions_take_any_shape,
                functions_are_accurate, random_programs_match_direct_execution,
                uneven_lanes_keep_their_bits, special_functions_have_their_known_values,
                special_functions_match_the_host, derivatives_are_finite_at_a_zero_dose, masks_hold_truth_values,
                a_quotient_keeps_its_derivative_near_overflow,
                every_operation_keeps_its_definition, maps_round_each_operation_on_its_own,
                a_prepared_map_takes_any_number_of_operands, prepared_maps_read_lanes_by_index,
                prepared_reductions_read_lanes_by_index, consecutive_loads_are_checked_one_by_one,
            ],
            once: [
                bad_shapes_are_refused, a_bad_index_marks_only_its_lane, progress_is_reported_and_can_cancel,
                a_misused_launch_is_an_error, wrong_operands_of_prepared_calls_are_errors,
                the_sites_of_a_reduction_share_nothing,
            ],
            two_contexts: [other_contexts_are_refused],
        );
    };
}

/// Hundreds of programs, in an area of their own because they are slow to compile.
#[doc(hidden)]
#[macro_export]
macro_rules! random_program_cases {
    ($settings:tt) => {
        $crate::cases!($settings, random_program = $crate::program,
            per_scalar: [further_random_programs_match_direct_execution, a_long_random_program_matches_direct_execution], once: [],
        );
    };
}
