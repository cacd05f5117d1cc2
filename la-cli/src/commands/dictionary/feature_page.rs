//! The sections of a report that show features: their frequencies and top rows, and curves over their codes.

use std::f32::consts::TAU;

use manylane::Context;
use manylane::sae::{Features, Model, NotPromoted, RowSource};

use super::text::RowText;
use crate::plot::{Chart, MAX_PANELS, figure};
use crate::report::short_number;

pub const TOP_ROWS: usize = 10;
const FEATURES_SHOWN: usize = 100;
/// The most curves that are drawn, the most flat frames, and the most frames listed for one reason.
const CURVES_DRAWN: usize = 240;
const FLAT_FRAMES_DRAWN: usize = 12;
const FRAMES_LISTED: usize = 200;
/// Each is drawn with up to this many codes, from this many rows at most.
const CODES_DRAWN: usize = 400;
const ROWS_SAMPLED: usize = 16_384;
const CURVE_POINTS: usize = 96;

/// Some codes of a frame, as they are before they are moved onto its curve.
pub struct Scatter {
    frame: usize,
    codes: Vec<Vec<f32>>,
}

/// Those of the frames that are drawn.
pub fn scatters<C: Context>(
    context: &C,
    model: &Model,
    rows: &dyn RowSource,
    flat: &[(usize, NotPromoted)],
) -> manylane::Result<Vec<Scatter>> {
    let curved = model.curves().map(|(frame, _)| frame).take(CURVES_DRAWN);
    let frames = curved.chain(flat.iter().map(|&(frame, _)| frame).take(FLAT_FRAMES_DRAWN));
    let mut scatters: Vec<_> = frames.map(|frame| Scatter { frame, codes: Vec::new() }).collect();
    if scatters.is_empty() {
        return Ok(scatters);
    }
    // Rows often come in a cycle, with which an even stride could keep step. A prime one visits each row once.
    const STRIDE: u128 = 2_654_435_761;
    let mut sample = vec![0.0; rows.count().min(ROWS_SAMPLED) * rows.width()];
    for (at, row) in (0..).zip(sample.chunks_exact_mut(rows.width())) {
        rows.read((at * STRIDE % rows.count() as u128) as usize, row)?;
    }
    let encoding = model.without_curves().on(context)?.encode(&sample)?;
    for (&frame, code) in encoding.indices.iter().zip(encoding.codes.chunks_exact(encoding.block)) {
        let own = scatters.iter_mut().find(|scatter| scatter.frame == frame as usize);
        own.into_iter().filter(|own| own.codes.len() < CODES_DRAWN).for_each(|own| own.codes.push(code.into()));
    }
    Ok(scatters)
}

pub fn curves(model: &Model, scatters: &[Scatter], flat: &[(usize, NotPromoted)]) -> String {
    let (mut curved_charts, mut flat_charts) = (Vec::new(), Vec::new());
    for Scatter { frame, codes } in scatters {
        let curve = model.curves().find(|(own, _)| own == frame).map(|(_, curve)| curve);
        let angles = (0..=CURVE_POINTS).map(|at| at as f32 * TAU / CURVE_POINTS as f32);
        let points: Vec<Vec<f32>> =
            curve.into_iter().flat_map(|curve| angles.clone().map(|angle| curve.point(angle))).collect();
        let [x, y] = widest_axes(if curve.is_some() { &points } else { codes }, model.shape().block);
        let in_plane = |code: &Vec<f32>| (f64::from(code[x]), f64::from(code[y]));
        let mut chart = Chart::new(&format!("Frame {frame}"), &format!("code {x}"), &format!("code {y}"));
        chart.points("", codes.iter().map(in_plane)).line("", points.iter().map(in_plane));
        if curve.is_some() { &mut curved_charts } else { &mut flat_charts }.push(chart);
    }
    let figures = |title: &str, caption: &str, charts: &[Chart]| -> String {
        charts.chunks(MAX_PANELS).map(|charts| figure::of_charts(title, caption, charts)).collect()
    };
    let mut html = String::new();
    if !curved_charts.is_empty() {
        let title = format!("{} of {} curves", curved_charts.len(), model.curves().count());
        html += "<h2>Curved atoms</h2>\n";
        html += &figures(&title, "Dots are codes, before they are moved onto the curve.", &curved_charts);
    }
    if !flat.is_empty() {
        html += &format!("<h2>Frames that stayed flat</h2>\n{}", reasons(flat));
        html +=
            &figures(&format!("{} of {} flat frames", flat_charts.len(), flat.len()), "Dots are codes.", &flat_charts);
    }
    html
}

