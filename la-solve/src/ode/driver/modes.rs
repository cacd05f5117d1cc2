//! Where a lane keeps the [outcomes](crate::ode::state_tests) of its tests of moving states.

use la_core::program::Expr;
use la_core::program::build::{Builder, Var};

use crate::lane::algebra::{get_all, set_all};
use crate::ode::ports::PORTS;

pub(super) enum Modes {
    Variables(Vec<Var>),
    /// So many, in the array that BDF's programs share.
    Array(usize),
}

impl Modes {
    pub fn new(b: &Builder, count: usize, is_fused: bool) -> Self {
        if is_fused { Self::Variables(b.vars(&vec![0.0.into(); count])) } else { Self::Array(count) }
    }

    pub fn get(&self) -> Vec<Expr> {
        match self {
            Self::Variables(variables) => get_all(variables),
            Self::Array(count) => PORTS.modes.first(*count),
        }
    }

    pub fn set(&self, modes: &[Expr]) {
        match self {
            Self::Variables(variables) => set_all(variables, modes),
            Self::Array(_) => PORTS.modes.set_from(0, modes),
        }
    }
}
