//! Copies between large arrays.

use crate::Cpu;

/// The bytes in one task: a huge page.
const TASK: usize = 2 << 20;

/// Copies between slices of one length, on several threads if they are large.
pub(crate) fn copy(cpu: &Cpu, to: &mut [u8], from: &[u8]) {
    if to.len() <= TASK || cpu.threads() == 1 {
        return to.copy_from_slice(from);
    }
    let (work, tasks) = (to.len() / 16, to.chunks_mut(TASK).zip(from.chunks(TASK)));
    cpu.for_each(work, tasks, |(to, from)| to.copy_from_slice(from));
}
