//! The flags of `fit`.

use std::path::PathBuf;

use manylane::fit::{FitOptions, Loss};
use manylane::model::{Error, FitModel};

use super::names;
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
    model: String,
    /// The parameters and where they start, such as b1=500,b2=1e-4
    #[arg(long, value_name = "NAME=VALUE", required = true, value_parser = parse_starts)]
    start: Vec<Named<f64>>,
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
    #[arg(long, value_name = "NAME=LOW:HIGH", value_parser = parse_bounds)]
    bound: Vec<Named<[f64; 2]>>,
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

/// The `NAME=VALUE` pairs of one flag.
type Named<T> = Vec<(String, T)>;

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
    /// The equation, whose parameters are the names in `--start`.
    pub fn model(&self) -> Result<FitModel> {
        let parameters: Vec<&String> = self.start.iter().flatten().map(|(name, _)| name).collect();
        FitModel::parse(&self.model, &parameters).map_err(|error| {
            let flag = if matches!(error, Error::Parameter { .. }) { "--start" } else { "--model" };
            Failure::from(error).at(flag)
        })
    }

    /// Where each parameter starts.
    pub fn start(&self) -> Vec<f64> {
        self.start.iter().flatten().map(|&(_, value)| value).collect()
    }

    pub fn options(&self, model: &FitModel) -> Result<FitOptions> {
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
        for (name, [lower, upper]) in self.bound.iter().flatten() {
            let parameter = model.parameters().iter().position(|known| known == name);
            let parameter = parameter.ok_or_else(|| Failure::input(format!("--bound: `{name}` is not in --start")))?;
            options = options.bound(parameter, *lower, *upper);
        }
        Ok(options)
    }
}

/// Reads `NAME=VALUE,NAME=VALUE`.
fn parse_named<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Named<T>, String> {
    const HINT: &str = "expected a name and `=`; commas separate parameters, so write numbers with a decimal point";
    let (mut pairs, mut rest) = (Vec::new(), Some(text));
    while let Some(text) = rest {
        let (pair, others) = names::split_once(text, ',').unzip();
        let pair = names::split_once(pair.unwrap_or(text), '=');
        let (name, value) = pair.filter(|(name, _)| !names::bare(name).is_empty()).ok_or(HINT)?;
        pairs.push((names::bare(name).to_owned(), parse(value)?));
        rest = others;
    }
    Ok(pairs)
}

fn finite(text: &str) -> Result<f64, String> {
    let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| format!("`{text}` is not a finite number"))
}

fn parse_starts(text: &str) -> Result<Named<f64>, String> {
    parse_named(text, finite)
}

fn parse_bounds(text: &str) -> Result<Named<[f64; 2]>, String> {
    parse_named(text, parse_range)
}

fn parse_range(range: &str) -> Result<[f64; 2], String> {
    let (lower, upper) = range.split_once(':').ok_or("expected LOW:HIGH, either of which may be left out")?;
    let end = |text: &str, open: f64| {
        if text.trim().is_empty() || text.parse() == Ok(open) { Ok(open) } else { finite(text) }
    };
    let (lower, upper) = (end(lower, f64::NEG_INFINITY)?, end(upper, f64::INFINITY)?);
    if lower <= upper { Ok([lower, upper]) } else { Err(format!("{lower} is above {upper}")) }
}
