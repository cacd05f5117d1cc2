//! The fits of a table as CSV files.

use manylane::model::Prediction;

use super::output::{Results, status_text};
use crate::failure::Result;
use crate::sheet::SheetWriter;

pub const FITS: &str = "fits.csv";
pub const ESTIMATES: &str = "estimates.csv";
pub const FITTED: &str = "fitted.csv";
pub const ESTIMATE_HEADINGS: [&str; 7] =
    ["group", "parameter", "estimate", "se", "confidence_low", "confidence_high", "note"];
pub const FITTED_HEADINGS: [&str; 10] = [
    "group",
    "line",
    "response",
    "observed",
    "fitted",
    "residual",
    "confidence_low",
    "confidence_high",
    "prediction_low",
    "prediction_high",
];

/// A row for each group.
pub fn fits(results: &Results<'_>) -> Result<Vec<u8>> {
    let (mut sheet, parameters) = (SheetWriter::new(), results.model.parameters());
    ["group", "status"].iter().for_each(|name| sheet.text(name));
    parameters.iter().for_each(|name| sheet.text(name));
    parameters.iter().for_each(|name| sheet.text(&format!("{name}_se")));
    ["rss", "iterations", "points"].iter().for_each(|name| sheet.text(name));
    sheet.end_row()?;
    for (group, fit) in results.groups.iter().zip(&results.fits) {
        sheet.text(group.name().unwrap_or_default());
        sheet.text(&status_text(fit.status));
        fit.parameters.iter().chain(&fit.standard_errors).chain([&fit.rss]).for_each(|&value| sheet.number(value));
        [fit.iterations, group.rows().len()].iter().for_each(|count| sheet.text(&count.to_string()));
        sheet.end_row()?;
    }
    sheet.finish()
}

/// A row for each parameter of each group.
pub fn estimates(results: &Results<'_>) -> Result<Vec<u8>> {
    let (mut sheet, parameters) = (SheetWriter::new(), results.model.parameters());
    ESTIMATE_HEADINGS.iter().for_each(|name| sheet.text(name));
    parameters.iter().for_each(|name| sheet.text(&format!("covariance_{name}")));
    sheet.end_row()?;
    for (group, fit) in results.groups.iter().zip(&results.fits) {
        let rows = fit.confidence_intervals().zip(fit.covariance.chunks(parameters.len()));
        for (j, ([low, high], covariances)) in rows.enumerate() {
            [group.name().unwrap_or_default(), &parameters[j]].iter().for_each(|text| sheet.text(text));
            [fit.parameters[j], fit.standard_errors[j], low, high].into_iter().for_each(|value| sheet.number(value));
            let notes = [("undetermined", &fit.undetermined), ("on a bound", &fit.on_bound)];
            sheet.text(notes.iter().find(|(_, parameters)| parameters.contains(&j)).map_or("", |&(note, _)| note));
            covariances.iter().for_each(|&value| sheet.number(value));
            sheet.end_row()?;
        }
    }
    sheet.finish()
}

/// A row for each observation. `lines` has the line of the data file that each row of the table came from.
pub fn fitted(results: &Results<'_>, lines: &[usize], predictions: &[Prediction]) -> Result<Vec<u8>> {
    let (mut sheet, responses) = (SheetWriter::new(), results.model.responses().collect::<Vec<_>>());
    FITTED_HEADINGS.iter().for_each(|name| sheet.text(name));
    results.model.predictors().iter().for_each(|name| sheet.text(name));
    sheet.end_row()?;
    let observations = results.groups.iter().flat_map(|&group| (0..group.rows().len()).map(move |at| (group, at)));
    for ((group, at), predicted) in observations.zip(predictions) {
        let (line, observed) = (lines[group.rows()[at]].to_string(), group.response()[at]);
        [group.name().unwrap_or_default(), &line, responses[group.equations()[at]]]
            .iter()
            .for_each(|text| sheet.text(text));
        let values = [observed, predicted.value, observed - predicted.value].into_iter();
        let values = values.chain(predicted.confidence).chain(predicted.prediction);
        values.chain(group.predictors().map(|x| x[at])).for_each(|value| sheet.number(value));
        sheet.end_row()?;
    }
    sheet.finish()
}
