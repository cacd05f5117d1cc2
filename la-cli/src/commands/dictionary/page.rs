//! The report of a training run: one HTML page that needs no other file.

use manylane::sae::Trained;

use crate::plot::{Chart, escape, spans_decades};
use crate::report::short_number;

const BINS: usize = 40;
const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;max-width:56rem;margin:2rem auto;padding:0 1rem}\
th{text-align:left;font-weight:400;color:#555;padding-right:2rem}svg{max-width:100%;height:auto}";

pub fn html(rows: &str, trained: &Trained) -> String {
    let (model, shape) = (&trained.model, trained.model.shape());
    let facts = [
        ("Rows", rows.to_owned()),
        ("Dictionary", format!("{} blocks of {} atoms, {} wide", shape.blocks, shape.block, shape.width)),
        ("Blocks kept by a row", model.k().unwrap_or(0).to_string()),
        ("Steps", trained.steps.to_string()),
        ("Unexplained variance at the end", short_number(trained.losses.last().map_or(f64::NAN, |loss| loss.1), 4)),
        ("Blocks never used", trained.uses.iter().filter(|&&uses| uses == 0).count().to_string()),
        ("Dead atoms restarted", trained.revived.to_string()),
        ("Curved atoms", model.curves().count().to_string()),
    ];
    let table: String =
        facts.iter().map(|(name, value)| format!("<tr><th>{name}</th><td>{}</td></tr>\n", escape(value))).collect();
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head><meta charset=\"utf-8\"/><title>Training report</title>\
         <style>{STYLE}</style></head>\n<body>\n<h1>Training report</h1>\n<table>\n{table}</table>\n{}\n{}\n</body>\n</html>\n",
        loss_curve(&trained.losses),
        usage_histogram(&trained.uses),
    )
}

fn loss_curve(losses: &[(u64, f64)]) -> String {
    let mut chart = Chart::new("Loss", "step", "unexplained variance");
    chart.log_y(spans_decades(losses.iter().map(|loss| loss.1)));
    chart.line("", losses.iter().map(|&(step, loss)| (step as f64, loss))).svg()
}

fn usage_histogram(uses: &[u64]) -> String {
    let logs: Vec<f64> = uses.iter().filter(|&&uses| uses > 0).map(|&uses| (uses as f64).log10()).collect();
    let (low, high) = logs.iter().fold((f64::MAX, 0.0_f64), |(low, high), &log| (low.min(log), high.max(log)));
    let (width, mut counts) = (((high - low) / BINS as f64).max(0.01), [0.0; BINS]);
    logs.iter().for_each(|log| counts[(((log - low) / width) as usize).min(BINS - 1)] += 1.0);
    let bars =
        counts.into_iter().enumerate().filter(|bin| bin.1 > 0.0).map(|(bin, count)| (low + bin as f64 * width, count));
    Chart::new("Usage", "log₁₀ of a block's uses", "blocks").bars("", width, bars).svg()
}
