//! A model, and what its graph shows about it.

use la_core::Result;
use la_core::program::build::Int;
use la_core::program::{Condition, Expr, Function};

use super::factored::Factored;
use crate::fit::LARGEST_UNROLLED;
use crate::fit::structure::{denominators, linear_inputs};
use crate::lane::algebra::any;

/// Where a model's values and derivatives come from, and what is known of its shape.
#[derive(Clone, Debug)]
pub(in crate::fit) struct Model {
    pub p: usize,
    /// A function of the predictors and then the parameters. Without one, the caller fills arrays
    /// before each pass.
    pub function: Option<Function>,
    /// The same for the normal equations, whose test rarely passes with many parameters.
    pub(super) factored: Option<Factored>,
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
            factored: (p <= LARGEST_UNROLLED).then(|| Factored::new(function, p)).transpose()?,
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
            factored: None,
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
