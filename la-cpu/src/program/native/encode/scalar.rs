//! Operations on uniform integers and truth values. A truth value has all 64 bits set or clear.

use iced_x86::Code;
use iced_x86::Register::{AL, RAX, RCX};
use la_core::program::ir::Op;

use super::Encoder;
use crate::program::native::assembler::Argument;
use crate::program::native::step::Place;

impl Encoder {
    pub fn scalar(&mut self, op: Option<Op>, to: Place, from: [Place; 3]) {
        let ([a, b, c], result) = (from.map(|place| self.address(place)), Argument::from(RAX));
        self.emit(Code::Mov_r64_rm64, &[result, a]);
        match op {
            None => {}
            Some(Op::IntAdd) => self.emit(Code::Add_r64_rm64, &[result, b]),
            Some(Op::IntSub) => self.emit(Code::Sub_r64_rm64, &[result, b]),
            Some(Op::IntMul) => self.emit(Code::Imul_r64_rm64, &[result, b]),
            Some(Op::And) => self.emit(Code::And_r64_rm64, &[result, b]),
            Some(Op::Or) => self.emit(Code::Or_r64_rm64, &[result, b]),
            Some(Op::Not) => self.emit(Code::Not_rm64, &[result]),
            Some(op @ (Op::IntLess | Op::IntEqual)) => {
                self.emit(Code::Cmp_r64_rm64, &[result, b]);
                self.emit(if op == Op::IntLess { Code::Setl_rm8 } else { Code::Sete_rm8 }, &[AL.into()]);
                self.emit(Code::Movzx_r64_rm8, &[result, AL.into()]);
                self.emit(Code::Neg_rm64, &[result]);
            }
            Some(Op::IntSelect) => {
                self.emit(Code::Test_rm64_r64, &[result, result]);
                self.emit(Code::Mov_r64_rm64, &[result, b]);
                self.emit(Code::Cmove_r64_rm64, &[result, c]);
            }
            Some(Op::IntDiv) => {
                let (divisor, done) = (RCX.into(), self.assembler.new_mark());
                self.emit(Code::Mov_r64_rm64, &[divisor, b]);
                self.emit(Code::Mov_rm64_imm32, &[result, Argument::Extended(0)]);
                self.emit(Code::Test_rm64_r64, &[divisor, divisor]);
                self.assembler.jump(Code::Jle_rel32_64, done);
                self.emit(Code::Mov_r64_rm64, &[result, a]);
                self.emit(Code::Cqo, &[]);
                self.emit(Code::Idiv_rm64, &[divisor]);
                self.assembler.place(done);
            }
            Some(op) => unreachable!("{op:?} has a real operand or result, and so is never uniform"),
        }
        self.emit(Code::Mov_rm64_r64, &[self.address(to), result]);
    }
}
