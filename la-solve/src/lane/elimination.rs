//! An order of pivots for a sparse matrix, chosen once from its pattern, and the pattern of its factors.

use std::collections::BTreeSet;

/// One pivot, in the order of elimination. Other pivots are named by their positions in that order.
#[derive(Debug)]
pub(crate) struct Pivot {
    pub row: usize,
    pub column: usize,
    /// The earlier pivots in whose columns its row of `L` has entries, in rising order.
    pub lower: Vec<usize>,
    /// The later ones in whose columns its row of `U` has.
    pub upper: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Elimination {
    pub pivots: Vec<Pivot>,
    /// The multiply-adds of one factorisation.
    pub operations: usize,
}

impl Elimination {
    /// Orders the pivots by Markowitz's rule. `pattern` has the columns of each row's entries, and `matched`
    /// the column of each row's pivot. Gives `None` once factoring would take more than `most_operations`.
    pub fn new(pattern: &[Vec<usize>], matched: &[usize], most_operations: usize) -> Option<Self> {
        // From here on a column goes by the number of its pivot's row, so the pivots are the diagonal.
        let n = pattern.len();
        let mut owners = vec![0; n];
        matched.iter().enumerate().for_each(|(row, &column)| owners[column] = row);
        let (mut rows, mut columns) = (vec![BTreeSet::new(); n], vec![BTreeSet::new(); n]);
        for (i, entries) in pattern.iter().enumerate() {
            for j in entries.iter().map(|&column| owners[column]).filter(|&j| j != i) {
                rows[i].insert(j);
                columns[j].insert(i);
            }
        }

        let (mut left, mut operations): (Vec<usize>, usize) = ((0..n).collect(), 0);
        // Among equals, the pivot that waits on the shortest chain of others goes first. A band is then
        // eliminated from both ends, which gives a processor two chains to overlap.
        let mut depths = vec![0; n];
        let (mut lowers, mut pivots, mut positions) = (vec![Vec::new(); n], Vec::new(), vec![0; n]);
        while let Some(next) = (0..left.len()).min_by_key(|&at| {
            let k = left[at];
            (rows[k].len() * columns[k].len(), depths[k])
        }) {
            let k = left.remove(next);
            let (right, below) = (std::mem::take(&mut rows[k]), std::mem::take(&mut columns[k]));
            operations += below.len() * (right.len() + 1);
            if operations > most_operations {
                return None;
            }
            for &i in &below {
                lowers[i].push(pivots.len());
                rows[i].remove(&k);
                rows[i].extend(right.iter().filter(|&&j| j != i));
            }
            for &j in &right {
                columns[j].remove(&k);
                columns[j].extend(below.iter().filter(|&&i| i != j));
            }
            below.iter().chain(&right).for_each(|&other| depths[other] = depths[other].max(depths[k] + 1));
            positions[k] = pivots.len();
            let (lower, upper) = (std::mem::take(&mut lowers[k]), right.into_iter().collect());
            pivots.push(Pivot { row: k, column: matched[k], lower, upper });
        }
        for Pivot { upper, .. } in &mut pivots {
            upper.iter_mut().for_each(|later| *later = positions[*later]);
            upper.sort_unstable();
        }
        Some(Self { pivots, operations })
    }

    /// The entries of both factors.
    pub fn entries(&self) -> usize {
        self.pivots.iter().map(|pivot| pivot.lower.len() + 1 + pivot.upper.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_the_diagonal(n: usize, has_entry: impl Fn(usize, usize) -> bool, most: usize) -> Option<Elimination> {
        let pattern: Vec<Vec<_>> = (0..n).map(|i| (0..n).filter(|&j| has_entry(i, j)).collect()).collect();
        Elimination::new(&pattern, &(0..n).collect::<Vec<_>>(), most)
    }

    #[test]
    fn a_band_and_an_arrow_get_no_fill() {
        let band = on_the_diagonal(50, |i, j| i.abs_diff(j) <= 1, 1000).unwrap();
        let arrow = on_the_diagonal(50, |i, j| i == j || i == 0 || j == 0, 1000).unwrap();
        assert_eq!([band.entries(), arrow.entries(), band.operations], [148, 148, 98]);
    }

    #[test]
    fn a_dense_matrix_is_given_up() {
        assert_eq!(on_the_diagonal(6, |_, _| true, 70).map(|dense| dense.entries()), Some(36));
        assert!(on_the_diagonal(6, |_, _| true, 69).is_none());
    }
}
