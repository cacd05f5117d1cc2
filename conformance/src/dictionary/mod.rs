//! The dictionary cases.

#[doc(hidden)]
#[macro_export]
macro_rules! dictionary_cases {
    ($settings:tt) => {
        $crate::cases!($settings, dictionary = $crate::dictionary, per_scalar: [], once: []);
    };
}
