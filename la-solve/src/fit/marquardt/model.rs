//! A model, and what its graph shows about it.

use la_core::Result;
use la_core::program::build::Int;
use la_core::program::ir::{Node, NodeId, Op};
use la_core::program::{Condition, Expr, Function, Use};

use crate::fit::structure::{denominators, linear_inputs};
use crate::lane::algebra::any;
use crate::lane::depends;

/// Where a model's values and derivatives come from, and what is known of its shape.
#[derive(Clone, Debug)]
pub(in crate::fit) struct Model {
    pub p: usize,
    /// A function of the predictors and then the parameters. Without one, the caller fills arrays
    /// before each pass.
    pub function: Option<Function>,
    /// Its value, and then its derivative by each parameter.
    linearized: Option<Function>,
    /// The parameters that enter linearly, unless all do: then there is nothing to separate.
    linear: Vec<usize>,
    /// Those of them that scale no derivative by the others, as a baseline does.
    background: Vec<usize>,
    /// The others, if the model has a graph.
    nonlinear: Vec<usize>,
    /// The denominators that depend on the parameters and on the row.
    pub row_denominators: Vec<Function>,
    /// Those that depend on the parameters alone, and so cost nothing in a pass.
    shared_denominators: Vec<Function>,
}

impl Model {
    pub fn traced(function: &Function, p: usize) -> Result<Self> {
        let predictors = function.inputs() - p;
        let parameters = predictors..function.inputs();
        let linear: Vec<usize> = linear_inputs(function, parameters.clone()).iter().map(|at| at - predictors).collect();
        let by_nonlinear = Function::trace(function.inputs(), |arguments| {
            let gradient = function.linearize(arguments, parameters.clone()).1.swap_remove(0);
            gradient
                .into_iter()
                .filter(|(j, _)| !linear.contains(j))
                .map(|(_, derivative)| derivative)
                .collect::<Vec<_>>()
        })?;
        let uses_rows = |denominator: &Function| (0..predictors).any(|input| denominator.uses(input));
        let (row_denominators, shared_denominators) =
            denominators(function, parameters)?.into_iter().partition(uses_rows);
        Ok(Self {
            p,
            function: Some(function.clone()),
            linearized: Some(Function::trace(function.inputs(), |arguments| {
                let (value, derivatives) = crate::fit::linearized(function, arguments, p).swap_remove(0);
                [value].into_iter().chain(derivatives)
            })?),
            background: linear.iter().copied().filter(|j| !by_nonlinear.uses(predictors + j)).collect(),
            nonlinear: (0..p).filter(|j| !linear.contains(j)).collect(),
            linear: if linear.len() < p { linear } else { Vec::new() },
            row_denominators,
            shared_denominators,
        })
    }

    pub fn supplied(p: usize) -> Self {
        Self {
            p,
            function: None,
            linearized: None,
            linear: Vec::new(),
            background: Vec::new(),
            nonlinear: Vec::new(),
            row_denominators: Vec::new(),
            shared_denominators: Vec::new(),
        }
    }

    pub fn predictors(&self) -> usize {
        self.function.as_ref().map_or(0, |function| function.inputs() - self.p)
    }

    /// The value and the derivatives of a model with a function, with plain products in place of those that
    /// make `0·∞` zero. They are cheaper, and the same up to rounding wherever they are not NaN.
    ///
    /// A divisor that all rows share is inverted once.
    pub(super) fn linearize_unguarded(&self, arguments: &[Expr]) -> (Expr, Vec<Expr>) {
        let function = self.linearized.as_ref().expect("the model has a function");
        let varies_by_row = depends(function, |argument| argument < self.predictors());
        let mut seen = vec![Expr::from(0.0); function.nodes().len()];
        let mut plain = |node: NodeId, value: Expr| {
            seen[node] = match function.nodes()[node] {
                Node::Apply(Op::MulOrZero, [a, b, _]) => seen[a] * seen[b],
                Node::Apply(Op::Div, [a, b, _]) if varies_by_row[a] && !varies_by_row[b] => seen[a] * seen[b].recip(),
                _ => value,
            };
            seen[node]
        };
        let guarded = function.call_replacing(arguments, |Use { node, value, .. }| plain(node, value));
        let mut outputs = function.output_nodes().iter().zip(guarded).map(|(&node, value)| plain(node, value));
        (outputs.next().expect("the value comes first"), outputs.collect())
    }

    /// Whether some parameters enter linearly and others do not.
    pub fn is_separable(&self) -> bool {
        !self.linear.is_empty()
    }

    pub(super) fn nonlinear(&self) -> &[usize] {
        &self.nonlinear
    }

    pub(super) fn is_linear(&self, j: Int) -> Condition {
        any(self.linear.iter().map(|&linear| j.eq(linear)))
    }

    pub(super) fn is_background(&self, j: Int) -> Condition {
        any(self.background.iter().map(|&background| j.eq(background)))
    }

    /// Whether a denominator that all rows share has different signs at two points.
    pub(super) fn has_shared_pole_between(&self, from: &[Expr], to: &[Expr]) -> Condition {
        let unused = vec![Expr::from(0.0); self.predictors()];
        crate::fit::has_pole_between(&self.shared_denominators, &[&unused, from].concat(), &[&unused, to].concat())
    }
}
