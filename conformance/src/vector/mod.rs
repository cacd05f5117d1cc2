//! The vector cases.

#[doc(hidden)]
#[macro_export]
macro_rules! vector_cases {
    ($settings:tt) => {
        $crate::cases!($settings, vector = $crate::vector, per_scalar: [], once: []);
    };
}
