//! Symbolic values, and the recording that they belong to: one per closure being traced, kept per thread.

mod recorder;

use std::cell::RefCell;

pub(super) use recorder::{MAX_NODES, Recorder};

use super::ir::{NodeId, Number, Op};
use crate::Result;

/// Tells one recording from all others, so that what it made is of no use in them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp(u64);

impl Stamp {
    /// That of no recording.
    pub const NONE: Self = Self(0);
}

/// A constant, or a node of a recording.
#[derive(Clone, Copy, Debug)]
pub(super) enum Value {
    Constant(Number<f64>),
    Node { stamp: Stamp, id: NodeId },
}

/// Stands in for a value that could not be recorded.
pub(super) const LOST: Value = Value::Node { stamp: Stamp::NONE, id: 0 };

/// One array or uniform of an interface.
#[derive(Clone, Copy, Debug)]
pub(super) struct Port {
    /// The interface's serial number.
    pub interface: u64,
    pub index: usize,
    pub name: &'static str,
}

thread_local! {
    static ACTIVE: RefCell<Vec<Recorder>> = const { RefCell::new(Vec::new()) };
}

/// Runs `body` under a new recorder.
pub(super) fn record<R>(interface: Option<u64>, body: impl FnOnce(Stamp) -> R) -> Result<(Recorder, R)> {
    /// Drops the recorder when `body` unwinds.
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            ACTIVE.with_borrow_mut(|active| active.truncate(self.0));
        }
    }
    let recorder = Recorder::new(interface);
    let stamp = recorder.stamp();
    let _restore = ACTIVE.with_borrow_mut(|active| {
        active.push(recorder);
        Restore(active.len() - 1)
    });
    let result = body(stamp);
    let recorder = ACTIVE.with_borrow_mut(Vec::pop).expect("pushed above");
    Ok((recorder.finish()?, result))
}

/// Runs `action` on this thread's innermost recorder, if there is one.
pub(super) fn with<R>(action: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
    ACTIVE.with_borrow_mut(|active| active.last_mut().map(action))
}

/// Runs `action` on this thread's innermost recorder if that has this stamp, and else fails it.
pub(super) fn within<R>(stamp: Stamp, action: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
    with(|recorder| recorder.owns(stamp).then(|| action(recorder))).flatten()
}

/// Whether the current recording is bound to fail, so that more work on it is wasted.
pub(super) fn has_failed() -> bool {
    with(|recorder| recorder.has_failed()).unwrap_or(false)
}

/// Records the node that `make` returns.
pub(super) fn value(make: impl FnOnce(&mut Recorder) -> NodeId) -> Value {
    try_value(|recorder| Some(make(recorder)))
}

/// The same, where `make` may have failed the recording and made nothing.
pub(super) fn try_value(make: impl FnOnce(&mut Recorder) -> Option<NodeId>) -> Value {
    with(|recorder| make(recorder).map(|id| recorder.value(id))).flatten().unwrap_or(LOST)
}

/// Records an operation. Arithmetic among constants is done at once, in `f64`.
pub(super) fn apply(op: Op, operands: &[Value]) -> Value {
    let padded = [0, 1, 2].map(|k| *operands.get(k).unwrap_or(&operands[0]));
    if let [Value::Constant(a), Value::Constant(b), Value::Constant(c)] = padded {
        return Value::Constant(op.apply([a, b, c]));
    }
    value(|recorder| {
        let ids = padded.map(|operand| recorder.id(operand));
        recorder.apply(op, ids)
    })
}
