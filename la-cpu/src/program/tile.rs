//! A tile: the registers of some workers, side by side.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, Not};

use bytemuck::{Pod, Zeroable};
use la_core::Scalar;
use la_core::program::ir::{Number, Type};

use super::bytecode::{Bytecode, CHUNK, Column, Register};
use super::math;

/// `f32` or `f64`, with the integer of the same size that holds a truth value.
pub(super) trait Real: Scalar {
    type Mask: Pod
        + Default
        + PartialEq
        + BitAnd<Output = Self::Mask>
        + BitOr<Output = Self::Mask>
        + Not<Output = Self::Mask>;

    fn mask(value: bool) -> Self::Mask;
    fn holds(mask: Self::Mask) -> bool;
    fn from_int(value: i64) -> Self;
    fn vector_exp(self) -> Self;
}

macro_rules! real {
    ($real:ty, $mask:ty, $exp:path) => {
        impl Real for $real {
            type Mask = $mask;

            #[inline(always)]
            fn mask(value: bool) -> $mask {
                if value { -1 } else { 0 }
            }
            #[inline(always)]
            fn holds(mask: $mask) -> bool {
                mask < 0
            }
            #[inline(always)]
            fn from_int(value: i64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn vector_exp(self) -> Self {
                $exp(self)
            }
        }
    };
}
real!(f32, i32, math::exp_f32);
real!(f64, i64, math::exp);

/// A cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line([u8; 64]);

impl Line {
    pub const ZERO: Self = Self([0; 64]);
}

thread_local! {
    /// Memory of finished tiles, so that a short launch allocates nothing.
    static SPARE: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}
const LARGEST_SPARE_BYTES: usize = 2 << 20;

/// The address of a tile's memory, to be used in chunks of `W` slots: [`CHUNK`], or fewer if that is all of them.
#[derive(Clone, Copy)]
pub(super) struct Registers<const W: usize = CHUNK>(*mut u8);

impl<const W: usize> Registers<W> {
    pub fn as_ptr(self) -> *mut u8 {
        self.0
    }

    /// The register's first slot.
    #[inline(always)]
    pub fn start<E>(self, register: Register) -> *mut E {
        self.0.wrapping_add(register.at as usize).cast()
    }

    /// # Safety
    /// The register belongs to this tile's bytecode, `E` is plain data of at most 8 bytes, and the
    /// chunk is within the tile's width.
    #[inline(always)]
    pub unsafe fn get<E: Copy>(self, register: Register, chunk: usize) -> [E; W] {
        // SAFETY: every row is initialised, aligned, and has 8 bytes for each slot.
        unsafe { *self.start::<[E; W]>(register).add(chunk * register.step as usize) }
    }

    /// # Safety
    /// As for [`get`](Self::get).
    #[inline(always)]
    pub unsafe fn set<E: Copy>(self, register: Register, chunk: usize, values: [E; W]) {
        // SAFETY: as in `get`.
        unsafe { *self.start::<[E; W]>(register).add(chunk) = values }
    }
}

pub(super) struct Tile<'a, T> {
    pub code: &'a Bytecode,
    memory: Vec<Line>,
    /// The first this many slots hold workers.
    count: usize,
    /// For each array, whether the slots' slices start at consecutive elements.
    pub consecutive: Vec<bool>,
    scalar: PhantomData<T>,
}

impl<'a, T: Real> Tile<'a, T> {
    /// An empty tile. `shared` has a value for each of the interface's shared registers.
    pub fn new(code: &'a Bytecode, shared: &[Number<T>]) -> Self {
        let mut memory = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        memory.resize(memory.len().max((code.rows * code.stride).div_ceil(64)), Line::ZERO);
        let consecutive = vec![false; code.interface.arrays.len()];
        let mut tile = Self { code, memory, count: 0, consecutive, scalar: PhantomData };
        tile.row(code.interface.occupied).fill(T::mask(false));
        let chunk = CHUNK.min(code.width);
        for (&register, value) in code.interface.shared.iter().zip(shared) {
            match *value {
                Number::Real(value) => tile.row(register)[..chunk].fill(value),
                Number::Int(value) => tile.row(register)[..chunk].fill(value),
                Number::Bool(value) => tile.row(register)[..chunk].fill(T::mask(value)),
                // A program with any other type is never compiled.
                _ => {}
            }
        }
        tile
    }

    #[inline(always)]
    pub fn registers<const W: usize>(&mut self) -> Registers<W> {
        Registers(self.memory.as_mut_ptr().cast())
    }

    /// Every slot of a register. `E` is a real, a mask or a 64-bit integer.
    #[inline(always)]
    pub fn row<E: Pod>(&mut self, register: Register) -> &mut [E] {
        assert!(size_of::<E>() <= 8 && register.at as usize + self.code.stride <= 64 * self.memory.len());
        // SAFETY: the row is in bounds as just checked. Any bits are a valid `Pod`, and it leaves no padding behind.
        unsafe { std::slice::from_raw_parts_mut(self.registers::<1>().start(register), self.code.width) }
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The count, when running in chunks of `W`.
    #[inline(always)]
    pub fn slots<const W: usize>(&self) -> usize {
        if W == 1 { 1 } else { self.count }
    }

    /// How many chunks of `W` cover the workers. A `W` below [`CHUNK`] is used only if one does.
    #[inline(always)]
    pub fn chunks<const W: usize>(&self) -> usize {
        if W < CHUNK { 1 } else { self.count.div_ceil(W) }
    }

    pub fn resize(&mut self, count: usize) {
        let (old, occupied) = (self.count, self.code.interface.occupied);
        self.row(occupied)[old.min(count)..old.max(count)].fill(T::mask(count > old));
        self.count = count;
    }

    /// Moves the last worker of `from` into `slot`, or to a new slot at the end.
    pub fn take_last(&mut self, slot: usize, from: &mut Self) {
        let last = from.count - 1;
        self.copy_slot(slot, from.registers(), last, &from.code.interface.carried);
        from.resize(last);
    }

    /// Appends what the epilogue needs of a worker in `from`.
    pub fn push_finished(&mut self, from: &mut Self, slot: usize) {
        self.copy_slot(self.count, from.registers(), slot, &from.code.interface.kept);
    }

    /// Drops a worker, and moves the last one into its place.
    pub fn swap_remove(&mut self, slot: usize) {
        let (last, own) = (self.count - 1, self.registers());
        self.copy_between(own, slot, own, last, &self.code.interface.carried);
        self.resize(last);
    }

    fn copy_slot(&mut self, slot: usize, from: Registers, source: usize, columns: &[Column]) {
        self.resize(self.count.max(slot + 1));
        let own = self.registers();
        self.copy_between(own, slot, from, source, columns);
    }

    fn copy_between(&self, to: Registers, slot: usize, from: Registers, source: usize, columns: &[Column]) {
        assert!(slot.max(source) < self.code.width);
        for &Column { register, kind } in columns {
            // SAFETY: a launch's tiles share one bytecode, which these registers belong to, and
            // both slots are within its width.
            unsafe {
                if size_of::<T>() == 8 || kind == Type::Int {
                    *to.start::<u64>(register).add(slot) = *from.start::<u64>(register).add(source);
                } else {
                    *to.start::<u32>(register).add(slot) = *from.start::<u32>(register).add(source);
                }
            }
        }
    }
}

impl<T> Drop for Tile<'_, T> {
    fn drop(&mut self) {
        if self.memory.len() * 64 <= LARGEST_SPARE_BYTES {
            // A thread that is ending has no use for the memory.
            let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.memory)));
        }
    }
}
