//! Fits in which a trace of a state weighs as much as its peak.
//!
//! The default `atol` follows each state's peak, and so leaves a long tail uncontrolled. That shows once a logarithm or
//! the sigmas magnify the tail. A tiny `atol` cannot be the default, since a sensitivity that is only rounding never meets it.

use la_core::program::ir::{Node, Op};
use la_core::{Context, ScalarKind};

use super::data_sets::{DataSets, extremes};
use super::fitter::{Fitter, Report};
use super::outcomes::Outcomes;
use crate::Result;

const TINY_ATOL: f64 = 1e-30;
/// The default `atol` serves data that span this many powers of ten, in `f64` and in `f32`.
const SAFE_DECADES: [f64; 2] = [5.0, 3.0];

impl Fitter {
    /// Fits such lanes again with a tiny `atol`, unless the user gave one. A refit that fails replaces nothing.
    pub fn refit_traces<C: Context>(
        &self,
        context: &C,
        sets: &DataSets,
        outcomes: &mut Outcomes,
        report: &mut Report<'_>,
    ) -> Result<()> {
        if self.model.dynamics.is_none() || self.settings.ode_options.atol.is_some() {
            return Ok(());
        }
        let is_logarithm = |node: &Node| matches!(node, Node::Apply(Op::Log | Op::Log2 | Op::Log10, _));
        let takes_logarithms = self.model.function.nodes().iter().any(is_logarithm);
        let has_traces = |&lane: &usize| {
            let safe = SAFE_DECADES[usize::from(outcomes.precisions[lane] == ScalarKind::F32)];
            let ([low, high], sigma) = (extremes(sets.of_lane(&sets.response.values, lane)), &sets.response.sigma);
            let sigmas = sigma.as_ref().map(|sigma| extremes(sets.of_lane(sigma, lane)));
            (takes_logarithms && high - low > safe) || sigmas.is_some_and(|[low, high]| (high / low).log10() > safe)
        };
        let mut lanes: Vec<usize> = (0..sets.lanes()).filter(has_traces).collect();
        if lanes.is_empty() {
            return Ok(());
        }
        if self.is_shared() {
            lanes = (0..sets.lanes()).collect();
        }
        let settings = self.settings.clone().ode_options(self.settings.ode_options.clone().atol(TINY_ATOL));
        let refits = Fitter::new(&self.model, settings)?.fit_in_precision(context, &sets.select(&lanes), report)?;
        for (at, &lane) in lanes.iter().enumerate().filter(|&(at, _)| !refits.rss[at].is_nan()) {
            outcomes.copy_lane(lane, &refits, at);
        }
        Ok(())
    }
}
