//! SIMD vectors that are generic over the scalar as well as the instruction set.
//!
//! Code that uses them must be `#[inline(always)]` all the way up to a [`pulp::WithSimd`], or it is
//! compiled without the instruction set.

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Sub};

use la_core::Scalar;
use pulp::{Arch, Simd};

/// A set of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SimdLevel {
    /// No explicit vector instructions.
    Scalar,
    /// Arm's 128-bit vectors.
    Neon,
    /// 256-bit vectors with fused multiply-add.
    Avx2,
    /// 512-bit vectors.
    Avx512,
}

impl SimdLevel {
    /// The best instruction set that this processor has, up to `self`.
    pub(crate) fn best_arch(self) -> Arch {
        match self {
            Self::Scalar => Arch::Scalar,
            #[cfg(target_arch = "x86_64")]
            Self::Neon => Arch::Scalar,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
            _ => Arch::new(),
        }
    }

    pub(crate) fn of(arch: Arch) -> Self {
        match arch {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(_) => Self::Avx512,
            #[cfg(target_arch = "x86_64")]
            Arch::V3(_) => Self::Avx2,
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(_) => Self::Neon,
            _ => Self::Scalar,
        }
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Scalar => "scalar",
            Self::Neon => "NEON",
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
        })
    }
}

/// Declares [`Real`] and implements it for both scalars, from one table of pulp's methods.
macro_rules! real {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty = $single:ident, $double:ident;)*) => {
        /// A scalar that pulp and faer can compute with. Use it through [`Pack`].
        pub(crate) trait Real: Scalar + faer::traits::RealField {
            type Raw<S: Simd>: bytemuck::Pod + Send + Sync;
            type Mask<S: Simd>: Copy;
            $(fn $name<S: Simd>(simd: S, $($argument: $type),*) -> $output;)*
        }

        impl Real for f32 {
            type Raw<S: Simd> = S::f32s;
            type Mask<S: Simd> = S::m32s;
            $(#[inline(always)]
            fn $name<S: Simd>(simd: S, $($argument: $type),*) -> $output {
                simd.$single($($argument),*)
            })*
        }

        impl Real for f64 {
            type Raw<S: Simd> = S::f64s;
            type Mask<S: Simd> = S::m64s;
            $(#[inline(always)]
            fn $name<S: Simd>(simd: S, $($argument: $type),*) -> $output {
                simd.$double($($argument),*)
            })*
        }
    };
}

