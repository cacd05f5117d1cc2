//! The names that a model declares, and formulas bound to them.

use std::collections::HashMap;

use la_core::program::{Expr, Formula, Function};
use toml::{Spanned, Value};

use super::schema::{Table, Text};
use super::source::Source;
use crate::{Error, Result};

/// A formula whose names have been looked up.
///
/// Every name of a model has a *slot*: first the parameters, then the states, and last the time.
pub struct BoundFormula {
    function: Function,
    /// The slot of each input of `function`.
    argument_slots: Vec<usize>,
}

impl BoundFormula {
    /// Records the formula. `slots` may end after the parameters if it uses nothing else.
    pub fn call(&self, slots: &[Expr]) -> Expr {
        let arguments: Vec<Expr> = self.argument_slots.iter().map(|&slot| slots[slot]).collect();
        self.function.call(&arguments)[0]
    }

    pub fn operations(&self) -> usize {
        self.function.operations()
    }
}

/// The arguments of one of an `Ode`'s closures, in the order of the slots.
pub fn slots(time: Expr, states: &[Expr], parameters: &[Expr]) -> Vec<Expr> {
    [parameters, states, &[time]].concat()
}

/// The `when` of an event.
pub struct Trigger {
    /// Crosses zero where the event fires.
    pub root: BoundFormula,
    /// Whether it was written as a condition, which fires only on becoming true.
    pub is_condition: bool,
}

/// The names that a formula may use.
#[derive(Clone, Copy)]
pub enum Visible {
    Parameters,
    All,
}

pub struct Scope<'a> {
    source: Source<'a>,
    /// The name in each slot.
    names: Vec<&'a str>,
    slot_of: HashMap<&'a str, usize>,
    parameter_count: usize,
    /// Whether a formula bound so far has `t` in it.
    uses_time: bool,
}

impl<'a> Scope<'a> {
    pub fn new(
        source: Source<'a>,
        parameters: impl ExactSizeIterator<Item = &'a Spanned<String>>,
        states: impl Iterator<Item = &'a Spanned<String>>,
    ) -> Result<Self> {
        let parameter_count = parameters.len();
        let mut scope = Self { source, names: Vec::new(), slot_of: HashMap::new(), parameter_count, uses_time: false };
        for name in parameters.chain(states) {
            scope.check_new_name(name)?;
            scope.declare(name.get_ref());
        }
        scope.declare("t");
        Ok(scope)
    }

    fn check_new_name(&self, name: &Spanned<String>) -> Result<()> {
        let text = name.get_ref().as_str();
        let cause = match text {
            "t" => "is the time",
            "pi" => "is a constant",
            _ if text.is_empty() || text.contains(|c: char| c == '`' || c.is_control()) => {
                "cannot be a name, since it is empty or holds a backtick or a control character"
            }
            _ if self.slot_of.contains_key(text) => "is both a parameter and a state",
            _ => return Ok(()),
        };
        Err(self.source.error(name, format!("`{text}` {cause}")))
    }

    fn declare(&mut self, name: &'a str) {
        self.slot_of.insert(name, self.names.len());
        self.names.push(name);
    }

    fn time_slot(&self) -> usize {
        self.names.len() - 1
    }

    pub fn uses_time(&self) -> bool {
        self.uses_time
    }

    /// Reads a formula or a number. An error calls it `what`.
    pub fn formula(&mut self, text: &Text, what: &str, visible: Visible) -> Result<BoundFormula> {
        match self.parse(text, what)? {
            Parsed::Number(value) => constant(value),
            Parsed::Formula(formula) => self
                .bind(&formula, visible, |inputs| formula.function(inputs))
                .map_err(|error| self.formula_error(text, what, error)),
        }
    }

    pub fn trigger(&mut self, text: &Text) -> Result<Trigger> {
        const WHAT: &str = "`when`";
        match self.parse(text, WHAT)? {
            Parsed::Number(value) => Ok(Trigger { root: constant(value)?, is_condition: false }),
            Parsed::Formula(formula) => {
                let root = self.bind(&formula, Visible::All, |inputs| formula.root_function(inputs));
                let root = root.map_err(|error| self.formula_error(text, WHAT, error))?;
                Ok(Trigger { root, is_condition: formula.is_condition() })
            }
        }
    }

    /// For each state, the formula that `table` gives it, if any.
    pub fn by_state(&mut self, table: &Table<Text>, what: &str, visible: Visible) -> Result<Vec<Option<BoundFormula>>> {
        let states = self.parameter_count..self.time_slot();
        let mut formulas: Vec<_> = states.clone().map(|_| None).collect();
        for (name, text) in table {
            let slot = self.slot_of.get(name.get_ref().as_str()).copied().filter(|slot| states.contains(slot));
            let slot = slot.ok_or_else(|| self.source.error(name, format!("`{name}` is not a state")))?;
            formulas[slot - states.start] = Some(self.formula(text, &format!("{what} `{name}`"), visible)?);
        }
        Ok(formulas)
    }

    fn parse(&self, text: &Text, what: &str) -> Result<Parsed> {
        match text.get_ref() {
            Value::String(formula) => {
                Formula::parse(formula).map(Parsed::Formula).map_err(|error| self.formula_error(text, what, error))
            }
            Value::Integer(whole) => Ok(Parsed::Number(*whole as f64)),
            Value::Float(number) => Ok(Parsed::Number(*number)),
            other => {
                let cause = format!("{what} must be a number or a formula in quotes, not a {}", other.type_str());
                Err(self.source.error(text, cause))
            }
        }
    }

    /// Looks up the names of `formula`, and has `trace` make a function of them.
    fn bind(
        &mut self,
        formula: &Formula,
        visible: Visible,
        trace: impl FnOnce(&[&str]) -> la_core::Result<Function>,
    ) -> la_core::Result<BoundFormula> {
        let visible_slots = match visible {
            Visible::Parameters => 0..self.parameter_count,
            Visible::All => 0..self.names.len(),
        };
        // `e` is Euler's number only in a model that declares no `e`, so that it means one thing throughout.
        let slot_of_e = self.slot_of.get("e");
        if formula.names().any(|name| name == "e") && slot_of_e.is_some_and(|slot| !visible_slots.contains(slot)) {
            return Err(la_core::Error::invalid("formula", "`e` is a state here, and only parameters may be used"));
        }
        let variables = formula.names().filter(|&name| name != "e" || slot_of_e.is_some());
        let found: Option<Vec<usize>> =
            variables.map(|name| self.slot_of.get(name).copied().filter(|slot| visible_slots.contains(slot))).collect();
        // If a name is unknown, `trace` is offered every visible one, so that its error lists them.
        let argument_slots = found.unwrap_or_else(|| visible_slots.collect());
        self.uses_time |= argument_slots.contains(&self.time_slot());
        let inputs: Vec<&str> = argument_slots.iter().map(|&slot| self.names[slot]).collect();
        Ok(BoundFormula { function: trace(&inputs)?, argument_slots })
    }

    fn formula_error(&self, text: &Text, what: &str, error: la_core::Error) -> Error {
        match error {
            la_core::Error::Formula { column, message, .. } => {
                self.source.error(text, format!("{what}, column {column}: {message}"))
            }
            other => self.source.error(text, format!("{what}: {other}")),
        }
    }
}

enum Parsed {
    Number(f64),
    Formula(Formula),
}

fn constant(value: f64) -> Result<BoundFormula> {
    Ok(BoundFormula { function: Function::trace(0, |_| [value.into()])?, argument_slots: Vec::new() })
}
