//! Why a fit failed, in terms of the file's lines, the parameters and the start.

use std::ops::Range;

use manylane::Status;
use manylane::program::Function;

use super::job::GroupFit;
use super::model::Model;
use super::observations::{Observations, Predictor, list_lines};
use crate::failure::Result;
use crate::report::short_number;
use crate::session::Dtype;
use crate::terminal;

/// How many failed groups get a note each.
const GROUPS_EXPLAINED: usize = 5;
/// Two parameters have much the same effect if the cosine between their derivatives is above this.
const ALIKE: f64 = 0.999;
const BLAME_START: &str = "the start is the likely cause, so give --start values nearer the answer";

/// Says on standard error why the first few failed groups failed.
pub fn explain_failures(model: &Model, observations: &Observations, fits: &[GroupFit], counts: bool) -> Result<()> {
    let mut failed = fits.iter().enumerate().filter(|(_, fit)| !fit.status.is_success());
    for (group, fit) in failed.by_ref().take(GROUPS_EXPLAINED) {
        let jacobian = model.right.jacobian(model.predictors.len()..model.right.inputs())?;
        let failure = FailedFit { model, jacobian, observations, rows: observations.rows(group), fit, counts };
        let subject =
            observations.groups[group].as_ref().map_or("the fit".to_owned(), |name| format!("group `{name}`"));
        terminal::note(format!("{subject} failed ({}): {}", fit.status, failure.cause()?));
    }
    match failed.count() {
        0 => {}
        more => terminal::note(format!("{more} more failed; fit one alone to see why")),
    }
    Ok(())
}

struct FailedFit<'a> {
    model: &'a Model,
    jacobian: Function,
    observations: &'a Observations,
    rows: Range<usize>,
    fit: &'a GroupFit,
    /// Whether the loss is Poisson's.
    counts: bool,
}

