//! Points on a curve, and the point nearest to a code.

use std::f64::consts::TAU;

use la_core::dictionary::MAX_BLOCK;

use super::{Curve, FEATURES};

/// The points among which a search starts.
pub(super) const GRID: usize = 64;
pub(super) const CELL: f64 = TAU / GRID as f64;

/// A code, padded with zeros.
pub(super) type Point = [f64; MAX_BLOCK];
pub(super) const ORIGIN: Point = [0.0; MAX_BLOCK];

pub(super) fn widened(code: &[f32]) -> Point {
    std::array::from_fn(|at| code.get(at).copied().map_or(0.0, f64::from))
}

#[inline]
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[inline]
pub(super) fn minus(a: &Point, b: &Point) -> Point {
    std::array::from_fn(|at| a[at] - b[at])
}

pub(super) fn features(angle: f64) -> [f64; FEATURES] {
    let (sine, cosine) = angle.sin_cos();
    let mut features = [1.0, cosine, sine, 0.0, 0.0, 0.0, 0.0];
    for at in (3..FEATURES).step_by(2) {
        features[at] = features[at - 2] * cosine - features[at - 1] * sine;
        features[at + 1] = features[at - 1] * cosine + features[at - 2] * sine;
    }
    features
}

/// A curve in `f64`, with a code of `block` values for each feature in use.
#[derive(Clone)]
pub(super) struct Series {
    pub(super) block: usize,
    pub(super) coefficients: Vec<f64>,
}

/// A curve at one angle.
pub(super) struct Local {
    pub(super) features: [f64; FEATURES],
    pub(super) point: Point,
    pub(super) velocity: Point,
}

impl Series {
    pub(super) fn of(curve: &Curve) -> Self {
        let block = curve.coefficients.len() / FEATURES;
        Self {
            block,
            coefficients: curve.coefficients[..(2 * curve.harmonics + 1) * block]
                .iter()
                .map(|&value| value.into())
                .collect(),
        }
    }

    pub(super) fn curve(&self) -> Curve {
        let values = self.coefficients.iter().map(|&value| value as f32).chain(std::iter::repeat(0.0));
        Curve::new(self.features() / 2, values.take(FEATURES * self.block).collect())
    }

    pub(super) fn features(&self) -> usize {
        self.coefficients.len() / self.block
    }

    /// The code that multiplies one feature.
    pub(super) fn coefficient(&self, feature: usize) -> Point {
        let mut point = ORIGIN;
        point[..self.block].copy_from_slice(&self.coefficients[feature * self.block..][..self.block]);
        point
    }

    /// The coefficients of the derivative in the angle.
    pub(super) fn derivative(&self) -> impl Iterator<Item = f64> {
        (0..self.coefficients.len()).map(|at| match at / self.block {
            0 => 0.0,
            feature if feature % 2 == 1 => feature.div_ceil(2) as f64 * self.coefficients[at + self.block],
            feature => -((feature / 2) as f64) * self.coefficients[at - self.block],
        })
    }

    pub(super) fn at(&self, angle: f64) -> Local {
        let mut local = Local { features: features(angle), point: self.coefficient(0), velocity: ORIGIN };
        for (at, pair) in self.coefficients[self.block..].chunks_exact(2 * self.block).enumerate() {
            let (cosine, sine) = (local.features[2 * at + 1], local.features[2 * at + 2]);
            for axis in 0..self.block {
                local.point[axis] += cosine * pair[axis] + sine * pair[self.block + axis];
                local.velocity[axis] += (at + 1) as f64 * (cosine * pair[self.block + axis] - sine * pair[axis]);
            }
        }
        local
    }
}

/// A point of a curve, with the angle at which the curve passes it.
#[derive(Clone, Copy)]
pub(super) struct OnCurve {
    pub(super) angle: f64,
    pub(super) point: Point,
}

/// A curve, ready to place codes.
pub(crate) struct Locator {
    series: Series,
    /// Each point of the grid, with half its squared length.
    grid: Vec<(Point, f64)>,
}

impl Locator {
    pub(crate) fn new(curve: &Curve) -> Self {
        Self::of(Series::of(curve))
    }

    pub(super) fn of(series: Series) -> Self {
        let points = (0..GRID).map(|cell| series.at(cell as f64 * CELL).point);
        Self { grid: points.map(|point| (point, 0.5 * dot(&point, &point))).collect(), series }
    }

    /// The point nearest to `code`: the best of the grid, then three steps of Gauss–Newton.
    pub(super) fn nearest(&self, code: &Point) -> OnCurve {
        let distances = self.grid.iter().map(|(point, half)| half - dot(&point[..self.series.block], code));
        let mut angle = distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0) as f64 * CELL;
        for _ in 0..3 {
            let Local { point, velocity, .. } = self.series.at(angle);
            angle += (dot(&velocity, &minus(code, &point)) / (dot(&velocity, &velocity) + 1e-300)).clamp(-CELL, CELL);
        }
        OnCurve { angle: angle.rem_euclid(TAU), point: self.series.at(angle).point }
    }

    /// [`nearest`](Self::nearest), unless zero is as near: the row then only had a slot to spare.
    pub(super) fn nearer_than_zero(&self, code: &Point) -> Option<OnCurve> {
        let nearest = self.nearest(code);
        let error = minus(code, &nearest.point);
        (dot(&error, &error) < dot(code, code)).then_some(nearest)
    }
}
