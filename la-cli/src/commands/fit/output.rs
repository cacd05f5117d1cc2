//! The fits as JSON, a table, a CSV file and a chart.

use manylane::Status;
use manylane::model::{FitModel, Group, GroupFit, Observations};
use serde_json::{Map, Value, json};

use crate::failure::Result;
use crate::plot::{Chart, spans_decades};
use crate::report::{Report, Tally, short_number};
use crate::sheet::SheetWriter;

const GROUPS_IN_TABLE: usize = 30;
const GROUPS_IN_CHART: usize = 8;
const CURVE_SEGMENTS: usize = 400;

pub struct Results<'a> {
    model: &'a FitModel,
    groups: Vec<Group<'a>>,
    fits: Vec<GroupFit>,
    skipped_rows: usize,
}

fn status_text(status: Status) -> String {
    if status.is_success() { "converged".to_owned() } else { status.to_string() }
}

impl<'a> Results<'a> {
    pub fn new(observations: &'a Observations, fits: Vec<GroupFit>) -> Self {
        let skipped_rows = observations.skipped_rows().len();
        Self { model: observations.model(), groups: observations.groups().collect(), fits, skipped_rows }
    }

    fn name(&self, group: usize) -> &str {
        self.groups[group].name().unwrap_or_default()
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
        report.lanes("groups", &tally).field("skipped_rows", self.skipped_rows)
    }

    fn json(&self, group: usize) -> Value {
        let fit = &self.fits[group];
        let by_name = |values: &[f64]| -> Map<String, Value> {
            self.model.parameters().iter().cloned().zip(values.iter().map(|&value| value.into())).collect()
        };
        json!({
            "group": self.groups[group].name(),
            "status": status_text(fit.status),
            "parameters": by_name(&fit.parameters),
            "standard_errors": by_name(&fit.standard_errors),
            "rss": fit.rss,
            "iterations": fit.iterations,
            "points": self.groups[group].rows().len(),
        })
    }

    fn table(&self) -> Vec<Vec<String>> {
        let parameters = self.model.parameters().iter().map(String::as_str);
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
                self.groups[group].rows().len().to_string(),
                fit.iterations.to_string(),
            ]);
            rows.push(row);
        }
        if self.groups.iter().all(|group| group.name().is_none()) {
            rows.iter_mut().for_each(|row| drop(row.remove(0)));
        }
        rows
    }

    pub fn csv(&self) -> Result<Vec<u8>> {
        let mut sheet = SheetWriter::new();
        ["group", "status"].iter().for_each(|name| sheet.text(name));
        self.model.parameters().iter().for_each(|name| sheet.text(name));
        self.model.parameters().iter().for_each(|name| sheet.text(&format!("{name}_se")));
        ["rss", "iterations", "points"].iter().for_each(|name| sheet.text(name));
        sheet.end_row()?;
        for (group, fit) in self.fits.iter().enumerate() {
            sheet.text(self.name(group));
            sheet.text(&status_text(fit.status));
            fit.parameters.iter().chain(&fit.standard_errors).chain([&fit.rss]).for_each(|&value| sheet.number(value));
            [fit.iterations, self.groups[group].rows().len()].iter().for_each(|count| sheet.text(&count.to_string()));
            sheet.end_row()?;
        }
        sheet.finish()
    }

    /// With one predictor, the data and the curves. Otherwise, the data against the fitted values.
    pub fn chart(&self) -> Result<Chart> {
        let (model, shown) = (self.model, &self.groups[..self.groups.len().min(GROUPS_IN_CHART)]);
        let title = match self.groups.len() {
            all if all > shown.len() => format!("{} of {all} groups: {}", shown.len(), model.text()),
            _ => model.text().to_owned(),
        };
        let (x_label, logarithmic) = match model.predictors() {
            [name] => (&name[..], spans_decades(shown.iter().flat_map(|group| group.predictors()).flatten().copied())),
            _ => ("fitted value", false),
        };
        let mut chart = Chart::new(&title, x_label, model.response());
        chart.log_x(logarithmic);
        for (group, fit) in shown.iter().zip(&self.fits) {
            let (name, y) = (group.name().unwrap_or_default(), group.response());
            let predictors: Vec<&[f64]> = group.predictors().collect();
            let predict = |at: &[f64]| Ok(model.predict(at, &fit.parameters)?);
            if let [x] = predictors[..] {
                chart.points(name, x.iter().copied().zip(y.iter().copied()));
                let curve = spread(x, logarithmic).map(|x| Ok((x, predict(&[x])?)));
                chart.line(name, curve.collect::<Result<Vec<_>>>()?);
            } else {
                let at = |row: usize| predictors.iter().map(|x| x[row]).collect::<Vec<_>>();
                let fitted = (0..y.len()).map(|row| predict(&at(row))).collect::<Result<Vec<f64>>>()?;
                chart.points(name, fitted.iter().copied().zip(y.iter().copied()));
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
