//! The matrix cases.

#[doc(hidden)]
#[macro_export]
macro_rules! matrix_cases {
    ($settings:tt) => {
        $crate::cases!($settings, matrix = $crate::matrix, per_scalar: [], once: []);
    };
}
