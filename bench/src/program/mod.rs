//! Lane programs beside hand-compiled SIMD code, and the speed of a traced map.

mod compiled;
mod step;

use la_core::program::build::{Interface, Launch, Program};
use la_core::program::{ElementMap, Expr, map_elements};
use la_core::{Context, Vector};
use serde_json::json;

use self::step::{Lanes, STEPS, State};
use crate::harness::{Backend, Bench, Group, Outcome, normal};

pub(crate) const GROUPS: &[Group] = &[Group { name: "program", run }];

fn run(bench: &Bench) -> Outcome {
    match &bench.backend {
        Backend::Cpu(cpu) => {
            adaptive_steps(bench, cpu)?;
            small_map(bench, cpu)?;
            maps(bench, cpu, 4_000_000)
        }
        Backend::Cuda(cuda) => small_map(bench, cuda).and_then(|()| maps(bench, cuda, 60_000_000)),
    }
}

fn maps<C: Context>(bench: &Bench, context: &C, count: usize) -> Outcome {
    type Body = fn(Expr, Expr) -> Expr;
    let bodies: [(&str, Body); 2] = [("axpy", |x, y| 0.5 * x + y), ("gaussian", |x, y| (-x * x).exp() + y)];
    for (name, body) in bodies {
        let case = format!("map/{name}/n{count}");
        if bench.wants(&case) {
            let x = Vector::from_vec(context, count, 1, normal::<f64>(1, count))?;
            let mut y = x.try_clone()?;
            let ms = bench.median_ms(9, || map_elements([&mut y], [&x], |_, [x], [y]| *y = body(x, *y)))?;
            bench.report(&case, "manylane", ms, json!({"gb_per_s": (24e-6 * count as f64 / ms).round()}));
        }
    }
    Ok(())
}

/// A thousand calls on eight elements, so that the milliseconds are microseconds a call.
fn small_map<C: Context>(bench: &Bench, context: &C) -> Outcome {
    const CALLS: usize = 1000;
    let case = format!("map/prepared/n8/calls{CALLS}");
    if !bench.wants(&case) {
        return Ok(());
    }
    let x = Vector::from_vec(context, 8, 1, normal::<f64>(1, 8))?;
    let mut y = x.try_clone()?;
    let map = ElementMap::new(1, 1, |_, x, y| y[0] += 0.5 * x[0].value())?;
    let prepared = bench.median_ms(101, || (0..CALLS).try_for_each(|_| map.run([&mut y], [&x])))?;
    bench.report(&case, "manylane", prepared, json!({}));
    let mut retraced = || map_elements([&mut y], [&x], |_, [x], [y]| *y += 0.5 * x);
    let ms = bench.median_ms(9, || (0..CALLS).try_for_each(|_| retraced()))?;
    bench.report(&case, "traced-each-call", ms, json!({}));
    Ok(())
}

impl Lanes for Expr {
    fn constant(self, value: f64) -> Self {
        value.into()
    }
    fn plus(self, other: Self) -> Self {
        self + other
    }
    fn minus(self, other: Self) -> Self {
        self - other
    }
    fn times(self, other: Self) -> Self {
        self * other
    }
    fn over(self, other: Self) -> Self {
        self / other
    }
    fn times_plus(self, factor: Self, term: Self) -> Self {
        self.mul_add(factor, term)
    }
    fn times_minus(self, factor: Self, term: Self) -> Self {
        self * factor - term
    }
    fn size(self) -> Self {
        self.abs()
    }
    fn root(self) -> Self {
        self.sqrt()
    }
    fn if_at_most(self, bound: Self, then: Self, otherwise: Self) -> Self {
        self.le(bound).select(then, otherwise)
    }
}

/// The same adaptive Runge-Kutta steps on the Lorenz system, traced and compiled, on one thread.
fn adaptive_steps(bench: &Bench, cpu: &manylane::Cpu) -> Outcome {
    const LANES: usize = 16_384;
    let case = format!("program/lorenz_steps/lanes{LANES}");
    if !bench.wants(&case) {
        return Ok(());
    }
    let cpu = manylane::Cpu::with_simd(1, cpu.simd())?;
    let mut interface = Interface::new();
    let (parameter, sum) = (interface.input("rho"), interface.output("sum"));
    let program = Program::build(&interface, |b| {
        b.fuse_multiply_add();
        let rho = parameter.get(0);
        let state = b.vars(&State::start(rho).0);
        b.iterate(
            STEPS,
            || true.into(),
            |_| {
                let next = State(std::array::from_fn(|k| state[k].get())).step(rho);
                state.iter().zip(next.0).for_each(|(variable, value)| variable.set(value));
            },
        );
        sum.set(0, State(std::array::from_fn(|k| state[k].get())).summary());
    })?;
    let rho: Vec<f64> = (0..LANES).map(|lane| 21.0 * lane as f64 / LANES as f64).collect();
    let (input, mut output) = (Vector::from_slice(&cpu, 1, LANES, &rho)?, Vector::zeros(&cpu, 1, LANES)?);
    let traced = bench
        .median_ms(15, || Launch::new(&program, &cpu, LANES).input(parameter, &input).output(sum, &mut output).run())?;
    let (mut sums, mut best) = (vec![0.0; LANES], f64::INFINITY);
    for variant in compiled::VARIANTS {
        best = best.min(bench.median_ms(15, || {
            variant(&rho, &mut sums);
            Outcome::Ok(())
        })?);
    }
    let difference = sums.iter().zip(output.to_vec()?).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    bench.report(&case, "compiled-simd", best, json!({"threads": 1}));
    bench.report(
        &case,
        "manylane",
        traced,
        json!({"threads": 1, "over_compiled": traced / best, "difference": difference}),
    );
    Ok(())
}
