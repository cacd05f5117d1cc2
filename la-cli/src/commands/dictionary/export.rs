//! `export`: a checkpoint in another program's format.

use std::path::PathBuf;

use la_io::Inputs;
use manylane::sae::{Format, Model};

use crate::failure::Result;
use crate::report::Report;

#[derive(clap::Args, Debug)]
pub struct Arguments {
    /// A checkpoint of manylane, sparsify, SAELens, dictionary_learning or Gemma Scope
    #[arg(long, value_name = "DIR")]
    dictionary: PathBuf,
    /// The format to write
    #[arg(long, value_enum)]
    format: FormatName,
    /// The folder to write into
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum FormatName {
    /// decoder.npy, with one atom to a row
    Npy,
    /// TopK autoencoders and transcoders that do not normalise their rows
    Sparsify,
    /// Autoencoders, and ReLU and JumpReLU transcoders
    Saelens,
}

pub fn run(arguments: &Arguments) -> Result<Report> {
    let format = match arguments.format {
        FormatName::Npy => Format::Npy,
        FormatName::Sparsify => Format::Sparsify,
        FormatName::Saelens => Format::SaeLens,
    };
    let outputs = format.files().iter().map(|name| arguments.out.join(name));
    Inputs::new(Model::files(&arguments.dictionary)).check_outputs(outputs)?;
    let model = Model::load(&arguments.dictionary)?;
    model.export(format, &arguments.out)?;
    Ok(Report::new().field("atoms", model.shape().atoms()).field("width", model.output_width()))
}
