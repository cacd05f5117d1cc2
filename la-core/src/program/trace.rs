//! The recorder behind symbolic values: one per closure being traced, kept per thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use super::ir::{Code, Node, NodeId, Number, Op, Statement, Storage, Type, VarId};
use super::simplify;
use crate::backend::check;
use crate::{Error, Result};

/// The most values that one function or program may hold.
pub(super) const MAX_NODES: usize = 2_000_000;

/// A constant, or a node of the recording with that serial number.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    Constant(Number<f64>),
    Node { serial: u64, id: NodeId },
}

/// Stands in for a value that could not be recorded. No recording has this serial number.
pub(super) const LOST: Value = Value::Node { serial: 0, id: 0 };

/// A block, by nesting depth and serial number. Depth 0 is the setup and 1 the outermost block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Place {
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

pub(super) struct Recorder {
    serial: u64,
    pub code: Code,
    pub contract: bool,
    places: Vec<Place>,
    variable_places: Vec<Place>,
    /// The node that each variable is known to hold here.
    known: Vec<Option<NodeId>>,
    interned: HashMap<Node, NodeId>,
    scopes: Vec<Scope>,
    scopes_opened: usize,
    fault: Option<Error>,
}

thread_local! {
    static ACTIVE: RefCell<Vec<Recorder>> = const { RefCell::new(Vec::new()) };
}

/// Runs `body` under a new recorder. What it recorded outside any block ends up in the epilogue
/// if it has a main loop, and else in the prologue.
pub(super) fn record<R>(body: impl FnOnce() -> R) -> Result<(Recorder, R)> {
    /// Drops the recorder when `body` unwinds.
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            ACTIVE.with_borrow_mut(|active| active.truncate(self.0));
        }
    }
    let _restore = ACTIVE.with_borrow_mut(|active| {
        active.push(Recorder::new());
        Restore(active.len() - 1)
    });
    let result = body();
    let mut recorder = ACTIVE.with_borrow_mut(Vec::pop).expect("pushed above");
    if let Some(fault) = recorder.fault.take() {
        return Err(fault);
    }
    let rest = recorder.take_outermost();
    match recorder.code.iteration {
        Some(_) => recorder.code.epilogue = rest,
        None => recorder.code.prologue = rest,
    }
    Ok((recorder, result))
}

/// Runs `action` on this thread's innermost recorder, if there is one.
pub(super) fn with<R>(action: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
    ACTIVE.with_borrow_mut(|active| active.last_mut().map(action))
}

/// Whether the current recording is bound to fail, so that more work on it is wasted.
pub(super) fn has_failed() -> bool {
    with(|recorder| recorder.fault.is_some()).unwrap_or(false)
}

/// Records the node that `make` returns.
pub(super) fn value(make: impl FnOnce(&mut Recorder) -> NodeId) -> Value {
    with(|recorder| {
        let id = make(recorder);
        recorder.value(id)
    })
    .unwrap_or(LOST)
}

/// Records an operation. Arithmetic among constants is done at once, in `f64`.
pub(super) fn apply(op: Op, operands: &[Value]) -> Value {
    let padded = [0, 1, 2].map(|k| *operands.get(k).unwrap_or(&operands[0]));
    if let [Value::Constant(a), Value::Constant(b), Value::Constant(c)] = padded {
        return Value::Constant(op.apply([a, b, c]));
    }
    value(|recorder| {
        let ids = padded.map(|operand| recorder.id(operand));
        recorder.apply(op, ids)
    })
}

impl Recorder {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let mut recorder = Self {
            serial: NEXT.fetch_add(1, Ordering::Relaxed),
            code: Code::default(),
            contract: false,
            places: Vec::new(),
            variable_places: Vec::new(),
            known: Vec::new(),
            interned: HashMap::new(),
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

    /// Makes the recording fail, with the first reason given.
    pub fn fail(&mut self, reason: impl Into<String>) -> NodeId {
        self.fault.get_or_insert_with(|| Error::invalid("trace", reason));
        0
    }

    /// Makes the recording fail if a size is past its limit, and says whether it is.
    pub fn exceeds(&mut self, what: &'static str, limit: usize, found: usize) -> bool {
        let Err(fault) = check::limit("trace", what, limit, found) else { return false };
        self.fault.get_or_insert(fault);
        true
    }

    fn is_open(&self, place: Place) -> bool {
        self.scopes.get(place.depth).is_some_and(|scope| scope.place == place)
    }

    pub fn value(&self, id: NodeId) -> Value {
        match self.code.nodes[id] {
            Node::Real(bits) => Value::Constant(Number::Real(f64::from_bits(bits))),
            Node::Int(value) => Value::Constant(Number::Int(value)),
            Node::Bool(value) => Value::Constant(Number::Bool(value)),
            _ => Value::Node { serial: self.serial, id },
        }
    }

    pub fn id(&mut self, value: Value) -> NodeId {
        match value {
            Value::Constant(Number::Real(value)) => self.intern(Node::Real(value.to_bits())),
            Value::Constant(Number::Int(value)) => self.intern(Node::Int(value)),
            Value::Constant(Number::Bool(value)) => self.intern(Node::Bool(value)),
            Value::Node { serial, .. } if serial != self.serial => {
                self.fail("a symbolic value was used outside the closure that made it")
            }
            Value::Node { id, .. } if !self.is_open(self.places[id]) => {
                self.fail("a value was used outside the block that made it")
            }
            Value::Node { id, .. } => id,
        }
    }

    pub fn apply(&mut self, op: Op, mut operands: [NodeId; 3]) -> NodeId {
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

    pub fn load(&mut self, array: usize, index: NodeId) -> NodeId {
        match self.code.arrays[array].storage {
            Storage::Input => self.intern(Node::Load(array, index)),
            _ => self.define(Node::Load(array, index)),
        }
    }

    fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("two scopes are always open")
    }

    pub fn push(&mut self, statement: Statement) {
        self.innermost().statements.push(statement);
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

    pub fn open(&mut self, is_loop: bool) {
        self.scopes_opened += 1;
        self.scopes.push(Scope {
            place: Place { depth: self.scopes.len(), serial: self.scopes_opened },
            is_loop,
            statements: Vec::new(),
            known_outside: self.known.clone(),
        });
        if is_loop {
            self.known.fill(None);
        }
    }

    pub fn close(&mut self) -> Vec<Statement> {
        let mut scope = self.scopes.pop().expect("a block is open");
        scope.known_outside.resize(self.known.len(), None);
        self.known = scope.known_outside;
        scope.statements
    }

    pub fn is_outermost(&self) -> bool {
        self.scopes.len() == 2
    }

    pub fn take_outermost(&mut self) -> Vec<Statement> {
        std::mem::take(&mut self.scopes[1].statements)
    }
}
