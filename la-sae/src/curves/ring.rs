//! Rings of clusters, such as the days of the week, which leave most of their curve empty.
//!
//! A curve of several harmonics can thread any few clusters, so only an ellipse counts as evidence here.

use nalgebra::{Complex, ComplexField, Matrix2, Matrix4, Vector2};

use super::NotPromoted;
use super::geometry::{Point, Series, dot, minus};

/// At most this share of the codes may lie within half of the radius.
const MAX_INSIDE: f64 = 0.03;
/// The most that the radius may vary, as a standard deviation.
const MAX_RADIAL_SPREAD: f64 = 0.18;
/// The least [`evenness`] of the angles.
const MIN_EVENNESS: f64 = 0.4;

/// Checks that the `strong` codes go all round `ellipse`, and that neither they nor the `weak` ones fill it.
pub(super) fn check_ring(ellipse: &Series, strong: &[Point], weak: &[Point]) -> Result<(), NotPromoted> {
    let [centre, first, second] = [0, 1, 2].map(|feature| ellipse.coefficient(feature));
    let gram = Matrix2::new(dot(&first, &first), dot(&first, &second), dot(&first, &second), dot(&second, &second));
    let inverse = gram.try_inverse().ok_or(NotPromoted::NotAllRound)?;
    // In these coordinates the ellipse is the unit circle.
    let place = |code: &Point| {
        let offset = minus(code, &centre);
        let place = inverse * Vector2::new(dot(&offset, &first), dot(&offset, &second));
        Complex::new(place.x, place.y)
    };
    let places: Vec<Complex<f64>> = strong.iter().map(place).collect();
    let inside = places.iter().copied().chain(weak.iter().map(place)).filter(|place| place.modulus() < 0.5).count();
    let radial_variance = places.iter().map(|place| (place.modulus() - 1.0).powi(2)).sum::<f64>() / places.len() as f64;
    let conditions = [
        (evenness(&places) >= MIN_EVENNESS, NotPromoted::NotAllRound),
        (inside as f64 <= MAX_INSIDE * (strong.len() + weak.len()) as f64, NotPromoted::FilledCentre),
        (radial_variance.sqrt() <= MAX_RADIAL_SPREAD, NotPromoted::UnevenRadius),
    ];
    conditions.into_iter().try_for_each(|(holds, fault)| if holds { Ok(()) } else { Err(fault) })
}

/// The least eigenvalue of the Toeplitz matrix of the angles' first three circular moments.
///
/// It is 1 for four or more evenly spaced angles, and 0 for three or fewer wherever they are. An arc is near 0.
fn evenness(places: &[Complex<f64>]) -> f64 {
    let moment = |order: f64| {
        let angles = places.iter().map(|place| order * place.argument());
        angles.map(|angle| Complex::new(angle.cos(), angle.sin())).sum::<Complex<f64>>() / places.len() as f64
    };
    Matrix4::from_fn(|row, column| moment(row as f64 - column as f64)).symmetric_eigenvalues().min()
}
