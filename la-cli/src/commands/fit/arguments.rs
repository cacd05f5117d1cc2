//! The flags of `fit`.

use std::path::PathBuf;

use la_io::Inputs;
use manylane::fit::{FitOptions, Loss};
use manylane::model::{Error, FitModel, FitSettings, OdeModel};

use crate::commands::integration::{self, IntegrationFlags};
use crate::commands::names;
use crate::failure::{Failure, Result};
use crate::plot::Axes;
use crate::session::Dtype;
use crate::sheet::SheetFlags;

#[derive(clap::Args, Debug)]
#[command(mut_group("IntegrationFlags", |group| group.requires("ode")))]
pub struct Arguments {
    /// The observations, one to a row, under a header of column names
    #[arg(long, value_name = "F.csv", required_unless_present = "array")]
    pub data: Option<PathBuf>,
    /// In place of --data, a column as an array: its last axis holds the points, and the others broadcast
    #[arg(long, value_name = "NAME=FILE", value_parser = parse_pair, conflicts_with_all = ["data", "by", "brief"], requires = "out")]
    pub array: Vec<(String, String)>,
    /// An equation of columns and parameters, such as "y = b1*(1-exp(-b2*x))"; repeat it for several responses
    #[arg(long, value_name = "EQUATION", required = true, allow_hyphen_values = true)]
    model: Vec<String>,
    /// The parameters and where they start, such as b1=500,b2=1e-4, or from each fit's data, as in 'b1=max(y)'
    #[arg(long, value_name = "NAME=VALUE", required = true, value_parser = parse_starts)]
    start: Vec<Named<String>>,
    /// Try each fit from this many starts, all but the first at random within the bounds, and keep the best
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..), conflicts_with = "share")]
    random_starts: u16,
    /// The seed of the random starts
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Make one fit for each value of this column
    #[arg(long, value_name = "COLUMN")]
    pub by: Option<String>,
    /// Parameters that have one value for all fits
    #[arg(long, value_name = "A,B")]
    pub share: Vec<String>,
    /// A model file, whose states, definitions and parameters the equations may use
    #[arg(long, value_name = "M.toml", requires = "time")]
    ode: Option<PathBuf>,
    /// The times of the observations, for --ode
    #[arg(long, value_name = "COLUMN", requires = "ode")]
    time: Option<String>,
    /// A row with an amount other than 0 in this column is a dose to this state, and no observation
    #[arg(long, value_name = "STATE=COLUMN", value_parser = parse_pair, requires = "ode")]
    dose: Vec<(String, String)>,
    #[command(flatten)]
    integration: IntegrationFlags,
    /// The standard deviations of the model's left side; repeat it to give each --model its own
    #[arg(long, value_name = "COLUMN")]
    sigma_y: Vec<String>,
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
    /// The level of the intervals and the bands
    #[arg(long, value_name = "LEVEL", default_value_t = 0.95)]
    pub confidence: f64,
    /// The folder for fits.csv, estimates.csv and fitted.csv; or for parameters.npy and the other results of --array
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Write only fits.csv
    #[arg(long, requires = "out")]
    pub brief: bool,
    /// With --array, write covariance.npy too
    #[arg(long, conflicts_with = "data")]
    pub covariance: bool,
    /// Draw the data, curves and bands of the first groups; or with --array, a map of each parameter
    #[arg(long, value_name = "F.svg")]
    pub plot: Option<PathBuf>,
    /// Which axes of the plot are logarithmic
    #[arg(long, value_enum, default_value_t, requires = "plot")]
    pub plot_axes: Axes,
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
    pub fn inputs(&self) -> Inputs {
        Inputs::new(self.data.iter().chain(&self.ode).cloned().chain(self.array.iter().map(|(_, file)| file.into())))
    }

    /// The equations, whose parameters are the names in `--start`, and the file of `--ode`.
    pub fn model(&self) -> Result<(FitModel, Option<OdeModel>)> {
        let (parameters, starts): (Vec<&String>, Vec<&String>) =
            self.start.iter().flatten().map(|(name, start)| (name, start)).unzip();
        let ode = self.ode.as_deref().map(integration::read_model).transpose()?;
        let model = match ode.as_ref().zip(self.time.as_deref()) {
            Some((ode, time)) => FitModel::of_ode(ode, names::bare(time), &self.model, &parameters),
            None => FitModel::parse_all(&self.model, &parameters),
        };
        let mut model = model.and_then(|model| model.start_formulas(&starts)).map_err(|error| {
            let flag = if matches!(error, Error::Parameter { .. }) { "--start" } else { "--model" };
            Failure::from(error).at(flag)
        })?;
        for (state, column) in &self.dose {
            model = model.dose(state, names::bare(column)).map_err(|error| Failure::from(error).at("--dose"))?;
        }
        if !self.sigma_y.is_empty() {
            model = model.sigmas(&self.sigma_y).map_err(|error| Failure::from(error).at("--sigma-y"))?;
        }
        Ok((model, ode))
    }

    /// Adds `--sigma-x` to a model whose predictors are settled.
    pub fn with_predictor_sigmas(&self, mut model: FitModel) -> Result<FitModel> {
        let predictors = model.predictors().to_vec();
        for flag in &self.sigma_x {
            let refuse = |fault: String| Failure::input(format!("--sigma-x {flag}: {fault}"));
            let named = names::split_once(flag, '=').and_then(|(name, column)| {
                Some((predictors.iter().find(|predictor| *predictor == names::bare(name))?, column))
            });
            let (predictor, column) = match (named, &predictors[..]) {
                (Some(pair), _) => pair,
                (None, [only]) => (only, &flag[..]),
                (None, []) => return Err(refuse("the model has no predictor".to_owned())),
                (None, _) => {
                    return Err(refuse(format!("write PREDICTOR=COLUMN, with one of {}", predictors.join(", "))));
                }
            };
            model = model.predictor_sigma(predictor, column).map_err(|error| refuse(error.to_string()))?;
        }
        Ok(model)
    }

    pub fn settings(&self, model: &FitModel) -> Result<FitSettings> {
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
        let position = |flag: &str, name: &str| {
            let position = model.parameters().iter().position(|known| known == name);
            position.ok_or_else(|| Failure::input(format!("{flag}: `{name}` is not in --start")))
        };
        for (name, [lower, upper]) in self.bound.iter().flatten() {
            options = options.bound(position("--bound", name)?, *lower, *upper);
        }
        for name in names::all_listed(&self.share) {
            options = options.share(position("--share", name)?);
        }
        let settings =
            FitSettings::new().options(options).ode_options(self.integration.options()).precision(self.dtype.into());
        Ok(settings.random_starts(self.random_starts.into(), self.seed).confidence(self.confidence))
    }
}

/// Reads `NAME=VALUE`.
fn parse_pair(text: &str) -> Result<(String, String), String> {
    let pair = names::split_once(text, '=').map(|(name, value)| (names::bare(name).to_owned(), value.to_owned()));
    pair.filter(|(name, _)| !name.is_empty()).ok_or_else(|| "expected a name and `=`".to_owned())
}

/// Reads `NAME=VALUE,NAME=VALUE`.
fn parse_named<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Named<T>, String> {
    const HINT: &str = "commas separate parameters, so write numbers with a decimal point";
    let pair = |text: &str| {
        let (name, value) = parse_pair(text).map_err(|fault| format!("{fault}; {HINT}"))?;
        Ok((name, parse(&value)?))
    };
    names::list(text).map(pair).collect()
}

fn finite(text: &str) -> Result<f64, String> {
    let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| format!("`{text}` is not a finite number"))
}

/// Each is a finite number, or else the text of a formula.
fn parse_starts(text: &str) -> Result<Named<String>, String> {
    parse_named(text, |value| match value.trim().parse::<f64>() {
        Ok(_) => finite(value).map(|number| format!("{number:?}")),
        Err(_) => Ok(value.to_owned()),
    })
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
