//! Small SVG charts: lines, points and bars on linear or logarithmic axes.

mod axis;
mod svg;
#[cfg(test)]
mod tests;

pub use svg::escape;

/// A chart, built up by its methods and drawn by [`Chart::svg`].
///
/// A value that is not finite, or not positive on a logarithmic axis, is left out and breaks a line.
#[derive(Debug, Default)]
pub struct Chart {
    title: String,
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
    Bars { width: f64 },
}

impl Chart {
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        let style = |label: &str| AxisStyle { label: label.to_owned(), logarithmic: false };
        Self { title: title.to_owned(), x: style(x_label), y: style(y_label), series: Vec::new() }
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

    /// Adds bars of `(left edge, height)`, each `width` wide in the units of the x axis.
    pub fn bars(&mut self, name: &str, width: f64, bars: impl IntoIterator<Item = (f64, f64)>) -> &mut Self {
        self.add(name, Mark::Bars { width }, bars.into_iter().collect())
    }

    /// The chart as an `<svg>` element, which is a whole file and can also go into an HTML page.
    pub fn svg(&self) -> String {
        svg::Drawing::new(self).to_string()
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
