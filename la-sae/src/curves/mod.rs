//! Curved atoms: frames whose codes lie on a closed curve, so that one angle says it all.

mod backfit;
mod fitting;
mod geometry;
mod promote;
mod ring;

pub(crate) use backfit::fit;
pub(crate) use geometry::Locator;

use crate::frames::HostCodes;

pub(crate) const MAX_HARMONICS: usize = 3;
/// A constant, then the cosine and the sine of each harmonic.
pub(crate) const FEATURES: usize = 2 * MAX_HARMONICS + 1;

/// A closed curve among the codes of one frame: a short Fourier series in an angle.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    harmonics: usize,
    coefficients: Vec<f32>,
}

impl Curve {
    /// `coefficients` has a code for each of the [`FEATURES`].
    pub(crate) fn new(harmonics: usize, coefficients: Vec<f32>) -> Self {
        Self { harmonics, coefficients }
    }

    /// The highest harmonic in use: 1 for an ellipse, and at most 3.
    pub fn harmonics(&self) -> usize {
        self.harmonics
    }

    /// The codes that multiply `1, cos t, sin t, cos 2t, sin 2t, cos 3t, sin 3t`, one after another.
    pub fn coefficients(&self) -> &[f32] {
        &self.coefficients
    }

    /// The frame's code at `angle`, in radians.
    pub fn point(&self, angle: f32) -> Vec<f32> {
        let series = geometry::Series::of(self);
        series.at(angle.into()).point[..series.block].iter().map(|&value| value as f32).collect()
    }
}

/// Why a frame did not become a curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NotPromoted {
    /// Too few rows use it to tell.
    TooFewCodes,
    /// No curve describes its held-out codes much better than a Gaussian does.
    LikeAGaussian,
    /// Its codes form an arc, or three clusters or fewer.
    NotAllRound,
    /// Too many of its codes lie near the centre of the ring.
    FilledCentre,
    /// Its codes lie at very different distances from the centre.
    UnevenRadius,
}

impl std::fmt::Display for NotPromoted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::TooFewCodes => "too few rows give it a code that is not near zero",
            Self::LikeAGaussian => "no curve describes its held-out codes much better than a Gaussian does",
            Self::NotAllRound => "its codes do not go all round: they form an arc, or three clusters or fewer",
            Self::FilledCentre => "its codes neither fill a curve nor leave the centre of a ring empty",
            Self::UnevenRadius => "its codes neither fill a curve nor keep to one radius",
        })
    }
}

/// Moves each code of a curved frame onto its curve, or to zero if that is nearer.
///
/// Returns each entry's angle, NaN where there is none, or nothing if there are no curves.
pub(crate) fn place(curves: &[Option<Locator>], coded: &mut HostCodes) -> Vec<f32> {
    if curves.is_empty() {
        return Vec::new();
    }
    let place = |(&frame, code): (&u32, &mut [f32])| {
        let curve = curves
            .get(frame as usize)
            .and_then(Option::as_ref)
            .filter(|_| code.iter().all(|value| value.is_finite()))?;
        let nearest = curve.nearer_than_zero(&geometry::widened(code));
        let point = nearest.map_or(geometry::ORIGIN, |nearest| nearest.point);
        code.iter_mut().zip(point).for_each(|(code, value)| *code = value as f32);
        nearest.map(|nearest| nearest.angle as f32)
    };
    coded
        .indices
        .iter()
        .zip(coded.codes.chunks_exact_mut(coded.block))
        .map(place)
        .map(|angle| angle.unwrap_or(f32::NAN))
        .collect()
}