real! {
    fn raw_splat(value: Self) -> Self::Raw<S> = splat_f32s, splat_f64s;
    fn raw_load_partial(from: &[Self]) -> Self::Raw<S> = partial_load_f32s, partial_load_f64s;
    fn raw_store_partial(to: &mut [Self], a: Self::Raw<S>) -> () = partial_store_f32s, partial_store_f64s;
    fn raw_add(a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Raw<S> = add_f32s, add_f64s;
    fn raw_sub(a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Raw<S> = sub_f32s, sub_f64s;
    fn raw_mul(a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Raw<S> = mul_f32s, mul_f64s;
    fn raw_div(a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Raw<S> = div_f32s, div_f64s;
    fn raw_mul_add(a: Self::Raw<S>, b: Self::Raw<S>, c: Self::Raw<S>) -> Self::Raw<S> = mul_add_e_f32s, mul_add_e_f64s;
    fn raw_neg(a: Self::Raw<S>) -> Self::Raw<S> = neg_f32s, neg_f64s;
    fn raw_abs(a: Self::Raw<S>) -> Self::Raw<S> = abs_f32s, abs_f64s;
    fn raw_sqrt(a: Self::Raw<S>) -> Self::Raw<S> = sqrt_f32s, sqrt_f64s;
    fn raw_sum(a: Self::Raw<S>) -> Self = reduce_sum_f32s, reduce_sum_f64s;
    fn raw_less(a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Mask<S> = less_than_f32s, less_than_f64s;
    fn raw_equal(a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Mask<S> = equal_f32s, equal_f64s;
    fn raw_select(mask: Self::Mask<S>, a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Raw<S> = select_f32s, select_f64s;
}

/// One SIMD register of `T`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Pack<T: Real, S: Simd> {
    pub(crate) raw: T::Raw<S>,
    pub(crate) simd: S,
}

impl<T: Real, S: Simd> Pack<T, S> {
    /// The scalars in a register.
    pub(crate) const WIDTH: usize = size_of::<T::Raw<S>>() / size_of::<T>();

    #[inline(always)]
    pub(crate) fn splat(simd: S, value: T) -> Self {
        Self { raw: T::raw_splat(simd, value), simd }
    }

    /// The first `WIDTH` values of `from`.
    #[inline(always)]
    pub(crate) fn load(simd: S, from: &[T]) -> Self {
        Self { raw: bytemuck::pod_read_unaligned(bytemuck::cast_slice(&from[..Self::WIDTH])), simd }
    }

    /// Up to `WIDTH` values of `from`, then zeros.
    #[inline(always)]
    pub(crate) fn load_partial(simd: S, from: &[T]) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(raw) = masked::load(simd, bytemuck::cast_slice(from)) {
            return Self { raw, simd };
        }
        Self { raw: T::raw_load_partial(simd, from), simd }
    }

    /// Overwrites the first `WIDTH` values of `to`.
    #[inline(always)]
    pub(crate) fn store(self, to: &mut [T]) {
        to[..Self::WIDTH].copy_from_slice(self.as_slice());
    }

    /// Overwrites up to `WIDTH` values of `to`.
    #[inline(always)]
    pub(crate) fn store_partial(self, to: &mut [T]) {
        #[cfg(target_arch = "x86_64")]
        if masked::store(self.simd, bytemuck::cast_slice_mut(to), self.raw) {
            return;
        }
        T::raw_store_partial(self.simd, to, self.raw);
    }

    #[inline(always)]
    pub(crate) fn as_slice(&self) -> &[T] {
        bytemuck::cast_slice(std::slice::from_ref(&self.raw))
    }

    /// The registers that `values` fills, and the values left over.
    #[inline(always)]
    pub(crate) fn split(values: &[T]) -> (&[T::Raw<S>], &[T]) {
        let (whole, rest) = values.split_at(values.len() / Self::WIDTH * Self::WIDTH);
        (bytemuck::cast_slice(whole), rest)
    }

    /// `self·b + c`, fused where the instruction set can.
    #[inline(always)]
    pub(crate) fn mul_add(self, b: Self, c: Self) -> Self {
        self.with(T::raw_mul_add(self.simd, self.raw, b.raw, c.raw))
    }

    #[inline(always)]
    pub(crate) fn abs(self) -> Self {
        self.with(T::raw_abs(self.simd, self.raw))
    }

    #[inline(always)]
    pub(crate) fn sqrt(self) -> Self {
        self.with(T::raw_sqrt(self.simd, self.raw))
    }

    /// The sum of the slots.
    #[inline(always)]
    pub(crate) fn sum(self) -> T {
        T::raw_sum(self.simd, self.raw)
    }

    /// The slots where `self < other`: false for NaN.
    #[inline(always)]
    pub(crate) fn less(self, other: Self) -> T::Mask<S> {
        T::raw_less(self.simd, self.raw, other.raw)
    }

    /// The slots where `self == other`: false for NaN.
    #[inline(always)]
    pub(crate) fn equal(self, other: Self) -> T::Mask<S> {
        T::raw_equal(self.simd, self.raw, other.raw)
    }

    #[inline(always)]
    pub(crate) fn select(mask: T::Mask<S>, if_true: Self, if_false: Self) -> Self {
        if_true.with(T::raw_select(if_true.simd, mask, if_true.raw, if_false.raw))
    }

    #[inline(always)]
    fn with(self, raw: T::Raw<S>) -> Self {
        Self { raw, simd: self.simd }
    }
}

macro_rules! operator {
    ($($op:ident::$method:ident = $raw:ident;)*) => {$(
        impl<T: Real, S: Simd> $op for Pack<T, S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(T::$raw(self.simd, self.raw, other.raw))
            }
        }
    )*};
}

operator! {
    Add::add = raw_add;
    Sub::sub = raw_sub;
    Mul::mul = raw_mul;
    Div::div = raw_div;
}

impl<T: Real, S: Simd> Neg for Pack<T, S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.with(T::raw_neg(self.simd, self.raw))
    }
}

/// Asks for `values` to be brought into the cache, where the access pattern hides them from the processor.
#[inline(always)]
pub(crate) fn prefetch<E>(values: &[E]) {
    prefetch_bytes(values.as_ptr().cast(), size_of_val(values));
}

/// The same for memory that need not be initialised, or valid.
#[inline(always)]
pub(crate) fn prefetch_bytes(start: *const u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..len).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it cannot fault.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.cast::<i8>().wrapping_add(line)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, len);
}

/// Partial loads and stores as single masked moves. pulp's own each make an indirect call.
#[cfg(target_arch = "x86_64")]
mod masked {
    use std::any::Any;
    use std::arch::x86_64::*;

    use bytemuck::{Pod, bytes_of, pod_read_unaligned};
    use pulp::Simd;
    use pulp::x86::{V3, V4};

    #[inline(always)]
    fn is<Level: Any>(simd: impl Simd) -> bool {
        (&simd as &dyn Any).is::<Level>()
    }

    #[inline(always)]
    fn first_of_16(count: usize) -> u16 {
        ((1_u32 << count.min(16)) - 1) as u16
    }

    #[inline(always)]
    pub(super) fn load<Raw: Pod>(simd: impl Simd, from: &[i32]) -> Option<Raw> {
        // SAFETY: the token proves that the instructions exist, and the mask covers only `from`.
        unsafe {
            if is::<V4>(simd) {
                Some(pod_read_unaligned(bytes_of(&_mm512_maskz_loadu_epi32(first_of_16(from.len()), from.as_ptr()))))
            } else if is::<V3>(simd) {
                let count = _mm256_set1_epi32(from.len().min(8) as i32);
                let mask = _mm256_cmpgt_epi32(count, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
                Some(pod_read_unaligned(bytes_of(&_mm256_maskload_epi32(from.as_ptr(), mask))))
            } else {
                None
            }
        }
    }

    /// Whether it stored. AVX2's masked store is left out, being slower than the call on many processors.
    #[inline(always)]
    pub(super) fn store(simd: impl Simd, to: &mut [i32], raw: impl Pod) -> bool {
        if is::<V4>(simd) {
            // SAFETY: the token proves that the instruction exists, and the mask covers only `to`.
            unsafe {
                _mm512_mask_storeu_epi32(to.as_mut_ptr(), first_of_16(to.len()), pod_read_unaligned(bytes_of(&raw)))
            };
        }
        is::<V4>(simd)
    }
}
