//! A scheduled program as the words that the kernel reads.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::flatten::{Flat, Instruction, Kind};
use super::lifetimes::lifetimes;

pub(super) const WARP: usize = 32;
/// `Row` of `interpreter.cu`: four words for the instruction of each thread, and four for the `Ending`.
pub(super) const ROW_WORDS: usize = 4 * (WARP + 1);
/// Each word of an instruction names a slot in its low bits, by its offset in bytes.
pub(super) const OFFSET_BITS: u32 = 24;
pub(super) const SLOT_BYTES: usize = size_of::<u64>();
/// Marks the second word of a row that branches. The number of its phases lies below this bit.
pub(super) const BRANCHES: u32 = 1 << 30;
/// The kernel looks this many rows past the last, without running them.
const SPARE_ROWS: usize = 3;
/// The phase of a thread that has no instruction in a row.
const NEVER: u32 = u8::MAX as u32;

pub(super) struct Tape {
    /// The rows. Each holds the next instructions of a block, with a *phase* for each level among them.
    pub words: Vec<u32>,
    /// How many of them belong to the program.
    pub row_count: usize,
    /// What the first slots hold when a worker starts.
    pub constants: Vec<u64>,
    pub slots: usize,
    /// What each opcode does.
    pub kinds: Vec<Kind>,
}

impl Tape {
    /// `None` if there are more slots or kinds than an instruction can name.
    pub fn new(flat: &Flat) -> Option<Self> {
        let (slot_of, slots) = allocate(flat);
        let offset_of: Vec<_> = slot_of.iter().map(|slot| slot * SLOT_BYTES as u32).collect();
        let constants = flat.constants.values().copied().collect();
        let mut tape = Self { words: Vec::new(), row_count: 0, constants, slots, kinds: vec![Kind::MulAdd] };
        let (mut first_rows, mut exits) = (Vec::new(), Vec::new());
        for block in &flat.blocks {
            first_rows.push(tape.row_count as u32);
            let mut encoded = Vec::new();
            for (level, instructions) in block.levels.iter().enumerate() {
                encoded.extend(instructions.iter().map(|instruction| (level, tape.encode(instruction, &offset_of))));
            }
            // Threads with one opcode run together.
            encoded.sort_by_key(|&(level, words)| (level, words[0] >> OFFSET_BITS));
            encoded.chunks(WARP).for_each(|row| tape.push_row(row));
            if block.exit.otherwise != first_rows.len() || first_rows.len() == flat.blocks.len() {
                if encoded.is_empty() {
                    tape.push_row(&[]);
                }
                exits.push((tape.row_count, block.exit));
            }
        }
        first_rows.push(tape.row_count as u32);
        for (rows, exit) in exits {
            let row = tape.words[(rows - 1) * ROW_WORDS..].as_chunks_mut::<4>().0;
            row[0][1] |= BRANCHES;
            row[WARP] = [offset_of[exit.condition], first_rows[exit.otherwise], 0, 0];
        }
        tape.words.extend([0].repeat(SPARE_ROWS * ROW_WORDS));
        (slots * SLOT_BYTES <= 1 << OFFSET_BITS && tape.kinds.len() <= 1 << (u32::BITS - OFFSET_BITS)).then_some(tape)
    }

    /// The high bytes hold the opcode, the sign of the product, the phase and the sign of the addend.
    fn encode(&mut self, instruction: &Instruction, offset_of: &[u32]) -> [u32; 4] {
        let opcode = self.kinds.iter().position(|&kind| kind == instruction.kind).unwrap_or_else(|| {
            self.kinds.push(instruction.kind);
            self.kinds.len() - 1
        });
        let ([a, b, c], sign) = (instruction.operands.map(|value| offset_of[value]), |is_set| u32::from(is_set) << 31);
        let target = offset_of[instruction.target] | (opcode as u32) << OFFSET_BITS;
        [target, a | sign(instruction.negates_product), b, c | sign(instruction.negates_addend)]
    }

    /// Takes instructions with their levels.
    fn push_row(&mut self, row: &[(usize, [u32; 4])]) {
        let (start, mut phases) = (self.words.len(), 0);
        for level in row.chunk_by(|a, b| a.0 == b.0) {
            self.words
                .extend(level.iter().flat_map(|&(_, [target, a, b, c])| [target, a, b | phases << OFFSET_BITS, c]));
            phases += 1;
        }
        self.words.extend([0, 0, NEVER << OFFSET_BITS, 0].repeat(WARP - row.len()));
        self.words.extend([0; 4]);
        self.words[start + 1] |= phases << OFFSET_BITS;
        self.row_count += 1;
    }
}

/// The slot of each value, and how many slots there are. Constants keep the first ones.
fn allocate(flat: &Flat) -> (Vec<u32>, usize) {
    let (mut slot_of, mut slots) = (vec![0; flat.values], flat.constants.len() as u32);
    flat.constants.keys().zip(0..).for_each(|(&value, slot)| slot_of[value] = slot);
    let lifetimes = lifetimes(flat).into_iter().enumerate().filter(|(value, _)| !flat.constants.contains_key(value));
    let mut lifetimes: Vec<_> = lifetimes.filter_map(|(value, life)| Some((value, life?))).collect();
    lifetimes.sort_by_key(|(_, life)| life.first);
    let mut taken_until = BinaryHeap::new();
    for (value, life) in lifetimes {
        slot_of[value] = match taken_until.peek() {
            Some(&Reverse((last, slot))) if last < life.first => {
                taken_until.pop();
                slot
            }
            _ => {
                slots += 1;
                slots - 1
            }
        };
        taken_until.push(Reverse((life.last, slot_of[value])));
    }
    (slot_of, slots as usize)
}
