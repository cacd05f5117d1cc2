//! The inputs of a prepared map or reduction: as its closure sees them, and as a call gives them.

use std::cell::Cell;

use crate::backend::{Layout, check};
use crate::program::Expr;
use crate::program::build::{Builder, Input, Int, Interface, Launch, Sharing, Stored};
use crate::{Buffer, Context, Error, Result, Scalar, VectorView};

/// Where the closure of a prepared map or reduction is computing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Site<'a> {
    /// The lane, from 0.
    pub lane: Int,
    /// The element within the lane, from 0.
    pub element: Int,
    /// For variables, loops and branches.
    pub builder: &'a Builder,
}

/// The handles that one input may be bound to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ports {
    /// Reals, of which a worker sees a whole lane or more.
    lane: Input,
    /// The same, of which it sees only its own element.
    element: Input,
    integers: Input<i32>,
}

impl Ports {
    pub fn declare(interface: &mut Interface) -> Self {
        let name = "an input";
        Self { lane: interface.input(name), element: interface.input(name), integers: interface.input_of(name) }
    }
}

/// What a worker's slice of an input holds.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reach {
    /// Only its own element, which is the fastest to load. Its lane is bound separately.
    Element,
    Lane,
    /// Every lane. That of the site starts at `start`.
    AllLanes {
        start: Int,
        len: Int,
    },
}

/// How a closure has read an input.
#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    by_element: bool,
    as_reals: bool,
    as_integers: bool,
}

/// An input of a prepared map or reduction, as its closure sees it.
#[derive(Debug)]
pub struct MapOperand {
    ports: Ports,
    reach: Reach,
    element: Int,
    reading: Cell<Reading>,
}

impl MapOperand {
    pub(super) fn new(ports: Ports, reach: Reach, element: Int) -> Self {
        Self { ports, reach, element, reading: Cell::default() }
    }

    /// The site's element. The input must be as long as the operation's lanes, or have length 1.
    pub fn value(&self) -> Expr {
        self.reading.update(|reading| Reading { by_element: true, as_reals: true, ..reading });
        match self.reach {
            Reach::Element => self.ports.element.get(0),
            _ => self.own_element(self.ports.lane),
        }
    }

    /// The same, of an input of [integers](Argument::integers).
    pub fn integer(&self) -> Int {
        self.reading.update(|reading| Reading { by_element: true, as_integers: true, ..reading });
        match self.reach {
            Reach::Element => self.ports.integers.get(0),
            _ => self.own_element(self.ports.integers),
        }
    }

    /// Any element of the site's lane, or NaN if there is none at `index`. An input that is read only
    /// in this way may have any length. In a map, a constant index out of range is an error instead.
    pub fn get(&self, index: impl Into<Int>) -> Expr {
        self.reading.update(|reading| Reading { as_reals: true, ..reading });
        let index = index.into();
        self.ports.lane.get(match self.reach {
            Reach::AllLanes { start, len } => Int::select(index.ge(0) & index.lt(len), start + index, -1),
            _ => index,
        })
    }

    /// The length of a lane of reals.
    pub fn length(&self) -> Int {
        self.reading.update(|reading| Reading { as_reals: true, ..reading });
        match self.reach {
            Reach::AllLanes { len, .. } => len,
            _ => self.ports.lane.length(),
        }
    }

    fn own_element<E: Stored>(&self, input: Input<E>) -> E::Symbol {
        let within = |len: Int| Int::select(len.eq(1), 0, self.element);
        input.get(match self.reach {
            Reach::AllLanes { start, len } => start + within(len),
            _ => within(input.length()),
        })
    }

    /// What a call needs to know of the input, once the closure has run.
    pub(super) fn into_parameter(self) -> Parameter {
        Parameter { ports: self.ports, reading: self.reading.get() }
    }
}

/// An input of one call of a prepared map or reduction. A vector or a view converts into it.
#[derive(Debug)]
pub struct Argument<'a, T: Scalar, C: Context> {
    data: Data<'a, T, C>,
    pub(super) layout: Layout,
}

#[derive(Debug)]
enum Data<'a, T: Scalar, C: Context> {
    Reals(&'a Buffer<T, C>),
    Integers(&'a Buffer<i32, C>),
}

impl<'a, T: Scalar, C: Context, V: Into<VectorView<'a, T, C>>> From<V> for Argument<'a, T, C> {
    fn from(reals: V) -> Self {
        let view = reals.into();
        Self { data: Data::Reals(view.data), layout: view.layout }
    }
}

impl<'a, T: Scalar, C: Context> Argument<'a, T, C> {
    /// Indices or flags, as `lanes` equal lanes, which the closure reads with [`MapOperand::integer`].
    ///
    /// # Errors
    /// If the buffer does not divide into that many lanes.
    pub fn integers(buffer: &'a Buffer<i32, C>, lanes: usize) -> Result<Self> {
        let len = buffer.len().checked_div(lanes).unwrap_or(0);
        check::size("Argument::integers", "the length of a buffer of equal lanes", len * lanes, buffer.len())?;
        Ok(Self { data: Data::Integers(buffer), layout: Layout::dense(len, lanes) })
    }

    pub(super) fn context(&self) -> &'a C {
        match self.data {
            Data::Reals(buffer) => buffer.context(),
            Data::Integers(buffer) => buffer.context(),
        }
    }
}

/// An input of a traced closure.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parameter {
    ports: Ports,
    reading: Reading,
}

impl Parameter {
    pub fn is_read_by_element(&self) -> bool {
        self.reading.by_element
    }

    /// Checks the argument at this position, in an operation on lanes of `len` elements.
    pub fn check<T: Scalar, C: Context>(
        &self,
        operation: &'static str,
        position: usize,
        argument: &Argument<'_, T, C>,
        len: usize,
    ) -> Result<()> {
        let mismatch = match argument.data {
            Data::Reals(_) => self.reading.as_integers.then_some("holds reals, but is read as integers"),
            Data::Integers(_) => self.reading.as_reals.then_some("holds integers, but is read as reals"),
        };
        if let Some(mismatch) = mismatch {
            return Err(Error::invalid(operation, format!("input {position} {mismatch}")));
        }
        if self.reading.by_element && argument.layout.len != 1 {
            check::size(operation, "an input's length", len, argument.layout.len)?;
        }
        Ok(())
    }

    /// Binds the argument as if it had this layout, for operands whose [`Reach`] is a lane or all lanes.
    pub fn bind_lanes<'a, T: Scalar, C: Context>(
        &self,
        launch: Launch<'a, T, C>,
        argument: &Argument<'a, T, C>,
        layout: Layout,
    ) -> Launch<'a, T, C> {
        match argument.data {
            Data::Reals(buffer) => launch.source(self.ports.lane, buffer, Ok(layout), Sharing::Lane),
            Data::Integers(buffer) => launch.source(self.ports.integers, buffer, Ok(layout), Sharing::Lane),
        }
    }

    /// Binds the argument for operands whose [`Reach`] is an element.
    pub fn bind_elements<'a, T: Scalar, C: Context>(
        &self,
        launch: Launch<'a, T, C>,
        argument: &Argument<'a, T, C>,
    ) -> Launch<'a, T, C> {
        let layout = argument.layout;
        let sharing = if self.reading.by_element && layout.len != 1 { Sharing::Item } else { Sharing::Lane };
        match argument.data {
            Data::Reals(buffer) => {
                self.bind_lanes(launch, argument, layout).source(self.ports.element, buffer, Ok(layout), sharing)
            }
            Data::Integers(buffer) => launch.source(self.ports.integers, buffer, Ok(layout), sharing),
        }
    }
}
