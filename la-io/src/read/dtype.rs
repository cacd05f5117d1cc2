//! Stored number types and their conversion.

use std::fmt;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// The type of the numbers stored in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// A signed integer of this many bytes.
    Int(u8),
    /// An unsigned integer of this many bytes.
    Uint(u8),
}

impl Dtype {
    /// Bytes per value.
    pub fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
            Self::Int(size) | Self::Uint(size) => size.into(),
        }
    }

    /// Converts little-endian `bytes` into `out`.
    pub(super) fn decode<T: Float>(self, bytes: &[u8], out: &mut [T]) {
        fn each<T, const N: usize>(bytes: &[u8], out: &mut [T], convert: impl Fn([u8; N]) -> T) {
            for (value, raw) in out.iter_mut().zip(bytes.as_chunks().0) {
                *value = convert(*raw);
            }
        }
        match self {
            Self::F16 => decode_f16(bytes, out),
            Self::Bf16 => each(bytes, out, |raw| T::from_f32(bf16::from_le_bytes(raw).to_f32())),
            Self::F32 => each(bytes, out, |raw| T::from_f32(f32::from_le_bytes(raw))),
            Self::F64 => each(bytes, out, |raw| T::from_f64(f64::from_le_bytes(raw))),
            Self::Int(_) | Self::Uint(_) => {
                for (value, raw) in out.iter_mut().zip(bytes.chunks_exact(self.size())) {
                    *value = T::from_f64(self.widen_integer(raw) as f64);
                }
            }
        }
    }

    /// One little-endian value as an `i64`, or its text if it is not one.
    pub(super) fn decode_integer(self, raw: &[u8]) -> Result<i64, String> {
        if let Self::Int(_) | Self::Uint(_) = self {
            let wide = self.widen_integer(raw);
            return i64::try_from(wide).map_err(|_| wide.to_string());
        }
        let mut value = [0.0f64];
        self.decode(raw, &mut value);
        let [value] = value;
        let whole = value.fract() == 0.0 && value.abs() < i64::MAX as f64;
        if whole { Ok(value as i64) } else { Err(format!("{value:?}")) }
    }

    fn widen_integer(self, raw: &[u8]) -> i128 {
        let negative = matches!(self, Self::Int(_)) && raw.last().is_some_and(|&top| top >= 0x80);
        let mut wide = [if negative { 0xff } else { 0 }; 16];
        wide[..raw.len()].copy_from_slice(raw);
        i128::from_le_bytes(wide)
    }
}

/// Goes through `half`'s slice conversion, which uses the processor's instruction for it.
fn decode_f16<T: Float>(bytes: &[u8], out: &mut [T]) {
    const RUN: usize = 512;
    let (mut narrow, mut wide) = ([f16::ZERO; RUN], [0.0f32; RUN]);
    for (out, bytes) in out.chunks_mut(RUN).zip(bytes.chunks(2 * RUN)) {
        for (value, raw) in narrow.iter_mut().zip(bytes.as_chunks().0) {
            *value = f16::from_le_bytes(*raw);
        }
        narrow[..out.len()].convert_to_f32_slice(&mut wide[..out.len()]);
        for (value, &wide) in out.iter_mut().zip(&wide) {
            *value = T::from_f32(wide);
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bf16 => f.write_str("bf16"),
            Self::F16 | Self::F32 | Self::F64 => write!(f, "f{}", 8 * self.size()),
            Self::Int(_) => write!(f, "i{}", 8 * self.size()),
            Self::Uint(_) => write!(f, "u{}", 8 * self.size()),
        }
    }
}

/// A type that arrays can be read as: `f32` or `f64`.
pub trait Float: sealed::Convert {}
impl Float for f32 {}
impl Float for f64 {}

mod sealed {
    pub trait Convert: Copy + Default {
        fn from_f32(value: f32) -> Self;
        fn from_f64(value: f64) -> Self;
    }

    impl Convert for f32 {
        #[inline]
        fn from_f32(value: f32) -> Self {
            value
        }
        #[inline]
        fn from_f64(value: f64) -> Self {
            value as f32
        }
    }

    impl Convert for f64 {
        #[inline]
        fn from_f32(value: f32) -> Self {
            value.into()
        }
        #[inline]
        fn from_f64(value: f64) -> Self {
            value
        }
    }
}
