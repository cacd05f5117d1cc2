//! Gives vectors their registers, in one pass over the steps.
//!
//! The registers are a cache of memory. The value that is needed last makes room (Belady's rule), and
//! every value is in memory wherever control can leave or arrive.

use std::ops::Range;

use super::encode::{Encoder, Source, VectorRegister};
use super::liveness::{Fate, fates};
use super::register_file::RegisterFile;
use super::step::{Place, Step, VectorOp};
use crate::program::bytecode::Bytecode;

struct Allocator<'a> {
    encoder: &'a mut Encoder,
    file: RegisterFile,
    /// A bit for each register that the present step cannot give away.
    in_use: u32,
    /// Consecutive instructions that will share one call of the interpreter.
    to_interpret: Option<Range<usize>>,
}

/// A vector that a step reads or writes.
#[derive(Clone, Copy)]
struct Operand {
    place: Place,
    fate: Fate,
}

/// Encodes one part of a program as a function, and says where that starts.
pub(super) fn encode_part(steps: &[Step], code: &Bytecode, encoder: &mut Encoder) -> usize {
    let mut fates = fates(steps, code.pinned_rows * code.stride, encoder.vector_bytes());
    let entry = encoder.begin_function();
    let mut allocator =
        Allocator { file: RegisterFile::new(encoder.registers()), in_use: 0, to_interpret: None, encoder };
    let mut operands = Vec::new();
    for step in steps {
        if !matches!(step, Step::Interpret { .. }) {
            allocator.call_interpreter();
        }
        let places = step.reads().chain(step.writes().iter().copied());
        operands.clear();
        operands.extend(places.zip(&mut fates).map(|(place, fate)| Operand { place, fate }));
        let (reads, writes) = operands.split_at(operands.len() - step.writes().len());
        allocator.step(step, reads, writes);
        allocator.in_use = 0;
    }
    allocator.call_interpreter();
    allocator.write_back_all();
    encoder.end_function();
    entry
}

