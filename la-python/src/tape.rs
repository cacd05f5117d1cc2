//! Replaying what the package has traced.

use manylane::Result;
use manylane::program::{Condition, Expr, Function};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::error::invalid;

/// A tuple of a name and what follows it. Operations have NumPy's names, and refer to earlier steps by position.
pub enum Step {
    Input(usize),
    Constant(f64),
    Apply(String, Vec<usize>),
}

impl<'py> FromPyObject<'_, 'py> for Step {
    type Error = PyErr;

    fn extract(step: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let step = step.cast::<PyTuple>()?;
        let name: String = step.get_item(0)?.extract()?;
        Ok(match name.as_str() {
            "input" => Self::Input(step.get_item(1)?.extract()?),
            "constant" => Self::Constant(step.get_item(1)?.extract()?),
            _ => Self::Apply(name, step.get_slice(1, step.len()).extract()?),
        })
    }
}

#[derive(Clone, Copy)]
enum Value {
    Real(Expr),
    Truth(Condition),
}

impl Value {
    fn real(self) -> Expr {
        match self {
            Self::Real(value) => value,
            Self::Truth(holds) => holds.select(1.0, 0.0),
        }
    }

    fn truth(self) -> Condition {
        match self {
            Self::Real(value) => value.ne(0.0),
            Self::Truth(holds) => holds,
        }
    }
}

fn unary(name: &str, x: Expr) -> Option<Expr> {
    Some(match name {
        "negative" => -x,
        "absolute" => x.abs(),
        "sign" => x.sign(),
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "sqrt" => x.sqrt(),
        "exp" => x.exp(),
        "expm1" => x.exp_m1(),
        "log" => x.ln(),
        "log1p" => x.ln_1p(),
        "log2" => x.log2(),
        "log10" => x.log10(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.tan(),
        "arcsin" => x.asin(),
        "arccos" => x.acos(),
        "arctan" => x.atan(),
        "sinh" => x.sinh(),
        "cosh" => x.cosh(),
        "tanh" => x.tanh(),
        "arcsinh" => x.asinh(),
        "arccosh" => x.acosh(),
        "arctanh" => x.atanh(),
        "erf" => x.erf(),
        "erfc" => x.erfc(),
        "gamma" => x.gamma(),
        "gammaln" => x.lgamma(),
        _ => return None,
    })
}

fn binary(name: &str, a: Expr, b: Expr) -> Option<Value> {
    use Value::{Real, Truth};
    Some(match name {
        "add" => Real(a + b),
        "subtract" => Real(a - b),
        "multiply" => Real(a * b),
        "divide" => Real(a / b),
        "power" if b.as_constant() == Some(0.5) => Real(a.sqrt()),
        "power" => Real(a.powf(b)),
        "arctan2" => Real(a.atan2(b)),
        "minimum" => Real(a.min(b)),
        "maximum" => Real(a.max(b)),
        "less" => Truth(a.lt(b)),
        "less_equal" => Truth(a.le(b)),
        "greater" => Truth(a.gt(b)),
        "greater_equal" => Truth(a.ge(b)),
        "equal" => Truth(a.eq(b)),
        "not_equal" => Truth(a.ne(b)),
        _ => return None,
    })
}

fn apply(name: &str, operands: &[Value]) -> Option<Value> {
    match (name, operands) {
        ("logical_not", [x]) => Some(Value::Truth(!x.truth())),
        ("logical_and", [a, b]) => Some(Value::Truth(a.truth() & b.truth())),
        ("logical_or", [a, b]) => Some(Value::Truth(a.truth() | b.truth())),
        ("where", [test, then, otherwise]) => Some(Value::Real(test.truth().select(then.real(), otherwise.real()))),
        (_, [x]) => unary(name, x.real()).map(Value::Real),
        (_, [a, b]) => binary(name, a.real(), b.real()),
        _ => None,
    }
}

fn replay(steps: &[Step], inputs: &[Expr], outputs: &[usize]) -> Option<Vec<Expr>> {
    let mut values: Vec<Value> = Vec::with_capacity(steps.len());
    for step in steps {
        values.push(match step {
            Step::Input(index) => Value::Real(*inputs.get(*index)?),
            Step::Constant(value) => Value::Real((*value).into()),
            Step::Apply(name, operands) => {
                apply(name, &operands.iter().map(|&step| values.get(step).copied()).collect::<Option<Vec<_>>>()?)?
            }
        });
    }
    outputs.iter().map(|&step| Some(values.get(step)?.real())).collect()
}

/// The function of this many inputs whose values are those of the steps at `outputs`.
pub fn function(steps: &[Step], inputs: usize, outputs: &[usize]) -> Result<Function> {
    let function = Function::trace(inputs, |inputs| replay(steps, inputs, outputs).unwrap_or_default())?;
    if function.outputs() == outputs.len() { Ok(function) } else { Err(invalid("a trace is malformed")) }
}
