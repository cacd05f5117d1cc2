//! The files that a run reads, which none of its outputs may replace.

use std::path::{Component, Path, PathBuf};

use crate::read::split_name;
use crate::{Error, Result};

/// The input files of a run.
#[derive(Clone, Debug, Default)]
pub struct Inputs(Vec<PathBuf>);

impl Inputs {
    /// Each input is a file, or `FILE:NAME` for a part of one.
    pub fn new(inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let file = |input: &Path| split_name(input).map_or(input, |(file, _)| file).to_owned();
        Self(inputs.into_iter().map(|input| file(input.as_ref())).collect())
    }

    /// The input that `path` leads to, by any spelling and through any link.
    pub fn find(&self, path: &Path) -> Option<&Path> {
        let path = resolved(path);
        // Comparing opens both files, and opening a pipe would wait for its other end.
        let same = |input: &&Path| {
            input.is_file() && path.is_file() && same_file::is_same_file(input, &path).is_ok_and(|same| same)
        };
        self.0.iter().map(PathBuf::as_path).find(same)
    }

    /// Refuses the first of `outputs` that is also an input.
    pub fn check_outputs(&self, outputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        for output in outputs {
            let output = output.as_ref();
            if let Some(input) = self.find(output) {
                let cause = format!("this input would be replaced by the output {}: write elsewhere", output.display());
                return Err(Error::input(input.display(), cause));
            }
        }
        Ok(())
    }
}

/// Where `path` will lead once its missing folders are made. `new/../a` leads to `a` only then.
fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        let missing_folder = resolved.file_name().is_some() && !resolved.exists();
        if component == Component::ParentDir && missing_folder {
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    resolved
}
