//! Small SVG charts: lines, points, bands and bars on linear or logarithmic axes, and maps of images.

mod axis;
pub mod figure;
mod map;
mod svg;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use figure::{Axes, MAX_PANELS, spaced_by_ratios};
pub use map::Map;
pub use svg::escape;

/// Writes the file of `--plot`, which is SVG whatever its name.
pub fn write(path: &Path, svg: &str) -> la_io::Result<()> {
    la_io::write_file(path, svg)?;
    if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
        crate::terminal::note(format!("{} holds SVG, the only format of --plot: name it .svg", path.display()));
    }
    Ok(())
}

/// A chart, built up by its methods and drawn by [`Chart::svg`].
///
/// A value that is not finite, or not positive on a logarithmic axis, is left out and breaks a line.
#[derive(Debug, Default)]
pub struct Chart {
    title: String,
    remark: String,
    shows_zero: bool,
    x: AxisStyle,
    y: AxisStyle,
    series: Vec<Series>,
}

#[derive(Debug, Default)]
struct AxisStyle {
    label: String,
    logarithmic: bool,
}

#[derive(Debug)]
struct Series {
    name: String,
    mark: Mark,
    points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mark {
    Line,
    Points,
    /// The points come in pairs, a lower and an upper one.
    Band,
    Bars {
        width: f64,
    },
}

impl Chart {
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        let style = |label: &str| AxisStyle { label: label.to_owned(), logarithmic: false };
        Self { title: title.to_owned(), x: style(x_label), y: style(y_label), ..Self::default() }
    }

    /// Puts a few words in a corner.
    pub fn remark(&mut self, text: &str) -> &mut Self {
        self.remark = text.to_owned();
        self
    }

    /// Gives zero a place of its own at the left of a logarithmic x axis.
    pub fn showing_zero(&mut self) -> &mut Self {
        self.shows_zero = true;
        self
    }

    pub fn log_x(&mut self, logarithmic: bool) -> &mut Self {
        self.x.logarithmic = logarithmic;
        self
    }

    pub fn log_y(&mut self, logarithmic: bool) -> &mut Self {
        self.y.logarithmic = logarithmic;
        self
    }

    /// Adds a line. Series of one name share a colour and a legend entry; an empty name has no entry.
    pub fn line(&mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> &mut Self {
        self.add(name, Mark::Line, points.into_iter().collect())
    }

    /// Adds dots.
    pub fn points(&mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> &mut Self {
        self.add(name, Mark::Points, points.into_iter().collect())
    }

    /// Shades from the lower to the upper value at each x. Bands that overlap are darker.
    pub fn band(&mut self, name: &str, ranges: impl IntoIterator<Item = (f64, [f64; 2])>) -> &mut Self {
        self.add(name, Mark::Band, ranges.into_iter().flat_map(|(x, ends)| ends.map(|y| (x, y))).collect())
    }

    pub fn has_band(&self) -> bool {
        self.series.iter().any(|series| series.mark == Mark::Band && series.points.iter().any(|(_, y)| y.is_finite()))
    }

    /// Adds bars of `(left edge, height)`, each `width` wide in the units of the x axis.
    pub fn bars(&mut self, name: &str, width: f64, bars: impl IntoIterator<Item = (f64, f64)>) -> &mut Self {
        self.add(name, Mark::Bars { width }, bars.into_iter().collect())
    }

    /// The chart as an `<svg>` element, which is a whole file and can also go into an HTML page.
    pub fn svg(&self) -> String {
        svg::Drawing::new(self, svg::Frame::FULL).to_string()
    }

    fn add(&mut self, name: &str, mark: Mark, points: Vec<(f64, f64)>) -> &mut Self {
        self.series.push(Series { name: name.to_owned(), mark, points });
        self
    }
}

/// Whether the values span so many powers of ten that a logarithmic axis shows them better.
pub fn spans_decades(values: impl IntoIterator<Item = f64>) -> bool {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let (low, high) = finite.fold((f64::INFINITY, 0.0f64), |(low, high), value| (low.min(value), high.max(value)));
    low > 0.0 && high > 2e3 * low
}

/// The value below which this share of the `sorted` ones lie, or NaN if there are none.
pub fn percentile(sorted: &[f64], share: f64) -> f64 {
    let place = share * sorted.len().saturating_sub(1) as f64;
    let [below, above] = [place.floor(), place.ceil()].map(|at| sorted.get(at as usize).copied().unwrap_or(f64::NAN));
    below + place.fract() * (above - below)
}
