//! Deciding which frames are curves.
//!
//! The size of the residual cannot decide: a wiggly curve explains most of a Gaussian plane. So a
//! curve is fitted to half of the codes, and must describe the other half in fewer nats than a Gaussian.

use std::f64::consts::{E, TAU};

use la_core::{Context, Result};
use nalgebra::DMatrix;

use super::MAX_HARMONICS;
use super::fitting::{self, Fit, roughness};
use super::geometry::{CELL, GRID, Locator, ORIGIN, OnCurve, Point, Series, dot, features, minus};
use crate::frames::algebra::{Eigenpair, eigenpairs};

const MIN_CODES: usize = 200;
const MAX_STEPS: usize = 20;
/// The nats a code that a curve must save.
const MIN_SAVING: f64 = 0.5;
/// Each of this many equal arcs must hold this part of an even share of the codes.
const ARCS: usize = 12;
const MIN_FILL: f64 = 0.2;

/// For each frame's codes, the curve that they lie on, if any.
pub(super) fn promote<C: Context>(context: &C, codes: &[Vec<Point>], block: usize) -> Result<Vec<Option<Series>>> {
    let mut trials: Vec<Trial> = codes.iter().map(|codes| trial(codes, block)).collect();
    for _ in 0..MAX_STEPS {
        fitting::improve(
            context,
            trials.iter_mut().flat_map(|trial| &mut trial.fits).filter(|fit| fit.gain >= 1e-4),
            1.0,
        )?;
    }
    let verdict = |Trial { fits, held_out }| {
        let marks: Vec<_> = fits.iter().map(|fit| judge(&fit.series, &held_out)).collect();
        let best = marks.iter().map(|mark| mark.saving).fold(f64::NEG_INFINITY, f64::max);
        let (fit, Mark { saving, fill }) = fits.into_iter().zip(marks).find(|(_, mark)| mark.saving >= best - 0.1)?;
        (saving > MIN_SAVING && fill > MIN_FILL).then_some(fit.series)
    };
    Ok(trials.into_iter().map(verdict).collect())
}

/// The candidate curves of one frame.
#[derive(Default)]
struct Trial {
    /// One for each number of harmonics, fitted to half of the codes.
    fits: Vec<Fit>,
    /// The other half.
    held_out: Vec<Point>,
}

/// How well a curve describes the codes that were held out.
struct Mark {
    /// The nats a code that it saves over a Gaussian.
    saving: f64,
    /// The codes in its emptiest arc, as a part of an even share.
    fill: f64,
}

/// Starts the candidates. Codes near zero are left out, since they only fill spare slots.
fn trial(codes: &[Point], block: usize) -> Trial {
    let mean_square = codes.iter().map(|code| dot(code, code)).sum::<f64>() / codes.len() as f64;
    let strong: Vec<Point> = codes.iter().filter(|code| dot(*code, *code) > 0.05 * mean_square).copied().collect();
    if strong.len() < MIN_CODES {
        return Trial::default();
    }
    let [fitted, held_out] = [0, 1].map(|parity| strong.iter().skip(parity).step_by(2).copied().collect::<Vec<_>>());
    let (mean, axes) = principal_axes(&fitted, block);
    let whitened =
        |code: &Point, axis: &Eigenpair| dot(&minus(code, &mean), &axis.vector) / axis.value.max(1e-300).sqrt();
    let pairs = axes.iter().enumerate().flat_map(|(at, first)| axes[..at].iter().map(move |second| (first, second)));
    let starts: Vec<Vec<f64>> =
        pairs.map(|(a, b)| fitted.iter().map(|code| whitened(code, a).atan2(whitened(code, b))).collect()).collect();
    let best_start = |harmonics| {
        let fits = starts.iter().filter_map(|angles| least_squares(&fitted, angles, block, harmonics));
        fits.map(|fit| (fit.objective(1.0), fit)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
    };
    Trial { fits: (1..=MAX_HARMONICS).filter_map(best_start).collect(), held_out }
}

/// The mean of `codes`, and the variances and directions of their principal axes.
fn principal_axes(codes: &[Point], block: usize) -> (Point, Vec<Eigenpair>) {
    let (mut mean, count) = (ORIGIN, codes.len() as f64);
    codes.iter().for_each(|code| mean.iter_mut().zip(code).for_each(|(mean, value)| *mean += value / count));
    let covariance = |i: usize, j: usize| {
        codes.iter().map(|code| (code[i] - mean[i]) * (code[j] - mean[j])).sum::<f64>() / (count - 1.0)
    };
    (mean, eigenpairs(DMatrix::from_fn(block, block, covariance)))
}

/// The best curve through `codes` at these `angles`.
fn least_squares(codes: &[Point], angles: &[f64], block: usize, harmonics: usize) -> Option<Fit> {
    let size = 2 * harmonics + 1;
    let (mut normal, mut right) = (vec![0.0; size * size], vec![0.0; size * block]);
    (0..size).for_each(|at| normal[at * (size + 1)] = codes.len() as f64 * (roughness(at) + 1e-9));
    for (code, features) in codes.iter().zip(angles.iter().map(|&angle| features(angle))) {
        for ((normal, right), own) in normal.chunks_exact_mut(size).zip(right.chunks_exact_mut(block)).zip(features) {
            normal.iter_mut().zip(features).for_each(|(sum, other)| *sum += own * other);
            right.iter_mut().zip(code).for_each(|(sum, value)| *sum += own * value);
        }
    }
    let solution =
        DMatrix::from_vec(size, size, normal).cholesky()?.solve(&DMatrix::from_row_slice(size, block, &right));
    Some(Fit::new(Series { block, coefficients: solution.transpose().as_slice().into() }, codes.into(), angles.into()))
}

fn judge(series: &Series, codes: &[Point]) -> Mark {
    let mut arc = [0.0; GRID + 1];
    for cell in 0..GRID {
        let velocity = series.at((cell as f64 + 0.5) * CELL).velocity;
        arc[cell + 1] = arc[cell] + CELL * dot(&velocity, &velocity).sqrt() + 1e-300;
    }
    let (locator, mut squares, mut counts) = (Locator::of(series.clone()), 0.0, [0_usize; ARCS]);
    for code in codes {
        let OnCurve { angle, point } = locator.nearest(code);
        let (error, cell) = (minus(code, &point), ((angle / CELL) as usize).min(GRID - 1));
        let along = arc[cell] + (angle / CELL - cell as f64) * (arc[cell + 1] - arc[cell]);
        counts[((along / arc[GRID] * ARCS as f64) as usize).min(ARCS - 1)] += 1;
        squares += dot(&error, &error);
    }
    let entropy = |variance: f64| 0.5 * (TAU * E * variance.max(1e-300)).ln();
    let (count, across) = (codes.len() as f64, (series.block - 1) as f64);
    let (_, axes) = principal_axes(codes, series.block);
    let as_gaussian: f64 = axes.iter().map(|axis| entropy(axis.value)).sum();
    let as_curve = arc[GRID].ln() + across * entropy(squares / count / across);
    Mark { saving: as_gaussian - as_curve, fill: (ARCS * counts.into_iter().min().unwrap_or(0)) as f64 / count }
}
