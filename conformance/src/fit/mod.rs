//! The fit cases.

#[doc(hidden)]
#[macro_export]
macro_rules! fit_cases {
    ($settings:tt) => {
        $crate::cases!($settings, fit = $crate::fit, per_scalar: [], once: []);
    };
}
