//! Equations, with their names sorted into parameters and columns.

use std::sync::Arc;

use la_core::program::{Expr, Formula, Function};

use super::dynamics::Dynamics;
use super::starts::Starts;
use crate::ode::namespace::Namespace;
use crate::{Error, OdeModel, Result};

/// What is fitted: equations such as `log(y) = a - k*t`, and the columns that go with them.
///
/// Each name is a parameter, a column of the data, or one of an [`OdeModel`]'s. A left side holds only columns.
/// `e` is Euler's number unless something has that name.
///
/// ```
/// use manylane::model::FitModel;
///
/// let model = FitModel::parse("log(y) = a - k*t", &["a", "k"])?;
/// assert_eq!(model.columns().collect::<Vec<_>>(), ["y", "t"]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct FitModel {
    parameters: Vec<String>,
    pub(super) equations: Vec<Equation>,
    predictors: Vec<String>,
    /// The right sides. It takes the predictors, the number of the equation if there are several, the parameters, and
    /// then the states and the parameters of any differential equations.
    pub(super) function: Function,
    pub(super) dynamics: Option<Dynamics>,
    pub(super) starts: Option<Starts>,
    /// Each predictor that has errors, with the column of their standard deviations.
    pub(super) predictor_sigmas: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub(super) struct Equation {
    left: Formula,
    right: Formula,
    pub left_columns: Vec<String>,
    /// The predictors that it needs.
    pub right_columns: Vec<String>,
    pub sigma: Option<String>,
}

impl Equation {
    /// The left side, as a function of its columns.
    pub fn left_side(&self) -> Result<Function> {
        Ok(self.left.function(&self.left_columns)?)
    }

    /// The left side as it was written, but without the backticks around a lone name.
    pub fn response(&self) -> &str {
        let lone_name = self.left.names().next().filter(|name| self.left.text() == format!("`{name}`"));
        lone_name.unwrap_or(self.left.text())
    }
}

impl FitModel {
    /// Reads `left = right`, or `left ~ right`, where each side is a [`Formula`].
    ///
    /// # Errors
    /// [`la_core::Error::Formula`] inside [`Error::Core`], with the column and the cause; or
    /// [`Error::Parameter`] for one that is given twice, is on the left side, or is not on the right.
    pub fn parse(text: &str, parameters: &[impl AsRef<str>]) -> Result<Self> {
        Self::parse_all(&[text], parameters)
    }

    /// Several responses of one set of parameters. A row counts for each equation that it has all the values of.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse), and if there is no equation.
    pub fn parse_all(equations: &[impl AsRef<str>], parameters: &[impl AsRef<str>]) -> Result<Self> {
        Self::new(equations, owned(parameters), None)
    }

    /// Equations whose right sides may use the names of `ode`, at the times in the column `time`.
    ///
    /// A parameter of `ode` is fitted if it is among `parameters`, else taken from the column of its name, else left as
    /// it is. The name of a state among `parameters` fits its start.
    ///
    /// ```
    /// use manylane::model::{FitModel, FitSettings, Fitting, Observations, OdeModel, Table};
    ///
    /// let ode = OdeModel::parse("parameters.k = 1\nstates.body = { start = 0, rate = '-k*body' }")?;
    /// let model = FitModel::of_ode(&ode, "hour", &["level = body"], &["k"])?.dose("body", "amount")?;
    /// let table = Table::new(3)
    ///     .column("hour", vec![0.0, 1.0, 2.0])
    ///     .column("amount", vec![8.0, 0.0, 0.0])
    ///     .column("level", vec![f64::NAN, 4.0, 2.0]);
    /// let observations = Observations::new(&model, &table)?;
    /// let fits = Fitting::new(&observations, FitSettings::starting_at(&[1.0]))?.run(&manylane::Cpu::new()?)?.fits;
    /// assert!((fits[0].parameters[0] - 2_f64.ln()).abs() < 1e-6);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`parse_all`](Self::parse_all), and [`Error::Parameter`] for a definition.
    pub fn of_ode(
        ode: &OdeModel,
        time: &str,
        equations: &[impl AsRef<str>],
        parameters: &[impl AsRef<str>],
    ) -> Result<Self> {
        let parameters = owned(parameters);
        let dynamics = Dynamics::new(ode, time, &parameters)?;
        Self::new(equations, parameters, Some(dynamics))
    }

