//! Where a lane keeps its absolute tolerances.

use la_core::program::Expr;
use la_core::program::build::{Builder, Int, Var};

use crate::lane::algebra::get_all;
use crate::ode::ports::PORTS;
use crate::ode::variant::Given;

pub(in crate::ode) enum Tolerances {
    /// One value for each state.
    Fixed(Vec<Expr>),
    Variables(Vec<Var>),
    /// One element for each state and sensitivity, which is how BDF's vector operations read them.
    Array,
}

impl Tolerances {
    pub fn new(b: &Builder, given: &Given, states: usize, is_fused: bool) -> Self {
        match given {
            Given::Shared => Self::Fixed(vec![PORTS.shared_atol.get(); states]),
            Given::PerState => Self::Fixed(PORTS.atol.first(states)),
            Given::Only(_) if is_fused => Self::Variables((0..states).map(|_| b.var(0.0)).collect()),
            Given::Only(_) => Self::Array,
        }
    }

    pub fn get(&self, states: usize) -> Vec<Expr> {
        match self {
            Self::Fixed(values) => values.clone(),
            Self::Variables(variables) => get_all(variables),
            Self::Array => PORTS.lane_atol.first(states),
        }
    }

    /// That of a state or a sensitivity that is chosen at run time, under BDF.
    pub fn of_row(&self, row: Int) -> Expr {
        if let Self::Array = self { PORTS.lane_atol.get(row) } else { PORTS.atol.get(row) }
    }
}
