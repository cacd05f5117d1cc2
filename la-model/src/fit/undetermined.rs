//! Naming the parameters that the data do not settle, and fitting the others.
//!
//! The parameter with the least effect of its own is held where the fit stopped, and the rest are fitted again. That
//! goes on until they are determined. Any that would change about as much as a held one, were it moved, is named too.

use std::collections::BTreeMap;

use la_core::{Context, Scalar, Status};

use super::data_sets::{DataSets, download};
use super::fitter::{Fitter, Report};
use super::outcomes::{Outcomes, Undetermined};
use crate::Result;

/// A parameter is named if, for its size, it changes by this share of what a held one does.
const FOLLOWS: f64 = 0.2;
/// In a model whose form makes parameters redundant, it is named if it stands in for this share of the held one's effect.
const STANDS_IN: f64 = 1e-4;
/// A parameter near 0 counts as this share of its start, or of 1 if that was 0.
const LEAST_SIZE: f64 = 1e-4;
/// Integration errors can keep a fit from coming to rest on a plateau. It is on one if a parameter's own effect is below
/// this share of the data.
const NO_EFFECT: f64 = 1e-6;

impl Fitter {
    pub fn look_into_undetermined<T: Scalar, C: Context>(
        &self,
        context: &C,
        sets: &DataSets,
        starts: &[f64],
        outcomes: &mut Outcomes,
        report: &mut Report<'_>,
    ) -> Result<()> {
        let shared = self.settings.options.shared();
        let converged = outcomes.statuses.iter().position(|status| status.is_success());
        if !self.model.predictor_sigmas.is_empty() || (self.is_shared() && converged.is_none()) {
            return Ok(());
        }
        let suspects = (0..sets.lanes()).filter(|&lane| self.is_unsettled(sets, outcomes, lane, shared));
        let mut pending: Vec<(usize, Undetermined)> = suspects.map(|lane| (lane, Undetermined::default())).collect();
        while !pending.is_empty() {
            let mut by_held: BTreeMap<Vec<usize>, Vec<_>> = BTreeMap::new();
            for (lane, found) in
                self.hold_one_more::<T, C>(context, sets, starts, outcomes, std::mem::take(&mut pending))?
            {
                by_held.entry([shared, &found.held].concat()).or_default().push((lane, found));
            }
            for (held, suspects) in by_held {
                let (subset, points) = stopping_points(sets, outcomes, &suspects);
                let options = self.settings.options.clone().share_none();
                let refits = self.fit_supplied::<T, C>(context, &subset, &points, &held, options, report)?;
                for (at, (lane, found)) in suspects.into_iter().enumerate() {
                    if self.is_unsettled(&subset, &refits, at, &held) {
                        pending.push((lane, found));
                    } else if refits.statuses[at].is_success() {
                        self.publish(outcomes, lane, &refits, at, found);
                        if let Some(converged) = converged.filter(|_| self.is_shared()) {
                            self.keep_only_shared_errors(outcomes, lane, converged);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether a fit is undetermined, or converged without a covariance because some parameters are redundant.
    fn is_unsettled(&self, sets: &DataSets, outcomes: &Outcomes, lane: usize, held: &[usize]) -> bool {
        let status = outcomes.statuses[lane];
        if !status.is_success() || !outcomes.standard_errors[outcomes.of_lane(lane)].iter().all(|error| error.is_nan())
        {
            let is_restless = matches!(status, Status::NoProgress | Status::IterationLimit);
            return status == Status::Undetermined || (is_restless && self.model.dynamics.is_some());
        }
        let free = || (0..outcomes.p).filter(|j| !held.contains(j) && !self.is_fixed(*j));
        let is_inside = |j: usize| !self.bounds[j].contains(&outcomes.parameters[lane * outcomes.p + j]);
        (self.settings.options.has_absolute_sigma() || sets.rows(lane).len() > free().count()) && free().any(is_inside)
    }

    /// Whether a lane's parameters are redundant by the form of the model, so that any of its minima is an answer.
    fn is_redundant_by_form(&self, outcomes: &Outcomes, lane: usize) -> bool {
        outcomes.statuses[lane].is_success() && self.model.dynamics.is_none()
    }

    /// Returns the suspects that had a parameter left to hold.
    fn hold_one_more<T: Scalar, C: Context>(
        &self,
        context: &C,
        sets: &DataSets,
        starts: &[f64],
        outcomes: &Outcomes,
        suspects: Vec<(usize, Undetermined)>,
    ) -> Result<Vec<(usize, Undetermined)>> {
        let (p, (subset, points)) = (outcomes.p, stopping_points(sets, outcomes, &suspects));
        let gradients = download(self.evaluator::<T, C>(context, &subset)?.evaluate(&points)?.gradients.view())?;
        let sigma = |row: usize| subset.response.sigma.as_ref().map_or(1.0, |sigma| sigma[row]);
        let advance = |(at, (lane, mut found)): (usize, (usize, Undetermined))| {
            let (point, is_redundant) = (&points[at * p..][..p], self.is_redundant_by_form(outcomes, lane));
            let is_free = |j: &usize| {
                !self.is_fixed(*j) && !found.held.contains(j) && !self.settings.options.shared().contains(j)
            };
            let size = |j: usize| {
                point[j]
                    .abs()
                    .max(LEAST_SIZE * Some(starts[lane * p + j].abs()).filter(|&start| start > 0.0).unwrap_or(1.0))
            };
            let mut effects = Vec::new();
            for j in (0..p).filter(is_free) {
                let column: Vec<f64> = subset.rows(at).map(|row| gradients[row * p + j] / sigma(row)).collect();
                let length = dot(&column, &column).sqrt();
                // A parameter that presses on its bound is settled by that.
                if is_redundant || length == 0.0 || !self.bounds[j].contains(&point[j]) {
                    effects.push(Effect::new(
                        j,
                        if is_redundant && length > 0.0 { 1.0 / length } else { size(j) },
                        column,
                        p,
                    ));
                }
            }
            let data: Vec<f64> = subset.rows(at).map(|row| subset.response.values[row] / sigma(row)).collect();
            let is_at_rest = matches!(outcomes.statuses[lane], Status::Success | Status::Undetermined);
            let weakest = weakest(effects)
                .filter(|effect| is_at_rest || effect.strength() < NO_EFFECT.powi(2) * dot(&data, &data))?;
            let follows = |j: usize| match is_redundant {
                true => weakest.shares[j].abs() > STANDS_IN,
                false => weakest.shares[j].abs() * size(j) > FOLLOWS * point[j].abs(),
            };
            found.named =
                (0..p).filter(|&j| j == weakest.parameter || found.named.contains(&j) || follows(j)).collect();
            found.held.push(weakest.parameter);
            found.held.sort_unstable();
            Some((lane, found))
        };
        Ok(suspects.into_iter().enumerate().filter_map(advance).collect())
    }

    /// Gives a lane the numbers of its refit, but for those of the parameters that are named.
    fn publish(&self, outcomes: &mut Outcomes, lane: usize, refits: &Outcomes, at: usize, found: Undetermined) {
        let (iterations, is_redundant) = (outcomes.iterations[lane], self.is_redundant_by_form(outcomes, lane));
        outcomes.copy_lane(lane, refits, at);
        outcomes.iterations[lane] += iterations;
        for &j in &found.named {
            outcomes.blank_error(lane, j);
            if !is_redundant {
                (outcomes.statuses[lane], outcomes.parameters[lane * refits.p + j]) = (Status::Undetermined, f64::NAN);
            }
        }
        outcomes.undetermined.insert(lane, found);
    }

    /// A refit holds the shared parameters, so its errors do not allow for theirs.
    fn keep_only_shared_errors(&self, outcomes: &mut Outcomes, lane: usize, converged: usize) {
        let p = outcomes.p;
        (0..p).for_each(|j| outcomes.blank_error(lane, j));
        for &j in self.settings.options.shared() {
            outcomes.standard_errors[lane * p + j] = outcomes.standard_errors[converged * p + j];
        }
    }
}

/// The data of the suspects, and where each one's fit stopped.
fn stopping_points(sets: &DataSets, outcomes: &Outcomes, suspects: &[(usize, Undetermined)]) -> (DataSets, Vec<f64>) {
    let lanes: Vec<usize> = suspects.iter().map(|&(lane, _)| lane).collect();
    let points = lanes.iter().flat_map(|&lane| &outcomes.last_parameters[outcomes.of_lane(lane)]);
    (sets.select(&lanes), points.copied().collect())
}

/// What happens to the model when a parameter changes by its size, and others follow to make up for it.
struct Effect {
    parameter: usize,
    /// In each row.
    left: Vec<f64>,
    /// How far each parameter changes, as a share of its size.
    shares: Vec<f64>,
}

impl Effect {
    fn new(parameter: usize, size: f64, derivatives: Vec<f64>, p: usize) -> Self {
        let shares = (0..p).map(|j| f64::from(j == parameter)).collect();
        Self { parameter, left: derivatives.iter().map(|entry| entry * size).collect(), shares }
    }

    fn strength(&self) -> f64 {
        dot(&self.left, &self.left)
    }
}

/// The one that is left last by Gram-Schmidt with pivoting.
fn weakest(mut effects: Vec<Effect>) -> Option<Effect> {
    loop {
        let strongest = (0..effects.len()).max_by(|&a, &b| effects[a].strength().total_cmp(&effects[b].strength()))?;
        let pivot = effects.swap_remove(strongest);
        if effects.is_empty() {
            return Some(pivot);
        }
        let strength = pivot.strength();
        for effect in effects.iter_mut().filter(|_| strength > 0.0) {
            let share = dot(&effect.left, &pivot.left) / strength;
            for (own, other) in [(&mut effect.left, &pivot.left), (&mut effect.shares, &pivot.shares)] {
                own.iter_mut().zip(other).for_each(|(own, other)| *own -= share * other);
            }
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
