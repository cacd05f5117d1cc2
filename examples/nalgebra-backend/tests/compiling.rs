//! Which launches are compiled, and that it makes no difference to their results.
#![cfg(unix)]

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use manylane::prelude::*;
use manylane::{Progress, Result};
use nalgebra_backend::Nalgebra;

const NO_COMPILER: &str = "/no/such/compiler";

/// The results of a sweep, as bits, and whether the portable body ran it.
#[derive(Debug, PartialEq)]
struct Swept {
    bits: Vec<u64>,
    was_interpreted: bool,
}

/// Lets `lanes` damped pendulums swing.
fn swing<T: Scalar>(context: &Nalgebra, method: OdeMethod, lanes: usize) -> Result<Swept> {
    let ode = Ode::new(2, 1, |_, y, p| [y[1], -y[0].sin() - p[0] * y[1].asinh()])?;
    let start = Vector::from_slice(context, 2, 1, &[T::one(), T::zero()])?;
    let damping = Vector::from_fn(context, 1, lanes, |lane, _| T::of(0.1 * (lane % 10) as f64))?;
    let times = Vector::from_slice(context, 2, 1, &[T::zero(), T::one()])?;
    let before = context.traffic();
    let solution = ode.solver(method).solve(&start, &damping, &times)?;
    let was_interpreted = context.traffic().since(before).portable > 0;
    assert!(solution.statuses()?.iter().all(|status| status.is_success()));
    let bits = solution.end_states().to_vec()?.into_iter().map(|y| y.widen().to_bits()).collect();
    Ok(Swept { bits, was_interpreted })
}

#[test]
fn a_long_launch_is_compiled_and_a_short_one_is_not() -> Result<()> {
    let short = swing::<f64>(&Nalgebra::default(), OdeMethod::Tsit5, 10)?;
    let long = swing::<f64>(&Nalgebra::default(), OdeMethod::Tsit5, 5000)?;
    assert!(short.was_interpreted && !long.was_interpreted);
    assert!(long.bits == short.bits.repeat(500));
    Ok(())
}

#[test]
fn compiled_solvers_have_the_bits_of_the_portable_body() -> Result<()> {
    let (compiling, interpreting) = (Nalgebra::default().always_compiling(), Nalgebra::new(NO_COMPILER));
    for method in [OdeMethod::Tsit5, OdeMethod::Rosenbrock, OdeMethod::Bdf] {
        assert_eq!(swing::<f32>(&compiling, method, 10)?.bits, swing::<f32>(&interpreting, method, 10)?.bits);
        assert_eq!(swing::<f64>(&compiling, method, 10)?.bits, swing::<f64>(&interpreting, method, 10)?.bits);
    }
    Ok(())
}

#[test]
fn without_a_working_compiler_the_portable_body_runs() -> Result<()> {
    let expected = swing::<f64>(&Nalgebra::default(), OdeMethod::Tsit5, 10)?.bits.repeat(500);
    // `false` starts and fails, and `true` succeeds without making a library.
    for compiler in [NO_COMPILER, "false", "true"] {
        let swept = swing::<f64>(&Nalgebra::new(compiler), OdeMethod::Tsit5, 5000)?;
        assert!(swept.was_interpreted && swept.bits == expected, "{compiler}");
        let refusal = swing::<f64>(&Nalgebra::new(compiler).always_compiling(), OdeMethod::Tsit5, 1).unwrap_err();
        assert!(refusal.to_string().contains(&format!("with `{compiler}`")), "{refusal}");
    }
    Ok(())
}

#[test]
fn a_panic_in_the_progress_callback_reaches_the_caller() -> Result<()> {
    let context = Nalgebra::default().always_compiling();
    let ode = Ode::new(1, 0, |_, y, _| [-y[0]])?;
    let start = Vector::constant(&context, 1, 10_000, 1.0)?;
    let (parameters, times) = (Vector::zeros(&context, 0, 1)?, Vector::from_slice(&context, 2, 1, &[0.0, 1.0])?);
    // Only the compiled code reports that some, but not all, of the lanes have finished.
    let callback = |progress: Progress| {
        assert!(progress.done == 0 || progress.done == progress.total, "midway");
        ControlFlow::Continue(())
    };
    let solve = || ode.solver(OdeMethod::Tsit5).solve_with_progress(&start, &parameters, &times, callback).is_ok();
    let panic = catch_unwind(AssertUnwindSafe(solve)).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"midway"));
    Ok(())
}
