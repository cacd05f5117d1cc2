//! Random curves of the kinds that people fit, and a solver on the host to check fits of them.

use la_core::program::Formula;
use la_core::{Context, Result, Scalar};
use la_solve::fit::{CurveFit, FitData, FitOptions};
use rand::Rng;
use rand_distr::StandardNormal;

use super::support::{Lane, lanes, vector};

/// How a family's predictor is laid out.
#[derive(Clone, Copy)]
enum Design {
    /// Four decades about the curve's scale.
    Doses,
    /// The logarithms of those.
    LogDoses,
    /// Evenly spaced up to a few times the scale, from 0 or from one spacing.
    Even { from_zero: bool },
}

/// The sizes that a curve is drawn with.
struct Scales {
    height: f64,
    /// Of the predictor.
    width: f64,
    offset: f64,
    /// An exponent near 1.
    shape: f64,
}

/// A model, written once for the solver and once for the host.
pub(super) struct Family {
    pub formula: &'static str,
    value: fn(f64, &[f64]) -> f64,
    design: Design,
    truth: fn(&Scales) -> Vec<f64>,
}

pub(super) const FAMILIES: [Family; 9] = [
    Family {
        formula: "a + (b - a)/(1 + (x/c)^d)",
        value: |x, b| b[0] + (b[1] - b[0]) / (1.0 + (x / b[2]).powf(b[3])),
        design: Design::Doses,
        truth: |s| vec![s.offset, s.offset + s.height, s.width, 1.3 * s.shape],
    },
    Family {
        formula: "a + b*x^d/(c^d + x^d)",
        value: |x, b| b[0] + b[1] / (1.0 + (b[2] / x).powf(b[3])),
        design: Design::Doses,
        truth: |s| vec![s.offset, s.height, s.width, 1.3 * s.shape],
    },
    Family {
        formula: "a + (b - a)/(1 + 10^((c - x)*d))",
        value: |x, b| b[0] + (b[1] - b[0]) / (1.0 + 10f64.powf((b[2] - x) * b[3])),
        design: Design::LogDoses,
        truth: |s| vec![s.offset, s.offset + s.height, s.width.log10(), 1.3 * s.shape],
    },
    Family {
        formula: "a*x/(b + x)",
        value: |x, b| b[0] * x / (b[1] + x),
        design: Design::Even { from_zero: false },
        truth: |s| vec![s.height, 0.5 * s.width],
    },
    Family {
        formula: "a*b*x/(1 + b*x)",
        value: |x, b| b[0] * b[1] * x / (1.0 + b[1] * x),
        design: Design::Doses,
        truth: |s| vec![s.height, s.width.recip()],
    },
    Family {
        formula: "a*(1 - exp(-b*x))",
        value: |x, b| -b[0] * (-b[1] * x).exp_m1(),
        design: Design::Even { from_zero: false },
        truth: |s| vec![s.height, s.width.recip()],
    },
    Family {
        formula: "a*exp(-(x/b)^c)",
        value: |x, b| b[0] * (-(x / b[1]).powf(b[2])).exp(),
        design: Design::Even { from_zero: true },
        truth: |s| vec![s.height, s.width, s.shape],
    },
    Family {
        formula: "a*exp(-b*x) + c",
        value: |x, b| b[0] * (-b[1] * x).exp() + b[2],
        design: Design::Even { from_zero: true },
        truth: |s| vec![s.height, s.width.recip(), s.offset],
    },
    Family {
        formula: "a - b*exp(-x/c)",
        value: |x, b| b[0] - b[1] * (-x / b[2]).exp(),
        design: Design::Even { from_zero: false },
        truth: |s| vec![s.offset, s.height, s.width],
    },
];

/// A peak whose position may be far from 0.
pub(super) const PEAK: Family = Family {
    formula: "a*exp(-((x - b)/c)^2) + d",
    value: |x, b| b[0] * (-((x - b[1]) / b[2]).powi(2)).exp() + b[3],
    design: Design::Even { from_zero: true },
    truth: |s| vec![s.height, 2.0 * s.width, 0.7 * s.width, s.offset],
};

pub(super) struct Curve {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub truth: Vec<f64>,
    /// The standard deviation of the noise.
    pub noise: f64,
}

pub(super) fn log_uniform(rng: &mut impl Rng, low: f64, high: f64) -> f64 {
    rng.random_range(low.ln()..high.ln()).exp()
}

