//! The search for sign changes.

use la_core::backend::FindRoots;
use la_core::vector::Root;

use super::pieces::PIECE;
use super::reader::Reader;
use crate::Cpu;
use crate::memory::HostBuffer;
use crate::simd::Real;

pub(super) fn run<T: Real>(cpu: &Cpu, call: FindRoots<'_, T, Cpu>) {
    let FindRoots { before, after, fractions, marks, .. } = call;
    let (len, lanes) = (before.layout().len, marks.len());
    let (before, after, together) = (Reader::new(before), Reader::new(after), (PIECE / len).max(1));
    let tasks = fractions.slice_mut().chunks_mut(together).zip(marks.slice_mut().chunks_mut(together));
    cpu.for_each(2 * len * lanes, tasks.enumerate(), |(task, (fractions, marks))| {
        cpu.arch().dispatch(
            #[inline(always)]
            || {
                for (lane, (fraction, mark)) in (task * together..).zip(fractions.iter_mut().zip(marks)) {
                    let (g0, g1) = (before.lane(lane), after.lane(lane));
                    // Most lanes have no event, which a branch-free pass shows.
                    let quiet = g0.iter().zip(g1).fold(true, |quiet, (&g0, &g1)| quiet & (g0 * g1 > T::zero()));
                    let searched = if quiet { 0 } else { len };
                    (*fraction, *mark) = Root::between(&g0[..searched], &g1[..searched]).encode();
                }
            },
        );
    });
}
