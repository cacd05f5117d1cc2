//! A system of equations as plain data.

use la_core::program::Function;
use la_core::program::ir::Node;

use super::mass::Mass;
use super::state_tests::StateTests;
use crate::lane::depends;

/// The most states that a system may have, counting their sensitivities.
pub(super) const MAX_STATES: usize = 4096;

/// Which changes of sign make an event fire, along the direction of integration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Crossing {
    /// Either way.
    #[default]
    Any,
    /// From negative to positive.
    Rising,
    /// From positive to negative.
    Falling,
    /// From negative to positive, whether by the motion or by a dose. It then fires just after the dose.
    RisingOrDosed,
}

/// How an event of [`Ode::reset_when`](super::Ode::reset_when) behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Trigger {
    pub(super) at_start: bool,
    pub(super) persistent: bool,
}

impl Default for Trigger {
    fn default() -> Self {
        Self::new()
    }
}

impl Trigger {
    /// One that is persistent, and does not fire at the start.
    pub fn new() -> Self {
        Self { at_start: false, persistent: true }
    }

    /// Whether it fires at the first time, if its test holds there.
    pub fn at_start(self, at_start: bool) -> Self {
        Self { at_start, ..self }
    }

    /// Whether it still takes its turn after an earlier event of the same instant has made its test fail.
    pub fn persistent(self, persistent: bool) -> Self {
        Self { persistent, ..self }
    }
}

/// What an event that cascades has beyond any other.
#[derive(Clone, Debug)]
pub(super) struct Triggered {
    pub options: Trigger,
    /// Gives the values that the reset takes after the parameters.
    pub remember: Function,
}

#[derive(Clone, Debug)]
pub(super) struct Event {
    pub root: Function,
    pub crossing: Crossing,
    /// The new state. Without one, the lane stops.
    pub reset: Option<Function>,
    pub trigger: Option<Triggered>,
}

impl Event {
    /// Whether its function stands for a test, and is positive where that holds.
    pub fn is_test(&self) -> bool {
        self.trigger.is_some() || self.crossing == Crossing::RisingOrDosed
    }

    /// The states that its reset can change.
    pub fn targets(&self) -> Vec<usize> {
        let Some(reset) = &self.reset else { return Vec::new() };
        let is_changed = |&i: &usize| reset.nodes()[reset.output_nodes()[i]] != Node::Argument(1 + i);
        (0..reset.outputs()).filter(is_changed).collect()
    }
}

#[derive(Clone, Debug)]
pub(super) struct System {
    pub states: usize,
    pub parameters: usize,
    /// Like every function here, it takes the time, then the states, then the parameters.
    pub rate: Function,
    pub events: Vec<Event>,
    pub mass: Option<Mass>,
    pub tests: StateTests,
}

impl System {
    pub fn new(states: usize, parameters: usize, rate: Function, events: Vec<Event>, mass: Option<Mass>) -> Self {
        let system = Self { states, parameters, rate, events, mass, tests: StateTests::default() };
        let is_moving = |argument: usize| (1..=states).contains(&argument) && system.is_moving(argument - 1);
        Self { tests: StateTests::of(&system.rate, &depends(&system.rate, is_moving)), ..system }
    }

    /// Whether the constraints, and not a rate, decide this state.
    pub fn is_algebraic(&self, state: usize) -> bool {
        self.mass.as_ref().is_some_and(|mass| !mass.freedoms.0[state].is_empty())
    }

    /// Whether this state can change between jumps. One whose rate is 0 is a parameter that events can set.
    pub fn is_moving(&self, state: usize) -> bool {
        let has_no_rate = self.rate.nodes()[self.rate.output_nodes()[state]] == Node::Real(0);
        let stands_alone = |mass: &Mass| matches!(mass.matrix.0[state][..], [(column, _)] if column == state);
        !(has_no_rate && self.mass.as_ref().is_none_or(stands_alone))
    }

    /// The size of this state's diagonal entry in the mass matrix.
    pub fn inertia(&self, state: usize) -> f64 {
        let diagonal = |mass: &Mass| mass.matrix.0[state].iter().find(|entry| entry.0 == state).map(|entry| entry.1);
        self.mass.as_ref().map_or(1.0, |mass| diagonal(mass).map_or(0.0, f64::abs))
    }
}