/// The two of a frame's atoms along which `codes` range most, in ascending order.
fn widest_axes(codes: &[Vec<f32>], block: usize) -> [usize; 2] {
    let range = |axis: usize| {
        let values = || codes.iter().map(|code| code[axis]);
        values().fold(f32::MIN, f32::max) - values().fold(f32::MAX, f32::min)
    };
    let mut axes: Vec<usize> = (0..block).collect();
    axes.sort_by(|&a, &b| range(b).total_cmp(&range(a)));
    let second = axes.get(1).copied().unwrap_or(0);
    [axes[0].min(second), axes[0].max(second)]
}

fn reasons(flat: &[(usize, NotPromoted)]) -> String {
    let mut groups: Vec<(NotPromoted, Vec<String>)> = Vec::new();
    for &(frame, reason) in flat {
        match groups.iter_mut().find(|(own, _)| *own == reason) {
            Some((_, frames)) => frames.push(frame.to_string()),
            None => groups.push((reason, vec![frame.to_string()])),
        }
    }
    let row = |(reason, frames): &(NotPromoted, Vec<String>)| {
        let more = frames.len().checked_sub(FRAMES_LISTED + 1).map(|more| format!(" and {} more", more + 1));
        let listed = frames[..frames.len().min(FRAMES_LISTED)].join(", ");
        format!("<tr><td>{reason}</td><td>{listed}{}</td></tr>\n", more.unwrap_or_default())
    };
    let rows: String = groups.iter().map(row).collect();
    format!("<table>\n<tr><th>Not promoted because</th><th>Frames</th></tr>\n{rows}</table>\n")
}

/// `all_rows` is how many there are, and `chosen` the features to show if not the default ones.
pub fn features(features: &Features, all_rows: usize, chosen: &[usize], text: Option<&RowText>) -> String {
    let frequencies = &features.frequency;
    let mut alive: Vec<usize> = (0..frequencies.len()).filter(|&feature| frequencies[feature] > 0.0).collect();
    alive.sort_by(|&a, &b| frequencies[b].total_cmp(&frequencies[a]));
    let count = alive.len().min(FEATURES_SHOWN);
    let spread: Vec<_> = (0..count).map(|at| alive[at * (alive.len() - 1) / (count - 1).max(1)]).collect();

    let read = features.rows + features.failed_rows;
    let rows =
        if read < all_rows { format!("the first {read} of {all_rows} rows") } else { format!("all {read} rows") };
    let order = if chosen.is_empty() {
        format!(" Below are {count}, from the most frequent to the rarest.")
    } else {
        String::new()
    };
    let mut html = format!(
        "<h2>Features</h2>\n<p>In {rows}, {} of {} features fire at least once.{order}</p>\n",
        alive.len(),
        frequencies.len()
    );
    for &feature in if chosen.is_empty() { &spread } else { chosen } {
        let share = short_number(100.0 * frequencies[feature], 3);
        html +=
            &format!("<h3 id=\"feature-{feature}\">Feature {feature} <small>fires on {share}% of rows</small></h3>\n");
        html += &format!("<table>\n<tr><th>Row</th><th>Code</th>{}</tr>\n", text.map_or("", |_| "<th>Text</th>"));
        for top in &features.top_rows[feature] {
            let cell = text.map(|text| format!("<td class=\"text\">{}</td>", text.html(top.row))).unwrap_or_default();
            html += &format!("<tr><td>{}</td><td>{}</td>{cell}</tr>\n", top.row, short_number(top.strength.into(), 3));
        }
        html += "</table>\n";
    }
    html
}
