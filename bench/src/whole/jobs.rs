//! One job of each kind and of any size, from data on the host to results on the host.

use manylane::arrow::{self, ArrowShape, ArrowSystem};
use manylane::dense::{self, Method};
use manylane::fit::{CurveFit, FitData};
use manylane::ode::{Ode, OdeMethod};
use manylane::sae::Dictionary;
use manylane::{Context, Job, Matrix, Result, Vector, Work};

use crate::harness::draws;

const POINTS: usize = 64;
const ARROW: ArrowShape = ArrowShape { rows: 256, d: 2, k: 8 };
const WIDTH: usize = 256;

/// Makes a job of a size.
pub(super) type Maker = fn(usize) -> Result<Sample>;

/// Each kind's name, which ends in what its size counts, its smallest and largest size, and its maker.
pub(super) const KINDS: [(&str, [usize; 2], Maker); 7] = [
    ("lu/n8/lanes", [100, 1_000_000], |lanes| Ok(Sample::dense(8, lanes))),
    ("lu/n64/lanes", [1, 10_000], |lanes| Ok(Sample::dense(64, lanes))),
    ("arrow/systems", [1, 10_000], |systems| Ok(Sample::arrow(systems))),
    ("fit/lanes", [10, 100_000], Sample::peaks),
    ("ode/lanes", [10, 1_000_000], Sample::lorenz),
    ("route/atoms8192/rows", [10, 100_000], |rows| Ok(Sample::route(rows, 8192))),
    ("route/rows256/atoms", [100, 100_000], |atoms| Ok(Sample::route(256, atoms))),
];

pub(super) enum Sample {
    Dense { n: usize, a: Vec<f64>, b: Vec<f64> },
    Arrow { blocks: Vec<f64>, couplings: Vec<f64>, gradients: Vec<f64>, border: Vec<f64> },
    Peaks { model: CurveFit, y: Vec<f64> },
    Lorenz { ode: Ode, rho: Vec<f64> },
    Route { rows: Vec<f32>, atoms: Vec<f32> },
}

impl Sample {
    fn dense(n: usize, lanes: usize) -> Self {
        Self::Dense { n, a: draws(1, n * n * lanes), b: draws(2, n * lanes) }
    }

    fn arrow(systems: usize) -> Self {
        let (ArrowShape { d, k, .. }, rows) = (ARROW, ARROW.rows * systems);
        Self::Arrow {
            blocks: [3.0, 1.0, 1.0, 3.0].repeat(rows),
            couplings: draws(1, rows * d * k),
            gradients: draws(2, rows * d),
            border: (0..k * k).map(|at| if at % (k + 1) == 0 { 4.0 * ARROW.rows as f64 } else { 0.0 }).collect(),
        }
    }

    fn peaks(lanes: usize) -> Result<Self> {
        let peak = |at: usize| 9.0 * (-0.5 * (((at % POINTS) as f64 - 30.0) / 4.0).powi(2)).exp() + 1.0;
        let y = draws::<f64>(1, POINTS * lanes).iter().enumerate().map(|(at, noise)| peak(at) + 0.2 * noise).collect();
        Ok(Self::Peaks { model: crate::fit::peak_model()?, y })
    }

    fn lorenz(lanes: usize) -> Result<Self> {
        Ok(Self::Lorenz { ode: crate::ode::LORENZ.ode()?, rho: crate::ode::LORENZ.parameters(lanes) })
    }

    fn route(rows: usize, atoms: usize) -> Self {
        Self::Route { rows: draws(1, rows * WIDTH), atoms: draws(2, atoms * WIDTH) }
    }
}

impl Job for &Sample {
    /// The number of results.
    type Output = Result<usize>;

    fn work(&self) -> Work {
        match self {
            Sample::Dense { n, b, .. } => Work::dense(*n, *n, b.len() / n),
            Sample::Arrow { gradients, .. } => Work::arrow(gradients.len() / ARROW.d, ARROW.d, ARROW.k),
            Sample::Peaks { y, .. } => Work::fits(y.len(), 4, 7),
            Sample::Lorenz { rho, .. } => Work::odes(3, 8, 1, rho.len()),
            Sample::Route { rows, atoms } => Work::routing(rows.len() / WIDTH, WIDTH, atoms.len() / WIDTH),
        }
    }

    fn run<C: Context>(self, context: &C) -> Result<usize> {
        let lanes = |len: usize, values: &[f64]| Vector::from_slice(context, len, values.len() / len, values);
        Ok(match self {
            Sample::Dense { n, a, b } => {
                let a = Matrix::from_slice(context, *n, *n, b.len() / n, a)?;
                dense::solve(Method::Lu, &a, &lanes(*n, b)?)?.x().to_vec()?.len()
            }
            Sample::Arrow { blocks, couplings, gradients, border } => {
                let (ArrowShape { d, k, .. }, len) = (ARROW, ARROW.rows * ARROW.d);
                let parts = blocks.chunks(len * d).zip(couplings.chunks(len * k)).zip(gradients.chunks(len));
                let systems: Vec<_> = parts
                    .map(|((a, b), g)| ArrowSystem::new(ARROW).rows(a, b, g).border(border, &[1.0; ARROW.k]))
                    .collect();
                arrow::solve(context, &systems)?.iter().count()
            }
            Sample::Peaks { model, y } => {
                let (x, y) = (Vector::from_fn(context, POINTS, 1, |_, at| at as f64)?, lanes(POINTS, y)?);
                let start = lanes(4, &[10.0, 32.0, 5.0, 2.0])?;
                model.fit(&FitData::new(&y).predictor(&x), &start)?.parameters().to_vec()?.len()
            }
            Sample::Lorenz { ode, rho } => {
                let (start, rho, times) = (lanes(3, &[1.0, 0.0, 0.0])?, lanes(1, rho)?, lanes(2, &[0.0, 1.0])?);
                let solution = ode.solver(OdeMethod::Tsit5).rtol(1e-8).atol(1e-8).solve(&start, &rho, &times)?;
                solution.end_states().to_vec()?.len()
            }
            Sample::Route { rows, atoms } => Dictionary::new(context, atoms, WIDTH)?.route(rows, 16)?.iter().len(),
        })
    }
}
