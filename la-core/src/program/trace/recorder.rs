//! Builds the code of one function or program, and checks its types, scopes and limits.

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;

use super::{Port, Stamp, Value};
use crate::backend::check;
use crate::program::ir::{
    ArrayId, ArrayInfo, Cell, Code, Loop, Node, NodeId, Number, Op, Statement, Storage, Type, VarId,
};
use crate::program::simplify;
use crate::{Error, Result};

/// The most values that one function or program may hold.
pub(in crate::program) const MAX_NODES: usize = 2_000_000;
/// The most assignments, stores and blocks of a program.
const MAX_STATEMENTS: usize = 4 * MAX_NODES;
/// The most scratch elements that one worker may have.
const MAX_SCRATCH: usize = 1 << 20;
/// Backends recurse over blocks, and C compilers limit their depth.
const MAX_NESTING: usize = 60;

const UNFINISHED_BLOCK: &str = "a block was left by a panic";

/// A block, by nesting depth and serial number. Depth 0 is the setup and 1 the outermost block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::program) struct Place {
    depth: usize,
    serial: usize,
}

struct Scope {
    place: Place,
    is_loop: bool,
    statements: Vec<Statement>,
    /// The variables' known values outside, less those that this block sets.
    known_outside: Vec<Option<NodeId>>,
}

pub(in crate::program) struct Recorder {
    stamp: Stamp,
    /// The serial number of a program's interface. A function has none.
    interface: Option<u64>,
    pub code: Code,
    /// Whether products may be fused with sums.
    pub contract: bool,
    /// For each port that has been touched, its position among the code's arrays or uniforms.
    pub positions: Vec<Option<usize>>,
    scratch_len: usize,
    statement_count: usize,
    places: Vec<Place>,
    variable_places: Vec<Place>,
    /// The node that each variable is known to hold here.
    known: Vec<Option<NodeId>>,
    interned: HashMap<Node, NodeId>,
    scopes: Vec<Scope>,
    scopes_opened: usize,
    fault: Option<Error>,
}

fn operand_type(op: Op, position: usize) -> Type {
    use Op::*;
    match op {
        Select | IntSelect if position == 0 => Type::Bool,
        And | Or | Not => Type::Bool,
        IntAdd | IntSub | IntMul | IntDiv | IntLess | IntEqual | IntSelect | ToReal => Type::Int,
        _ => Type::Real,
    }
}

impl Recorder {
    pub(super) fn new(interface: Option<u64>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let mut recorder = Self {
            stamp: Stamp(NEXT.fetch_add(1, Ordering::Relaxed)),
            interface,
            code: Code::default(),
            contract: false,
            positions: Vec::new(),
            scratch_len: 0,
            statement_count: 0,
            places: Vec::new(),
            variable_places: Vec::new(),
            known: Vec::new(),
            interned: HashMap::default(),
            scopes: Vec::new(),
            scopes_opened: 0,
            fault: None,
        };
        recorder.open(false);
        recorder.open(false);
        // Node 0 is what a faulty recording carries on with.
        recorder.intern(Node::Real(f64::NAN.to_bits()));
        recorder
    }

    /// Ends the recording. What was recorded outside any block ends up in the epilogue if there is
    /// a main loop, and else in the prologue.
    pub(super) fn finish(mut self) -> Result<Self> {
        if !self.is_outermost() {
            self.fail(UNFINISHED_BLOCK);
        }
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        let rest = self.take_outermost();
        match self.code.iteration {
            Some(_) => self.code.epilogue = rest,
            None => self.code.prologue = rest,
        }
        Ok(self)
    }

    pub(super) fn stamp(&self) -> Stamp {
        self.stamp
    }

    pub(super) fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    /// Makes the recording fail, with the first reason given.
    pub fn fail(&mut self, reason: impl Into<String>) -> NodeId {
        self.fault.get_or_insert_with(|| Error::invalid("trace", reason));
        0
    }

    /// Makes the recording fail if a size is past its limit, and says whether it is.
    fn exceeds(&mut self, what: &'static str, limit: usize, found: usize) -> bool {
        let Err(fault) = check::limit("trace", what, limit, found) else { return false };
        self.fault.get_or_insert(fault);
        true
    }

    /// Whether this recording made what has this stamp. If not, it fails.
    pub fn owns(&mut self, stamp: Stamp) -> bool {
        if stamp != self.stamp {
            self.fail("a builder, variable or scratch array was used outside the closure that made it");
        }
        stamp == self.stamp
    }

