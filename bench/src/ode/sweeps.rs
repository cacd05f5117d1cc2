//! The sweeps. `peers/cpu_sweeps.py` has the same ones.

use std::f64::consts::PI;

use manylane::Result;
use manylane::ode::{Ode, OdeMethod};
use manylane::program::{Expr, Function};

use super::problems::System;

/// A system with its one parameter spread evenly over a range.
#[derive(Clone, Copy)]
pub(crate) struct Sweep {
    pub name: &'static str,
    pub start: fn() -> Vec<f64>,
    pub rate: fn(&[Expr], Expr) -> Vec<Expr>,
    /// The same on plain numbers.
    #[cfg_attr(not(feature = "peers"), expect(dead_code))]
    pub system: Option<System>,
    pub method: OdeMethod,
    pub range: [f64; 2],
    pub end: f64,
    pub rtol: f64,
    pub atol: f64,
}

pub(crate) const LORENZ: Sweep = Sweep {
    name: "lorenz",
    start: || System::Lorenz.start(),
    rate: |y, p| traced(System::Lorenz, y, p),
    system: Some(System::Lorenz),
    method: OdeMethod::Vern9,
    range: [0.0, 21.0],
    end: 1.0,
    rtol: 1e-8,
    atol: 1e-8,
};
pub(crate) const ROBERTSON: Sweep = Sweep {
    name: "robertson",
    start: || System::Robertson.start(),
    rate: |y, p| traced(System::Robertson, y, p),
    system: Some(System::Robertson),
    method: OdeMethod::Rosenbrock,
    range: [0.5, 1.5],
    end: 1e5,
    rtol: 1e-6,
    atol: 1e-10,
};
pub(crate) const BRUSSELATOR: Sweep = Sweep {
    name: "brusselator100",
    start: || System::Brusselator.start(),
    rate: |y, p| traced(System::Brusselator, y, p),
    system: Some(System::Brusselator),
    range: [0.02, 0.04],
    end: 10.0,
    atol: 1e-6,
    ..ROBERTSON
};
pub(crate) const HIRES: Sweep = Sweep {
    name: "hires",
    start: || vec![1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0057],
    rate: hires,
    system: None,
    range: [0.9, 1.1],
    end: 321.8122,
    ..ROBERTSON
};
pub(crate) const POLLU: Sweep = Sweep {
    name: "pollu",
    start: || [&[0.0, 0.2, 0.0, 0.04, 0.0, 0.0, 0.1, 0.3, 0.01][..], &[0.0; 7], &[0.007, 0.0, 0.0, 0.0]].concat(),
    rate: pollu,
    system: None,
    end: 60.0,
    ..ROBERTSON
};
pub(crate) const KEPLER: Sweep = Sweep {
    name: "kepler",
    start: || vec![0.5, 0.0, 0.0, 3_f64.sqrt()],
    rate: |y, p| vec![y[2], y[3], -y[0] * pull(p, y[0], y[1]), -y[1] * pull(p, y[0], y[1])],
    system: None,
    method: OdeMethod::Vern9,
    range: [1.0, 1.2],
    end: 20.0 * PI,
    rtol: 1e-12,
    atol: 1e-12,
};
pub(crate) const PLEIADES: Sweep = Sweep {
    name: "pleiades",
    start: || {
        let positions = [[3.0, 3.0, -1.0, -3.0, 2.0, -2.0, 2.0], [3.0, -3.0, 2.0, 0.0, 0.0, -4.0, 4.0]];
        let velocities = [[0.0, 0.0, 0.0, 0.0, 0.0, 1.75, -1.5], [0.0, 0.0, 0.0, -1.25, 1.0, 0.0, 0.0]];
        [positions.concat(), velocities.concat()].concat()
    },
    rate: pleiades,
    range: [0.999, 1.001],
    end: 3.0,
    ..KEPLER
};
pub(crate) const CHAIN_100: Sweep =
    Sweep { name: "chain100", start: || vec![1.0; 100], rate: chain, system: None, end: 10.0, ..ROBERTSON };
pub(crate) const CHAIN_1000: Sweep = Sweep { name: "chain1000", start: || vec![1.0; 1000], ..CHAIN_100 };

fn traced(system: System, y: &[Expr], p: Expr) -> Vec<Expr> {
    let mut rates = y.to_vec();
    system.rate(y, p, &mut rates);
    rates
}

/// Schäfer's model of a plant's response to light.
fn hires(y: &[Expr], p: Expr) -> Vec<Expr> {
    let binding = 280.0 * p * y[5] * y[7];
    vec![
        -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        1.71 * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6] - binding,
        binding - 1.81 * y[6],
        1.81 * y[6] - binding,
    ]
}

