//! Steinebach's Rodas5P: a stiffly accurate Rosenbrock pair of orders 5 and 4, with an interpolant
//! of order 4. Stage `i` solves
//!
//! `(M/(γh) − J)·kᵢ = f(t + cᵢh, y + Σ aᵢⱼkⱼ) + M·Σ gᵢⱼkⱼ/h + dᵢh·∂f/∂t`.

use la_core::program::Expr;

use super::method::{Attempt, Start};
use crate::lane::SmallLu;
use crate::lane::algebra::{axpy, combination, entry};
use crate::ode::driver::Equations;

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
#[derive(Clone)]
struct Interpolant {
    from: Vec<Expr>,
    change: Vec<Expr>,
    stages: Vec<Vec<Expr>>,
}

impl Interpolant {
    fn at(&self, theta: Expr) -> Vec<Expr> {
        let bend = combination(&DENSE.map(|[a, b, c]| a + theta * (b + theta * c)), &self.stages);
        axpy(theta, &axpy(1.0 - theta, &bend, &self.change), &self.from)
    }

    /// The derivative by θ.
    fn derivative(&self, theta: f64) -> Vec<Expr> {
        let weight = |[a, b, c]: [f64; 3]| {
            (1.0 - 2.0 * theta) * (a + theta * (b + theta * c)) + theta * (1.0 - theta) * (b + 2.0 * theta * c)
        };
        axpy(1.0, &combination(&DENSE.map(weight), &self.stages), &self.change)
    }
}

pub(in crate::ode) fn attempt<'a>(equations: &'a Equations<'_>, start: &'a Start<'_>) -> Attempt<'a> {
    let (b, n, h, from) = (equations.b, equations.n, start.h, start.y.to_vec());
    let (mut rhs, derivatives) = equations.linearize((start.time)(0.0), &from);
    let matrix = equations.iteration_matrix(h.recip() * GAMMA.recip(), &derivatives);
    let weights = equations.row_weights(&from).unwrap_or_else(|| vec![1.0.into(); n]);
    // A singular matrix gives an error that is not finite, and so a shorter step.
    let factors = SmallLu::factor(b, n, |i, j| matrix.get(&(i, j)).map_or(0.0.into(), |entry| entry * weights[i]));
    // An infinite pivot gives stages of zero, which would pass the error test.
    let is_usable = if equations.model.has_poles { factors.is_regular() } else { true.into() };
    let by_time: Vec<_> = derivatives.iter().map(|gradient| entry(gradient, 0)).collect();
    // The sensitivities depend on the state but not on each other, so the whole Jacobian is
    // block triangular with one matrix all down its diagonal.
    let solve = move |rhs: &[Expr]| {
        let solve_block = |block: &[Expr]| {
            factors.solve(&block.iter().zip(&weights).map(|(x, weight)| x * weight).collect::<Vec<_>>())
        };
        let mut k = solve_block(&rhs[..n]);
        for (block, gradients) in rhs[n..].chunks(n).zip(derivatives[n..].chunks(n)) {
            let coupled = block.iter().zip(gradients).map(|(&value, gradient)| {
                let by_state = gradient.iter().filter(|&&(column, _)| column > 0);
                by_state.fold(value, |sum, &(column, derivative)| sum + derivative * k[column - 1])
            });
            k.extend(solve_block(&coupled.collect::<Vec<_>>()));
        }
        k
    };
    let (mut ks, mut y) = (Vec::new(), from.clone());
    for stage in 0..C.len() {
        if stage > 0 {
            y = match A.get(stage - 1) {
                Some(weights) => weights.iter().zip(&ks).fold(from.clone(), |y, (&w, k): (_, &Vec<_>)| axpy(w, k, &y)),
                None => axpy(1.0, &ks[stage - 1], &y),
            };
            let rate = equations.rate((start.time)(C[stage]), &y);
            rhs = axpy(h.recip(), &equations.mass_times(&combination(G[stage - 1], &ks)), &rate);
        }
        for (value, &by_time) in rhs.iter_mut().zip(&by_time) {
            if let (Some(&weight), Some(by_time)) = (D.get(stage), by_time) {
                *value += weight * h * by_time;
            }
        }
        ks.push(solve(&rhs));
    }
    let to = axpy(1.0, &ks[7], &y);
    let mut error = ks[7].clone();
    error[0] = is_usable.select(error[0], f64::NAN);
    let interpolant = Interpolant { change: axpy(-1.0, &from, &to), from, stages: ks };
    let tested = interpolant.clone();
    Attempt {
        y: to,
        error,
        slope: Vec::new(),
        interpolant: Box::new(move |theta| interpolant.at(theta)),
        // A stiff or algebraic state is right at the step's end however long the step is, so `error`
        // says nothing of it in between. The step's own matrix turns the interpolant's defect into
        // its distance from the solution.
        interpolation_error: Some(Box::new(move |theta| {
            let rate = equations.rate((start.time)(theta), &tested.at(theta.into()));
            solve(&axpy(-h.recip(), &equations.mass_times(&tested.derivative(theta)), &rate))
        })),
    }
}
