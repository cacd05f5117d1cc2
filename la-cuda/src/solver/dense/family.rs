//! Which kernels take a shape.

use la_core::Scalar;
use la_core::solver::{DenseShape, Method};

use crate::runtime::Source;
use crate::solver::WARP;

/// The threads of a block in `small.cu`, `medium.cu` and `qr.cu`.
pub(super) const THREADS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    /// `small.cu`: a thread to a lane.
    Small,
    /// `medium.cu` or `qr.cu`: `group` threads to a lane, compiled for up to `padded` rows.
    Medium { padded: usize, group: usize },
    /// `any.cu`: a block to a lane.
    Any,
}

/// The number that stands for a method in `dense.cuh`.
pub(super) fn method_code(method: Method) -> i32 {
    match method {
        Method::Lu => 0,
        Method::Cholesky => 1,
        _ => 2,
    }
}

/// A file of the dense kernels, with the header that all of them include.
pub(super) fn file<T: Scalar>(name: &'static str, text: &'static str) -> Source {
    crate::solver::source::<T>(name, text).header("dense.cuh", include_str!("dense.cuh"))
}

/// `source`, made to factor matrices whose entries come row after row if `row_major`.
pub(super) fn reading(source: Source, row_major: bool) -> Source {
    if row_major { source.define("ROW_MAJOR", 1) } else { source }
}

impl Family {
    pub(super) fn of(shape: DenseShape) -> Self {
        let DenseShape { method, rows, cols, .. } = shape;
        if rows * cols <= 64 && rows <= 16 {
            return Self::Small;
        }
        let padded = rows.next_multiple_of(if rows <= 16 { 4 } else { 8 });
        match (method, padded) {
            (Method::Lu | Method::Cholesky, ..=64) => Self::Medium { padded, group: padded.next_power_of_two() },
            (Method::Qr, ..=64) => {
                Self::Medium { padded: rows.next_multiple_of(8), group: cols.next_power_of_two().max(8) }
            }
            _ => Self::Any,
        }
    }

    /// The family of `dense_solve`. Up to 32 rows, LU and Cholesky give each thread two, so that one
    /// read of the pivot row serves both. That is slower when the factors must be stored.
    pub(super) fn fused(shape: DenseShape) -> Self {
        match (shape.method, Self::of(shape)) {
            (Method::Lu | Method::Cholesky, Self::Medium { padded: padded @ ..=32, group }) => {
                Self::Medium { padded, group: group / 2 }
            }
            (_, family) => family,
        }
    }

    /// How many threads factor a lane.
    pub(super) fn factoring_threads(self, shape: DenseShape) -> usize {
        match self {
            Self::Small => 1,
            Self::Medium { group, .. } => group,
            Self::Any => (shape.rows * shape.cols / 16).next_power_of_two().clamp(WARP, 512),
        }
    }

    /// How many threads solve for a right-hand side.
    pub(super) fn solving_threads(self, shape: DenseShape) -> usize {
        match self {
            Self::Small => 1,
            Self::Medium { group, .. } => group.min(WARP),
            Self::Any => shape.cols.next_power_of_two().clamp(WARP, 256),
        }
    }

    /// The source of `dense_solve` if `fused`, or else of the other kernels.
    pub(super) fn source<T: Scalar>(self, shape: DenseShape, fused: bool) -> Source {
        let file = file::<T>;
        let specialised = match self {
            Self::Small => {
                file("dense/small.cu", include_str!("small.cu")).define("M", shape.rows).define("N", shape.cols)
            }
            Self::Medium { padded, group } => {
                let source = match shape.method {
                    Method::Qr => file("dense/qr.cu", include_str!("qr.cu")),
                    _ => file("dense/medium.cu", include_str!("medium.cu")),
                };
                source
                    .header("group.cuh", include_str!("group.cuh"))
                    .header("screen.cuh", include_str!("screen.cuh"))
                    .define("N", padded)
                    .define("GROUP", group)
            }
            Self::Any => {
                return file("dense/any.cu", include_str!("any.cu")).header("block.cuh", include_str!("block.cuh"));
            }
        };
        specialised
            .define("METHOD", method_code(shape.method))
            .define("FUSED", u8::from(fused))
            .define("THREADS", THREADS)
    }
}
