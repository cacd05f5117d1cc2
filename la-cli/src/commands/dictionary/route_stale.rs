//! The optional files of an earlier `route`, which would be wrong beside the codes of a new one.
//!
//! Their names are common ones. So a file counts as `route`'s only if its header is spelt as `route` spells
//! it, and its shape fits the `gates.npy` and `codes.npy` beside it. Any other is the user's.

use std::path::Path;

use la_io::{OutputDir, written_shape};

use crate::terminal;

pub const OFFSETS: &str = "offsets.npy";
pub const ANGLES: &str = "angles.npy";
pub const RECONSTRUCTION: &str = "reconstruction.npy";

/// The files to remove when `out` is committed. One that has such a name and must stay gets a note.
pub fn find(out: &OutputDir) -> Vec<&'static str> {
    let mut stale = Vec::new();
    for name in [OFFSETS, ANGLES, RECONSTRUCTION] {
        let path = out.path().join(name);
        if out.writes(name) || !path.exists() {
            continue;
        }
        if !out.spares(name) && is_from_earlier_run(out.path(), name) == Some(true) {
            stale.push(name);
        } else {
            terminal::note(format!("{}: it does not belong to these codes, and is left as it is", path.display()));
        }
    }
    stale
}

/// `None` if a file that would show it is missing, or was written by another program.
fn is_from_earlier_run(folder: &Path, name: &str) -> Option<bool> {
    let floats = |name| written_shape::<f32>(&folder.join(name));
    let gates =
        floats("gates.npy").filter(|gates| floats("codes.npy").is_some_and(|codes| codes.starts_with(gates)))?;
    let rows = || match gates[..] {
        [rows, _] => Some(rows),
        _ => written_shape::<i64>(&folder.join(OFFSETS))?.first()?.checked_sub(1),
    };
    Some(match name {
        OFFSETS => gates.len() == 1 && rows().is_some(),
        ANGLES => floats(name)? == gates,
        _ => matches!(floats(name)?[..], [count, _] if Some(count) == rows()),
    })
}
