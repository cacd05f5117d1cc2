//! A value for each pixel of an image, as colours beside their scale.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::axis::Axis;
use super::percentile;
use super::svg::{Frame, label, opening};

/// The scale leaves out this share of the values at each end, so that a few wild fits do not flatten it.
const OUTLIERS: f64 = 0.01;
const MISSING: [u8; 3] = [200; 3];
const SHADES: usize = 64;

pub struct Map {
    pub title: String,
    pub columns: usize,
    /// Row after row, from the top. There is at least one.
    pub values: Vec<f64>,
}

impl Map {
    pub const FRAME: Frame =
        Frame { left: 14.0, right: 334.0, top: 34.0, bottom: 354.0, height: 366.0, margin: 96.0, ticks: 6 };

    pub(super) fn svg(&self) -> String {
        let Frame { left, right, top, bottom, height, ticks, .. } = Self::FRAME;
        let mut sorted: Vec<f64> = self.values.iter().copied().filter(|value| value.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        let ends = [OUTLIERS, 1.0 - OUTLIERS].map(|share| percentile(&sorted, share));
        let scale = Axis::covering(ends.into_iter(), false, (0.0, 1.0)).with_ticks(ticks);
        let colour = |share: f64| colorous::VIRIDIS.eval_continuous(share.clamp(0.0, 1.0)).as_array();
        let pixels: Vec<u8> =
            self.values.iter().flat_map(|&value| scale.pixel(value).map_or(MISSING, colour)).collect();
        let shades: Vec<u8> =
            (0..SHADES).rev().flat_map(|shade| colour((shade as f64 + 0.5) / SHADES as f64)).collect();

        let image = |x: f64, width: f64, fit: &str, png: String| {
            format!(
                "<image x=\"{x}\" y=\"{top}\" width=\"{width}\" height=\"{}\" preserveAspectRatio=\"{fit}\" \
                 style=\"image-rendering:pixelated\" href=\"data:image/png;base64,{png}\"/>\n",
                bottom - top
            )
        };
        let mut svg = opening(&self.title, Self::FRAME.width(), height);
        let centre = (left + right) / 2.0;
        svg += &format!(
            "<text x=\"{centre}\" y=\"26\" text-anchor=\"middle\" font-size=\"14\">{}</text>\n",
            label(&self.title, 36)
        );
        svg += &image(left, right - left, "xMidYMid meet", png(&pixels, self.columns));
        svg += &image(right + 8.0, 14.0, "none", png(&shades, 1));
        for (share, text) in scale.ticks().into_iter().filter(|_| !sorted.is_empty()) {
            svg += &format!(
                "<text x=\"{}\" y=\"{:.1}\">{text}</text>\n",
                right + 27.0,
                bottom + 4.0 - share * (bottom - top)
            );
        }
        svg + "</svg>\n"
    }
}

/// Red, green and blue bytes as a PNG file in Base64.
fn png(pixels: &[u8], columns: usize) -> String {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, columns as u32, (pixels.len() / 3 / columns) as u32);
    encoder.set_color(png::ColorType::Rgb);
    let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels));
    written.expect("the pixels are whole rows, and memory takes every write");
    STANDARD.encode(file)
}
