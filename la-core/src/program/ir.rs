//! A finished lane program, as a backend sees it.
//!
//! A launch runs one *worker* for each item of each lane. A worker runs [`Code::prologue`], then
//! [`Code::iteration`] while its flag holds, then [`Code::epilogue`]. Workers never communicate,
//! so a backend may run them in any order and set one aside between two iterations.

pub use super::op::{Number, Op, Type};

/// Position in [`Code::nodes`]. Operands come before their users.
pub type NodeId = usize;
/// Position in [`Code::variables`].
pub type VarId = usize;
/// Position in [`Code::arrays`].
pub type ArrayId = usize;

/// One value, computed once where it is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of an `f64`, to be rounded to the scalar type.
    Real(u64),
    /// An integer constant.
    Int(i64),
    /// A constant truth value.
    Bool(bool),
    /// An argument of a function. Never in a program.
    Argument(usize),
    /// A value set at launch: a position in [`Code::uniforms`].
    Uniform(usize),
    /// The length of a worker's slice of an array.
    Length(ArrayId),
    /// The worker's lane.
    Lane,
    /// The worker's position within its lane.
    Item,
    /// Whether this worker has used an index out of range so far.
    Faulted,
    /// The value that a variable has at this point.
    Read(VarId),
    /// An element of the worker's slice. Out of range it is NaN or 0, and a fault.
    Load(ArrayId, NodeId),
    /// An operation. Entries past its arity repeat the first.
    Apply(Op, [NodeId; 3]),
}

impl Node {
    /// The nodes it reads.
    pub fn operands(&self) -> &[NodeId] {
        match self {
            Self::Load(_, index) => std::slice::from_ref(index),
            Self::Apply(op, operands) => &operands[..op.arity()],
            _ => &[],
        }
    }
}

/// One step of a worker.
#[derive(Clone, Debug)]
pub enum Statement {
    /// Computes a node, which is visible to the end of the enclosing block.
    Define(NodeId),
    /// Sets a variable.
    Assign(VarId, NodeId),
    /// Writes an element. Out of range it writes nothing, and is a fault.
    Store {
        /// The array written.
        array: ArrayId,
        /// The position in the worker's slice.
        index: NodeId,
        /// What is written.
        value: NodeId,
    },
    /// Runs a block if a node is true.
    If(NodeId, Vec<Statement>),
    /// Repeats a block.
    While(Loop),
}

/// A block that repeats while a variable is true.
#[derive(Clone, Debug)]
pub struct Loop {
    /// Tested before each round.
    pub flag: VarId,
    /// One round.
    pub body: Vec<Statement>,
}

/// Where an array's elements live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Bound at launch, and only read.
    Input,
    /// Bound at launch, read and written.
    Output,
    /// This many elements, private to the worker and zero at its start.
    Scratch(usize),
}

/// What an array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// The scalar type of the launch.
    Real,
    /// `i32`, widened on loading and truncated on storing.
    I32,
    /// `u32`, likewise.
    U32,
    /// `i64`.
    I64,
}

/// An array that a program declares.
#[derive(Clone, Copy, Debug)]
pub struct ArrayInfo {
    /// What a launch binds it by.
    pub name: &'static str,
    /// What it holds.
    pub cell: Cell,
    /// Where it lives.
    pub storage: Storage,
}

/// Values that outlive one part of a program.
#[derive(Clone, Debug, Default)]
pub struct Live {
    /// Nodes that the prologue defines.
    pub nodes: Vec<NodeId>,
    /// Variables that the prologue sets.
    pub variables: Vec<VarId>,
}

/// A whole program.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// Every node, some of which no statement defines.
    pub nodes: Vec<Node>,
    /// The type of each node.
    pub types: Vec<Type>,
    /// The type of each variable.
    pub variables: Vec<Type>,
    /// The arrays.
    pub arrays: Vec<ArrayInfo>,
    /// The name and type of each uniform.
    pub uniforms: Vec<(&'static str, Type)>,
    /// Nodes that are the same for every worker, in order. They are visible everywhere.
    pub setup: Vec<NodeId>,
    /// Runs first. Its outermost nodes stay visible to the end.
    pub prologue: Vec<Statement>,
    /// The main loop, whose length differs between workers.
    pub iteration: Option<Loop>,
    /// Runs last. Empty without a main loop.
    pub epilogue: Vec<Statement>,
    /// With scratch and the fault flag, a worker's whole state between two iterations.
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

    /// How many times each node is read.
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