/// Verwer's air pollution model, with its first rate constant scaled by `p`.
fn pollu(y: &[Expr], p: Expr) -> Vec<Expr> {
    /// Each rate constant, with the species taken and made, counted from 1.
    #[rustfmt::skip]
    const REACTIONS: [(f64, &[usize], &[usize]); 25] = [
        (0.35, &[1], &[2, 3]), (26.6, &[2, 4], &[1]), (1.23e4, &[5, 2], &[1, 6]), (8.6e-4, &[7], &[5, 5, 8]),
        (8.2e-4, &[7], &[8]), (1.5e4, &[7, 6], &[5, 8]), (1.3e-4, &[9], &[5, 8, 10]), (2.4e4, &[9, 6], &[11]),
        (1.65e4, &[11, 2], &[1, 10, 12]), (9e3, &[11, 1], &[13]), (0.022, &[13], &[1, 11]), (1.2e4, &[10, 2], &[1, 14]),
        (1.88, &[14], &[5, 7]), (1.63e4, &[1, 6], &[15]), (4.8e6, &[3], &[4]), (3.5e-4, &[4], &[16]),
        (0.0175, &[4], &[3]), (1e8, &[16], &[6, 6]), (4.44e11, &[16], &[3]), (1240.0, &[17, 6], &[5, 18]),
        (2.1, &[19], &[2]), (5.78, &[19], &[1, 3]), (0.0474, &[1, 4], &[19]), (1780.0, &[19, 1], &[20]),
        (3.12, &[20], &[1, 19]),
    ];
    let mut rates = vec![Expr::from(-0.0); y.len()];
    for (number, (constant, taken, made)) in REACTIONS.into_iter().enumerate() {
        let constant = if number == 0 { constant * p } else { constant.into() };
        let flux = taken.iter().fold(constant, |flux, species| flux * y[species - 1]);
        made.iter().for_each(|species| rates[species - 1] += flux);
        taken.iter().for_each(|species| rates[species - 1] -= flux);
    }
    rates
}

/// The attraction over an offset in the plane, for each unit of that offset.
fn pull(gravity: Expr, across: Expr, up: Expr) -> Expr {
    let square = across * across + up * up;
    gravity / (square * square.sqrt())
}

/// Seven stars in a plane, of masses 1 to 7.
fn pleiades(y: &[Expr], p: Expr) -> Vec<Expr> {
    let mut accelerations = [Expr::from(-0.0); 14];
    for (i, j) in (0..7).flat_map(|i| (i + 1..7).map(move |j| (i, j))) {
        let pull = pull(p, y[j] - y[i], y[7 + j] - y[7 + i]);
        for axis in [0, 7] {
            let force = (y[axis + j] - y[axis + i]) * pull;
            accelerations[axis + i] += (j + 1) as f64 * force;
            accelerations[axis + j] -= (i + 1) as f64 * force;
        }
    }
    [&y[14..], &accelerations].concat()
}

/// Fast diffusion along a row of cells, of which every tenth has a sink.
fn chain(y: &[Expr], p: Expr) -> Vec<Expr> {
    let rate = |k: usize| {
        let diffusion = 1e3 * (y[k.saturating_sub(1)] + y[(k + 1).min(y.len() - 1)] - 2.0 * y[k]);
        if k % 10 == 4 { diffusion - 10.0 * p * y[k] * y[k] } else { diffusion }
    };
    (0..y.len()).map(rate).collect()
}

impl Sweep {
    pub fn ode(&self) -> Result<Ode> {
        Ode::new((self.start)().len(), 1, |_, y, p| (self.rate)(y, p[0]))
    }

    pub fn parameters(&self, lanes: usize) -> Vec<f64> {
        let [from, to] = self.range;
        (0..lanes).map(|lane| from + (to - from) * lane as f64 / (lanes - 1).max(1) as f64).collect()
    }

    /// The least arithmetic of a step: its rates and its sums of stages.
    pub fn step_operations(&self) -> Result<usize> {
        let n = (self.start)().len();
        let rate = Function::trace(1 + n, |x| (self.rate)(&x[1..], x[0]))?.operations();
        let (rates, weights) = match self.method {
            OdeMethod::Vern9 => (16, 104),
            OdeMethod::Rosenbrock => (8, 43),
            _ => (6, 28),
        };
        Ok(rates * rate + 2 * n * weights)
    }

    /// The same sweep with both tolerances scaled.
    pub fn loosened(self, factor: f64) -> Self {
        Self { rtol: self.rtol * factor, atol: self.atol * factor, ..self }
    }
}
