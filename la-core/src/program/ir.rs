//! The intermediate representation of a lane program: what a backend compiles.
//!
//! A launch runs one *worker* for each item of each lane. A worker runs [`Code::prologue`], then
//! [`Code::iteration`] while its flag holds, then [`Code::epilogue`]. Workers never communicate,
//! so a backend may run them in any order and set one aside between two iterations.
//!
//! # What a backend may rely on
//!
//! Only the builder makes a program, and nobody can alter one. So these hold for the [`Code`] of
//! every [`Program`](super::build::Program), and `unsafe` code may assume them:
//!
//! - Every id is a position in its table.
//! - Every operand, index, condition and stored or assigned value has the type that its user documents.
//! - A node is defined at most once, by [`Code::setup`] or a [`Statement::Define`], and is read only
//!   where it is visible.
//! - A variable is assigned before it is read. Its first assignment is in a block that encloses all its uses.
//! - Nothing is stored to an input.
//!
//! An index is *not* known to be in range, unless it is a constant below [`ArrayInfo::least_len`]. Any other load
//! or store must check its own.
//!
//! # Later releases
//!
//! The enums here will gain variants. A backend that meets one that it does not know, or does not
//! want, hands the whole launch back with [`Checked::portable`](crate::backend::Checked::portable).
//!
//! ```
//! use manylane::program::ir::{Code, Node, Op, Statement, walk};
//!
//! /// Whether a worker ever divides.
//! fn divides(code: &Code) -> bool {
//!     let mut found = false;
//!     for block in [&code.prologue, code.body(), &code.epilogue] {
//!         walk(block, &mut |statement| {
//!             if let Statement::Define(id) = *statement {
//!                 found |= matches!(code.nodes[id], Node::Apply(Op::Div, _));
//!             }
//!         });
//!     }
//!     found
//! }
//! # assert!(!divides(&Code::default()));
//! ```

pub use super::op::{Number, Op, Type};

/// A position in [`Code::nodes`]. Operands come before their users.
pub type NodeId = usize;
/// A position in [`Code::variables`].
pub type VarId = usize;
/// A position in [`Code::arrays`].
pub type ArrayId = usize;

/// One value. It is computed where it is defined, and does not change afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Node {
    /// A real constant: the bits of an `f64`, to be rounded to the nearest value of the scalar type.
    Real(u64),
    /// An integer constant.
    Int(i64),
    /// A constant truth value.
    Bool(bool),
    /// The real argument of a [`Function`](super::Function) at this position. Never in a program.
    Argument(usize),
    /// A value set at launch: a position in [`Code::uniforms`].
    Uniform(usize),
    /// The number of elements in a worker's slice of an array, as an integer.
    Length(ArrayId),
    /// The worker's lane, as an integer from 0.
    Lane,
    /// The worker's position within its lane, as an integer from 0.
    Item,
    /// Whether a load or store that this worker has run so far was out of range: its *fault flag*.
    Faulted,
    /// The value that a variable has at this point.
    Read(VarId),
    /// The element of the worker's slice of an array at the index that an integer node gives.
    ///
    /// An index that is negative or past the slice sets the fault flag, and gives NaN, 0 or false.
    Load(ArrayId, NodeId),
    /// An operation and its operands, in order. Entries past its [arity](Op::arity) repeat the first.
    Apply(Op, [NodeId; 3]),
}

impl Node {
    /// The nodes that it reads.
    pub fn operands(&self) -> &[NodeId] {
        match self {
            Self::Load(_, index) => std::slice::from_ref(index),
            Self::Apply(op, operands) => &operands[..op.arity()],
            _ => &[],
        }
    }
}

/// One step of a worker. The statements of a block run in order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Statement {
    /// Computes a node, which is visible to the end of the enclosing block.
    Define(NodeId),
    /// Sets a variable to a node of its type.
    Assign(VarId, NodeId),
    /// Writes an element. An index that is negative or past the slice writes nothing, and sets the fault flag.
    Store {
        /// The array written: an output or scratch.
        array: ArrayId,
        /// An integer: the position in the worker's slice.
        index: NodeId,
        /// What is written. It has the [type](Cell::value_type) of the array's cells.
        value: NodeId,
    },
    /// Runs a block if a truth value is true.
    If(NodeId, Vec<Statement>),
    /// Repeats a block.
    While(Loop),
}

/// A block that repeats while a variable is true.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loop {
    /// A truth value, which is tested before each round.
    pub flag: VarId,
    /// One round.
    pub body: Vec<Statement>,
}

