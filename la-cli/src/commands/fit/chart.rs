//! The plot of a table's fits: a panel for each response of the first groups.

use manylane::Context;
use manylane::model::{FitModel, Fitting, Group, GroupFit, Observations, Prediction};

use super::arguments::Arguments;
use super::output::status_text;
use crate::failure::Result;
use crate::plot::{Chart, MAX_PANELS, figure, spaced_by_ratios, spans_decades};
use crate::report::short_number;

const CURVE_SEGMENTS: usize = 400;

pub struct Plotter<'a, C> {
    pub context: &'a C,
    pub arguments: &'a Arguments,
    pub fitting: &'a Fitting<'a>,
    pub observations: &'a Observations,
    pub fits: &'a [GroupFit],
}

impl<C: Context> Plotter<'_, C> {
    fn model(&self) -> &FitModel {
        self.observations.model()
    }

    pub fn svg(&self) -> Result<String> {
        let responses = self.model().responses().len().min(MAX_PANELS);
        let (shown, all) = (self.fits.len().min(MAX_PANELS / responses), self.fits.len());
        let mut charts = Vec::new();
        for (index, group) in self.observations.groups().enumerate().take(shown) {
            for equation in 0..responses {
                charts.push(self.panel(index, group, equation)?);
            }
        }
        let equations = self.model().equations().collect::<Vec<_>>().join("; ");
        let title = if all > shown { format!("{shown} of {all} groups: {equations}") } else { equations };
        let level = short_number(100.0 * self.arguments.confidence, 6);
        let caption = format!("Bands, at {level}%: dark for the curve, and light for a new observation.");
        Ok(figure::of_charts(&title, if charts.iter().any(Chart::has_band) { &caption } else { "" }, &charts))
    }

    /// The response against the one predictor that varies, or else against the fitted values.
    fn panel(&self, index: usize, group: Group<'_>, equation: usize) -> Result<Chart> {
        let (model, fit, axes) = (self.model(), &self.fits[index], self.arguments.plot_axes);
        let own: Vec<usize> = (0..group.rows().len()).filter(|&at| group.equations()[at] == equation).collect();
        let of_equation = |values: &[f64]| own.iter().map(|&at| values[at]).collect::<Vec<f64>>();
        let (y, predictors) = (of_equation(group.response()), group.predictors().map(of_equation).collect::<Vec<_>>());
        let varying: Vec<usize> =
            (0..predictors.len()).filter(|&k| predictors[k].iter().any(|&x| x != predictors[k][0])).collect();
        let along = match varying[..] {
            [only] => Some(only),
            [] if !predictors.is_empty() => Some(0),
            _ => None,
        };
        let x_label = along.map_or("fitted value", |k| &model.predictors()[k]);
        let mut chart =
            Chart::new(group.name().unwrap_or_default(), x_label, model.responses().nth(equation).unwrap_or_default());
        if !fit.status.is_success() {
            chart.remark(&status_text(fit.status));
        }
        let log_y = axes.log_y(spans_decades(y.iter().copied()) && spaced_by_ratios(&y));
        let Some(along) = along else {
            let fitted = self.fitting.predict_group(self.context, index, fit)?;
            let fitted: Vec<f64> = own.iter().map(|&at| fitted[at].value).collect();
            chart.log_x(log_y).log_y(log_y).points("", fitted.iter().copied().zip(y));
            chart.line("", grid(&fitted, log_y).into_iter().map(|value| (value, value)));
            return Ok(chart);
        };
        let (x, start) = (&predictors[along], model.first_time().filter(|_| along == 0));
        let log_x = axes
            .log_x(spaced_by_ratios(x) && (start.is_none() || spans_decades(x.iter().copied().filter(|&x| x != 0.0))));
        chart.log_x(log_x).log_y(log_y).showing_zero();
        if let Some(&first) = own.first().filter(|_| !fit.rss.is_nan()) {
            let grid = grid(&x.iter().copied().chain(start).collect::<Vec<_>>(), log_x);
            let curve = self.fitting.curve(self.context, index, fit, first, along, &grid)?;
            let along_curve = |part: fn(&Prediction) -> [f64; 2]| grid.iter().copied().zip(curve.iter().map(part));
            chart.band("", along_curve(|at| at.prediction)).band("", along_curve(|at| at.confidence));
            chart.line("", grid.iter().copied().zip(curve.iter().map(|at| at.value)));
        }
        chart.points("", x.iter().copied().zip(y));
        Ok(chart)
    }
}

/// Evenly spaced values from the least of `values` to the greatest. A logarithmic grid leaves out zero.
fn grid(values: &[f64], logarithmic: bool) -> Vec<f64> {
    let usable = values.iter().filter(|&&x| x.is_finite() && (x > 0.0 || !logarithmic));
    let (low, high) = usable.fold((f64::NAN, f64::NAN), |(low, high), &x| (low.min(x), high.max(x)));
    let shares = (0..=CURVE_SEGMENTS).map(|step| step as f64 / CURVE_SEGMENTS as f64);
    let spread =
        shares.map(|share| if logarithmic { low * (high / low).powf(share) } else { low + (high - low) * share });
    spread.filter(|x| x.is_finite()).collect()
}
