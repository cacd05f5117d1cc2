//! The files of `ode`: the model, what the folder must not replace, and what an earlier run may have left in it.

use std::fs::File;
use std::path::Path;

use la_io::{FolderLock, Inputs, OutputDir};
use manylane::model::{Error, OdeModel};

use super::{Arguments, labels};
use crate::failure::{Failure, Result};

pub fn read_model(path: &Path) -> Result<OdeModel> {
    let file = File::open(path).map_err(|cause| Failure::input(cause).at(path.display()))?;
    OdeModel::read(file).map_err(|error| match error {
        Error::Text { line: Some(line), cause, .. } => {
            Failure::input(cause).at(format!("{}, line {line}", path.display()))
        }
        other => Failure::from(other).at(path.display()),
    })
}

/// Opens the folder, and starts it with the labels of the lanes.
///
/// Neither the plot nor a file in the folder may be one of the inputs, and the plot may not be one of those files.
pub fn create(arguments: &Arguments, labels: Option<&[u8]>) -> Result<OutputDir> {
    let inputs = Inputs::new([&arguments.model].into_iter().chain(&arguments.parameters));
    inputs.check_outputs(&arguments.plot)?;
    let mut out = OutputDir::create(&arguments.out)?.sparing(inputs).beside(arguments.plot.clone());
    if let Some(csv) = labels {
        out.write(labels::FILE, csv)?;
    }
    Ok(out)
}

/// Gives the files their names. Other runs wait until the lock is dropped, so the plot can follow under it.
pub fn commit(out: OutputDir) -> Result<FolderLock> {
    let lock = out.lock()?;
    let is_stale =
        !out.writes(labels::FILE) && !out.spares(labels::FILE) && labels::is_ours(&out.path().join(labels::FILE));
    out.commit_under(&lock, is_stale.then_some(labels::FILE).as_slice())?;
    Ok(lock)
}
