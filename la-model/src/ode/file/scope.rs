//! Reading formulas, with errors that name the line.

use std::collections::HashSet;
use std::sync::Arc;

use la_core::program::{Formula, Function};
use toml::{Spanned, Value};

use super::schema::{File, Table, Text, in_order};
use super::source::Source;
use crate::ode::namespace::{BoundFormula, Namespace};
use crate::{Error, Result};

/// Functions are written out where they are called, so a short file could otherwise take hours to read.
const MAX_OPERATIONS: usize = 1 << 24;
const NAMES_LISTED: usize = 20;

/// The `when` of an event.
pub struct When {
    /// Crosses zero where the event fires.
    pub root: BoundFormula,
    /// Whether it was written as a condition, which fires only on becoming true.
    pub is_condition: bool,
}

/// The names that a formula may use, itself or through definitions and functions.
#[derive(Clone, Copy, PartialEq)]
pub enum Visible {
    /// The parameters that no event sets.
    Constants,
    Parameters,
    All,
}

/// What a value depends on that changes along a solution.
#[derive(Clone, Copy, Default)]
struct Changing {
    /// The slot of a state, or of the time.
    moving: Option<usize>,
    /// That of a parameter that an event sets.
    settable: Option<usize>,
}

pub struct Scope<'a> {
    pub source: Source<'a>,
    pub namespace: Namespace,
    /// For each slot.
    changing: Vec<Changing>,
    /// The definitions that are conditions.
    conditions: HashSet<String>,
    /// Whether a formula bound so far has `t` in it.
    pub uses_time: bool,
    operations: usize,
}

pub enum Parsed {
    Number(f64),
    Formula(Formula),
}

impl<'a> Scope<'a> {
    /// Declares every name of the file. Its definitions, functions and tables are still to be bound.
    pub fn new(source: Source<'a>, file: &File) -> Result<Self> {
        let mut namespace = Namespace::default();
        (namespace.parameter_count, namespace.state_count) = (file.parameters.len(), file.states.len());
        let mut declare = |names: Vec<&Spanned<String>>, kind: &str| -> Result<()> {
            for name in names {
                let taken = |slot: usize| if slot < file.parameters.len() { "parameter" } else { "state" };
                check_name(source, name)?;
                match (name.get_ref().as_str(), namespace.slot(name.get_ref())) {
                    ("t", _) => return Err(source.error(name, "`t` is the time")),
                    (_, Some(slot)) => {
                        return Err(source.error(name, format!("`{name}` is both a {} and a {kind}", taken(slot))));
                    }
                    (name, None) => namespace.declare(name),
                }
            }
            if kind == "state" {
                namespace.declare("t");
            }
            Ok(())
        };
        declare(names(&file.parameters), "parameter")?;
        declare(names(&file.states), "state")?;
        declare(names(&file.definitions), "definition")?;
        let functions = file.functions.iter().map(|(name, function)| (name, function.of.len()));
        for (name, arity) in functions.chain(file.tables.keys().map(|name| (name, 1))) {
            check_name(source, name)?;
            if namespace.arities.insert(name.to_string(), arity).is_some() {
                return Err(source.error(name, format!("`{name}` is both a function and a table")));
            }
        }
        let set = file.events.iter().flat_map(|event| event.set.iter().flat_map(Table::keys));
        let mut settable: Vec<_> = set.filter_map(|name| namespace.slot(name.get_ref())).collect();
        settable.retain(|&slot| slot < namespace.parameter_count);
        settable.sort_unstable();
        settable.dedup();
        let changing = |slot: usize| Changing {
            moving: (namespace.parameter_count..=namespace.time_slot()).contains(&slot).then_some(slot),
            settable: settable.binary_search(&slot).is_ok().then_some(slot),
        };
        let changing = (0..namespace.names.len()).map(changing).collect();
        namespace.settable = settable;
        Ok(Self { source, namespace, changing, conditions: HashSet::new(), uses_time: false, operations: 0 })
    }

    pub fn finish(self) -> Arc<Namespace> {
        Arc::new(self.namespace)
    }

    /// Reads a formula or a number. An error calls it `what`.
    pub fn formula(&mut self, text: &Text, what: &str, visible: Visible) -> Result<BoundFormula> {
        self.bind(&self.parse(text, what)?, text, what, &[], visible)
    }

    pub fn when(&mut self, text: &Text) -> Result<When> {
        const WHAT: &str = "`when`";
        let (parsed, is_condition) = match self.parse(text, WHAT)? {
            Parsed::Formula(formula) if !formula.is_condition() && self.is_condition(&formula) => {
                let holds = Formula::parse(&format!("{} > 0.5", formula.text()))?;
                (Parsed::Formula(holds.root()), true)
            }
            Parsed::Formula(formula) => (Parsed::Formula(formula.root()), formula.is_condition()),
            number => (number, false),
        };
        Ok(When { root: self.bind(&parsed, text, WHAT, &[], Visible::All)?, is_condition })
    }

    /// Whether it is a condition, or only the name of one.
    fn is_condition(&self, formula: &Formula) -> bool {
        formula.is_condition() || self.conditions.contains(formula.text().trim_matches('`'))
    }

