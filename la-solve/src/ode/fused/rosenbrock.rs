//! Steinebach's Rodas5P: a stiffly accurate Rosenbrock pair of orders 5 and 4, with an interpolant
//! of order 4. Stage `i` solves
//!
//! `(M/(γh) − J)·kᵢ = f(t + cᵢh, y + Σ aᵢⱼkⱼ) + M·Σ gᵢⱼkⱼ/h + dᵢh·∂f/∂t`.

use std::collections::BTreeMap;

use la_core::program::{Condition, Expr};

use super::method::{Attempt, Method, Start, Symptom};
use super::stages::{Point, Stages};
use crate::lane::algebra::{axpy, combination, entry};
use crate::lane::{SmallLu, SparseLu};
use crate::ode::driver::Equations;

pub(in crate::ode) const METHOD: Method = Method { attempt, error_order: 5.0 };

/// Where the interpolant is tested: the Gauss points, at which its error cannot vanish by symmetry.
const TESTED_FRACTIONS: [f64; 2] = [0.211_324_865_405_187, 0.788_675_134_594_813];
/// The interpolant also shows the error that its step began with, so it is allowed this many tolerances.
const INTERPOLATION_ALLOWANCE: f64 = 2.0;

const GAMMA: f64 = 0.21193756319429014;
const C: [f64; 8] =
    [0.0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1.0, 1.0, 1.0];
const D: [f64; 5] = [GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069];

/// For the second to the sixth stage. Each later point is the one before plus its `k`.
const A: [&[f64]; 5] = [
    &[3.0],
    &[2.849394379747939, 0.45842242204463923],
    &[-6.954028509809101, 2.489845061869568, -10.358996098473584],
    &[2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641],
    &[-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946],
];

/// From the second stage on.
const G: [&[f64]; 7] = [
    &[-14.155112264123755],
    &[-17.97296035885952, -2.859693295451294],
    &[147.12150275711716, -1.41221402718213, 71.68940251302358],
    &[165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306],
    &[24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471],
    &[
        30.91273214028599,
        -3.1208243349937974,
        77.79954646070892,
        34.28646028294783,
        -19.097331116725623,
        -28.087943162872662,
    ],
    &[
        37.80277123390563,
        -3.2571969029072276,
        112.26918849496327,
        66.9347231244047,
        -40.06618937091002,
        -54.66780262877968,
        -9.48861652309627,
    ],
];

/// Each stage's weight in the interpolant's bend: the coefficients of 1, θ and θ².
const DENSE: [[f64; 3]; 8] = [
    [25.948786856663858, -9.91568850695171, 11.419903575922262],
    [-2.5579724845846235, -0.9689944594115154, 2.8879645146136994],
    [10.433815404888879, 3.0438037242978453, 72.92137995996029],
    [-2.3679251022685204, -24.495224566215796, 80.12511834622643],
    [0.524948541321073, 20.176138334709044, -52.072871366152654],
    [1.1241088310450404, 15.98066361424651, -59.78993625266729],
    [0.4272876194431874, -6.789040303419874, -0.15582684282751913],
    [-0.17202221070155493, -6.710236069923372, 4.883087185713722],
];

/// The state within a step.
struct Interpolant {
    from: Vec<Expr>,
    to: Vec<Expr>,
    stages: Vec<Vec<Expr>>,
}

impl Interpolant {
    fn change(&self) -> Vec<Expr> {
        axpy(-1.0, &self.from, &self.to)
    }

    fn at(&self, theta: Expr) -> Vec<Expr> {
        let bend = combination(&DENSE.map(|[a, b, c]| a + theta * (b + theta * c)), &self.stages);
        axpy(theta, &axpy(1.0 - theta, &bend, &self.change()), &self.from)
    }

    /// The derivative by θ.
    fn derivative(&self, theta: f64) -> Vec<Expr> {
        let weight = |[a, b, c]: [f64; 3]| {
            (1.0 - 2.0 * theta) * (a + theta * (b + theta * c)) + theta * (1.0 - theta) * (b + 2.0 * theta * c)
        };
        axpy(1.0, &combination(&DENSE.map(weight), &self.stages), &self.change())
    }
}

/// The factors of a step's matrix.
enum Factors<'a> {
    Sparse(SparseLu<'a>),
    /// Of the matrix with its rows multiplied by `weights`.
    Dense {
        lu: SmallLu<'a>,
        weights: Vec<Expr>,
    },
}

