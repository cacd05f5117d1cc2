//! Drawing a chart as SVG.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use super::axis::Axis;
use super::{Chart, Mark, Series};

const HEIGHT: f64 = 440.0;
const LEFT: f64 = 84.0;
const RIGHT: f64 = 660.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = 384.0;
const LEGEND_WIDTH: f64 = 170.0;
const LEGEND_ENTRIES: usize = 16;
/// Okabe and Ito's colours, which colour-blind readers can tell apart, with a darker yellow.
const COLOURS: [&str; 8] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#9a9320"];

/// Text made safe for SVG and HTML, as content or inside an attribute.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\'' => escaped.push_str("&#39;"),
            // XML has no way to write these.
            _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => escaped.push(' '),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Escaped text of at most `limit` characters.
fn label(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => escape(&text[..end]) + "…",
        None => escape(text),
    }
}

pub struct Drawing<'a> {
    chart: &'a Chart,
    x: Axis,
    y: Axis,
    /// The distinct names of the series, in order of appearance.
    names: Vec<&'a str>,
}

impl<'a> Drawing<'a> {
    pub fn new(chart: &'a Chart) -> Self {
        let mut extent = Vec::new();
        for series in &chart.series {
            for &(x, y) in series.points.iter().filter(|(x, y)| x.is_finite() && y.is_finite()) {
                extent.push((x, y));
                if let Mark::Bars { width } = series.mark {
                    // The lowest bar needs some height on a logarithmic axis too.
                    extent.push((x + width, if chart.y.logarithmic { y / 2.0 } else { 0.0 }));
                }
            }
        }
        let mut seen = HashSet::new();
        Self {
            chart,
            x: Axis::covering(extent.iter().map(|point| point.0), chart.x.logarithmic, (LEFT, RIGHT)),
            y: Axis::covering(extent.iter().map(|point| point.1), chart.y.logarithmic, (BOTTOM, TOP)),
            names: chart.series.iter().map(|series| &*series.name).filter(|name| seen.insert(*name)).collect(),
        }
    }

    fn colour(&self, name: &str) -> &'static str {
        COLOURS[self.names.iter().position(|known| *known == name).unwrap_or(0) % COLOURS.len()]
    }

    fn pixel(&self, (x, y): (f64, f64)) -> Option<(f64, f64)> {
        self.x.pixel(x).zip(self.y.pixel(y))
    }

    fn axes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (x, text) in self.x.ticks() {
            writeln!(f, r##"<path d="M{x:.1} {TOP}V{BOTTOM}" stroke="#e6e6e6"/>"##)?;
            writeln!(f, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{text}</text>"#, BOTTOM + 18.0)?;
        }
        for (y, text) in self.y.ticks() {
            writeln!(f, r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#e6e6e6"/>"##)?;
            writeln!(f, r#"<text x="{}" y="{:.1}" text-anchor="end">{text}</text>"#, LEFT - 7.0, y + 4.0)?;
        }
        writeln!(f, r##"<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" fill="none" stroke="#555"/>"##)?;
        let (centre, middle) = ((LEFT + RIGHT) / 2.0, (TOP + BOTTOM) / 2.0);
        let Chart { title, x, y, .. } = self.chart;
        writeln!(f, r#"<g text-anchor="middle" font-size="13">"#)?;
        writeln!(f, r#"<text x="{centre}" y="26" font-size="15">{}</text>"#, label(title, 72))?;
        writeln!(f, r#"<text x="{centre}" y="{}">{}</text>"#, HEIGHT - 14.0, label(&x.label, 72))?;
        writeln!(f, r#"<text transform="translate(20 {middle}) rotate(-90)">{}</text></g>"#, label(&y.label, 44))
    }

    fn series(&self, f: &mut Formatter<'_>, series: &Series) -> fmt::Result {
        let colour = self.colour(&series.name);
        let pixels = series.points.iter().map(|&point| self.pixel(point));
        f.write_str(r#"<path d=""#)?;
        match series.mark {
            Mark::Line => {
                let mut pen: Option<(f64, f64)> = None;
                for pixel in pixels {
                    match (pen, pixel) {
                        (Some((x0, y0)), Some((x, y))) if (x - x0).hypot(y - y0) < 0.3 => continue,
                        (Some(_), Some((x, y))) => write!(f, "L{x:.1} {y:.1}")?,
                        (None, Some((x, y))) => write!(f, "M{x:.1} {y:.1}h0")?,
                        (_, None) => {}
                    }
                    pen = pixel;
                }
                writeln!(f, r#"" fill="none" stroke="{colour}" stroke-width="1.6"/>"#)
            }
            Mark::Points => {
                // One dot to a pixel bounds the size of the file.
                let mut drawn = HashSet::new();
                for (x, y) in pixels.flatten().filter(|&(x, y)| drawn.insert((x as i32, y as i32))) {
                    write!(f, "M{x:.1} {y:.1}h0")?;
                }
                writeln!(f, r#"" stroke="{colour}" stroke-width="5.5" opacity="0.7"/>"#)
            }
            Mark::Bars { width } => {
                let base = self.y.pixel(0.0).unwrap_or(BOTTOM);
                for &(x, y) in &series.points {
                    if let Some(((left, top), right)) = self.pixel((x, y)).zip(self.x.pixel(x + width)) {
                        write!(f, "M{left:.1} {base:.1}V{top:.1}H{right:.1}V{base:.1}z")?;
                    }
                }
                writeln!(f, r##"" fill="{colour}" stroke="#fff" stroke-width="0.5"/>"##)
            }
        }
    }

    fn legend(&self, f: &mut Formatter<'_>, names: &[&str]) -> fmt::Result {
        let x = RIGHT + 18.0;
        for (entry, name) in names.iter().enumerate().take(LEGEND_ENTRIES + 1) {
            let y = TOP + 8.0 + 20.0 * entry as f64;
            let text = if entry == LEGEND_ENTRIES {
                format!("and {} more", names.len() - entry)
            } else {
                writeln!(f, r#"<path d="M{x} {y}h14" stroke="{}" stroke-width="4"/>"#, self.colour(name))?;
                label(name, 20)
            };
            writeln!(f, r#"<text x="{}" y="{}">{text}</text>"#, x + 22.0, y + 4.0)?;
        }
        Ok(())
    }
}

impl Display for Drawing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let named: Vec<&str> = self.names.iter().copied().filter(|name| !name.is_empty()).collect();
        let width = RIGHT + 24.0 + if named.is_empty() { 0.0 } else { LEGEND_WIDTH };
        write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" "#)?;
        write!(f, r#"viewBox="0 0 {width} {HEIGHT}" role="img" font-family="sans-serif" font-size="12" "#)?;
        writeln!(f, r##"fill="#222" stroke-linecap="round" stroke-linejoin="round">"##)?;
        writeln!(f, "<title>{}</title>", escape(&self.chart.title))?;
        writeln!(f, r##"<rect width="100%" height="100%" fill="#fff"/>"##)?;
        self.axes(f)?;
        for series in &self.chart.series {
            self.series(f, series)?;
        }
        self.legend(f, &named)?;
        writeln!(f, "</svg>")
    }
}
