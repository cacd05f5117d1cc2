//! A report as one HTML page that needs no other file, and its sections on a training run.

use manylane::sae::Trained;

use crate::plot::{Chart, escape, spans_decades};
use crate::report::short_number;

const BINS: usize = 40;
const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;max-width:56rem;margin:2rem auto;padding:0 1rem}\
th,small{text-align:left;font-weight:400;color:#555}th,td{padding-right:2rem;vertical-align:top}\
h3{margin-bottom:0}.text{white-space:pre-wrap;overflow-wrap:anywhere}svg{max-width:100%;height:auto}";

pub fn document(title: &str, sections: &[String]) -> String {
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head><meta charset=\"utf-8\"/><title>{title}</title>\
         <style>{STYLE}</style></head>\n<body>\n<h1>{title}</h1>\n{}\n</body>\n</html>\n",
        sections.join("\n"),
    )
}

pub fn facts(facts: &[(&str, String)]) -> String {
    let rows: String =
        facts.iter().map(|(name, value)| format!("<tr><th>{name}</th><td>{}</td></tr>\n", escape(value))).collect();
    format!("<table>\n{rows}</table>")
}

/// `k` is what the run was asked for.
pub fn training(rows: &str, k: usize, trained: &Trained) -> String {
    let (model, shape) = (&trained.model, trained.model.shape());
    let last = |losses: &[(u64, f64)]| losses.last().map(|loss| short_number(loss.1, 4));
    let blocks = if shape.block > 1 { format!(" in blocks of {}", shape.block) } else { String::new() };
    let targets =
        if model.is_transcoder() { format!(", for targets {} wide", model.output_width()) } else { String::new() };
    let mut all = vec![
        ("Rows", rows.to_owned()),
        ("Dictionary", format!("{} atoms{blocks}, {} wide{targets}", shape.atoms(), shape.width)),
        ("Metadata", model.metadata()),
        ("Blocks kept by a row", if model.k().is_some() { k.to_string() } else { format!("{k} on average") }),
        ("Steps", trained.steps.to_string()),
        ("Unexplained variance at the end", last(&trained.losses).unwrap_or("-".into())),
    ];
    all.extend(last(&trained.heldout_losses).map(|loss| ("The same on held-out rows", loss)));
    all.extend([
        ("Blocks not used in any step", trained.uses.iter().filter(|&&uses| uses == 0).count().to_string()),
        ("Dead atoms restarted", trained.revived.to_string()),
        ("Curved atoms", model.curves().count().to_string()),
    ]);
    let usage = Chart::new("Usage", "log₁₀ of a block's uses", "blocks");
    [facts(&all), loss_curve(trained), log_histogram(usage, trained.uses.iter().map(|&uses| uses as f64))].join("\n")
}

fn loss_curve(Trained { losses, heldout_losses, .. }: &Trained) -> String {
    let points = |losses: &[(u64, f64)]| losses.iter().map(|&(step, loss)| (step as f64, loss)).collect::<Vec<_>>();
    let mut chart = Chart::new("Loss", "step", "unexplained variance");
    chart.log_y(spans_decades(losses.iter().map(|loss| loss.1)));
    if heldout_losses.is_empty() {
        return chart.line("", points(losses)).svg();
    }
    chart.line("training", points(losses)).line("held out", points(heldout_losses)).svg()
}

/// Counts the positive `values` by their logarithms.
pub fn log_histogram(mut chart: Chart, values: impl Iterator<Item = f64>) -> String {
    let logs: Vec<f64> = values.filter(|&value| value > 0.0).map(f64::log10).collect();
    let (low, high) = logs.iter().fold((f64::MAX, f64::MIN), |(low, high), &log| (low.min(log), high.max(log)));
    let (width, mut counts) = (((high - low) / BINS as f64).max(0.01), [0.0; BINS]);
    logs.iter().for_each(|log| counts[(((log - low) / width) as usize).min(BINS - 1)] += 1.0);
    let bars =
        counts.into_iter().enumerate().filter(|bin| bin.1 > 0.0).map(|(bin, count)| (low + bin as f64 * width, count));
    chart.bars("", width, bars).svg()
}
