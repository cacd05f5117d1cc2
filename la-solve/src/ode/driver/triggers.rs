//! Events that fire whenever their test becomes true, and so can set each other off within one instant.
//!
//! The root of such an event is positive exactly where its test holds. Between jumps it is watched like any other.

use la_core::program::build::{Builder, Int, Var};
use la_core::program::{Condition, Expr};

use super::equations::Equations;
use super::watch::Watch;
use crate::lane::algebra::{get_all, set_all};
use crate::ode::system::Triggered;

/// A cascade of more firings than this is taken to be endless.
const MOST_TURNS: i32 = 10_000;

/// How a trigger stands as an instant begins.
pub(super) struct Standing {
    root: Expr,
    /// Within rounding of its surface, this need not agree with the sign of `root`.
    holds: Condition,
    /// Whether the motion has just made it true.
    has_risen: Condition,
}

/// What the triggers need of the lane, at one time.
pub(super) struct Instant<'a> {
    pub t: Expr,
    /// Nothing fires in a lane that has ended.
    pub is_live: Condition,
    /// Moves a state onto the constraints.
    pub consistent: &'a dyn Fn(&[Expr]) -> Vec<Expr>,
    /// Notes that the event of this number fires in this state.
    pub record: &'a dyn Fn(Int, &[Expr]),
}

pub(super) struct Settled {
    pub y: Vec<Expr>,
    /// Whether the cascade did not end, or made an event due again before it had had its turn.
    pub is_endless: Condition,
}

struct Member<'a> {
    /// Its number among all events.
    number: usize,
    watch: &'a Watch<'a>,
    trigger: &'a Triggered,
}

/// A trigger in the course of an instant.
struct Waiting {
    root: Var,
    holds: Var<Condition>,
    /// The turn at which it became due, or infinity if it is not due.
    since: Var,
    remembered: Vec<Var>,
}

impl Waiting {
    fn new(b: &Builder, member: &Member<'_>, standing: &Standing) -> Self {
        Self {
            root: b.var(standing.root),
            holds: b.var_bool(standing.holds),
            since: b.var(f64::INFINITY),
            remembered: b.vars(&vec![0.0.into(); member.trigger.remember.outputs()]),
        }
    }

    /// Takes a new value of the root, and says whether the test has become true. A root that has hardly changed
    /// keeps its outcome, so that rounding cannot undo a crossing.
    fn test(&self, root: Expr) -> Condition {
        let (old, held) = (self.root.get(), self.holds.get());
        let is_same = (root - old).abs().le(0.5 * old.abs());
        let holds = (is_same & held) | (!is_same & root.gt(0.0));
        self.root.set(is_same.select(old, root));
        self.holds.set(holds);
        holds & !held
    }
}

pub(super) struct Triggers<'a> {
    equations: &'a Equations<'a>,
    members: Vec<Member<'a>>,
}

impl<'a> Triggers<'a> {
    /// `None` if no event is of this kind.
    pub fn among(equations: &'a Equations<'a>, watches: &'a [Watch<'a>]) -> Option<Self> {
        let member = |(number, watch): (usize, &'a Watch<'a>)| {
            watch.event.trigger.as_ref().map(|trigger| Member { number, watch, trigger })
        };
        let members: Vec<_> = watches.iter().enumerate().filter_map(member).collect();
        (!members.is_empty()).then_some(Self { equations, members })
    }

    /// How they stand at the first time.
    pub fn at_start(&self, t: Expr, y: &[Expr]) -> Vec<Standing> {
        let arguments = self.equations.arguments(t, y);
        let standing = |member: &Member<'_>| {
            let root = member.watch.event.root.call(&arguments)[0];
            let holds = root.gt(0.0);
            Standing { root, holds, has_risen: holds & Condition::from(member.trigger.options.at_start) }
        };
        self.members.iter().map(standing).collect()
    }

    /// How they stand where a step has ended. `fired` is what its search found, for each event of any kind.
    pub fn on_arrival(&self, t: Expr, y: &[Expr], fired: &[Condition]) -> Vec<Standing> {
        let arguments = self.equations.arguments(t, y);
        let standing = |&Member { number, watch, .. }: &Member<'_>| {
            let root = watch.event.root.call(&arguments)[0];
            let has_risen = fired[number] | watch.fires_at(root);
            let still_holds = watch.side.get().gt(0.0) & root.ge(watch.margin.get());
            Standing { root, holds: has_risen | still_holds, has_risen }
        };
        self.members.iter().map(standing).collect()
    }

    /// Fires the events that are due, one at a time, until none is. Leaves each watch on the side of its test.
    pub fn settle(&self, instant: &Instant<'_>, y: &[Expr], standings: &[Standing]) -> Settled {
        let (equations, b) = (self.equations, self.equations.b);
        let waiting: Vec<_> = self.members.iter().zip(standings).map(|(one, now)| Waiting::new(b, one, now)).collect();
        let (state, is_busy, is_overtaken) = (b.vars(y), b.var_bool(instant.is_live), b.var_bool(false));
        let take_turn = |turn: Int| {
            let y = (instant.consistent)(&get_all(&state));
            let arguments = equations.arguments(instant.t, &y);
            let (mut next, mut earliest) = (Int::from(-1), Expr::from(f64::INFINITY));
            for ((member, own), standing) in self.members.iter().zip(&waiting).zip(standings) {
                let has_risen = own.test(member.watch.event.root.call(&arguments)[0]);
                b.when(has_risen | (turn.eq(0) & standing.has_risen), || {
                    is_overtaken.set(is_overtaken.get() | own.since.get().is_finite());
                    own.since.set(turn.to_real());
                    set_all(&own.remembered, &member.trigger.remember.call(&arguments));
                });
                if !member.trigger.options.persistent {
                    own.since.set(own.holds.get().select(own.since.get(), f64::INFINITY));
                }
                next = Int::select(own.since.get().lt(earliest), member.number, next);
                earliest = earliest.min(own.since.get());
            }
            is_busy.set(next.ge(0));
            b.when(next.ge(0), || {
                (instant.record)(next, &y);
                set_all(&state, &y);
            });
            for (&Member { number, watch, .. }, own) in self.members.iter().zip(&waiting) {
                let Some(reset) = &watch.event.reset else { continue };
                b.when(next.eq(number), || {
                    let new = reset.call(&equations.arguments_with(instant.t, &y, &get_all(&own.remembered)));
                    watch.event.targets.iter().for_each(|&i| state[i].set(new[i]));
                    own.since.set(f64::INFINITY);
                });
            }
        };
        b.repeat_while(MOST_TURNS, || is_busy.get(), take_turn);
        for (member, own) in self.members.iter().zip(&waiting) {
            member.watch.side.set(own.holds.get().select(1.0, -1.0));
        }
        Settled { y: get_all(&state), is_endless: is_busy.get() | is_overtaken.get() }
    }
}
