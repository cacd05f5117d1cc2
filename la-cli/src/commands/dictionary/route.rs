//! `route`: rows stream in, and their codes stream out.

use std::path::PathBuf;

use la_io::{Array, Inputs, OutputDir, Rows};
use manylane::sae::{DictionaryBuilder, DictionaryShape, Gate, Model};
use manylane::{Context, Job, Work};

use super::route_files::{Chunk, Files, Layout};
use super::{check_width, encoding_work, routing_work, rows};
use crate::failure::{Failure, Result};
use crate::report::Report;
use crate::session::Session;
use crate::terminal::progress_bar;

/// The values read at a time.
const CHUNK_VALUES: usize = 1 << 23;

#[derive(clap::Args, Debug)]
pub struct Arguments {
    #[command(flatten)]
    rows: rows::Arguments,
    /// An array of atoms shaped (blocks × B, p), or a checkpoint, which then supplies K, B, the gate and biases
    #[arg(long, value_name = "D")]
    dictionary: PathBuf,
    /// The blocks to select for each row, up to 1024
    #[arg(long)]
    k: Option<usize>,
    /// The atoms in a block, up to 8 [default: 1]
    #[arg(long, value_name = "B")]
    block: Option<usize>,
    /// Rank blocks by the norm of their codes, or single atoms by the code itself [default: norm]
    #[arg(long, value_enum)]
    gate: Option<GateName>,
    /// Also write reconstruction.npy
    #[arg(long)]
    reconstruct: bool,
    /// The folder for indices.npy, gates.npy, codes.npy and status.npy
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum GateName {
    Norm,
    Signed,
}

impl Arguments {
    fn gate(&self) -> Option<Gate> {
        self.gate.map(|name| match name {
            GateName::Norm => Gate::Norm,
            GateName::Signed => Gate::Signed,
        })
    }
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Report> {
    arguments.rows.check_output(&arguments.out)?;
    let rows = arguments.rows.open()?;
    if Model::is_checkpoint(&arguments.dictionary) {
        let model = Model::load(&arguments.dictionary)?;
        check_width(&*rows.source, model.shape().width)?;
        let disagreements = [
            ("--k", arguments.k.is_some_and(|k| model.k() != Some(k))),
            ("--block", arguments.block.is_some_and(|block| block != model.shape().block)),
            ("--gate", arguments.gate().is_some_and(|gate| gate != model.gate())),
        ];
        if let Some((flag, _)) = disagreements.into_iter().find(|flag| flag.1) {
            return Err(Failure::input(format!("{flag} differs from the checkpoint's: leave it out"))
                .at(arguments.dictionary.display()));
        }
        return session.run(ThroughModel { arguments, rows, model });
    }
    let atoms = Array::open(&arguments.dictionary)?.into_rows()?;
    check_width(&*rows.source, atoms.width())?;
    let k = arguments.k.ok_or_else(|| Failure::input("--k is needed when the dictionary is an array"))?;
    let shape = DictionaryShape::of(atoms.array().len(), atoms.width(), arguments.block.unwrap_or(1));
    let shape = shape.map_err(|error| Failure::from(error).at(atoms.array().place()))?;
    shape.selected(k)?;
    session.run(ThroughAtoms { arguments, rows, atoms, shape, k })
}

/// Lets `route` write the results of each chunk of rows.
fn stream(
    arguments: &Arguments,
    rows: &rows::Opened,
    layout: Layout,
    mut route: impl FnMut(&[f32], &mut Files) -> Result<()>,
) -> Result<Report> {
    let (k, shape, count) = (layout.k, layout.shape, rows.source.count());
    let bar = progress_bar(count, "rows");
    let inputs = Inputs::new(Model::files(&arguments.dictionary).iter().chain(&rows.files));
    let mut files = Files::create(OutputDir::create(&arguments.out)?.sparing(inputs), layout)?;
    let chunk_rows = (CHUNK_VALUES / shape.width.max(k.unwrap_or(shape.blocks / 8) * shape.block)).max(1);
    for first in (0..count).step_by(chunk_rows) {
        let mut chunk = vec![0.0; chunk_rows.min(count - first) * shape.width];
        rows.source.read(first, &mut chunk)?;
        route(&chunk, &mut files)?;
        bar.inc((chunk.len() / shape.width) as u64);
    }
    Ok(Report::new().lanes("rows", &files.commit()?).field("k", k).field("block", shape.block))
}

struct ThroughAtoms {
    arguments: Arguments,
    rows: rows::Opened,
    atoms: Rows,
    shape: DictionaryShape,
    k: usize,
}

impl Job for ThroughAtoms {
    type Output = Result<Report>;

    fn work(&self) -> Work {
        routing_work(&*self.rows.source, self.shape.atoms(), 1)
    }

    fn run<C: Context>(self, context: &C) -> Result<Report> {
        let Self { arguments, rows, atoms, shape, k } = self;
        let builder = DictionaryBuilder::new(shape.width).block(shape.block).gate(arguments.gate().unwrap_or_default());
        let dictionary = builder.build(context, atoms.array().read::<f32>()?);
        let dictionary = dictionary.map_err(|error| Failure::from(error).at(atoms.array().place()))?;
        let layout = Layout {
            rows: rows.source.count(),
            shape,
            k: Some(shape.selected(k)?),
            angles: false,
            reconstruction: arguments.reconstruct.then_some(shape.width),
        };
        let (mut candidates, mut routed) = (0.0, 0);
        let report = stream(&arguments, &rows, layout, |rows, files| {
            let routing = dictionary.route(rows, k)?;
            candidates += routing.candidates.iter().map(|&count| f64::from(count)).sum::<f64>();
            routed += routing.statuses.iter().filter(|status| status.is_success()).count();
            let reconstruction = &if arguments.reconstruct { dictionary.decode(&routing)? } else { Vec::new() };
            let manylane::sae::Routing { indices, gates, codes, statuses: status, .. } = &routing;
            files.write(&Chunk { indices, gates, codes, status, ends: &[], angles: &[], reconstruction })
        })?;
        Ok(report.field("candidates_per_row", candidates / routed as f64))
    }
}

struct ThroughModel {
    arguments: Arguments,
    rows: rows::Opened,
    model: Model,
}

impl Job for ThroughModel {
    type Output = Result<Report>;

    fn work(&self) -> Work {
        encoding_work(&*self.rows.source, &self.model)
    }

    fn run<C: Context>(self, context: &C) -> Result<Report> {
        let Self { arguments, rows, model } = self;
        let (resident, angles) = (model.on(context)?, model.curves().next().is_some());
        let layout = Layout {
            rows: rows.source.count(),
            shape: model.shape(),
            k: model.k(),
            angles,
            reconstruction: arguments.reconstruct.then(|| model.output_width()),
        };
        drop(model);
        stream(&arguments, &rows, layout, |rows, files| {
            let encoding = resident.encode(rows)?;
            let reconstruction = &if arguments.reconstruct { resident.decode(&encoding)? } else { Vec::new() };
            let manylane::sae::Encoding { offsets, indices, gates, codes, angles, statuses: status, .. } = &encoding;
            files.write(&Chunk { indices, gates, codes, status, ends: &offsets[1..], angles, reconstruction })
        })
    }
}
