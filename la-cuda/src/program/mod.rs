//! Lane programs, each compiled to a kernel that runs one worker in each thread.

mod source;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use la_core::backend::{Binding, Checked, ProgramKernels, RunProgram, SinkBuffer, SourceBuffer, check};
use la_core::program::ir::Number;
use la_core::{Buffer, Progress, Result, Scalar};
#[cfg(test)]
pub(crate) use tests::variants;

use self::source::Generated;
use crate::Cuda;
use crate::runtime::{Argument, Divisor, Grid, Kernel, Lanes, Source};

const ENTRY: &str = "lane_program";
const BLOCK: usize = 128;
/// Registers of a thread. Three blocks fit a multiprocessor at up to 168.
const NEARLY_THREE_BLOCKS: RangeInclusive<i32> = 169..=200;
/// Bounds on the workers of one launch, when they need a workspace, and on that workspace.
const LARGEST_WINDOW: usize = 1 << 22;
const WORKSPACE_WORDS: usize = 1 << 27;
/// The statements that a worker may run in one launch, roughly.
const STATEMENTS_PER_LAUNCH: usize = 1 << 21;
/// Rounds that a half-idle warp goes on for before its workers are set aside and packed.
const SPARSE_ROUNDS: usize = 24;
/// With fewer workers than this the device has room to spare, so packing gains nothing.
const LEAST_WORTH_PACKING: usize = 1 << 15;
/// Keep a kernel's parameters within the 32 KiB that CUDA 12.1 allows.
const MAX_BINDINGS: usize = 512;
const MAX_UNIFORMS: usize = 512;

/// `Window` in `prelude.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Window {
    first: u64,
    count: u64,
    items: Divisor,
    pitch: u64,
    workspace: u64,
    resumed: u64,
    waiting: u64,
    waiting_count: u64,
    budget: i32,
    sparse_cost: i32,
}

/// `Bound` in `prelude.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Bound {
    lanes: Lanes,
    item_stride: u64,
    len: u64,
}

impl Bound {
    /// `None` for a kind of binding that the generator does not know.
    fn new<T: Scalar>(binding: &Binding<'_, T, Cuda>) -> Option<Self> {
        let slices = binding.slices();
        let address = match binding {
            Binding::Input(SourceBuffer::Real(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Input(SourceBuffer::I32(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Input(SourceBuffer::U32(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Input(SourceBuffer::I64(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Input(SourceBuffer::Mask(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::Real(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::I32(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::U32(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::I64(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::Mask(buffer), _) => buffer.storage().address(slices.offset),
            _ => return None,
        };
        let lanes = Lanes::new(address, slices.lane_stride).repeated(slices.repeat);
        Some(Self { lanes, item_stride: slices.item_stride as u64, len: slices.len as u64 })
    }
}

/// A program keeps one kernel for each scalar type.
struct Prepared<T> {
    /// `None` if the program uses anything that the generator does not know.
    generated: Option<Generated>,
    scalar: PhantomData<T>,
}

impl Cuda {
    /// The compiler cannot tell which branches are rare, and keeps their values in registers too. Where that
    /// narrowly costs a multiprocessor its third block, spilling a few of them is faster.
    fn lane_kernel(&self, source: &Source) -> Result<Kernel<'_>> {
        let kernel = self.kernel(source, ENTRY)?;
        if NEARLY_THREE_BLOCKS.contains(&kernel.registers()?) {
            return self.kernel(&source.clone().define("LEAST_BLOCKS", 3), ENTRY);
        }
        Ok(kernel)
    }
}

impl ProgramKernels for Cuda {
    fn run_program<T: Scalar>(&self, op: Checked<RunProgram<'_, T, Self>>) -> Result<()> {
        let prepared = op
            .program
            .prepared(|code| Prepared::<T> { generated: source::generate(code, T::KIND), scalar: PhantomData });
        let bound: Option<Vec<_>> = op.arrays.iter().flatten().map(Bound::new).collect();
        let values = op.uniforms.clone();
        let uniforms: Option<Vec<_>> = values.iter().map(as_argument).collect();
        let (Some(generated), Some(bound), Some(uniforms)) = (&prepared.generated, bound, uniforms) else {
            return op.portable();
        };
        let RunProgram { program, workers, items, mut progress, .. } = op.into_inner();
        check::limit("lane program", "the number of arrays", MAX_BINDINGS, bound.len())?;
        check::limit("lane program", "the number of uniforms", MAX_UNIFORMS, uniforms.len())?;
        let Generated { ref source, words, round_size } = *generated;
        let kernel = self.lane_kernel(source)?;

        let has_loop = program.code().iteration.is_some();
        let pitch =
            WORKSPACE_WORDS.checked_div(words).map_or(workers, |fitting| workers.min(fitting).min(LARGEST_WINDOW));
        let workspace = Buffer::<u64, _>::scratch(self, words * pitch)?;
        let queues = Buffer::<u32, _>::scratch(self, if has_loop { 2 * pitch } else { 0 })?;
        let mut waiting_count = Buffer::<u32, _>::scratch(self, usize::from(has_loop))?;
        let budget = (STATEMENTS_PER_LAUNCH / round_size.max(1)).clamp(2 * SPARSE_ROUNDS, 4096);
        for first in (0..workers).step_by(pitch) {
            let end = workers.min(first + pitch);
            let (mut count, mut resumed) = (end - first, 0);
            for waiting in [0, pitch].into_iter().cycle() {
                let window = Window {
                    first: first as u64,
                    count: count as u64,
                    items: Divisor::new(items),
                    pitch: pitch as u64,
                    workspace: workspace.storage().address(0),
                    resumed,
                    waiting: queues.storage().address(waiting),
                    waiting_count: waiting_count.storage().address(0),
                    budget: budget as i32,
                    sparse_cost: if count < LEAST_WORTH_PACKING { 1 } else { (budget / SPARSE_ROUNDS) as i32 },
                };
                let mut arguments: Vec<&dyn Argument> = vec![&window];
                arguments.extend_from_slice(&uniforms);
                arguments.extend(bound.iter().map(|array| array as &dyn Argument));
                waiting_count.storage_mut().set_zero()?;
                // SAFETY: the generator declares these parameters in this order. la-core checked each
                // slice, the kernel checks each index, and the workspace and queues hold a window.
                unsafe { kernel.launch(Grid::covering(count, BLOCK), &arguments)? };
                let mut left = [0];
                if has_loop {
                    waiting_count.storage().read(0, &mut left)?;
                }
                (count, resumed) = (left[0] as usize, window.waiting);
                if let Some(callback) = &mut progress {
                    Progress::report(callback, (end - count) as u64, workers as u64)?;
                }
                if count == 0 {
                    break;
                }
            }
        }
        Ok(())
    }
}

fn as_argument<T: Scalar>(uniform: &Number<T>) -> Option<&dyn Argument> {
    match uniform {
        Number::Real(value) => Some(value),
        Number::Int(value) => Some(value),
        Number::Bool(value) => Some(value),
        _ => None,
    }
}
