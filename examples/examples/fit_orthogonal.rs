//! Calibrates one instrument against another, where both have errors.

use manylane::prelude::*;

fn main() -> manylane::Result<()> {
    let context = Cpu::new()?;
    let column = |values: &[f64]| Vector::from_slice(&context, values.len(), 1, values);
    let (x, sigma_x) = (column(&[1.1, 1.9, 3.2, 3.9, 5.1, 5.8])?, column(&[0.1, 0.1, 0.2, 0.2, 0.3, 0.3])?);
    let (y, sigma_y) = (column(&[2.9, 5.2, 7.1, 8.8, 11.3, 13.1])?, column(&[0.2; 6])?);

    let line = CurveFit::new(1, 2, |x, b| b[0] + b[1] * x[0])?;
    let data = FitData::new(&y).sigma(&sigma_y).predictor_with_sigma(&x, &sigma_x);
    let fits = line.fit(&data, &column(&[0.0, 1.0])?)?;

    let (parameters, errors) = (fits.parameters().to_vec()?, fits.standard_errors().to_vec()?);
    println!("{}: offset and gain {parameters:.3?} ± {errors:.3?}", fits.statuses()?[0]);
    Ok(())
}
