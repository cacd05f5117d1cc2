//! The solvers of the page "Writing a solver", against known answers.

use la_examples::bracketed_root::BracketedRoot;
use la_examples::conjugate_gradients::ConjugateGradients;
use manylane::Result;
use manylane::prelude::*;

const LANES: usize = 600;
/// The lane that is given a NaN, and the one whose problem has no answer.
const SPOILT: usize = 33;
const HOPELESS: usize = 70;

fn expected_status(lane: usize) -> Status {
    match lane {
        SPOILT => Status::NotFinite,
        HOPELESS => Status::InvalidInput,
        _ => Status::Success,
    }
}

/// The matrix of a lane is a reflection of a diagonal one with `1 + lane % 6` distinct entries, so
/// conjugate gradients take that many steps.
fn conjugate_gradients<C: Context>(context: &C) -> Result<()> {
    const N: usize = 12;
    let reflection = |i: usize, j: usize| f64::from(i == j) - 2.0 / N as f64;
    let eigenvalue = |lane: usize, k: usize| if lane == HOPELESS { -1.0 } else { 1.0 + (k % (1 + lane % 6)) as f64 };
    let entry = |lane, i, j| (0..N).map(|k| reflection(i, k) * eigenvalue(lane, k) * reflection(k, j)).sum::<f64>();
    let truth = |lane: usize, i: usize| 2.0 + ((lane + i * i) as f64).sin();
    let b = Vector::from_fn(context, N, LANES, |lane, i| (0..N).map(|j| entry(lane, i, j) * truth(lane, j)).sum())?;
    let spoilt = |lane, at| if (lane, at) == (SPOILT, 5) { f64::NAN } else { entry(lane, at % N, at / N) };
    let a = Vector::from_fn(context, N * N, LANES, spoilt)?.into_matrix(N, N)?;

    let solved = ConjugateGradients::new(N)?.solve(&a, &b, 1e-11)?;
    assert!(solved.statuses.iter().copied().eq((0..LANES).map(expected_status)));
    for (lane, x) in solved.x.to_vec()?.chunks(N).enumerate().filter(|&(lane, _)| expected_status(lane).is_success()) {
        assert!((0..N).all(|i| (x[i] - truth(lane, i)).abs() < 1e-9), "lane {lane}: {x:?}");
        assert_eq!(solved.iterations[lane] as usize, 1 + lane % 6);
    }
    assert_eq!(context.traffic().portable, 0);
    Ok(())
}

/// Newton's method alone diverges on the inverse tangent.
fn bracketed_roots<C: Context>(context: &C) -> Result<()> {
    let angle = |lane: usize| match lane {
        SPOILT => f64::NAN,
        HOPELESS => 2.0,
        _ => 3.0 * (lane as f64 / LANES as f64 - 0.5),
    };
    let angles = Vector::from_fn(context, 1, LANES, |lane, _| angle(lane))?;
    let ends = Vector::from_slice(context, 2, 1, &[1000.0, -20.0])?;

    let roots = BracketedRoot::new(|x, angle| x.atan() - angle)?.solve(&ends, &angles, 1e-11)?;
    assert!(roots.statuses.iter().copied().eq((0..LANES).map(expected_status)));
    for (lane, x) in roots.x.to_vec()?.into_iter().enumerate() {
        let is_right =
            if expected_status(lane).is_success() { (x - angle(lane).tan()).abs() < 1e-10 } else { x.is_nan() };
        assert!(is_right, "lane {lane}: {x}");
    }
    let distinct: std::collections::BTreeSet<u32> = roots.iterations.iter().copied().collect();
    assert!(roots.iterations[SPOILT] == 0 && distinct.len() > 4, "{distinct:?}");
    assert_eq!(context.traffic().portable, 0);
    Ok(())
}

#[test]
fn a_tiny_or_huge_right_side_is_solved() -> Result<()> {
    let (cpu, solver) = (Cpu::new()?, ConjugateGradients::new(2)?);
    let a = Matrix::from_slice(&cpu, 2, 2, 1, &[2.0, 1.0, 1.0, 3.0])?;
    for size in [1e-200_f64, 1e200] {
        let b = Vector::from_slice(&cpu, 2, 1, &[4.0 * size, 7.0 * size])?;
        let x = solver.solve(&a, &b, 1e-12)?.x.to_vec()?;
        assert!((x[0] / size - 1.0).abs() < 1e-10 && (x[1] / size - 2.0).abs() < 1e-10, "{x:?}");
        assert!(solver.solve(&a, &b, f64::NAN).is_err());
    }
    Ok(())
}

/// Newton's first step from 0 is shorter than the tolerance, though the root is far away.
#[test]
fn a_steep_stretch_is_not_taken_for_a_root() -> Result<()> {
    let cpu = Cpu::new()?;
    let (ends, p) = (Vector::from_slice(&cpu, 2, 1, &[-1.0, 1.0])?, Vector::from_slice(&cpu, 1, 1, &[2.0])?);
    let root = BracketedRoot::new(|x, p| (1e12 * x).atan() + x - p)?.solve(&ends, &p, 1e-6)?.x.get(0, 0)?;
    assert!((root - (2.0 - std::f64::consts::FRAC_PI_2)).abs() < 1e-6, "{root}");
    Ok(())
}

#[test]
fn conjugate_gradients_on_the_cpu() -> Result<()> {
    conjugate_gradients(&Cpu::new()?)
}

#[test]
fn bracketed_roots_on_the_cpu() -> Result<()> {
    bracketed_roots(&Cpu::new()?)
}

#[test]
#[ignore = "needs a GPU"]
fn conjugate_gradients_on_a_gpu() -> Result<()> {
    conjugate_gradients(&Cuda::new(0)?)
}

#[test]
#[ignore = "needs a GPU"]
fn bracketed_roots_on_a_gpu() -> Result<()> {
    bracketed_roots(&Cuda::new(0)?)
}

#[test]
fn the_page_shows_this_code() {
    let lines = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let code = lines(concat!(include_str!("../src/conjugate_gradients.rs"), include_str!("../src/bracketed_root.rs")));
    let listings: Vec<_> = include_str!("../../docs/solvers.md").split("```rust").skip(1).collect();
    assert!(!listings.is_empty());
    for listing in listings {
        let (listing, _) = listing.split_once("```").expect("the listing ends");
        assert!(code.contains(lines(listing).trim()), "{listing}");
    }
}
