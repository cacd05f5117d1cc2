//! From values to pixels, and where the ticks go.

use crate::report::short_number;

#[derive(Debug)]
pub struct Axis {
    logarithmic: bool,
    /// The ends of the axis, as powers of ten if it is logarithmic.
    low: f64,
    high: f64,
    pixels: (f64, f64),
    /// Where zero is drawn on a logarithmic axis, if it is.
    zero: Option<f64>,
    most_steps: u8,
}

impl Axis {
    /// An axis that covers `values` with a small margin, except below a zero at its end.
    pub fn covering(values: impl Iterator<Item = f64>, logarithmic: bool, pixels: (f64, f64)) -> Self {
        let scaled = values.filter_map(|value| scale(value, logarithmic));
        let (low, high) = scaled.map(|v| (v, v)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
        let size = low.abs().max(high.abs());
        let flat = high - low <= (1e-12 * size).max(1e-300);
        let margin = match (flat, size > 1e-290 && !logarithmic) {
            (false, _) => 0.04 * (high - low),
            (true, true) => 0.1 * size,
            (true, false) => 1.0,
        };
        let below = if low == 0.0 && !flat && !logarithmic { 0.0 } else { margin };
        Self { logarithmic, low: low - below, high: high + margin, pixels, zero: None, most_steps: 8 }
    }

    /// Has at most this many steps between its ticks.
    pub fn with_ticks(self, most_steps: u8) -> Self {
        Self { most_steps, ..self }
    }

    /// Makes room for zero before a logarithmic axis.
    pub fn with_zero(self) -> Self {
        let span = self.high - self.low;
        Self { zero: Some(self.low - 0.1 * span), low: self.low - 0.14 * span, ..self }
    }

    pub fn pixel(&self, value: f64) -> Option<f64> {
        let fraction = (scale(value, self.logarithmic).or(self.zero.filter(|_| value == 0.0))? - self.low)
            / (self.high - self.low);
        Some(self.pixels.0 + fraction * (self.pixels.1 - self.pixels.0))
    }

    /// The pixel and the label of each tick.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let span = self.high - self.low;
        let (values, digits) = if !self.logarithmic {
            round_values(self.low, self.high, self.most_steps)
        } else if span < 1.0 {
            round_values(10f64.powf(self.low), 10f64.powf(self.high), self.most_steps)
        } else {
            let factors: &[f64] = if span < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
            let stride = (span / f64::from(self.most_steps)).ceil() as i32;
            let powers = (self.low.floor() as i32..=self.high as i32).filter(|power| power % stride == 0);
            (powers.flat_map(|power| factors.iter().map(move |factor| factor * 10f64.powi(power))).collect(), 1)
        };
        let least = self.zero.map_or(self.low, |zero| zero + 0.085 * span);
        let inside = |value: &f64| scale(*value, self.logarithmic).is_some_and(|v| (least..=self.high).contains(&v));
        let tick = |value| Some((self.pixel(value)?, short_number(value, digits)));
        self.zero.map(|_| 0.0).into_iter().chain(values.into_iter().filter(inside)).filter_map(tick).collect()
    }
}

/// The bound keeps the difference of two values finite.
fn scale(value: f64, logarithmic: bool) -> Option<f64> {
    Some(if logarithmic { value.log10() } else { value }).filter(|scaled| scaled.abs() < 1e307)
}

/// Multiples of 1, 2 or 5 times a power of ten, and the digits that tell them apart.
fn round_values(low: f64, high: f64, most_steps: u8) -> (Vec<f64>, usize) {
    let least_step = (high - low) / f64::from(most_steps);
    let power = least_step.log10().floor();
    let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * 10f64.powf(power));
    let step = steps.into_iter().find(|&step| step >= least_step).unwrap_or(least_step);
    let first = (low / step).ceil();
    let digits = low.abs().max(high.abs()).log10().floor() - power + 1.0;
    ((0..=most_steps).map(|count| (first + f64::from(count)) * step).collect(), digits.clamp(1.0, 16.0) as usize)
}