impl FailedFit<'_> {
    fn cause(&self) -> Result<String> {
        let cause = match self.fit.status {
            Status::TooFewPoints => {
                return Ok(format!("it needs a complete row for each free parameter, and has {}", self.rows.len()));
            }
            Status::InvalidInput | Status::NotFinite => match self.bad_data() {
                Some(cause) => return Ok(cause),
                None => self.bad_start()?,
            },
            Status::IterationLimit => {
                format!("it had reached {}; raise --max-iterations, or else {BLAME_START}", self.point())
            }
            _ => self.dead_end()?,
        };
        Ok(if self.fit.dtype == Dtype::F32 { format!("{cause}; or f32 is too coarse: try --dtype f64") } else { cause })
    }

    /// Where the fit stopped, as `--start` would spell it.
    fn point(&self) -> String {
        let pairs = self.model.parameters.iter().zip(&self.fit.last_parameters);
        pairs.map(|(name, &value)| format!("{name}={}", short_number(value, 6))).collect::<Vec<_>>().join(",")
    }

    /// The lines of the rows for which `is_bad` holds, given their positions in the group.
    fn lines_where(&self, is_bad: impl Fn(usize) -> bool) -> Option<String> {
        let lines = &self.observations.lines[self.rows.clone()];
        let bad: Vec<usize> = (0..lines.len()).filter(|&at| is_bad(at)).map(|at| lines[at]).collect();
        (!bad.is_empty()).then(|| list_lines(&bad))
    }

    fn bad_data(&self) -> Option<String> {
        let check = |what: &str, values: &[f64], fault: &str, is_bad: fn(f64) -> bool| {
            let lines = self.lines_where(|at| is_bad(values[self.rows.start + at]))?;
            Some(format!("{what} is {fault} in {lines}"))
        };
        let Observations { y, sigma_y, predictors, .. } = self.observations;
        let left = format!("`{}`", self.model.left_text());
        let of_predictor = |(name, x): (&String, &Predictor)| {
            check(&format!("`{name}`"), &x.values, "infinite", f64::is_infinite).or_else(|| {
                check("--sigma-x", x.sigma.as_ref()?, "negative or infinite", |s| s < 0.0 || s.is_infinite())
            })
        };
        check(&left, y, "not finite", |y| !y.is_finite())
            .or_else(|| check(&left, y, "a negative count", |y| y < 0.0).filter(|_| self.counts))
            .or_else(|| check("--sigma-y", sigma_y.as_ref()?, "not positive", |sigma| sigma <= 0.0))
            .or_else(|| self.model.predictors.iter().zip(predictors).find_map(of_predictor))
    }

    /// A function of the predictors and the parameters on each row, where the fit stopped.
    fn on_each_row(&self, function: &Function) -> Result<Vec<Vec<f64>>> {
        let evaluate = |row: usize| {
            let predictors = self.observations.predictors.iter().map(|x| x.values[row]);
            let inputs: Vec<f64> = predictors.chain(self.fit.last_parameters.iter().copied()).collect();
            Ok(match self.fit.dtype {
                Dtype::F64 => function.evaluate(&inputs)?,
                Dtype::F32 => {
                    let inputs: Vec<f32> = inputs.iter().map(|&input| input as f32).collect();
                    function.evaluate(&inputs)?.into_iter().map(f64::from).collect()
                }
            })
        };
        self.rows.clone().map(evaluate).collect()
    }

    fn bad_start(&self) -> Result<String> {
        let (values, derivatives) = (self.on_each_row(&self.model.right)?, self.on_each_row(&self.jacobian)?);
        let check = |fault: &str, is_bad: &dyn Fn(usize) -> bool| {
            let place = match self.lines_where(is_bad)? {
                _ if (0..self.rows.len()).all(is_bad) => format!("every row; {BLAME_START}"),
                lines => format!("{lines}; change the start or the model, or leave that out of the data"),
            };
            Some(format!("at the start {}, {fault} in {place}", self.point()))
        };
        let by_parameter = |(j, name): (usize, &String)| {
            check(&format!("the derivative by `{name}` is not finite"), &|at| !derivatives[at][j].is_finite())
        };
        let y = &self.observations.y[self.rows.clone()];
        let is_impossible = |at: usize| self.counts && (values[at][0] < 0.0 || (values[at][0] == 0.0 && y[at] > 0.0));
        let found = check("the model is not finite", &|at| !values[at][0].is_finite())
            .or_else(|| check("the mean count is not positive", &is_impossible))
            .or_else(|| self.model.parameters.iter().enumerate().find_map(by_parameter));
        Ok(found.unwrap_or_else(|| format!("the sum of squares overflows at {}; {BLAME_START}", self.point())))
    }

    /// Names a parameter that has no effect, or two that have the same.
    fn dead_end(&self) -> Result<String> {
        let (names, derivatives) = (&self.model.parameters, self.on_each_row(&self.jacobian)?);
        let product = |i: usize, j: usize| derivatives.iter().map(|row| row[i] * row[j]).sum::<f64>();
        let lengths: Vec<f64> = (0..names.len()).map(|j| product(j, j).sqrt()).collect();
        let data = self.observations.y[self.rows.clone()].iter().map(|y| y * y).sum::<f64>().sqrt();
        let is_idle = |&j: &usize| lengths[j] * self.fit.last_parameters[j].abs().max(1.0) <= 1e-10 * data;
        let idle: Vec<String> = (0..names.len()).filter(is_idle).map(|j| format!("`{}`", names[j])).collect();
        let cosine = |&(i, j): &(usize, usize)| (product(i, j) / lengths[i] / lengths[j]).abs();
        let pairs = (0..names.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
        let alike = pairs.filter(|pair| cosine(pair) > ALIKE).max_by(|a, b| cosine(a).total_cmp(&cosine(b)));
        let finding = match alike {
            _ if !idle.is_empty() => format!("the model does not change with {}", idle.join(" or ")),
            Some((i, j)) => format!("`{}` and `{}` have nearly the same effect", names[i], names[j]),
            None if self.fit.status == Status::Undetermined => "some parameters can stand in for others".to_owned(),
            None => "no step improves the fit, as at a kink or at the edge of the model's domain".to_owned(),
        };
        Ok(format!("at {}, {finding}; unless the data cannot settle this model, {BLAME_START}", self.point()))
    }
}
