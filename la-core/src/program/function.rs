//! A traced function of several reals.

use std::ops::Range;
use std::sync::Arc;

use super::build::Int;
use super::derivative::{Dual, Gradient};
use super::expr::{Condition, Expr};
use super::ir::{Node, NodeId, Number, Op, Type};
use super::trace::{self, LOST, MAX_NODES, Value};
use crate::backend::check;
use crate::{Error, Result, Scalar};

/// A pure function from some reals to some reals, recorded as an expression graph.
///
/// It can be evaluated on the host, differentiated exactly, and called inside any other traced
/// closure. Cloning it is cheap.
///
/// ```
/// use manylane::prelude::*;
///
/// let f = Function::trace(2, |x| [x[0] * x[1].sin()])?;
/// assert_eq!(f.jacobian(0..2)?.evaluate(&[3.0, 0.0])?, [0.0, 3.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Function {
    inputs: usize,
    /// Only the nodes that the outputs need.
    nodes: Arc<[Node]>,
    outputs: Arc<[NodeId]>,
}

/// A closure that is given the arguments and hands on each output. Boxed, it lets the tracing be compiled once.
type Body<'a> = Box<dyn FnOnce(&[Expr], &mut dyn FnMut(Expr)) + 'a>;

/// One use of a value as an operand, which [`Function::call_replacing`] can change.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Use {
    /// The operation that uses it.
    pub op: Op,
    /// Which operand it is, from 0.
    pub position: usize,
    /// Its place among the function's [nodes](Function::nodes).
    pub node: NodeId,
    /// The value.
    pub value: Expr,
}

/// The type of a node of a function.
fn type_of(node: &Node) -> Type {
    match node {
        Node::Apply(op, _) => op.result(),
        Node::Int(_) => Type::Int,
        Node::Bool(_) => Type::Bool,
        _ => Type::Real,
    }
}

impl Function {
    /// Runs `body` once on `inputs` symbolic values and records what it returns.
    ///
    /// # Errors
    /// If `body` uses a value from another trace, or records over two million operations.
    pub fn trace<O>(inputs: usize, body: impl FnOnce(&[Expr]) -> O) -> Result<Self>
    where
        O: IntoIterator<Item = Expr>,
    {
        Self::record(inputs, Box::new(|arguments, output| body(arguments).into_iter().for_each(output)))
    }

    fn record(inputs: usize, body: Body<'_>) -> Result<Self> {
        check::limit("trace", "the number of inputs", MAX_NODES - 1, inputs)?;
        let (recorder, outputs) = trace::record(None, |_| {
            let argument = |k| Expr(trace::value(|recorder| recorder.intern(Node::Argument(k))));
            let arguments: Vec<_> = (0..inputs).map(argument).collect();
            let mut outputs = Vec::new();
            body(&arguments, &mut |output| outputs.extend(trace::with(|recorder| recorder.id(output.0))));
            outputs
        })?;
        Self::pruned(inputs, &recorder.code.nodes, outputs)
    }

    fn pruned(inputs: usize, all: &[Node], outputs: Vec<NodeId>) -> Result<Self> {
        let mut needed = vec![false; all.len()];
        outputs.iter().for_each(|&id| needed[id] = true);
        for id in (0..all.len()).rev() {
            if needed[id] {
                all[id].operands().iter().for_each(|&operand| needed[operand] = true);
            }
        }
        let (mut nodes, mut moved) = (Vec::new(), vec![0; all.len()]);
        for id in (0..all.len()).filter(|&id| needed[id]) {
            moved[id] = nodes.len();
            nodes.push(match all[id] {
                Node::Apply(op, operands) => Node::Apply(op, operands.map(|operand| moved[operand])),
                leaf @ (Node::Real(_) | Node::Int(_) | Node::Bool(_) | Node::Argument(_)) => leaf,
                _ => return Err(Error::invalid("trace", "a function may use only its arguments")),
            });
        }
        let outputs = outputs.iter().map(|&id| moved[id]).collect();
        Ok(Self { inputs, nodes: nodes.into(), outputs })
    }

    /// How many reals it takes.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// How many reals it returns.
    pub fn outputs(&self) -> usize {
        self.outputs.len()
    }

    /// How many operations it takes, once simplified and with repeated ones shared.
    pub fn operations(&self) -> usize {
        self.nodes.iter().filter(|node| matches!(node, Node::Apply(..))).count()
    }

    /// Whether any output depends on this input.
    pub fn uses(&self, input: usize) -> bool {
        self.nodes.contains(&Node::Argument(input))
    }

    fn check_count(&self, given: usize) -> std::result::Result<(), String> {
        if given == self.inputs {
            return Ok(());
        }
        Err(format!("a function of {} inputs was given {given}", self.inputs))
    }

    /// Computes the outputs on the host, for one set of inputs.
    ///
    /// # Errors
    /// If the number of inputs is wrong.
    pub fn evaluate<T: Scalar>(&self, inputs: &[T]) -> Result<Vec<T>> {
        self.check_count(inputs.len()).map_err(|reason| Error::invalid("evaluate", reason))?;
        let mut values: Vec<Number<T>> = Vec::with_capacity(self.nodes.len());
        for node in self.nodes.iter() {
            values.push(match *node {
                Node::Argument(k) => Number::Real(inputs[k]),
                Node::Apply(op, operands) => op.apply(operands.map(|id| values[id])),
                constant => constant_value(constant),
            });
        }
        Ok(self.outputs.iter().map(|&id| values[id].real()).collect())
    }

    /// Its graph, in which each node comes after its operands.
    #[doc(hidden)]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node of each output.
    #[doc(hidden)]
    pub fn output_nodes(&self) -> &[NodeId] {
        &self.outputs
    }

