//! The x86-64 instructions of each step: here its control flow and its rows, and the rest in the submodules.

mod gather;
mod scalar;
mod vector;

use std::ops::Range;

use foldhash::HashMap;
use iced_x86::{Code, Register};

use super::Target;
use super::assembler::{Argument, Assembler, Mark, memory};
use super::step::{Label, Place, ScratchRow, VectorOp};
use super::vectors::NAN;
use crate::program::bytecode::Bytecode;

/// What a function keeps its arguments in, in their order. Calls preserve these.
const TILE: Register = Register::RBX;
const FRAME: Register = Register::RBP;
const INTERPRETER: Register = Register::R12;
const CALLBACK: Register = Register::R13;
/// The offset of the row that [`Encoder::locate`] found.
const LOCATED: Register = Register::RSI;

/// A register that the allocator hands out, counted from 0.
pub(super) type VectorRegister = usize;

/// One vector register is kept for the encoder's own sequences.
const RESERVED: VectorRegister = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Register(VectorRegister),
    Memory(Place),
}

/// What is done about an index out of range. It is encoded after its function, out of the way.
enum Fault {
    Slots { mask: VectorRegister, faulted: Place },
    Scratch { mask: Vec<Place>, first_row: u32 },
}

struct Detour {
    start: Mark,
    back: Mark,
    fault: Fault,
}

pub(super) struct Encoder {
    assembler: Assembler,
    target: Target,
    constants: usize,
    /// Byte offsets in the tile.
    faulted: u32,
    spare_row: u32,
    labels: HashMap<Label, Mark>,
    detours: Vec<Detour>,
}

/// The hardware's number for a register.
fn number(register: VectorRegister) -> u32 {
    register.wrapping_add(1) as u32
}

impl Encoder {
    pub fn new(target: Target, code: &Bytecode, constants: usize) -> Self {
        Self {
            assembler: Assembler::new(),
            target,
            constants,
            faulted: code.interface.faulted.at,
            spare_row: code.interface.spare.at,
            labels: HashMap::default(),
            detours: Vec::new(),
        }
    }

    pub fn finish(self) -> Vec<u8> {
        self.assembler.finish()
    }

    pub fn vector_bytes(&self) -> usize {
        self.target.vector_bytes()
    }

    pub fn registers(&self) -> usize {
        if self.target.has_avx512 { 31 } else { 15 }
    }

    fn emit(&mut self, code: Code, arguments: &[Argument]) {
        self.assembler.emit(code, arguments);
    }

    fn either(&self, avx2: Code, avx512: Code) -> Code {
        if self.target.has_avx512 { avx512 } else { avx2 }
    }

    fn whole(&self, register: VectorRegister) -> Argument {
        (if self.target.has_avx512 { Register::ZMM0 } else { Register::YMM0 } + number(register)).into()
    }

    fn lower_half(&self, register: VectorRegister) -> Argument {
        (if self.target.has_avx512 { Register::YMM0 } else { Register::XMM0 } + number(register)).into()
    }

    /// The memory that lies some bytes into a place.
    fn within(&self, place: Place, bytes: usize) -> Argument {
        match place {
            Place::Row(offset) => memory(TILE, offset as usize + bytes),
            Place::Constant(k) => memory(FRAME, k as usize * self.vector_bytes() + bytes),
            Place::Temporary(k) => memory(FRAME, (self.constants + k as usize) * self.vector_bytes() + bytes),
        }
    }

    fn address(&self, place: Place) -> Argument {
        self.within(place, 0)
    }

    fn source(&self, source: Source) -> Argument {
        match source {
            Source::Register(register) => self.whole(register),
            Source::Memory(place) => self.address(place),
        }
    }

    pub fn begin_function(&mut self) -> usize {
        let entry = self.assembler.len();
        let arguments = [Register::RDI, Register::RSI, Register::RDX, Register::RCX];
        for (kept, given) in [TILE, FRAME, INTERPRETER, CALLBACK].into_iter().zip(arguments) {
            self.emit(Code::Push_r64, &[kept.into()]);
            self.emit(Code::Mov_r64_rm64, &[kept.into(), given.into()]);
        }
        // With the return address that makes six words, so the stack is aligned for a call.
        self.emit(Code::Push_r64, &[Register::RAX.into()]);
        entry
    }

    pub fn end_function(&mut self) {
        self.emit(Code::VEX_Vzeroupper, &[]);
        for register in [Register::RAX, CALLBACK, INTERPRETER, FRAME, TILE] {
            self.emit(Code::Pop_r64, &[register.into()]);
        }
        self.emit(Code::Retnq, &[]);
        for Detour { start, back, fault } in std::mem::take(&mut self.detours) {
            self.assembler.place(start);
            self.handle(fault);
            self.assembler.jump(Code::Jmp_rel32_64, back);
        }
        self.labels.clear();
    }

    pub fn interpret(&mut self, instructions: &Range<usize>) {
        self.emit(Code::VEX_Vzeroupper, &[]);
        self.emit(Code::Mov_r64_rm64, &[Register::RDI.into(), INTERPRETER.into()]);
        self.emit(Code::Mov_r32_imm32, &[Register::ESI.into(), Argument::Word(instructions.start as u32)]);
        self.emit(Code::Mov_r32_imm32, &[Register::EDX.into(), Argument::Word(instructions.end as u32)]);
        self.emit(Code::Call_rm64, &[CALLBACK.into()]);
    }

