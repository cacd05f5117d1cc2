//! The optional files of an earlier run, which would be wrong beside the results of a new one.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use la_io::{OutputDir, written_shape};

/// Whether `out` has a file of this name that this run neither reads nor writes, and for which `is_ours` holds.
pub fn is_stale(out: &OutputDir, name: &str, is_ours: impl FnOnce(&Path) -> bool) -> bool {
    !out.writes(name) && !out.spares(name) && is_ours(&out.path().join(name))
}

/// Whether the file is a table whose first headings are these.
pub fn has_headings(path: &Path, headings: &[&str]) -> bool {
    let expected = headings.join(",") + ",";
    let mut found = vec![0; expected.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut found)).is_ok()
        && found == expected.as_bytes()
}

/// Whether the file is an array that we wrote, with one axis more than the array `sibling` beside it.
pub fn extends(path: &Path, sibling: &str) -> bool {
    let shape = |path: &Path| written_shape::<f64>(path).or_else(|| written_shape::<f32>(path));
    let shapes = shape(path).zip(shape(&path.with_file_name(sibling)));
    shapes.is_some_and(|(own, sibling)| own.split_last().is_some_and(|(_, leading)| leading == sibling))
}
