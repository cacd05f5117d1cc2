//! The stages of a step, each of which evaluates the equations at a point made from the earlier ones.

use la_core::program::Expr;
use la_core::program::build::Builder;

use crate::lane::algebra::{get_all, set_all};

/// Stages that would take more operations than this in all share one copy of their evaluation.
const MOST_UNROLLED: usize = 1200;

/// Where a stage evaluates the equations.
#[derive(Clone)]
pub(super) struct Point {
    pub t: Expr,
    pub y: Vec<Expr>,
    /// What an implicit method adds to the rate there.
    pub offset: Vec<Expr>,
}

pub(super) struct Stages<'a> {
    b: &'a Builder,
    is_rolled: bool,
    evaluate: &'a dyn Fn(&Point) -> Vec<Expr>,
}

impl<'a> Stages<'a> {
    /// `operations` is the cost of all the evaluations of a step.
    pub fn new(b: &'a Builder, operations: usize, evaluate: &'a dyn Fn(&Point) -> Vec<Expr>) -> Self {
        Self { b, is_rolled: operations > MOST_UNROLLED, evaluate }
    }

    /// Adds `count` stages to `results`, of which the first is at `point`, and gives the point of the last.
    /// `next` makes each further point from the one before and the results so far.
    pub fn run(
        &self,
        results: &mut Vec<Vec<Expr>>,
        count: usize,
        mut point: Point,
        next: impl Fn(&Point, &[Vec<Expr>]) -> Point,
    ) -> Point {
        if !self.is_rolled {
            results.push((self.evaluate)(&point));
            for _ in 1..count {
                point = next(&point, results);
                results.push((self.evaluate)(&point));
            }
            return point;
        }
        let b = self.b;
        let (t, y, offset) = (b.var(point.t), b.vars(&point.y), b.vars(&point.offset));
        let current = || Point { t: t.get(), y: get_all(&y), offset: get_all(&offset) };
        let kept: Vec<_> = (0..count).map(|_| b.vars(&vec![0.0.into(); y.len()])).collect();
        b.for_range(0, count, |stage| {
            let result = (self.evaluate)(&current());
            let keep = |position: usize| {
                set_all(&kept[position], &result);
                if position + 1 < count {
                    let so_far = results.iter().cloned().chain(kept[..=position].iter().map(|kept| get_all(kept)));
                    let point = next(&current(), &so_far.collect::<Vec<_>>());
                    t.set(point.t);
                    set_all(&y, &point.y);
                    set_all(&offset, &point.offset);
                }
            };
            let is_at: Vec<_> = (0..count).map(|position| stage.eq(position)).collect();
            (0..count).for_each(|position| b.when(is_at[position], || keep(position)));
        });
        results.extend(kept.iter().map(|kept| get_all(kept)));
        current()
    }
}
