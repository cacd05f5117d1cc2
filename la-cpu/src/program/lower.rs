//! From a program's statements to straight instructions on numbered registers.

use std::ops::Range;

use la_core::program::ir::{self, ArrayId, Code, Live, Node, NodeId, Op, Statement, Storage, Type};

use super::bytecode::{Combination, Instruction, Interface, MAX_TERMS, Register};

/// Instructions whose registers are numbered: nodes first, then variables, then the rest.
pub(super) struct Lowered {
    pub instructions: Vec<Instruction>,
    pub parts: [Range<usize>; 3],
    pub interface: Interface,
    pub types: Vec<Type>,
}

struct Lowering<'a> {
    code: &'a Code,
    out: Lowered,
    shared: Vec<bool>,
    /// The sums that end at each node, and the nodes that they take in.
    sums: Vec<Option<Combination>>,
    absorbed: Vec<bool>,
    /// The mask of the block that declares each variable. Assignments there need no blend.
    homes: Vec<Option<Option<Register>>>,
}

pub(super) fn lower(code: &Code) -> Lowered {
    let mut this = Lowering {
        code,
        out: Lowered {
            instructions: Vec::new(),
            parts: Default::default(),
            interface: Interface::default(),
            types: [code.types.as_slice(), &code.variables].concat(),
        },
        shared: vec![false; code.nodes.len()],
        sums: vec![None; code.nodes.len()],
        absorbed: vec![false; code.nodes.len()],
        homes: vec![None; code.variables.len()],
    };
    code.setup.iter().for_each(|&id| this.shared[id] = true);
    this.out.interface = Interface {
        occupied: this.fresh(Type::Bool),
        faulted: this.fresh(Type::Bool),
        running: code.iteration.as_ref().map(|main| this.variable(main.flag)),
        arrays: code.arrays.iter().map(|_| this.fresh(Type::Int)).collect(),
        shared: code.setup.iter().map(|&id| (id, this.node(id))).collect(),
        ..Interface::default()
    };
    let uses = code.use_counts();
    for (part, block) in [&code.prologue, code.body(), &code.epilogue].into_iter().enumerate() {
        this.find_sums(block, &uses);
        let start = this.out.instructions.len();
        this.block(block, None);
        this.out.parts[part] = start..this.out.instructions.len();
    }
    if let Some(main) = &code.iteration {
        this.out.interface.carried = this.columns(&code.carried, &[&main.body, &code.epilogue]);
        this.out.interface.kept = this.columns(&code.kept, &[&code.epilogue]);
    }
    this.out
}

