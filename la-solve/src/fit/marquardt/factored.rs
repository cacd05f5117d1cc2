//! A model's derivatives in the form that is cheapest to sum over the rows.
//!
//! Each is the product of a factor that all rows share and one that varies, so the shared one is applied once, to the
//! sums. Products are plain ones, in place of those that make `0·∞` zero. The derivatives are the same up to rounding
//! wherever they are finite.

use la_core::Result;
use la_core::program::ir::{Node, Op};
use la_core::program::{Expr, Function, Use};

use crate::lane::depends;

#[derive(Clone, Copy)]
struct Product {
    shared: Expr,
    varying: Expr,
}

impl Product {
    fn of_varying(varying: Expr) -> Self {
        Self { shared: 1.0.into(), varying }
    }

    fn times_shared(self, factor: impl Into<Expr>) -> Self {
        Self { shared: self.shared * factor.into(), ..self }
    }

    fn whole(self) -> Expr {
        self.shared * self.varying
    }
}

#[derive(Clone, Debug)]
pub(super) struct Factored {
    predictors: usize,
    /// The value, the varying factors and the shared ones.
    function: Function,
}

impl Factored {
    /// `model` is a function of the predictors and then `p` parameters.
    pub fn new(model: &Function, p: usize) -> Result<Self> {
        let predictors = model.inputs() - p;
        let linearized = Function::trace(model.inputs(), |arguments| {
            let (value, derivatives) = crate::fit::linearized(model, arguments, p).swap_remove(0);
            [value].into_iter().chain(derivatives)
        })?;
        let function = Function::trace(model.inputs(), |arguments| {
            let products = factor_outputs(&linearized, predictors, arguments);
            let (varying, shared) = (products[1..].iter().map(|x| x.varying), products[1..].iter().map(|x| x.shared));
            [products[0].whole()].into_iter().chain(varying).chain(shared).collect::<Vec<_>>()
        })?;
        Ok(Self { predictors, function })
    }

    /// The value for a row's predictors and the parameters, and the varying factor of each derivative.
    pub fn row(&self, arguments: &[Expr]) -> (Expr, Vec<Expr>) {
        let outputs = self.function.call(arguments);
        (outputs[0], outputs[1..][..arguments.len() - self.predictors].to_vec())
    }

    pub fn shared_factors(&self, parameters: &[Expr]) -> Vec<Expr> {
        let unused = vec![Expr::from(0.0); self.predictors];
        self.function.call(&[&unused, parameters].concat()).split_off(1 + parameters.len())
    }
}

/// What the first output needs keeps the order of its operations, except that a shared divisor is inverted once.
fn factor_outputs(function: &Function, predictors: usize, arguments: &[Expr]) -> Vec<Product> {
    let (nodes, varies) = (function.nodes(), depends(function, |argument| argument < predictors));
    let mut is_in_value = vec![false; nodes.len()];
    is_in_value[function.output_nodes()[0]] = true;
    for id in (0..nodes.len()).rev() {
        if is_in_value[id] {
            nodes[id].operands().iter().for_each(|&operand| is_in_value[operand] = true);
        }
    }
    let mut seen = vec![Product::of_varying(0.0.into()); nodes.len()];
    let mut factor = |id: usize, value: Expr| {
        let product = match nodes[id] {
            Node::Apply(Op::Mul | Op::MulOrZero, [a, b, _]) => {
                Product { shared: seen[a].shared * seen[b].shared, varying: seen[a].varying * seen[b].varying }
            }
            _ if !varies[id] => Product { shared: value, varying: 1.0.into() },
            Node::Apply(Op::Div, [a, b, _]) if !varies[b] => seen[a].times_shared(seen[b].shared.recip()),
            Node::Apply(Op::Div, [a, b, _]) => Product { varying: seen[a].varying / seen[b].whole(), ..seen[a] },
            Node::Apply(Op::Neg, [a, ..]) => seen[a].times_shared(-1.0),
            Node::Apply(Op::Add, [a, b, _]) if a == b => seen[a].times_shared(2.0),
            _ => Product::of_varying(value),
        };
        let keeps_order = is_in_value[id] && varies[id];
        seen[id] = match nodes[id] {
            _ if !keeps_order => product,
            Node::Apply(Op::Div, [_, b, _]) if !varies[b] => Product::of_varying(product.whole()),
            _ => Product::of_varying(value),
        };
        seen[id]
    };
    let values = function.call_replacing(arguments, |Use { node, value, .. }| factor(node, value).whole());
    function.output_nodes().iter().zip(values).map(|(&node, value)| factor(node, value)).collect()
}
