//! The fits of a table as JSON, and for people.

use manylane::Status;
use manylane::model::{FitModel, Group, GroupFit, Observations};
use serde_json::{Map, Value, json};

use crate::report::{Report, Tally, short_number};

const GROUPS_IN_TABLE: usize = 30;

pub struct Results<'a> {
    pub model: &'a FitModel,
    pub groups: Vec<Group<'a>>,
    pub fits: Vec<GroupFit>,
    skipped_rows: usize,
}

pub fn status_text(status: Status) -> String {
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
        let (fit, names) = (&self.fits[group], self.model.parameters());
        let intervals: Map<String, Value> =
            names.iter().cloned().zip(fit.confidence_intervals().map(|ends| json!(ends))).collect();
        let by_name = |values: &[f64]| -> Map<String, Value> {
            names.iter().cloned().zip(values.iter().map(|&value| value.into())).collect()
        };
        json!({
            "group": self.groups[group].name(),
            "status": status_text(fit.status),
            "parameters": by_name(&fit.parameters),
            "standard_errors": by_name(&fit.standard_errors),
            "rss": fit.rss,
            "iterations": fit.iterations,
            "points": self.groups[group].rows().len(),
            "confidence_intervals": intervals,
            "covariance": fit.covariance.chunks(names.len()).collect::<Vec<_>>(),
            "degrees_of_freedom": fit.degrees_of_freedom,
            "undetermined": fit.undetermined.iter().map(|&j| &names[j]).collect::<Vec<_>>(),
        })
    }

    fn table(&self) -> Vec<Vec<String>> {
        let parameters = self.model.parameters().iter().map(String::as_str);
        let heading = ["group", "status"].into_iter().chain(parameters).chain(["rss", "points", "iterations"]);
        let mut rows = vec![heading.map(str::to_owned).collect::<Vec<_>>()];
        for (group, fit) in self.fits.iter().enumerate().take(GROUPS_IN_TABLE) {
            let estimate = |(j, (&value, &error)): (usize, (&f64, &f64))| match error.is_nan() {
                true if fit.undetermined.contains(&j) && value.is_nan() => "undetermined".to_owned(),
                true if fit.undetermined.contains(&j) => format!("{} (redundant)", short_number(value, 7)),
                true => short_number(value, 7),
                false => format!("{} ± {}", short_number(value, 7), short_number(error, 3)),
            };
            let mut row = vec![self.name(group).to_owned(), status_text(fit.status)];
            row.extend(fit.parameters.iter().zip(&fit.standard_errors).enumerate().map(estimate));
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
}
