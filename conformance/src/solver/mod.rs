//! The solver cases.

#[doc(hidden)]
#[macro_export]
macro_rules! solver_cases {
    ($settings:tt) => {
        $crate::cases!($settings, solver = $crate::solver, per_scalar: [], once: []);
    };
}
