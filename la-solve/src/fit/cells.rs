//! Small vectors inside a lane program, unrolled for few parameters and looped for many.

use std::rc::Rc;

use la_core::program::build::{Array, Builder, Int, Var};
use la_core::program::{Condition, Expr};

/// Up to this many parameters every loop is unrolled. The code grows as their cube.
pub(super) const LARGEST_UNROLLED: usize = 10;

/// Records loops and vectors over `p` parameters, so that one algorithm serves both forms.
#[derive(Clone, Copy)]
pub(super) struct Space<'b> {
    pub b: &'b Builder,
    pub p: usize,
    unrolled: bool,
}

impl<'b> Space<'b> {
    pub fn new(b: &'b Builder, p: usize) -> Self {
        b.fuse_multiply_add();
        Self { b, p, unrolled: p <= LARGEST_UNROLLED }
    }

    pub fn is_unrolled(self) -> bool {
        self.unrolled
    }

    /// For loops up to `end`: unrolled if that is a constant, however many parameters there are.
    pub fn unrolling_to(self, end: Int) -> Self {
        Self { unrolled: end.to_real().as_constant().is_some(), ..self }
    }

    /// Runs `body` from `start` up to `end`, which depend on nothing but the indices of such loops.
    pub fn each(self, start: impl Into<Int>, end: impl Into<Int>, mut body: impl FnMut(Int)) {
        if self.is_unrolled() {
            (known(start.into())..known(end.into())).for_each(|index| body(index.into()));
        } else {
            self.b.for_range(start, end, body);
        }
    }

    /// `first` plus the terms from `start` up to `end`.
    pub fn add(
        self,
        first: impl Into<Expr>,
        start: impl Into<Int>,
        end: impl Into<Int>,
        term: impl Fn(Int) -> Expr,
    ) -> Expr {
        let total = self.b.var(first);
        self.each(start, end, |index| total.set(total.get() + term(index)));
        total.get()
    }

    /// The sum of a term for each parameter.
    pub fn sum(self, term: impl Fn(Int) -> Expr) -> Expr {
        self.add(term(0.into()), 1, self.p, term)
    }

    /// Whether a test holds for some parameter.
    pub fn any(self, test: impl Fn(Int) -> Condition) -> Condition {
        let found = self.b.var_bool(false);
        self.each(0, self.p, |j| found.set(found.get() | test(j)));
        found.get()
    }

    /// `len` values, to be set before they are read.
    pub fn cells(self, len: usize) -> Cells {
        if self.is_unrolled() {
            Cells::Variables((0..len).map(|_| self.b.var(0.0)).collect())
        } else {
            Cells::Scratch(self.b.scratch(len), len)
        }
    }

    /// A value for each parameter.
    pub fn vector(self, entry: impl Fn(Int) -> Expr) -> Cells {
        let vector = self.cells(self.p);
        self.fill(&vector, entry);
        vector
    }

    pub fn fill(self, cells: &Cells, entry: impl Fn(Int) -> Expr) {
        self.each(0, cells.len(), |index| cells.set(index, entry(index)));
    }
}

pub(super) fn known(index: Int) -> usize {
    index.to_real().as_constant().expect("an unrolled loop has constant indices") as usize
}

/// Reals that are indexed by the loops of a [`Space`].
#[derive(Clone)]
pub(super) enum Cells {
    Variables(Rc<[Var]>),
    Scratch(Array, usize),
}

impl Cells {
    pub fn len(&self) -> usize {
        match self {
            Self::Variables(variables) => variables.len(),
            Self::Scratch(_, len) => *len,
        }
    }

    pub fn get(&self, index: impl Into<Int>) -> Expr {
        match self {
            Self::Variables(variables) => variables[known(index.into())].get(),
            Self::Scratch(array, _) => array.get(index),
        }
    }

    pub fn set(&self, index: impl Into<Int>, value: impl Into<Expr>) {
        match self {
            Self::Variables(variables) => variables[known(index.into())].set(value),
            Self::Scratch(array, _) => array.set(index, value),
        }
    }

    pub fn values(&self) -> Vec<Expr> {
        (0..self.len()).map(|index| self.get(index)).collect()
    }
}
