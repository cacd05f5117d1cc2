//! Matching the cells of a header to names: exactly, and failing that more and more loosely.

use std::collections::{HashMap, HashSet};

/// What must be ignored for a cell to match a name, besides spacing. The less, the better; earlier fields count first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ignored {
    dots: bool,
    case: bool,
    unit: bool,
}

/// How well a cell matches a name. The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Exact,
    Loose(Ignored),
}

impl Match {
    fn of(cell: &str, name: &str) -> Option<Self> {
        if cell == name {
            return Some(Self::Exact);
        }
        let mut levels = (0..8).map(|bits| Ignored { dots: bits & 4 > 0, case: bits & 2 > 0, unit: bits & 1 > 0 });
        let matches = |&ignored: &Ignored| {
            let cell = if ignored.unit { without_unit(cell) } else { cell };
            letters(cell, ignored).eq(letters(name, ignored))
        };
        levels.find(matches).map(Self::Loose)
    }
}

/// Whether `cell` matches `name` only if upper and lower case count as the same.
pub fn differs_in_case(cell: &str, name: &str) -> bool {
    matches!(Match::of(cell, name), Some(Match::Loose(Ignored { case: true, .. })))
}

/// Names, indexed so that a header of thousands of cells takes a look-up or two for each.
pub struct Names<'a> {
    names: &'a [&'a str],
    by_key: HashMap<String, Vec<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(names: &'a [&'a str]) -> Self {
        let mut by_key: HashMap<_, Vec<_>> = HashMap::new();
        names.iter().enumerate().for_each(|(at, name)| by_key.entry(key(name)).or_default().push(at));
        Self { names, by_key }
    }

    /// The positions of the names that `cell` matches best.
    pub fn meanings(&self, cell: &str) -> Vec<usize> {
        let bare = Some(without_unit(cell)).filter(|bare| bare.len() < cell.len());
        let near = [cell].into_iter().chain(bare).filter_map(|cell| self.by_key.get(&key(cell))).flatten();
        best(near.copied(), |at| Match::of(cell, self.names[at]))
    }

    /// How many of the names these cells hold.
    pub fn count_in(&self, cells: &[impl AsRef<str>]) -> usize {
        cells.iter().filter_map(|cell| self.meanings(cell.as_ref()).first().copied()).collect::<HashSet<_>>().len()
    }
}

/// The columns that match `name` best.
pub fn matching(names: &[String], name: &str) -> Vec<usize> {
    best(0..names.len(), |at| Match::of(&names[at], name))
}

fn best(positions: impl Iterator<Item = usize>, match_at: impl Fn(usize) -> Option<Match>) -> Vec<usize> {
    let matches: Vec<(Match, usize)> = positions.filter_map(|at| Some((match_at(at)?, at))).collect();
    let best = matches.iter().map(|&(found, _)| found).min();
    matches.into_iter().filter(|&(found, _)| Some(found) == best).map(|(_, at)| at).collect()
}

/// What all spellings of a name have in common.
fn key(name: &str) -> String {
    letters(name, Ignored { dots: true, case: true, unit: false }).collect()
}

/// A name without spacing, and without the `#` that `numpy.savetxt` puts before a header.
fn letters(name: &str, ignored: Ignored) -> impl Iterator<Item = char> {
    let is_spacing = move |c: char| c.is_whitespace() || c == '_' || c == '-' || (c == '.' && ignored.dots);
    let letters = name.trim_start_matches('#').chars().filter(move |&c| !is_spacing(c));
    letters.map(move |c| if ignored.case { c.to_lowercase().next().unwrap_or(c) } else { c })
}

/// `time` of `time (s)` or `time [s]`.
fn without_unit(name: &str) -> &str {
    match name.split_once(" (").or_else(|| name.split_once('[')) {
        Some((bare, unit)) if unit.ends_with([')', ']']) => bare,
        _ => name,
    }
}
