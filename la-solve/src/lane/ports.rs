//! Declaring the interface that all programs of one solver share.

use la_core::program::Condition;
use la_core::program::Expr;
use la_core::program::build::{Input, Int, Interface, Output, Stored, Uniform};

/// A handle, or several that belong together.
pub(crate) trait Declare {
    fn declare(interface: &mut Interface, name: &'static str) -> Self;
}

impl<E: Stored> Declare for Input<E> {
    fn declare(interface: &mut Interface, name: &'static str) -> Self {
        interface.input_of(name)
    }
}

impl<E: Stored> Declare for Output<E> {
    fn declare(interface: &mut Interface, name: &'static str) -> Self {
        interface.output_of(name)
    }
}

impl Declare for Uniform {
    fn declare(interface: &mut Interface, name: &'static str) -> Self {
        interface.uniform(name)
    }
}

impl Declare for Uniform<Int> {
    fn declare(interface: &mut Interface, name: &'static str) -> Self {
        interface.uniform_int(name)
    }
}

impl Declare for Uniform<Condition> {
    fn declare(interface: &mut Interface, name: &'static str) -> Self {
        interface.uniform_bool(name)
    }
}

impl<D: Declare, const N: usize> Declare for [D; N] {
    fn declare(interface: &mut Interface, name: &'static str) -> Self {
        std::array::from_fn(|_| D::declare(interface, name))
    }
}

/// An array that one program writes and others only read.
#[derive(Clone, Copy)]
pub(crate) struct Passed<E: Stored = Expr> {
    pub input: Input<E>,
    pub output: Output<E>,
}

impl<E: Stored> Declare for Passed<E> {
    fn declare(interface: &mut Interface, name: &'static str) -> Self {
        Self { input: interface.input_of(name), output: interface.output_of(name) }
    }
}

/// Defines `PORTS`, which has these fields, and `build_program`, whose programs can use them.
macro_rules! ports {
    ($($(#[$doc:meta])* $name:ident: $kind:ty,)*) => {
        pub(super) struct Ports {
            interface: la_core::program::build::Interface,
            $($(#[$doc])* pub $name: $kind,)*
        }

        pub(super) static PORTS: std::sync::LazyLock<Ports> = std::sync::LazyLock::new(|| {
            let mut interface = la_core::program::build::Interface::new();
            Ports { $($name: $crate::lane::Declare::declare(&mut interface, stringify!($name)),)* interface }
        });

        pub(super) fn build_program(
            body: impl FnOnce(&la_core::program::build::Builder),
        ) -> la_core::Result<la_core::program::build::Program> {
            la_core::program::build::Program::build(&PORTS.interface, body)
        }
    };
}
pub(crate) use ports;
