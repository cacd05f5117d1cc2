//! Several charts or maps under one title, and the choice of their axes.

use super::Chart;
use super::map::Map;
use super::svg::{Drawing, Frame, label, opening};

/// The most panels that a figure holds.
pub const MAX_PANELS: usize = 12;
const TITLE_HEIGHT: f64 = 34.0;
const CAPTION_HEIGHT: f64 = 26.0;
/// Doses and the like are spaced by ratios if they span this factor, and most lie below this share of the largest.
const LEAST_RATIO: f64 = 100.0;
const MIDDLE_SHARE: f64 = 0.1;

/// The value of `--plot-axes`.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq)]
pub enum Axes {
    /// Logarithmic where the values are spaced by ratios
    #[default]
    Auto,
    Linear,
    LogX,
    LogY,
    LogLog,
}

impl Axes {
    pub fn log_x(self, by_default: bool) -> bool {
        matches!(self, Self::LogX | Self::LogLog) || (self == Self::Auto && by_default)
    }

    pub fn log_y(self, by_default: bool) -> bool {
        matches!(self, Self::LogY | Self::LogLog) || (self == Self::Auto && by_default)
    }
}

/// Whether values are spaced as a dilution series is. Zero may be among them, as its control.
pub fn spaced_by_ratios(values: &[f64]) -> bool {
    let mut values: Vec<f64> = values.iter().copied().filter(|&value| value != 0.0 && value.is_finite()).collect();
    values.sort_by(f64::total_cmp);
    values.dedup();
    let [least, .., greatest] = values[..] else { return false };
    least > 0.0 && greatest >= LEAST_RATIO * least && values[(values.len() - 1) / 2] < MIDDLE_SHARE * greatest
}

/// The `caption` says what the marks mean.
pub fn of_charts(title: &str, caption: &str, charts: &[Chart]) -> String {
    let frame = if charts.len() == 1 { Frame::FULL } else { Frame::PANEL };
    grid(title, caption, frame, charts.iter().map(|chart| Drawing::new(chart, frame).to_string()).collect())
}

pub fn of_maps(title: &str, caption: &str, maps: &[Map]) -> String {
    grid(title, caption, Map::FRAME, maps.iter().map(Map::svg).collect())
}

fn grid(title: &str, caption: &str, frame: Frame, panels: Vec<String>) -> String {
    let columns = match panels.len() {
        count @ 0..=3 => count.max(1),
        4 => 2,
        5..=9 => 3,
        _ => 4,
    };
    let width = (frame.width() * columns as f64).max(Frame::FULL.width());
    let height = TITLE_HEIGHT + frame.height * panels.len().div_ceil(columns) as f64 + CAPTION_HEIGHT;
    let (centre, room) = (width / 2.0, (width / 8.0) as usize);
    let mut svg = opening(title, width, height);
    svg += &format!(
        "<text x=\"{centre}\" y=\"24\" text-anchor=\"middle\" font-size=\"15\">{}</text>\n",
        label(title, room)
    );
    for (at, panel) in panels.iter().enumerate() {
        let (x, y) = (frame.width() * (at % columns) as f64, TITLE_HEIGHT + frame.height * (at / columns) as f64);
        svg += &format!("<g transform=\"translate({x} {y})\">{panel}</g>\n");
    }
    svg + &format!(
        "<text x=\"{centre}\" y=\"{}\" text-anchor=\"middle\">{}</text>\n</svg>\n",
        height - 10.0,
        label(caption, 2 * room)
    )
}
