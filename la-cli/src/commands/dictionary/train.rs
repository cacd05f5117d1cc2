//! `train`: rows in, a checkpoint and its report out.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use la_io::Inputs;
use manylane::sae::{AutoencoderKind, Coder, Gate, Model, RowSource, Trained, Training, TrainingData};
use manylane::{Context, Job, Work};

use super::text::{self, RowText};
use super::{feature_page, page, routing_work, rows, shown_on};
use crate::failure::{Failure, Result};
use crate::report::Report;
use crate::session::Session;
use crate::terminal::{self, progress_bar};

const PAGE: &str = "report.html";
/// The report's features are found on this many rows at most, so that it adds little to a run.
const REPORTED_ROWS: usize = 1 << 16;

#[derive(clap::Args, Debug)]
pub struct Arguments {
    #[command(flatten)]
    rows: rows::Arguments,
    /// The atoms in all [default with --init: its own]
    #[arg(long, value_name = "N", required_unless_present = "init")]
    atoms: Option<usize>,
    /// The atoms or blocks that each row keeps; for batchtopk and matryoshka, on average [default with --init: its own]
    #[arg(long, required_unless_present = "init")]
    k: Option<usize>,
    /// Which codes an autoencoder keeps [default: topk, or what suits --init]
    #[arg(long, value_enum)]
    kind: Option<KindName>,
    /// The atoms in each Matryoshka level, ascending [default: a sixteenth, a quarter and all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    widths: Vec<usize>,
    /// Train a transcoder, which predicts these from the rows: an array, or a folder of them; repeat it for more
    #[arg(long, value_name = "T")]
    targets: Vec<PathBuf>,
    /// Give a transcoder a linear map from its row to its output
    #[arg(long)]
    skip: bool,
    /// Fine-tune this checkpoint, of any format
    #[arg(long, value_name = "FOLDER")]
    init: Option<PathBuf>,
    /// Rows to score now and then, and never learn from; repeat it for more
    #[arg(long, value_name = "X")]
    heldout: Vec<PathBuf>,
    /// Their targets, for a transcoder
    #[arg(long, value_name = "T", requires = "heldout")]
    heldout_targets: Vec<PathBuf>,
    /// A JSON object to keep with the model, such as '{"model_name": "gpt2", "hook_name": "blocks.6.hook_resid_pre"}'
    #[arg(long, value_name = "JSON")]
    metadata: Option<String>,
    /// Write the run's figures into this file as it goes, a JSON object to a line
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    #[command(flatten)]
    text: text::Arguments,
    /// Train orthonormal frames of 1 to 4 atoms instead of an autoencoder
    #[arg(long, value_name = "B")]
    block: Option<usize>,
    /// How frames choose their blocks [default: greedy]
    #[arg(long, value_enum)]
    coder: Option<CoderName>,
    /// Promote frames whose codes lie on a closed curve
    #[arg(long)]
    curved: bool,
    /// The passes over all rows; for frames, after their cold start
    #[arg(long, value_name = "E", default_value_t = 4)]
    epochs: usize,
    /// The rows in a step [default: a 256th of them, from 64 to 8192]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// An autoencoder's peak learning rate [default: from the width and the number of steps]
    #[arg(long, value_name = "R", alias = "lr")]
    learning_rate: Option<f32>,
    /// Leave an autoencoder's dead atoms dead
    #[arg(long)]
    no_revival: bool,
    /// Restart them with --init too
    #[arg(long, conflicts_with = "no_revival")]
    revival: bool,
    /// The seed of every random choice
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Go on from the checkpoint in DIR, if there is one
    #[arg(long)]
    resume: bool,
    /// The folder for the checkpoint and report.html
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum CoderName {
    /// Pick a block, refit the codes, repeat
    Greedy,
    /// Take the k largest gates at once, then refit
    Topk,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum KindName {
    /// The k largest codes of each row
    Topk,
    /// The largest codes of a batch; the trained model has a threshold
    Batchtopk,
    /// BatchTopK, with a loss for each of --widths
    Matryoshka,
}

impl Arguments {
    fn training(&self, atoms: usize, k: usize, init: Option<Arc<Model>>) -> Training {
        let training = Training::new(atoms, k).curved(self.curved).skip(self.skip).epochs(self.epochs).seed(self.seed);
        let training = training.checkpoint(&self.out).resume(self.resume);
        let training = self.log.iter().fold(training, Training::log);
        let training = init.into_iter().fold(training, Training::init);
        let training = self.block.into_iter().fold(training, Training::frames);
        let training = self.batch.into_iter().fold(training, Training::batch);
        let training = self.learning_rate.into_iter().fold(training, Training::learning_rate);
        let training = self.metadata.iter().fold(training, Training::metadata);
        let training = if self.no_revival || self.revival { training.revive(self.revival) } else { training };
        let training = if self.widths.is_empty() { training } else { training.widths(&self.widths[..]) };
        let training = match self.kind {
            Some(KindName::Topk) => training.kind(AutoencoderKind::TopK),
            Some(KindName::Batchtopk) => training.kind(AutoencoderKind::BatchTopK),
            Some(KindName::Matryoshka) => training.kind(AutoencoderKind::Matryoshka),
            None => training,
        };
        match self.coder {
            Some(CoderName::Greedy) => training.coder(Coder::Greedy),
            Some(CoderName::Topk) => training.coder(Coder::TopK),
            None => training,
        }
    }

    /// Refuses to replace any of `inputs`.
    fn check_outputs(&self, inputs: Vec<PathBuf>) -> Result<()> {
        let inputs = Inputs::new(inputs);
        inputs.check_outputs([self.out.join(PAGE)].into_iter().chain(self.log.clone()))?;
        Inputs::new(Model::files(&self.out)).check_outputs(self.log.clone())?;
        for file in Model::files(&self.out) {
            // If `--out` is a file, training refuses it for that.
            let page = self.out.is_dir().then(|| self.out.join(PAGE));
            inputs.check_outputs([file].into_iter().chain(page))?;
        }
        Ok(())
    }
}

struct Train<'a> {
    training: Training,
    data: TrainingData<'a>,
    rows: &'a dyn RowSource,
    text: Option<RowText>,
    k: usize,
    has_frames: bool,
    work: Work,
    page: PathBuf,
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Report> {
    let Arguments { targets, heldout, heldout_targets, out, epochs, .. } = &arguments;
    arguments.rows.check_output(out)?;
    rows::check_output(&[&targets[..], heldout, heldout_targets].concat(), out)?;
    let rows::Opened { source: rows, mut files } = arguments.rows.open()?;
    let heldout = (!heldout.is_empty()).then(|| arguments.rows.held_out(heldout)?.open()).transpose()?;
    let [targets, heldout, heldout_targets] = [rows::open_plain(targets)?, heldout, rows::open_plain(heldout_targets)?]
        .map(|opened| opened.inspect(|opened| files.extend_from_slice(&opened.files)).map(|opened| opened.source));
    let init = arguments.init.as_ref().map(Model::load).transpose()?.map(Arc::new);
    files.extend(arguments.init.iter().flat_map(|init| Model::files(init)).chain(arguments.text.files()));
    arguments.check_outputs(files)?;

    let atoms = arguments.atoms.or(init.as_ref().map(|init| init.shape().atoms())).unwrap_or(0);
    let k = arguments.k.or(init.as_ref().and_then(|init| init.k())).ok_or_else(|| {
        Failure::input("a threshold model has no k: give --k, such as the `mean_active` that `eval` reports for it")
    })?;
    let has_frames = arguments.block.is_some() || init.as_ref().is_some_and(|init| init.gate() == Gate::Norm);
    // A cold start takes some fifty passes, and each routes once for each block kept.
    let passes = if has_frames { epochs.saturating_add(50).saturating_mul(k) } else { *epochs };
    let data = targets.iter().fold(TrainingData::new(&*rows), |data, targets| data.targets(&**targets));
    let trained = session.run(Train {
        training: arguments.training(atoms, k, init),
        data: heldout.iter().fold(data, |data, heldout| data.heldout(&**heldout, heldout_targets.as_deref())),
        rows: &*rows,
        text: arguments.text.read(rows.count())?,
        k,
        has_frames,
        work: routing_work(&*rows, atoms, passes),
        page: out.join(PAGE),
    })?;

    if trained.losses.last().is_some_and(|loss| loss.1 > 1.0) {
        terminal::note(
            "the dictionary explains the rows worse than their mean does: try more epochs or a lower --learning-rate",
        );
    }
    let report = Report::new().field("rows", rows.count()).field("steps", trained.steps);
    let report = report.field("training_fvu", trained.losses.last().map(|loss| loss.1));
    let report =
        trained.heldout_losses.last().into_iter().fold(report, |report, loss| report.field("heldout_fvu", loss.1));
    Ok(match has_frames {
        false => report.field("revived", trained.revived),
        true => report.field("curved_atoms", trained.model.curves().count()).field("sweeps", trained.sweeps),
    })
}

impl Job for Train<'_> {
    type Output = Result<Trained>;

    fn work(&self) -> Work {
        self.work
    }

    fn run<C: Context>(self, context: &C) -> Result<Trained> {
        let bar = progress_bar(0, if self.has_frames { "passes" } else { "steps" });
        Ok(self
            .training
            .run_and_then(context, self.data, shown_on(&bar), |trained| self.write_page(context, trained))?)
    }
}

impl Train<'_> {
    fn write_page<C: Context>(&self, context: &C, trained: &Trained) -> manylane::Result<()> {
        let (model, flat, go_on) = (&trained.model, &trained.not_promoted, |_| ControlFlow::Continue(()));
        let features = model.on(context)?.features(&FirstRows(self.rows), feature_page::TOP_ROWS, go_on)?;
        let sections = [
            page::training(self.rows.name(), self.k, trained),
            feature_page::curves(model, &feature_page::scatters(context, model, self.rows, flat)?, flat),
            feature_page::features(&features, self.rows.count(), &[], self.text.as_ref()),
        ];
        Ok(la_io::write_file(&self.page, page::document("Training report", &sections))?)
    }
}

struct FirstRows<'a>(&'a dyn RowSource);

impl RowSource for FirstRows<'_> {
    fn count(&self) -> usize {
        self.0.count().min(REPORTED_ROWS)
    }

    fn width(&self) -> usize {
        self.0.width()
    }

    fn read(&self, first: usize, out: &mut [f32]) -> manylane::Result<()> {
        self.0.read(first, out)
    }
}
