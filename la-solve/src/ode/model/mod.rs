//! A system, prepared for one way of solving it.

mod graph;
mod guard;
mod rounding;
mod signals;
mod signs;

use la_core::Result;
use la_core::program::{Expr, Function, Gradient};

use self::graph::Graph;
use self::guard::guarded;
pub(super) use self::signals::Signals;
use self::signals::Source;
use self::signs::Tendency;
use super::state_tests::parts_of_test;
use super::system::{Crossing, System, Triggered};
use super::variant::Variant;
use crate::lane::Elimination;
use crate::lane::algebra::entry;

/// An event, with functions that are [guarded] against dips.
pub(super) struct GuardedEvent {
    pub root: Function,
    pub crossing: Crossing,
    pub reset: Option<Function>,
    /// Whether its function depends on the time, and on no state that moves between jumps.
    pub is_timed: bool,
    /// The states that its reset can change.
    pub targets: Vec<usize>,
    pub trigger: Option<Triggered>,
    /// Whether it only ends a step where [part of another's test](parts_of_test) changes. It is never recorded.
    pub is_part: bool,
}

impl GuardedEvent {
    /// One that fires at any crossing of `root`, and has no reset.
    fn watching(root: Function) -> Self {
        let crossing = Crossing::Any;
        Self { root, crossing, reset: None, is_timed: false, targets: Vec::new(), trigger: None, is_part: false }
    }

    /// Whether it changes nothing, and is there only to be recorded.
    pub fn is_passive(&self) -> bool {
        self.is_part || (self.reset.is_some() && self.targets.is_empty() && self.trigger.is_none())
    }
}

/// Every function here takes the time, the states, the parameters, the [modes](super::state_tests), the states'
/// absolute tolerances and the relative one.
pub(super) struct Model<'a> {
    pub system: &'a System,
    pub variant: Variant,
    /// The order of the pivots, if a stiff method has fixed ones.
    pub elimination: Option<&'a Elimination>,
    /// 1 for the state, and 1 for its derivative by each parameter chosen.
    pub blocks: usize,
    /// The rate of the states alone.
    pub state_rate: Function,
    /// The rate of every block. It takes every block in place of the states.
    pub rate: Function,
    /// The [rounding error](rounding::bound) of `state_rate`, if a tolerance follows the lane's scale.
    pub rounding: Option<Function>,
    pub events: Vec<GuardedEvent>,
    /// For each test of a moving state, an event that fires where its outcome changes.
    pub tests: Vec<GuardedEvent>,
    pub signals: Option<Signals>,
    /// The [angular speed](Graph::angular_speed) of the rate.
    pub angular_speed: Option<Function>,
    /// Whether the rate or an event function depends on the time.
    pub uses_time: bool,
    /// Whether a derivative of the rate can be infinite where the rate is finite.
    pub is_steep: bool,
    /// Whether a derivative of the rate can overflow long before the rate does.
    pub has_poles: bool,
    /// Whether the rate can be as large just above a state of zero as far above it.
    pub may_saturate: bool,
    /// For each state, whether to put it back when it dips below zero.
    pub may_dip: Vec<bool>,
    /// For each state, whether it matters however small it gets.
    pub matters_as_a_trace: Vec<bool>,
}

