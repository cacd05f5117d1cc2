//! Finds the integers and truth values that all active slots of a tile agree on, as they do on the
//! counter of a loop with fixed bounds. Those are *uniform*, and the rest *divergent*.
//!
//! A uniform condition needs no mask, and machine code keeps a uniform value as one number.

use la_core::program::ir::{Code, Loop, Node, Statement, Type};

/// Which nodes and variables are divergent. Every real outside the setup counts as such.
pub(super) struct Divergence {
    pub nodes: Vec<bool>,
    pub variables: Vec<bool>,
}

struct Search<'a> {
    code: &'a Code,
    found: Divergence,
    /// For each variable, the innermost divergent block around its declaration. Block 0 is the program.
    homes: Vec<Option<usize>>,
    blocks: usize,
    has_grown: bool,
}

impl Divergence {
    pub fn of(code: &Code) -> Self {
        let is_real = |types: &[Type]| types.iter().map(|&kind| kind == Type::Real).collect();
        let mut found = Self { nodes: is_real(&code.types), variables: is_real(&code.variables) };
        code.setup.iter().for_each(|&id| found.nodes[id] = false);
        // Workers change tiles between rounds, and take these with them slot by slot.
        code.carried.nodes.iter().for_each(|&id| found.nodes[id] = true);
        code.carried.variables.iter().for_each(|&variable| found.variables[variable] = true);

        let mut search = Search { code, found, homes: Vec::new(), blocks: 0, has_grown: true };
        while std::mem::take(&mut search.has_grown) {
            search.homes = vec![None; code.variables.len()];
            [&code.prologue, code.body(), &code.epilogue].into_iter().for_each(|part| search.visit(part, 0));
        }
        search.found
    }
}

impl Search<'_> {
    fn visit(&mut self, block: &[Statement], within: usize) {
        for statement in block {
            match *statement {
                Statement::Define(id) => {
                    self.found.nodes[id] |= match self.code.nodes[id] {
                        Node::Read(variable) => self.found.variables[variable],
                        node @ Node::Apply(..) => node.operands().iter().any(|&operand| self.found.nodes[operand]),
                        _ => true,
                    };
                }
                Statement::Assign(variable, id) => {
                    let misses_some_slots = *self.homes[variable].get_or_insert(within) != within;
                    if (misses_some_slots || self.found.nodes[id]) && !self.found.variables[variable] {
                        (self.found.variables[variable], self.has_grown) = (true, true);
                    }
                }
                Statement::If(id, ref body) => self.enter(body, within, self.found.nodes[id]),
                Statement::While(Loop { flag, ref body, .. }) => self.enter(body, within, self.found.variables[flag]),
                _ => {}
            }
        }
    }

    fn enter(&mut self, body: &[Statement], within: usize, is_divergent: bool) {
        self.blocks += 1;
        self.visit(body, if is_divergent { self.blocks } else { within });
    }
}
