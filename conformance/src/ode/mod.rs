//! The ode cases.

#[doc(hidden)]
#[macro_export]
macro_rules! ode_cases {
    ($settings:tt) => {
        $crate::cases!($settings, ode = $crate::ode, per_scalar: [], once: []);
    };
}
