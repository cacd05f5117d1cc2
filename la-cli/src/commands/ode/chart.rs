//! The plot: a panel for each output, with the lanes themselves if they are few, and else their percentiles.

use std::collections::BTreeSet;

use manylane::Scalar;

use crate::plot::{Axes, Chart, MAX_PANELS, figure, percentile, spans_decades};

const MAX_LINES: usize = 12;
/// Percentiles are those of at most this many lanes, at this many times.
const MAX_LANES: usize = 2000;
const MAX_TIMES: usize = 500;
const GOLDEN_SECTION: f64 = 0.618_033_988_749_894_9;

pub struct Sample<'a> {
    total: usize,
    times: &'a [f64],
    names: &'a [String],
    lanes: BTreeSet<usize>,
    /// The indices of the times that are drawn.
    places: Vec<usize>,
    /// For each lane seen so far, the outputs that are drawn, one after another.
    kept: Vec<Vec<f64>>,
}

impl<'a> Sample<'a> {
    pub fn new(total: usize, times: &'a [f64], names: &'a [String]) -> Self {
        // An even stride could fall in step with a sweep of the grid.
        let scattered = |k: usize| ((k as f64 * GOLDEN_SECTION).fract() * total as f64) as usize;
        let lanes = if total <= MAX_LANES { (0..total).collect() } else { (0..MAX_LANES).map(scattered).collect() };
        let count = if total <= MAX_LINES { times.len() } else { times.len().min(MAX_TIMES) };
        let places = (0..count).map(|k| k * (times.len() - 1) / (count - 1).max(1)).collect();
        Self { total, times, names, lanes, places, kept: Vec::new() }
    }

    /// Is shown every lane.
    pub fn offer<T: Scalar>(&mut self, lane: usize, outputs: &[T]) {
        if self.lanes.contains(&lane) {
            let (n, places) = (self.names.len(), &self.places);
            let course = |output: usize| places.iter().map(move |place| outputs[place * n + output].widen());
            self.kept.push((0..n.min(MAX_PANELS)).flat_map(course).collect());
        }
    }

    pub fn svg(&self, axes: Axes) -> String {
        let mut title = match self.total {
            1 => "One lane".to_owned(),
            total => format!("{} of {total} lanes", self.kept.len()),
        };
        if self.names.len() > MAX_PANELS {
            title += &format!(", the first {MAX_PANELS} of {} outputs", self.names.len());
        }
        let caption = match self.total {
            1 => "",
            ..=MAX_LINES => "Each line is a lane.",
            _ => {
                "Line: the median. Bands: the 25th to 75th and the 5th to 95th percentiles of the lanes that have a value."
            }
        };
        let charts: Vec<Chart> = (0..self.names.len().min(MAX_PANELS)).map(|output| self.panel(output, axes)).collect();
        figure::of_charts(&title, caption, &charts)
    }

    fn panel(&self, output: usize, axes: Axes) -> Chart {
        let mut chart = Chart::new("", "t", &self.names[output]);
        chart.log_x(axes.log_x(spans_decades(self.times.iter().copied().skip(1)) && !evenly_spread(self.times)));
        chart.log_y(axes.log_y(false));
        let times = || self.places.iter().map(|&place| self.times[place]);
        let courses = self.kept.iter().map(|lane| &lane[output * self.places.len()..][..self.places.len()]);
        if self.total <= MAX_LINES {
            for course in courses {
                chart.line("", times().zip(course.iter().copied()));
            }
            return chart;
        }
        let sorted_at = |at: usize| {
            let mut values: Vec<f64> =
                courses.clone().map(|course| course[at]).filter(|value| !value.is_nan()).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let sorted: Vec<Vec<f64>> = (0..self.places.len()).map(sorted_at).collect();
        for shares in [[0.05, 0.95], [0.25, 0.75]] {
            chart.band("", times().zip(sorted.iter().map(|values| shares.map(|share| percentile(values, share)))));
        }
        chart.line("", times().zip(sorted.iter().map(|values| percentile(values, 0.5))));
        chart
    }
}

/// Whether the middle time is a fair share of the last, as it is on a linear grid of any length.
fn evenly_spread(times: &[f64]) -> bool {
    times[times.len() / 2] > 0.1 * times[times.len() - 1]
}
