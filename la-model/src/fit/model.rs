//! An equation, with its names sorted into parameters and columns.

use la_core::backend::check;
use la_core::program::{Formula, Function};

use crate::{Error, OPERATION, Result};

/// An equation to fit, such as `log(y) = a - k*t`. Each name in it is a parameter or a column of the data.
///
/// The left side holds only columns. `e` is Euler's number unless a parameter or a column has that name.
///
/// ```
/// use manylane::model::FitModel;
///
/// let model = FitModel::parse("log(y) = a - k*t", &["a", "k"])?;
/// assert_eq!(model.columns().collect::<Vec<_>>(), ["y", "t"]);
/// assert_eq!(model.predict(&[2.0], &[5.0, 1.5])?, 2.0);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct FitModel {
    text: String,
    parameters: Vec<String>,
    pub(super) left: Side,
    pub(super) right: Side,
}

/// One side of the equation.
#[derive(Clone, Debug)]
pub(super) struct Side {
    formula: Formula,
    pub(super) columns: Vec<String>,
    /// Takes the columns, and then the parameters that the side was made with.
    pub(super) function: Function,
}

impl Side {
    /// Every name of `formula` becomes a column, but for the `parameters` and the `constants`.
    fn new(formula: Formula, parameters: &[String], constants: &[&str]) -> Result<Self> {
        let is_column = |name: &&str| !constants.contains(name) && parameters.iter().all(|other| other != name);
        let columns: Vec<String> = formula.names().filter(is_column).map(str::to_owned).collect();
        let function = formula.function(&[&columns[..], parameters].concat())?;
        Ok(Self { formula, columns, function })
    }
}

impl FitModel {
    /// Reads `left = right`, or `left ~ right`, where each side is a [`Formula`].
    ///
    /// # Errors
    /// [`la_core::Error::Formula`] inside [`Error::Core`], with the column and the cause; or
    /// [`Error::Parameter`] for one that is given twice, is on the left side, or is not on the right.
    pub fn parse(text: &str, parameters: &[impl AsRef<str>]) -> Result<Self> {
        let (left, right) = Formula::parse_equation(text)?;
        let parameters: Vec<String> = parameters.iter().map(|name| name.as_ref().to_owned()).collect();
        for (at, name) in parameters.iter().enumerate() {
            let cause = if parameters[..at].contains(name) {
                "is given twice"
            } else if left.names().any(|used| used == name) {
                "is on the left side of the model, which may hold only columns"
            } else if right.names().all(|used| used != name) {
                "is not in the model"
            } else {
                continue;
            };
            return Err(Error::Parameter { name: name.clone(), cause: cause.to_owned() });
        }
        let (left, right) = (Side::new(left, &[], &[])?, Side::new(right, &parameters, &[])?);
        Ok(Self { text: text.to_owned(), parameters, left, right })
    }

    /// The model for data that may lack a column which it can do without, as it can without `e`.
    /// `has_column` is asked about each such name.
    ///
    /// [`Observations::new`](crate::Observations::new) does this itself. Call it earlier to learn
    /// which [`columns`](Self::columns) must be loaded.
    ///
    /// # Errors
    /// Those of `has_column`.
    pub fn for_columns<E: From<Error>>(&self, mut has_column: impl FnMut(&str) -> Result<bool, E>) -> Result<Self, E> {
        if self.columns().all(|name| name != "e") || has_column("e")? {
            return Ok(self.clone());
        }
        let left = Side::new(self.left.formula.clone(), &[], &["e"])?;
        let right = Side::new(self.right.formula.clone(), &self.parameters, &["e"])?;
        Ok(Self { left, right, ..self.clone() })
    }

    /// The equation as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The left side as it was written, but without the backticks around a lone name.
    pub fn response(&self) -> &str {
        let Side { formula, .. } = &self.left;
        let lone_name = formula.names().next().filter(|name| formula.text() == format!("`{name}`"));
        lone_name.unwrap_or(formula.text())
    }

    /// The names of the parameters, in the order given.
    pub fn parameters(&self) -> &[String] {
        &self.parameters
    }

    /// The columns on the right side, in order of first appearance.
    pub fn predictors(&self) -> &[String] {
        &self.right.columns
    }

    /// The columns on the left side, and then the predictors. One that is on both sides comes twice.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.left.columns.iter().chain(&self.right.columns).map(String::as_str)
    }

    /// The right side at one point.
    ///
    /// # Errors
    /// If the number of predictors or of parameters is wrong.
    pub fn predict(&self, predictors: &[f64], parameters: &[f64]) -> Result<f64> {
        check::size(OPERATION, "the number of predictors", self.predictors().len(), predictors.len())?;
        check::size(OPERATION, "the number of parameters", self.parameters.len(), parameters.len())?;
        Ok(self.right.function.evaluate(&[predictors, parameters].concat())?[0])
    }
}
