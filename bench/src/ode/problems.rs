//! The systems that diffsol solves too, written once for symbolic values and for plain numbers.

use std::ops::{Add, Mul, Sub};

pub(crate) trait Number:
    Copy + From<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
}

impl<N: Copy + From<f64> + Add<Output = N> + Sub<Output = N> + Mul<Output = N>> Number for N {}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum System {
    Lorenz,
    Robertson,
    /// The Brusselator with diffusion, on 50 points.
    Brusselator,
}

const POINTS: usize = 50;
const INVERSE_SPACING_SQUARED: f64 = ((POINTS + 1) * (POINTS + 1)) as f64;

/// The second difference of one of two interleaved species, which is `edge` beyond both ends.
#[inline]
fn curvature<N: Number>(y: &[N], k: usize, edge: f64) -> N {
    let at = |k: usize| y.get(k).copied().unwrap_or(edge.into());
    at(k.wrapping_sub(2)) + at(k + 2) - y[k] * 2.0.into()
}

impl System {
    pub fn start(self) -> Vec<f64> {
        let wave = |k: usize| [1.0 + (std::f64::consts::TAU * (k + 1) as f64 / (POINTS + 1) as f64).sin(), 3.0];
        if self == Self::Brusselator { (0..POINTS).flat_map(wave).collect() } else { vec![1.0, 0.0, 0.0] }
    }

    #[inline]
    pub fn rate<N: Number>(self, y: &[N], p: N, out: &mut [N]) {
        let c = N::from;
        match self {
            Self::Lorenz => out.copy_from_slice(&[
                c(10.0) * (y[1] - y[0]),
                y[0] * (p - y[2]) - y[1],
                y[0] * y[1] - c(8.0 / 3.0) * y[2],
            ]),
            Self::Robertson => {
                let (slow, back, fast) = (c(0.04) * p * y[0], c(1e4) * y[1] * y[2], c(3e7) * y[1] * y[1]);
                out.copy_from_slice(&[back - slow, slow - back - fast, fast]);
            }
            Self::Brusselator => {
                let diffusion = p * c(INVERSE_SPACING_SQUARED);
                for k in (0..2 * POINTS).step_by(2) {
                    let reaction = y[k] * y[k] * y[k + 1];
                    out[k] = c(1.0) + reaction - c(4.0) * y[k] + diffusion * curvature(y, k, 1.0);
                    out[k + 1] = c(3.0) * y[k] - reaction + diffusion * curvature(y, k + 1, 3.0);
                }
            }
        }
    }

    /// The Jacobian times `v`, for a peer that does not differentiate.
    #[cfg(feature = "peers")]
    #[inline]
    pub fn jacobian_times(self, y: &[f64], p: f64, v: &[f64], out: &mut [f64]) {
        match self {
            Self::Lorenz => out.copy_from_slice(&[
                10.0 * (v[1] - v[0]),
                v[0] * (p - y[2]) - y[0] * v[2] - v[1],
                v[0] * y[1] + y[0] * v[1] - 8.0 / 3.0 * v[2],
            ]),
            Self::Robertson => {
                let (slow, back, fast) = (0.04 * p * v[0], 1e4 * (v[1] * y[2] + y[1] * v[2]), 6e7 * y[1] * v[1]);
                out.copy_from_slice(&[back - slow, slow - back - fast, fast]);
            }
            Self::Brusselator => {
                let diffusion = p * INVERSE_SPACING_SQUARED;
                for k in (0..2 * POINTS).step_by(2) {
                    let reaction = y[k] * (2.0 * v[k] * y[k + 1] + y[k] * v[k + 1]);
                    out[k] = reaction - 4.0 * v[k] + diffusion * curvature(v, k, 0.0);
                    out[k + 1] = 3.0 * v[k] - reaction + diffusion * curvature(v, k + 1, 0.0);
                }
            }
        }
    }
}
