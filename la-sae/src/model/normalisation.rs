//! The ways in which a model scales each row before encoding it, and undoes that after decoding.

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Normalisation {
    None,
    /// To a length of the root of the width. A row of zeros stays as it is.
    ConstantNormRescale,
    /// To a mean of 0 and a sample deviation of 1.
    LayerNorm,
}

/// A decoded row is multiplied by `scale`, and then `shift` is added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Undo {
    scale: f64,
    shift: f64,
}

impl Normalisation {
    /// Normalises `rows` in place.
    pub(crate) fn apply(self, rows: &mut [f32], width: usize) -> Vec<Undo> {
        let normalise = |row: &mut [f32]| {
            let values = || row.iter().map(|&value| f64::from(value));
            let shift = if self == Self::LayerNorm { values().sum::<f64>() / width as f64 } else { 0.0 };
            let squares: f64 = values().map(|value| (value - shift).powi(2)).sum();
            let (scale, epsilon) = match self {
                Self::LayerNorm => ((squares / (width - 1) as f64).sqrt(), 1e-5),
                _ if squares == 0.0 => (1.0, 0.0),
                _ => ((squares / width as f64).sqrt(), 0.0),
            };
            row.iter_mut().for_each(|value| *value = ((f64::from(*value) - shift) / (scale + epsilon)) as f32);
            Undo { scale, shift }
        };
        rows.chunks_exact_mut(width).map(normalise).collect()
    }
}

impl Undo {
    pub(crate) fn apply(self, row: &mut [f32]) {
        row.iter_mut().for_each(|value| *value = (f64::from(*value) * self.scale + self.shift) as f32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_scaled_as_saelens_scales_them() {
        let mut rows = [6.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
        let undo = Normalisation::ConstantNormRescale.apply(&mut rows, 4);
        assert_eq!(rows, [2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!((undo[0].scale, undo[1].scale), (3.0, 1.0));

        let mut row = [3.0, 5.0, 7.0];
        let undo = Normalisation::LayerNorm.apply(&mut row, 3);
        assert_eq!(row, [-0.999_995, 0.0, 0.999_995]);
        let mut decoded = [-1.0, 0.0, 1.0];
        undo[0].apply(&mut decoded);
        assert_eq!(decoded, [3.0, 5.0, 7.0]);
    }
}
