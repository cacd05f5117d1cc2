//! The program cases.

#[doc(hidden)]
#[macro_export]
macro_rules! program_cases {
    ($settings:tt) => {
        $crate::cases!($settings, program = $crate::program, per_scalar: [], once: []);
    };
}
