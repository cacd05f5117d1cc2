//! A program as basic blocks of instructions.

use std::collections::BTreeMap;

use la_core::ScalarKind;
use la_core::program::ir::{ArrayId, Code, Loop, Node, NodeId, Op, Statement, Storage, Type};

use crate::program::index::Index;

/// A node or a variable, or one of the few values below, which come first.
pub(super) type Value = usize;

/// The worker's fault flag.
pub(super) const FAULT: Value = 0;
/// Takes the result of an instruction that has none.
pub(super) const DISCARD: Value = 1;
pub(super) const FALSE: Value = 2;
pub(super) const TRUE: Value = 3;
const ONE: Value = 4;
const NEGATIVE_ZERO: Value = 5;
const FIRST_NODE: Value = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// `±a·b ± c`. Sums, products and copies of reals take this form too, so that their threads do not diverge.
    MulAdd,
    Copy,
    /// The node, with operands that are numbered from 0.
    Compute {
        node: Node,
        operands: [Option<Type>; 3],
        result: Type,
    },
    /// Takes an index and a value.
    Store {
        array: ArrayId,
        value: Type,
    },
}

impl Kind {
    pub fn operand_types(&self) -> [Option<Type>; 3] {
        match *self {
            Self::MulAdd => [Some(Type::Real); 3],
            Self::Copy => [None; 3],
            Self::Compute { operands, .. } => operands,
            Self::Store { value, .. } => [Some(Type::Int), Some(value), None],
        }
    }
}

/// An element of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Element {
    pub array: ArrayId,
    pub index: Index,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub kind: Kind,
    pub target: Value,
    pub operands: [Value; 3],
    pub negates_product: bool,
    pub negates_addend: bool,
    /// What it loads or stores, if that is in an output.
    pub element: Option<Element>,
}

impl Instruction {
    fn new(kind: Kind, target: Value, operands: [Value; 3]) -> Self {
        Self { kind, target, operands, negates_product: false, negates_addend: false, element: None }
    }

    /// The value that it only copies.
    pub fn copied(&self) -> Option<Value> {
        let [source, rest @ ..] = self.operands;
        let is_plain = self.kind == Kind::MulAdd && !self.negates_product && !self.negates_addend;
        (self.kind == Kind::Copy || (is_plain && rest == [ONE, NEGATIVE_ZERO])).then_some(source)
    }

    fn copy(kind: Type, target: Value, source: Value) -> Self {
        match kind {
            Type::Real => Self::new(Kind::MulAdd, target, [source, ONE, NEGATIVE_ZERO]),
            _ => Self::new(Kind::Copy, target, [source, FALSE, FALSE]),
        }
    }
}

/// Goes on to the next block if `condition` holds, and else to block `otherwise`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exit {
    pub condition: Value,
    pub otherwise: usize,
}

#[derive(Debug)]
pub(super) struct Block {
    /// The instructions of a level may run in any order, or at once.
    pub levels: Vec<Vec<Instruction>>,
    pub exit: Exit,
}

#[derive(Debug)]
pub(super) struct Flat {
    pub blocks: Vec<Block>,
    pub values: usize,
    /// The values from this one on are variables.
    pub first_variable: Value,
    /// The word that each of these values holds when a worker starts.
    pub constants: BTreeMap<Value, u64>,
    /// The variable that each of these values is a copy of.
    pub reads: BTreeMap<Value, Value>,
}

impl Flat {
    /// Gives each instruction a level of its own. `None` if a statement is not known here.
    pub fn new(code: &Code, scalar: ScalarKind) -> Option<Self> {
        let fixed = [
            (FAULT, 0),
            (DISCARD, 0),
            (FALSE, 0),
            (TRUE, 1),
            (ONE, word(1.0, scalar)),
            (NEGATIVE_ZERO, word(-0.0, scalar)),
        ];
        let first_variable = of_node(code.nodes.len());
        let values = first_variable + code.variables.len();
        let flat = Self { blocks: Vec::new(), values, first_variable, constants: fixed.into(), reads: BTreeMap::new() };
        let mut flattener = Flattener { code, scalar, flat, open: Vec::new() };
        code.setup.iter().for_each(|&id| flattener.define(id));
        flattener.block(&code.prologue)?;
        if let Some(main) = &code.iteration {
            flattener.repeat(main)?;
        }
        flattener.block(&code.epilogue)?;
        flattener.close(TRUE);
        Some(flattener.flat)
    }
}

fn word(real: f64, scalar: ScalarKind) -> u64 {
    if scalar == ScalarKind::F64 { real.to_bits() } else { (real as f32).to_bits().into() }
}

fn of_node(id: NodeId) -> Value {
    FIRST_NODE + id
}

