//! Fits a Gaussian peak to each of 10,000 spectra.

use manylane::prelude::*;

fn main() -> manylane::Result<()> {
    let context = Cpu::new()?;
    let x = Vector::from_fn(&context, 64, 1, |_, channel| channel as f64)?;
    let y = Vector::from_fn(&context, 64, 10_000, |spectrum, channel| {
        let (centre, ripple) = (30.0 + 4e-4 * spectrum as f64, 0.1 * ((channel * channel) as f64).sin());
        9.0 * (-0.5 * ((channel as f64 - centre) / 4.0).powi(2)).exp() + 1.0 + ripple
    })?;

    let peak = CurveFit::new(1, 4, |x, b| b[0] * (-0.5 * ((x[0] - b[1]) / b[2]).powi(2)).exp() + b[3])?;
    let start = Vector::from_slice(&context, 4, 1, &[10.0, 32.0, 5.0, 0.0])?;
    let fits = peak.fit(&FitData::new(&y).predictor(&x), &start)?;

    for (spectrum, status) in fits.statuses()?.iter().enumerate().step_by(2500) {
        let (centre, error) = (fits.parameters().get(spectrum, 1)?, fits.standard_errors().get(spectrum, 1)?);
        println!("spectrum {spectrum}: {status}, centre {centre:.3} ± {error:.3}");
    }
    Ok(())
}
