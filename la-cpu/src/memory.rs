//! How kernels reach their arrays, and copies between large ones.
//!
//! Kernels take slices from here and never call `storage`, which would copy borrowed memory into a `Vec`.

use la_core::backend::{Operand, Target};
use la_core::{Buffer, Element};

use crate::Cpu;

/// The bytes in one task: a huge page.
const TASK: usize = 2 << 20;

const ON_THE_HOST: &str = "the CPU's arrays are in host memory";
const WRITABLE: &str = "la-core gives kernels only writable arrays to write";

/// The elements of a kernel's buffer, whether it owns or borrows them.
pub(crate) trait HostBuffer<E> {
    fn slice(&self) -> &[E];
    fn slice_mut(&mut self) -> &mut [E];
}

impl<E: Element> HostBuffer<E> for Buffer<E, Cpu> {
    #[inline]
    fn slice(&self) -> &[E] {
        self.as_slice().expect(ON_THE_HOST)
    }

    #[inline]
    fn slice_mut(&mut self) -> &mut [E] {
        self.as_mut_slice().expect(WRITABLE)
    }
}

/// The whole array that holds an operand's lanes.
#[inline]
pub(crate) fn operand_array<E: Element>(operand: Operand<'_, E, Cpu>) -> &[E] {
    operand.host_array().expect(ON_THE_HOST)
}

/// The whole array that holds a target's lanes.
#[inline]
pub(crate) fn target_array<E: Element>(target: Target<'_, E, Cpu>) -> &mut [E] {
    target.into_host_array().expect(WRITABLE)
}

/// Copies between slices of one length, on several threads if they are large.
pub(crate) fn copy(cpu: &Cpu, to: &mut [u8], from: &[u8]) {
    if to.len() <= TASK || cpu.threads() == 1 {
        return to.copy_from_slice(from);
    }
    let (work, tasks) = (to.len() / 16, to.chunks_mut(TASK).zip(from.chunks(TASK)));
    cpu.for_each(work, tasks, |(to, from)| to.copy_from_slice(from));
}