struct Flattener<'a> {
    code: &'a Code,
    scalar: ScalarKind,
    flat: Flat,
    /// The block that is being written.
    open: Vec<Vec<Instruction>>,
}

impl Flattener<'_> {
    fn of_variable(&self, variable: usize) -> Value {
        self.flat.first_variable + variable
    }

    fn push(&mut self, instruction: Instruction) {
        self.open.push(vec![instruction]);
    }

    /// Ends the open block and gives its number. For now it goes on to the next either way.
    fn close(&mut self, condition: Value) -> usize {
        let number = self.flat.blocks.len();
        let exit = Exit { condition, otherwise: number + 1 };
        self.flat.blocks.push(Block { levels: std::mem::take(&mut self.open), exit });
        number
    }

    fn block(&mut self, statements: &[Statement]) -> Option<()> {
        for statement in statements {
            match *statement {
                Statement::Define(id) => self.define(id),
                Statement::Assign(variable, id) => {
                    self.push(Instruction::copy(self.code.types[id], self.of_variable(variable), of_node(id)));
                }
                Statement::Store { array, index, value } => {
                    let kind = Kind::Store { array, value: self.code.types[value] };
                    let store = Instruction::new(kind, DISCARD, [of_node(index), of_node(value), FALSE]);
                    self.push(Instruction { element: self.element(array, index), ..store });
                }
                Statement::If(condition, ref body) => {
                    let test = self.close(of_node(condition));
                    self.block(body)?;
                    self.flat.blocks[test].exit.otherwise = self.close(TRUE) + 1;
                }
                Statement::While(ref repeated) => self.repeat(repeated)?,
                _ => return None,
            }
        }
        Some(())
    }

    fn repeat(&mut self, repeated: &Loop) -> Option<()> {
        self.close(TRUE);
        let test = self.close(self.of_variable(repeated.flag));
        self.block(&repeated.body)?;
        let last = self.close(FALSE);
        self.flat.blocks[last].exit.otherwise = test;
        self.flat.blocks[test].exit.otherwise = last + 1;
        Some(())
    }

    fn element(&self, array: ArrayId, index: NodeId) -> Option<Element> {
        let is_written = self.code.arrays[array].storage != Storage::Input;
        is_written.then(|| Element { array, index: Index::of(self.code, index) })
    }

    fn define(&mut self, id: NodeId) {
        let (node, result, target) = (self.code.nodes[id], self.code.types[id], of_node(id));
        let constant = match node {
            Node::Real(bits) => word(f64::from_bits(bits), self.scalar),
            Node::Int(value) => value as u64,
            Node::Bool(value) => value.into(),
            Node::Read(variable) => {
                self.flat.reads.insert(target, self.of_variable(variable));
                return self.push(Instruction::copy(result, target, self.of_variable(variable)));
            }
            Node::Faulted => return self.push(Instruction::copy(result, target, FAULT)),
            _ => return self.push(mul_add(node, target).unwrap_or_else(|| self.compute(id))),
        };
        self.flat.constants.insert(target, constant);
    }

    fn compute(&self, id: NodeId) -> Instruction {
        let own = self.code.nodes[id];
        let operands = [0, 1, 2].map(|k| own.operands().get(k).copied());
        let (node, element) = match own {
            Node::Apply(op, _) => (Node::Apply(op, [0, 1, 2]), None),
            Node::Load(array, index) => (Node::Load(array, 0), self.element(array, index)),
            _ => (own, None),
        };
        let types = operands.map(|operand| operand.map(|id| self.code.types[id]));
        let kind = Kind::Compute { node, operands: types, result: self.code.types[id] };
        Instruction { element, ..Instruction::new(kind, of_node(id), operands.map(|id| id.map_or(FALSE, of_node))) }
    }
}

/// The node as a fused multiply-add, if one rounds as it does. Adding −0 keeps the sign of a zero.
fn mul_add(node: Node, target: Value) -> Option<Instruction> {
    let Node::Apply(op, operands) = node else { return None };
    let [a, b, c] = operands.map(of_node);
    let operands = match op {
        Op::Add | Op::Sub => [a, ONE, b],
        Op::Neg => [a, ONE, NEGATIVE_ZERO],
        Op::Mul => [a, b, NEGATIVE_ZERO],
        Op::MulAdd | Op::MulSub | Op::NegMulAdd => [a, b, c],
        _ => return None,
    };
    let (negates_product, negates_addend) = (matches!(op, Op::Neg | Op::NegMulAdd), matches!(op, Op::Sub | Op::MulSub));
    Some(Instruction { negates_product, negates_addend, ..Instruction::new(Kind::MulAdd, target, operands) })
}
