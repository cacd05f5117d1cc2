//! Loads and stores of reals, each checked against its own slice.

use la_core::program::ir::Type;

use super::{INTEGER, Translator};
use crate::program::access::Access;
use crate::program::bytecode::{Cell, Index, Register};
use crate::program::native::step::{Addresses, Constant, Piece, Place, ScratchRow, Step, VectorOp};
use crate::program::native::vectors::Value;

impl Translator<'_> {
    /// Gives `None`, having recorded nothing, for an access that is left to the interpreter.
    pub(super) fn access(&self, access: Access, is_store: bool) -> Option<()> {
        match self.code.scratch_lens[access.array] {
            _ if self.code.cells[access.array] != Cell::Real => return None,
            Some(len) => self.access_scratch(access, is_store, len, &[access.value])?,
            None => self.access_bound_array(access, is_store),
        }
        Some(())
    }

    pub(super) fn active(&self, access: Access) -> Value {
        self.row(access.mask.unwrap_or(self.code.interface.occupied), Type::Bool)
    }

    pub(super) fn index(&self, access: Access) -> Value {
        match access.index {
            Index::Fixed(index) => self.recorder.bits(index),
            Index::In(register) => self.read(register, Type::Int),
        }
    }

    /// Whether `0 ≤ index < bound`, at 64 bits a slot.
    pub(super) fn is_below(&self, index: Value, bound: Value) -> Value {
        let is_greater = |a, b| self.recorder.apply(VectorOp::IntGreater, [a, b]);
        self.recorder.apply(VectorOp::AndNot, [is_greater(self.recorder.bits(0), index), is_greater(bound, index)])
    }

    pub(super) fn active_but_not(&self, access: Access, wide_mask: Value) -> Value {
        let mask = self.recorder.narrowed(VectorOp::NarrowMask, wide_mask);
        self.recorder.apply(VectorOp::AndNot, [mask, self.active(access)])
    }

    /// For each vector of reals, the places that hold its slots' addresses: that of the slot's element where
    /// that `is_usable`, and else `spare`.
    pub(super) fn addresses(&self, access: Access, is_usable: Value, spare: Value) -> Vec<Vec<Place>> {
        let (recorder, size) = (&self.recorder, self.recorder.target.real_bytes());
        let offset = recorder.apply(VectorOp::ShiftLeft(INTEGER, size.ilog2() as u8), [self.index(access)]);
        let slices = self.row(self.code.interface.arrays[access.array], Type::Int);
        let own = recorder.apply(VectorOp::IntAdd(INTEGER), [slices, offset]);
        let all: Vec<_> = recorder.vectors(recorder.apply(VectorOp::Blend, [is_usable, own, spare])).collect();
        all.chunks(8 / size).map(<[Place]>::to_vec).collect()
    }

    pub(super) fn transfer(&self, is_store: bool, vector: Place, places: &[Place], offset: usize, piece: Piece) {
        let addresses = Addresses { places: places.to_vec(), offset, piece };
        self.recorder.push(match is_store {
            true => Step::Scatter { value: vector, addresses },
            false => Step::Gather { to: vector, addresses },
        });
    }

    fn access_bound_array(&self, access: Access, is_store: bool) {
        let recorder = &self.recorder;
        let is_inside = self.is_below(self.index(access), recorder.constant(Constant::Length(access.array)));
        let flags = recorder.vectors(self.row(self.code.interface.faulted, Type::Bool));
        for (mask, faulted) in recorder.vectors(self.active_but_not(access, is_inside)).zip(flags) {
            recorder.push(Step::NoteFault { mask, faulted });
        }
        let is_usable =
            recorder.apply(VectorOp::And, [is_inside, recorder.widened(VectorOp::WidenMask, self.active(access))]);
        let spare = if is_store { recorder.sink(1) } else { recorder.constant(Constant::AddressOfNan) };
        for (position, places) in self.addresses(access, is_usable, spare).iter().enumerate() {
            self.transfer(is_store, recorder.vector(self.real(access.value), position), places, 0, Piece::Element);
        }
    }

    /// Only where all slots are known to access one row. Any `values` after the first take the rows after it,
    /// which must exist.
    pub(super) fn access_scratch(&self, access: Access, is_store: bool, len: usize, values: &[Register]) -> Option<()> {
        let (recorder, first_row) = (&self.recorder, self.code.interface.arrays[access.array].at);
        let (row_at, start): (fn(u32) -> ScratchRow, _) = match access.index {
            Index::Fixed(index) if index < len as u64 => {
                (ScratchRow::Fixed, first_row + (index as usize * self.code.stride) as u32)
            }
            Index::In(index) if index.is_uniform => {
                let mask = recorder.vectors(self.active(access)).collect();
                recorder.push(Step::Locate { index: Place::Row(index.at), len, first_row, mask });
                (ScratchRow::Located, first_row)
            }
            _ => return None,
        };
        let (vectors, kept) = (recorder.target.vectors, recorder.temporaries());
        for (k, position) in (0..values.len() * vectors).map(|at| (at / vectors, at % vectors)) {
            recorder.drop_temporaries_from(kept);
            let row = row_at(start + (k * self.code.stride + position * recorder.target.vector_bytes()) as u32);
            let mut value = recorder.one_of(self.real(values[k]), position);
            if !is_store {
                recorder.push(Step::LoadScratch { to: value.first, row });
                continue;
            }
            if access.mask.is_some() {
                let old = recorder.temporary(None);
                recorder.push(Step::LoadScratch { to: old.first, row });
                value = recorder.apply(VectorOp::Blend, [recorder.one_of(self.active(access), position), value, old]);
            }
            recorder.push(Step::StoreScratch { value: value.first, row });
        }
        Some(())
    }
}
