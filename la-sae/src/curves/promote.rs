//! Deciding which frames are curves.
//!
//! The size of the residual cannot decide: a wiggly curve explains most of a Gaussian plane. So a
//! curve is fitted to half of the codes, and must describe the other half in fewer nats than a Gaussian.

use std::f64::consts::{E, TAU};

use la_core::{Context, Result};
use nalgebra::DMatrix;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::fitting::{self, Fit, roughness};
use super::geometry::{CELL, GRID, Locator, ORIGIN, OnCurve, Point, Series, dot, features, minus};
use super::ring::check_ring;
use super::{MAX_HARMONICS, NotPromoted};
use crate::frames::algebra::{Eigenpair, eigenpairs};

const MIN_CODES: usize = 200;
const MAX_STEPS: usize = 20;
/// The nats a code that a curve must save.
const MIN_SAVING: f64 = 0.5;
/// Each of this many equal arcs must hold this part of an even share of the codes.
const ARCS: usize = 12;
const MIN_FILL: f64 = 0.2;
const HALF_ARCS: usize = 2 * ARCS;

type Verdict<Curve> = std::result::Result<Curve, NotPromoted>;

/// For each frame's codes, the curve that they lie on, or why there is none.
pub(super) fn promote<C: Context>(context: &C, codes: &[Vec<Point>], block: usize) -> Result<Vec<Verdict<Series>>> {
    let mut trials: Vec<Trial> = codes.iter().map(|codes| trial(codes, block)).collect();
    for _ in 0..MAX_STEPS {
        fitting::improve(
            context,
            trials.iter_mut().flat_map(|trial| &mut trial.fits).filter(|fit| fit.gain >= 1e-4),
            1.0,
        )?;
    }
    Ok(trials.iter().map(|trial| verdict(trial).cloned()).collect())
}

/// The simplest of the best curves if the codes fill it, or else the ellipse if they ring it.
fn verdict(Trial { fits, held_out, weak }: &Trial) -> Verdict<&Series> {
    if held_out.is_empty() {
        return Err(NotPromoted::TooFewCodes);
    }
    let marked: Vec<_> = fits.iter().map(|fit| (&fit.series, judge(&fit.series, held_out))).collect();
    let best = marked.iter().map(|(_, mark)| mark.saving).fold(f64::NEG_INFINITY, f64::max);
    let filled = marked
        .iter()
        .find(|(_, mark)| mark.saving >= best - 0.1)
        .filter(|(_, mark)| mark.fill > MIN_FILL && !mark.clustered);
    if let Some((series, _)) = filled.filter(|(_, mark)| mark.saving > MIN_SAVING) {
        return Ok(series);
    }
    let ellipse = marked.iter().find(|(series, _)| series.features() == 3).filter(|_| best > MIN_SAVING);
    let (ellipse, mark) = ellipse.ok_or(NotPromoted::LikeAGaussian)?;
    check_ring(ellipse, held_out, weak)?;
    if mark.saving > MIN_SAVING { Ok(ellipse) } else { Err(NotPromoted::LikeAGaussian) }
}

/// The candidate curves of one frame.
#[derive(Default)]
struct Trial {
    /// One for each number of harmonics, fitted to half of the codes.
    fits: Vec<Fit>,
    /// The other half.
    held_out: Vec<Point>,
    /// Half of the codes near zero.
    weak: Vec<Point>,
}

/// How well a curve describes the codes that were held out.
struct Mark {
    /// The nats a code that it saves over a Gaussian.
    saving: f64,
    /// The codes in its emptiest arc, as a part of an even share.
    fill: f64,
    /// Whether they come in clusters along it.
    clustered: bool,
}