    /// Binds a definition, once all that it uses is bound.
    pub fn define(&mut self, name: &str, parsed: &Parsed, text: &Text) -> Result<()> {
        let slot = self.namespace.slot(name).expect("it has been declared");
        let formula = self.bind(parsed, text, &format!("`{name}`"), &[], Visible::All)?;
        let used = || formula.slots().iter().map(|&used| self.changing[used]);
        self.changing[slot] =
            Changing { moving: used().find_map(|x| x.moving), settable: used().find_map(|x| x.settable) };
        if matches!(parsed, Parsed::Formula(formula) if self.is_condition(formula)) {
            self.conditions.insert(name.to_owned());
        }
        self.namespace.definitions.insert(slot, formula);
        Ok(())
    }

    /// The position among the file's states of the one that has this name.
    pub fn state(&self, name: &str) -> Option<usize> {
        self.namespace
            .slot(name)?
            .checked_sub(self.namespace.parameter_count)
            .filter(|&i| i < self.namespace.state_count)
    }

    pub fn parse(&self, text: &Text, what: &str) -> Result<Parsed> {
        match text.get_ref() {
            Value::String(formula) => Formula::parse_with(formula, |name| self.namespace.arity(name))
                .map(Parsed::Formula)
                .map_err(|error| self.formula_error(text, what, error)),
            Value::Integer(whole) => Ok(Parsed::Number(*whole as f64)),
            Value::Float(number) => Ok(Parsed::Number(*number)),
            other => {
                let cause = format!("{what} must be a number or a formula in quotes, not a {}", other.type_str());
                Err(self.source.error(text, cause))
            }
        }
    }

    /// Looks up the names of a formula that has these `arguments` of its own.
    pub fn bind(
        &mut self,
        parsed: &Parsed,
        text: &Text,
        what: &str,
        arguments: &[&str],
        visible: Visible,
    ) -> Result<BoundFormula> {
        let formula = match parsed {
            Parsed::Number(value) => {
                return Ok(BoundFormula::of_function(Function::trace(arguments.len(), |_| [(*value).into()])?));
            }
            Parsed::Formula(formula) => formula,
        };
        let fault = |name: &str, cause: String| {
            let column = formula.column_of(name).map_or(String::new(), |column| format!(", column {column}"));
            Err(self.source.error(text, format!("{what}{column}: {cause}")))
        };
        let is_known = |name: &str| name == "e" || arguments.contains(&name) || self.namespace.slot(name).is_some();
        if let Some(name) = formula.names().find(|name| !is_known(name)) {
            return fault(name, format!("unknown name `{name}` (known: {})", self.listing(arguments, visible)));
        }
        // The count is of operations replayed, which equal ones that are then shared do not lower.
        self.operations += formula.calls().map(|name| self.namespace.functions[name].operations()).sum::<usize>();
        if self.operations > MAX_OPERATIONS {
            return fault(
                "",
                format!("the calls of a model's functions may add up to at most {MAX_OPERATIONS} operations"),
            );
        }
        let bound = self.namespace.bind(formula, arguments).map_err(|error| self.formula_error(text, what, error))?;
        for &slot in bound.slots() {
            let Some(cause) = self.hiding(slot, visible) else { continue };
            let (name, culprit) = (&self.namespace.names[slot], &self.namespace.names[cause]);
            let subject =
                if cause == slot { format!("`{name}`") } else { format!("`{name}` depends on `{culprit}`, which") };
            let reason = match cause {
                _ if cause < self.namespace.parameter_count => "is set by an event, and a dose cannot follow that",
                _ if cause == self.namespace.time_slot() => "is the time, and only parameters may be used",
                _ => "is a state here, and only parameters may be used",
            };
            return fault(name, format!("{subject} {reason}"));
        }
        self.uses_time |= bound.slots().contains(&self.namespace.time_slot());
        Ok(bound)
    }

    /// The slot that keeps this one from being visible, if any does.
    fn hiding(&self, slot: usize, visible: Visible) -> Option<usize> {
        let Changing { moving, settable } = self.changing[slot];
        moving.filter(|_| visible != Visible::All).or(settable.filter(|_| visible == Visible::Constants))
    }

    fn listing(&self, arguments: &[&str], visible: Visible) -> String {
        let slots = (0..self.namespace.names.len()).filter(|&slot| self.hiding(slot, visible).is_none());
        let mut known = arguments.iter().copied().chain(slots.map(|slot| self.namespace.names[slot].as_str()));
        let listed: Vec<_> = known.by_ref().take(NAMES_LISTED).collect();
        listed.join(", ") + if known.next().is_some() { ", …" } else { "" }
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

pub fn names<V>(table: &Table<V>) -> Vec<&Spanned<String>> {
    in_order(table).into_iter().map(|(name, _)| name).collect()
}

pub fn check_name(source: Source<'_>, name: &Spanned<String>) -> Result<()> {
    let cause = match name.get_ref().as_str() {
        "pi" => "is a constant",
        text if text.is_empty() || text.contains(|c: char| c == '`' || c.is_control()) => {
            "cannot be a name, since it is empty or holds a backtick or a control character"
        }
        _ => return Ok(()),
    };
    Err(source.error(name, format!("`{name}` {cause}")))
}
