//! The three kinds of symbolic value.

use super::Int;
use crate::program::ir::Type;
use crate::program::trace::Value;
use crate::program::{Condition, Expr};

/// [`Expr`], [`Int`] or [`Condition`].
#[expect(private_bounds, reason = "other crates must not be able to change the kind of a value")]
pub trait Symbol: Recorded {}

pub(in crate::program) trait Recorded: Copy {
    const TYPE: Type;
    fn wrap(value: Value) -> Self;
    fn value(self) -> Value;
}

macro_rules! symbols {
    ($($symbol:ident => $kind:ident),*) => {$(
        impl Symbol for $symbol {}

        impl Recorded for $symbol {
            const TYPE: Type = Type::$kind;

            fn wrap(value: Value) -> Self {
                Self(value)
            }

            fn value(self) -> Value {
                self.0
            }
        }
    )*};
}
symbols!(Expr => Real, Int => Int, Condition => Bool);