/// Starts the candidates. Codes near zero are left out, since they only fill spare slots.
fn trial(codes: &[Point], block: usize) -> Trial {
    let mean_square = codes.iter().map(|code| dot(code, code)).sum::<f64>() / codes.len() as f64;
    let (mut strong, weak): (Vec<Point>, Vec<Point>) =
        codes.iter().partition(|code| dot(*code, *code) > 0.05 * mean_square);
    if strong.len() < MIN_CODES {
        return Trial::default();
    }
    // Rows often come in a cycle, so that every other one would be only half of the months.
    strong.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    let (held_out, fitted) = (strong.split_off(strong.len().div_ceil(2)), strong);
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
    let weak = weak.into_iter().step_by(2).collect();
    Trial { fits: (1..=MAX_HARMONICS).filter_map(best_start).collect(), held_out, weak }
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
    let (locator, mut squares, mut counts) = (Locator::of(series.clone()), 0.0, [0_usize; HALF_ARCS]);
    for code in codes {
        let OnCurve { angle, point } = locator.nearest(code);
        let (error, cell) = (minus(code, &point), ((angle / CELL) as usize).min(GRID - 1));
        let along = arc[cell] + (angle / CELL - cell as f64) * (arc[cell + 1] - arc[cell]);
        counts[((along / arc[GRID] * HALF_ARCS as f64) as usize).min(HALF_ARCS - 1)] += 1;
        squares += dot(&error, &error);
    }
    let entropy = |variance: f64| 0.5 * (TAU * E * variance.max(1e-300)).ln();
    let (count, across) = (codes.len() as f64, (series.block - 1) as f64);
    let (_, axes) = principal_axes(codes, series.block);
    let as_gaussian: f64 = axes.iter().map(|axis| entropy(axis.value)).sum();
    let as_curve = arc[GRID].ln() + across * entropy(squares / count / across);
    let emptiest = counts.chunks_exact(2).map(|halves| halves[0] + halves[1]).min().unwrap_or(0);
    Mark { saving: as_gaussian - as_curve, fill: (ARCS * emptiest) as f64 / count, clustered: is_clustered(&counts) }
}