impl<'a> Model<'a> {
    pub fn new(system: &'a System, variant: Variant, elimination: Option<&'a Elimination>) -> Result<Self> {
        let (n, blocks) = (system.states, variant.blocks());
        let moving: Vec<_> = (0..n).map(|i| system.is_moving(i)).collect();
        let mut sources = vec![Source { graph: Graph::new(&system.rate, &moving), crossing: None }];
        let (mut events, every_state) = (Vec::new(), vec![true; n]);
        let prepared = |function: &Function| guarded(&system.tests.padded(function)?, &every_state);
        let triggered = |own: &Triggered| prepared(&own.remember).map(|remember| Triggered { remember, ..*own });
        for event in &system.events {
            let graph = Graph::new(&event.root, &moving);
            events.push(GuardedEvent {
                root: prepared(&event.root)?,
                crossing: event.crossing,
                reset: event.reset.as_ref().map(prepared).transpose()?,
                is_timed: graph.is_timed(event.root.output_nodes()[0]),
                targets: event.targets(),
                trigger: event.trigger.as_ref().map(triggered).transpose()?,
                is_part: false,
            });
            sources.push(Source { graph, crossing: Some(event.crossing) });
        }
        for event in system.events.iter().filter(|event| event.is_test()) {
            for root in parts_of_test(&event.root, &moving)? {
                events.push(GuardedEvent { is_part: true, ..GuardedEvent::watching(prepared(&root)?) });
            }
        }
        let (tendencies, is_implicit) = (signs::tendencies(&system.rate), !variant.method.is_explicit());
        // An explicit step that takes a decaying state below zero is too long, and must fail. At that length
        // the state would hover at its tolerance, and a root of it would add up over the span.
        let may_reach_zero: Vec<_> = tendencies.iter().map(|tendency| is_implicit || tendency.may_reach_zero).collect();
        let state_rate = guarded(&system.tests.held(&system.rate)?, &may_reach_zero)?;
        let test = |root: &Function| guarded(root, &every_state).map(GuardedEvent::watching);
        // Testing a state costs little beside an implicit step, but an explicit one would notice.
        let may_dip = |i: usize| moving[i] && !system.is_algebraic(i) && (is_implicit || tendencies[i].stays_positive);
        let magnified = sources[0].graph.magnified_states(n);
        // Sensitivities share their state's tolerance, and cancel to far more than a relative error.
        let matters_as_a_trace = |i: usize| {
            let Tendency { may_regrow, may_reach_zero, .. } = tendencies[i];
            (may_regrow || (magnified[i] && !may_reach_zero)) && blocks == 1 && !system.is_algebraic(i)
        };
        Ok(Self {
            system,
            rounding: variant.atol.is_scaled().then(|| rounding::bound(&state_rate, n)).transpose()?,
            rate: if blocks > 1 {
                with_sensitivities(n, &variant.sensitivities, &state_rate)?
            } else {
                state_rate.clone()
            },
            variant,
            elimination,
            blocks,
            state_rate,
            events,
            tests: system.tests.roots(&system.rate)?.iter().map(test).collect::<Result<_>>()?,
            signals: Signals::new(&sources)?,
            angular_speed: sources[0].graph.angular_speed(n)?,
            uses_time: sources.iter().any(|source| source.graph.function.uses(0)),
            is_steep: sources[0].graph.is_steep(),
            has_poles: sources[0].graph.has_poles(),
            may_saturate: sources[0].graph.may_saturate(),
            may_dip: (0..n).map(may_dip).collect(),
            matters_as_a_trace: (0..n).map(matters_as_a_trace).collect(),
        })
    }

    /// Whether a lane may have to start afresh on its way.
    pub fn has_jumps(&self) -> bool {
        self.variant.doses || !self.events.is_empty() || !self.tests.is_empty() || self.signals.is_some()
    }
}

/// The derivatives of an argument after the time by the `chosen` parameters. `y` holds the states and their
/// sensitivities, and the arguments after the states begin with the parameters.
pub(super) fn seed(chosen: &[usize], y: &[Expr], argument: usize) -> Gradient {
    let n = y.len() / (1 + chosen.len());
    match argument.checked_sub(1 + n) {
        None => (0..chosen.len()).map(|j| (j, y[(1 + j) * n + argument - 1])).collect(),
        Some(parameter) => (0..chosen.len()).filter(|&j| chosen[j] == parameter).map(|j| (j, 1.0.into())).collect(),
    }
}

/// Calls a function of the time, the states and more. Its values are followed by their derivatives
/// by each `chosen` parameter, given the sensitivities in `y` and the `delays`, which are those of the time.
/// `rest` holds the arguments after the states.
pub(super) fn with_derivatives(
    function: &Function,
    chosen: &[usize],
    t: Expr,
    delays: &[Expr],
    y: &[Expr],
    rest: &[Expr],
) -> Vec<Expr> {
    let n = function.inputs() - 1 - rest.len();
    let (values, gradients) = function.chain(&[&[t], &y[..n], rest].concat(), |k| match k {
        0 => delays.iter().copied().enumerate().collect(),
        _ => seed(chosen, y, k),
    });
    let block = |j| gradients.iter().map(move |gradient| entry(gradient, j).unwrap_or(0.0.into()));
    values.into_iter().chain((0..chosen.len()).flat_map(block)).collect()
}

fn with_sensitivities(states: usize, chosen: &[usize], rate: &Function) -> Result<Function> {
    let size = states * (1 + chosen.len());
    Function::trace(rate.inputs() - states + size, |x| {
        with_derivatives(rate, chosen, x[0], &[], &x[1..=size], &x[1 + size..])
    })
}
