//! Reading a model file.

mod definitions;
mod doses;
mod events;
mod reactions;
mod schema;
mod scope;
mod source;
mod tables;
mod times;

use std::io::Read;

use la_core::program::{Expr, Function};
use la_solve::ode::Ode;

use self::doses::Doses;
use self::reactions::Reaction;
use self::schema::in_order;
use self::scope::{Scope, Visible, names};
use self::source::Source;
use super::model::OdeModel;
use super::namespace::{BoundFormula, Namespace};
use crate::{Error, Result};

/// Every event is a function of every parameter, so the two multiply.
const MAX_PARAMETERS: usize = 1 << 16;
const MAX_EVENTS: usize = 1 << 10;
/// Of definitions, functions, reactions and outputs.
const MAX_OF_A_KIND: usize = 1 << 16;
const MAX_TABLES: usize = 1 << 8;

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
        check_counts(source, &file)?;
        let mut scope = Scope::new(source, &file)?;
        let times = file.times.as_ref().map(|times| times::read(source, times)).transpose()?.unwrap_or_default();
        for (name, table) in &file.tables {
            let function = BoundFormula::of_function(tables::function(source, name, table)?);
            scope.namespace.functions.insert(name.to_string(), function);
        }
        definitions::bind_all(&mut scope, &file)?;
        let states =
            in_order(&file.states).into_iter().map(|(name, state)| State::read(&mut scope, name.get_ref(), state));
        let states = states.collect::<Result<Vec<State>>>()?;
        let reactions = file.reactions.iter().map(|reaction| Reaction::read(&mut scope, reaction));
        let reactions = reactions.collect::<Result<Vec<_>>>()?;
        let doses = Doses::read(&mut scope, &file.doses)?;

        let rate = rate(&scope.namespace, &states, &reactions, &doses.infused).map_err(Error::in_whole_text)?;
        let mut ode = equations(&rate, &states).map_err(Error::in_whole_text)?;
        for event in &file.events {
            ode = events::add(&mut scope, ode, event)?;
        }
        let (output_slots, uses_time) = (output_slots(&scope, &file)?, scope.uses_time);
        let namespace = scope.finish();
        let start = Function::trace(namespace.parameter_count, |parameters| {
            let mut values = namespace.initial_values(parameters);
            let own = states.iter().map(|state| values.of(&state.start));
            let settable = namespace.settable.iter().map(|&slot| parameters[slot]);
            own.chain(settable).chain(doses.infused.iter().map(|_| 0.0.into())).collect::<Vec<_>>()
        });
        Ok(Self {
            times,
            parameter_values: in_order(&file.parameters).into_iter().map(|(_, &value)| value).collect(),
            outputs: output_slots.iter().map(|&slot| namespace.names[slot].clone()).collect(),
            output_slots,
            readout: Default::default(),
            atol: states.iter().map(|state| state.atol).chain(vec![None; ode.states() - states.len()]).collect(),
            start: start.map_err(Error::in_whole_text)?,
            jumps: doses.jumps(&namespace)?,
            uses_time,
            rate_operations: rate.outputs() + rate.operations(),
            ode,
            namespace,
        })
    }
}

fn check_counts(source: Source<'_>, file: &schema::File) -> Result<()> {
    source.at_most(MAX_PARAMETERS, "parameters", names(&file.parameters).into_iter())?;
    source.at_most(MAX_EVENTS, "events", file.events.iter().map(|event| &event.when))?;
    source.at_most(MAX_OF_A_KIND, "definitions", names(&file.definitions).into_iter())?;
    source.at_most(MAX_OF_A_KIND, "functions", names(&file.functions).into_iter())?;
    source.at_most(MAX_TABLES, "tables", names(&file.tables).into_iter())?;
    source.at_most(MAX_OF_A_KIND, "reactions", file.reactions.iter().map(|reaction| &reaction.equation))?;
    source.at_most(MAX_OF_A_KIND, "outputs", file.outputs.iter().flat_map(|outputs| outputs.get_ref()))
}

fn output_slots(scope: &Scope<'_>, file: &schema::File) -> Result<Vec<usize>> {
    let namespace = &scope.namespace;
    match &file.outputs {
        None => Ok((namespace.parameter_count..namespace.time_slot()).collect()),
        Some(list) if list.get_ref().is_empty() => Err(scope.source.error(list, "`outputs` is empty")),
        Some(list) => {
            let unknown = |name| {
                scope.source.error(name, format!("the output `{name}` is not a state, a definition or a parameter"))
            };
            let slot = |name: &str| namespace.slot(name).filter(|&slot| slot != namespace.time_slot());
            list.get_ref().iter().map(|name| slot(name.get_ref()).ok_or_else(|| unknown(name))).collect()
        }
    }
}

struct State {
    rate: Option<BoundFormula>,
    start: BoundFormula,
    atol: Option<f64>,
    mass: f64,
}

impl State {
    fn read(scope: &mut Scope<'_>, name: &str, state: &schema::State) -> Result<Self> {
        let source = scope.source;
        let atol =
            |value| source.number(value, "`atol` must be finite and not negative", |x| x >= 0.0 && x.is_finite());
        let mass = |value| source.number(value, "`mass` must be finite", f64::is_finite);
        let rate = |text| scope.formula(text, &format!("the rate of `{name}`"), Visible::All);
        Ok(Self {
            rate: state.rate.as_ref().map(rate).transpose()?,
            start: scope.formula(&state.start, &format!("the start of `{name}`"), Visible::Parameters)?,
            atol: state.atol.as_ref().map(atol).transpose()?,
            mass: state.mass.as_ref().map_or(Ok(1.0), mass)?,
        })
    }
}

/// The rates of all the [solver's states](OdeModel::ode), from the time, those states and the parameters.
fn rate(
    namespace: &Namespace,
    states: &[State],
    reactions: &[Reaction],
    infused: &[usize],
) -> la_core::Result<Function> {
    let first_feed = states.len() + namespace.settable.len();
    let size = first_feed + infused.len();
    Function::trace(1 + size + namespace.parameter_count, |x| {
        let (y, parameters) = x[1..].split_at(size);
        let mut values = namespace.values(x[0], y, parameters);
        let mut rates: Vec<_> = states.iter().map(|state| state.rate.as_ref().map(|rate| values.of(rate))).collect();
        rates.resize(size, None);
        let mut add = |state: usize, term: Expr| rates[state] = Some(rates[state].map_or(term, |rate| rate + term));
        for reaction in reactions {
            let flux = values.of(&reaction.rate);
            reaction.changes.iter().for_each(|(&state, &change)| add(state, change * flux));
        }
        infused.iter().zip(&y[first_feed..]).for_each(|(&state, &feed)| add(state, states[state].mass * feed));
        rates.into_iter().map(|rate| rate.unwrap_or(0.0.into()))
    })
}

/// The rates, with a diagonal mass matrix unless every mass is 1.
fn equations(rate: &Function, states: &[State]) -> la_core::Result<Ode> {
    let n = rate.outputs();
    let own_parameters = rate.inputs() - 1 - n;
    let ode = Ode::new(n, own_parameters + 1, |t, y, p| rate.call(&[&[t], y, &p[..own_parameters]].concat()))?;
    if states.iter().all(|state| state.mass == 1.0) {
        return Ok(ode);
    }
    let mut mass = vec![0.0; n * n];
    for i in 0..n {
        mass[i * n + i] = states.get(i).map_or(1.0, |state| state.mass);
    }
    ode.with_mass(&mass)
}
