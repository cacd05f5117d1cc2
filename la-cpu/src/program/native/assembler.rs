//! Instructions and labels, on iced-x86.

use iced_x86::{Code, Instruction, OpKind, Register};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Argument {
    Register(Register),
    /// `[base + index + offset]`
    Memory {
        base: Register,
        index: Register,
        offset: i32,
    },
    Byte(u8),
    /// 32 bits, for an operation on 32 bits.
    Word(u32),
    /// 32 bits, for an operation on 64.
    Extended(i32),
    /// The mask register that chooses the slots of an AVX-512 instruction.
    Mask(Register),
}

impl From<Register> for Argument {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

pub(super) fn memory(base: Register, offset: usize) -> Argument {
    Argument::Memory { base, index: Register::None, offset: i32::try_from(offset).expect("a tile is far below 2 GB") }
}

/// A point in the code.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark(usize);

pub(super) struct Assembler {
    encoder: iced_x86::Encoder,
    len: usize,
    marks: Vec<Option<usize>>,
    /// Where each jump ends, and where it leads.
    jumps: Vec<(usize, Mark)>,
}

impl Assembler {
    pub fn new() -> Self {
        Self { encoder: iced_x86::Encoder::new(64), len: 0, marks: Vec::new(), jumps: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    fn encode(&mut self, instruction: &Instruction) {
        self.len += self.encoder.encode(instruction, 0).expect("the generator uses only forms that exist");
    }

    pub fn emit(&mut self, code: Code, arguments: &[Argument]) {
        let mut instruction = Instruction::with(Code::Nopd);
        instruction.set_code(code);
        for (position, &argument) in (0..).zip(arguments) {
            let kind = match argument {
                Argument::Register(register) => {
                    instruction.set_op_register(position, register);
                    OpKind::Register
                }
                Argument::Memory { base, index, offset } => {
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(index);
                    instruction.set_memory_displacement64(i64::from(offset) as u64);
                    // The encoder widens a displacement that does not fit in a byte.
                    instruction.set_memory_displ_size(1);
                    OpKind::Memory
                }
                Argument::Byte(value) => {
                    instruction.set_immediate8(value);
                    OpKind::Immediate8
                }
                Argument::Word(value) => {
                    instruction.set_immediate32(value);
                    OpKind::Immediate32
                }
                Argument::Extended(value) => {
                    instruction.set_immediate32to64(value.into());
                    OpKind::Immediate32to64
                }
                Argument::Mask(register) => {
                    instruction.set_op_mask(register);
                    continue;
                }
            };
            instruction.set_op_kind(position, kind);
        }
        self.encode(&instruction);
    }

    pub fn new_mark(&mut self) -> Mark {
        self.marks.push(None);
        Mark(self.marks.len() - 1)
    }

    pub fn place(&mut self, mark: Mark) {
        self.marks[mark.0] = Some(self.len);
    }

    /// `code` is a jump with a 32-bit distance.
    pub fn jump(&mut self, code: Code, to: Mark) {
        self.encode(&Instruction::with_branch(code, 0).expect("the code is that of a jump"));
        self.jumps.push((self.len, to));
    }

    pub fn finish(mut self) -> Vec<u8> {
        let mut bytes = self.encoder.take_buffer();
        for (end, Mark(mark)) in self.jumps {
            let distance = self.marks[mark].expect("every jump's mark is placed") as isize - end as isize;
            let distance = i32::try_from(distance).expect("a program's code is far below 2 GB");
            bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        bytes
    }
}