/// Where an array's elements live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// In a buffer that is bound at launch, and only read.
    Input,
    /// In a buffer that is bound at launch, read and written.
    Output,
    /// This many elements that the backend provides, private to the worker and 0 or false at its start.
    /// Their cells are [`Cell::Real`], [`Cell::I64`] or [`Cell::Mask`].
    Scratch(usize),
}

/// What an array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cell {
    /// The scalar type of the launch.
    Real,
    /// `i32`. A load extends the sign, and a store keeps the low 32 bits.
    I32,
    /// `u32`. A load extends with zeros, and a store keeps the low 32 bits.
    U32,
    /// `i64`.
    I64,
    /// A truth value in a `u8`. A load is true unless the byte is 0, and a store writes 0 or 1.
    Mask,
}

impl Cell {
    /// The type that a load gives and a store takes.
    pub fn value_type(self) -> Type {
        match self {
            Self::Real => Type::Real,
            Self::I32 | Self::U32 | Self::I64 => Type::Int,
            Self::Mask => Type::Bool,
        }
    }
}

/// An array that a program declares.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ArrayInfo {
    /// What errors call it. This is any text that the program's author chose, so keep it out of generated source.
    pub name: &'static str,
    /// What it holds.
    pub cell: Cell,
    /// Where it lives.
    pub storage: Storage,
    /// Every worker's slice has at least this many elements. They are what the constant indices outside any block need.
    pub least_len: u64,
}

/// A value that a program declares, and each launch sets for all its workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UniformInfo {
    /// What errors call it. This is any text that the program's author chose, so keep it out of generated source.
    pub name: &'static str,
    /// Its type.
    pub kind: Type,
}

/// The values from the prologue that a later part of a program reads.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Live {
    /// Nodes that the prologue's outermost block defines.
    pub nodes: Vec<NodeId>,
    /// Variables that the prologue's outermost block assigns.
    pub variables: Vec<VarId>,
}

/// A whole program, for either scalar type.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Code {
    /// Every node. Those that neither the setup nor a statement defines are unused, and must be ignored.
    pub nodes: Vec<Node>,
    /// The type of each node.
    pub types: Vec<Type>,
    /// The type of each variable.
    pub variables: Vec<Type>,
    /// The arrays.
    pub arrays: Vec<ArrayInfo>,
    /// The uniforms.
    pub uniforms: Vec<UniformInfo>,
    /// The nodes that are the same for every worker, in increasing order: all constants, uniforms and
    /// lengths, and the operations on those alone. They are visible everywhere.
    pub setup: Vec<NodeId>,
    /// Runs first. The nodes of its outermost block stay visible to the end of the program.
    pub prologue: Vec<Statement>,
    /// The main loop, whose length differs between workers. Between its rounds a backend reports
    /// progress and notices cancellation.
    pub iteration: Option<Loop>,
    /// Runs last. Empty without a main loop.
    pub epilogue: Vec<Statement>,
    /// With scratch and the fault flag, a worker's whole state between two rounds of the main loop.
    /// Empty without a main loop.
    pub carried: Live,
    /// The part of that state that the epilogue reads.
    pub kept: Live,
}

/// Calls `visit` on each statement of a block, nested ones after their parent.
pub fn walk<'a>(block: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in block {
        visit(statement);
        if let Statement::If(_, body) | Statement::While(Loop { body, .. }) = statement {
            walk(body, visit);
        }
    }
}

impl Code {
    /// The main loop's body, or nothing.
    pub fn body(&self) -> &[Statement] {
        self.iteration.as_ref().map_or(&[], |main| &main.body)
    }

    /// Calls `visit` on each node that a statement reads, leaving out nested blocks.
    pub fn reads(&self, statement: &Statement, mut visit: impl FnMut(NodeId)) {
        match *statement {
            Statement::Define(id) => self.nodes[id].operands().iter().copied().for_each(visit),
            Statement::Assign(_, id) | Statement::If(id, _) => visit(id),
            Statement::Store { index, value, .. } => [index, value].into_iter().for_each(visit),
            Statement::While(_) => {}
        }
    }

    /// For each node, how many operands and statements read it.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.nodes.len()];
        for &operand in self.setup.iter().flat_map(|&id| self.nodes[id].operands()) {
            counts[operand] += 1;
        }
        for block in [&self.prologue, self.body(), &self.epilogue] {
            walk(block, &mut |statement| self.reads(statement, |id| counts[id] += 1));
        }
        counts
    }
}
