//! What is compiled from a system, for each way of solving it.

use la_core::Result;
use la_core::backend::check;
use la_core::program::build::Program;
use la_core::program::{Expr, Function};

use super::equations::entry;
use super::solver::OdeMethod;
use super::system::{MAX_STATES, Ode};
use super::{OPERATION, bdf, fused, invalid, rosenbrock, tsit5};

/// The most states for the method that factors inside a lane program.
const MAX_ROSENBROCK_STATES: usize = 256;

/// The options that change the programs. The others are uniforms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub method: OdeMethod,
    pub doses: bool,
    pub sensitivities: bool,
    pub atol_per_state: bool,
    pub max_step: bool,
}

/// A system with its sensitivity equations, if they are wanted.
pub(super) struct Model<'a> {
    pub ode: &'a Ode,
    pub variant: Variant,
    /// 1 for the state, and 1 for its derivative by each parameter.
    pub blocks: usize,
    /// The rate of every block, from the time, every block and the parameters.
    pub rate: Function,
}

#[derive(Debug)]
pub(super) enum Plan {
    Fused(Box<Program>),
    Bdf(Box<bdf::Programs>),
}

impl Variant {
    pub fn blocks(self, ode: &Ode) -> usize {
        if self.sensitivities { 1 + ode.parameters } else { 1 }
    }

    fn check(self, ode: &Ode) -> Result<()> {
        check::limit(OPERATION, "the number of states and sensitivities", MAX_STATES, ode.states * self.blocks(ode))?;
        let resets = ode.events.iter().any(|event| event.reset.is_some());
        if self.sensitivities && resets && ode.mass.is_some() {
            return Err(invalid("sensitivities cannot be carried through a reset when there is a mass matrix"));
        }
        match self.method {
            OdeMethod::Tsit5 if ode.mass.is_some() => Err(invalid("a mass matrix needs Rosenbrock or BDF")),
            OdeMethod::Rosenbrock => {
                let what = "the number of states for Rosenbrock (BDF takes more)";
                check::limit(OPERATION, what, MAX_ROSENBROCK_STATES, ode.states)
            }
            _ => Ok(()),
        }
    }
}

impl Plan {
    pub fn new(ode: &Ode, variant: Variant) -> Result<Self> {
        variant.check(ode)?;
        let blocks = variant.blocks(ode);
        let rate = if blocks > 1 { with_sensitivities(ode)? } else { ode.rate.clone() };
        let model = Model { ode, variant, blocks, rate };
        Ok(match variant.method {
            OdeMethod::Tsit5 => Self::Fused(fused::program(&model, tsit5::attempt)?.into()),
            OdeMethod::Rosenbrock => Self::Fused(fused::program(&model, rosenbrock::attempt)?.into()),
            OdeMethod::Bdf => Self::Bdf(Box::new(bdf::Programs::new(&model)?)),
        })
    }
}

/// Calls a function of the time, the states and the parameters. Its values are followed by their
/// derivatives by each parameter, given the sensitivities in `y` and those of the time.
pub(super) fn with_derivatives(
    function: &Function,
    (t, t_derivatives): (Expr, &[Expr]),
    y: &[Expr],
    parameters: &[Expr],
) -> Vec<Expr> {
    let (count, n) = (parameters.len(), function.inputs() - 1 - parameters.len());
    let (values, gradients) = function.chain(&[&[t], &y[..n], parameters].concat(), |k| match k {
        0 => t_derivatives.iter().copied().enumerate().collect(),
        _ if k <= n => (0..count).map(|j| (j, y[(1 + j) * n + k - 1])).collect(),
        _ => vec![(k - 1 - n, 1.0.into())],
    });
    let block = |j| gradients.iter().map(move |gradient| entry(gradient, j).unwrap_or(0.0.into()));
    values.into_iter().chain((0..count).flat_map(block)).collect()
}

fn with_sensitivities(ode: &Ode) -> Result<Function> {
    let size = ode.states * (1 + ode.parameters);
    Function::trace(1 + size + ode.parameters, |x| {
        with_derivatives(&ode.rate, (x[0], &[]), &x[1..=size], &x[1 + size..])
    })
}
