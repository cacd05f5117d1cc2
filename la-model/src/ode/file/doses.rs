//! The doses of a file, as the jumps that the solver takes.
//!
//! An infusion is two jumps of a further state, which is the rate at which its state is being fed.

use la_core::program::{Expr, Function};

use super::schema::{self, Text};
use super::scope::{Scope, Visible};
use crate::ode::doses::{Jump, Jumps};
use crate::ode::namespace::{BoundFormula, Namespace};
use crate::{Error, Result};

/// A jump holds its time and an amount for every state, named or not.
const MAX_VALUES: usize = 1 << 21;

struct Dose {
    time: BoundFormula,
    /// Each with its state.
    amounts: Vec<(usize, BoundFormula)>,
    every: Option<BoundFormula>,
    count: usize,
    over: Option<BoundFormula>,
}

pub struct Doses {
    doses: Vec<Dose>,
    /// The states that some infusion feeds, in rising order.
    pub infused: Vec<usize>,
}

impl Dose {
    fn read(scope: &mut Scope<'_>, dose: &schema::Dose) -> Result<Self> {
        let source = scope.source;
        let time = scope.formula(&dose.time, "the time of a dose", Visible::Constants)?;
        let mut amounts = Vec::new();
        for (name, text) in &dose.add {
            let state =
                scope.state(name.get_ref()).ok_or_else(|| source.error(name, format!("`{name}` is not a state")))?;
            amounts.push((state, scope.formula(text, &format!("the dose of `{name}`"), Visible::Constants)?));
        }
        let mut length = |text: &Option<Text>, what: &str, rule: &str, holds: fn(f64) -> bool| {
            let Some(text) = text else { return Ok(None) };
            let formula = scope.formula(text, what, Visible::Constants)?;
            match formula.as_constant().filter(|&value| !(holds(value) && value.is_finite())) {
                Some(value) => Err(source.error(text, format!("{what} must be finite and {rule}, not {value}"))),
                None => Ok(Some(formula)),
            }
        };
        let every = length(&dose.every, "`every`", "positive", |every| every > 0.0)?;
        let over = length(&dose.over, "`over`", "not negative", |over| over >= 0.0)?;
        let count = match (&dose.count, &dose.every) {
            (None, None) => 1,
            (None, Some(every)) => return Err(source.error(every, "`every` needs a `count` of doses")),
            (Some(count), None) if *count.get_ref() != 1.0 => {
                return Err(source.error(count, "`count` needs `every`, the time between the doses"));
            }
            (Some(count), _) => source.count(count)?,
        };
        Ok(Self { time, amounts, every, count, over })
    }

    fn jumps(&self) -> &'static [Jump] {
        if self.over.is_some() { &[Jump::InfusionBegins, Jump::InfusionEnds] } else { &[Jump::Bolus] }
    }
}

impl Doses {
    pub fn read(scope: &mut Scope<'_>, file: &[schema::Dose]) -> Result<Self> {
        let doses = file.iter().map(|dose| Dose::read(scope, dose)).collect::<Result<Vec<_>>>()?;
        let infusions = doses.iter().filter(|dose| dose.over.is_some());
        let mut infused: Vec<_> = infusions.flat_map(|dose| dose.amounts.iter().map(|&(state, _)| state)).collect();
        infused.sort_unstable();
        infused.dedup();
        let namespace = &scope.namespace;
        let (most, mut total) =
            (MAX_VALUES / (1 + namespace.state_count + namespace.settable.len() + infused.len()), 0_usize);
        for (dose, text) in doses.iter().zip(file) {
            total = total.saturating_add(dose.count.saturating_mul(dose.jumps().len()));
            if total > most {
                let cause = format!("a model may have at most {most} doses with this many states");
                return Err(scope.source.error(&text.time, cause));
            }
        }
        Ok(Self { doses, infused })
    }

    pub fn jumps(&self, namespace: &Namespace) -> Result<Jumps> {
        let first_feed = namespace.state_count + namespace.settable.len();
        let function = Function::trace(namespace.parameter_count + 2, |inputs| {
            let (parameters, &[first, direction]) = inputs.split_last_chunk().expect("there are two more inputs");
            let (mut values, mut outputs) = (namespace.initial_values(parameters), Vec::new());
            for dose in &self.doses {
                let amounts: Vec<_> = dose.amounts.iter().map(|(state, amount)| (*state, values.of(amount))).collect();
                let start = values.of(&dose.time);
                let [every, over] =
                    [&dose.every, &dose.over].map(|length| length.as_ref().map(|length| values.of(length)));
                for round in 0..dose.count {
                    let time =
                        every.filter(|_| round > 0).map_or(start, |every| start + direction * every * round as f64);
                    let mut jump = vec![Expr::from(0.0); 1 + first_feed + self.infused.len()];
                    let Some(over) = over else {
                        jump[0] = time;
                        amounts.iter().for_each(|&(state, amount)| jump[1 + state] = amount);
                        outputs.extend(jump);
                        continue;
                    };
                    let (end, mut ending) = (time + direction * over, jump.clone());
                    // An infusion of no length is a bolus at its middle, which gives the derivative by the length.
                    let middle_if_instant = end.eq(time).select(0.5 * (time + end), time);
                    let is_under_way = (direction * (time - first)).lt(0.0) & (direction * (end - first)).gt(0.0);
                    (jump[0], ending[0]) =
                        (is_under_way.select(first, middle_if_instant), over.ge(0.0).select(end, f64::NAN));
                    for &(state, amount) in &amounts {
                        let feed = 1 + first_feed + self.infused.partition_point(|&other| other < state);
                        jump[1 + state] = end.eq(time).select(amount, 0.0);
                        jump[feed] = end.eq(time).select(0.0, amount / (end - time));
                        ending[feed] = -jump[feed];
                    }
                    outputs.extend(jump.into_iter().chain(ending));
                }
            }
            outputs
        });
        let kinds = self.doses.iter().flat_map(|dose| dose.jumps().repeat(dose.count)).collect();
        Ok(Jumps { function: function.map_err(Error::in_whole_text)?, kinds })
    }
}
