//! Variables and control flow: what a solver writes its program with.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Int, Scratch, Symbol};
use crate::Status;
use crate::program::ir::{Loop, Node, Statement, VarId};
use crate::program::trace::{self, LOST, Recorder, Stamp, Value};
use crate::program::{Condition, Expr};

/// A variable, visible to the end of the block that declared it.
#[derive(Clone, Copy, Debug)]
pub struct Var<S: Symbol = Expr> {
    stamp: Stamp,
    id: VarId,
    symbol: PhantomData<*const S>,
}

impl<S: Symbol> Var<S> {
    /// The value that it has now.
    pub fn get(self) -> S {
        S::wrap(trace::try_value(|recorder| recorder.owns(self.stamp).then(|| recorder.read(self.id))))
    }

    /// Gives it a new value. Values got earlier do not change.
    pub fn set(self, value: impl Into<S>) {
        assign(self.stamp, self.id, value.into().value());
    }
}

fn assign(stamp: Stamp, variable: VarId, value: Value) {
    trace::within(stamp, |recorder| {
        let id = recorder.id(value);
        recorder.assign(variable, id);
    });
}

/// Records a program. Rust's own loops unroll; those here run on the backend.
///
/// A value is visible to the end of the block that made it, so results leave a block through a
/// [`Var`] or an array. Repeated arithmetic is shared, unused arithmetic is dropped, and
/// arithmetic on values made outside a loop is lifted out of it.
#[derive(Debug)]
pub struct Builder {
    stamp: Stamp,
    /// Set within a reduction, whose workers each visit many sites that must not notice each other.
    site: Option<Position>,
    /// The recording belongs to one thread.
    thread: PhantomData<*const ()>,
}

#[derive(Clone, Copy)]
enum LoopKind {
    Main,
    Inner,
}

fn always() -> Condition {
    true.into()
}

#[derive(Clone, Copy, Debug)]
struct Position {
    lane: Int,
    item: Int,
}

impl Builder {
    pub(super) fn new(stamp: Stamp) -> Self {
        Self { stamp, site: None, thread: PhantomData }
    }

    /// A builder for one site of a reduction, to which that site is a worker of its own.
    pub(in crate::program) fn at_site(&self, lane: Int, element: Int) -> Self {
        Self { site: Some(Position { lane, item: element }), ..*self }
    }

    fn record<R>(&self, action: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
        trace::within(self.stamp, action)
    }

    fn node(&self, make: impl FnOnce(&mut Recorder) -> usize) -> Value {
        self.record(|recorder| {
            let id = make(recorder);
            recorder.value(id)
        })
        .unwrap_or(LOST)
    }

    /// Lets a product that feeds only a sum be fused with it, and so rounded once, throughout the program.
    /// That is faster, but backends then differ in the last place.
    pub fn fuse_multiply_add(&self) {
        self.record(|recorder| recorder.contract = true);
    }

    /// The worker's lane, from 0.
    pub fn lane(&self) -> Int {
        self.site.map_or_else(|| Int(self.node(|recorder| recorder.intern(Node::Lane))), |site| site.lane)
    }

    /// The worker's position in its lane, if the launch has [several items](super::Launch::with_items) a lane.
    pub fn item(&self) -> Int {
        self.site.map_or_else(|| Int(self.node(|recorder| recorder.intern(Node::Item))), |site| site.item)
    }

    /// `len` reals of the worker's own, which are 0 when it starts. A loop does not clear them again.
    pub fn scratch(&self, len: usize) -> Scratch {
        let scratch = Scratch::new(self.stamp, len);
        self.when(self.site.is_some().into(), || self.for_range(0, len, |k| scratch.set(k, 0.0)));
        scratch
    }

    /// The same for integers.
    pub fn scratch_int(&self, len: usize) -> Scratch<i64> {
        let scratch = Scratch::<i64>::new(self.stamp, len);
        self.when(self.site.is_some().into(), || self.for_range(0, len, |k| scratch.set(k, 0)));
        scratch
    }

    /// The code of `status`, or of [`Status::IndexOutOfRange`] if this worker has used a bad index so far.
    ///
    /// A program ends by storing this in an output of `u32`, which [`Status::from_codes`] decodes.
    pub fn checked_status(&self, status: impl Into<Int>) -> Int {
        if self.site.is_some() {
            self.record(|recorder| recorder.fail("the sites of a reduction have no status"));
        }
        let faulted = Condition(self.node(|recorder| recorder.define(Node::Faulted)));
        Int::select(faulted, Status::IndexOutOfRange, status)
    }

