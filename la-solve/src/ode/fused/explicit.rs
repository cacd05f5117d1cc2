//! What the explicit Runge-Kutta methods have in common.

use la_core::program::Expr;

use super::method::{Differences, Start, Symptom};
use super::stages::{Point, Stages};
use crate::lane::algebra::{axpy, combination};

/// A stage after the first: its time as a fraction of the step, and the weights of the slopes before it.
pub(super) type Stage<'a> = (f64, &'a [f64]);

/// Adds the slope of each of `stages` to `slopes`, and gives the state of the last.
pub(super) fn run(start: &Start<'_>, slopes: &mut Vec<Vec<Expr>>, stages: &[Stage<'_>]) -> Vec<Expr> {
    let (equations, known) = (start.equations, slopes.len());
    let point = |slopes: &[Vec<Expr>]| {
        let (fraction, weights) = stages[slopes.len() - known];
        Point {
            t: (start.time)(fraction),
            y: axpy(start.h, &combination(weights, slopes), start.y),
            offset: Vec::new(),
        }
    };
    let (rate, first) = (|point: &Point| equations.rate(point.t, &point.y), point(slopes));
    let operations = stages.len() * equations.model.rate.operations();
    Stages::new(equations.b, operations, &rate).run(slopes, stages.len(), first, |_, slopes| point(slopes)).y
}

/// The symptom of a step whose last stage is its result, and whose stage before that is at its end too.
pub(super) fn last_stages(h: Expr, slopes: &[Vec<Expr>], stages: &[Stage<'_>]) -> Symptom {
    let ([.., (_, before), (_, last)], slopes) = (stages, slopes.to_vec()) else {
        unreachable!("there are two stages")
    };
    let weights: Vec<_> = last.iter().enumerate().map(|(k, weight)| weight - before.get(k).unwrap_or(&0.0)).collect();
    Symptom::LastStages(Box::new(move || Differences {
        states: combination(&weights, &slopes).iter().map(|slope| slope * h).collect(),
        slopes: axpy(-1.0, &slopes[slopes.len() - 2], &slopes[slopes.len() - 1]),
    }))
}
