//! From a program's statements to straight instructions on numbered registers.

use std::ops::Range;

use la_core::program::ir::{self, ArrayId, ArrayInfo, Code, Live, Node, NodeId, Op, Statement, Storage, Type};

use super::bytecode::{Cell, Column, Index, Instruction, Interface, Parts, Register};
use super::divergence::Divergence;
use super::execute::implements;
use super::fuse::Fusions;

/// Instructions whose registers are numbered: nodes first, then variables, then the rest.
pub(super) struct Lowered {
    pub instructions: Vec<Instruction>,
    pub parts: Parts,
    pub interface: Interface,
    pub cells: Vec<Cell>,
    pub types: Vec<Type>,
    pub setup: Vec<NodeId>,
}

struct Lowering<'a> {
    code: &'a Code,
    out: Lowered,
    registers: &'a [Register],
    fusions: Fusions<'a>,
    /// The mask of the block that declares each variable. Assignments there need no blend.
    homes: Vec<Option<Option<Register>>>,
}

fn cell_of(array: &ArrayInfo) -> Option<Cell> {
    let is_scratch = match array.storage {
        Storage::Input | Storage::Output => false,
        Storage::Scratch(_) => true,
        _ => return None,
    };
    Some(match array.cell {
        ir::Cell::Real => Cell::Real,
        ir::Cell::I32 if !is_scratch => Cell::I32,
        ir::Cell::U32 if !is_scratch => Cell::U32,
        ir::Cell::I64 => Cell::I64,
        ir::Cell::Mask if is_scratch => Cell::MaskWord,
        ir::Cell::Mask => Cell::MaskByte,
        _ => return None,
    })
}

/// Gives `None` for a program with a type, array, statement or operation that the evaluator does not know.
pub(super) fn lower(code: &Code) -> Option<Lowered> {
    let types = [code.types.as_slice(), &code.variables].concat();
    if !types.iter().all(|kind| matches!(kind, Type::Real | Type::Int | Type::Bool)) {
        return None;
    }
    let Divergence { nodes, variables } = Divergence::of(code);
    let register =
        |(at, &is_divergent): (usize, &bool)| Register { is_uniform: !is_divergent, ..Register::divergent(at) };
    let mut registers: Vec<_> = nodes.iter().chain(&variables).enumerate().map(register).collect();
    code.setup.iter().for_each(|&id| registers[id].step = 0);
    let uses = code.use_counts();
    let mut this = Lowering {
        code,
        out: Lowered {
            instructions: Vec::new(),
            parts: Parts::default(),
            interface: Interface::default(),
            cells: code.arrays.iter().map(cell_of).collect::<Option<_>>()?,
            types,
            setup: Vec::new(),
        },
        registers: &registers,
        fusions: Fusions::find(code, &uses, &registers),
        homes: vec![None; code.variables.len()],
    };
    this.out.interface = Interface {
        occupied: this.fresh(Type::Bool),
        faulted: this.fresh(Type::Bool),
        spare: this.fresh(Type::Real),
        running: code.iteration.as_ref().map(|main| this.variable(main.flag)),
        arrays: code.arrays.iter().map(|_| this.fresh(Type::Int)).collect(),
        ..Interface::default()
    };
    this.out.parts = Parts([this.part(&code.prologue)?, this.part(code.body())?, this.part(&code.epilogue)?]);
    if let Some(main) = &code.iteration {
        this.out.interface.carried = this.columns(&code.carried, &[&main.body, &code.epilogue]);
        this.out.interface.kept = this.columns(&code.kept, &[&code.epilogue]);
    }
    // Keep only the setup nodes that are read. Most constants are fixed indices, which the instructions hold themselves.
    let mut needed = vec![false; this.out.types.len()];
    code.setup.iter().flat_map(|&id| code.nodes[id].operands()).for_each(|&id| needed[id] = true);
    for instruction in &mut this.out.instructions {
        instruction.for_each_source(|register| needed[register.at as usize] = true);
    }
    this.out.setup = code.setup.iter().copied().filter(|&id| needed[id]).collect();
    this.out.interface.shared = this.out.setup.iter().map(|&id| registers[id]).collect();
    Some(this.out)
}

