//! Machine code for AVX2 and AVX-512, made from the bytecode in this process.
//!
//! It works on a narrow tile, of one to four vectors, and keeps the tile's rows in registers for as
//! long as it can. What it has no sequence for, it leaves to the interpreter, which works on the same
//! rows. Each operation rounds as the interpreter's does, so both give the same bits.

mod assembler;
mod encode;
mod liveness;
mod register_file;
mod registers;
mod step;
mod translate;
mod vectors;

use std::ops::Range;

use la_core::ScalarKind;
use memmap2::{Mmap, MmapMut};

use self::step::Constant;
use self::vectors::FrameLayout;
use super::access::Extent;
use super::bytecode::{Bytecode, CHUNK, Part};
use super::tile::Line;
use crate::SimdLevel;

/// A tile has two vectors if it then fits in this. Most of its rows are rarely used, so the rest stay in the first cache.
const CACHE_BYTES: usize = 64 << 10;

/// The instructions, the scalar type and the width of a tile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Target {
    has_avx512: bool,
    scalar: ScalarKind,
    /// Vectors of reals in a row.
    vectors: usize,
}

impl Target {
    /// `None` for a level that nothing is generated for.
    pub fn new(level: SimdLevel, scalar: ScalarKind) -> Option<Self> {
        let has_avx512 = level == SimdLevel::Avx512;
        (has_avx512 || level == SimdLevel::Avx2).then_some(Self { has_avx512, scalar, vectors: 1 })
    }

    pub fn with_vectors(self, vectors: usize) -> Self {
        let most = CHUNK / self.slots_of_a_vector();
        Self { vectors: vectors.clamp(1, most).next_power_of_two(), ..self }
    }

    /// More vectors hide each other's latency, but share the registers and the caches.
    pub fn suited_to(self, code: &Bytecode, workers: usize) -> Self {
        let wanted = if 2 * code.rows * self.vector_bytes() <= CACHE_BYTES { 2 } else { 1 };
        self.with_vectors(wanted.min(workers.div_ceil(self.slots_of_a_vector())))
    }

    fn vector_bytes(self) -> usize {
        if self.has_avx512 { 64 } else { 32 }
    }

    fn real_bytes(self) -> usize {
        if self.scalar == ScalarKind::F32 { 4 } else { 8 }
    }

    fn slots_of_a_vector(self) -> usize {
        self.vector_bytes() / self.real_bytes()
    }

    fn width(self) -> usize {
        self.vectors * self.slots_of_a_vector()
    }
}

/// Interprets a range of instructions on the tile that the machine code is working on.
pub(super) type Interpreter<'a> = &'a mut dyn FnMut(Range<usize>);

/// A program as machine code.
pub(super) struct Native {
    /// What it was made from, which lays out its tiles.
    pub code: Bytecode,
    target: Target,
    memory: Mmap,
    /// Where each part starts in `memory`.
    entries: [usize; Part::ALL.len()],
    frame: FrameLayout,
}

/// One thread's constants and temporaries, for one launch.
pub(super) struct Frame(Vec<Line>);

impl Native {
    /// `None` if the system refuses to make memory executable.
    pub fn compile(packed: &Bytecode, target: Target) -> Option<Self> {
        let code = packed.laid_out(target.width(), 8 * target.width());
        let translate::Translated { parts, frame } = translate::translate(&code, target);
        let mut encoder = encode::Encoder::new(target, &code, frame.constants.len());
        let entries = parts.map(|steps| registers::encode_part(&steps, &code, &mut encoder));
        let bytes = encoder.finish();
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        Some(Self { code, target, memory: memory.make_exec().ok()?, entries, frame })
    }

    pub fn frame(&self, extents: &[Extent]) -> Frame {
        let (size, FrameLayout { constants, temporaries, sink_len }) = (self.target.vector_bytes(), &self.frame);
        let sink = (constants.len() + temporaries) * size;
        let mut lines = vec![Line::ZERO; (sink + sink_len * self.target.real_bytes()).div_ceil(size_of::<Line>())];
        let words: &mut [u64] = bytemuck::cast_slice_mut(&mut lines);
        let start = words.as_mut_ptr().expose_provenance();
        for (vector, constant) in words.chunks_mut(size / 8).zip(constants) {
            vector.fill(match *constant {
                Constant::Bits(bits) => bits,
                Constant::Length(array) => extents[array].len as u64,
                Constant::AddressOfNan => start as u64,
                Constant::AddressOfSink => (start + sink) as u64,
            });
        }
        Frame(lines)
    }

    /// # Safety
    /// `rows` is the memory of a tile of [`code`](Self::code), which meets the contract of
    /// [`execute`](super::execute::execute) and which `interpret` works on. `frame` is this program's, for
    /// the tile's launch. The processor has the target's instructions.
    pub unsafe fn run(&self, part: Part, rows: *mut u8, frame: &mut Frame, mut interpret: Interpreter<'_>) {
        type Callback = extern "sysv64" fn(&mut Interpreter<'_>, u32, u32);
        type Entry = unsafe extern "sysv64" fn(*mut u8, *mut Line, &mut Interpreter<'_>, Callback);
        extern "sysv64" fn call_back(interpret: &mut Interpreter<'_>, start: u32, end: u32) {
            interpret(start as usize..end as usize);
        }
        // SAFETY: the encoder put a function of this signature there. It touches only the tile's rows, the
        // frame, and the elements that active slots index within their slices.
        unsafe {
            let entry: Entry = std::mem::transmute(self.memory.as_ptr().add(self.entries[part as usize]));
            entry(rows, frame.0.as_mut_ptr(), &mut interpret, call_back);
        }
    }
}
