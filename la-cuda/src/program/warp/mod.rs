//! Interprets a lane program, with a warp to each worker. The threads of the warp share the operations that do
//! not depend on each other, and the worker's values stay in shared memory.
//!
//! The kernel has a case for each kind of instruction that the program uses, so it compiles quickly however
//! long the program is.

mod flatten;
mod lifetimes;
mod schedule;
mod tape;
#[cfg(test)]
mod tests;

use std::fmt::Write;
use std::ops::Range;

use la_core::program::ir::{Code, Storage};
use la_core::{Buffer, Result, ScalarKind};

use self::flatten::{Flat, Kind};
use self::tape::{Tape, WARP};
use super::Job;
use super::source::{Bindings, emit, expression, fill, type_name};
use crate::runtime::{Argument, Divisor, Grid, Source, address};

const ENTRY: &str = "lane_interpreter";
/// The rows that a warp may run in one launch. Under a watchdog, a card that is slower than an H100 runs fewer.
const ROWS_PER_LAUNCH: u32 = 1 << 18;
const MOST_SEATS_PER_MULTIPROCESSOR: usize = 24;
const SEATS_PER_MULTIPROCESSOR_IN_GLOBAL_MEMORY: usize = 4;
/// The shared memory that the driver keeps for each block.
const RESERVED_BYTES: usize = 1024;
/// The shared memory of `draw_near`.
const UNREAD_BYTES: usize = WARP * size_of::<u32>();
/// A seat's next row and its worker, which are saved ahead of its slots.
const SEAT_HEADER_WORDS: usize = 2;

/// `Seats` of `interpreter.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Seats {
    first: u64,
    count: u64,
    items: Divisor,
    rows: u64,
    constants: u64,
    saved: u64,
    tally: u64,
    row_count: u32,
    constant_count: u32,
    slot_count: u32,
    budget: u32,
    is_resumed: u32,
}

pub(super) struct Interpreter {
    pub source: Source,
    tape: Tape,
}

impl Interpreter {
    /// `None` if the program has anything that is not known here, or has scratch: loops over that
    /// leave nothing for the other threads of the warp to do.
    pub fn new(code: &Code, scalar: ScalarKind) -> Option<Self> {
        if code.arrays.iter().any(|array| matches!(array.storage, Storage::Scratch(_))) {
            return None;
        }
        let mut flat = Flat::new(code, scalar)?;
        schedule::schedule(&mut flat);
        let tape = Tape::new(&flat)?;
        let (bindings, cases) = (Bindings::new(code, true)?, cases(&tape.kinds, scalar)?);
        let parts =
            [("@PARAMETERS@", bindings.parameters.as_str()), ("@SLICES@", &bindings.slices), ("@CASES@", &cases)];
        Some(Self { source: fill("program/warp/interpreter.cu", include_str!("interpreter.cu"), &parts, scalar), tape })
    }

    pub fn run(&self, job: &mut Job<'_>, workers: Range<usize>) -> Result<()> {
        let (cuda, tape, info) = (job.cuda, &self.tape, job.cuda.info());
        let bytes = tape.slots * size_of::<u64>();
        let is_shared = bytes + UNREAD_BYTES <= info.shared_memory_per_block;
        let seats_per_multiprocessor = match is_shared {
            true => (info.shared_memory_per_block + RESERVED_BYTES) / (bytes + UNREAD_BYTES + RESERVED_BYTES),
            false => SEATS_PER_MULTIPROCESSOR_IN_GLOBAL_MEMORY,
        };
        let most_seats = info.multiprocessors * seats_per_multiprocessor.min(MOST_SEATS_PER_MULTIPROCESSOR);
        // Seats slow each other down, so there are no more than it takes to finish in the fewest turns.
        let count = workers.len().div_ceil(workers.len().div_ceil(most_seats));
        let kernel = cuda.kernel(&self.source.clone().define("SLOTS_ARE_SHARED", u8::from(is_shared)), ENTRY)?;
        let (rows, constants) = (Buffer::from_slice(cuda, &tape.words)?, Buffer::from_slice(cuda, &tape.constants)?);
        let saved = Buffer::<u64, _>::scratch(cuda, count * (SEAT_HEADER_WORDS + tape.slots))?;
        // The workers taken, and those finished.
        let tally = Buffer::<u64, _>::zeros(cuda, 2)?;
        let slowdown = if info.has_watchdog { info.slowdown(job.precision).max(1.0) } else { 1.0 };
        let mut seats = Seats {
            first: workers.start as u64,
            count: workers.len() as u64,
            items: Divisor::new(job.items),
            rows: address(&rows),
            constants: address(&constants),
            saved: address(&saved),
            tally: address(&tally),
            row_count: tape.row_count as u32,
            constant_count: tape.constants.len() as u32,
            slot_count: tape.slots as u32,
            budget: (f64::from(ROWS_PER_LAUNCH) / slowdown).ceil() as u32,
            is_resumed: 0,
        };
        let mut finished = [0];
        while finished[0] < seats.count {
            let arguments = [&[&seats as &dyn Argument], job.arguments].concat();
            // SAFETY: the generator declares these parameters in this order. The tape names only its own rows and
            // slots, each seat has room for those, la-core checked each slice, and the kernel checks each index.
            unsafe { kernel.launch(Grid::new(count, WARP).shared(if is_shared { bytes } else { 0 }), &arguments)? };
            tally.storage().read(1, &mut finished)?;
            (job.report)(workers.start + finished[0] as usize)?;
            seats.is_resumed = 1;
        }
        Ok(())
    }
}

/// The cases of the kernel's switch, which turn the words `w0`, `w1` and `w2` into `result`.
fn cases(kinds: &[Kind], scalar: ScalarKind) -> Option<String> {
    let mut text = String::new();
    for (opcode, kind) in kinds.iter().enumerate() {
        let action = match *kind {
            Kind::MulAdd => continue,
            Kind::Copy => "result = w0;".into(),
            Kind::Compute { node, result, .. } => {
                format!("result = to_word(({})({}));", type_name(result)?, expression(node, result, scalar)?)
            }
            Kind::Store { array, .. } => format!("a{array}.store(n0, n1, faulted);"),
        };
        emit!(text, "case {opcode}: {{");
        for (k, operand) in kind.operand_types().into_iter().flatten().enumerate() {
            emit!(text, "{} n{k}; from_word(n{k}, w{k});", type_name(operand)?);
        }
        emit!(text, "{action}\nbreak; }}");
    }
    Some(text)
}
