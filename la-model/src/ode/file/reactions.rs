//! Reactions, such as `2 A + B -> C`.

use std::collections::BTreeMap;

use super::schema;
use super::scope::{Scope, Visible};
use crate::Result;
use crate::ode::namespace::BoundFormula;

pub struct Reaction {
    pub rate: BoundFormula,
    /// What it makes of each state that it changes, for each unit of the rate.
    pub changes: BTreeMap<usize, f64>,
}

impl Reaction {
    pub fn read(scope: &mut Scope<'_>, reaction: &schema::Reaction) -> Result<Self> {
        let equation = &reaction.equation;
        let changes = changes(scope, equation.get_ref()).map_err(|cause| scope.source.error(equation, cause))?;
        Ok(Self { rate: scope.formula(&reaction.rate, "the rate of a reaction", Visible::All)?, changes })
    }
}

/// Splits at each `separator` that is not between backticks.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut is_quoted) = (Vec::new(), 0, false);
    for (at, character) in text.char_indices() {
        is_quoted ^= character == '`';
        if !is_quoted && text[at..].starts_with(separator) {
            parts.push(text[start..at].trim());
            start = at + separator.len();
        }
    }
    parts.push(text[start..].trim());
    parts
}

fn changes(scope: &Scope<'_>, equation: &str) -> Result<BTreeMap<usize, f64>, String> {
    let sides = split(equation, "->");
    let [taken, made] = sides[..] else { return Err("an equation has one `->`, as in \"2 A + B -> C\"".into()) };
    if taken.ends_with('<') {
        return Err("write `->`, with the forward rate less the backward one, or two reactions".into());
    }
    if taken.is_empty() && made.is_empty() {
        return Err("the equation names no state".into());
    }
    let mut changes = BTreeMap::new();
    for (side, sign) in [(taken, -1.0), (made, 1.0)].into_iter().filter(|(side, _)| !side.is_empty()) {
        for text in split(side, "+") {
            let (count, state) = term(scope, text)?;
            *changes.entry(state).or_insert(0.0) += sign * count;
        }
    }
    changes.retain(|_, change| *change != 0.0);
    Ok(changes)
}

/// Reads `B`, `2 B`, `2B` or `0.5*B`.
fn term(scope: &Scope<'_>, text: &str) -> Result<(f64, usize), String> {
    let bare = |name: &str| name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).unwrap_or(name).to_owned();
    if let Some(state) = scope.state(&bare(text)) {
        return Ok((1.0, state));
    }
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let name = bare(rest.trim_start().trim_start_matches('*').trim_start());
    match (digits.parse::<f64>().ok().filter(|count| count.is_finite()), scope.state(&name)) {
        (Some(count), Some(state)) => Ok((count, state)),
        (None, Some(_)) => Err(format!("`{text}` is not a number and a state")),
        _ if name.is_empty() => {
            Err("a term of the equation names no state; for a source or a sink, leave that side empty".into())
        }
        _ => Err(format!("`{name}` is not a state")),
    }
}
