//! Reading a model file.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use manylane::Error;
use manylane::ode::{Crossing, Ode};
use manylane::program::{Expr, Formula, Function};
use toml::{Spanned, Value};

use super::schema::{self, Table, Text, in_order};
use crate::failure::{Failure, Result};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Every event is a function of every parameter, so the two multiply.
const MAX_PARAMETERS: usize = 1 << 16;
const MAX_EVENTS: usize = 1 << 10;
/// A dose holds its time and an amount for every state, named or not.
const MAX_DOSE_VALUES: usize = 1 << 21;

pub struct Model {
    pub ode: Ode,
    pub times: Vec<f64>,
    /// The time that the solver calls zero. It has been taken off the times of the `doses`.
    pub origin: f64,
    /// Whether a rate or an event has `t` in it.
    pub uses_time: bool,
    pub states: Vec<String>,
    /// Each state's own absolute tolerance.
    pub atol: Vec<Option<f64>>,
    /// Each parameter's name and value.
    pub parameters: Vec<(String, f64)>,
    /// From the parameters to the starting state.
    pub start: Function,
    /// From the parameters to each dose's time and amounts.
    pub doses: Function,
    /// The operations in one evaluation of the rates, roughly.
    pub cost: usize,
}

/// A formula, and which of the time, the parameters and the states its names are.
struct Bound(Function, Vec<usize>);

impl Bound {
    fn call(&self, values: &[Expr]) -> Expr {
        self.0.call(&self.1.iter().map(|&k| values[k]).collect::<Vec<_>>())[0]
    }
}

fn values(t: Expr, y: &[Expr], p: &[Expr]) -> Vec<Expr> {
    [p, y, &[t]].concat()
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    /// The parameters, the states, then `t`.
    names: Vec<&'a str>,
    places: HashMap<&'a str, usize>,
    parameters: usize,
    /// Whether a formula read so far has `t` in it.
    uses_time: Cell<bool>,
}

fn error_at(path: &Path, before: &[u8], cause: impl Display) -> Failure {
    let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
    Failure::input(format!("{}, line {line}: {cause}", path.display()))
}

