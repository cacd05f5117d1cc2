//! Parameters that all lanes share.
//!
//! The joint problem is an arrow system: each lane's own parameters meet the others' only through the shared ones. So
//! an *outer* fit moves the shared parameters alone. At each of its points, every lane fits its own parameters as
//! usual, and these are then eliminated from the Jacobian. That is variable projection, and the outer normal matrix is
//! the Schur complement. A lane that is hard to fit therefore shortens no other's steps.

mod elimination;
mod results;

use la_core::backend::check;
use la_core::{Context, Matrix, Result, Scalar, Status, Vector};

use self::elimination::{Eliminated, Elimination, Parts, Projection};
use super::staged::Supplied;
use super::{Marquardt, Model, Plan, Supply};
use crate::fit::problem::{ModelSizes, Problem};
use crate::fit::{FitData, FitOptions, Fits, OPERATION};

/// The programs hold a triangle of all parameters twice.
const MAX_PARAMETERS: usize = 64;
/// A lane that finds no minimum of its own can keep the outer fit from converging, which then begins again without it.
const MOST_ATTEMPTS: usize = 4;

pub(super) fn fit<T: Scalar, C: Context>(
    marquardt: &Marquardt,
    problem: &Problem<'_, T, C>,
    plan: Plan,
    supply: Option<&mut Supply<'_, T, C>>,
) -> Result<Fits<T, C>> {
    check::limit(OPERATION, "the number of parameters of a fit that shares some", MAX_PARAMETERS, problem.p)?;
    let (context, options, lanes) = (problem.context(), problem.options, problem.lanes());
    if lanes == 0 {
        return Fits::scratch(context, problem.p, 0);
    }
    let mut start = Vector::scratch(context, problem.p, lanes)?;
    start.copy_from(problem.start)?;
    let start = start.to_vec()?;
    let mut joint = Joint {
        marquardt,
        problem,
        plan,
        supplied: supply.map(|supply| Supplied::new(problem, supply)).transpose()?,
        elimination: Elimination::new(&marquardt.model, problem)?,
        resumed: start.clone(),
        start,
        least_cost: f64::INFINITY,
        takes_part: Vec::new(),
        left_out: Vec::new(),
    };
    let bounds = options.bounds(problem.p)?;
    let mean_start = |&j: &usize| {
        let starts = || joint.start.chunks(problem.p).map(|lane| lane[j].widen()).filter(|start| start.is_finite());
        // Differences from the first keep a start that all lanes have exact.
        let first = starts().next().unwrap_or(f64::NAN);
        let mean = first + starts().map(|start| start - first).sum::<f64>() / starts().count() as f64;
        T::of(mean.clamp(bounds[j][0], bounds[j][1]))
    };
    let shared_start: Vec<T> = options.shared.iter().map(mean_start).collect();
    let mut latest = joint.settle(&shared_start)?;
    if !joint.takes_part.contains(&1) {
        return Ok(latest.fits);
    }
    let (mut outer, mut normal_scatter) = joint.descend(&mut latest)?;
    for _ in 1..MOST_ATTEMPTS {
        if outer.statuses()?[0].is_success() || !joint.leave_out_failures(&latest)? {
            break;
        }
        latest = joint.settle(&shared_start)?;
        (outer, normal_scatter) = joint.descend(&mut latest)?;
    }
    results::join(&joint, latest, &outer, normal_scatter)
}

struct Joint<'a, 'b, 'c, T: Scalar, C: Context> {
    marquardt: &'a Marquardt,
    problem: &'a Problem<'a, T, C>,
    plan: Plan,
    supplied: Option<Supplied<'b, 'c, T, C>>,
    elimination: Elimination<C>,
    /// Every lane's parameters as they were given.
    start: Vec<T>,
    /// Where each lane goes on from: its result at the best point so far, or its start if it failed there.
    resumed: Vec<T>,
    least_cost: f64,
    /// 1 for each lane that could be evaluated at the first point, and has not been left out since.
    takes_part: Vec<u8>,
    /// The lanes that took part in an earlier attempt only, each with how it failed there.
    left_out: Vec<(usize, Status)>,
}

/// Every lane's own fit at some values of the shared parameters.
struct Settled<T: Scalar, C: Context> {
    shared: Vec<T>,
    fits: Fits<T, C>,
    eliminated: Eliminated<T, C>,
    /// That on the host.
    parts: Parts,
}

