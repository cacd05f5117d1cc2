//! Operations on vectors. A mask is a vector under AVX-512 too, since that is how rows hold it.

use iced_x86::Code::{self, *};
use iced_x86::Register;
use la_core::ScalarKind;

use super::{Encoder, RESERVED, Source, VectorRegister};
use crate::program::native::assembler::Argument;
use crate::program::native::step::VectorOp::{self, *};

/// One instruction for AVX2 in `f32` and `f64`, and then for AVX-512.
type Family = [Code; 4];

/// By the signs of the product and of the term, and then by the order of the operands: 132, 213 and 231.
const MULTIPLY_ADDS: [[Family; 3]; 4] = [
    [
        [
            VEX_Vfmadd132ps_ymm_ymm_ymmm256,
            VEX_Vfmadd132pd_ymm_ymm_ymmm256,
            EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        [
            VEX_Vfmadd213ps_ymm_ymm_ymmm256,
            VEX_Vfmadd213pd_ymm_ymm_ymmm256,
            EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        [
            VEX_Vfmadd231ps_ymm_ymm_ymmm256,
            VEX_Vfmadd231pd_ymm_ymm_ymmm256,
            EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
    ],
    [
        [
            VEX_Vfmsub132ps_ymm_ymm_ymmm256,
            VEX_Vfmsub132pd_ymm_ymm_ymmm256,
            EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfmsub132pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        [
            VEX_Vfmsub213ps_ymm_ymm_ymmm256,
            VEX_Vfmsub213pd_ymm_ymm_ymmm256,
            EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        [
            VEX_Vfmsub231ps_ymm_ymm_ymmm256,
            VEX_Vfmsub231pd_ymm_ymm_ymmm256,
            EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
    ],
    [
        [
            VEX_Vfnmadd132ps_ymm_ymm_ymmm256,
            VEX_Vfnmadd132pd_ymm_ymm_ymmm256,
            EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfnmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        [
            VEX_Vfnmadd213ps_ymm_ymm_ymmm256,
            VEX_Vfnmadd213pd_ymm_ymm_ymmm256,
            EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        [
            VEX_Vfnmadd231ps_ymm_ymm_ymmm256,
            VEX_Vfnmadd231pd_ymm_ymm_ymmm256,
            EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
    ],
    [
        [
            VEX_Vfnmsub132ps_ymm_ymm_ymmm256,
            VEX_Vfnmsub132pd_ymm_ymm_ymmm256,
            EVEX_Vfnmsub132ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfnmsub132pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        [
            VEX_Vfnmsub213ps_ymm_ymm_ymmm256,
            VEX_Vfnmsub213pd_ymm_ymm_ymmm256,
            EVEX_Vfnmsub213ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfnmsub213pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        [
            VEX_Vfnmsub231ps_ymm_ymm_ymmm256,
            VEX_Vfnmsub231pd_ymm_ymm_ymmm256,
            EVEX_Vfnmsub231ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfnmsub231pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
    ],
];

/// Rounds towards −∞, and raises no exception.
const ROUND_DOWN: u8 = 0b1001;
/// Takes elements 0 and 2 of each operand.
const EVEN_ELEMENTS: u8 = 0b10_00_10_00;

impl Encoder {
    fn pick(&self, scalar: ScalarKind, family: Family) -> Code {
        family[2 * usize::from(self.target.has_avx512) + usize::from(scalar != ScalarKind::F32)]
    }

    /// The main instruction of an operation.
    fn code(&self, op: VectorOp) -> Code {
        match op {
            Add(scalar) => self.pick(
                scalar,
                [
                    VEX_Vaddps_ymm_ymm_ymmm256,
                    VEX_Vaddpd_ymm_ymm_ymmm256,
                    EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            Sub(scalar) => self.pick(
                scalar,
                [
                    VEX_Vsubps_ymm_ymm_ymmm256,
                    VEX_Vsubpd_ymm_ymm_ymmm256,
                    EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            Mul(scalar) => self.pick(
                scalar,
                [
                    VEX_Vmulps_ymm_ymm_ymmm256,
                    VEX_Vmulpd_ymm_ymm_ymmm256,
                    EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            Div(scalar) => self.pick(
                scalar,
                [
                    VEX_Vdivps_ymm_ymm_ymmm256,
                    VEX_Vdivpd_ymm_ymm_ymmm256,
                    EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            Min(scalar) => self.pick(
                scalar,
                [
                    VEX_Vminps_ymm_ymm_ymmm256,
                    VEX_Vminpd_ymm_ymm_ymmm256,
                    EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae,
                    EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
                ],
            ),
            Max(scalar) => self.pick(
                scalar,
                [
                    VEX_Vmaxps_ymm_ymm_ymmm256,
                    VEX_Vmaxpd_ymm_ymm_ymmm256,
                    EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae,
                    EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
                ],
            ),
            Sqrt(scalar) => self.pick(
                scalar,
                [
                    VEX_Vsqrtps_ymm_ymmm256,
                    VEX_Vsqrtpd_ymm_ymmm256,
                    EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er,
                    EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
                ],
            ),
            And => self.either(VEX_Vandps_ymm_ymm_ymmm256, EVEX_Vandps_zmm_k1z_zmm_zmmm512b32),
            AndNot => self.either(VEX_Vandnps_ymm_ymm_ymmm256, EVEX_Vandnps_zmm_k1z_zmm_zmmm512b32),
            Or => self.either(VEX_Vorps_ymm_ymm_ymmm256, EVEX_Vorps_zmm_k1z_zmm_zmmm512b32),
            Xor => self.either(VEX_Vxorps_ymm_ymm_ymmm256, EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32),
            IntAdd(scalar) => self.pick(
                scalar,
                [
                    VEX_Vpaddd_ymm_ymm_ymmm256,
                    VEX_Vpaddq_ymm_ymm_ymmm256,
                    EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
                    EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
                ],
            ),
            IntSub(scalar) => self.pick(
                scalar,
                [
                    VEX_Vpsubd_ymm_ymm_ymmm256,
                    VEX_Vpsubq_ymm_ymm_ymmm256,
                    EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
                    EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
                ],
            ),
            ShiftLeft(scalar, _) => self.pick(
                scalar,
                [
                    VEX_Vpslld_ymm_ymm_imm8,
                    VEX_Vpsllq_ymm_ymm_imm8,
                    EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
                    EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8,
                ],
            ),
            ShiftRight(scalar, _) => self.pick(
                scalar,
                [
                    VEX_Vpsrld_ymm_ymm_imm8,
                    VEX_Vpsrlq_ymm_ymm_imm8,
                    EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
                    EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8,
                ],
            ),
            Floor(scalar) => self.pick(
                scalar,
                [
                    VEX_Vroundps_ymm_ymmm256_imm8,
                    VEX_Vroundpd_ymm_ymmm256_imm8,
                    EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
                    EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
                ],
            ),
            Compare(scalar, _) => self.pick(
                scalar,
                [
                    VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
                    VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
                    EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
                    EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
                ],
            ),
            InterleaveLow(scalar) => self.pick(
                scalar,
                [
                    VEX_Vunpcklps_ymm_ymm_ymmm256,
                    VEX_Vunpcklpd_ymm_ymm_ymmm256,
                    EVEX_Vunpcklps_zmm_k1z_zmm_zmmm512b32,
                    EVEX_Vunpcklpd_zmm_k1z_zmm_zmmm512b64,
                ],
            ),
            InterleaveHigh(scalar) => self.pick(
                scalar,
                [
                    VEX_Vunpckhps_ymm_ymm_ymmm256,
                    VEX_Vunpckhpd_ymm_ymm_ymmm256,
                    EVEX_Vunpckhps_zmm_k1z_zmm_zmmm512b32,
                    EVEX_Vunpckhpd_zmm_k1z_zmm_zmmm512b64,
                ],
            ),
            Blend => self.either(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32),
            MulLow => self.either(VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64),
            IntGreater => self.either(VEX_Vpcmpgtq_ymm_ymm_ymmm256, EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64),
            IntEqual => self.either(VEX_Vpcmpeqq_ymm_ymm_ymmm256, EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64),
            UpperHalf => self.either(VEX_Vextractf128_xmmm128_ymm_imm8, EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8),
            Join => self.either(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8),
            WidenReal => self.either(VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae),
            WidenMask => self.either(VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256),
            NarrowReal => self.either(VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er),
            NarrowMask => self.either(VEX_Vshufps_xmm_xmm_xmmm128_imm8, EVEX_Vpmovqd_ymmm256_k1z_zmm),
            Move | MulAdd { .. } => unreachable!("{op:?} has no single instruction"),
        }
    }

    fn half_of(&self, source: Source) -> Argument {
        match source {
            Source::Register(register) => self.lower_half(register),
            Source::Memory(place) => self.address(place),
        }
    }

    /// At most one source is in memory, at a position that the operation [allows](VectorOp::reads_memory_at).
    pub fn vector(&mut self, op: VectorOp, to: VectorRegister, mut sources: [Source; 3]) {
        if let MulAdd { scalar, negates_product, negates_term } = op {
            let orders = MULTIPLY_ADDS[2 * usize::from(negates_product) + usize::from(negates_term)];
            return self.multiply_add(orders.map(|family| self.pick(scalar, family)), to, sources);
        }
        if op.commutes() && matches!(sources[0], Source::Memory(_)) {
            sources.swap(0, 1);
        }
        let (code, result, [a, b, c]) = (self.code(op), self.whole(to), sources.map(|source| self.source(source)));
        let (has_avx512, bits) = (self.target.has_avx512, Register::K1);
        let compared = if has_avx512 { bits.into() } else { result };
        match op {
            Sqrt(_) => self.emit(code, &[result, a]),
            Floor(_) => self.emit(code, &[result, a, Argument::Byte(ROUND_DOWN)]),
            ShiftLeft(_, count) | ShiftRight(_, count) => self.emit(code, &[result, a, Argument::Byte(count)]),
            Compare(scalar, predicate) => {
                self.emit(code, &[compared, a, b, Argument::Byte(predicate as u8)]);
                self.spread_bits(scalar, to);
            }
            IntGreater | IntEqual => {
                self.emit(code, &[compared, a, b]);
                self.spread_bits(ScalarKind::F64, to);
            }
            Blend if has_avx512 => {
                self.emit(EVEX_Vpmovd2m_kr_zmm, &[bits.into(), a]);
                self.emit(code, &[result, c, b, Argument::Mask(bits)]);
            }
            Blend => self.emit(code, &[result, c, b, a]),
            UpperHalf => self.emit(code, &[self.lower_half(to), a, Argument::Byte(1)]),
            Join => self.emit(code, &[result, a, self.half_of(sources[1]), Argument::Byte(1)]),
            WidenReal | WidenMask => self.emit(code, &[result, self.half_of(sources[0])]),
            NarrowMask if !has_avx512 => {
                self.vector(UpperHalf, RESERVED, sources);
                let (lower, upper) = (self.half_of(sources[0]), self.lower_half(RESERVED));
                self.emit(code, &[self.lower_half(to), lower, upper, Argument::Byte(EVEN_ELEMENTS)]);
            }
            NarrowReal | NarrowMask => self.emit(code, &[self.lower_half(to), a]),
            _ => self.emit(code, &[result, a, b]),
        }
    }

    /// Under AVX-512, turns the bits that a comparison has left into a vector.
    fn spread_bits(&mut self, size: ScalarKind, to: VectorRegister) {
        if self.target.has_avx512 {
            let code = if size == ScalarKind::F32 { EVEX_Vpmovm2d_zmm_kr } else { EVEX_Vpmovm2q_zmm_kr };
            self.emit(code, &[self.whole(to), Register::K1.into()]);
        }
    }

    /// The instruction overwrites its first operand, and reads memory only as its last.
    fn multiply_add(&mut self, orders: [Code; 3], to: VectorRegister, mut sources: [Source; 3]) {
        let ([order_132, order_213, order_231], own) = (orders, Source::Register(to));
        if !sources.contains(&own) {
            self.load(to, sources[2]);
            sources[2] = own;
        }
        let in_memory = |source: Source| matches!(source, Source::Memory(_));
        let (code, second, third) = match sources {
            [a, b, term] if term == own && in_memory(a) => (order_231, b, a),
            [a, b, term] if term == own => (order_231, a, b),
            [a, b, term] => {
                let factor = if a == own { b } else { a };
                if in_memory(factor) { (order_132, term, factor) } else { (order_213, factor, term) }
            }
        };
        self.emit(code, &[self.whole(to), self.source(second), self.source(third)]);
    }
}
