//! The flags of `fit`.

use std::path::PathBuf;

use manylane::fit::{FitOptions, Loss};

use super::model::Model;
use crate::failure::{Failure, Result};
use crate::session::Dtype;
use crate::sheet::SheetFlags;

#[derive(clap::Args, Debug)]
pub struct Arguments {
    /// The observations, one to a row, under a header of column names
    #[arg(long, value_name = "F.csv")]
    pub data: PathBuf,
    /// An equation of columns and parameters, such as "y = b1*(1-exp(-b2*x))"
    #[arg(long, value_name = "EQUATION", allow_hyphen_values = true)]
    pub model: String,
    /// The parameters and where they start, such as b1=500,b2=1e-4
    #[arg(long, value_name = "NAME=VALUE", required = true, value_delimiter = ',', value_parser = parse_start)]
    pub start: Vec<(String, f64)>,
    /// Make one fit for each value of this column
    #[arg(long, value_name = "COLUMN")]
    pub by: Option<String>,
    /// The standard deviations of the model's left side
    #[arg(long, value_name = "COLUMN")]
    pub sigma_y: Option<String>,
    /// The standard deviations of a predictor, which makes it an orthogonal-distance fit
    #[arg(long, value_name = "[PREDICTOR=]COLUMN")]
    pub sigma_x: Vec<String>,
    /// Do not scale the standard errors by rss / (n - p)
    #[arg(long)]
    absolute_sigma: bool,
    /// Keep a parameter within bounds, such as b2=0:1 or b1=0: (equal bounds fix it)
    #[arg(long, value_name = "NAME=LOW:HIGH", value_delimiter = ',', value_parser = parse_bound)]
    bound: Vec<(String, [f64; 2])>,
    /// What to minimise
    #[arg(long, value_enum, default_value_t = LossName::Squares)]
    loss: LossName,
    /// The residual, in sigmas, from which a robust loss sees an outlier
    #[arg(long, value_name = "C", default_value_t = 1.0)]
    loss_threshold: f64,
    /// Stop once a step would move no parameter by this share of its standard error [default: 1e-7]
    #[arg(long, value_name = "T")]
    tolerance: Option<f64>,
    /// The most steps that a fit may try [default: 1000]
    #[arg(long, value_name = "N")]
    max_iterations: Option<usize>,
    /// The type to compute in
    #[arg(long, value_enum, default_value_t)]
    pub dtype: Dtype,
    #[command(flatten)]
    pub sheet: SheetFlags,
    /// Write fits.csv into this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Draw the data and the fitted curves of the first groups
    #[arg(long, value_name = "F.svg")]
    pub plot: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum LossName {
    /// Least squares
    Squares,
    /// Squares up to the threshold, linear beyond
    Huber,
    /// A smooth form of Huber's loss
    SoftL1,
    /// Logarithmic beyond the threshold
    Cauchy,
    /// The likelihood of counts
    Poisson,
}

impl Arguments {
    pub fn options(&self, model: &Model) -> Result<FitOptions> {
        let mut options = FitOptions::new().absolute_sigma(self.absolute_sigma).loss(match self.loss {
            LossName::Squares => Loss::Squares,
            LossName::Huber => Loss::Huber(self.loss_threshold),
            LossName::SoftL1 => Loss::SoftL1(self.loss_threshold),
            LossName::Cauchy => Loss::Cauchy(self.loss_threshold),
            LossName::Poisson => Loss::Poisson,
        });
        if let Some(tolerance) = self.tolerance {
            options = options.tolerance(tolerance);
        }
        if let Some(limit) = self.max_iterations {
            options = options.max_iterations(limit);
        }
        for (name, [lower, upper]) in &self.bound {
            let parameter = model.parameters.iter().position(|known| known == name);
            let parameter = parameter.ok_or_else(|| Failure::input(format!("--bound: `{name}` is not in --start")))?;
            options = options.bound(parameter, *lower, *upper);
        }
        Ok(options)
    }
}

fn named(text: &str) -> Result<(String, &str), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value)),
        _ => {
            Err("expected a name and `=`; commas separate parameters, so write numbers with a decimal point".to_owned())
        }
    }
}

fn finite(text: &str) -> Result<f64, String> {
    let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| format!("`{text}` is not a finite number"))
}

fn parse_start(text: &str) -> Result<(String, f64), String> {
    let (name, value) = named(text)?;
    Ok((name, finite(value)?))
}

fn parse_bound(text: &str) -> Result<(String, [f64; 2]), String> {
    let (name, range) = named(text)?;
    let (lower, upper) = range.split_once(':').ok_or("expected LOW:HIGH, either of which may be left out")?;
    let end = |text: &str, open: f64| {
        if text.trim().is_empty() || text.parse() == Ok(open) { Ok(open) } else { finite(text) }
    };
    let (lower, upper) = (end(lower, f64::NEG_INFINITY)?, end(upper, f64::INFINITY)?);
    if lower <= upper { Ok((name, [lower, upper])) } else { Err(format!("{lower} is above {upper}")) }
}
