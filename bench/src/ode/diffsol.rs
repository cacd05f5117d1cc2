//! A loop over diffsol, with one problem for each thread and each of its suitable methods.

use diffsol::{
    FaerLU, FaerMat, NalgebraLU, NalgebraMat, OdeBuilder, OdeEquations, OdeSolverMethod, OdeSolverStopReason, Vector,
};
use rayon::prelude::*;

use super::problems::System;
use super::sweeps::Sweep;

type Fallible<R = ()> = Result<R, Box<dyn std::error::Error + Send + Sync>>;

/// Writes the final state for each parameter.
pub(super) type Loop = fn(&Sweep, &[f64], &mut [f64]) -> Fallible;

macro_rules! looped {
    ($system:expr, $matrix:ty, $problem:ident => $solver:expr) => {
        |sweep: &Sweep, parameters: &[f64], ends: &mut [f64]| -> Fallible {
            let start = $system.start();
            let mut $problem = OdeBuilder::<$matrix>::new()
                .rtol(sweep.rtol)
                .atol([sweep.atol])
                .p([0.0])
                .rhs_implicit(
                    |y, p, _, out| $system.rate(y, p[0], out),
                    |y, p, _, v, out| $system.jacobian_times(y, p[0], v, out),
                )
                .init(|_, _, y| y.copy_from_slice(&start), start.len())
                .build()
                .map_err(|error| error.to_string())?;
            for (&parameter, end) in parameters.iter().zip(ends.chunks_mut(start.len())) {
                let parameter = Vector::from_vec(vec![parameter], Default::default());
                $problem.eqn.set_params(&parameter);
                let mut solver = $solver.map_err(|error| error.to_string())?;
                solver.set_stop_time(sweep.end).map_err(|error| error.to_string())?;
                while !matches!(solver.step().map_err(|error| error.to_string())?, OdeSolverStopReason::TstopReached) {}
                end.copy_from_slice(&solver.state().y.clone_as_vec());
            }
            Ok(())
        }
    };
}

pub(super) fn methods(system: System) -> Vec<(&'static str, Loop)> {
    type Small = NalgebraMat<f64>;
    match system {
        System::Lorenz => vec![("diffsol-tsit45", looped!(System::Lorenz, Small, problem => problem.tsit45()))],
        System::Robertson => vec![
            ("diffsol-bdf", looped!(System::Robertson, Small, problem => problem.bdf::<NalgebraLU<f64>>())),
            ("diffsol-esdirk34", looped!(System::Robertson, Small, problem => problem.esdirk34::<NalgebraLU<f64>>())),
            ("diffsol-tr-bdf2", looped!(System::Robertson, Small, problem => problem.tr_bdf2::<NalgebraLU<f64>>())),
        ],
        System::Brusselator => vec![
            ("diffsol-bdf-nalgebra", looped!(System::Brusselator, Small, problem => problem.bdf::<NalgebraLU<f64>>())),
            ("diffsol-bdf-faer", looped!(System::Brusselator, FaerMat<f64>, problem => problem.bdf::<FaerLU<f64>>())),
        ],
    }
}

/// Runs a loop on every thread of the pool.
pub(super) fn run(
    pool: &rayon::ThreadPool,
    method: Loop,
    sweep: &Sweep,
    parameters: &[f64],
) -> Result<Vec<f64>, String> {
    let (n, share) = ((sweep.start)().len(), parameters.len().div_ceil(8 * pool.current_num_threads()));
    let mut ends = vec![0.0; n * parameters.len()];
    let shares = parameters.par_chunks(share).zip(ends.par_chunks_mut(n * share));
    pool.install(|| shares.try_for_each(|(parameters, ends)| method(sweep, parameters, ends)))
        .map_err(|error| error.to_string())?;
    Ok(ends)
}
