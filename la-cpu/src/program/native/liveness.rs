//! When each value is next needed.
//!
//! A row that is not pinned holds one value from its write to its last read in the order of the code,
//! so that order alone shows when it dies. A pinned row may be read again after any jump.

use super::step::{Place, Step};

/// What becomes of a value after a step. A later fate makes a better candidate for leaving its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    ReadAt(u32),
    /// It must reach memory, but no later step is known to read it.
    Kept,
    Dead,
}

#[derive(Clone, Copy)]
enum Use {
    None,
    Read(u32),
    Write(u32),
}

/// The next use of each place, while going backwards through the steps.
struct Uses {
    vector_bytes: usize,
    rows: Vec<Use>,
    constants: Vec<Use>,
    temporaries: Vec<Use>,
}

impl Uses {
    fn of(&mut self, place: Place) -> &mut Use {
        let (all, position) = match place {
            Place::Row(offset) => (&mut self.rows, offset as usize / self.vector_bytes),
            Place::Constant(position) => (&mut self.constants, position as usize),
            Place::Temporary(position) => (&mut self.temporaries, position as usize),
        };
        all.resize(all.len().max(position + 1), Use::None);
        &mut all[position]
    }
}

/// For each step in turn, the fate of each vector that it reads, and then of each that it writes.
pub(super) fn fates(steps: &[Step], pinned_bytes: usize, vector_bytes: usize) -> impl Iterator<Item = Fate> + use<> {
    let mut uses = Uses { vector_bytes, rows: Vec::new(), constants: Vec::new(), temporaries: Vec::new() };
    let (mut backwards, mut next_boundary) = (Vec::new(), u32::MAX);
    for (at, step) in steps.iter().enumerate().rev() {
        let at = at as u32;
        if step.is_boundary() {
            next_boundary = at;
        }
        let fate = |uses: &mut Uses, place: Place| match (*uses.of(place), place) {
            (Use::Read(later), _) => Fate::ReadAt(later),
            (Use::Write(later), _) if later < next_boundary => Fate::Dead,
            (_, Place::Row(offset)) if (offset as usize) < pinned_bytes => Fate::Kept,
            _ => Fate::Dead,
        };
        backwards.extend(step.writes().iter().rev().map(|&place| fate(&mut uses, place)));
        step.writes().iter().for_each(|&place| *uses.of(place) = Use::Write(at));
        let first_read = backwards.len();
        backwards.extend(step.reads().map(|place| fate(&mut uses, place)));
        backwards[first_read..].reverse();
        step.reads().for_each(|place| *uses.of(place) = Use::Read(at));
    }
    backwards.into_iter().rev()
}
