//! Rewrites that leave every IEEE result as it is: `x + 0`, `x·0` and `x − x` all stay.

use super::ir::{Node, NodeId, Number, Op};
use super::trace::{Recorder, Value};

/// A simpler node with the value of `op` on these operands.
pub(super) fn rewrite(recorder: &mut Recorder, op: Op, [a, b, c]: [NodeId; 3]) -> Option<NodeId> {
    ordered(recorder, op, [a, b, c]).or_else(|| op.commutes().then(|| ordered(recorder, op, [b, a, c])).flatten())
}

fn ordered(recorder: &mut Recorder, op: Op, [a, b, c]: [NodeId; 3]) -> Option<NodeId> {
    use Node::{Apply, Bool, Int, Real};
    let is = |bits: u64, value: f64| bits == value.to_bits();
    Some(match (op, recorder.code.nodes[a], recorder.code.nodes[b]) {
        (Op::Add, _, Real(bits)) if is(bits, -0.0) => a,
        (Op::Sub, _, Real(bits)) if is(bits, 0.0) => a,
        (Op::Mul | Op::Div, _, Real(bits)) if is(bits, 1.0) => a,
        (Op::Mul | Op::Div, _, Real(bits)) if is(bits, -1.0) => recorder.apply(Op::Neg, [a; 3]),
        (Op::Div, _, Real(bits)) if has_exact_reciprocal(f64::from_bits(bits)) => {
            let reciprocal = Number::Real(f64::from_bits(bits).recip());
            let reciprocal = recorder.id(Value::Constant(reciprocal));
            recorder.apply(Op::Mul, [a, reciprocal, a])
        }
        (Op::Add, _, Apply(Op::Neg, [x, ..])) => recorder.apply(Op::Sub, [a, x, a]),
        (Op::Sub, _, Apply(Op::Neg, [x, ..])) => recorder.apply(Op::Add, [a, x, a]),
        (Op::Mul | Op::Div, Apply(Op::Neg, [x, ..]), Apply(Op::Neg, [y, ..])) => recorder.apply(op, [x, y, x]),
        (Op::Mul, Apply(Op::Neg, [x, ..]), Real(bits)) => {
            let negated = recorder.intern(Real((-f64::from_bits(bits)).to_bits()));
            recorder.apply(Op::Mul, [x, negated, x])
        }
        (Op::Neg, Apply(Op::Neg, [x, ..]), _) | (Op::Not, Apply(Op::Not, [x, ..]), _) => x,
        (Op::Abs, Apply(Op::Neg | Op::Abs, [x, ..]), _) => recorder.apply(Op::Abs, [x; 3]),
        (Op::Min | Op::Max | Op::And | Op::Or, ..) if a == b => a,
        (Op::Select | Op::IntSelect, Bool(true), _) => b,
        (Op::Select | Op::IntSelect, Bool(false), _) => c,
        (Op::Select | Op::IntSelect, ..) if b == c => b,
        (Op::Select | Op::IntSelect, Apply(Op::Not, [x, ..]), _) => recorder.apply(op, [x, c, b]),
        (Op::IntAdd | Op::IntSub, _, Int(0)) | (Op::IntMul | Op::IntDiv, _, Int(1)) => a,
        (Op::And, _, Bool(true)) | (Op::Or, _, Bool(false)) => a,
        (Op::IntMul, _, Int(0)) | (Op::And, _, Bool(false)) | (Op::Or, _, Bool(true)) => b,
        _ => return None,
    })
}

/// Whether this is a power of two that is normal in `f32`, along with its reciprocal.
fn has_exact_reciprocal(value: f64) -> bool {
    value.to_bits() << 12 == 0 && (1e-37..1e37).contains(&value.abs())
}
