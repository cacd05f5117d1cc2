//! Loads and stores: each slot at its own index, checked against its own slice.

use la_core::program::ir::ArrayId;

use super::bytecode::{Cell, Index, Register};
use super::tile::{Real, Tile};

/// What the evaluator knows of an array.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub cell: Cell,
    /// Elements in a worker's slice.
    pub len: usize,
    pub is_scratch: bool,
    /// `len` for a bound array of reals, and otherwise 0.
    pub direct_len: u64,
}

/// One load or store.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub array: ArrayId,
    pub value: Register,
    pub index: Index,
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

/// A truth value in a bound array. In a register it fills an `i32` or an `i64`, whichever has the size of a real.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct MaskByte(u8);

macro_rules! mask_byte_in {
    ($($word:ty),*) => {$(
        impl Stored<$word> for MaskByte {
            #[inline(always)]
            fn load(self) -> $word {
                -<$word>::from(self.0 != 0)
            }
            #[inline(always)]
            fn store(value: $word) -> Self {
                Self(u8::from(value != 0))
            }
        }
    )*};
}
mask_byte_in!(i32, i64);

#[inline(always)]
fn direct<T>(slice: u64, index: u64) -> *mut T {
    std::ptr::with_exposed_provenance_mut::<T>(slice as usize).wrapping_add(index as usize)
}

