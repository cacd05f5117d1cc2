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
    /// `medium.cu`: `group` threads to a lane, compiled for up to `padded` rows.
    Medium { padded: usize, group: usize },
    /// `qr.cu`: a warp or part of one to a lane.
    Qr(QrGrid),
    /// `any.cu`: a block to a lane.
    Any,
}

/// How `qr.cu` deals a matrix out to a grid of threads.
///
/// Every thread repeats a step's square root and reciprocal, so a lane has as few threads as registers allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct QrGrid {
    /// The rows that it is compiled for.
    padded: usize,
    down: usize,
    across: usize,
    /// The columns that a thread holds of each panel.
    width: usize,
    panels: usize,
}

impl QrGrid {
    /// A thread holds at most 16 rows of this many columns.
    const MOST_WIDTH: usize = 4;

    fn of(rows: usize, cols: usize) -> Self {
        let down = if rows <= 32 { 2 } else { 4 };
        // With under four across, the factors would be stored in pieces too short for memory's sectors.
        let across = cols.div_ceil(2 * Self::MOST_WIDTH).next_power_of_two().max(4);
        let panels = cols.div_ceil(across * Self::MOST_WIDTH);
        Self { padded: rows.next_multiple_of(8), down, across, width: cols.div_ceil(across * panels), panels }
    }

    fn threads(self) -> usize {
        self.down * self.across
    }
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
            (Method::Qr, ..=64) => Self::Qr(QrGrid::of(rows, cols)),
            _ => Self::Any,
        }
    }

    /// The family of `dense_solve`. Up to 32 rows, LU and Cholesky give each thread two, so that one
    /// read of the pivot row serves both. That is slower when the factors must be stored.
    pub(super) fn fused(shape: DenseShape) -> Self {
        match Self::of(shape) {
            Self::Medium { padded: padded @ ..=32, group } => Self::Medium { padded, group: group / 2 },
            family => family,
        }
    }

    /// How many threads factor a lane.
    pub(super) fn factoring_threads(self, shape: DenseShape) -> usize {
        match self {
            Self::Small => 1,
            Self::Medium { group, .. } => group,
            Self::Qr(grid) => grid.threads(),
            Self::Any => (shape.rows * shape.cols / 16).next_power_of_two().clamp(WARP, 512),
        }
    }

    /// How many threads solve for a right-hand side.
    pub(super) fn solving_threads(self, shape: DenseShape) -> usize {
        match self {
            Self::Small => 1,
            Self::Medium { group, .. } => group.min(WARP),
            Self::Qr(grid) => grid.threads(),
            Self::Any => shape.cols.next_power_of_two().clamp(WARP, 256),
        }
    }

    /// The source of `dense_solve` if `fused`, or else of the other kernels.
    pub(super) fn source<T: Scalar>(self, shape: DenseShape, fused: bool) -> Source {
        let file = file::<T>;
        let grouped = |source: Source, padded: usize, group: usize| {
            source
                .header("group.cuh", include_str!("group.cuh"))
                .header("screen.cuh", include_str!("screen.cuh"))
                .header("substitution.cuh", include_str!("substitution.cuh"))
                .define("N", padded)
                .define("GROUP", group)
        };
        let specialised = match self {
            Self::Small => {
                file("dense/small.cu", include_str!("small.cu")).define("M", shape.rows).define("N", shape.cols)
            }
            Self::Medium { padded, group } => {
                grouped(file("dense/medium.cu", include_str!("medium.cu")), padded, group)
            }
            Self::Qr(grid) => grouped(file("dense/qr.cu", include_str!("qr.cu")), grid.padded, grid.threads())
                .header("unit.cuh", include_str!("unit.cuh"))
                .define("DOWN", grid.down)
                .define("WIDTH", grid.width)
                .define("PANELS", grid.panels),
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