fn syntax_error(path: &Path, text: &str, error: &toml::de::Error) -> Failure {
    let at = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
    let line = text[text[..at].rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or_default();
    // Text that was pasted from a page can look right and not be.
    let hint = match line.chars().find(|&c| (c.is_whitespace() && !c.is_ascii()) || "‘’“”–−".contains(c)) {
        Some(c) => format!("; the line holds the typeset character U+{:04X} (`{c}`): type a plain one", u32::from(c)),
        None => String::new(),
    };
    let cause = error.message().trim().replace("expected f64", "expected a number without quotes");
    error_at(path, &text.as_bytes()[..at], cause + &hint)
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| Failure::input(cause).at(path.display()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Failure::input("a model file may have at most 64 MiB").at(path.display()));
    }
    // This drops a byte-order mark, and reads UTF-16 if the mark says so.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

impl<'a> Reader<'a> {
    fn error<V>(&self, at: &Spanned<V>, cause: impl Display) -> Failure {
        error_at(self.path, &self.text.as_bytes()[..at.span().start], cause)
    }

    /// Refuses the first of `items` that is past the limit.
    fn at_most<'v, V: 'v>(
        &self,
        limit: usize,
        what: &str,
        mut items: impl Iterator<Item = &'v Spanned<V>>,
    ) -> Result<()> {
        items
            .nth(limit)
            .map_or(Ok(()), |item| Err(self.error(item, format!("a model may have at most {limit} {what}"))))
    }

    fn declare(&mut self, name: &'a Spanned<String>) -> Result<()> {
        let text = name.get_ref().as_str();
        let cause = match text {
            "t" => "is the time",
            "pi" => "is a constant",
            _ if text.is_empty() || text.contains(|c: char| c == '`' || c.is_control()) => {
                "cannot be a name, since it is empty or holds a backtick or a control character"
            }
            _ if self.places.insert(text, self.names.len()).is_some() => "is both a parameter and a state",
            _ => {
                self.names.push(text);
                return Ok(());
            }
        };
        Err(self.error(name, format!("`{text}` {cause}")))
    }

    /// Parses a formula in the first `visible` names.
    fn formula(&self, text: &Text, what: impl Display, visible: usize) -> Result<Bound> {
        self.formula_as(text, what, visible, |formula| formula)
    }

    /// The same, with `change` applied to what is parsed.
    fn formula_as(
        &self,
        text: &Text,
        what: impl Display,
        visible: usize,
        change: impl FnOnce(Formula) -> Formula,
    ) -> Result<Bound> {
        let parsed = match text.get_ref() {
            Value::String(source) => Formula::parse(source).map(change),
            Value::Integer(whole) => return constant(*whole as f64),
            Value::Float(number) => return constant(*number),
            other => {
                return Err(self.error(
                    text,
                    format!("{what} must be a number or a formula in quotes, not a {}", other.type_str()),
                ));
            }
        };
        let bound = parsed.and_then(|formula| {
            let place = |name| self.places.get(name).copied().filter(|&place| place < visible);
            if formula.names().any(|name| name == "e") && self.places.get("e").is_some_and(|&place| place >= visible) {
                return Err(Error::invalid("formula", "`e` is a state here, and only parameters may be used"));
            }
            let variables = formula.names().filter(|&name| name != "e" || self.places.contains_key(name));
            let places = variables.map(place).collect::<Option<Vec<_>>>().unwrap_or_else(|| (0..visible).collect());
            self.uses_time.set(self.uses_time.get() || places.contains(&(self.names.len() - 1)));
            Ok(Bound(formula.function(&places.iter().map(|&k| self.names[k]).collect::<Vec<_>>())?, places))
        });
        bound.map_err(|error| match error {
            Error::Formula { column, message, .. } => self.error(text, format!("{what}, column {column}: {message}")),
            other => self.error(text, format!("{what}: {other}")),
        })
    }

    /// A formula for each state that the table names.
    fn by_state(&self, table: &Table<Text>, what: &str, visible: usize) -> Result<Vec<Option<Bound>>> {
        let states = self.parameters..self.names.len() - 1;
        let mut formulas: Vec<_> = states.clone().map(|_| None).collect();
        for (name, text) in table {
            let place = self.places.get(name.get_ref().as_str()).filter(|place| states.contains(place));
            let place = place.ok_or_else(|| self.error(name, format!("`{name}` is not a state")))?;
            formulas[place - states.start] = Some(self.formula(text, format!("{what} `{name}`"), visible)?);
        }
        Ok(formulas)
    }

    fn number(&self, value: &Spanned<f64>, rule: &str, holds: impl Fn(f64) -> bool) -> Result<f64> {
        let number = *value.get_ref();
        if holds(number) { Ok(number) } else { Err(self.error(value, format!("{rule}, not {number}"))) }
    }

    fn times(&self, list: &Spanned<Vec<Spanned<f64>>>) -> Result<Vec<f64>> {
        let times = list.get_ref().iter().map(|time| self.number(time, "a time must be finite", f64::is_finite));
        let times = times.collect::<Result<Vec<_>>>()?;
        let first = *times.first().ok_or_else(|| self.error(list, "`times` is empty, but its first is the start"))?;
        let falling = times.iter().find(|&&time| time != first).is_some_and(|&time| time < first);
        match times.windows(2).position(|pair| pair[0] != pair[1] && (pair[1] < pair[0]) != falling) {
            Some(k) => Err(self.error(
                &list.get_ref()[k + 1],
                format!("`times` must be sorted, but {} comes after {}", times[k + 1], times[k]),
            )),
            None => Ok(times),
        }
    }

    fn with_event(&self, ode: Ode, event: &schema::Event) -> Result<Ode> {
        let mut is_test = false;
        let root = self.formula_as(&event.when, "`when`", self.names.len(), |formula| {
            let root;
            (root, is_test) = formula.into_root();
            root
        })?;
        let root = |t, y: &[Expr], p: &[Expr]| root.call(&values(t, y, p));
        let crossing = match &event.direction {
            None if is_test => Crossing::Rising,
            None => Crossing::Any,
            Some(way) if self.number(way, "`direction` must be 1 or -1", |way| way.abs() == 1.0)? > 0.0 => {
                Crossing::Rising
            }
            Some(_) => Crossing::Falling,
        };
        let here = |error: Error| self.error(&event.when, error);
        let Some(set) = &event.set else { return ode.stop_at(crossing, root).map_err(here) };
        let set = self.by_state(set, "the new value of", self.names.len())?;
        ode.reset_at(crossing, root, |t, y, p| {
            let values = values(t, y, p);
            set.iter().zip(y).map(|(new, &old)| new.as_ref().map_or(old, |new| new.call(&values))).collect::<Vec<_>>()
        })
        .map_err(here)
    }

    /// One function of the parameters from several formulas. A missing one is zero.
    fn joined(&self, formulas: &[Option<Bound>]) -> Result<Function> {
        let call = |p: &[Expr]| -> Vec<Expr> {
            formulas.iter().map(|formula| formula.as_ref().map_or(0.0.into(), |formula| formula.call(p))).collect()
        };
        Function::trace(self.parameters, call).map_err(|error| Failure::from(error).at(self.path.display()))
    }
}

fn constant(value: f64) -> Result<Bound> {
    Ok(Bound(Function::trace(0, |_| [value.into()])?, Vec::new()))
}

impl Model {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_text(path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let file: schema::File = toml::from_str(text).map_err(|error| syntax_error(path, text, &error))?;
        let (parameters, states) = (in_order(file.parameters), in_order(file.states));
        let (count, n) = (parameters.len(), states.len());
        let mut reader = Reader {
            path,
            text,
            names: Vec::new(),
            places: HashMap::new(),
            parameters: count,
            uses_time: Cell::new(false),
        };
        reader.at_most(MAX_PARAMETERS, "parameters", parameters.iter().map(|(name, _)| name))?;
        reader.at_most(MAX_EVENTS, "events", file.events.iter().map(|event| &event.when))?;
        reader.at_most(
            MAX_DOSE_VALUES / (1 + n),
            "doses with this many states",
            file.doses.iter().map(|dose| &dose.time),
        )?;
        parameters
            .iter()
            .map(|(name, _)| name)
            .chain(states.iter().map(|(name, _)| name))
            .try_for_each(|name| reader.declare(name))?;
        reader.places.insert("t", count + n);
        reader.names.push("t");

        let times = reader.times(&file.times)?;
        let (mut rates, mut starts, mut atol, mut masses) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (name, state) in &states {
            rates.push(reader.formula(&state.rate, format!("the rate of `{name}`"), count + n + 1)?);
            starts.push(Some(reader.formula(&state.start, format!("the start of `{name}`"), count)?));
            let tolerance =
                |value| reader.number(value, "`atol` must be finite and not negative", |x| x >= 0.0 && x.is_finite());
            atol.push(state.atol.as_ref().map(tolerance).transpose()?);
            masses.push(
                state
                    .mass
                    .as_ref()
                    .map_or(Ok(1.0), |mass| reader.number(mass, "`mass` must be finite", f64::is_finite))?,
            );
        }
        let rate = |t, y: &[Expr], p: &[Expr]| {
            let values = values(t, y, p);
            rates.iter().map(|rate| rate.call(&values)).collect::<Vec<_>>()
        };
        let mut ode = Ode::new(n, count, rate).map_err(|error| Failure::from(error).at(path.display()))?;
        if masses.iter().any(|&mass| mass != 1.0) {
            ode = ode
                .with_mass(&(0..n * n).map(|k| if k % n == k / n { masses[k % n] } else { 0.0 }).collect::<Vec<_>>())?;
        }
        let mut doses = Vec::new();
        for dose in &file.doses {
            doses.push(Some(reader.formula(&dose.time, "the time of a dose", count)?));
            doses.extend(reader.by_state(&dose.add, "the dose of", count)?);
        }
        Ok(Self {
            ode: file.events.iter().try_fold(ode, |ode, event| reader.with_event(ode, event))?,
            times,
            origin: 0.0,
            uses_time: reader.uses_time.get(),
            atol,
            start: reader.joined(&starts)?,
            doses: reader.joined(&doses)?,
            cost: rates.iter().map(|rate| 1 + rate.0.operations()).sum(),
            states: states.iter().map(|(name, _)| name.to_string()).collect(),
            parameters: parameters.iter().map(|(name, value)| (name.to_string(), *value)).collect(),
        })
    }
}
