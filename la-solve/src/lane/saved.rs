//! The variables that a lane keeps from one launch to the next.

use la_core::backend::check;
use la_core::program::build::{Builder, Int, Interface, Launch, Var};
use la_core::program::{Condition, Expr};
use la_core::{Buffer, Context, Result, Scalar};

use super::ports::{Declare, Passed};
use super::unroll::LocalArray;

/// The arrays that saved state passes through.
#[derive(Clone, Copy)]
pub(crate) struct SavedPorts {
    reals: Passed,
    ints: Passed<i64>,
}

impl Declare for SavedPorts {
    fn declare(interface: &mut Interface, name: &'static str) -> Self {
        Self { reals: Declare::declare(interface, name), ints: Declare::declare(interface, name) }
    }
}

/// How many reals and integers a lane saves. A flag is an integer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SavedLen {
    reals: usize,
    ints: usize,
}

/// Where variables get their first values.
#[derive(Clone, Copy)]
enum Source {
    /// From their declarations.
    Fresh,
    /// From the worker's own saved state.
    Own(SavedPorts),
    /// From one lane's part of the state of all lanes.
    Lane { ports: SavedPorts, lane: Int, len: SavedLen },
}

enum Entry {
    Real(Var),
    Array(LocalArray),
    Int(Var<Int>),
    Flag(Var<Condition>),
}

/// Declares a lane's variables. The programs of one solver declare the same ones in the same order, or
/// the first few of them. A fused solver has one program, and never stores them.
pub(crate) struct SavedState<'b> {
    b: &'b Builder,
    source: Source,
    /// Each variable, with its position among the reals or the integers.
    entries: Vec<(usize, Entry)>,
    len: SavedLen,
}

impl<'b> SavedState<'b> {
    /// Variables that start as they are declared.
    pub fn fresh(b: &'b Builder) -> Self {
        Self { b, source: Source::Fresh, entries: Vec::new(), len: SavedLen::default() }
    }

    /// Variables that start as the last program [stored](Self::store) them.
    pub fn resumed(b: &'b Builder, ports: SavedPorts) -> Self {
        Self { source: Source::Own(ports), ..Self::fresh(b) }
    }

    /// The same for a worker that only reads the state of some lane, which is [shared](SavedBuffers::share).
    pub fn of_lane(b: &'b Builder, ports: SavedPorts, lane: Int, len: SavedLen) -> Self {
        Self { source: Source::Lane { ports, lane, len }, ..Self::fresh(b) }
    }

    /// The size of what has been declared.
    pub fn len(&self) -> SavedLen {
        self.len
    }

    fn saved_real(&self, position: Int) -> Option<Expr> {
        match self.source {
            Source::Fresh => None,
            Source::Own(ports) => Some(ports.reals.output.get(position)),
            Source::Lane { ports, lane, len } => Some(ports.reals.input.get(lane * len.reals + position)),
        }
    }

    fn next_saved_int(&self) -> Option<Int> {
        match self.source {
            Source::Fresh => None,
            Source::Own(ports) => Some(ports.ints.output.get(self.len.ints)),
            Source::Lane { ports, lane, len } => Some(ports.ints.input.get(lane * len.ints + self.len.ints)),
        }
    }

    fn add(&mut self, entry: Entry) {
        let (count, added) = match &entry {
            Entry::Real(_) => (&mut self.len.reals, 1),
            Entry::Array(array) => (&mut self.len.reals, array.len()),
            Entry::Int(_) | Entry::Flag(_) => (&mut self.len.ints, 1),
        };
        self.entries.push((*count, entry));
        *count += added;
    }

    pub fn real(&mut self, initial: impl Into<Expr>) -> Var {
        let variable = self.b.var(self.saved_real(self.len.reals.into()).unwrap_or(initial.into()));
        self.add(Entry::Real(variable));
        variable
    }

    pub fn int(&mut self, initial: impl Into<Int>) -> Var<Int> {
        let variable = self.b.var_int(self.next_saved_int().unwrap_or(initial.into()));
        self.add(Entry::Int(variable));
        variable
    }

    pub fn flag(&mut self, initial: bool) -> Var<Condition> {
        let variable = self.b.var_bool(self.next_saved_int().map_or(initial.into(), |saved| saved.ne(0)));
        self.add(Entry::Flag(variable));
        variable
    }

    /// Declares an array that has been given its initial values.
    pub fn array(&mut self, array: LocalArray) -> LocalArray {
        if !matches!(self.source, Source::Fresh) {
            let saved = |k: Int| self.saved_real(k + self.len.reals).expect("the state is not fresh");
            array.each(self.b, |k| array.set(k, saved(k)));
        }
        self.add(Entry::Array(array.clone()));
        array
    }

    /// Stores the variables for the next program.
    pub fn store(&self, ports: SavedPorts) {
        let (reals, ints) = (ports.reals.output, ports.ints.output);
        for (position, entry) in &self.entries {
            match entry {
                Entry::Real(variable) => reals.set(*position, variable.get()),
                Entry::Array(array) => array.each(self.b, |k| reals.set(k + *position, array.get(k))),
                Entry::Int(variable) => ints.set(*position, variable.get()),
                Entry::Flag(variable) => ints.set(*position, Int::select(variable.get(), 1, 0)),
            }
        }
    }
}

/// The saved state of every lane.
pub(crate) struct SavedBuffers<T: Scalar, C: Context> {
    ports: SavedPorts,
    reals: Buffer<T, C>,
    ints: Buffer<i64, C>,
}

impl<T: Scalar, C: Context> SavedBuffers<T, C> {
    /// Room for the state, which the first program must store.
    pub fn scratch(context: &C, ports: SavedPorts, len: SavedLen, lanes: usize) -> Result<Self> {
        let total = |len| check::count("saving state", &[len, lanes]);
        Ok(Self {
            ports,
            reals: Buffer::scratch(context, total(len.reals)?)?,
            ints: Buffer::scratch(context, total(len.ints)?)?,
        })
    }

    /// Gives each worker the state of its own lane.
    pub fn bind<'a>(&'a mut self, launch: Launch<'a, T, C>) -> Launch<'a, T, C> {
        let SavedPorts { reals, ints } = self.ports;
        launch.output_buffer(reals.output, &mut self.reals).output_buffer(ints.output, &mut self.ints)
    }

    /// Lets every worker read the state of all lanes.
    pub fn share<'a>(&'a self, launch: Launch<'a, T, C>) -> Launch<'a, T, C> {
        let SavedPorts { reals, ints } = self.ports;
        launch.input_buffer(reals.input, &self.reals, 1).input_buffer(ints.input, &self.ints, 1)
    }
}
