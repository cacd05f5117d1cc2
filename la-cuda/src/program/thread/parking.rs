//! Variables that are kept in memory.
//!
//! A loop over the stages of a step fills a few of many variables in each round. They cannot all have registers, and
//! the compiler, left to itself, copies them from one spill slot to another in every round.

use std::collections::{BTreeSet, HashSet};

use la_core::ScalarKind;
use la_core::program::ir::{Code, Node, NodeId, Statement, Type, VarId, walk};

/// Half of a thread's registers.
const MOST_BYTES_IN_REGISTERS: usize = 512;

pub(super) struct Parking {
    pub variables: BTreeSet<VarId>,
    pub bytes_each: usize,
}

impl Parking {
    /// Parks the reals that outlive a loop, that one of its branches assigns and that only branches read, if there are many.
    pub fn new(code: &Code, scalar: ScalarKind) -> Self {
        let bytes_each = if scalar == ScalarKind::F64 { size_of::<f64>() } else { size_of::<f32>() };
        let (mut variables, mut declared) = (BTreeSet::new(), HashSet::new());
        let mut visit = |statement: &Statement| match statement {
            Statement::Assign(variable, _) => _ = declared.insert(*variable),
            Statement::While(repeated) => {
                let (mut candidates, mut seen) = (BTreeSet::new(), HashSet::new());
                for statement in &repeated.body {
                    for variable in assigned(std::slice::from_ref(statement)).into_iter().chain(read(code, statement)) {
                        if seen.insert(variable) && matches!(statement, Statement::If(..)) {
                            candidates.insert(variable);
                        } else {
                            candidates.remove(&variable);
                        }
                    }
                }
                candidates.retain(|variable| declared.contains(variable) && code.variables[*variable] == Type::Real);
                if candidates.len() * bytes_each > MOST_BYTES_IN_REGISTERS {
                    variables.extend(candidates);
                }
            }
            _ => {}
        };
        [&code.prologue, code.body(), &code.epilogue].into_iter().for_each(|block| walk(block, &mut visit));
        Self { variables, bytes_each }
    }

    /// Whether a loop with this body changes a parked variable.
    pub fn is_changed_in(&self, body: &[Statement]) -> bool {
        !self.variables.is_empty() && !self.variables.is_disjoint(&assigned(body))
    }

    /// A block's reads of parked variables that do not change in the rest of it. These need no copy, so a value is
    /// loaded only where it is used.
    pub fn aliases(&self, code: &Code, block: &[Statement]) -> HashSet<NodeId> {
        let (mut aliases, mut changed_later) = (HashSet::new(), BTreeSet::new());
        for statement in block.iter().rev().take_while(|_| !self.variables.is_empty()) {
            if let Statement::Define(id) = *statement
                && let Some(variable) = read(code, statement)
                && self.variables.contains(&variable)
                && !changed_later.contains(&variable)
            {
                aliases.insert(id);
            }
            changed_later.extend(assigned(std::slice::from_ref(statement)));
        }
        aliases
    }
}

fn assigned(block: &[Statement]) -> BTreeSet<VarId> {
    let mut variables = BTreeSet::new();
    walk(block, &mut |statement| {
        if let Statement::Assign(variable, _) = *statement {
            variables.insert(variable);
        }
    });
    variables
}

/// The variable that a statement itself reads.
fn read(code: &Code, statement: &Statement) -> Option<VarId> {
    let Statement::Define(id) = *statement else { return None };
    if let Node::Read(variable) = code.nodes[id] { Some(variable) } else { None }
}
