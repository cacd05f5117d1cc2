//! Matching the cells of a header to names: exactly, then loosely, then without a unit.

use std::collections::{HashMap, HashSet};

/// Names, indexed so that a header of thousands of cells takes one look-up for each.
#[derive(Default)]
pub struct Names {
    exact: HashMap<String, Vec<usize>>,
    folded: HashMap<String, Vec<usize>>,
}

impl Names {
    pub fn new(names: &[&str]) -> Self {
        let mut index = Self::default();
        for (at, &name) in names.iter().enumerate() {
            index.exact.entry(name.to_owned()).or_default().push(at);
            index.folded.entry(folded(name)).or_default().push(at);
        }
        index
    }

    /// The positions of the names that `cell` matches at the strictest level at which any does.
    pub fn meanings(&self, cell: &str) -> &[usize] {
        let loose = |cell| self.folded.get(&folded(cell));
        self.exact.get(cell).or_else(|| loose(cell)).or_else(|| loose(without_unit(cell))).map_or(&[], Vec::as_slice)
    }

    /// How many of the names these cells hold.
    pub fn count_in(&self, cells: &[String]) -> usize {
        cells.iter().filter_map(|cell| self.meanings(cell).first()).collect::<HashSet<_>>().len()
    }
}

/// The columns that match `name` at the strictest level at which any does.
pub fn matching(names: &[String], name: &str) -> Vec<usize> {
    let wanted = folded(name);
    let levels: [&dyn Fn(&str) -> bool; 3] =
        [&|header| header == name, &|header| folded(header) == wanted, &|header| {
            folded(without_unit(header)) == wanted
        }];
    let at_level = |matches: &&dyn Fn(&str) -> bool| (0..names.len()).filter(|&at| matches(&names[at])).collect();
    levels.iter().map(at_level).find(|found: &Vec<usize>| !found.is_empty()).unwrap_or_default()
}

/// Lower case, without spacing and without the `#` that `numpy.savetxt` puts before a header.
fn folded(name: &str) -> String {
    let letters = name.trim_start_matches('#').chars().filter(|&c| !c.is_whitespace() && c != '_' && c != '-');
    letters.flat_map(char::to_lowercase).collect()
}

/// `time` of `time (s)` or `time [s]`.
fn without_unit(name: &str) -> &str {
    match name.split_once(" (").or_else(|| name.split_once('[')) {
        Some((bare, unit)) if unit.ends_with([')', ']']) => bare,
        _ => name,
    }
}
