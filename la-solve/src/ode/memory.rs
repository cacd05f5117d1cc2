//! Variables that a lane keeps from step to step.

use std::cell::RefCell;

use la_core::program::build::{Array, Builder, Int, Var};

/// Declares a lane's variables. A fused method holds them in one program from start to end. BDF
/// has several programs, which declare the same variables in the same order and pass them on in
/// two arrays.
pub(super) struct Memory<'a> {
    b: &'a Builder,
    saved: Option<(Array, Array<Int>)>,
    reals: RefCell<Vec<Var>>,
    ints: RefCell<Vec<Var<Int>>>,
}

impl<'a> Memory<'a> {
    /// Variables that start at zero.
    pub fn local(b: &'a Builder) -> Self {
        Self { b, saved: None, reals: RefCell::default(), ints: RefCell::default() }
    }

    /// Variables that start as the last program left them.
    pub fn saved(b: &'a Builder) -> Self {
        Self { saved: Some((b.output("saved reals"), b.output_i64("saved ints"))), ..Self::local(b) }
    }

    pub fn real(&self) -> Var {
        let mut reals = self.reals.borrow_mut();
        let initial = self.saved.map_or(0.0.into(), |(saved, _)| saved.get(reals.len()));
        reals.push(self.b.var(initial));
        reals[reals.len() - 1]
    }

    pub fn int(&self) -> Var<Int> {
        let mut ints = self.ints.borrow_mut();
        let initial = self.saved.map_or(0.into(), |(_, saved)| saved.get(ints.len()));
        ints.push(self.b.var_int(initial));
        ints[ints.len() - 1]
    }

    /// How many reals and integers have been declared.
    pub fn counts(&self) -> (usize, usize) {
        (self.reals.borrow().len(), self.ints.borrow().len())
    }

    /// Stores the variables for the next program.
    pub fn save(&self) {
        if let Some((reals, ints)) = self.saved {
            self.reals.borrow().iter().enumerate().for_each(|(k, var)| reals.set(k, var.get()));
            self.ints.borrow().iter().enumerate().for_each(|(k, var)| ints.set(k, var.get()));
        }
    }
}
