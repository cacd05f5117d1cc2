//! The variables that a lane keeps from one launch to the next.

use la_core::program::build::{Array, Var};
use la_core::program::{Condition, Expr};

use crate::fit::cells::{Cells, Space};

enum Entry {
    Reals(Cells),
    Flag(Var<Condition>),
}

/// Declares variables, and stores and loads all that it has declared as one array of reals.
pub(super) struct SavedState<'b> {
    space: Space<'b>,
    /// Each variable, with its position in the array.
    entries: Vec<(usize, Entry)>,
    len: usize,
}

impl<'b> SavedState<'b> {
    pub fn new(space: Space<'b>) -> Self {
        Self { space, entries: Vec::new(), len: 0 }
    }

    /// The number of reals that [`store`](Self::store) writes.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn keep(&mut self, cells: &Cells) {
        self.entries.push((self.len, Entry::Reals(cells.clone())));
        self.len += cells.len();
    }

    pub fn real(&mut self, initial: impl Into<Expr>) -> Var {
        let variable = self.space.b.var(initial);
        self.keep(&Cells::Variables([variable].into()));
        variable
    }

    /// A zero for each parameter.
    pub fn vector(&mut self) -> Cells {
        let cells = self.space.vector(|_| 0.0.into());
        self.keep(&cells);
        cells
    }

    pub fn flag(&mut self, initial: bool) -> Var<Condition> {
        let flag = self.space.b.var_bool(initial);
        self.entries.push((self.len, Entry::Flag(flag)));
        self.len += 1;
        flag
    }

    pub fn store(&self, array: Array) {
        for (at, entry) in &self.entries {
            match entry {
                Entry::Reals(Cells::Variables(all)) => {
                    (*at..).zip(all.iter()).for_each(|(at, v)| array.set(at, v.get()))
                }
                Entry::Reals(cells) => self.space.each(0, cells.len(), |j| array.set(j + *at, cells.get(j))),
                Entry::Flag(flag) => array.set(*at, flag.get().select(1.0, 0.0)),
            }
        }
    }

    pub fn load(&self, array: Array) {
        for (at, entry) in &self.entries {
            match entry {
                Entry::Reals(Cells::Variables(all)) => (*at..).zip(all.iter()).for_each(|(at, v)| v.set(array.get(at))),
                Entry::Reals(cells) => self.space.fill(cells, |j| array.get(j + *at)),
                Entry::Flag(flag) => flag.set(array.get(*at).ne(0.0)),
            }
        }
    }
}