    fn new(texts: &[impl AsRef<str>], parameters: Vec<String>, dynamics: Option<Dynamics>) -> Result<Self> {
        let namespace = namespace_of(dynamics.as_ref());
        let mut equations = Vec::new();
        for (number, text) in (1..).zip(texts) {
            let sides = Formula::parse_equation_with(text.as_ref(), |name| namespace.arity(name));
            let (left, right) = sides.map_err(|error| match texts.len() {
                1 => error.into(),
                _ => Error::invalid(format!("in equation {number}, {error}")),
            })?;
            equations.push(Equation { left, right, left_columns: Vec::new(), right_columns: Vec::new(), sigma: None });
        }
        if equations.is_empty() {
            return Err(Error::invalid("there is no equation"));
        }
        for (at, name) in parameters.iter().enumerate() {
            let (uses, slot) = (|side: &Formula| side.names().any(|used| used == name), namespace.slot(name));
            let is_start = slot.is_some_and(|slot| slot >= namespace.parameter_count);
            let cause = if parameters[..at].contains(name) {
                "is given twice"
            } else if !is_start && equations.iter().any(|equation| uses(&equation.left)) {
                "is on the left side of the model, which may hold only columns"
            } else if slot.is_none() && !equations.iter().any(|equation| uses(&equation.right)) {
                "is not in the model"
            } else {
                continue;
            };
            return Err(Error::Parameter { name: name.clone(), cause: cause.to_owned() });
        }
        let (function, predictors, predictor_sigmas) = (Function::trace(0, |_| [])?, Vec::new(), Vec::new());
        Self { parameters, equations, predictors, function, dynamics, starts: None, predictor_sigmas }.settled(true)
    }

    /// Sorts out the columns, and traces the right sides.
    fn settled(mut self, e_is_column: bool) -> Result<Self> {
        let (namespace, is_variable) =
            (namespace_of(self.dynamics.as_ref()), |name: &&str| e_is_column || *name != "e");
        let time = self.dynamics.as_ref().map(|dynamics| dynamics.time.as_str());
        let (mut predictors, mut right_sides) = (Vec::new(), Vec::new());
        for equation in &mut self.equations {
            let is_parameter = |name: &&str| self.parameters.iter().any(|other| other == name);
            let free = equation.right.names().filter(|name| namespace.slot(name).is_none());
            let arguments: Vec<&str> = free.filter(|name| is_parameter(name) || is_variable(name)).collect();
            let columns = time.into_iter().chain(arguments.iter().copied().filter(|name| !is_parameter(name)));
            equation.right_columns = columns.map(str::to_owned).collect();
            equation.left_columns = equation.left.names().filter(is_variable).map(str::to_owned).collect();
            equation.left_side()?;
            for name in &equation.right_columns {
                if !predictors.contains(name) {
                    predictors.push(name.clone());
                }
            }
            right_sides.push((namespace.bind(&equation.right, &arguments)?, owned(&arguments)));
        }
        self.predictors = predictors;
        self.starts.iter_mut().for_each(|starts| starts.settle(e_is_column));
        let (row_len, p) = (self.row_len(), self.parameters.len());
        let states = self.dynamics.as_ref().map_or(0, |dynamics| dynamics.model.ode.states());
        self.function = Function::trace(row_len + p + states + namespace.parameter_count, |inputs| {
            let (y, of_ode) = inputs[row_len + p..].split_at(states);
            let mut values = namespace.values(time.map_or(f64::NAN.into(), |_| inputs[0]), y, of_ode);
            let argument = |name: &String| {
                let parameter = self.parameters.iter().position(|other| other == name).map(|j| row_len + j);
                inputs[parameter.or_else(|| self.predictor(name)).expect("it is a parameter or a predictor")]
            };
            let sides = right_sides.iter().enumerate().map(|(number, (side, names))| {
                (number, values.of_call(side, &names.iter().map(argument).collect::<Vec<Expr>>()))
            });
            let either = |(_, earlier), (number, side)| {
                (number, inputs[row_len - 1].gt(number as f64 - 0.5).select(side, earlier))
            };
            sides.reduce(either).map(|(_, value)| value)
        })?;
        Ok(self)
    }

    /// Makes each row with an amount other than 0 in `column` a dose to `state` at its time, and no observation.
    ///
    /// # Errors
    /// If there are no differential equations, or they have no such state.
    pub fn dose(mut self, state: &str, column: &str) -> Result<Self> {
        self.dynamics
            .as_mut()
            .ok_or_else(|| Error::invalid("a dose needs differential equations"))?
            .dose(state, column)?;
        Ok(self)
    }

    /// Names the columns that hold the standard deviations of the left sides: one for all, or one for each.
    ///
    /// # Errors
    /// If there is another number of them.
    pub fn sigmas(mut self, columns: &[impl AsRef<str>]) -> Result<Self> {
        let (given, responses) = (columns.len(), self.equations.len());
        if given != 1 && given != responses {
            return Err(Error::invalid(format!(
                "there are {given} sigmas for {responses} responses: give one, or one for each"
            )));
        }
        for (equation, column) in self.equations.iter_mut().zip(columns.iter().cycle()) {
            equation.sigma = Some(column.as_ref().to_owned());
        }
        Ok(self)
    }

    /// Names the column of a predictor's standard deviations, which makes the fit one of orthogonal distances.
    ///
    /// # Errors
    /// If there is no such predictor, it has a sigma already, or the model has differential equations.
    pub fn predictor_sigma(mut self, predictor: &str, column: &str) -> Result<Self> {
        let cause = if self.predictor(predictor).is_none() {
            "has a sigma, but is not a predictor"
        } else if self.sigma_of_predictor(predictor).is_some() {
            "has a sigma already"
        } else if self.dynamics.is_some() {
            "cannot have a sigma in a fit of differential equations"
        } else {
            self.predictor_sigmas.push((predictor.to_owned(), column.to_owned()));
            return Ok(self);
        };
        Err(Error::Parameter { name: predictor.to_owned(), cause: cause.to_owned() })
    }