impl<T: Real> Tile<'_, T> {
    /// # Safety
    /// `access` comes from this tile's bytecode. For a bound array, each occupied slot holds the
    /// address of `extent.len` elements, which no other worker touches if any worker stores there.
    #[inline(always)]
    pub unsafe fn transfer<const W: usize, const STORE: bool>(&mut self, access: Access, extent: Extent) {
        // SAFETY: the caller's promise, with the element type that the array was declared with.
        unsafe {
            match extent.cell {
                // A mask word has the size of a real and is only moved, so one copy of the code serves both.
                Cell::Real | Cell::MaskWord => {
                    let missing = if extent.cell == Cell::Real { T::nan() } else { T::zero() };
                    self.transfer_as::<T, T, W, STORE>(access, extent, missing);
                }
                Cell::MaskByte => {
                    if const { size_of::<T>() == 4 } {
                        self.transfer_as::<MaskByte, i32, W, STORE>(access, extent, MaskByte(0));
                    } else {
                        self.transfer_as::<MaskByte, i64, W, STORE>(access, extent, MaskByte(0));
                    }
                }
                Cell::I32 => self.transfer_as::<i32, i64, W, STORE>(access, extent, 0),
                Cell::U32 => self.transfer_as::<u32, i64, W, STORE>(access, extent, 0),
                Cell::I64 => self.transfer_as::<i64, i64, W, STORE>(access, extent, 0),
            }
        }
    }

    /// A load with no checks left to make.
    ///
    /// # Safety
    /// As for [`transfer`](Self::transfer), and `index` is below the array's `direct_len`.
    #[inline(always)]
    pub unsafe fn load_direct<const W: usize>(&mut self, array: ArrayId, index: u64, to: Register) {
        let (registers, last) = (self.registers::<W>(), self.slots::<W>() - 1);
        let slices = registers.start::<u64>(self.code.interface.arrays[array]);
        // SAFETY: the caller's promise; an empty slot reads the element of the last occupied one.
        unsafe {
            let values: [T; W] = std::array::from_fn(|slot| *direct::<T>(*slices.add(slot.min(last)), index));
            registers.set(to, 0, values);
        }
    }

    /// The store that matches [`load_direct`](Self::load_direct).
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn store_direct<const W: usize>(
        &mut self,
        array: ArrayId,
        index: u64,
        value: Register,
        mask: Option<Register>,
    ) {
        let (registers, interface, mut spare) = (self.registers::<W>(), &self.code.interface, T::zero());
        // SAFETY: the caller's promise; only an active slot stores to its slice.
        unsafe {
            let (slices, values) = (registers.get::<u64>(interface.arrays[array], 0), registers.get::<T>(value, 0));
            let active = registers.get(mask.unwrap_or(interface.occupied), 0);
            for slot in 0..W {
                let element = direct::<T>(slices[slot], index);
                *std::hint::select_unpredictable(T::holds(active[slot]), element, &raw mut spare) = values[slot];
            }
        }
    }

    /// The least and the largest index among the active slots.
    #[inline(always)]
    fn index_range<const W: usize>(&mut self, index: Index, mask: Register) -> (u64, u64) {
        let index = match index {
            Index::Fixed(index) => return (index, index),
            Index::In(register) => register,
        };
        let (registers, mut least, mut largest) = (self.registers::<W>(), [u64::MAX; W], [0; W]);
        for chunk in 0..self.chunks::<W>() {
            // SAFETY: the registers are this tile's, and the chunk is within its width.
            let (indices, active) = unsafe { (registers.get::<u64>(index, chunk), registers.get(mask, chunk)) };
            for k in 0..W {
                least[k] = least[k].min(if T::holds(active[k]) { indices[k] } else { u64::MAX });
                largest[k] = largest[k].max(if T::holds(active[k]) { indices[k] } else { 0 });
            }
        }
        let mut range = (u64::MAX, 0);
        for k in 0..W {
            range = (range.0.min(least[k]), range.1.max(largest[k]));
        }
        range
    }

    /// Moves elements `E` to or from a register of `V`. A slot that is idle or out of range uses `spare`
    /// instead of an element, so a load gives it that value.
    #[inline(always)]
    unsafe fn transfer_as<E: Stored<V>, V: Copy, const W: usize, const STORE: bool>(
        &mut self,
        access: Access,
        extent: Extent,
        mut spare: E,
    ) {
        let (registers, count) = (self.registers::<W>(), self.slots::<W>());
        let interface = &self.code.interface;
        let (base, mask) = (interface.arrays[access.array], access.mask.unwrap_or(interface.occupied));
        let (least, largest) = self.index_range::<W>(access.index, mask);
        let all_inside = largest < extent.len as u64;
        let common = (all_inside && least == largest).then_some(least as usize);
        let (value, step) = (registers.start::<V>(access.value), access.value.step as usize);
        // SAFETY: registers are this tile's and slots are below its count. An address is used only
        // with an index in range, and stored to only for an active slot; the others use `spare`.
        unsafe {
            let transfer = |slot: usize, element: *mut E| {
                if STORE {
                    *element = E::store(*value.add(slot * step));
                } else {
                    *value.add(slot) = (*element).load();
                }
            };
            let slices = registers.start::<u64>(base);
            let element =
                |slot, index| std::ptr::with_exposed_provenance_mut::<E>(*slices.add(slot) as usize).add(index);
            match (common, access.index) {
                (Some(index), _) if extent.is_scratch => {
                    let row = Register::divergent(base.at as usize + index * self.code.stride);
                    for chunk in 0..self.chunks::<W>() {
                        let mut values = registers.get::<V>(row, chunk);
                        if STORE {
                            let (new, active) = (registers.get::<V>(access.value, chunk), registers.get(mask, chunk));
                            for k in 0..W {
                                values[k] = if T::holds(active[k]) { new[k] } else { values[k] };
                            }
                        }
                        registers.set(if STORE { row } else { access.value }, chunk, values);
                    }
                }
                (Some(index), _) if STORE && access.mask.is_some() => {
                    let active = registers.start::<T::Mask>(mask);
                    for slot in 0..count {
                        let holds = T::holds(*active.add(slot));
                        transfer(slot, std::hint::select_unpredictable(holds, element(slot, index), &raw mut spare));
                    }
                }
                (Some(index), _) if self.consecutive[access.array] && step == 1 => {
                    let first = element(0, index);
                    for slot in 0..count {
                        if STORE {
                            *first.add(slot) = E::store(*value.add(slot));
                        } else {
                            *value.add(slot) = (*first.add(slot)).load();
                        }
                    }
                }
                (Some(index), _) => {
                    for slot in 0..count {
                        transfer(slot, element(slot, index));
                    }
                }
                (None, Index::In(indices)) if all_inside && !STORE && !extent.is_scratch => {
                    for slot in 0..count {
                        // An idle slot may hold any index, and loads one that is in range instead.
                        let index = *registers.start::<u64>(indices).add(slot * indices.step as usize);
                        transfer(slot, element(slot, index.min(largest) as usize));
                    }
                }
                _ => {
                    let spare = (&raw mut spare).expose_provenance() as u64;
                    let pitch = if extent.is_scratch { self.code.stride } else { size_of::<E>() };
                    let first_row = registers.start::<E>(base).expose_provenance();
                    for chunk in 0..self.chunks::<W>() {
                        let active = registers.get(mask, chunk);
                        let indices = match access.index {
                            Index::Fixed(index) => [index; W],
                            Index::In(indices) => registers.get(indices, chunk),
                        };
                        let mut addresses = [0; W];
                        if extent.is_scratch {
                            for (k, address) in addresses.iter_mut().enumerate() {
                                *address = (first_row + (chunk * W + k) * size_of::<E>()) as u64;
                            }
                        } else {
                            addresses = registers.get(base, chunk);
                        }
                        let mut faulted: [T::Mask; W] = registers.get(interface.faulted, chunk);
                        for k in 0..W {
                            let inside = indices[k] < extent.len as u64;
                            faulted[k] = faulted[k] | (active[k] & T::mask(!inside));
                            let address = addresses[k].wrapping_add(indices[k].wrapping_mul(pitch as u64));
                            addresses[k] = if inside & T::holds(active[k]) { address } else { spare };
                        }
                        registers.set(interface.faulted, chunk, faulted);
                        for (k, address) in addresses.into_iter().enumerate() {
                            transfer(chunk * W + k, std::ptr::with_exposed_provenance_mut(address as usize));
                        }
                    }
                }
            }
        }
    }
}