    /// The position of a port among the code's arrays or uniforms, to which `add` adds it on first use.
    pub fn position_of(&mut self, port: Port, add: impl FnOnce(&mut Code) -> usize) -> Option<usize> {
        if self.interface != Some(port.interface) {
            self.fail(format!("`{}` was used outside the programs of its interface", port.name));
            return None;
        }
        self.positions.resize(self.positions.len().max(port.index + 1), None);
        Some(*self.positions[port.index].get_or_insert_with(|| add(&mut self.code)))
    }

    /// Makes the recording fail unless a node has this type. Backends rely on it.
    fn check_type(&mut self, id: NodeId, expected: Type) {
        let found = self.code.types[id];
        if found != expected && self.fault.is_none() {
            self.fail(format!("a value of the type {found:?} was used as {expected:?}"));
        }
    }

    fn is_open(&self, place: Place) -> bool {
        self.scopes.get(place.depth).is_some_and(|scope| scope.place == place)
    }

    pub fn value(&self, id: NodeId) -> Value {
        match self.code.nodes[id] {
            Node::Real(bits) => Value::Constant(Number::Real(f64::from_bits(bits))),
            Node::Int(value) => Value::Constant(Number::Int(value)),
            Node::Bool(value) => Value::Constant(Number::Bool(value)),
            _ => Value::Node { stamp: self.stamp, id },
        }
    }

    pub fn id(&mut self, value: Value) -> NodeId {
        match value {
            Value::Constant(Number::Real(value)) => self.intern(Node::Real(value.to_bits())),
            Value::Constant(Number::Int(value)) => self.intern(Node::Int(value)),
            Value::Constant(Number::Bool(value)) => self.intern(Node::Bool(value)),
            Value::Node { stamp, .. } if stamp != self.stamp => {
                self.fail("a symbolic value was used outside the closure that made it")
            }
            Value::Node { id, .. } if !self.is_open(self.places[id]) => {
                self.fail("a value was used outside the block that made it")
            }
            Value::Node { id, .. } => id,
        }
    }

    pub fn apply(&mut self, op: Op, mut operands: [NodeId; 3]) -> NodeId {
        for (position, &id) in operands[..op.arity()].iter().enumerate() {
            self.check_type(id, operand_type(op, position));
        }
        if self.fault.is_some() {
            return 0;
        }
        if let Some(simpler) = simplify::rewrite(self, op, operands) {
            return simpler;
        }
        if op.commutes() {
            operands[..2].sort_unstable();
        }
        let first = operands[0];
        operands[op.arity()..].fill(first);
        self.intern(Node::Apply(op, operands))
    }

    /// The node equal to `node` that is visible here, or a new one.
    pub fn intern(&mut self, node: Node) -> NodeId {
        match self.interned.get(&node) {
            Some(&id) if self.is_open(self.places[id]) => id,
            _ => {
                let id = self.define(node);
                self.interned.insert(node, id);
                id
            }
        }
    }

    /// Adds a node, lifting arithmetic out of the loops that do not change its operands.
    pub fn define(&mut self, node: Node) -> NodeId {
        if self.exceeds("the number of operations", MAX_NODES, self.code.nodes.len() + 1) {
            return 0;
        }
        let mut depth = self.scopes.len() - 1;
        match node {
            Node::Faulted | Node::Read(_) | Node::Load(..) => {}
            Node::Argument(_) | Node::Lane | Node::Item => depth = 1,
            _ => {
                let depths = node.operands().iter().map(|&id| self.places[id].depth);
                match depths.max() {
                    None | Some(0) => depth = 0,
                    Some(needed) => {
                        while depth > needed && self.scopes[depth].is_loop {
                            depth -= 1;
                        }
                    }
                }
            }
        }
        let id = self.code.nodes.len();
        self.code.types.push(self.type_of(node));
        self.code.nodes.push(node);
        self.places.push(self.scopes[depth].place);
        match depth {
            0 => self.code.setup.push(id),
            _ => self.scopes[depth].statements.push(Statement::Define(id)),
        }
        id
    }

