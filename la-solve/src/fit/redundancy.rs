//! How many of a model's parameters can mimic others wherever it is evaluated.

use la_core::Result;
use la_core::program::Function;

use super::structure::linear_inputs;

/// A column that keeps less than this share of its length beside the earlier ones depends on them.
const LEAST_INDEPENDENCE: f64 = 1e-12;
/// The sizes of the predictors that are tried, so that some rows lie on each side of an onset.
const PREDICTOR_SIZES: [f64; 4] = [0.3, 1.0, 3.0, -1.0];

/// Tells the redundancy of a model, as that of `a*b*x`, from a plateau on which only a few rows
/// feel the parameters. A lane that starts on such a plateau sees no difference.
#[derive(Clone, Debug)]
pub(super) struct Redundancy {
    /// The derivatives by the parameters, as a function of the predictors and the parameters.
    jacobian: Function,
    /// Whether every parameter enters linearly.
    is_linear: bool,
    /// The count when no parameter is fixed.
    when_all_free: usize,
}

impl Redundancy {
    pub fn new(function: &Function, p: usize) -> Result<Self> {
        let parameters = function.inputs() - p..function.inputs();
        let is_linear = linear_inputs(function, parameters.clone()).len() == p;
        let jacobian = function.jacobian(parameters)?;
        Ok(Self { when_all_free: dependent_columns(&jacobian, &vec![None; p])?, jacobian, is_linear })
    }

    /// The most parameters that may mimic others in a fit that succeeds. `fixed` has the value of each
    /// that is fixed, and `epsilon` is the spacing of the scalar type.
    pub fn count(&self, fixed: &[Option<f64>], epsilon: f64) -> Result<usize> {
        // A linear model has no plateau, so predictors that repeat each other leave a true minimum.
        // In `f32`, those that merely have a large offset look the same.
        if self.is_linear && epsilon < LEAST_INDEPENDENCE {
            Ok(fixed.len())
        } else if fixed.iter().all(Option::is_none) {
            Ok(self.when_all_free)
        } else {
            dependent_columns(&self.jacobian, fixed)
        }
    }
}

/// The free parameters less the rank of their Jacobian, at values of about 1 that have no pattern.
/// Rows where the model is not finite are left out, so the count errs only on the high side.
fn dependent_columns(jacobian: &Function, fixed: &[Option<f64>]) -> Result<usize> {
    let mut draws = (1_u32..).map(|draw| 0.5 + f64::from(draw).powf(std::f64::consts::SQRT_2).fract());
    let parameters: Vec<f64> = fixed.iter().zip(&mut draws).map(|(fixed, draw)| fixed.unwrap_or(draw)).collect();
    let mut rows = Vec::new();
    for size in PREDICTOR_SIZES.iter().cycle().take(2 * fixed.len() + 8) {
        let predictors = draws.by_ref().take(jacobian.inputs() - fixed.len()).map(|draw| size * draw);
        let row = jacobian.evaluate(&predictors.chain(parameters.iter().copied()).collect::<Vec<_>>())?;
        rows.extend(Some(row).filter(|row| row.iter().all(|entry| entry.is_finite())));
    }

    // Modified Gram-Schmidt, which keeps the independent columns at unit length.
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut basis, mut dependent) = (Vec::<Vec<f64>>::new(), 0);
    for j in (0..fixed.len()).filter(|&j| fixed[j].is_none()) {
        let mut column: Vec<f64> = rows.iter().map(|row| row[j]).collect();
        let length = dot(&column, &column).sqrt();
        for unit in &basis {
            let share = dot(unit, &column);
            column.iter_mut().zip(unit).for_each(|(entry, unit)| *entry -= share * unit);
        }
        let left = dot(&column, &column).sqrt();
        if left > LEAST_INDEPENDENCE * length {
            basis.push(column.iter().map(|entry| entry / left).collect());
        } else {
            dependent += 1;
        }
    }
    Ok(dependent)
}