    /// Gives each fit a start from its own data: a formula for each parameter, such as `max(y) - min(y)`.
    ///
    /// `min`, `max`, `mean`, `first` and `last` of one argument run over the fit's observations, and pass over NaN.
    /// Outside those, a column stands for its first value.
    ///
    /// # Errors
    /// [`Error::Parameter`] for a formula that cannot be read, or if there is not one for each parameter.
    pub fn start_formulas(self, formulas: &[impl AsRef<str>]) -> Result<Self> {
        Ok(Self { starts: Some(Starts::parse(&self.parameters, formulas)?), ..self })
    }

    /// The model for data that may lack a column which it can do without: `e`, or a parameter of its differential
    /// equations. `has_column` is asked about each such name.
    ///
    /// [`Observations::new`](crate::Observations::new) does this itself. Call it earlier to learn
    /// which [`columns`](Self::columns) must be loaded.
    ///
    /// # Errors
    /// Those of `has_column`.
    pub fn for_columns<E: From<Error>>(&self, mut has_column: impl FnMut(&str) -> Result<bool, E>) -> Result<Self, E> {
        let mut model = self.clone();
        if self.columns().any(|name| name == "e") && !has_column("e")? {
            model = model.settled(false)?;
        }
        model.dynamics.iter_mut().try_for_each(|dynamics| dynamics.find_covariates(&mut has_column))?;
        Ok(model)
    }

    /// Each equation, as it was written but for the sign between its sides.
    pub fn equations(&self) -> impl ExactSizeIterator<Item = String> {
        self.equations.iter().map(|equation| format!("{} = {}", equation.left.text(), equation.right.text()))
    }

    /// Each left side as it was written, but without the backticks around a lone name.
    pub fn responses(&self) -> impl ExactSizeIterator<Item = &str> {
        self.equations.iter().map(Equation::response)
    }

    /// The names of the parameters, in the order given.
    pub fn parameters(&self) -> &[String] {
        &self.parameters
    }

    /// The columns on the right sides, in order of first appearance. The time of differential equations is the first.
    pub fn predictors(&self) -> &[String] {
        &self.predictors
    }

    /// The parameters of the differential equations that are [taken from columns](Self::for_columns).
    pub fn covariates(&self) -> impl Iterator<Item = &str> {
        self.dynamics.iter().flat_map(Dynamics::covariate_names)
    }

    /// When its differential equations start, if it has any: at their first time, or else at 0.
    #[doc(hidden)]
    pub fn first_time(&self) -> Option<f64> {
        self.dynamics.as_ref().map(|dynamics| dynamics.span.first)
    }

    /// Every column that it reads but the [sigmas](Self::sigma_columns). One that has two uses comes twice.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        let left = self.equations.iter().flat_map(|equation| &equation.left_columns);
        let doses = self.dynamics.iter().flat_map(|dynamics| dynamics.doses.iter().map(|dose| &dose.column));
        let starts = self.starts.iter().flat_map(|starts| &starts.columns);
        left.chain(&self.predictors).chain(doses).chain(starts).map(String::as_str).chain(self.covariates())
    }

    /// The columns of standard deviations.
    pub fn sigma_columns(&self) -> impl Iterator<Item = &str> {
        let of_responses = self.equations.iter().filter_map(|equation| equation.sigma.as_deref());
        of_responses.chain(self.predictor_sigmas.iter().map(|(_, column)| column.as_str()))
    }

    fn predictor(&self, name: &str) -> Option<usize> {
        self.predictors.iter().position(|other| other == name)
    }

    pub(super) fn sigma_of_predictor(&self, predictor: &str) -> Option<&str> {
        self.predictor_sigmas.iter().find(|(name, _)| name == predictor).map(|(_, column)| column.as_str())
    }

    /// The columns that a row needs a value in, to count for `equation`.
    pub(super) fn needed_by<'a>(&'a self, equation: &'a Equation) -> impl Iterator<Item = &'a str> {
        let sigmas = equation.right_columns.iter().filter_map(|name| self.sigma_of_predictor(name));
        let Equation { left_columns, right_columns, sigma, .. } = equation;
        left_columns.iter().chain(right_columns).chain(sigma).map(String::as_str).chain(sigmas)
    }

    /// How many of the function's inputs come before the parameters.
    pub(super) fn row_len(&self) -> usize {
        self.predictors.len() + usize::from(self.equations.len() > 1)
    }
}

fn namespace_of(dynamics: Option<&Dynamics>) -> Arc<Namespace> {
    dynamics.map(|dynamics| dynamics.model.namespace.clone()).unwrap_or_default()
}

fn owned(names: &[impl AsRef<str>]) -> Vec<String> {
    names.iter().map(|name| name.as_ref().to_owned()).collect()
}
