//! The plot of the fits of arrays: a map of each parameter and of `rss`.

use manylane::model::ArrayFits;

use crate::plot::{Chart, MAX_PANELS, Map, figure};

/// A map keeps at most this many pixels along each axis, and a single axis this many.
const MAX_SIDE: usize = 512;
const MAX_POINTS: usize = 4096;

/// The last two of the leading axes are the image, and any before them are cut in the middle.
pub struct Maps<'a> {
    shape: &'a [usize],
    names: Vec<&'a str>,
    /// The first lane of the image, and its size.
    first: usize,
    rows: usize,
    columns: usize,
    stride: usize,
    /// For each of `names`.
    values: Vec<Vec<f64>>,
}

impl<'a> Maps<'a> {
    pub fn new(shape: &'a [usize], parameters: &'a [String]) -> Self {
        let long: Vec<usize> = shape.iter().copied().filter(|&len| len != 1).collect();
        let (outer, rows, columns) = match long[..] {
            [ref outer @ .., rows, columns] => (outer, rows, columns),
            _ => (&[][..], 1, long.iter().product()),
        };
        let names: Vec<&str> = parameters.iter().take(MAX_PANELS - 1).map(String::as_str).chain(["rss"]).collect();
        let first = outer.iter().fold(0, |index, len| index * len + len / 2) * rows * columns;
        let stride = rows.max(columns).div_ceil(if rows == 1 { MAX_POINTS } else { MAX_SIDE });
        Self { shape, values: vec![Vec::new(); names.len()], names, first, rows, columns, stride }
    }

    /// Is shown every lane, in order.
    pub fn offer(&mut self, fits: &ArrayFits) {
        let p = fits.parameters.len() / fits.lanes.len();
        for (at, lane) in fits.lanes.clone().enumerate() {
            let Some(pixel) = lane.checked_sub(self.first).filter(|&pixel| pixel < self.rows * self.columns) else {
                continue;
            };
            if [pixel / self.columns, pixel % self.columns].iter().all(|index| index.is_multiple_of(self.stride)) {
                let shown = fits.parameters[at * p..][..self.names.len() - 1].iter().chain([&fits.rss[at]]);
                self.values.iter_mut().zip(shown).for_each(|(values, &value)| values.push(value));
            }
        }
    }

    pub fn svg(self, equations: &str) -> String {
        let panels = self.names.iter().zip(self.values);
        if self.rows == 1 || self.shape.contains(&0) {
            let chart = |(name, values): (&&str, Vec<f64>)| {
                let mut chart = Chart::new("", "index", name);
                chart.points("", (0..).map(|at| (at * self.stride) as f64).zip(values));
                chart
            };
            return figure::of_charts(equations, "", &panels.map(chart).collect::<Vec<_>>());
        }
        let columns = self.columns.div_ceil(self.stride);
        let maps: Vec<Map> = panels.map(|(name, values)| Map { title: (*name).to_owned(), columns, values }).collect();
        let cut =
            if self.shape.iter().product::<usize>() > self.rows * self.columns { "The middle slice, of " } else { "" };
        let caption = format!(
            "{cut}{} × {} pixels. Grey has no value. Each scale leaves out the outer 1%.",
            self.rows, self.columns
        );
        figure::of_maps(equations, &caption, &maps)
    }
}