impl Allocator<'_> {
    fn step(&mut self, step: &Step, reads: &[Operand], writes: &[Operand]) {
        match *step {
            Step::Vector { .. } if writes[0].fate == Fate::Dead => {
                reads.iter().for_each(|&operand| self.release(operand));
                self.forget(writes[0].place);
            }
            Step::Vector { op: VectorOp::Move, .. } => self.copy(reads[0], writes[0]),
            Step::Vector { op, .. } => self.compute(op, reads, writes[0]),
            Step::Scalar { op, to, from } => {
                self.forget(to);
                self.encoder.scalar(op, to, from);
            }
            Step::Broadcast { scalar, .. } => {
                let to = self.define(writes[0]);
                self.encoder.broadcast(to, scalar);
            }
            Step::Gather { ref addresses, .. } => {
                self.read_from_memory(reads);
                let to = self.define(writes[0]);
                self.encoder.gather(to, addresses);
            }
            Step::Scatter { ref addresses, .. } => {
                self.read_from_memory(&reads[1..]);
                let value = self.read(reads[0]);
                self.encoder.scatter(value, addresses);
            }
            Step::NoteFault { faulted, .. } => {
                let mask = self.read(reads[0]);
                self.encoder.note_fault(mask, faulted);
            }
            Step::Locate { index, len, first_row, ref mask } => {
                self.read_from_memory(reads);
                self.encoder.locate(index, len, first_row, mask);
            }
            Step::LoadScratch { row, .. } => {
                let to = self.define(writes[0]);
                self.encoder.load_scratch(to, row);
            }
            Step::StoreScratch { row, .. } => {
                let value = self.read(reads[0]);
                self.encoder.store_scratch(value, row);
            }
            Step::Interpret { ref instructions, .. } => {
                self.empty();
                self.to_interpret.get_or_insert(instructions.clone()).end = instructions.end;
            }
            Step::Label(label) => {
                self.empty();
                self.encoder.label(label);
            }
            Step::Jump(label) => {
                self.empty();
                self.encoder.jump(label);
            }
            Step::JumpIfNone { label, .. } => {
                let mask = self.read(reads[0]);
                self.write_back_all();
                self.encoder.jump_if_none(mask, label);
            }
            Step::JumpUnless { scalar, label } => {
                self.write_back_all();
                self.encoder.jump_unless(scalar, label);
            }
        }
    }

    fn call_interpreter(&mut self) {
        if let Some(instructions) = self.to_interpret.take() {
            self.encoder.interpret(&instructions);
        }
    }

    fn find(&self, place: Place) -> Option<VectorRegister> {
        self.file.find(place)
    }

    fn write_back(&mut self, register: VectorRegister) {
        if let Some(place) = self.file.clean(register) {
            self.encoder.store(place, register);
        }
    }

    fn write_back_all(&mut self) {
        while let Some(register) = self.file.first_dirty() {
            self.write_back(register);
        }
    }

    fn empty(&mut self) {
        self.write_back_all();
        self.file.clear();
    }

    /// A register that holds nothing, and that this step has no other use for.
    fn vacate(&mut self) -> VectorRegister {
        let register = self.file.needed_last(self.in_use);
        self.write_back(register);
        self.file.free(register);
        self.in_use |= 1 << register;
        register
    }

    /// Brings a value into a register, where it stays for this step.
    fn fetch(&mut self, Operand { place, fate }: Operand) -> VectorRegister {
        let register = self.find(place).unwrap_or_else(|| {
            let register = self.vacate();
            self.encoder.load(register, Source::Memory(place));
            self.file.hold(register, place, fate);
            register
        });
        self.in_use |= 1 << register;
        register
    }

    /// Notes that this step has read a value, and frees its register if that was the last time.
    fn release(&mut self, Operand { place, fate }: Operand) {
        let Some(register) = self.find(place) else { return };
        if fate == Fate::Dead { self.file.free(register) } else { self.file.set_fate(register, fate) }
    }

    fn read(&mut self, operand: Operand) -> VectorRegister {
        let register = self.fetch(operand);
        self.release(operand);
        register
    }

    fn read_from_memory(&mut self, operands: &[Operand]) {
        for &operand in operands {
            self.find(operand.place).into_iter().for_each(|register| self.write_back(register));
            self.release(operand);
        }
    }

    fn forget(&mut self, place: Place) {
        self.find(place).into_iter().for_each(|register| self.file.free(register));
    }

    /// Makes a register the holder of a value that is about to be computed.
    fn assign(&mut self, register: VectorRegister, Operand { place, fate }: Operand) {
        self.forget(place);
        self.file.free(register);
        if fate != Fate::Dead {
            self.file.hold(register, place, fate);
            self.file.make_dirty(register);
        }
    }

    fn define(&mut self, result: Operand) -> VectorRegister {
        self.forget(result.place);
        let register = self.vacate();
        self.assign(register, result);
        register
    }

    fn copy(&mut self, from: Operand, to: Operand) {
        let was_resident = self.find(from.place).is_some();
        let source = self.read(from);
        if from.fate == Fate::Dead || !was_resident {
            self.assign(source, to);
        } else if to.fate == Fate::Kept {
            self.forget(to.place);
            self.encoder.store(to.place, source);
        } else {
            let register = self.define(to);
            self.encoder.load(register, Source::Register(source));
        }
    }

    fn compute(&mut self, op: VectorOp, operands: &[Operand], result: Operand) {
        let resident = |position: usize| operands.get(position).and_then(|operand| self.find(operand.place));
        let found = [0, 1, 2].map(resident);
        found.iter().flatten().for_each(|register| self.in_use |= 1 << register);

        let is_unique = |place: Place| operands.iter().filter(|operand| operand.place == place).count() == 1;
        let may_stay = |&k: &usize| found[k].is_none() && op.reads_memory_at(k) && is_unique(operands[k].place);
        let left_in_memory = (0..operands.len()).filter(may_stay).max_by_key(|&k| operands[k].fate);
        let mut sources = [Source::Memory(result.place); 3];
        for (k, &operand) in operands.iter().enumerate() {
            let stays = left_in_memory == Some(k);
            sources[k] = if stays { Source::Memory(operand.place) } else { Source::Register(self.fetch(operand)) };
        }
        operands.iter().for_each(|&operand| self.release(operand));

        // The result takes the register of an operand that has died. A multiply-add must overwrite an
        // operand, so it also takes one that was loaded just for it, which is still in memory.
        let is_destructive = matches!(op, VectorOp::MulAdd { .. });
        let is_spare = |&k: &usize| operands[k].fate == Fate::Dead || (is_destructive && found[k].is_none());
        let in_registers = (0..operands.len()).filter(|&k| left_in_memory != Some(k));
        let to = match in_registers.filter(is_spare).max_by_key(|&k| operands[k].fate).map(|k| sources[k]) {
            Some(Source::Register(register)) => {
                self.assign(register, result);
                register
            }
            _ => self.define(result),
        };
        self.encoder.vector(op, to, sources);
    }
}
