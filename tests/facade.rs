//! The conversions, and the choice of a backend.
#![cfg(feature = "cpu")]

use manylane::prelude::*;
use manylane::{Backend, Result};

#[test]
fn faer_matrices_and_columns_convert_both_ways() -> Result<()> {
    let cpu = Cpu::with_threads(1)?;
    let matrices = [faer::mat![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], faer::mat![[0.0, 1.0, 0.0], [7.0, 0.0, 0.0]]];
    let x = faer::col![1.0, 10.0, 100.0];
    let a = Matrix::from_lanes(&cpu, &matrices)?;
    assert_eq!(a.to_lanes::<faer::Mat<f64>>()?, matrices);
    let products = &a * Vector::from_lanes(&cpu, &[x])?;
    assert_eq!(products.to_lanes::<faer::Col<f64>>()?, [faer::col![321.0, 654.0], faer::col![10.0, 7.0]]);

    assert!(a.to_lanes::<faer::Col<f64>>().is_err());
    assert!(Vector::from_lanes(&cpu, &matrices).is_err());
    assert!(Vector::from_lanes(&cpu, &[faer::col![1.0], faer::col![1.0, 2.0]]).is_err());
    Ok(())
}

#[test]
fn nalgebra_matrices_convert_both_ways() -> Result<()> {
    use nalgebra::{DMatrix, Matrix2x3, Matrix3x2, Vector2};

    let cpu = Cpu::with_threads(1)?;
    let matrix = Matrix2x3::new(1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0);
    let a = Matrix::from_lanes(&cpu, &[matrix, -matrix])?;
    assert_eq!(a.transpose()?.to_lanes::<Matrix3x2<f32>>()?, [matrix.transpose(), -matrix.transpose()]);
    assert_eq!(a.to_lanes::<DMatrix<f32>>()?[1], -matrix);
    assert_eq!(a.column(1)?.to_lanes::<Vector2<f32>>()?[0], Vector2::new(2.0, 5.0));
    assert!(a.to_lanes::<Matrix3x2<f32>>().is_err());
    Ok(())
}

/// Sums a thousand twos, and claims to be as large as it is told.
struct Sum(Work);

impl Job for Sum {
    type Output = Result<(f64, &'static str)>;

    fn work(&self) -> Work {
        self.0
    }

    fn run<C: Context>(self, context: &C) -> Self::Output {
        Ok((Vector::from_slice(context, 1000, 1, &[2.0; 1000])?.sum().max()?, context.name()))
    }
}

fn outcome(policy: Policy, operations: f64) -> Result<(Backend, u64)> {
    let report = Runner::new(policy).threads(2).run(Sum(Work::new(operations, 8008.0)))?;
    assert_eq!(report.output?, (2000.0, report.backend.to_string().as_str()));
    Ok((report.backend, report.bytes_moved))
}

#[test]
fn off_and_small_automatic_jobs_stay_on_the_cpu() {
    assert_eq!(outcome(Policy::Off, 1e15), Ok((Backend::Cpu, 0)));
    assert_eq!(outcome(Policy::Auto, 1e3), Ok((Backend::Cpu, 0)));
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs a GPU"]
fn required_and_large_automatic_jobs_take_the_gpu() {
    assert_eq!(outcome(Policy::Required, 1e3), Ok((Backend::Cuda, 8008)));
    assert_eq!(outcome(Policy::Auto, 1e15), Ok((Backend::Cuda, 8008)));
}

#[cfg(feature = "model")]
mod models {
    use manylane::model::{
        FitModel, FitSettings, Fitting, Lanes, Observations, OdeModel, OdeOptions, Simulation, Sweep, Table,
    };

    use super::*;

    /// Gives the outputs of every chunk.
    struct Solve<'a>(Simulation<'a, f64>);

    impl Job for Solve<'_> {
        type Output = Result<Vec<f64>>;

        fn work(&self) -> Work {
            self.0.workload().into()
        }

        fn run<C: Context>(self, context: &C) -> Self::Output {
            let mut outputs = Vec::new();
            for chunk in self.0.chunks(context)? {
                outputs.extend(chunk?.outputs()?);
            }
            Ok(outputs)
        }
    }

    /// Gives the parameters of the first group.
    struct Fit<'a>(Fitting<'a>);

    impl Job for Fit<'_> {
        type Output = Result<Vec<f64>>;

        fn work(&self) -> Work {
            self.0.workload().into()
        }

        fn run<C: Context>(self, context: &C) -> Self::Output {
            Ok(self.0.run(context)?.fits.remove(0).parameters)
        }
    }

    /// Doses a decay in several chunks, and fits the rate and the dose back from a sweep of the dose's time.
    fn solve_and_fit(policy: Policy, backend: Backend) -> Result<()> {
        let model = OdeModel::parse(
            "times = [0, 4]\nparameters.at = 0\nstates.y = { start = 0, rate = '-0.5*y' }\n\
             doses = [{ time = 'at', add.y = 10 }]",
        )?;
        let lanes = Lanes::new(&model).sweep(Sweep::linear("at", 1.0, 3.0, 101))?;
        let solve = Solve(Simulation::new(lanes, OdeOptions::new().rtol(1e-10))?.lanes_per_chunk(40));
        assert_eq!(solve.work(), Work::odes(1, 2, 2, 101));
        let runner = Runner::new(policy).threads(2);
        let solved = runner.run(solve)?;

        let at: Vec<f64> = (0..101).map(|lane| 1.0 + 0.02 * f64::from(lane)).collect();
        let last: Vec<f64> = solved.output?.into_iter().skip(1).step_by(2).collect();
        let equation = FitModel::parse("y = dose*exp(k*(at - 4))", &["dose", "k"])?;
        let observations = Observations::new(&equation, &Table::new(101).column("at", at).column("y", last))?;
        let fitted = runner.run(Fit(Fitting::new(&observations, FitSettings::starting_at(&[5.0, 1.0]))?))?;
        let found = fitted.output?;
        assert!((found[0] - 10.0).abs() < 1e-6 && (found[1] - 0.5).abs() < 1e-7, "{found:?}");
        assert_eq!([solved.backend, fitted.backend], [backend; 2]);
        Ok(())
    }

    #[test]
    fn small_models_run_on_the_cpu() -> Result<()> {
        solve_and_fit(Policy::Auto, Backend::Cpu)
    }

    #[cfg(feature = "cuda")]
    #[test]
    #[ignore = "needs a GPU"]
    fn models_run_on_the_gpu() -> Result<()> {
        solve_and_fit(Policy::Required, Backend::Cuda)
    }
}