impl Lowering<'_> {
    fn node(&self, id: NodeId) -> Register {
        self.registers[id]
    }

    fn variable(&self, variable: usize) -> Register {
        self.registers[self.code.nodes.len() + variable]
    }

    fn fresh(&mut self, kind: Type) -> Register {
        self.out.types.push(kind);
        Register::divergent(self.out.types.len() - 1)
    }

    /// The registers that `later` needs from before it. Scratch is left to the scheduler.
    fn columns(&self, live: &Live, later: &[&[Statement]]) -> Vec<Column> {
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
            .map(|register| Column { register, kind: self.out.types[register.at as usize] })
            .collect()
    }

    fn index(&self, id: NodeId) -> Index {
        match self.code.nodes[id] {
            Node::Int(index) => Index::Fixed(index as u64),
            _ => Index::In(self.node(id)),
        }
    }

    /// Lowers an outermost block, and says where its instructions lie.
    fn part(&mut self, block: &[Statement]) -> Option<Range<usize>> {
        let start = self.out.instructions.len();
        self.block(block, None)?;
        Some(start..self.out.instructions.len())
    }

    fn block(&mut self, block: &[Statement], mask: Option<Register>) -> Option<()> {
        for statement in block {
            match *statement {
                Statement::Define(id) if self.fusions.absorbed[id] => {}
                Statement::Define(id) => self.define(id, mask)?,
                Statement::Assign(variable, id) => self.assign(variable, id, mask),
                Statement::Store { array, index, value } => {
                    let (index, value) = (self.index(index), self.node(value));
                    self.out.instructions.push(Instruction::Store { array, value, index, mask });
                }
                Statement::If(id, ref body) => self.guarded(self.node(id), body, mask, false)?,
                Statement::While(ir::Loop { flag, ref body, .. }) => {
                    self.guarded(self.variable(flag), body, mask, true)?;
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn define(&mut self, id: NodeId, mask: Option<Register>) -> Option<()> {
        let (to, kind) = (self.node(id), self.code.types[id]);
        let instruction = match (self.code.nodes[id], self.fusions.instructions[id].take()) {
            (_, Some(fused)) => fused,
            (Node::Apply(op, ids), _) if implements(op) => {
                Instruction::Apply { op, to, from: ids.map(|id| self.node(id)) }
            }
            (Node::Load(array, index), _) => Instruction::Load { array, to, index: self.index(index), mask },
            (Node::Read(variable), _) => Instruction::Copy { kind, to, from: self.variable(variable) },
            (Node::Faulted, _) => {
                // Loads and stores write this register unseen, so the copy must not be elided.
                Instruction::Apply { op: Op::Or, to, from: [self.out.interface.faulted; 3] }
            }
            // The scheduler fills these two in when it admits a worker.
            (Node::Lane, _) => {
                self.out.interface.lane = Some(to);
                return Some(());
            }
            (Node::Item, _) => {
                self.out.interface.item = Some(to);
                return Some(());
            }
            _ => return None,
        };
        self.out.instructions.push(instruction);
        Some(())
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

    fn guarded(&mut self, condition: Register, body: &[Statement], mask: Option<Register>, repeat: bool) -> Option<()> {
        let start = self.out.instructions.len();
        let narrowed = (!condition.is_uniform).then(|| self.fresh(Type::Bool));
        let outer = mask.unwrap_or(self.out.interface.occupied);
        let entrance = |end| match narrowed {
            Some(to) => Instruction::Enter { to, mask: outer, condition, end },
            None => Instruction::Branch { condition, end },
        };
        self.out.instructions.push(entrance(0));
        self.block(body, narrowed.or(mask))?;
        self.out.instructions.extend(repeat.then_some(Instruction::Repeat { start }));
        self.out.instructions[start] = entrance(self.out.instructions.len());
        Some(())
    }
}
