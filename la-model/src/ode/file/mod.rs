//! Reading a model file.

mod schema;
mod scope;
mod source;

use std::io::Read;

use la_core::program::{Expr, Function};
use la_solve::ode::{Crossing, Ode};
use toml::Spanned;

use self::schema::in_order;
use self::scope::{BoundFormula, Scope, Trigger, Visible, slots};
use self::source::Source;
use super::model::OdeModel;
use crate::{Error, Result};

/// Every event is a function of every parameter, so the two multiply.
const MAX_PARAMETERS: usize = 1 << 16;
const MAX_EVENTS: usize = 1 << 10;
/// A dose holds its time and an amount for every state, named or not.
const MAX_DOSE_VALUES: usize = 1 << 21;

impl OdeModel {
    /// Reads a model from the bytes of a file: UTF-8, or UTF-16 with a byte-order mark.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse), and if `reader` fails or holds over 64 MiB.
    pub fn read(reader: impl Read) -> Result<Self> {
        Self::parse(&source::decode(reader)?)
    }

    /// Reads a model from TOML. The manual's page on models describes the format.
    ///
    /// # Errors
    /// [`Error::Text`], with the line and the cause.
    pub fn parse(text: &str) -> Result<Self> {
        let source = Source { text };
        let file: schema::File = toml::from_str(text).map_err(|error| source.syntax_error(&error))?;
        let (parameters, states) = (in_order(file.parameters), in_order(file.states));
        let parameter_names = parameters.iter().map(|(name, _)| name);
        let state_names = states.iter().map(|(name, _)| name);
        let max_doses = MAX_DOSE_VALUES / (1 + states.len());
        source.at_most(MAX_PARAMETERS, "parameters", parameter_names.clone())?;
        source.at_most(MAX_EVENTS, "events", file.events.iter().map(|event| &event.when))?;
        source.at_most(max_doses, "doses with this many states", file.doses.iter().map(|dose| &dose.time))?;

        let mut scope = Scope::new(source, parameter_names.clone(), state_names.clone())?;
        let times = read_times(source, &file.times)?;
        let states = states.iter().map(|(name, state)| State::read(source, &mut scope, name.get_ref(), state));
        let states = states.collect::<Result<Vec<State>>>()?;
        let mut ode = equations(&states, parameters.len()).map_err(Error::in_whole_text)?;
        let mut doses = Vec::new();
        for dose in &file.doses {
            doses.push(Some(scope.formula(&dose.time, "the time of a dose", Visible::Parameters)?));
            doses.extend(scope.by_state(&dose.add, "the dose of", Visible::Parameters)?);
        }
        for event in &file.events {
            ode = add_event(source, &mut scope, ode, event)?;
        }

        Ok(Self {
            ode,
            times,
            parameters: parameter_names.clone().map(ToString::to_string).collect(),
            parameter_values: parameters.iter().map(|&(_, value)| value).collect(),
            states: state_names.clone().map(ToString::to_string).collect(),
            positions: parameter_names.chain(state_names).map(ToString::to_string).zip(0..).collect(),
            atol: states.iter().map(|state| state.atol).collect(),
            start: of_parameters(parameters.len(), states.iter().map(|state| Some(&state.start)))?,
            doses: of_parameters(parameters.len(), doses.iter().map(Option::as_ref))?,
            uses_time: scope.uses_time(),
            rate_operations: states.iter().map(|state| 1 + state.rate.operations()).sum(),
        })
    }
}

fn read_times(source: Source<'_>, list: &Spanned<Vec<Spanned<f64>>>) -> Result<Vec<f64>> {
    let times = list.get_ref().iter().map(|time| source.number(time, "a time must be finite", f64::is_finite));
    let times = times.collect::<Result<Vec<_>>>()?;
    let first = *times.first().ok_or_else(|| source.error(list, "`times` is empty, but its first is the start"))?;
    let falling = times.iter().find(|&&time| time != first).is_some_and(|&time| time < first);
    let is_out_of_order = |&at: &usize| if falling { times[at] > times[at - 1] } else { times[at] < times[at - 1] };
    if let Some(at) = (1..times.len()).find(is_out_of_order) {
        let cause = format!("`times` must be sorted, but {} comes after {}", times[at], times[at - 1]);
        return Err(source.error(&list.get_ref()[at], cause));
    }
    Ok(times)
}

struct State {
    rate: BoundFormula,
    start: BoundFormula,
    atol: Option<f64>,
    mass: f64,
}

impl State {
    fn read(source: Source<'_>, scope: &mut Scope<'_>, name: &str, state: &schema::State) -> Result<Self> {
        let atol =
            |value| source.number(value, "`atol` must be finite and not negative", |x| x >= 0.0 && x.is_finite());
        let mass = |value| source.number(value, "`mass` must be finite", f64::is_finite);
        Ok(Self {
            rate: scope.formula(&state.rate, &format!("the rate of `{name}`"), Visible::All)?,
            start: scope.formula(&state.start, &format!("the start of `{name}`"), Visible::Parameters)?,
            atol: state.atol.as_ref().map(atol).transpose()?,
            mass: state.mass.as_ref().map_or(Ok(1.0), mass)?,
        })
    }
}

/// The rates, with a diagonal mass matrix unless every mass is 1.
fn equations(states: &[State], parameter_count: usize) -> la_core::Result<Ode> {
    let n = states.len();
    let ode = Ode::new(n, parameter_count, |t, y, p| {
        let slots = slots(t, y, p);
        states.iter().map(|state| state.rate.call(&slots)).collect::<Vec<_>>()
    })?;
    if states.iter().all(|state| state.mass == 1.0) {
        return Ok(ode);
    }
    let mut mass = vec![0.0; n * n];
    for (i, state) in states.iter().enumerate() {
        mass[i * n + i] = state.mass;
    }
    ode.with_mass(&mass)
}

fn add_event(source: Source<'_>, scope: &mut Scope<'_>, ode: Ode, event: &schema::Event) -> Result<Ode> {
    let Trigger { root, is_condition } = scope.trigger(&event.when)?;
    let root = |t, y: &[Expr], p: &[Expr]| root.call(&slots(t, y, p));
    let direction = |value| source.number(value, "`direction` must be 1 or -1", |sign| sign.abs() == 1.0);
    let crossing = match event.direction.as_ref().map(direction).transpose()? {
        Some(sign) if sign > 0.0 => Crossing::Rising,
        Some(_) => Crossing::Falling,
        None if is_condition => Crossing::Rising,
        None => Crossing::Any,
    };
    let with_event = match &event.set {
        None => ode.stop_at(crossing, root),
        Some(set) => {
            let new_values = scope.by_state(set, "the new value of", Visible::All)?;
            ode.reset_at(crossing, root, |t, y, p| {
                let slots = slots(t, y, p);
                let states = new_values.iter().zip(y);
                states.map(|(new, &old)| new.as_ref().map_or(old, |new| new.call(&slots))).collect::<Vec<_>>()
            })
        }
    };
    with_event.map_err(|error| source.error(&event.when, error))
}

/// One function of the parameters, with an output for each formula. A missing formula gives zero.
fn of_parameters<'f>(count: usize, formulas: impl Iterator<Item = Option<&'f BoundFormula>>) -> Result<Function> {
    let outputs = |parameters: &[Expr]| -> Vec<Expr> {
        formulas.map(|formula| formula.map_or(0.0.into(), |formula| formula.call(parameters))).collect()
    };
    Function::trace(count, outputs).map_err(Error::in_whole_text)
}
