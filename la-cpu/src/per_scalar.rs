//! Compiling each kernel once.
//!
//! A generic function is compiled in every crate that calls it, at that crate's optimisation level.
//! Kernels are therefore reached through statics, which makes this crate compile them.

use std::any::{Any, type_name};

use la_core::{Error, Result};

/// `per_scalar!(kernel as fn(&Cpu, Args<'_, T, Cpu>) -> R)` is `Ok` with the pointer to `kernel::<T>`,
/// where `T: Scalar` is in scope and `kernel` is generic over `T: Real`.
macro_rules! per_scalar {
    ($kernel:path as $signature:ty) => {{
        #[allow(clippy::type_complexity)]
        struct Entry<T: la_core::Scalar>($signature);
        static F32: Entry<f32> = Entry($kernel);
        static F64: Entry<f64> = Entry($kernel);
        $crate::per_scalar::pick::<T, Entry<T>>([&F32, &F64]).map(|entry| entry.0)
    }};
}

pub(crate) use per_scalar;

#[inline]
pub(crate) fn pick<T, Entry: Any>(entries: [&'static dyn Any; 2]) -> Result<&'static Entry> {
    entries
        .into_iter()
        .find_map(<dyn Any>::downcast_ref)
        .ok_or_else(|| Error::unavailable("cpu", format!("it has no kernels for {}", type_name::<T>())))
}
