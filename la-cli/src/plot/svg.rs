//! Drawing a chart as SVG.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use super::axis::Axis;
use super::{Chart, Mark, Series};

const LEGEND_WIDTH: f64 = 170.0;
const LEGEND_ENTRIES: usize = 16;
/// Okabe and Ito's colours, which colour-blind readers can tell apart, with a darker yellow.
const COLOURS: [&str; 8] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#9a9320"];

/// Where the axes lie in a drawing, in pixels.
#[derive(Clone, Copy)]
pub struct Frame {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
    pub height: f64,
    /// To the right of the axes.
    pub margin: f64,
    /// The most steps between the ticks of an axis.
    pub ticks: u8,
}

impl Frame {
    pub const FULL: Self =
        Self { left: 84.0, right: 660.0, top: 44.0, bottom: 384.0, height: 440.0, margin: 24.0, ticks: 8 };
    pub const PANEL: Self =
        Self { left: 76.0, right: 356.0, top: 34.0, bottom: 224.0, height: 276.0, margin: 16.0, ticks: 6 };

    pub fn width(self) -> f64 {
        self.right + self.margin
    }
}

/// The start of an `<svg>` element, with a white ground.
pub fn opening(title: &str, width: f64, height: f64) -> String {
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         role=\"img\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\" stroke-linecap=\"round\" \
         stroke-linejoin=\"round\">\n<title>{}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n",
        escape(title)
    )
}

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
pub fn label(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => escape(&text[..end]) + "…",
        None => escape(text),
    }
}

pub struct Drawing<'a> {
    chart: &'a Chart,
    frame: Frame,
    x: Axis,
    y: Axis,
    /// The distinct names of the series, in order of appearance.
    names: Vec<&'a str>,
}

impl<'a> Drawing<'a> {
    pub fn new(chart: &'a Chart, frame: Frame) -> Self {
        let (Frame { left, right, top, bottom, ticks, .. }, mut extent) = (frame, Vec::new());
        for series in chart.series.iter().filter(|series| series.mark != Mark::Band) {
            for &(x, y) in series.points.iter().filter(|(x, y)| x.is_finite() && y.is_finite()) {
                extent.push((x, y));
                if let Mark::Bars { width } = series.mark {
                    // The lowest bar needs some height on a logarithmic axis too.
                    extent.push((x + width, if chart.y.logarithmic { y / 2.0 } else { 0.0 }));
                }
            }
        }
        // A wide band is cut off, so that it does not flatten the rest.
        let (low, high) = extent.iter().fold((f64::NAN, f64::NAN), |(low, high), &(_, y)| (low.min(y), high.max(y)));
        let (least, most) =
            if chart.y.logarithmic { (low / 10.0, high * 10.0) } else { (2.0 * low - high, 2.0 * high - low) };
        let has_data = chart.series.iter().any(|series| series.mark == Mark::Points);
        let bands = chart.series.iter().filter(|series| series.mark == Mark::Band).flat_map(|series| &series.points);
        extent.extend(
            bands.filter(|(_, y)| y.is_finite()).map(|&(x, y)| (x, if has_data { y.max(least).min(most) } else { y })),
        );
        let x =
            Axis::covering(extent.iter().map(|point| point.0), chart.x.logarithmic, (left, right)).with_ticks(ticks);
        let has_zero = chart.shows_zero && chart.x.logarithmic && extent.iter().any(|point| point.0 == 0.0);
        let mut seen = HashSet::new();
        Self {
            chart,
            frame,
            x: if has_zero { x.with_zero() } else { x },
            y: Axis::covering(extent.iter().map(|point| point.1), chart.y.logarithmic, (bottom, top)).with_ticks(ticks),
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
        let Frame { left, right, top, bottom, height, .. } = self.frame;
        for (x, text) in self.x.ticks() {
            writeln!(f, r##"<path d="M{x:.1} {top}V{bottom}" stroke="#e6e6e6"/>"##)?;
            writeln!(f, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{text}</text>"#, bottom + 18.0)?;
        }
        for (y, text) in self.y.ticks() {
            writeln!(f, r##"<path d="M{left} {y:.1}H{right}" stroke="#e6e6e6"/>"##)?;
            writeln!(f, r#"<text x="{}" y="{:.1}" text-anchor="end">{text}</text>"#, left - 7.0, y + 4.0)?;
        }
        writeln!(f, r##"<path d="M{left} {top}V{bottom}H{right}" fill="none" stroke="#555"/>"##)?;
        let (centre, middle) = ((left + right) / 2.0, (top + bottom) / 2.0);
        let (Chart { title, remark, x, y, .. }, room) = (self.chart, ((right - left) / 8.0) as usize);
        if !remark.is_empty() {
            writeln!(
                f,
                r##"<text x="{right}" y="{}" text-anchor="end" fill="#d55e00">{}</text>"##,
                top + 14.0,
                label(remark, room)
            )?;
        }
        writeln!(f, r#"<g text-anchor="middle" font-size="13">"#)?;
        writeln!(f, r#"<text x="{centre}" y="26" font-size="15">{}</text>"#, label(title, room))?;
        writeln!(f, r#"<text x="{centre}" y="{}">{}</text>"#, height - 14.0, label(&x.label, room))?;
        writeln!(
            f,
            r#"<text transform="translate(20 {middle}) rotate(-90)">{}</text></g>"#,
            label(&y.label, room * 5 / 8)
        )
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
            Mark::Band => {
                let Frame { top, bottom, .. } = self.frame;
                let edge = |(x, y): (f64, f64)| {
                    Some((
                        self.x.pixel(x).filter(|_| !y.is_nan())?,
                        self.y.pixel(y).unwrap_or(bottom).clamp(top, bottom),
                    ))
                };
                let edges: Vec<_> = series.points.chunks(2).map(|pair| edge(pair[0]).zip(edge(pair[1]))).collect();
                for stretch in edges.split(Option::is_none).filter(|stretch| !stretch.is_empty()) {
                    let (lower, upper): (Vec<_>, Vec<_>) = stretch.iter().flatten().copied().unzip();
                    for (at, (x, y)) in lower.into_iter().chain(upper.into_iter().rev()).enumerate() {
                        write!(f, "{}{x:.1} {y:.1}", if at == 0 { 'M' } else { 'L' })?;
                    }
                }
                writeln!(f, r#"" fill="{colour}" opacity="0.17"/>"#)
            }
            Mark::Bars { width } => {
                let base = self.y.pixel(0.0).unwrap_or(self.frame.bottom);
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
        let x = self.frame.right + 18.0;
        for (entry, name) in names.iter().enumerate().take(LEGEND_ENTRIES + 1) {
            let y = self.frame.top + 8.0 + 20.0 * entry as f64;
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
        let width = self.frame.width() + if named.is_empty() { 0.0 } else { LEGEND_WIDTH };
        f.write_str(&opening(&self.chart.title, width, self.frame.height))?;
        self.axes(f)?;
        for series in &self.chart.series {
            self.series(f, series)?;
        }
        self.legend(f, &named)?;
        writeln!(f, "</svg>")
    }
}
