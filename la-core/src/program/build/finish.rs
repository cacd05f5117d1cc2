//! Passes over a recorded program: dead code, fused multiply-add, and what outlives the prologue.

use crate::program::ir::{Code, Live, Loop, Node, NodeId, Op, Statement, Storage, walk};
use crate::{Error, Result};

pub(super) fn optimise(mut code: Code, contract: bool) -> Code {
    remove_dead_code(&mut code);
    if contract {
        fuse_products(&mut code);
        remove_dead_code(&mut code);
    }
    if let Some(main) = &code.iteration {
        let mut carried = live_into(&code, &[&main.body, &code.epilogue]);
        if !carried.variables.contains(&main.flag) {
            carried.variables.push(main.flag);
        }
        code.kept = live_into(&code, &[&code.epilogue]);
        code.carried = carried;
    }
    code
}

/// Gives each array a least length: one more than the largest constant index that is used outside any block.
///
/// Every worker uses those, so one that no launch could make valid is an error.
pub(super) fn find_least_lens(code: &mut Code) -> Result<()> {
    for statement in code.prologue.iter().chain(&code.epilogue) {
        let (array, index) = match *statement {
            Statement::Store { array, index, .. } => (array, index),
            Statement::Define(id) if let Node::Load(array, index) = code.nodes[id] => (array, index),
            _ => continue,
        };
        let Node::Int(index) = code.nodes[index] else { continue };
        let info = &mut code.arrays[array];
        if index < 0 || matches!(info.storage, Storage::Scratch(len) if index as usize >= len) {
            return Err(Error::invalid("trace", format!("`{}` has no element {index}", info.name)));
        }
        info.least_len = info.least_len.max(index as u64 + 1);
    }
    Ok(())
}

/// The nodes and variables that some store depends on.
struct Needed {
    nodes: Vec<bool>,
    variables: Vec<bool>,
    grew: bool,
}

impl Needed {
    fn node(&mut self, id: NodeId) {
        self.nodes[id] = true;
    }

    fn variable(&mut self, variable: usize) {
        self.grew |= !std::mem::replace(&mut self.variables[variable], true);
    }

    /// Marks backwards through a block, and says whether any of it is needed.
    fn mark(&mut self, code: &Code, block: &[Statement]) -> bool {
        let mut any = false;
        for statement in block.iter().rev() {
            let needed = match statement {
                Statement::Define(id) => self.nodes[*id],
                Statement::Assign(variable, _) => self.variables[*variable],
                Statement::Store { .. } => true,
                Statement::If(_, body) | Statement::While(Loop { body, .. }) => self.mark(code, body),
            };
            if needed {
                any = true;
                code.reads(statement, |id| self.node(id));
                match *statement {
                    Statement::While(Loop { flag, .. }) => self.variable(flag),
                    Statement::Define(id) => {
                        if let Node::Read(variable) = code.nodes[id] {
                            self.variable(variable);
                        }
                    }
                    _ => {}
                }
            }
        }
        any
    }

    fn sweep(&self, block: &mut Vec<Statement>) {
        block.retain_mut(|statement| match statement {
            Statement::Define(id) => self.nodes[*id],
            Statement::Assign(variable, _) => self.variables[*variable],
            Statement::Store { .. } => true,
            Statement::If(_, body) | Statement::While(Loop { body, .. }) => {
                self.sweep(body);
                !body.is_empty()
            }
        });
    }
}

fn remove_dead_code(code: &mut Code) {
    let mut needed =
        Needed { nodes: vec![false; code.nodes.len()], variables: vec![false; code.variables.len()], grew: true };
    if let Some(main) = &code.iteration {
        needed.variable(main.flag);
    }
    while std::mem::take(&mut needed.grew) {
        for block in [&code.epilogue, code.body(), &code.prologue] {
            needed.mark(code, block);
        }
    }
    for &id in code.setup.iter().rev() {
        if needed.nodes[id] {
            code.nodes[id].operands().iter().for_each(|&operand| needed.node(operand));
        }
    }
    code.setup.retain(|&id| needed.nodes[id]);
    needed.sweep(&mut code.prologue);
    needed.sweep(&mut code.epilogue);
    if let Some(main) = &mut code.iteration {
        needed.sweep(&mut main.body);
    }
}

/// Turns a sum with a product that has no other use into one operation.
fn fuse_products(code: &mut Code) {
    let mut uses = code.use_counts();
    code.setup.iter().for_each(|&id| uses[id] = 0);
    for id in 0..code.nodes.len() {
        let factors = |operand: NodeId| match code.nodes[operand] {
            Node::Apply(Op::Mul, [x, y, _]) if uses[operand] == 1 => Some((x, y)),
            _ => None,
        };
        let (left, right, a, b) = match code.nodes[id] {
            Node::Apply(Op::Add, [a, b, _]) => (Op::MulAdd, Op::MulAdd, a, b),
            Node::Apply(Op::Sub, [a, b, _]) => (Op::MulSub, Op::NegMulAdd, a, b),
            _ => continue,
        };
        if let Some((x, y)) = factors(b) {
            code.nodes[id] = Node::Apply(right, [x, y, a]);
        } else if let Some((x, y)) = factors(a) {
            code.nodes[id] = Node::Apply(left, [x, y, b]);
        }
    }
}

/// What the prologue makes and `later` reads.
fn live_into(code: &Code, later: &[&[Statement]]) -> Live {
    let mut node_read = vec![false; code.nodes.len()];
    let mut variable_read = vec![false; code.variables.len()];
    for block in later {
        walk(block, &mut |statement| {
            code.reads(statement, |id| node_read[id] = true);
            if let Statement::Define(id) = statement
                && let Node::Read(variable) = code.nodes[*id]
            {
                variable_read[variable] = true;
            }
        });
    }
    let mut live = Live::default();
    for statement in &code.prologue {
        match *statement {
            Statement::Define(id) if node_read[id] => live.nodes.push(id),
            Statement::Assign(variable, _) if std::mem::take(&mut variable_read[variable]) => {
                live.variables.push(variable);
            }
            _ => {}
        }
    }
    live
}