/// Whether neighbouring arcs differ by more than chance and a smooth density explain.
fn is_clustered(counts: &[usize; HALF_ARCS]) -> bool {
    // By chance alone a contrast is 1 on average. A smooth density adds a small part of an arc's count.
    let contrast = |(&own, &next): (&usize, &usize)| own.abs_diff(next).pow(2) as f64 / (own + next).max(1) as f64;
    let mean_contrast = counts.iter().zip(counts.iter().cycle().skip(1)).map(contrast).sum::<f64>() / HALF_ARCS as f64;
    mean_contrast > 3.0 + 0.1 * counts.iter().sum::<usize>() as f64 / HALF_ARCS as f64
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use rand_distr::StandardNormal;

    use super::super::geometry::widened;
    use super::*;

    type Centres = Vec<[f64; 2]>;

    /// `count` centres over `turn` of a circle, each up to `jitter` off in radius and half a `jitter` of a step in angle.
    fn ring(count: u32, turn: f64, jitter: f64, rng: &mut ChaCha8Rng) -> Centres {
        let centre = |at| {
            let [radial, along]: [f64; 2] = std::array::from_fn(|_| jitter * rng.random_range(-1.0..1.0));
            let (sine, cosine) = (turn * TAU * (f64::from(at) + along / 2.0) / f64::from(count)).sin_cos();
            [(1.0 + radial) * cosine, (1.0 + radial) * sine]
        };
        (0..count).map(centre).collect()
    }

    fn grid(side: u32) -> Centres {
        let coordinate = |at: u32| 2.0 * f64::from(at) / f64::from(side - 1) - 1.0;
        (0..side * side).map(|at| [coordinate(at / side), coordinate(at % side)]).collect()
    }

    /// The curve found for a stretched copy of the clusters, and the angle that it gives each centre.
    fn angles(centres: &Centres, noise: f64, rng: &mut ChaCha8Rng) -> Option<Vec<f64>> {
        let stretched = |[x, y]: [f64; 2]| widened(&[(1.3 * x + 0.2 * y) as f32, y as f32]);
        let code = |at: usize| {
            let centre = centres[at % centres.len()];
            stretched(centre.map(|value| value + noise * rng.sample::<f64, _>(StandardNormal)))
        };
        let codes = [(0..800).map(code).collect()];
        let locator = Locator::of(promote(&la_cpu::Cpu::new().unwrap(), &codes, 2).unwrap().pop()?.ok()?);
        Some(centres.iter().map(|&centre| locator.nearest(&stretched(centre)).angle).collect())
    }

    #[test]
    fn rings_of_clusters_are_promoted_and_keep_their_order() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        for count in [5, 6, 7, 8, 10, 12] {
            for (jitter, noise) in [(0.0, 0.01), (0.15, 0.03), (0.2, 0.05), (0.1, 0.1)] {
                let case = format!("{count} clusters, jitter {jitter}, noise {noise}");
                let found = angles(&ring(count, 1.0, jitter, rng), noise, rng).expect(&case);
                let steps =
                    found.iter().zip(found.iter().cycle().skip(1)).map(|(from, to)| (to - from).rem_euclid(TAU));
                let turns = (steps.sum::<f64>() / TAU).round() as u32;
                assert!(turns == 1 || turns == count - 1, "{case}: {found:?}");
            }
        }
    }

    #[test]
    fn an_unbroken_circle_is_promoted_although_its_frame_fills_spare_slots() {
        let rng = &mut ChaCha8Rng::seed_from_u64(3);
        for trial in 0..20 {
            let centre = |at| {
                let (sine, cosine) = rng.random_range(0.0..TAU).sin_cos();
                if at % 4 == 0 { [0.0; 2] } else { [cosine, sine] }
            };
            assert!(angles(&(0..800).map(centre).collect(), 0.03, rng).is_some(), "trial {trial}");
        }
    }

    #[test]
    fn a_flat_frame_says_why() {
        let rng = &mut ChaCha8Rng::seed_from_u64(4);
        let cases = [
            (ring(7, 1.0, 0.0, rng), 100, NotPromoted::TooFewCodes),
            (vec![[0.0; 2]], 800, NotPromoted::LikeAGaussian),
            (ring(3, 1.0, 0.0, rng), 800, NotPromoted::NotAllRound),
            ([ring(6, 1.0, 0.0, rng), vec![[0.0; 2]]].concat(), 800, NotPromoted::FilledCentre),
        ];
        for (centres, count, reason) in cases {
            let mut noisy = |value: f64| (value + 0.03 * rng.sample::<f64, _>(StandardNormal)) as f32;
            let codes = [centres.iter().cycle().take(count).map(|centre| widened(&centre.map(&mut noisy))).collect()];
            assert_eq!(promote(&la_cpu::Cpu::new().unwrap(), &codes, 2).unwrap().remove(0).err(), Some(reason));
        }
    }

    #[test]
    fn few_clusters_arcs_and_filled_planes_stay_flat() {
        let rng = &mut ChaCha8Rng::seed_from_u64(2);
        let mut promoted = Vec::new();
        for noise in [0.02, 0.05, 0.1, 0.15, 0.2, 0.3] {
            let cases = [
                ("one cluster", vec![[0.0; 2]]),
                ("two clusters", ring(2, 1.0, 0.0, rng)),
                ("three clusters", ring(3, 1.0, 0.0, rng)),
                ("three uneven clusters", ring(3, 0.8, 0.3, rng)),
                ("half a ring", ring(7, 0.5, 0.0, rng)),
                ("a ring with a hub", [ring(6, 1.0, 0.0, rng), vec![[0.0; 2]]].concat()),
                ("3 by 3", grid(3)),
                ("4 by 4", grid(4)),
                ("5 by 5", grid(5)),
                ("scattered", (0..15).map(|_| std::array::from_fn(|_| rng.random_range(-1.0..1.0))).collect()),
            ];
            for (name, centres) in cases {
                promoted.extend(angles(&centres, noise, rng).map(|_| (name, noise)));
            }
        }
        assert_eq!(promoted, []);
    }
}
