//! Tsitouras's explicit Runge-Kutta pair of orders 5 and 4, with its interpolant of order 4.

use la_core::program::Expr;

use super::explicit::{self, Stage};
use super::method::{Attempt, Method, Start};
use crate::lane::algebra::{axpy, combination};

pub(in crate::ode) const METHOD: Method = Method { attempt, error_order: 5.0 };

/// The last is the step's result.
const STAGES: [Stage<'_>; 6] = [
    (0.161, &[0.161]),
    (0.327, &[-0.008480655492356989, 0.335480655492357]),
    (0.9, &[2.8971530571054935, -6.359448489975075, 4.3622954328695815]),
    (0.9800255409045097, &[5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525]),
    (1.0, &[5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401, -0.028269050394068383]),
    (1.0, &[0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081, 2.324710524099774]),
];

const ERROR: [f64; 7] = [
    -0.001780011052225777,
    -0.0008164344596567469,
    0.007880878010261995,
    -0.1447110071732629,
    0.5823571654525552,
    -0.45808210592918697,
    0.015151515151515152,
];

/// Each stage's weight at the fraction θ of a step: the coefficients of θ, θ², θ³ and θ⁴.
const DENSE: [[f64; 4]; 7] = [
    [1.0, -2.763706197274826, 2.9132554618219126, -1.0530884977290216],
    [0.0, 0.1317, -0.2234, 0.1017],
    [0.0, 3.9302962368947516, -5.941033872131505, 2.490627285651253],
    [0.0, -12.411077166933676, 30.33818863028232, -16.548102889244902],
    [0.0, 37.50931341651104, -88.1789048947664, 47.37952196281928],
    [0.0, -27.896526289197286, 65.09189467479366, -34.87065786149661],
    [0.0, 1.5, -4.0, 2.5],
];

fn attempt(start: &Start<'_>) -> Attempt {
    let (h, from, mut slopes) = (start.h, start.y.to_vec(), vec![start.slope.to_vec()]);
    let y = explicit::run(start, &mut slopes, &STAGES);
    let error: Vec<_> = combination(&ERROR, &slopes).iter().map(|slope| slope * h).collect();
    Attempt {
        norm: start.norm(&error, &y),
        y,
        error,
        slope: slopes[STAGES.len()].clone(),
        symptom: explicit::last_stages(h, &slopes, &STAGES),
        interpolant: Box::new(move |theta: Expr| {
            let weights = DENSE.map(|[a, b, c, d]| a + theta * (b + theta * (c + theta * d)));
            axpy(h * theta, &combination(&weights, &slopes), &from)
        }),
    }
}
