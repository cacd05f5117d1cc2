//! What the programs of a solve are given, and what they write.

use la_core::program::build::{Input, Int, Output, Uniform};

use crate::lane::{Passed, SavedPorts};

crate::lane::ports! {
    // The options.
    rtol: Uniform,
    /// The absolute tolerance, if the user gave one for all states.
    shared_atol: Uniform,
    /// That of each state and sensitivity. It is tiny for a state whose tolerance follows its scale.
    atol: Input,
    atol_share: Uniform,
    epsilon: Uniform,
    tiny: Uniform,
    first_step: Uniform,
    max_step: Uniform,
    max_steps: Uniform<Int>,
    /// What a stiff method is expected to cost: its steps, and one of them in explicit steps.
    least_stiff_steps: Uniform,
    stiff_step_cost: Uniform,

    // Each lane's problem.
    start: Input,
    /// The same, for the few lanes that look back at it. Sharing the loads of the array that a lane
    /// begins from would keep them in registers throughout.
    start_again: Input,
    parameters: Input,
    times: Input,
    /// Each dose's time, then its amounts.
    doses: Input,
    /// For each block of sensitivities, the derivatives of the start.
    start_sensitivities: Input,
    /// For each dose and each block, those of its time and its amounts.
    dose_sensitivities: Input,

    // The results.
    states: Output,
    sensitivities: Output,
    event_times: Output,
    /// For each firing, the event's number and then the states.
    event_log: Output,
    end_states: Output,
    end_time: Output,
    counts: Output<i32>,
    status: Output<u32>,
    handed_on: Output<bool>,

    // Between the launches of BDF. Its `Batch` describes them.
    saved: SavedPorts,
    table: Output,
    resampling: Output,
    weights: Output,
    iterate: Input,
    correction: Output,
    residual: Output,
    matrix: Output,
    damping: Output,
    lane_atol: Output,
    modes: Output,
    row_weights: Output,
    norms: Input,
    running: Passed<i32>,
    refactor: Passed<i32>,
    accepted: Output<i32>,
}

/// What a lane counts, as its program stores it and as its report reads it.
pub(super) struct Counts<N> {
    pub steps: N,
    pub rejected_steps: N,
    pub factorizations: N,
    pub valid_outputs: N,
    pub events: N,
    /// −1 if no event has fired.
    pub last_event: N,
    /// A position in `OdeMethod::CONCRETE`.
    pub method: N,
}

pub(super) const COUNTS: usize = 7;

impl<N> Counts<N> {
    pub fn into_array(self) -> [N; COUNTS] {
        let Self { steps, rejected_steps, factorizations, valid_outputs, events, last_event, method } = self;
        [steps, rejected_steps, factorizations, valid_outputs, events, last_event, method]
    }

    pub fn from_array(
        [steps, rejected_steps, factorizations, valid_outputs, events, last_event, method]: [N; COUNTS],
    ) -> Self {
        Self { steps, rejected_steps, factorizations, valid_outputs, events, last_event, method }
    }
}
