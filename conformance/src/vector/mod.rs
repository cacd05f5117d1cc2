//! Every vector operation against plain loops on the host.

pub(crate) mod batch;
mod elementwise;
mod faults;
mod indexed;
mod making;
mod operators;
mod reductions;
mod roots;

pub use elementwise::*;
pub(crate) use faults::refused;
pub use faults::*;
pub use indexed::*;
pub use making::*;
pub(crate) use operators::each_form;
pub use operators::*;
pub use reductions::*;
pub use roots::*;

#[doc(hidden)]
#[macro_export]
macro_rules! vector_cases {
    ($settings:tt) => {
        $crate::cases!(
            $settings, vector = $crate::vector,
            per_scalar: [
                values_round_trip, zeros_and_constants, single_elements, views_select_the_right_elements,
                fill, copy, scale_and_divide, add_and_subtract, axpby, axpby_per_lane, assign_axpby,
                component_products, new_results_take_the_larger_lane_count, broadcasting_is_grouped,
                zero_beta_does_not_read, many_lanes_of_every_length, operators_for_every_pairing,
                gather, scatter, copy_at_and_between, fill_at,
                sum, dot, norm_l1, norm_l2, norm_lk, norm_max, error_norm, reductions_keep_nan,
                norms_of_extreme_values, a_lane_reduces_alike_in_any_batch,
                roots, roots_of_special_values,
            ],
            once: [
                bad_broadcasts_are_refused, bad_lengths_are_refused, bad_indices_are_refused,
                failed_allocations_leave_the_context_usable, buffers_copy_and_count_bytes,
            ],
            two_contexts: [two_contexts_do_not_mix],
        );
    };
}
