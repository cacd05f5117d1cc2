//! Models as text, against closed forms.

mod fitting;
mod fuzz;
mod reading;
mod simulation;

/// Checks each value to an absolute tolerance. NaN is expected where `expected` has it.
#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance || (a.is_nan() && b.is_nan());
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(near), "{found:?} is not {expected:?}");
}
