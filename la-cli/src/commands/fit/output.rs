//! The fits as JSON, a table, a CSV file and a chart.

use manylane::Status;
use serde_json::{Map, Value, json};

use super::job::GroupFit;
use super::model::Model;
use super::observations::Observations;
use crate::failure::Result;
use crate::plot::{Chart, spans_decades};
use crate::report::{Report, Tally, short_number};
use crate::sheet::SheetWriter;

const GROUPS_IN_TABLE: usize = 30;
const GROUPS_IN_CHART: usize = 8;
const CURVE_SEGMENTS: usize = 400;

pub struct Results<'a> {
    pub model: &'a Model,
    pub observations: &'a Observations,
    pub fits: Vec<GroupFit>,
}

fn status_text(status: Status) -> String {
    if status.is_success() { "converged".to_owned() } else { status.to_string() }
}

impl Results<'_> {
    fn name(&self, group: usize) -> &str {
        self.observations.groups[group].as_deref().unwrap_or_default()
    }

    pub fn report(&self, json: bool) -> Report {
        let mut tally = Tally::default();
        tally.add(&self.fits.iter().map(|fit| fit.status).collect::<Vec<_>>());
        let report = if json {
            Report::new().json("fits", (0..self.fits.len()).map(|group| self.json(group)).collect::<Vec<_>>())
        } else if self.fits.len() > GROUPS_IN_TABLE {
            let hint = format!("the first {GROUPS_IN_TABLE}; --out or --json gives all");
            Report::new().table(self.table()).field("shown", hint)
        } else {
            Report::new().table(self.table())
        };
        report.lanes("groups", &tally).field("skipped_rows", self.observations.skipped_rows)
    }

    fn json(&self, group: usize) -> Value {
        let fit = &self.fits[group];
        let by_name = |values: &[f64]| -> Map<String, Value> {
            self.model.parameters.iter().cloned().zip(values.iter().map(|&value| value.into())).collect()
        };
        json!({
            "group": self.observations.groups[group],
            "status": status_text(fit.status),
            "parameters": by_name(&fit.parameters),
            "standard_errors": by_name(&fit.standard_errors),
            "rss": fit.rss,
            "iterations": fit.iterations,
            "points": self.observations.rows(group).len(),
        })
    }

    fn table(&self) -> Vec<Vec<String>> {
        let parameters = self.model.parameters.iter().map(String::as_str);
        let heading = ["group", "status"].into_iter().chain(parameters).chain(["rss", "points", "iterations"]);
        let mut rows = vec![heading.map(str::to_owned).collect::<Vec<_>>()];
        for (group, fit) in self.fits.iter().enumerate().take(GROUPS_IN_TABLE) {
            let estimate = |(&value, &error): (&f64, &f64)| match error.is_nan() {
                true => short_number(value, 7),
                false => format!("{} ± {}", short_number(value, 7), short_number(error, 3)),
            };
            let mut row = vec![self.name(group).to_owned(), status_text(fit.status)];
            row.extend(fit.parameters.iter().zip(&fit.standard_errors).map(estimate));
            row.extend([
                short_number(fit.rss, 6),
                self.observations.rows(group).len().to_string(),
                fit.iterations.to_string(),
            ]);
            rows.push(row);
        }
        if self.observations.groups == [None] {
            rows.iter_mut().for_each(|row| drop(row.remove(0)));
        }
        rows
    }

    pub fn csv(&self) -> Result<Vec<u8>> {
        let mut sheet = SheetWriter::new();
        ["group", "status"].iter().for_each(|name| sheet.text(name));
        self.model.parameters.iter().for_each(|name| sheet.text(name));
        self.model.parameters.iter().for_each(|name| sheet.text(&format!("{name}_se")));
        ["rss", "iterations", "points"].iter().for_each(|name| sheet.text(name));
        sheet.end_row()?;
        for (group, fit) in self.fits.iter().enumerate() {
            sheet.text(self.name(group));
            sheet.text(&status_text(fit.status));
            fit.parameters.iter().chain(&fit.standard_errors).chain([&fit.rss]).for_each(|&value| sheet.number(value));
            [fit.iterations, self.observations.rows(group).len()]
                .iter()
                .for_each(|count| sheet.text(&count.to_string()));
            sheet.end_row()?;
        }
        sheet.finish()
    }

    /// With one predictor, the data and the curves. Otherwise, the data against the fitted values.
    pub fn chart(&self) -> Result<Chart> {
        let (model, Observations { y, predictors, offsets, .. }) = (self.model, self.observations);
        let shown = self.fits.len().min(GROUPS_IN_CHART);
        let title = match self.fits.len() {
            all if all > shown => format!("{shown} of {all} groups: {}", model.text),
            _ => model.text.clone(),
        };
        let (x_label, logarithmic) = match &predictors[..] {
            [x] => (&*model.predictors[0], spans_decades(x.values[..offsets[shown]].iter().copied())),
            _ => ("fitted value", false),
        };
        let mut chart = Chart::new(&title, x_label, model.left_text());
        chart.log_x(logarithmic);
        for (group, fit) in self.fits.iter().enumerate().take(shown) {
            let (name, rows) = (self.name(group), self.observations.rows(group));
            let predict = |at: &[f64]| model.predict(at, &fit.parameters);
            if let [x] = &predictors[..] {
                let x = &x.values[rows.clone()];
                chart.points(name, x.iter().copied().zip(y[rows].iter().copied()));
                let curve = spread(x, logarithmic).map(|x| Ok((x, predict(&[x])?)));
                chart.line(name, curve.collect::<Result<Vec<_>>>()?);
            } else {
                let at = |row: usize| predictors.iter().map(|x| x.values[row]).collect::<Vec<_>>();
                let fitted = rows.clone().map(|row| predict(&at(row))).collect::<Result<Vec<f64>>>()?;
                chart.points(name, fitted.iter().copied().zip(y[rows].iter().copied()));
                chart.line(name, spread(&fitted, false).map(|value| (value, value)));
            }
        }
        Ok(chart)
    }
}

/// Evenly spaced values from the least of `values` to the greatest.
fn spread(values: &[f64], logarithmic: bool) -> impl Iterator<Item = f64> + use<> {
    let (low, high) = values.iter().fold((f64::NAN, f64::NAN), |(low, high), &x| (low.min(x), high.max(x)));
    let shares = (0..=CURVE_SEGMENTS).map(|step| step as f64 / CURVE_SEGMENTS as f64);
    shares.map(move |share| if logarithmic { low * (high / low).powf(share) } else { low + (high - low) * share })
}
