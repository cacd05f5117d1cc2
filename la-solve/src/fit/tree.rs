//! Combining the rows of each lane in parallel, in an order that only the lane's own length sets.

use std::ops::Range;

use la_core::program::build::{Builder, Int, Launch, Program};
use la_core::{Buffer, Context, Result, Scalar};

use super::ports::PORTS;
use super::problem::Problem;

/// How many parts one worker combines.
const FAN_IN: usize = 32;

/// What one worker does: some rows of a lane, or some parts from the level below.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub lane: Int,
    pub first: Int,
    pub end: Int,
}

impl Span {
    pub fn load() -> Self {
        let span = PORTS.spans;
        Self { lane: span.get(0), first: span.get(1), end: span.get(2) }
    }

    /// Runs `body` unless the lane has stopped.
    pub fn when_running(self, b: &Builder, body: impl FnOnce()) {
        b.when(PORTS.running.input.get(self.lane).ne(0), body);
    }
}

/// The spans of one launch's workers.
pub(super) struct Level<C: Context>(Buffer<i64, C>);

impl<C: Context> Level<C> {
    /// Cuts each lane's range into spans of `size`, and returns the workers of each lane as well.
    fn cut(context: &C, ranges: &[Range<usize>], size: usize) -> Result<(Self, Vec<Range<usize>>)> {
        let (mut spans, mut workers) = (Vec::new(), Vec::with_capacity(ranges.len()));
        for (lane, range) in ranges.iter().enumerate() {
            let before = spans.len() / 3;
            let span = |first: usize| [lane, first, range.end.min(first + size)].map(|index| index as i64);
            spans.extend(range.clone().step_by(size).flat_map(span));
            workers.push(before..spans.len() / 3);
        }
        Ok((Self(Buffer::from_vec(context, spans)?), workers))
    }

    pub fn workers(&self) -> usize {
        self.0.len() / 3
    }

    pub fn bind<'a, T: Scalar>(&'a self, launch: Launch<'a, T, C>) -> Launch<'a, T, C> {
        launch.input_buffer(PORTS.spans, &self.0, self.workers())
    }
}

/// Leaves that make parts from rows, levels that merge parts, and a root for each lane.
pub(super) struct Tree<C: Context> {
    pub leaves: Level<C>,
    inner: Vec<Level<C>>,
    roots: Level<C>,
}

impl<C: Context> Tree<C> {
    /// A tree over these rows of each lane, with `leaf_rows` to a leaf.
    pub fn new(context: &C, rows: &[Range<usize>], leaf_rows: usize) -> Result<Self> {
        let (leaves, mut parts) = Level::cut(context, rows, leaf_rows)?;
        let mut inner = Vec::new();
        while parts.iter().any(|parts| parts.len() > FAN_IN) {
            let (level, merged) = Level::cut(context, &parts, FAN_IN)?;
            inner.push(level);
            parts = merged;
        }
        let root = |(lane, parts): (usize, &Range<usize>)| [lane, parts.start, parts.end].map(|index| index as i64);
        let roots = Level(Buffer::from_vec(context, parts.iter().enumerate().flat_map(root).collect())?);
        Ok(Self { leaves, inner, roots })
    }

    /// Memory for parts of `len` reals.
    pub fn parts<T: Scalar>(&self, len: usize) -> Result<Parts<'_, T, C>> {
        let level = |level: &Level<C>| Buffer::scratch(level.0.context(), level.workers() * len);
        Ok(Parts {
            tree: self,
            levels: [&self.leaves].into_iter().chain(&self.inner).map(level).collect::<Result<_>>()?,
        })
    }
}

/// What the leaves and the inner levels of a tree write.
pub(super) struct Parts<'t, T: Scalar, C: Context> {
    tree: &'t Tree<C>,
    levels: Vec<Buffer<T, C>>,
}

impl<T: Scalar, C: Context> Parts<'_, T, C> {
    /// Runs a launch on the leaves that writes parts.
    pub fn fill<'a>(&'a mut self, launch: Launch<'a, T, C>) -> Result<()> {
        self.tree.leaves.bind(launch).output_buffer(PORTS.parts.output, &mut self.levels[0]).run()
    }

    /// Runs a program that merges parts on each inner level.
    pub fn merge(&mut self, problem: &Problem<'_, T, C>, program: &Program, running: &Buffer<i32, C>) -> Result<()> {
        for (at, level) in self.tree.inner.iter().enumerate() {
            let (below, above) = self.levels.split_at_mut(at + 1);
            let launch =
                level.bind(problem.launch(program, level.workers())).input_buffer(PORTS.running.input, running, 1);
            launch
                .input_buffer(PORTS.parts.input, &below[at], 1)
                .output_buffer(PORTS.parts.output, &mut above[0])
                .run()?;
        }
        Ok(())
    }

    /// Gives a launch of one worker for each lane the parts that are left to combine.
    pub fn bind_roots<'a>(&'a self, launch: Launch<'a, T, C>) -> Launch<'a, T, C> {
        self.tree.roots.bind(launch).input_buffer(PORTS.parts.input, &self.levels[self.tree.inner.len()], 1)
    }
}
