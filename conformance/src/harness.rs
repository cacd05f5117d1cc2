//! What the suite's macros expand to.

use std::fmt::Display;

pub use la_core::Context;

/// What a case returns. It may also panic.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// The context, or a failed test.
pub fn opened<C: Context>(context: Result<C, impl Display>) -> C {
    context.unwrap_or_else(|error| panic!("the context did not open: {error}"))
}

/// Runs one case, and checks what it left behind.
pub fn run<C: Context>(context: C, tuned: bool, case: impl FnOnce(&C) -> Outcome) {
    if let Err(error) = case(&context).and_then(|()| Ok(context.synchronize()?)) {
        panic!("{error}");
    }
    let portable = context.traffic().portable;
    assert!(!tuned || portable == 0, "portable kernel bodies handled {portable} bytes on the host");
}

/// Names the tests of one module of this crate:
///
/// - `per_scalar`: `fn case<T: Scalar, C: Context>(context: &C) -> Outcome`
/// - `once`: `fn case<C: Context>(context: &C) -> Outcome`
/// - `two_contexts`: `fn case<C: Context>(context: &C, other: &C) -> Outcome`
#[doc(hidden)]
#[macro_export]
macro_rules! cases {
    (
        ($attributes:tt, [$($scalar:ident),*]), $name:ident = $module:path,
        per_scalar: $per_scalar:tt, once: [$($once:ident),* $(,)?] $(, two_contexts: [$($two:ident),* $(,)?])? $(,)?
    ) => {
        #[allow(unused_imports)]
        mod $name {
            use super::{TUNED, open};
            use $module as bodies;

            $($crate::cases!(@scalar $attributes, $scalar, $per_scalar);)*
            $($crate::cases!(@test $attributes, $once, bodies::$once);)*
            $($($crate::cases!(@test $attributes, $two, |context| bodies::$two(context, &open()));)*)?
        }
    };
    (@scalar $attributes:tt, $scalar:ident, [$($case:ident),* $(,)?]) => {
        mod $scalar {
            use super::{TUNED, bodies, open};

            $($crate::cases!(@test $attributes, $case, bodies::$case::<::core::primitive::$scalar, _>);)*
        }
    };
    (@test [$(#[$attribute:meta])*], $case:ident, $body:expr) => {
        #[test]
        $(#[$attribute])*
        fn $case() {
            $crate::harness::run(open(), TUNED, $body);
        }
    };
}
