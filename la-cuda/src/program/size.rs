//! How large a program is, and how long NVRTC will take over it.

use la_core::program::ir::{Code, Node, Op, Statement, walk};

/// This many plain statements take a second. The time grows as the power 1.5 of their number.
const STATEMENTS_IN_A_SECOND: f64 = 3800.0;
/// Each of these splits the code into blocks, and costs as much as this many plain statements.
const ACCESS: usize = 7;
const BRANCH: usize = 11;

fn sum(code: &Code, weight: impl Fn(&Statement) -> usize) -> usize {
    let mut total = 0;
    for block in [&code.prologue, code.body(), &code.epilogue] {
        walk(block, &mut |statement| total += weight(statement));
    }
    total
}

pub(super) fn statements(code: &Code) -> usize {
    sum(code, |_| 1)
}

pub(super) fn compile_seconds(code: &Code) -> f64 {
    let weight = |statement: &Statement| match *statement {
        Statement::Define(id) => match code.nodes[id] {
            Node::Load(..) => ACCESS,
            Node::Apply(Op::Div | Op::Sqrt, _) => BRANCH,
            _ => 1,
        },
        Statement::Store { .. } => ACCESS,
        Statement::If(..) | Statement::While(_) => BRANCH,
        _ => 1,
    };
    (sum(code, weight) as f64 / STATEMENTS_IN_A_SECOND).powf(1.5)
}