    fn variable<S: Symbol>(&self, initial: S) -> Var<S> {
        let id = self.record(|recorder| recorder.declare(S::TYPE));
        let variable = Var { stamp: id.map_or(Stamp::NONE, |_| self.stamp), id: id.unwrap_or(0), symbol: PhantomData };
        variable.set(initial);
        variable
    }

    /// A real variable.
    pub fn var(&self, initial: impl Into<Expr>) -> Var {
        self.variable(initial.into())
    }

    /// One real variable for each value.
    pub fn vars(&self, initial: &[Expr]) -> Vec<Var> {
        initial.iter().map(|value| self.var(value)).collect()
    }

    /// An integer variable.
    pub fn var_int(&self, initial: impl Into<Int>) -> Var<Int> {
        self.variable(initial.into())
    }

    /// A variable that is true or false.
    pub fn var_bool(&self, initial: impl Into<Condition>) -> Var<Condition> {
        self.variable(initial.into())
    }

    /// Runs `body` where `condition` holds. On the CPU, a tile of lanes pays for it if any of them does.
    pub fn when(&self, condition: Condition, body: impl FnOnce()) {
        self.conditional(condition, Box::new(body));
    }

    // Bodies are boxed here and in the loops, so that the code that records them is compiled once and not for each.
    fn conditional(&self, condition: Condition, body: Box<dyn FnOnce() + '_>) {
        if let Value::Constant(known) = condition.0 {
            if known.is_true() {
                body();
            }
            return;
        }
        let Some(id) = self.record(|recorder| recorder.id(condition.0)) else { return };
        let block = self.block(false, body);
        self.record(|recorder| recorder.branch(id, block));
    }

    /// Runs one body where `condition` holds and the other elsewhere.
    pub fn branch(&self, condition: Condition, then: impl FnOnce(), otherwise: impl FnOnce()) {
        self.when(condition, then);
        self.when(!condition, otherwise);
    }

    fn block(&self, is_loop: bool, body: impl FnOnce()) -> Vec<Statement> {
        let Some(place) = self.record(|recorder| recorder.open(is_loop)) else { return Vec::new() };
        body();
        self.record(|recorder| recorder.close(place)).unwrap_or_default()
    }

    /// Returns whether the condition still held when the loop ended.
    fn bounded_loop(
        &self,
        kind: LoopKind,
        rounds: Range<Int>,
        condition: &dyn Fn() -> Condition,
        body: Box<dyn FnOnce(Int) + '_>,
    ) -> Var<Condition> {
        let (round, wanted) = (self.var_int(rounds.start), self.var_bool(condition()));
        let flag = self.var_bool(wanted.get() & rounds.start.lt(rounds.end));
        let body = self.block(true, || {
            body(round.get());
            round.set(round.get() + 1);
            wanted.set(condition());
            flag.set(wanted.get() & round.get().lt(rounds.end));
        });
        let repeat = Loop { flag: flag.id, body };
        self.record(|recorder| match kind {
            LoopKind::Main => recorder.set_main_loop(repeat),
            LoopKind::Inner => recorder.push(Statement::While(repeat)),
        });
        wanted
    }

    /// Runs `body` for each integer from `start` up to, but not including, `end`.
    pub fn for_range(&self, start: impl Into<Int>, end: impl Into<Int>, body: impl FnOnce(Int)) {
        self.bounded_loop(LoopKind::Inner, start.into()..end.into(), &always, Box::new(body));
    }

    /// Repeats `body`, which is given the round from 0, while `condition` holds and at most `limit` times.
    /// Each lane stops on its own. Returns whether the limit ended the loop.
    pub fn repeat_while(
        &self,
        limit: impl Into<Int>,
        condition: impl Fn() -> Condition,
        body: impl FnOnce(Int),
    ) -> Condition {
        self.bounded_loop(LoopKind::Inner, 0.into()..limit.into(), &condition, Box::new(body)).get()
    }

    /// Like [`repeat_while`](Self::repeat_while), for the program's one main loop, which must
    /// be outside any block. Between its rounds a backend hands a finished worker's place to a
    /// waiting one, reports progress and notices cancellation.
    pub fn iterate(
        &self,
        limit: impl Into<Int>,
        condition: impl Fn() -> Condition,
        body: impl FnOnce(Int),
    ) -> Condition {
        self.bounded_loop(LoopKind::Main, 0.into()..limit.into(), &condition, Box::new(body)).get()
    }
}
