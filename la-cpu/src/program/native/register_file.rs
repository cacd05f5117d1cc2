//! What the vector registers hold while code is generated. Sets of registers are bit masks, since every step asks.

use super::encode::VectorRegister;
use super::liveness::Fate;
use super::step::Place;

const MOST_REGISTERS: usize = u32::BITS as usize;

pub(super) struct RegisterFile {
    usable: u32,
    occupied: u32,
    /// The occupied registers whose place in memory is out of date.
    dirty: u32,
    /// These two mean something only for occupied registers.
    places: [Place; MOST_REGISTERS],
    fates: [Fate; MOST_REGISTERS],
    /// For each kind of place, the register that was last given each one. It may hold another by now.
    last_holders: [Vec<u8>; 3],
}

fn members(mut set: u32) -> impl Iterator<Item = VectorRegister> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

/// The kind of a place, and its position among those of that kind. Rows are at least 32 bytes apart.
fn index_of(place: Place) -> (usize, usize) {
    match place {
        Place::Row(offset) => (0, offset as usize / 32),
        Place::Constant(position) => (1, position as usize),
        Place::Temporary(position) => (2, position as usize),
    }
}

impl RegisterFile {
    /// With fewer than 32 registers.
    pub fn new(count: usize) -> Self {
        Self {
            usable: (1 << count) - 1,
            occupied: 0,
            dirty: 0,
            places: [Place::Row(0); MOST_REGISTERS],
            fates: [Fate::Dead; MOST_REGISTERS],
            last_holders: Default::default(),
        }
    }

    pub fn find(&self, place: Place) -> Option<VectorRegister> {
        let (kind, position) = index_of(place);
        let register = usize::from(*self.last_holders[kind].get(position)?);
        (self.occupied & (1 << register) != 0 && self.places[register] == place).then_some(register)
    }

    /// Gives a free register a value that no other holds.
    pub fn hold(&mut self, register: VectorRegister, place: Place, fate: Fate) {
        let (kind, position) = index_of(place);
        let holders = &mut self.last_holders[kind];
        holders.resize(holders.len().max(position + 1), 0);
        holders[position] = register as u8;
        (self.places[register], self.fates[register]) = (place, fate);
        self.occupied |= 1 << register;
    }

    pub fn set_fate(&mut self, register: VectorRegister, fate: Fate) {
        self.fates[register] = fate;
    }

    pub fn make_dirty(&mut self, register: VectorRegister) {
        self.dirty |= 1 << register;
    }

    pub fn first_dirty(&self) -> Option<VectorRegister> {
        members(self.dirty).next()
    }

    /// Where the register must be stored, if it was dirty.
    pub fn clean(&mut self, register: VectorRegister) -> Option<Place> {
        let was_dirty = self.dirty & (1 << register) != 0;
        self.dirty &= !(1 << register);
        was_dirty.then_some(self.places[register])
    }

    pub fn free(&mut self, register: VectorRegister) {
        self.occupied &= !(1 << register);
        self.dirty &= !(1 << register);
    }

    pub fn clear(&mut self) {
        (self.occupied, self.dirty) = (0, 0);
    }

    /// A free register, or else the first of those whose value is needed last. It is not one of the `excluded`.
    pub fn needed_last(&self, excluded: u32) -> VectorRegister {
        let candidates = self.usable & !excluded;
        let latest = || members(candidates).min_by_key(|&register| std::cmp::Reverse(self.fates[register]));
        let register = members(candidates & !self.occupied).next().or_else(latest);
        register.expect("a step has fewer operands than there are registers")
    }
}
