//! Solving some lanes of a batch as a batch of their own.

use la_core::program::Expr;
use la_core::program::build::{Input, Interface, Launch, Output, Program, Stored};
use la_core::{Buffer, Context, Result, Scalar, Vector, VectorView};

use super::problem::Problem;
use super::solution::OdeSolution;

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

/// Calls `solve` on the problem of the `chosen` lanes.
pub(super) fn solve<T: Scalar, C: Context, R>(
    problem: &Problem<'_, T, C>,
    chosen: &[usize],
    solve: impl FnOnce(&Problem<'_, T, C>) -> Result<R>,
) -> Result<R> {
    let (context, lanes) = (problem.context(), problem.lanes);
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
    solve(&Problem { inputs, lanes: chosen.len(), ..*problem })
}

/// Puts the results of some lanes in their places among all.
pub(super) struct Scatter<C: Context> {
    sources: Buffer<i64, C>,
}

impl<C: Context> Scatter<C> {
    pub fn new<T: Scalar>(problem: &Problem<'_, T, C>, chosen: &[usize]) -> Result<Self> {
        Self::of_some(problem, chosen, |_| true)
    }

    /// Leaves out the results whose position among the `chosen` is not wanted.
    pub fn of_some<T: Scalar>(
        problem: &Problem<'_, T, C>,
        chosen: &[usize],
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let mut sources = vec![-1_i64; problem.lanes];
        for (place, &lane) in chosen.iter().enumerate().filter(|&(place, _)| is_wanted(place)) {
            sources[lane] = place as i64;
        }
        Ok(Self { sources: Buffer::from_vec(problem.context(), sources)? })
    }

    pub fn solution<T: Scalar>(&self, few: &mut OdeSolution<T, C>, all: &mut OdeSolution<T, C>) -> Result<()> {
        let (reals, few, all) = (LaneCopy::<Expr>::new()?, few.arrays(), all.arrays());
        for ((_, from), (_, to)) in few.reals.iter().zip(all.reals) {
            let from = from.view().reshape(from.len() * from.lanes(), 1)?;
            reals.launch(&self.sources).input(reals.from, from).output(reals.to, to).run()?;
        }
        LaneCopy::<i32>::new()?.copy_buffer::<T, C>(&self.sources, few.counts, all.counts)?;
        LaneCopy::<u32>::new()?.copy_buffer::<T, C>(&self.sources, few.status, all.status)
    }

    pub fn flags<T: Scalar>(&self, few: &Buffer<u8, C>, all: &mut Buffer<u8, C>) -> Result<()> {
        LaneCopy::<bool>::new()?.copy_buffer::<T, C>(&self.sources, few, all)
    }
}
