//! A retired lane skips the costly operations but not all of them. So when few lanes are left and
//! they go on for long, they start again as a batch of their own, and take the same steps there.

use la_core::program::build::{Array, Builder, Launch, Program, Symbol};
use la_core::{Buffer, Context, Result, Scalar, Vector};

use crate::ode::problem::Problem;
use crate::ode::solution::OdeSolution;

/// Lanes count as few when they are at most one in this many.
const SPARSENESS: usize = 8;
/// A batch smaller than this costs no more than its launches do.
const LEAST_LANES: usize = 64;

/// Waits as long as starting again would cost, which is never much worse than the best choice.
#[derive(Default)]
pub(super) struct Patience {
    looks: usize,
    sparse_looks: usize,
}

impl Patience {
    pub fn has_run_out(&mut self, left: usize, lanes: usize) -> bool {
        self.looks += 1;
        self.sparse_looks += usize::from(left * SPARSENESS <= lanes);
        lanes >= LEAST_LANES && self.sparse_looks > 1 && self.sparse_looks * lanes >= self.looks * left
    }
}

/// Copies lane `sources[lane]` of the dense array `from` to each lane of `to`, unless that is negative.
fn copying<S: Symbol>(arrays: fn(&Builder) -> (Array<S>, Array<S>)) -> Result<Program> {
    Program::build(|b| {
        let ((from, to), source) = (arrays(b), b.input_i64("sources").get(0));
        b.when(source.ge(0), || b.for_range(0, to.length(), |k| to.set(k, from.get(source * to.length() + k))));
    })
}

type Solve<'a, T, C> = dyn FnMut(&Problem<'_, T, C>) -> Result<OdeSolution<T, C>> + 'a;

/// Solves the lanes that are still `running`, and puts their results into `solution`.
pub(super) fn solve_apart<T: Scalar, C: Context>(
    problem: &Problem<'_, T, C>,
    running: &[i32],
    solution: &mut OdeSolution<T, C>,
    solve: &mut Solve<'_, T, C>,
) -> Result<()> {
    let (context, lanes) = (problem.context(), problem.lanes);
    let chosen: Vec<usize> = (0..lanes).filter(|&lane| running[lane] != 0).collect();
    let reals = copying(|b| (b.input("from"), b.output("to")))?;
    let mut inputs = Vec::new();
    for input in problem.inputs {
        let (all, repeat) = (input.to_vector()?.into_buffer(), lanes / input.lanes());
        let count = if input.lanes() == 1 { 1 } else { chosen.len() };
        let sources = Buffer::from_vec(context, chosen[..count].iter().map(|lane| (lane / repeat) as i64).collect())?;
        let mut some = Vector::scratch(context, input.len(), count)?;
        let launch = Launch::new(&reals, context, count).input_buffer("sources", &sources, count);
        launch.input_buffer("from", &all, 1).output("to", &mut some).run()?;
        inputs.push(some);
    }
    let mut solved =
        solve(&Problem { inputs: std::array::from_fn(|k| inputs[k].view()), lanes: chosen.len(), ..*problem })?;

    let mut sources = vec![-1_i64; lanes];
    chosen.iter().zip(0..).for_each(|(&lane, place)| sources[lane] = place);
    let sources = Buffer::from_vec(context, sources)?;
    let back = |program| Launch::<T, C>::new(program, context, lanes).input_buffer("sources", &sources, lanes);
    let (from, to) = (solved.parts(), solution.parts());
    let counts = copying(|b| (b.input_i32("from"), b.output_i32("to")))?;
    let statuses = copying(|b| (b.input_u32("from"), b.output_u32("to")))?;
    for ((_, from), (_, to)) in from.0.iter().zip(to.0) {
        back(&reals).input("from", from.view().reshape(from.len() * from.lanes(), 1)?).output("to", to).run()?;
    }
    back(&counts).input_buffer("from", from.1, 1).output_buffer("to", to.1).run()?;
    back(&statuses).input_buffer("from", from.2, 1).output_buffer("to", to.2).run()
}