    fn type_of(&self, node: Node) -> Type {
        match node {
            Node::Real(_) | Node::Argument(_) => Type::Real,
            Node::Int(_) | Node::Length(_) | Node::Lane | Node::Item => Type::Int,
            Node::Bool(_) | Node::Faulted => Type::Bool,
            Node::Uniform(index) => self.code.uniforms[index].kind,
            Node::Read(variable) => self.code.variables[variable],
            Node::Load(array, _) => self.code.arrays[array].cell.value_type(),
            Node::Apply(op, _) => op.result(),
        }
    }

    pub fn declare_scratch(&mut self, cell: Cell, len: usize) -> ArrayId {
        self.scratch_len = self.scratch_len.saturating_add(len);
        self.exceeds("the scratch of a lane", MAX_SCRATCH, self.scratch_len);
        self.code.arrays.push(ArrayInfo { name: "scratch", cell, storage: Storage::Scratch(len), least_len: 0 });
        self.code.arrays.len() - 1
    }

    pub fn store(&mut self, array: ArrayId, index: NodeId, value: NodeId) {
        self.check_type(index, Type::Int);
        self.check_type(value, self.type_of(Node::Load(array, index)));
        self.push(Statement::Store { array, index, value });
    }

    pub fn branch(&mut self, condition: NodeId, block: Vec<Statement>) {
        self.check_type(condition, Type::Bool);
        self.push(Statement::If(condition, block));
    }

    pub fn set_main_loop(&mut self, main: Loop) {
        if !self.is_outermost() || self.code.iteration.is_some() {
            self.fail("a program has one main loop, outside any block");
        }
        self.code.prologue = self.take_outermost();
        self.code.iteration = Some(main);
    }

    pub fn load(&mut self, array: ArrayId, index: NodeId) -> NodeId {
        self.check_type(index, Type::Int);
        match self.code.arrays[array].storage {
            Storage::Input => self.intern(Node::Load(array, index)),
            _ => self.define(Node::Load(array, index)),
        }
    }

    fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("two scopes are always open")
    }

    pub fn push(&mut self, statement: Statement) {
        self.statement_count += 1;
        if !self.exceeds("the number of statements", MAX_STATEMENTS, self.statement_count) {
            self.innermost().statements.push(statement);
        }
    }

    pub fn declare(&mut self, kind: Type) -> VarId {
        let place = self.innermost().place;
        self.variable_places.push(place);
        self.known.push(None);
        self.code.variables.push(kind);
        self.known.len() - 1
    }

    fn check_visible(&mut self, variable: VarId) {
        if !self.is_open(self.variable_places[variable]) {
            self.fail("a variable was used outside the block that declared it");
        }
    }

    pub fn read(&mut self, variable: VarId) -> NodeId {
        self.check_visible(variable);
        let id = self.known[variable].unwrap_or_else(|| self.define(Node::Read(variable)));
        self.known[variable] = Some(id);
        id
    }

    pub fn assign(&mut self, variable: VarId, id: NodeId) {
        self.check_visible(variable);
        self.check_type(id, self.code.variables[variable]);
        if self.known[variable] == Some(id) {
            return;
        }
        for scope in &mut self.scopes {
            if let Some(known) = scope.known_outside.get_mut(variable) {
                *known = None;
            }
        }
        self.known[variable] = Some(id);
        self.push(Statement::Assign(variable, id));
    }

    pub fn open(&mut self, is_loop: bool) -> Place {
        self.scopes_opened += 1;
        let place = Place { depth: self.scopes.len(), serial: self.scopes_opened };
        self.exceeds("the nesting of blocks", MAX_NESTING, place.depth.saturating_sub(1));
        self.scopes.push(Scope { place, is_loop, statements: Vec::new(), known_outside: self.known.clone() });
        if is_loop {
            self.known.fill(None);
        }
        place
    }

    /// Ends the block that [`open`](Self::open) gave this place for, and returns its statements.
    pub fn close(&mut self, place: Place) -> Vec<Statement> {
        if self.scopes.len() > place.depth + 1 {
            self.fail(UNFINISHED_BLOCK);
            self.scopes.truncate(place.depth + 1);
        }
        let mut scope = self.scopes.pop().expect("a block is open");
        scope.known_outside.resize(self.known.len(), None);
        self.known = scope.known_outside;
        scope.statements
    }

    fn is_outermost(&self) -> bool {
        self.scopes.len() == 2
    }

    fn take_outermost(&mut self) -> Vec<Statement> {
        std::mem::take(&mut self.scopes[1].statements)
    }
}