    fn mark(&mut self, label: Label) -> Mark {
        *self.labels.entry(label).or_insert_with(|| self.assembler.new_mark())
    }

    fn branch(&mut self, code: Code, label: Label) {
        let mark = self.mark(label);
        self.assembler.jump(code, mark);
    }

    pub fn label(&mut self, label: Label) {
        let mark = self.mark(label);
        self.assembler.place(mark);
    }

    pub fn jump(&mut self, label: Label) {
        self.branch(Code::Jmp_rel32_64, label);
    }

    /// Sets the zero flag if a mask holds in no slot.
    fn test(&mut self, mask: VectorRegister) {
        let (mask, bits) = (self.whole(mask), Register::K1.into());
        if self.target.has_avx512 {
            self.emit(Code::EVEX_Vpmovd2m_kr_zmm, &[bits, mask]);
            self.emit(Code::VEX_Kortestw_kr_kr, &[bits, bits]);
        } else {
            self.emit(Code::VEX_Vtestps_ymm_ymmm256, &[mask, mask]);
        }
    }

    pub fn jump_if_none(&mut self, mask: VectorRegister, label: Label) {
        self.test(mask);
        self.branch(Code::Je_rel32_64, label);
    }

    pub fn jump_unless(&mut self, scalar: Place, label: Label) {
        self.emit(Code::Mov_r64_rm64, &[Register::RAX.into(), self.address(scalar)]);
        self.emit(Code::Test_rm64_r64, &[Register::RAX.into(), Register::RAX.into()]);
        self.branch(Code::Je_rel32_64, label);
    }

    fn load_from(&mut self, to: VectorRegister, from: Argument) {
        let code = self.either(Code::VEX_Vmovaps_ymm_ymmm256, Code::EVEX_Vmovaps_zmm_k1z_zmmm512);
        self.emit(code, &[self.whole(to), from]);
    }

    fn store_to(&mut self, to: Argument, from: VectorRegister) {
        let code = self.either(Code::VEX_Vmovaps_ymmm256_ymm, Code::EVEX_Vmovaps_zmmm512_k1z_zmm);
        self.emit(code, &[to, self.whole(from)]);
    }

    pub fn load(&mut self, to: VectorRegister, from: Source) {
        self.load_from(to, self.source(from));
    }

    pub fn store(&mut self, to: Place, from: VectorRegister) {
        self.store_to(self.address(to), from);
    }

    pub fn broadcast(&mut self, to: VectorRegister, scalar: Place) {
        let code = self.either(Code::VEX_Vbroadcastsd_ymm_m64, Code::EVEX_Vbroadcastsd_zmm_k1z_xmmm64);
        self.emit(code, &[self.whole(to), self.address(scalar)]);
    }

    fn scratch(row: ScratchRow) -> Argument {
        match row {
            ScratchRow::Fixed(offset) => memory(TILE, offset as usize),
            ScratchRow::Located(offset) => Argument::Memory { base: TILE, index: LOCATED, offset: offset as i32 },
        }
    }

    pub fn load_scratch(&mut self, to: VectorRegister, row: ScratchRow) {
        self.load_from(to, Self::scratch(row));
    }

    pub fn store_scratch(&mut self, value: VectorRegister, row: ScratchRow) {
        self.store_to(Self::scratch(row), value);
    }

    fn detour(&mut self, jump: Code, fault: Fault) -> Mark {
        let (start, back) = (self.assembler.new_mark(), self.assembler.new_mark());
        self.assembler.jump(jump, start);
        self.detours.push(Detour { start, back, fault });
        back
    }

    pub fn locate(&mut self, index: Place, len: usize, first_row: u32, mask: &[Place]) {
        self.emit(Code::Mov_r64_rm64, &[LOCATED.into(), self.address(index)]);
        self.emit(Code::Cmp_rm64_imm32, &[LOCATED.into(), Argument::Extended(len as i32)]);
        let back = self.detour(Code::Jae_rel32_64, Fault::Scratch { mask: mask.to_vec(), first_row });
        self.emit(Code::Shl_rm64_imm8, &[LOCATED.into(), Argument::Byte((8 * self.target.width()).ilog2() as u8)]);
        self.assembler.place(back);
    }

    pub fn note_fault(&mut self, mask: VectorRegister, faulted: Place) {
        self.test(mask);
        let back = self.detour(Code::Jne_rel32_64, Fault::Slots { mask, faulted });
        self.assembler.place(back);
    }

    fn handle(&mut self, fault: Fault) {
        match fault {
            Fault::Slots { mask, faulted } => self.set_flags(faulted, mask),
            Fault::Scratch { mask, first_row } => {
                for (offset, mask) in (0..).step_by(self.vector_bytes()).zip(mask) {
                    self.load(RESERVED, Source::Memory(mask));
                    self.set_flags(Place::Row(self.faulted + offset), RESERVED);
                    self.load(RESERVED, Source::Memory(NAN));
                    self.store(Place::Row(self.spare_row + offset), RESERVED);
                }
                let distance = self.spare_row as i32 - first_row as i32;
                self.emit(Code::Mov_rm64_imm32, &[LOCATED.into(), Argument::Extended(distance)]);
            }
        }
    }

    fn set_flags(&mut self, flags: Place, mask: VectorRegister) {
        let old = Source::Memory(flags);
        self.vector(VectorOp::Or, RESERVED, [Source::Register(mask), old, old]);
        self.store(flags, RESERVED);
    }
}