impl Lowering<'_> {
    fn node(&self, id: NodeId) -> Register {
        Register { at: id as u32, step: u32::from(!self.shared[id]) }
    }

    fn variable(&self, variable: usize) -> Register {
        Register { at: (self.code.nodes.len() + variable) as u32, step: 1 }
    }

    fn fresh(&mut self, kind: Type) -> Register {
        self.out.types.push(kind);
        Register { at: self.out.types.len() as u32 - 1, step: 1 }
    }

    /// The registers that `later` needs from before it. Scratch is left to the scheduler.
    fn columns(&self, live: &Live, later: &[&[Statement]]) -> Vec<(Register, Type)> {
        let (mut nodes, mut arrays) = (live.nodes.clone(), Vec::<ArrayId>::new());
        for block in later {
            ir::walk(block, &mut |statement| match *statement {
                Statement::Store { array, .. } => arrays.push(array),
                Statement::Define(id) => match self.code.nodes[id] {
                    Node::Load(array, _) => arrays.push(array),
                    Node::Lane | Node::Item => nodes.push(id),
                    _ => {}
                },
                _ => {}
            });
        }
        arrays.sort_unstable();
        arrays.dedup();
        arrays.retain(|&array| !matches!(self.code.arrays[array].storage, Storage::Scratch(_)));
        let interface = &self.out.interface;
        (nodes.iter().map(|&id| self.node(id)))
            .chain(live.variables.iter().map(|&variable| self.variable(variable)))
            .chain(arrays.iter().map(|&array| interface.arrays[array]))
            .chain([interface.faulted])
            .map(|register| (register, self.out.types[register.at as usize]))
            .collect()
    }

    /// Gathers each chain of multiply-adds within one block into a single instruction.
    fn find_sums(&mut self, block: &[Statement], uses: &[usize]) {
        let mut here = std::collections::HashSet::new();
        for statement in block {
            match statement {
                Statement::Define(id) => {
                    self.sums[*id] = self.sum_ending_at(*id, |id| uses[id] == 1 && here.contains(&id));
                    here.insert(*id);
                }
                Statement::If(_, body) | Statement::While(ir::Loop { body, .. }) => {
                    self.find_sums(body, uses);
                }
                _ => {}
            }
        }
    }

    fn sum_ending_at(&mut self, id: NodeId, private: impl Fn(NodeId) -> bool) -> Option<Combination> {
        let Node::Apply(op @ (Op::Mul | Op::MulAdd), [x, y, z]) = self.code.nodes[id] else {
            return None;
        };
        let term = [[x, y], [y, x]].into_iter().find(|&[weight, _]| self.shared[weight]);
        let term = term.map(|term| term.map(|id| self.node(id)));
        if op == Op::Mul {
            return Some(Combination { start: None, terms: vec![term?], finish: None });
        }
        let absorb = |this: &mut Self, id: NodeId, room: usize| {
            let open =
                |sum: &mut Combination| private(id) && sum.finish.is_none() && sum.terms.len() + room <= MAX_TERMS;
            this.sums[id].take_if(open).inspect(|_| this.absorbed[id] = true)
        };
        if let Some(term) = term
            && let Some(mut sum) = absorb(self, z, 1)
        {
            sum.terms.push(term);
            return Some(sum);
        }
        for [scale, inner] in [[x, y], [y, x]] {
            if let Some(sum) = absorb(self, inner, 0) {
                return Some(Combination { finish: Some([self.node(scale), self.node(z)]), ..sum });
            }
        }
        Some(Combination { start: Some(self.node(z)), terms: vec![term?], finish: None })
    }

    fn block(&mut self, block: &[Statement], mask: Option<Register>) {
        for statement in block {
            match *statement {
                Statement::Define(id) if self.absorbed[id] => {}
                Statement::Define(id) => self.define(id, mask),
                Statement::Assign(variable, id) => self.assign(variable, id, mask),
                Statement::Store { array, index, value } => {
                    let (index, value) = (self.node(index), self.node(value));
                    self.out.instructions.push(Instruction::Store { array, value, index, mask });
                }
                Statement::If(id, ref body) => self.guarded(self.node(id), body, mask, false),
                Statement::While(ir::Loop { flag, ref body }) => {
                    self.guarded(self.variable(flag), body, mask, true);
                }
            }
        }
    }

    fn define(&mut self, id: NodeId, mask: Option<Register>) {
        let (to, kind) = (self.node(id), self.code.types[id]);
        let instruction = match (self.code.nodes[id], self.sums[id].take()) {
            (_, Some(sum)) if sum.terms.len() > 1 || sum.finish.is_some() => {
                Instruction::Combine { to, sum: Box::new(sum) }
            }
            (Node::Apply(op, ids), _) => Instruction::Apply { op, to, from: ids.map(|id| self.node(id)) },
            (Node::Load(array, index), _) => Instruction::Load { array, to, index: self.node(index), mask },
            (Node::Read(variable), _) => Instruction::Copy { kind, to, from: self.variable(variable) },
            (Node::Faulted, _) => {
                // Loads and stores write this register unseen, so the copy must not be elided.
                Instruction::Apply { op: Op::Or, to, from: [self.out.interface.faulted; 3] }
            }
            (Node::Lane, _) => return self.out.interface.lane = Some(to),
            (Node::Item, _) => return self.out.interface.item = Some(to),
            (other, _) => unreachable!("{other:?} belongs to the setup"),
        };
        self.out.instructions.push(instruction);
    }

    fn assign(&mut self, variable: usize, id: NodeId, mask: Option<Register>) {
        let (to, from, kind) = (self.variable(variable), self.node(id), self.code.types[id]);
        let home = *self.homes[variable].get_or_insert(mask);
        self.out.instructions.push(match mask {
            Some(active) if mask != home => {
                let op = if kind == Type::Int { Op::IntSelect } else { Op::Select };
                Instruction::Apply { op, to, from: [active, from, to] }
            }
            _ => Instruction::Copy { kind, to, from },
        });
    }

    fn guarded(&mut self, condition: Register, body: &[Statement], mask: Option<Register>, repeat: bool) {
        let (to, start) = (self.fresh(Type::Bool), self.out.instructions.len());
        let mask = mask.unwrap_or(self.out.interface.occupied);
        self.out.instructions.push(Instruction::Enter { to, mask, condition, end: 0 });
        self.block(body, Some(to));
        self.out.instructions.extend(repeat.then_some(Instruction::Repeat { start }));
        let end = self.out.instructions.len();
        self.out.instructions[start] = Instruction::Enter { to, mask, condition, end };
    }
}
