//! Following a lane across the boundaries of its [tests of moving states](crate::ode::state_tests).

use la_core::program::build::Var;
use la_core::program::{Condition, Expr};

use super::equations::Equations;
use super::events::{Change, Search};
use super::timeline::Timeline;
use super::watch::{Watch, sign};
use crate::lane::SavedState;
use crate::lane::algebra::{any, axpy};

/// A lane slides along a boundary if it crosses back within this share of its span, without having left it.
const SLIDING: f64 = 1e-6;

fn mode_of(watch: &Watch<'_>) -> Expr {
    watch.side.get().gt(0.0).select(1.0, 0.0)
}

/// A lane on the far side of the boundaries that it has met.
pub(super) struct Crossed {
    pub y: Vec<Expr>,
    /// Whether it has begun to slide along a jump of its rate, which its sensitivities cannot follow.
    pub is_lost: Condition,
}

pub(super) struct Boundaries<'a> {
    equations: &'a Equations<'a>,
    /// The side of each is that of its test's mode.
    pub watches: Vec<Watch<'a>>,
    /// Whether each test is left to error control, since the lane has slid along its boundary.
    is_given_up: Vec<Var<Condition>>,
}

impl<'a> Boundaries<'a> {
    pub fn new(equations: &'a Equations<'a>, saved: &mut SavedState<'_>) -> Self {
        let tests = &equations.model.tests;
        let watches = tests.iter().map(|test| Watch::new(test, saved)).collect();
        Self { equations, watches, is_given_up: tests.iter().map(|_| saved.flag(false)).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    pub fn begin(&self) {
        self.watches.iter().for_each(|watch| watch.begin(self.equations.tiny));
        self.release();
    }

    /// Lets the rate make its own tests, while the state jumps.
    pub fn release(&self) {
        self.equations.modes.set(&vec![f64::NAN.into(); self.watches.len()]);
    }

    fn set_modes(&self, mode: impl Fn(&Watch<'_>) -> Expr) {
        let tests = self.watches.iter().zip(&self.is_given_up);
        let modes: Vec<_> = tests.map(|(watch, is_given_up)| is_given_up.get().select(f64::NAN, mode(watch))).collect();
        self.equations.modes.set(&modes);
    }

    /// Holds each test at its outcome in this state. Within rounding of a boundary that the lane has just crossed,
    /// the outcome is that of the side that it crossed to.
    pub fn hold(&self, t: Expr, y: &[Expr]) {
        let equations = self.equations;
        // A root function is constant while its mode is NaN.
        self.set_modes(|_| 0.0.into());
        let arguments = equations.arguments(t, &y[..equations.n]);
        for (watch, is_given_up) in self.watches.iter().zip(&self.is_given_up) {
            let g = watch.event.root.call(&arguments)[0];
            let is_on_boundary = g.abs().le(-watch.margin.get()) & !is_given_up.get();
            watch.value.set(g);
            watch.side.set(is_on_boundary.select(watch.side.get(), sign(g)));
            watch.margin.set(is_on_boundary.select(watch.margin.get(), equations.tiny));
        }
        self.set_modes(mode_of);
    }

    /// Changes the modes of the tests that a search has found to change. `slope` gives that of a state.
    pub fn cross(
        &self,
        timeline: &Timeline<'_>,
        t: Expr,
        y: &[Expr],
        search: &Search,
        slope: &dyn Fn(&[Expr]) -> Vec<Expr>,
    ) -> Crossed {
        let (equations, n) = (self.equations, self.equations.n);
        let (before, elapsed) = (slope(y), timeline.elapsed(search.reach));
        let (mut delays, mut slides) = (vec![Expr::from(0.0); equations.model.blocks - 1], Condition::from(false));
        // Where one test's change makes others change, it comes before them.
        for ((watch, change), is_given_up) in self.watches.iter().zip(&search.changes).zip(&self.is_given_up).rev() {
            let (has_changed, root) = (change.has_changed, &watch.event.root);
            let (g, speed) = equations.along(root, t, y, &before);
            for (delay, shift) in delays.iter_mut().zip(&equations.with_derivatives(root, t, &[], y)[1..]) {
                let own = -shift / speed[0];
                *delay = (has_changed & change.is_continuous & own.is_finite()).select(own, *delay);
            }
            let is_soon = (elapsed - watch.last_firing.get()).le(SLIDING * timeline.span());
            let is_sliding = has_changed & watch.margin.get().lt(0.0) & is_soon;
            slides |= is_sliding;
            is_given_up.set(is_given_up.get() | is_sliding);

            let noise =
                2.0 * (g[0].abs() + change.overshoot) + 16.0 * speed[0].abs() * timeline.resolution(search.reach);
            let margin = (change.is_continuous & noise.is_finite()).select(-noise, equations.tiny);
            watch.margin.set(has_changed.select(margin, watch.margin.get()));
            watch.side.set(has_changed.select(-watch.side.get(), watch.side.get()));
            watch.last_firing.set(has_changed.select(elapsed, watch.last_firing.get()));
        }
        if equations.model.blocks == 1 {
            return Crossed { y: y.to_vec(), is_lost: false.into() };
        }
        let changed = |(watch, change): (&Watch<'_>, &Change), old| change.has_changed.select(mode_of(watch), old);
        let modes =
            self.watches.iter().zip(&search.changes).zip(equations.modes.get()).map(|(test, old)| changed(test, old));
        equations.modes.set(&modes.collect::<Vec<_>>());
        let (change, atol) = (axpy(-1.0, &slope(y), &before[..n]), equations.atol());
        let matters = |i: usize| (change[i].abs() * timeline.span()).gt(atol[i] + equations.rtol * y[i].abs());
        Crossed { y: equations.delayed(y, &change, &delays), is_lost: slides & any((0..n).map(matters)) }
    }
}
