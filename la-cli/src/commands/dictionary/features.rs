//! `features`: how often each feature fires, and its top rows.

use std::path::PathBuf;

use la_io::{Inputs, OutputDir};
use manylane::sae::{Features, Model, RowSource};
use manylane::{Context, Job, Work};

use super::feature_page::{self, Scatter};
use super::{check_width, encoding_work, page, rows, shown_on, text};
use crate::failure::{Failure, Result};
use crate::plot::Chart;
use crate::report::Report;
use crate::session::Session;
use crate::terminal::progress_bar;

const FREQUENCY: &str = "frequency.npy";
const TOP_ROWS: &str = "top_rows.npy";
const TOP_CODES: &str = "top_codes.npy";
const PAGE: &str = "features.html";

#[derive(clap::Args, Debug)]
pub struct Arguments {
    #[command(flatten)]
    rows: rows::Arguments,
    /// A checkpoint of manylane, sparsify, SAELens, dictionary_learning or Gemma Scope
    #[arg(long, value_name = "DIR")]
    dictionary: PathBuf,
    /// The rows to keep for each feature
    #[arg(long, value_name = "N", default_value_t = feature_page::TOP_ROWS)]
    top: usize,
    /// The features to show on the page [default: 100, from the most frequent to the rarest]
    #[arg(long, value_name = "I,J", value_delimiter = ',')]
    show: Vec<usize>,
    #[command(flatten)]
    text: text::Arguments,
    /// The folder for frequency.npy, top_rows.npy, top_codes.npy and features.html
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

struct Find<'a> {
    rows: &'a dyn RowSource,
    model: &'a Model,
    top: usize,
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Report> {
    arguments.rows.check_output(&arguments.out)?;
    let (rows::Opened { source: rows, files }, model) = (arguments.rows.open()?, Model::load(&arguments.dictionary)?);
    check_width(&*rows, model.shape().width)?;
    let (blocks, top, text) = (model.shape().blocks, arguments.top, arguments.text.read(rows.count())?);
    if let Some(feature) = arguments.show.iter().find(|&&feature| feature >= blocks) {
        return Err(Failure::input(format!("--show names {feature}, but the features end at {}", blocks - 1)));
    }
    let inputs = Inputs::new([files, Model::files(&arguments.dictionary), arguments.text.files()].concat());
    inputs.check_outputs([FREQUENCY, TOP_ROWS, TOP_CODES, PAGE].map(|name| arguments.out.join(name)))?;
    let mut out = OutputDir::create(&arguments.out)?;

    let (features, scatters) = session.run(Find { rows: &*rows, model: &model, top })?;
    let (numbers, strengths): (Vec<i64>, Vec<f32>) = features.top_rows_in_places(top).unzip();
    out.write_npy(FREQUENCY, &[blocks], &features.frequency)?;
    out.write_npy(TOP_ROWS, &[blocks, top], &numbers)?;
    out.write_npy(TOP_CODES, &[blocks, top], &strengths)?;
    let facts = [("Rows", rows.name().to_owned()), ("Dictionary", arguments.dictionary.display().to_string())];
    let sections = [
        page::facts(&facts),
        page::log_histogram(
            Chart::new("Frequency", "log₁₀ of the share of rows", "features"),
            features.frequency.iter().copied(),
        ),
        feature_page::curves(&model, &scatters, &[]),
        feature_page::features(&features, rows.count(), &arguments.show, text.as_ref()),
    ];
    out.write(PAGE, page::document("Features", &sections))?;
    out.commit()?;
    let dead = features.frequency.iter().filter(|&&frequency| frequency == 0.0).count();
    Ok(Report::new()
        .field("rows", rows.count())
        .field("failed", features.failed_rows)
        .field("features", blocks)
        .field("dead_fraction", dead as f64 / blocks as f64)
        .fail_if(features.failed_rows > 0))
}

impl Job for Find<'_> {
    type Output = Result<(Features, Vec<Scatter>)>;

    fn work(&self) -> Work {
        encoding_work(self.rows, self.model)
    }

    fn run<C: Context>(self, context: &C) -> Self::Output {
        let bar = progress_bar(self.rows.count(), "rows");
        let features = self.model.on(context)?.features(self.rows, self.top, shown_on(&bar))?;
        Ok((features, feature_page::scatters(context, self.model, self.rows, &[])?))
    }
}