impl Family {
    /// A curve whose offset, if it has one, is up to `largest_offset` times its height.
    pub fn draw(&self, rng: &mut impl Rng, rows: usize, largest_offset: f64) -> Curve {
        let height = log_uniform(rng, 1e-3, 1e5);
        let (width, offset) = (log_uniform(rng, 0.03, 30.0), height * log_uniform(rng, 0.03, largest_offset));
        let truth = (self.truth)(&Scales { height, width, offset, shape: rng.random_range(0.5..1.7) });
        let (noise, reach) = (height * log_uniform(rng, 1e-3, 0.03), rng.random_range(3.0..6.0));
        let place = |row: usize| {
            let dose = 0.3 * reach * width * 10f64.powf(4.0 * row as f64 / (rows - 1) as f64 - 2.0);
            match self.design {
                Design::Doses => dose,
                Design::LogDoses => dose.log10(),
                Design::Even { from_zero } => reach * width * (row + usize::from(!from_zero)) as f64 / rows as f64,
            }
        };
        let x: Vec<f64> = (0..rows).map(place).collect();
        let y = x.iter().map(|&x| (self.value)(x, &truth) + noise * rng.sample::<f64, _>(StandardNormal)).collect();
        Curve { x, y, truth, noise }
    }

    /// Fits each curve from its own start, with its noise as the sigma of every row.
    pub fn fit<T: Scalar, C: Context>(
        &self,
        context: &C,
        curves: &[Curve],
        start: impl FnMut(&Curve) -> Vec<f64>,
        options: &FitOptions,
    ) -> Result<Vec<Lane>> {
        let p = curves[0].truth.len();
        let function = Formula::parse(self.formula)?.function(&["x", "a", "b", "c", "d"][..=p])?;
        let column =
            |of: fn(&Curve) -> Vec<f64>| vector::<T, C>(context, 1, &curves.iter().flat_map(of).collect::<Vec<_>>());
        let (x, y) = (column(|curve| curve.x.clone())?, column(|curve| curve.y.clone())?);
        let sigma = column(|curve| vec![curve.noise; curve.x.len()])?;
        let mut offsets = vec![0];
        curves.iter().for_each(|curve| offsets.push(offsets[offsets.len() - 1] + curve.x.len()));
        let starts = vector(context, curves.len(), &curves.iter().flat_map(start).collect::<Vec<_>>())?;
        let data = FitData::new(&y).predictor(&x).sigma(&sigma).offsets(&offsets);
        lanes(&CurveFit::from_function(&function, p)?.fit_with(&data, &starts, options)?)
    }

    /// The residuals in units of the noise.
    pub fn residuals(&self, curve: &Curve, parameters: &[f64]) -> Vec<f64> {
        curve.x.iter().zip(&curve.y).map(|(&x, y)| (y - (self.value)(x, parameters)) / curve.noise).collect()
    }

    pub fn rss(&self, curve: &Curve, parameters: &[f64]) -> f64 {
        self.residuals(curve, parameters).iter().map(|r| r * r).sum()
    }

    /// The least sum of squares near `start`, by Gauss-Newton steps on differences, halved until they help.
    pub fn least_rss(&self, curve: &Curve, start: &[f64]) -> f64 {
        let (mut best, mut least) = (start.to_vec(), self.rss(curve, start));
        for _ in 0..20 {
            let step = self.gauss_newton_step(curve, &best);
            let moved = |halvings| best.iter().zip(&step).map(|(b, step)| b + step * 0.5f64.powi(halvings)).collect();
            let mut trials = (0..20).map(moved).map(|trial: Vec<f64>| (self.rss(curve, &trial), trial));
            let Some(better) = trials.find(|(rss, _)| *rss < least - 1e-9) else { break };
            (least, best) = better;
        }
        least
    }

    /// Solves the linear problem by modified Gram-Schmidt.
    fn gauss_newton_step(&self, curve: &Curve, at: &[f64]) -> Vec<f64> {
        let p = at.len();
        let derivative = |j: usize| {
            // A position is changed by a share of the predictor's range, however far from 0 it is.
            let range = curve.x[curve.x.len() - 1] - curve.x[0];
            let h = 1e-4 * if (at[j] - curve.x[0]).abs() < range { at[j].abs().min(range) } else { at[j].abs() };
            let shifted = |by: f64| {
                let moved: Vec<f64> = (0..p).map(|k| if k == j { at[k] + by } else { at[k] }).collect();
                self.residuals(curve, &moved)
            };
            shifted(-h).iter().zip(shifted(h)).map(|(below, above)| (below - above) / (2.0 * h)).collect()
        };
        let mut columns: Vec<Vec<f64>> = (0..p).map(derivative).chain([self.residuals(curve, at)]).collect();
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let mut shares = vec![vec![0.0; p + 1]; p];
        for j in 0..p {
            let pivot = columns[j].clone();
            for (share, column) in shares[j].iter_mut().zip(&mut columns).skip(j + 1) {
                *share = dot(&pivot, column) / dot(&pivot, &pivot);
                column.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= *share * pivot);
            }
        }
        let mut step = vec![0.0; p];
        for j in (0..p).rev() {
            step[j] = shares[j][p] - dot(&shares[j][..p], &step);
        }
        step
    }
}
