//! The equation of `--model`, with its names sorted into parameters and columns.

use manylane::program::{Formula, Function};

use super::names;
use crate::failure::{Failure, Result};
use crate::sheet::Sheet;

pub struct Model {
    pub text: String,
    pub parameters: Vec<String>,
    pub start: Vec<f64>,
    /// The columns on the right side.
    pub predictors: Vec<String>,
    /// The columns on the left side.
    pub responses: Vec<String>,
    /// A function of the responses.
    pub left: Function,
    /// A function of the predictors and then the parameters.
    pub right: Function,
    left_formula: Formula,
    right_formula: Formula,
}

impl Model {
    pub fn parse(text: &str, start: &[(String, f64)]) -> Result<Self> {
        let in_model = |error| Failure::from(error).at("--model");
        let (left, right) = Formula::parse_equation(text).map_err(in_model)?;
        let (parameters, start): (Vec<String>, Vec<f64>) = start.iter().cloned().unzip();
        for (at, name) in parameters.iter().enumerate() {
            let fault = if parameters[..at].contains(name) {
                "is given twice"
            } else if left.names().any(|used| used == name) {
                "is on the left side of the model, which may hold only columns"
            } else if right.names().all(|used| used != name) {
                "is not in the model"
            } else {
                continue;
            };
            return Err(Failure::input(format!("--start: `{name}` {fault}")));
        }
        let columns = |side: &Formula| -> Vec<String> {
            side.names().map(str::to_owned).filter(|name| !parameters.contains(name)).collect()
        };
        let (responses, predictors) = (columns(&left), columns(&right));
        Ok(Self {
            text: text.to_owned(),
            left: left.function(&responses).map_err(in_model)?,
            right: right.function(&[&predictors[..], &parameters].concat()).map_err(in_model)?,
            parameters,
            start,
            predictors,
            responses,
            left_formula: left,
            right_formula: right,
        })
    }

    /// Makes `e` Euler's number, unless it is a parameter or names a column.
    ///
    /// A column `E` stands for `e` as it would for any name, unless the model uses it by its own name too.
    pub fn settle_e(&mut self, sheet: &Sheet) -> Result<()> {
        let columns = || self.responses.iter().chain(&self.predictors);
        if columns().all(|name| name != "e") {
            return Ok(());
        }
        let is_taken = columns().any(|name| name == "E") && sheet.names().iter().all(|heading| heading != "e");
        if !is_taken && sheet.find("e")?.is_some() {
            return Ok(());
        }
        self.responses.retain(|name| name != "e");
        self.predictors.retain(|name| name != "e");
        self.left = self.left_formula.function(&self.responses)?;
        self.right = self.right_formula.function(&[&self.predictors[..], &self.parameters].concat())?;
        Ok(())
    }

    /// The left side as it was written.
    pub fn left_text(&self) -> &str {
        let divides = |&(at, character): &(usize, char)| match character {
            '=' => !self.text[..at].ends_with(['<', '>', '!', '=']) && !self.text[at + 1..].starts_with('='),
            other => other == '~',
        };
        let end = names::unquoted_characters(&self.text).find(divides).map_or(self.text.len(), |(at, _)| at);
        names::bare(&self.text[..end])
    }

    /// The right side at one point.
    pub fn predict(&self, predictors: &[f64], parameters: &[f64]) -> Result<f64> {
        Ok(self.right.evaluate(&[predictors, parameters].concat())?[0])
    }
}