    /// Calls it inside a traced closure, and gives the value of each of its [nodes](Self::nodes).
    /// That of a truth value is 1 or 0.
    #[doc(hidden)]
    pub fn node_values(&self, arguments: &[Expr]) -> Vec<Expr> {
        let as_real = |(node, value): (&Node, Value)| match type_of(node) {
            Type::Real => Expr(value),
            Type::Int => Int(value).to_real(),
            Type::Bool => Condition(value).select(1.0, 0.0),
        };
        self.nodes.iter().zip(self.replay(arguments)).map(as_real).collect()
    }

    /// Like [`call`](Self::call), but `replace` chooses the value of each real operand.
    #[doc(hidden)]
    pub fn call_replacing(&self, arguments: &[Expr], mut replace: impl FnMut(Use) -> Expr) -> Vec<Expr> {
        let values = self.replay_with(arguments, &mut replace);
        self.outputs.iter().map(|&id| Expr(values[id])).collect()
    }

    /// Records every node in the current trace.
    fn replay(&self, arguments: &[Expr]) -> Vec<Value> {
        self.replay_with(arguments, &mut |operand| operand.value)
    }

    fn replay_with(&self, arguments: &[Expr], replace: &mut dyn FnMut(Use) -> Expr) -> Vec<Value> {
        if let Err(reason) = self.check_count(arguments.len()) {
            trace::with(|recorder| recorder.fail(reason));
            return vec![LOST; self.nodes.len()];
        }
        let mut values: Vec<Value> = Vec::with_capacity(self.nodes.len());
        for node in self.nodes.iter() {
            values.push(match *node {
                Node::Argument(k) => arguments[k].0,
                Node::Apply(op, ids) => {
                    let mut operands = ids.map(|id| values[id]);
                    for (position, &node) in ids[..op.arity()].iter().enumerate() {
                        if type_of(&self.nodes[node]) == Type::Real {
                            operands[position] = replace(Use { op, position, node, value: Expr(values[node]) }).0;
                        }
                    }
                    trace::apply(op, &operands[..op.arity()])
                }
                constant => Value::Constant(constant_value(constant)),
            });
        }
        values
    }

    /// Calls it inside a traced closure. A wrong number of arguments fails that trace.
    pub fn call(&self, arguments: &[Expr]) -> Vec<Expr> {
        let values = self.replay(arguments);
        self.outputs.iter().map(|&id| Expr(values[id])).collect()
    }

    /// Calls it inside a traced closure, and gives each output's derivatives as well, by the
    /// chain rule from the derivatives that `seed` gives for each input.
    pub fn chain(&self, arguments: &[Expr], seed: impl Fn(usize) -> Gradient) -> (Vec<Expr>, Vec<Gradient>) {
        let values = self.replay(arguments);
        let mut duals: Vec<Dual> = Vec::with_capacity(values.len());
        for (node, &value) in self.nodes.iter().zip(&values) {
            duals.push(match *node {
                _ if trace::has_failed() => Dual::new(value, Gradient::new()),
                Node::Argument(k) => Dual::new(value, in_order(seed(k))),
                Node::Apply(op, ids) => Dual::apply(op, value, ids.map(|id| &duals[id])),
                _ => Dual::new(value, Gradient::new()),
            });
        }
        self.outputs.iter().map(|&id| (duals[id].value, duals[id].gradient())).unzip()
    }

    /// Calls it inside a traced closure, and gives each output's derivatives by the inputs `by`,
    /// numbered from the start of that range.
    pub fn linearize(&self, arguments: &[Expr], by: Range<usize>) -> (Vec<Expr>, Vec<Gradient>) {
        let unit = |k: usize| by.contains(&k).then(|| (k - by.start, Expr::from(1.0)));
        self.chain(arguments, |k| unit(k).into_iter().collect())
    }

    /// The exact derivatives by the inputs `by`: a function of the same inputs whose outputs are
    /// the matrix of `outputs()` rows and `by.len()` columns, column after column.
    ///
    /// # Errors
    /// If the range is not within the inputs, or the result is too large to trace.
    pub fn jacobian(&self, by: Range<usize>) -> Result<Self> {
        let rows = self.outputs();
        if by.start > by.end || by.end > self.inputs {
            let reason = format!("inputs {by:?} of a function that has {}", self.inputs);
            return Err(Error::invalid("jacobian", reason));
        }
        check::limit("jacobian", "the number of entries", MAX_NODES, rows.saturating_mul(by.len()))?;
        Self::trace(self.inputs, |arguments| {
            let mut entries = vec![Expr::from(0.0); rows * by.len()];
            for (row, gradient) in self.linearize(arguments, by).1.into_iter().enumerate() {
                for (column, derivative) in gradient {
                    entries[row + column * rows] = derivative;
                }
            }
            entries
        })
    }
}

/// The same derivatives by rising variable, with those by one variable added up.
fn in_order(mut gradient: Gradient) -> Gradient {
    gradient.sort_by_key(|&(variable, _)| variable);
    gradient.dedup_by(|later, earlier| {
        if later.0 == earlier.0 {
            earlier.1 += later.1;
        }
        later.0 == earlier.0
    });
    gradient
}

/// The value of a constant node, rounded to `T`. Any other node gives NaN.
pub(super) fn constant_value<T: Scalar>(node: Node) -> Number<T> {
    match node {
        Node::Real(bits) => Number::Real(T::from(f64::from_bits(bits)).unwrap_or_else(T::nan)),
        Node::Int(value) => Number::Int(value),
        Node::Bool(value) => Number::Bool(value),
        _ => Number::Real(T::nan()),
    }
}
