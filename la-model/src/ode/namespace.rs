//! The names that a model declares, and formulas bound to them.
//!
//! Every name of a value has a *slot*: first the parameters, then the states, the time, and the definitions.

use std::collections::{BTreeSet, HashMap};
use std::f64::consts::E;

use la_core::program::{Expr, Formula, Function};

/// A formula whose names have been looked up.
#[derive(Clone, Debug)]
pub struct BoundFormula {
    /// Takes the formula's own arguments, if it has any, and then the slots.
    function: Function,
    slots: Vec<usize>,
}

impl BoundFormula {
    /// A function of its own arguments alone.
    pub fn of_function(function: Function) -> Self {
        Self { function, slots: Vec::new() }
    }

    pub fn slots(&self) -> &[usize] {
        &self.slots
    }

    pub fn operations(&self) -> usize {
        self.function.operations()
    }

    /// Its value, if it has no arguments and uses no name.
    pub fn as_constant(&self) -> Option<f64> {
        self.function.evaluate(&[]).ok().map(|values| values[0])
    }

    fn call(&self, arguments: &[Expr], slot: impl FnMut(&usize) -> Expr) -> Expr {
        self.function.call(&arguments.iter().copied().chain(self.slots.iter().map(slot)).collect::<Vec<_>>())[0]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Namespace {
    pub parameter_count: usize,
    pub state_count: usize,
    /// The name in each slot.
    pub names: Vec<String>,
    slots: HashMap<String, usize>,
    /// By slot. While a file is read, each is added after all that it uses.
    pub definitions: HashMap<usize, BoundFormula>,
    /// Of the functions and the tables.
    pub arities: HashMap<String, usize>,
    pub functions: HashMap<String, BoundFormula>,
    /// The slots of the parameters that events set. The solver keeps them as further states.
    pub settable: Vec<usize>,
}

impl Namespace {
    pub fn declare(&mut self, name: &str) {
        self.slots.insert(name.to_owned(), self.names.len());
        self.names.push(name.to_owned());
    }

    pub fn slot(&self, name: &str) -> Option<usize> {
        self.slots.get(name).copied()
    }

    pub fn time_slot(&self) -> usize {
        self.parameter_count + self.state_count
    }

    /// The solver's state that holds a slot, if one does.
    pub fn state_of(&self, slot: usize) -> Option<usize> {
        match slot.checked_sub(self.parameter_count) {
            Some(state) => (state < self.state_count).then_some(state),
            None => self.settable.binary_search(&slot).ok().map(|place| self.state_count + place),
        }
    }

    pub fn arity(&self, name: &str) -> Option<usize> {
        self.arities.get(name).copied()
    }

    /// Looks up the names of `formula`, among which its own `arguments` win. Any other name must have a slot, or be `e`.
    pub fn bind(&self, formula: &Formula, arguments: &[&str]) -> la_core::Result<BoundFormula> {
        let own: HashMap<&str, usize> = arguments.iter().copied().zip(0..).collect();
        let named = formula.names().filter(|name| !own.contains_key(name)).filter_map(|name| self.slot(name));
        let called: BTreeSet<&str> = formula.calls().collect();
        let inherited = called.into_iter().flat_map(|name| self.functions[name].slots.iter().copied());
        let slots: Vec<usize> = named.chain(inherited).collect::<BTreeSet<_>>().into_iter().collect();
        let function = Function::trace(arguments.len() + slots.len(), |inputs| {
            let of_slot = |slot: &usize| inputs[arguments.len() + slots.partition_point(|other| other < slot)];
            let value = |name: &str| match (own.get(name), self.slot(name)) {
                (Some(&argument), _) => inputs[argument],
                (None, Some(slot)) => of_slot(&slot),
                (None, None) => E.into(),
            };
            [formula.record(value, |name, arguments| self.functions[name].call(arguments, of_slot))]
        })?;
        Ok(BoundFormula { function, slots })
    }

    /// The slots as one of an `Ode`'s closures sees them.
    pub fn values<'a>(&'a self, time: Expr, states: &'a [Expr], parameters: &'a [Expr]) -> Values<'a> {
        Values { namespace: self, time, states, parameters, defined: HashMap::new() }
    }

    /// The same before the lane starts, when there are only parameters.
    pub fn initial_values<'a>(&'a self, parameters: &'a [Expr]) -> Values<'a> {
        self.values(f64::NAN.into(), &[], parameters)
    }
}

/// The values of the slots in one trace. A definition is recorded once, when it is first needed.
pub struct Values<'a> {
    namespace: &'a Namespace,
    time: Expr,
    states: &'a [Expr],
    parameters: &'a [Expr],
    defined: HashMap<usize, Expr>,
}

impl Values<'_> {
    pub fn of(&mut self, formula: &BoundFormula) -> Expr {
        self.of_call(formula, &[])
    }

    pub fn of_call(&mut self, formula: &BoundFormula, arguments: &[Expr]) -> Expr {
        formula.call(arguments, |&slot| self.of_slot(slot))
    }

    pub fn of_slot(&mut self, wanted: usize) -> Expr {
        // A chain of definitions may be longer than the call stack is deep.
        let mut pending = vec![wanted];
        while let Some(&slot) = pending.last() {
            let Some(definition) = self.namespace.definitions.get(&slot).filter(|_| self.known(slot).is_none()) else {
                pending.pop();
                continue;
            };
            let before = pending.len();
            pending.extend(definition.slots.iter().filter(|&&used| self.known(used).is_none()));
            if pending.len() == before {
                let value = definition.call(&[], |&used| self.known(used).expect("it has been recorded"));
                self.defined.insert(slot, value);
            }
        }
        self.known(wanted).expect("the reader has checked what a formula may use")
    }

    fn known(&self, slot: usize) -> Option<Expr> {
        let state = self.namespace.state_of(slot).and_then(|state| self.states.get(state));
        match slot == self.namespace.time_slot() {
            true => Some(self.time),
            false if slot < self.namespace.parameter_count => state.or(self.parameters.get(slot)).copied(),
            false => state.or(self.defined.get(&slot)).copied(),
        }
    }
}
