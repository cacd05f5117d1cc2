//! Whole solvers as lane programs: variables, loops that stop lane by lane, branches and arrays.
//!
//! An [`Interface`] declares what a program is given. [`Program::build`] records what one worker does with
//! that, and a [`Launch`] runs a worker for each lane, in one pass on any backend.
//!
//! ```
//! use manylane::prelude::*;
//! use manylane::program::build::{Interface, Launch, Program};
//!
//! // Counts the halvings that bring each lane's value below a bound.
//! let mut interface = Interface::new();
//! let (start, bound) = (interface.input("start"), interface.uniform("bound"));
//! let halvings = interface.output_of::<i32>("halvings");
//! let program = Program::build(&interface, |b| {
//!     let (x, count) = (b.var(start.get(0)), b.var_int(0));
//!     b.iterate(2000, || x.get().ge(bound.get()), |round| {
//!         x.set(0.5 * x.get());
//!         count.set(round + 1);
//!     });
//!     halvings.set(0, count.get());
//! })?;
//!
//! let cpu = Cpu::new()?;
//! let (values, mut counts) = (Vector::from_slice(&cpu, 1, 3, &[0.5, 8.0, 1e3])?, Buffer::zeros(&cpu, 3)?);
//! Launch::new(&program, &cpu, 3).input(start, &values).uniform(bound, 1.0).output_buffer(halvings, &mut counts).run()?;
//! assert_eq!(counts.to_vec()?, [0, 4, 10]);
//! # Ok::<(), manylane::Error>(())
//! ```
//!
//! Misuse that the types allow, such as a variable kept from another program, makes `build` or `run` return an
//! error. The rest does not compile. An input cannot be written:
//!
//! ```compile_fail,E0599
//! # use manylane::program::build::Interface;
//! Interface::new().input("x").set(0, 1.0);
//! ```
//!
//! A real is no index:
//!
//! ```compile_fail,E0277
//! # use manylane::program::build::Interface;
//! let x = Interface::new().input("x");
//! x.get(x.get(0));
//! ```
//!
//! Nor can generic code turn one kind of value into another:
//!
//! ```compile_fail,E0624
//! # use manylane::program::build::Symbol;
//! fn reinterpret<A: Symbol, B: Symbol>(a: A) -> B {
//!     B::wrap(a.value())
//! }
//! ```

mod array;
mod builder;
mod finish;
mod int;
mod interface;
mod launch;
mod program;
mod symbol;
#[cfg(test)]
mod tests;

pub use array::{Input, Output, Scratch, Stored};
pub use builder::{Builder, Var};
pub use int::{Int, rough_exp2, rough_log2, rough_recip};
pub use interface::{Interface, Uniform};
pub use launch::Launch;
pub(super) use launch::Sharing;
pub use program::Program;
pub use symbol::Symbol;
