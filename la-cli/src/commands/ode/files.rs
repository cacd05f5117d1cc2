//! The folder of `ode`: what it must not replace, and what an earlier run may have left in it.

use la_io::{FolderLock, Inputs, OutputDir};

use super::lanes::Lanes;
use super::{Arguments, labels};
use crate::failure::Result;

/// Opens the folder, and starts it with the labels of the lanes.
///
/// Neither the plot nor a file in the folder may be one of the inputs.
pub fn create(arguments: &Arguments, lanes: &Lanes) -> Result<OutputDir> {
    let inputs = Inputs::new([&arguments.model].into_iter().chain(&arguments.parameters));
    inputs.check_outputs(&arguments.plot)?;
    let mut out = OutputDir::create(&arguments.out)?.sparing(inputs);
    if let Some(csv) = &lanes.labels {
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
