//! Loads and stores: each slot at its own index, checked against its own slice.

use la_core::program::ir::{ArrayId, Cell};

use super::bytecode::{CHUNK, Register};
use super::tile::{Real, Tile};

/// What the evaluator knows of an array.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub cell: Cell,
    /// Elements in a worker's slice.
    pub len: usize,
    pub is_scratch: bool,
}

/// One load or store.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub array: ArrayId,
    pub value: Register,
    pub index: Register,
    pub mask: Option<Register>,
}

/// An element in memory that is a `V` in a register.
trait Stored<V>: Copy {
    fn load(self) -> V;
    fn store(value: V) -> Self;
}

impl<V: Copy> Stored<V> for V {
    #[inline(always)]
    fn load(self) -> V {
        self
    }
    #[inline(always)]
    fn store(value: V) -> V {
        value
    }
}

impl Stored<i64> for u32 {
    #[inline(always)]
    fn load(self) -> i64 {
        self.into()
    }
    #[inline(always)]
    fn store(value: i64) -> u32 {
        value as u32
    }
}

impl Stored<i64> for i32 {
    #[inline(always)]
    fn load(self) -> i64 {
        self.into()
    }
    #[inline(always)]
    fn store(value: i64) -> i32 {
        value as i32
    }
}

impl<T: Real> Tile<'_, T> {
    /// # Safety
    /// `access` comes from this tile's bytecode. For a bound array, each occupied slot holds the
    /// address of `extent.len` elements, which no other worker touches if any worker stores there.
    #[inline(always)]
    pub unsafe fn transfer<const STORE: bool>(&mut self, access: Access, extent: Extent) {
        // SAFETY: the caller's promise, with the element type that the array was declared with.
        unsafe {
            match extent.cell {
                Cell::Real => self.transfer_as::<T, T, STORE>(access, extent, T::nan()),
                Cell::I32 => self.transfer_as::<i32, i64, STORE>(access, extent, 0),
                Cell::U32 => self.transfer_as::<u32, i64, STORE>(access, extent, 0),
                Cell::I64 => self.transfer_as::<i64, i64, STORE>(access, extent, 0),
            }
        }
    }

    /// The index, if every active slot has the same one and it is in range.
    #[inline(always)]
    fn common_index(&mut self, access: Access, extent: Extent) -> Option<usize> {
        let mut index = self.row::<i64>(access.index)[0];
        if access.index.step != 0 {
            if !extent.is_scratch {
                return None;
            }
            let mask = access.mask.unwrap_or(self.code.interface.occupied);
            let first = self.row(mask).iter().position(|&mask| T::holds(mask))?;
            index = self.row(access.index)[first];
            let (registers, mut differing) = (self.registers(), [0; CHUNK]);
            for chunk in 0..self.count().div_ceil(CHUNK) {
                // SAFETY: the registers are this tile's, and the chunk is within its width.
                let (indices, active) =
                    unsafe { (registers.get::<i64>(access.index, chunk), registers.get(mask, chunk)) };
                for k in 0..CHUNK {
                    differing[k] |= if T::holds(active[k]) { indices[k] ^ index } else { 0 };
                }
            }
            if differing.into_iter().fold(0, |all, bits| all | bits) != 0 {
                return None;
            }
        }
        usize::try_from(index).ok().filter(|&index| index < extent.len)
    }

    #[inline(always)]
    unsafe fn transfer_as<E: Stored<V>, V: Copy, const STORE: bool>(
        &mut self,
        access: Access,
        extent: Extent,
        mut spare: E,
    ) {
        let common = self.common_index(access, extent);
        let (registers, count) = (self.registers(), self.count());
        let interface = &self.code.interface;
        let (base, mask) = (interface.arrays[access.array], access.mask.unwrap_or(interface.occupied));
        let (value, step) = (registers.start::<V>(access.value), access.value.step as usize);
        // SAFETY: registers are this tile's and slots are below its count. An address is used only
        // for an active slot whose index is in range; the other slots use `spare`.
        unsafe {
            let transfer = |slot: usize, element: *mut E| {
                if STORE {
                    *element = E::store(*value.add(slot * step));
                } else {
                    *value.add(slot) = (*element).load();
                }
            };
            match common {
                Some(index) if extent.is_scratch => {
                    let row = Register { at: base.at + (index * self.code.stride) as u32, step: 1 };
                    for chunk in 0..count.div_ceil(CHUNK) {
                        let mut values = registers.get::<V>(row, chunk);
                        if STORE {
                            let (new, active) = (registers.get::<V>(access.value, chunk), registers.get(mask, chunk));
                            for k in 0..CHUNK {
                                values[k] = if T::holds(active[k]) { new[k] } else { values[k] };
                            }
                        }
                        registers.set(if STORE { row } else { access.value }, chunk, values);
                    }
                }
                Some(index) if access.mask.is_none() || !STORE => {
                    let slices = registers.start::<u64>(base);
                    let element =
                        |slot| std::ptr::with_exposed_provenance_mut::<E>(*slices.add(slot) as usize).add(index);
                    if self.consecutive[access.array] && step == 1 {
                        let first = element(0);
                        for slot in 0..count {
                            if STORE {
                                *first.add(slot) = E::store(*value.add(slot));
                            } else {
                                *value.add(slot) = (*first.add(slot)).load();
                            }
                        }
                    } else {
                        for slot in 0..count {
                            transfer(slot, element(slot));
                        }
                    }
                }
                _ => {
                    let spare = (&raw mut spare).expose_provenance() as u64;
                    let pitch = if extent.is_scratch { self.code.stride } else { size_of::<E>() };
                    let first_row = registers.start::<E>(base).expose_provenance();
                    for chunk in 0..count.div_ceil(CHUNK) {
                        let (indices, active) = (registers.get::<u64>(access.index, chunk), registers.get(mask, chunk));
                        let mut addresses = [0; CHUNK];
                        if extent.is_scratch {
                            for (k, address) in addresses.iter_mut().enumerate() {
                                *address = (first_row + (chunk * CHUNK + k) * size_of::<E>()) as u64;
                            }
                        } else {
                            addresses = registers.get(base, chunk);
                        }
                        let mut faulted: [T::Mask; CHUNK] = registers.get(interface.faulted, chunk);
                        for k in 0..CHUNK {
                            let inside = indices[k] < extent.len as u64;
                            faulted[k] = faulted[k] | (active[k] & T::mask(!inside));
                            let address = addresses[k].wrapping_add(indices[k].wrapping_mul(pitch as u64));
                            addresses[k] = if inside & T::holds(active[k]) { address } else { spare };
                        }
                        registers.set(interface.faulted, chunk, faulted);
                        for (k, address) in addresses.into_iter().enumerate() {
                            transfer(chunk * CHUNK + k, std::ptr::with_exposed_provenance_mut(address as usize));
                        }
                    }
                }
            }
        }
    }
}
