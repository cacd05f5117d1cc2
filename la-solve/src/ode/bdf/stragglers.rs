//! A retired lane skips the costly operations but not all of them. So when few lanes are left and
//! they go on for long, they start again as a batch of their own, and take the same steps there.

use la_core::program::Expr;
use la_core::program::build::{Input, Interface, Launch, Output, Program, Stored};
use la_core::{Buffer, Context, Result, Scalar, Vector, VectorView};

use crate::ode::problem::Problem;
use crate::ode::solution::OdeSolution;

/// Lanes count as few when they are at most one in this many.
const SPARSENESS: usize = 8;
/// A batch smaller than this costs no more than its launches do.
const LEAST_LANES: usize = 64;

/// Waits as long as starting again would cost, which is never much worse than the best choice.
#[derive(Default)]
pub(super) struct Patience {
    readbacks: usize,
    sparse_readbacks: usize,
}

impl Patience {
    pub fn has_run_out(&mut self, left: usize, lanes: usize) -> bool {
        self.readbacks += 1;
        self.sparse_readbacks += usize::from(left * SPARSENESS <= lanes);
        lanes >= LEAST_LANES && self.sparse_readbacks > 1 && self.sparse_readbacks * lanes >= self.readbacks * left
    }
}

/// Copies lane `sources[lane]` of the dense array `from` to each lane of `to`, unless that is negative.
struct LaneCopy<E: Stored> {
    program: Program,
    sources: Input<i64>,
    /// All lanes as one.
    from: Input<E>,
    to: Output<E>,
}

impl<E: Stored> LaneCopy<E> {
    fn new() -> Result<Self> {
        let mut interface = Interface::new();
        let sources = interface.input_of::<i64>("sources");
        let (from, to) = (interface.input_of::<E>("from"), interface.output_of::<E>("to"));
        let program = Program::build(&interface, |b| {
            let source = sources.get(0);
            b.when(source.ge(0), || b.for_range(0, to.length(), |k| to.set(k, from.get(source * to.length() + k))));
        })?;
        Ok(Self { program, sources, from, to })
    }

    fn launch<'a, T: Scalar, C: Context>(&'a self, sources: &'a Buffer<i64, C>) -> Launch<'a, T, C> {
        Launch::new(&self.program, sources.context(), sources.len()).input_buffer(self.sources, sources, sources.len())
    }

    fn copy_buffer<T: Scalar, C: Context>(
        &self,
        sources: &Buffer<i64, C>,
        from: &Buffer<E::Element<T>, C>,
        to: &mut Buffer<E::Element<T>, C>,
    ) -> Result<()> {
        self.launch::<T, C>(sources).input_buffer(self.from, from, 1).output_buffer(self.to, to).run()
    }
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
    let reals = LaneCopy::<Expr>::new()?;
    let gather = |input: &VectorView<'_, T, C>| {
        let (all, repeat) = (input.to_vector()?.into_buffer(), lanes / input.lanes());
        let count = if input.lanes() == 1 { 1 } else { chosen.len() };
        let sources = Buffer::from_vec(context, chosen[..count].iter().map(|lane| (lane / repeat) as i64).collect())?;
        let mut some = Vector::scratch(context, input.len(), count)?;
        reals.launch(&sources).input_buffer(reals.from, &all, 1).output(reals.to, &mut some).run()?;
        Ok(some)
    };
    let gathered = problem.inputs.try_map(gather)?;
    let inputs = gathered.try_map(|input| Ok(input.view()))?;
    let mut solved = solve(&Problem { inputs, lanes: chosen.len(), ..*problem })?;

    let mut sources = vec![-1_i64; lanes];
    chosen.iter().zip(0..).for_each(|(&lane, place)| sources[lane] = place);
    let sources = Buffer::from_vec(context, sources)?;
    let (few, all) = (solved.arrays(), solution.arrays());
    for ((_, from), (_, to)) in few.reals.iter().zip(all.reals) {
        let from = from.view().reshape(from.len() * from.lanes(), 1)?;
        reals.launch(&sources).input(reals.from, from).output(reals.to, to).run()?;
    }
    LaneCopy::<i32>::new()?.copy_buffer::<T, C>(&sources, few.counts, all.counts)?;
    LaneCopy::<u32>::new()?.copy_buffer::<T, C>(&sources, few.status, all.status)
}
