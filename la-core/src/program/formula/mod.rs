//! Text formulas.

mod parser;
mod steps;

use std::collections::HashMap;

use self::parser::Parser;
use self::steps::Step;
use super::expr::Expr;
use super::function::Function;
use crate::{Error, Result};

/// A parsed formula, such as `b1*(1 - exp(-b2*x))`.
///
/// | Kind | What there is |
/// | --- | --- |
/// | Arithmetic | `+ - * /`, brackets, and `^` or `**` (right-associative, and tighter than a leading minus) |
/// | Constants | `pi`, and `e` unless a variable has that name |
/// | Powers | `exp expm1 log ln log2 log10 log1p sqrt pow` |
/// | Angles | `sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh` |
/// | Others | `abs sign floor ceil min max erf erfc gamma lgamma` |
/// | Tests | `< <= > >= == !=`, joined by `and`, `or` and `not`. As a number, a test is 1 or 0 |
/// | Choice | `if(test, a, b)`, also spelt `ifelse` and `where` |
///
/// Any other name is a variable: a letter or `_`, then letters, digits, `_` and `.`, or any text
/// between backticks. A word is a function only before `(`, so a variable may be called `gamma`.
///
/// ```
/// use manylane::prelude::*;
///
/// let f = Formula::parse("-a*x^2")?.function(&["x", "a"])?;
/// assert_eq!(f.evaluate(&[3.0, 2.0])?, [-18.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Formula {
    text: String,
    steps: Vec<Step>,
    /// Each variable, with the column where it first appears.
    names: Vec<(String, usize)>,
    /// Each call of one of the caller's own functions, with its column.
    calls: Vec<(String, usize)>,
}

impl Formula {
    /// Parses an expression.
    ///
    /// # Errors
    /// [`Error::Formula`], with the column (in characters, from 1) and the cause.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, |_| None)
    }

    /// Parses an expression that may call functions of your own, and so needs [`record`](Self::record).
    ///
    /// `arity` says how many arguments your function of a name takes, if you have one. It wins over a built-in
    /// function of that name.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let formula = Formula::parse_with("1 + twice(x)", |name| (name == "twice").then_some(1))?;
    /// let f = Function::trace(1, |x| [formula.record(|_| x[0], |_, arguments| 2.0 * arguments[0])])?;
    /// assert_eq!(f.evaluate(&[3.0])?, [7.0]);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`parse`](Self::parse).
    pub fn parse_with(text: &str, arity: impl Fn(&str) -> Option<usize>) -> Result<Self> {
        let mut parser = Parser::new(text, &arity)?;
        let formula = parser.formula()?;
        parser.end()?;
        Ok(formula)
    }

    /// Parses `left = right`, or `left ~ right`, into its two sides.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse). Columns count from the start of the whole text.
    pub fn parse_equation(text: &str) -> Result<(Self, Self)> {
        Self::parse_equation_with(text, |_| None)
    }

    /// Parses an equation that may call functions of your own, as for [`parse_with`](Self::parse_with).
    ///
    /// # Errors
    /// As for [`parse_equation`](Self::parse_equation).
    pub fn parse_equation_with(text: &str, arity: impl Fn(&str) -> Option<usize>) -> Result<(Self, Self)> {
        let mut parser = Parser::new(text, &arity)?;
        let left = parser.formula()?;
        parser.equals_sign()?;
        let right = parser.formula()?;
        parser.end()?;
        Ok((left, right))
    }

    /// Its variables, in order of first appearance. `e` is among them, though it may be left unbound.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|(name, _)| name.as_str())
    }

    /// The name in each call of a function of your own.
    pub fn calls(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().map(|(name, _)| name.as_str())
    }

    /// The column, from 1, at which a variable or a function of your own first appears.
    #[doc(hidden)]
    pub fn column_of(&self, name: &str) -> Option<usize> {
        self.names.iter().chain(&self.calls).find(|(own, _)| own == name).map(|&(_, column)| column)
    }

    /// Records it inside a traced closure. `value` gives each of its [names](Self::names), and `call` records each
    /// of its [calls](Self::calls), the inner ones first.
    pub fn record(&self, value: impl FnMut(&str) -> Expr, mut call: impl FnMut(&str, &[Expr]) -> Expr) -> Expr {
        let values: Vec<Expr> = self.names().map(value).collect();
        steps::evaluate(&self.steps, &values, &mut |function, arguments| call(&self.calls[function].0, arguments))
    }

    /// The formula whose value is that of the [`root_function`](Self::root_function).
    #[must_use]
    #[doc(hidden)]
    pub fn root(&self) -> Self {
        Self { steps: steps::root(&self.steps), ..self.clone() }
    }

    /// The text that it was read from, without the space around it. For a side of an equation, only that side.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it is a test that holds over a range: an `and`, an `or`, a `not`, or any comparison but a lone `a == b`.
    ///
    /// Its [`root_function`](Self::root_function) then rises through zero where it becomes true.
    pub fn is_condition(&self) -> bool {
        steps::is_condition(&self.steps)
    }

    /// The function with one output whose inputs are the variables `inputs`, in that order.
    ///
    /// # Errors
    /// [`Error::Formula`] at the first name that is not among `inputs`, unless that is `e`; or at a
    /// call of a function of your own.
    pub fn function<S: AsRef<str>>(&self, inputs: &[S]) -> Result<Function> {
        if let Some((name, column)) = self.calls.first() {
            return Err(error(*column, format!("the function `{name}` is not known here")));
        }
        let known: HashMap<_, _> = inputs.iter().map(S::as_ref).zip(0..).collect();
        if let Some((name, column)) =
            self.names.iter().find(|(name, _)| name != "e" && !known.contains_key(name.as_str()))
        {
            let listed: Vec<_> = inputs.iter().take(20).map(S::as_ref).collect();
            let more = if inputs.len() > listed.len() { ", …" } else { "" };
            return Err(error(*column, format!("unknown name `{name}` (known: {}{more})", listed.join(", "))));
        }
        Function::trace(inputs.len(), |arguments| {
            let value = |name: &str| known.get(name).map_or(std::f64::consts::E.into(), |&k: &usize| arguments[k]);
            [self.record(value, |_, _| unreachable!("it has no calls"))]
        })
    }

    /// Like [`function`](Self::function), for an event: the result crosses zero where the formula's event happens.
    ///
    /// | The formula | The result |
    /// | --- | --- |
    /// | a [condition](Self::is_condition) | its distance from changing: positive where it holds, negative where it fails |
    /// | `a == b` | `a − b` |
    /// | anything else | its value |
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let when = Formula::parse("x > 2 and x < 10")?;
    /// let root = when.root_function(&["x"])?;
    /// assert!(when.is_condition());
    /// assert_eq!([root.evaluate(&[1.5])?, root.evaluate(&[3.0])?], [[-0.5], [1.0]]);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`function`](Self::function).
    pub fn root_function<S: AsRef<str>>(&self, inputs: &[S]) -> Result<Function> {
        self.root().function(inputs)
    }
}

impl std::str::FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

fn error(column: usize, message: impl Into<String>) -> Error {
    Error::Formula { column, message: message.into() }
}
