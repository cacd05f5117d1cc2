//! The folder of `ode`: what it must not replace, and what an earlier run may have left in it.

use la_io::{FolderLock, Inputs, OutputDir};

use super::{Arguments, labels};
use crate::commands::optional;
use crate::failure::Result;

pub const SENSITIVITIES: &str = "sensitivities.npy";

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
    let stale = [
        optional::is_stale(&out, labels::FILE, |path| optional::has_headings(path, &labels::LANE_HEADINGS))
            .then_some(labels::FILE),
        optional::is_stale(&out, SENSITIVITIES, |path| optional::extends(path, "y.npy")).then_some(SENSITIVITIES),
    ];
    out.commit_under(&lock, &stale.into_iter().flatten().collect::<Vec<_>>())?;
    Ok(lock)
}
