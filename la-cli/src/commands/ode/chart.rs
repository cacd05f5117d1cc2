//! The plot: the first states of a few lanes, spread evenly over the sweep.

use manylane::Scalar;

use crate::plot::{Chart, spans_decades};

const MAX_LANES: usize = 12;
const MAX_STATES: usize = 8;

pub struct Sample {
    total: usize,
    /// The lanes to draw, and the states of those seen so far.
    wanted: Vec<usize>,
    kept: Vec<Vec<f64>>,
}

impl Sample {
    pub fn new(total: usize) -> Self {
        let count = total.min(MAX_LANES);
        Self { total, wanted: (0..count).map(|k| k * (total - 1) / (count - 1).max(1)).collect(), kept: Vec::new() }
    }

    /// Is shown every lane, in order.
    pub fn offer<T: Scalar>(&mut self, lane: usize, states: &[T]) {
        if self.wanted.get(self.kept.len()) == Some(&lane) {
            self.kept.push(states.iter().map(|value| value.widen()).collect());
        }
    }

    pub fn svg(&self, times: &[f64], names: &[String]) -> String {
        let n = names.len();
        let mut title = match self.kept.len() {
            1 => "One lane".to_owned(),
            shown => format!("{shown} of {} lanes", self.total),
        };
        if n > MAX_STATES {
            title += &format!(", the first {MAX_STATES} of {n} states");
        }
        let mut chart = Chart::new(&title, "t", if n == 1 { &names[0] } else { "state" });
        let later_times = times.iter().copied().skip(1);
        chart.log_x(spans_decades(later_times) && !evenly_spread(times));
        for (i, name) in names.iter().enumerate().take(MAX_STATES) {
            for states in &self.kept {
                chart.line(name, times.iter().copied().zip(states[i..].iter().copied().step_by(n)));
            }
        }
        chart.svg()
    }
}

/// Whether the middle time is a fair share of the last, as it is on a linear grid of any length.
fn evenly_spread(times: &[f64]) -> bool {
    times[times.len() / 2] > 0.1 * times[times.len() - 1]
}
