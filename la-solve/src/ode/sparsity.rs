//! The pattern of a system's iteration matrix `shift·M − J`, and whether fixed pivots suit it.

use la_core::program::ir::{Node, Type};

use super::system::System;
use crate::lane::Elimination;

/// A factorisation of up to this many multiply-adds is unrolled, however full its matrix.
const FEW_OPERATIONS: usize = 1500;
/// A larger one must save this factor on a dense one, and stay within what a program can hold.
const LEAST_SAVING: usize = 4;
const MOST_OPERATIONS: usize = 250_000;

/// The order in which to factor the iteration matrix, or `None` if it is better treated as dense.
pub(super) fn elimination(system: &System) -> Option<Elimination> {
    let n = system.states;
    let most_operations = (n.pow(3) / (3 * LEAST_SAVING)).clamp(FEW_OPERATIONS, MOST_OPERATIONS);
    let mut pattern = jacobian_pattern(system, most_operations + n)?;
    let Some(mass) = &system.mass else {
        return Elimination::new(&pattern, &(0..n).collect::<Vec<_>>(), most_operations);
    };
    let by_size = |row: &Vec<(usize, f64)>| {
        let mut row = row.clone();
        row.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        row.into_iter().map(|(column, _)| column).collect::<Vec<_>>()
    };
    let inertial: Vec<_> = mass.matrix.0.iter().map(by_size).collect();
    let matched = pivot_columns(&inertial, &pattern)?;
    pattern.iter_mut().zip(inertial).for_each(|(row, more)| row.extend(more));
    Elimination::new(&pattern, &matched, most_operations)
}

/// The states that each rate can have a derivative by, unless there are more than `most_entries` in all.
fn jacobian_pattern(system: &System, most_entries: usize) -> Option<Vec<Vec<usize>>> {
    const BITS: usize = u64::BITS as usize;
    let (rate, n) = (&system.rate, system.states);
    let (mut pattern, mut entries) = (vec![Vec::new(); n], 0);
    for first in (0..n).step_by(BITS) {
        // For each node, a bit for each of the states from `first` on.
        let mut sets: Vec<u64> = Vec::with_capacity(rate.nodes().len());
        for node in rate.nodes() {
            sets.push(match *node {
                Node::Argument(k) if (first + 1..=n.min(first + BITS)).contains(&k) => 1 << (k - 1 - first),
                Node::Apply(op, _) if op.result() == Type::Real => {
                    node.operands().iter().fold(0, |set, &id| set | sets[id])
                }
                _ => 0,
            });
        }
        for (row, &output) in pattern.iter_mut().zip(rate.output_nodes()) {
            row.extend((0..BITS).filter(|bit| sets[output] >> bit & 1 == 1).map(|bit| first + bit));
            entries += sets[output].count_ones() as usize;
        }
        if entries > most_entries {
            return None;
        }
    }
    Some(pattern)
}

/// A column for each row's pivot. As the step shrinks the mass matrix dominates, so as many rows as can
/// take one of its entries. The constraints share the other columns, by their entries in the Jacobian.
fn pivot_columns(inertial: &[Vec<usize>], jacobian: &[Vec<usize>]) -> Option<Vec<usize>> {
    let n = inertial.len();
    let mut owners = vec![None; n];
    let constraints: Vec<_> = (0..n).filter(|&row| !augment(row, inertial, &mut owners, &mut vec![false; n])).collect();
    let is_taken: Vec<_> = owners.iter().map(Option::is_some).collect();
    let own_column_first = |(row, columns): (usize, &Vec<usize>)| {
        let mut columns = columns.clone();
        columns.sort_by_key(|&column| column != row);
        columns
    };
    let choices: Vec<_> = jacobian.iter().enumerate().map(own_column_first).collect();
    if !constraints.into_iter().all(|row| augment(row, &choices, &mut owners, &mut is_taken.clone())) {
        return None;
    }
    let mut matched = vec![0; n];
    owners.into_iter().flatten().enumerate().for_each(|(column, row)| matched[row] = column);
    Some(matched)
}

/// Kuhn's search for a column that `row` can have, if other rows move to other choices of theirs.
fn augment(row: usize, choices: &[Vec<usize>], owners: &mut [Option<usize>], visited: &mut [bool]) -> bool {
    let free = choices[row].iter().copied().find(|&column| owners[column].is_none());
    let found = free.or_else(|| {
        choices[row].iter().copied().find(|&column| {
            !std::mem::replace(&mut visited[column], true)
                && owners[column].is_some_and(|other| augment(other, choices, owners, visited))
        })
    });
    found.inspect(|&column| owners[column] = Some(row)).is_some()
}
