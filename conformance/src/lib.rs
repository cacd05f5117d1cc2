//! The test suite that every manylane backend passes.
//!
//! One line in a backend's tests gives each case as a test of its own, such as
//! `cpu::vector::f32::axpby_broadcasts`:
//!
//! ```text
//! la_conformance::suite!(cpu, context: Cpu::new(), scalars: [f32, f64]);
//! la_conformance::suite!(#[ignore = "needs a GPU"] cuda, context: Cuda::new(0), scalars: [f32, f64], tuned: true);
//! ```
//!
//! `context` is evaluated for each test, and gives a `Result`: a context that does not open fails
//! the test. With `tuned: true`, a test also fails if any portable kernel body ran.

#[doc(hidden)]
pub mod dictionary;
#[doc(hidden)]
pub mod fit;
#[doc(hidden)]
pub mod harness;
#[doc(hidden)]
pub mod matrix;
#[doc(hidden)]
pub mod memory;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod ode;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod sharing;
#[doc(hidden)]
pub mod solver;
mod support;
#[doc(hidden)]
pub mod vector;

/// Stamps out the whole suite for one backend. See the [crate] documentation.
///
/// A last argument such as `areas: [vector_cases, matrix_cases]` keeps only those areas. The others
/// are `solver_cases`, `dictionary_cases`, `program_cases`, `random_program_cases`, `fit_cases`,
/// `ode_cases`, `model_cases`, `memory_cases` and `sharing_cases`.
#[macro_export]
macro_rules! suite {
    ($(#[$attribute:meta])* $name:ident, context: $context:expr, scalars: $scalars:tt $(, tuned: $tuned:expr)? $(,)?) => {
        $crate::suite!(
            $(#[$attribute])* $name, context: $context, scalars: $scalars $(, tuned: $tuned)?,
            areas: [
                vector_cases, matrix_cases, solver_cases, dictionary_cases, program_cases, random_program_cases,
                fit_cases, ode_cases, model_cases, memory_cases, sharing_cases
            ]
        );
    };
    ($(#[$attribute:meta])* $name:ident, context: $context:expr, scalars: $scalars:tt $(, tuned: $tuned:expr)?, areas: $areas:tt $(,)?) => {
        mod $name {
            use super::*;

            const TUNED: bool = false $(|| $tuned)?;

            fn open() -> impl $crate::harness::Context {
                $crate::harness::opened($context)
            }

            $crate::suite!(@areas $areas, ([$(#[$attribute])*], $scalars));
        }
    };
    (@areas [$($area:ident),*], $settings:tt) => {
        $($crate::$area!($settings);)*
    };
}
