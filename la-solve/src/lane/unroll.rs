//! Loops and small arrays inside a lane program: unrolled into variables if short, and else run on scratch.

use std::rc::Rc;

use la_core::program::build::{Builder, Int, Scratch, Var};
use la_core::program::{Condition, Expr};

/// Records the loops and arrays of a problem of one size, so that one algorithm serves both forms.
#[derive(Clone, Copy)]
pub(crate) struct Unroller<'b> {
    pub b: &'b Builder,
    /// The length of the problem's vectors.
    pub size: usize,
    unrolled: bool,
}

impl<'b> Unroller<'b> {
    pub fn new(b: &'b Builder, size: usize, largest_unrolled: usize) -> Self {
        Self { b, size, unrolled: size <= largest_unrolled }
    }

    pub fn is_unrolled(self) -> bool {
        self.unrolled
    }

    /// For loops up to `end`: unrolled if that is a constant, whatever the problem's size.
    pub fn unrolling_to(self, end: Int) -> Self {
        Self { unrolled: end.as_constant().is_some(), ..self }
    }

    /// Runs `body` from `start` up to `end`, which depend on nothing but the indices of such loops.
    pub fn each(self, start: impl Into<Int>, end: impl Into<Int>, mut body: impl FnMut(Int)) {
        self.each_between(start.into(), end.into(), &mut body);
    }

    fn each_between(self, start: Int, end: Int, body: &mut dyn FnMut(Int)) {
        if self.is_unrolled() {
            (known(start)..known(end)).for_each(|index| body(index.into()));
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

    /// The sum of a term for each index of a vector.
    pub fn sum(self, term: impl Fn(Int) -> Expr) -> Expr {
        self.add(term(0.into()), 1, self.size, term)
    }

    /// Whether a test holds for some index of a vector.
    pub fn any(self, test: impl Fn(Int) -> Condition) -> Condition {
        let found = self.b.var_bool(false);
        self.each(0, self.size, |j| found.set(found.get() | test(j)));
        found.get()
    }

    /// `len` values, to be set before they are read.
    pub fn array(self, len: usize) -> LocalArray {
        if self.is_unrolled() {
            LocalArray::Variables((0..len).map(|_| self.b.var(0.0)).collect())
        } else {
            LocalArray::in_scratch(self.b, len)
        }
    }

    /// An array of the problem's size.
    pub fn vector(self, entry: impl Fn(Int) -> Expr) -> LocalArray {
        let vector = self.array(self.size);
        self.fill(&vector, entry);
        vector
    }

    pub fn zeros(self) -> LocalArray {
        self.vector(|_| 0.0.into())
    }

    pub fn fill(self, array: &LocalArray, entry: impl Fn(Int) -> Expr) {
        self.each(0, array.len(), |index| array.set(index, entry(index)));
    }
}

/// The index of an unrolled loop.
pub(crate) fn known(index: Int) -> usize {
    index.as_constant().expect("an unrolled loop has constant indices") as usize
}

/// A worker's own reals, which the loops of an [`Unroller`] index. Clones are the same array.
#[derive(Clone)]
pub(crate) enum LocalArray {
    Variables(Rc<[Var]>),
    Scratch { array: Scratch, len: usize },
}

impl LocalArray {
    /// An array that takes no registers.
    pub fn in_scratch(b: &Builder, len: usize) -> Self {
        Self::Scratch { array: b.scratch(len), len }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Variables(variables) => variables.len(),
            Self::Scratch { len, .. } => *len,
        }
    }

    /// Runs `body` for each index.
    pub fn each(&self, b: &Builder, body: impl FnMut(Int)) {
        Unroller { b, size: self.len(), unrolled: matches!(self, Self::Variables(_)) }.each(0, self.len(), body);
    }

    pub fn get(&self, index: impl Into<Int>) -> Expr {
        match self {
            Self::Variables(variables) => variables[known(index.into())].get(),
            Self::Scratch { array, .. } => array.get(index),
        }
    }

    pub fn set(&self, index: impl Into<Int>, value: impl Into<Expr>) {
        match self {
            Self::Variables(variables) => variables[known(index.into())].set(value),
            Self::Scratch { array, .. } => array.set(index, value),
        }
    }

    pub fn values(&self) -> Vec<Expr> {
        (0..self.len()).map(|index| self.get(index)).collect()
    }

    /// Reads an array that will not change again. A later loop that read its variables would keep every
    /// assignment to them in the program, so their last values stand in for them.
    pub fn into_reader(self) -> Box<dyn Fn(Int) -> Expr> {
        match self {
            Self::Variables(_) => {
                let values = self.values();
                Box::new(move |index| values[known(index)])
            }
            Self::Scratch { array, .. } => Box::new(move |index| array.get(index)),
        }
    }
}
