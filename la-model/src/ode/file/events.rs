//! Events: those that fire at a crossing, and those that cascade.

use la_core::program::Expr;
use la_solve::ode::{Crossing, Ode, Trigger};

use super::schema::{Event, in_order};
use super::scope::{Scope, Visible, When, check_name};
use crate::Result;
use crate::ode::namespace::{BoundFormula, Values};

const MAX_REMEMBERED: usize = 1 << 12;

/// The `set` of an event: the new values of some of the solver's states.
struct Assignments(Vec<(usize, BoundFormula)>);

impl Assignments {
    /// The formulas may use the `remembered` names too.
    fn read(scope: &mut Scope<'_>, event: &Event, remembered: &[&str]) -> Result<Self> {
        let mut assignments = Vec::new();
        for (name, text) in event.set.iter().flatten() {
            let state = scope.namespace.slot(name.get_ref()).and_then(|slot| scope.namespace.state_of(slot));
            let state =
                state.ok_or_else(|| scope.source.error(name, format!("`{name}` is not a state or a parameter")))?;
            let what = format!("the new value of `{name}`");
            assignments.push((state, scope.bind(&scope.parse(text, &what)?, text, &what, remembered, Visible::All)?));
        }
        Ok(Self(assignments))
    }

    fn apply(&self, mut values: Values<'_>, y: &[Expr], remembered: &[Expr]) -> Vec<Expr> {
        let mut after = y.to_vec();
        self.0.iter().for_each(|(state, new)| after[*state] = values.of_call(new, remembered));
        after
    }
}

pub fn add(scope: &mut Scope<'_>, ode: Ode, event: &Event) -> Result<Ode> {
    let source = scope.source;
    if event.cascade {
        return add_cascading(scope, ode, event);
    }
    if event.at_start.is_some() || event.persistent.is_some() || event.remember.is_some() {
        return Err(source.error(&event.when, "`at_start`, `persistent` and `remember` need `cascade = true`"));
    }
    let When { root, is_condition } = scope.when(&event.when)?;
    let direction = |value| source.number(value, "`direction` must be 1 or -1", |sign| sign.abs() == 1.0);
    let crossing = match event.direction.as_ref().map(direction).transpose()? {
        None | Some(1.0) if is_condition => Crossing::RisingOrDosed,
        Some(sign) if sign > 0.0 => Crossing::Rising,
        Some(_) => Crossing::Falling,
        None => Crossing::Any,
    };
    let assignments = Assignments::read(scope, event, &[])?;
    let namespace = &scope.namespace;
    let root = |t, y: &[Expr], p: &[Expr]| namespace.values(t, y, p).of(&root);
    let with_event = match &event.set {
        None => ode.stop_at(crossing, root),
        Some(_) => ode.reset_at(crossing, root, |t, y, p| assignments.apply(namespace.values(t, y, p), y, &[])),
    };
    with_event.map_err(|error| source.error(&event.when, error))
}

fn add_cascading(scope: &mut Scope<'_>, ode: Ode, event: &Event) -> Result<Ode> {
    let source = scope.source;
    if event.set.is_none() || event.direction.is_some() {
        return Err(source.error(&event.when, "an event with `cascade = true` needs `set`, and takes no `direction`"));
    }
    let When { root, is_condition } = scope.when(&event.when)?;
    let outcome = scope.formula(&event.when, "`when`", Visible::All)?;
    let entries = event.remember.as_ref().map(in_order).unwrap_or_default();
    source.at_most(MAX_REMEMBERED, "remembered values of one event", entries.iter().map(|&(name, _)| name))?;
    let (mut names, mut remembered) = (Vec::new(), Vec::new());
    for (name, text) in entries {
        check_name(source, name)?;
        names.push(name.get_ref().as_str());
        remembered.push(scope.formula(text, &format!("`{name}`"), Visible::All)?);
    }
    let assignments = Assignments::read(scope, event, &names)?;

    let namespace = &scope.namespace;
    let trigger = Trigger::new().at_start(event.at_start == Some(true)).persistent(event.persistent != Some(false));
    let test = |t, y: &[Expr], p: &[Expr]| {
        let mut values = namespace.values(t, y, p);
        let outcome = values.of(&outcome);
        // A test of NaN fails, and then its distance must not say otherwise.
        let distance = if is_condition { outcome.is_nan().select(0.0, values.of(&root)) } else { 0.0.into() };
        (outcome.ne(0.0) & !outcome.is_nan(), distance)
    };
    let remember = |t, y: &[Expr], p: &[Expr]| {
        let mut values = namespace.values(t, y, p);
        remembered.iter().map(|formula| values.of(formula)).collect::<Vec<_>>()
    };
    let reset = |t, y: &[Expr], p: &[Expr], kept: &[Expr]| assignments.apply(namespace.values(t, y, p), y, kept);
    ode.reset_when(trigger, test, remember, reset).map_err(|error| source.error(&event.when, error))
}
