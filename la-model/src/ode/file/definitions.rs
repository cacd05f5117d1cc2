//! Definitions and functions, which may use each other in any order but a circle.

use std::collections::HashMap;

use toml::Spanned;

use super::schema::{File, Text, in_order};
use super::scope::{Parsed, Scope, Visible, check_name};
use crate::Result;

const MAX_ARGUMENTS: usize = 256;
const LINKS_SHOWN: usize = 12;

struct Entry<'a> {
    name: &'a Spanned<String>,
    text: &'a Text,
    parsed: Parsed,
    /// Those of a function, or `None` for a definition.
    arguments: Option<Vec<&'a str>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Waiting,
    Open,
    Bound,
}

pub fn bind_all(scope: &mut Scope<'_>, file: &File) -> Result<()> {
    let entries = parse_all(scope, file)?;
    let places: HashMap<(&str, bool), usize> =
        entries.iter().map(|entry| (entry.name.get_ref().as_str(), entry.arguments.is_some())).zip(0..).collect();
    let used_by = |entry: &Entry<'_>| -> Vec<usize> {
        let Parsed::Formula(formula) = &entry.parsed else { return Vec::new() };
        let is_argument = |name: &str| entry.arguments.as_ref().is_some_and(|arguments| arguments.contains(&name));
        let values = formula.names().filter(|name| !is_argument(name)).map(|name| (name, false));
        values.chain(formula.calls().map(|name| (name, true))).filter_map(|key| places.get(&key).copied()).collect()
    };
    let mut progress = vec![Progress::Waiting; entries.len()];
    // A search in depth, with the entries that each open one has still to look at.
    let mut path: Vec<(Option<usize>, Vec<usize>)> = vec![(None, (0..entries.len()).rev().collect())];
    while let Some((open, left)) = path.last_mut() {
        match (left.pop(), *open) {
            (Some(next), _) if progress[next] == Progress::Bound => {}
            (Some(next), _) if progress[next] == Progress::Waiting => {
                progress[next] = Progress::Open;
                path.push((Some(next), used_by(&entries[next])));
            }
            (Some(again), _) => {
                let circle = path.iter().filter_map(|(open, _)| *open).skip_while(|&open| open != again);
                let mut links: Vec<_> = circle.map(|open| format!("`{}`", entries[open].name)).collect();
                if links.len() > LINKS_SHOWN {
                    links.splice(LINKS_SHOWN.., ["…".to_owned()]);
                }
                let name = entries[again].name;
                return Err(scope.source.error(
                    name,
                    format!("`{name}` depends on itself, in the cycle {} → `{name}`", links.join(" → ")),
                ));
            }
            (None, open) => {
                path.pop();
                if let Some(open) = open {
                    bind(scope, &entries[open])?;
                    progress[open] = Progress::Bound;
                }
            }
        }
    }
    Ok(())
}

fn parse_all<'a>(scope: &Scope<'_>, file: &'a File) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    for (name, text) in in_order(&file.definitions) {
        entries.push(Entry { name, text, parsed: scope.parse(text, &format!("`{name}`"))?, arguments: None });
    }
    for (name, function) in in_order(&file.functions) {
        scope.source.at_most(MAX_ARGUMENTS, "arguments of one function", function.of.iter())?;
        let mut arguments = Vec::new();
        for argument in &function.of {
            check_name(scope.source, argument)?;
            if arguments.contains(&argument.get_ref().as_str()) {
                return Err(scope.source.error(argument, format!("`{name}` has two arguments called `{argument}`")));
            }
            arguments.push(argument.get_ref().as_str());
        }
        let parsed = scope.parse(&function.is, &format!("`{name}`"))?;
        entries.push(Entry { name, text: &function.is, parsed, arguments: Some(arguments) });
    }
    Ok(entries)
}

fn bind(scope: &mut Scope<'_>, Entry { name, text, parsed, arguments }: &Entry<'_>) -> Result<()> {
    let Some(arguments) = arguments else { return scope.define(name.get_ref(), parsed, text) };
    let function = scope.bind(parsed, text, &format!("`{name}`"), arguments, Visible::All)?;
    scope.namespace.functions.insert(name.to_string(), function);
    Ok(())
}
