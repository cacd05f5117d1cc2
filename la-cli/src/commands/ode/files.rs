//! The folder of `ode`: what it must not replace, and what an earlier run may have left in it.

use la_io::{FolderLock, Inputs, OutputDir};

use super::Arguments;
use crate::failure::Result;

/// Opens the folder. Neither the plot nor a file in the folder may be one of the inputs.
pub fn create(arguments: &Arguments) -> Result<OutputDir> {
    let inputs = Inputs::new([&arguments.model].into_iter().chain(&arguments.parameters));
    inputs.check_outputs(&arguments.plot)?;
    Ok(OutputDir::create(&arguments.out)?.sparing(inputs))
}

/// Gives the files their names. Other runs wait until the lock is dropped, so the plot can follow under it.
pub fn commit(out: OutputDir) -> Result<FolderLock> {
    let lock = out.lock()?;
    out.commit_under(&lock, &[])?;
    Ok(lock)
}
