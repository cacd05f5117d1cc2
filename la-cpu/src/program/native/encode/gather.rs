//! Moving vectors to and from each slot's own address, 16 bytes of the vector at a time. The hardware's
//! gathers are slower than this on many processors.

use iced_x86::{Code, Register};
use la_core::ScalarKind;

use super::{Encoder, RESERVED, VectorRegister, number};
use crate::program::native::assembler::{Argument, memory};
use crate::program::native::step::{Addresses, Piece};

fn xmm(register: VectorRegister) -> Argument {
    (Register::XMM0 + number(register)).into()
}

/// The register through which 16 bytes of a vector pass. Only the first 16 registers have the short encodings.
fn carrier(register: VectorRegister, part: usize) -> VectorRegister {
    if part == 0 && number(register) < 16 { register } else { RESERVED }
}

impl Encoder {
    fn reals_in_a_part(&self) -> usize {
        16 / self.target.real_bytes()
    }

    /// Loads the address of one slot in one 16-byte part of a vector, and gives the memory there.
    fn element(&mut self, addresses: &Addresses, part: usize, slot: usize) -> Argument {
        let (slot, in_a_vector) = (part * self.reals_in_a_part() + slot, self.vector_bytes() / 8);
        let address = self.within(addresses.places[slot / in_a_vector], 8 * (slot % in_a_vector));
        self.emit(Code::Mov_r64_rm64, &[Register::RAX.into(), address]);
        memory(Register::RAX, addresses.offset)
    }

    pub fn gather(&mut self, to: VectorRegister, addresses: &Addresses) {
        let insert =
            self.either(Code::VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, Code::EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8);
        for part in 0..self.vector_bytes() / 16 {
            let (own, through) = (xmm(to), xmm(carrier(to, part)));
            let source = match addresses.piece {
                Piece::Whole { slot } => self.element(addresses, part, slot),
                Piece::Element => self.gather_part(through, addresses, part),
            };
            if part > 0 {
                self.emit(insert, &[self.whole(to), self.whole(to), source, Argument::Byte(part as u8)]);
            } else if source != own {
                self.emit(
                    self.either(Code::VEX_Vmovups_xmm_xmmm128, Code::EVEX_Vmovups_xmm_k1z_xmmm128),
                    &[own, source],
                );
            }
        }
    }

    fn gather_part(&mut self, to: Argument, addresses: &Addresses, part: usize) -> Argument {
        for slot in 0..self.reals_in_a_part() {
            let element = self.element(addresses, part, slot);
            match (self.target.scalar, slot) {
                (ScalarKind::F32, 0) => self.emit(Code::VEX_Vmovss_xmm_m32, &[to, element]),
                (ScalarKind::F32, _) => {
                    let position = Argument::Byte((slot as u8) << 4);
                    self.emit(Code::VEX_Vinsertps_xmm_xmm_xmmm32_imm8, &[to, to, element, position]);
                }
                (_, 0) => self.emit(Code::VEX_Vmovsd_xmm_m64, &[to, element]),
                _ => self.emit(Code::VEX_Vmovhpd_xmm_xmm_m64, &[to, to, element]),
            }
        }
        to
    }

    pub fn scatter(&mut self, value: VectorRegister, addresses: &Addresses) {
        let extract =
            self.either(Code::VEX_Vextractf128_xmmm128_ymm_imm8, Code::EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8);
        for part in 0..self.vector_bytes() / 16 {
            let (whole, through, position) = (self.whole(value), carrier(value, part), Argument::Byte(part as u8));
            if let Piece::Whole { slot } = addresses.piece {
                let target = self.element(addresses, part, slot);
                self.emit(extract, &[target, whole, position]);
                continue;
            }
            if through != value {
                self.emit(extract, &[xmm(through), whole, position]);
            }
            for slot in 0..self.reals_in_a_part() {
                let element = self.element(addresses, part, slot);
                match (self.target.scalar, slot) {
                    (ScalarKind::F32, _) => {
                        self.emit(
                            Code::VEX_Vextractps_rm32_xmm_imm8,
                            &[element, xmm(through), Argument::Byte(slot as u8)],
                        );
                    }
                    (_, 0) => self.emit(Code::VEX_Vmovsd_m64_xmm, &[element, xmm(through)]),
                    _ => self.emit(Code::VEX_Vmovhpd_m64_xmm, &[element, xmm(through)]),
                }
            }
        }
    }
}