impl<'a> Factors<'a> {
    /// Also says whether they can be used. An infinite pivot gives stages of zero, which would pass the error
    /// test. A singular matrix gives an error that is not finite, and so a shorter step.
    fn new(equations: &Equations<'a>, matrix: &BTreeMap<(usize, usize), Expr>, y: &[Expr]) -> (Self, Condition) {
        if let Some(elimination) = equations.model.elimination {
            let (lu, is_sound) = SparseLu::factor(elimination, matrix, equations.most_growth());
            return (Self::Sparse(lu), is_sound);
        }
        let weights = equations.row_weights(y).unwrap_or_else(|| vec![1.0.into(); equations.n]);
        let weighted = |i, j| matrix.get(&(i, j)).map_or(0.0.into(), |entry| entry * weights[i]);
        let lu = SmallLu::factor(equations.b, equations.n, weighted);
        let is_usable = if equations.model.has_poles { lu.is_regular() } else { true.into() };
        (Self::Dense { lu, weights }, is_usable)
    }

    fn solve(&self, rhs: &[Expr]) -> Vec<Expr> {
        match self {
            Self::Sparse(lu) => lu.solve(rhs),
            Self::Dense { lu, weights } => lu.solve(&rhs.iter().zip(weights).map(|(x, w)| x * w).collect::<Vec<_>>()),
        }
    }
}

fn attempt(start: &Start<'_>) -> Attempt {
    let (equations, h) = (start.equations, start.h);
    let (b, n, model) = (equations.b, equations.n, equations.model);
    let (_, derivatives) = equations.linearize((start.time)(0.0), start.y);
    let matrix = equations.iteration_matrix(h.recip() * GAMMA.recip(), &derivatives);
    let (factors, is_usable) = Factors::new(equations, &matrix, start.y);
    // The sensitivities depend on the state but not on each other, so the whole Jacobian is
    // block triangular with one matrix all down its diagonal.
    let solve_at = |point: &Point| {
        let rhs = axpy(1.0, &point.offset, &equations.rate(point.t, &point.y));
        let mut k = factors.solve(&rhs[..n]);
        for (block, gradients) in rhs[n..].chunks(n).zip(derivatives[n..].chunks(n)) {
            let coupled = block.iter().zip(gradients).map(|(&value, gradient)| {
                let by_state = gradient.iter().filter(|&&(column, _)| column > 0);
                by_state.fold(value, |sum, &(column, derivative)| sum + derivative * k[column - 1])
            });
            k.extend(factors.solve(&coupled.collect::<Vec<_>>()));
        }
        k
    };
    let solve_operations = model.blocks * model.elimination.map_or(n * n, |elimination| elimination.entries());
    let stages = Stages::new(b, C.len() * (model.rate.operations() + solve_operations), &solve_at);

    let point = |stage: usize, y: Vec<Expr>, mut offset: Vec<Expr>| {
        for (value, gradient) in offset.iter_mut().zip(&derivatives) {
            if let (Some(&weight), Some(by_time)) = (D.get(stage), entry(gradient, 0)) {
                *value += weight * h * by_time;
            }
        }
        Point { t: (start.time)(C[stage]), y, offset }
    };
    let next = |before: &Point, ks: &[Vec<Expr>]| {
        let stage = ks.len();
        let y = match A.get(stage - 1) {
            Some(weights) => weights.iter().zip(ks).fold(start.y.to_vec(), |y, (&weight, k)| axpy(weight, k, &y)),
            None => axpy(1.0, &ks[stage - 1], &before.y),
        };
        let weights: Vec<_> = G[stage - 1].iter().map(|&weight| weight * h.recip()).collect();
        point(stage, y, equations.mass_times(&combination(&weights, ks)))
    };
    let mut ks = Vec::new();
    let last = stages.run(&mut ks, C.len(), point(0, start.y.to_vec(), vec![(-0.0).into(); start.y.len()]), next);
    let (y, error) = (axpy(1.0, &ks[7], &last.y), ks[7].clone());
    let norm = b.var(is_usable.select(start.norm(&error, &y), f64::NAN));
    let interpolant = Interpolant { from: start.y.to_vec(), to: y.clone(), stages: ks };

    // A stiff or algebraic state is right at the step's end however long the step is, so `error` says nothing of
    // it in between. The step's own matrix turns the interpolant's defect into its distance from the solution.
    b.when(start.is_interpolated & norm.get().le(1.0), || {
        let tested = |theta: f64| {
            let offset = equations.mass_times(&interpolant.derivative(theta)).iter().map(|x| x * -h.recip()).collect();
            Point { t: (start.time)(theta), y: interpolant.at(theta.into()), offset }
        };
        let (mut distances, first) = (Vec::new(), tested(TESTED_FRACTIONS[0]));
        stages.run(&mut distances, TESTED_FRACTIONS.len(), first, |_, done| tested(TESTED_FRACTIONS[done.len()]));
        for distance in distances {
            norm.set(norm.get().max(start.norm(&distance, &y) * INTERPOLATION_ALLOWANCE.powi(-2)));
        }
    });
    let is_suspect = !is_usable | norm.get().is_nan();
    let symptom = if model.elimination.is_some() { Symptom::PoorPivot(is_suspect) } else { Symptom::None };
    let interpolant = Box::new(move |theta| interpolant.at(theta));
    Attempt { y, error, norm: norm.get(), slope: Vec::new(), interpolant, symptom }
}