impl<T: Scalar, C: Context> Joint<'_, '_, '_, T, C> {
    /// Runs the outer fit from `latest`, and moves that to its end. Also returns what its covariance has been scaled by.
    fn descend(&mut self, latest: &mut Settled<T, C>) -> Result<(Fits<T, C>, f64)> {
        let (problem, options) = (self.problem, self.problem.options);
        let (bounds, k) = (options.bounds(problem.p)?, options.shared.len());
        let projection = Projection::new(&self.marquardt.model, &self.elimination, problem, &self.takes_part)?;
        let [y, sigma] = projection.observations(problem)?;
        let data = if problem.data.sigma.is_some() { FitData::new(&y).sigma(&sigma) } else { FitData::new(&y) };
        let bounds = options.shared.iter().enumerate().map(|(c, &j)| (c, bounds[j][0], bounds[j][1])).collect();
        let options = FitOptions { bounds, shared: Vec::new(), absolute_sigma: true, ..options.clone() };
        let start = Vector::from_slice(problem.context(), k, 1, &latest.shared)?;
        let outer_problem = Problem::new(ModelSizes { predictors: 0, parameters: k }, &data, start.view(), &options)?;
        let mut projected = |shared: &Vector<T, C>, values: &mut Vector<T, C>, jacobian: &mut Matrix<T, C>| {
            self.move_to(latest, shared.to_vec()?)?;
            projection.fill(problem, &latest.eliminated, self.supplied.as_ref(), values, jacobian)
        };
        let plan = Plan { redundancy: 0, only_far_starts: false };
        let outer = Marquardt::new(Model::supplied(k)).fit(&outer_problem, plan, Some(&mut projected))?;
        self.move_to(latest, outer.last_parameters().to_vec()?)?;
        Ok((outer, outer_problem.normal_scatter))
    }

    /// Leaves out the lanes whose own fits have failed, and forgets the attempt. False if that is none of them, or all.
    fn leave_out_failures(&mut self, settled: &Settled<T, C>) -> Result<bool> {
        let statuses = settled.fits.statuses()?;
        let failed: Vec<usize> = self.taking_part().filter(|&lane| !statuses[lane].is_success()).collect();
        if failed.is_empty() || failed.len() == self.taking_part().count() {
            return Ok(false);
        }
        for lane in failed {
            self.takes_part[lane] = 0;
            self.left_out.push((lane, statuses[lane]));
        }
        self.left_out.sort_unstable();
        (self.resumed, self.least_cost) = (self.start.clone(), f64::INFINITY);
        Ok(true)
    }

    fn move_to(&mut self, settled: &mut Settled<T, C>, shared: Vec<T>) -> Result<()> {
        if settled.shared != shared {
            *settled = self.settle(&shared)?;
        }
        Ok(())
    }

    fn settle(&mut self, shared: &[T]) -> Result<Settled<T, C>> {
        let (problem, p) = (self.problem, self.problem.p);
        let (mut options, mut start) =
            (FitOptions { shared: Vec::new(), ..problem.options.clone() }, self.resumed.clone());
        for (&j, &value) in problem.options.shared.iter().zip(shared) {
            // No bound can be NaN, but a lane that starts there fails as it should.
            let fixed = if value.is_finite() { value.widen() } else { 0.0 };
            options = options.bound(j, fixed, fixed);
            start.chunks_mut(p).for_each(|lane| lane[j] = if value.is_finite() { value } else { T::nan() });
        }
        let start = Vector::from_vec(problem.context(), p, problem.lanes(), start)?;
        let unfinished = |_| problem.report.map_or(Ok(()), |report| report(0));
        let sizes = ModelSizes { predictors: problem.data.predictors.len(), parameters: p };
        let inner = Problem::new(sizes, problem.data, start.view(), &options)?
            .reporting_to(problem.report.map(|_| &unfinished as _));
        let fits = self.marquardt.fit(&inner, self.plan, self.supplied.as_mut().map(Supplied::supply))?;

        let parameters = fits.last_parameters();
        self.supplied.iter_mut().try_for_each(|supplied| supplied.refresh(parameters))?;
        let eliminated = self.elimination.run(problem, parameters, self.supplied.as_ref())?;
        let (parts, statuses) = (eliminated.read()?, fits.statuses()?);
        if self.takes_part.is_empty() {
            let has_a_point =
                |status| !matches!(status, Status::TooFewPoints | Status::NotFinite | Status::InvalidInput);
            self.takes_part = statuses.iter().map(|&status| has_a_point(status).into()).collect();
        }
        let cost: f64 = self.taking_part().map(|lane| parts.cost(lane)).sum();
        if cost < self.least_cost {
            (self.least_cost, self.resumed) = (cost, parameters.to_vec()?);
            for lane in (0..statuses.len()).filter(|&lane| !statuses[lane].is_success()) {
                self.resumed[lane * p..][..p].copy_from_slice(&self.start[lane * p..][..p]);
            }
        }
        Ok(Settled { shared: shared.to_vec(), fits, eliminated, parts })
    }

    fn taking_part(&self) -> impl Iterator<Item = usize> {
        (0..self.takes_part.len()).filter(|&lane| self.takes_part[lane] == 1)
    }
}
