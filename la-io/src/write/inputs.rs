//! The files that a run reads, which none of its outputs may replace. Nor may one output replace another.

use std::path::{Component, Path, PathBuf};

use crate::read::split_name;
use crate::{Error, Result};

/// Linux gives up on a path after this many links too.
const MAX_LINKS: usize = 40;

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

    /// Refuses the first of `outputs` that is also an input, or that needs the place of an earlier one.
    pub fn check_outputs(&self, outputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        let outputs: Vec<_> = outputs.into_iter().collect();
        for (at, output) in outputs.iter().map(AsRef::as_ref).enumerate() {
            if let Some(input) = self.find(output) {
                let cause = format!("this input would be replaced by the output {}: write elsewhere", output.display());
                return Err(Error::input(input.display(), cause));
            }
            if let Some(other) = outputs[..at].iter().map(AsRef::as_ref).find(|other| collide(other, output)) {
                let cause =
                    format!("this output would take the place of the output {}: write elsewhere", other.display());
                return Err(Error::input(output.display(), cause));
            }
        }
        Ok(())
    }
}

/// Whether two files would be the same, or one would be a folder above the other.
fn collide(a: &Path, b: &Path) -> bool {
    let (a, b) = (resolved(a), resolved(b));
    a.starts_with(&b) || b.starts_with(&a)
}

/// Where `path` will lead once its missing folders and files are made.
///
/// `new/../a` leads to `a` only then, and so does a link to a file that is yet to be written.
fn resolved(path: &Path) -> PathBuf {
    let (mut resolved, mut links_left) = (Path::new(".").canonicalize().unwrap_or_default(), MAX_LINKS);
    follow(&mut resolved, path, &mut links_left);
    resolved
}

/// Goes from the folder `place` along `path`.
fn follow(place: &mut PathBuf, path: &Path, links_left: &mut usize) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(place.pop()),
            _ => place.push(component),
        }
        if let Ok(real) = place.canonicalize() {
            *place = real;
        } else if *links_left > 0
            && let Ok(target) = place.read_link()
        {
            *links_left -= 1;
            place.pop();
            follow(place, &target, links_left);
        }
    }
}
