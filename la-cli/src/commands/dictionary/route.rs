//! `route`: rows stream in, and their codes stream out.

use std::path::PathBuf;

use la_io::{Array, OutputDir, Rows};
use manylane::sae::{DictionaryBuilder, DictionaryShape, Gate, NO_BLOCK};
use manylane::{Context, Job, Work};

use crate::failure::{Failure, Result};
use crate::report::{Report, Tally};
use crate::session::Session;
use crate::terminal::progress_bar;

/// The values read at a time.
const CHUNK_VALUES: usize = 1 << 23;

#[derive(clap::Args, Debug)]
pub struct Arguments {
    /// The rows: an array shaped (m, p) or (batch, sequence, p)
    #[arg(long, value_name = "X")]
    rows: PathBuf,
    /// The atoms: an array shaped (blocks × B, p)
    #[arg(long, value_name = "D")]
    dictionary: PathBuf,
    /// The blocks to select for each row, up to 1024
    #[arg(long)]
    k: usize,
    /// The atoms in a block, up to 8
    #[arg(long, value_name = "B", default_value_t = 1)]
    block: usize,
    /// Rank blocks by the norm of their codes, or single atoms by the code itself
    #[arg(long, value_enum, default_value_t = GateName::Norm)]
    gate: GateName,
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

struct RouteJob {
    arguments: Arguments,
    rows: Rows,
    atoms: Rows,
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Report> {
    let (rows, atoms) = (Array::open(&arguments.rows)?.into_rows()?, Array::open(&arguments.dictionary)?.into_rows()?);
    if rows.width() != atoms.width() {
        let cause = format!("its rows have {} columns, but the dictionary's have {}", rows.width(), atoms.width());
        return Err(rows.array().error(cause).into());
    }
    let shape = DictionaryShape::of(atoms.array().len(), atoms.width(), arguments.block);
    shape.map_err(|error| Failure::from(error).at(atoms.array().place()))?.selected(arguments.k)?;
    session.run(RouteJob { arguments, rows, atoms })
}

impl Job for RouteJob {
    type Output = Result<Report>;

    fn work(&self) -> Work {
        let (rows, atoms) = (self.rows.array().len() as f64, self.atoms.array().len() as f64);
        Work::new(0.0, 4.0 * (rows + atoms)).with_products(2.0 * rows * self.atoms.count() as f64)
    }

    fn run<C: Context>(self, context: &C) -> Result<Report> {
        let Self { arguments, rows, atoms } = self;
        let (count, width, block) = (rows.count(), rows.width(), arguments.block);
        let gate = match arguments.gate {
            GateName::Norm => Gate::Norm,
            GateName::Signed => Gate::Signed,
        };
        let dictionary =
            DictionaryBuilder::new(width).block(block).gate(gate).build(context, atoms.array().read::<f32>()?);
        let dictionary = dictionary.map_err(|error| Failure::from(error).at(atoms.array().place()))?;
        let k = dictionary.shape().selected(arguments.k)?;

        let mut out = OutputDir::create(&arguments.out)?;
        let (mut indices, mut gates) = (out.npy("indices.npy", &[count, k])?, out.npy("gates.npy", &[count, k])?);
        let (mut codes, mut status) = (out.npy("codes.npy", &[count, k, block])?, out.npy("status.npy", &[count])?);
        let mut decoded = arguments.reconstruct.then(|| out.npy("reconstruction.npy", &[count, width])).transpose()?;
        let (bar, mut tally, mut candidates, mut routed) = (progress_bar(count, "rows"), Tally::default(), 0.0, 0);
        for chunk in rows.chunks(CHUNK_VALUES / width.max(k * block)) {
            let routing = dictionary.route(&chunk?, arguments.k)?;
            let widened = |&index: &u32| if index == NO_BLOCK { -1 } else { i64::from(index) };
            indices.write(&routing.indices.iter().map(widened).collect::<Vec<_>>())?;
            gates.write(&routing.gates)?;
            codes.write(&routing.codes)?;
            status.write(&tally.add(&routing.status))?;
            if let Some(decoded) = &mut decoded {
                decoded.write(&dictionary.decode(&routing)?)?;
            }
            candidates += routing.candidates.iter().map(|&count| f64::from(count)).sum::<f64>();
            routed += routing.status.iter().filter(|status| status.is_success()).count();
            bar.inc(routing.status.len() as u64);
        }
        [indices, status].into_iter().try_for_each(|writer| writer.finish())?;
        [gates, codes].into_iter().chain(decoded).try_for_each(|writer| writer.finish())?;
        out.commit()?;
        let report = Report::new().lanes("rows", &tally).field("k", k).field("block", block);
        Ok(report.field("candidates_per_row", candidates / routed as f64))
    }
}
