//! Sparse forward differentiation of one operation.

use super::expr::{Condition, Expr};
use super::ir::Op;

/// The derivatives of a value that are not identically zero, by ascending column.
pub type Gradient = Vec<(usize, Expr)>;

/// The gradient of `value = op(a, b, c)`, from those of its operands.
pub(super) fn propagate(op: Op, value: Expr, [a, b, _]: [Expr; 3], [da, db, dc]: [&Gradient; 3]) -> Gradient {
    if [da, db, dc].iter().all(|gradient| gradient.is_empty()) {
        return Gradient::new();
    }
    let product = || sum(&scaled(da, b), &scaled(db, a));
    match op {
        Op::Neg => negated(da),
        Op::Abs => scaled(da, a.gt(0.0).select(1.0, a.lt(0.0).select(-1.0, a))),
        Op::Sqrt => scaled(da, 0.5 / value),
        Op::Exp => scaled(da, value),
        Op::ExpM1 => scaled(da, a.exp()),
        Op::Log => scaled(da, a.recip()),
        Op::Log1p => scaled(da, (a + 1.0).recip()),
        Op::Sin => scaled(da, a.cos()),
        Op::Cos => scaled(da, -a.sin()),
        Op::Tan => scaled(da, 1.0 + value * value),
        Op::Atan => scaled(da, (1.0 + a * a).recip()),
        Op::Tanh => scaled(da, 1.0 - value * value),
        Op::Add => sum(da, db),
        Op::Sub => sum(da, &negated(db)),
        Op::Mul => product(),
        Op::MulAdd => sum(&product(), dc),
        Op::Div => scaled(&sum(da, &negated(&scaled(db, value))), b.recip()),
        Op::Pow => {
            let by_base = b.eq(0.0).select(0.0, b * a.powf(b - 1.0));
            let by_exponent = (a.eq(0.0) & b.gt(0.0)).select(0.0, value * a.ln());
            sum(&scaled(da, by_base), &scaled(db, by_exponent))
        }
        Op::Min => chosen(a.lt(b) | a.is_nan(), da, db),
        Op::Max => chosen(a.gt(b) | a.is_nan(), da, db),
        Op::Select => chosen(Condition(a.0), db, dc),
        // Piecewise constant, not real, or not meant to be differentiated.
        _ => Gradient::new(),
    }
}

fn scaled(gradient: &Gradient, factor: Expr) -> Gradient {
    gradient.iter().map(|&(column, entry)| (column, entry * factor)).collect()
}

fn negated(gradient: &Gradient) -> Gradient {
    scaled(gradient, Expr::from(-1.0))
}

fn sum(left: &Gradient, right: &Gradient) -> Gradient {
    merged(left, right, |x, y| x.into_iter().chain(y).sum())
}

fn chosen(condition: Condition, then: &Gradient, otherwise: &Gradient) -> Gradient {
    let zero = Expr::from(0.0);
    merged(then, otherwise, |x, y| condition.select(x.unwrap_or(zero), y.unwrap_or(zero)))
}

/// Joins the entries of each column that either side has.
fn merged(left: &Gradient, right: &Gradient, join: impl Fn(Option<Expr>, Option<Expr>) -> Expr) -> Gradient {
    let (mut left, mut right) = (left.iter().peekable(), right.iter().peekable());
    let mut result = Gradient::new();
    while let Some(column) = left.peek().into_iter().chain(right.peek()).map(|e| e.0).min() {
        let x = left.next_if(|entry| entry.0 == column).map(|entry| entry.1);
        let y = right.next_if(|entry| entry.0 == column).map(|entry| entry.1);
        result.push((column, join(x, y)));
    }
    result
}
