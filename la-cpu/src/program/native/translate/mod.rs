//! From bytecode to steps on single vectors.

mod access;
mod runs;

use std::collections::BTreeSet;
use std::ops::Range;

use la_core::ScalarKind;
use la_core::program::ir::{Op, Type};

use super::Target;
use super::step::{Label, Place, Predicate, Step, VectorOp};
use super::vectors::{FrameLayout, Recorder, Value};
use crate::program::access::Access;
use crate::program::bytecode::{Bytecode, Combination, Finish, Form, Instruction, Part, Register, Signs};
use crate::program::math;

/// The size of the program's integers, in the terms of [`VectorOp`].
const INTEGER: ScalarKind = ScalarKind::F64;

pub(super) struct Translated {
    pub parts: [Vec<Step>; Part::ALL.len()],
    pub frame: FrameLayout,
}

struct Translator<'a> {
    code: &'a Bytecode,
    recorder: Recorder,
    scalar: ScalarKind,
    positions: Vec<Option<runs::Position>>,
}

pub(super) fn translate(code: &Bytecode, target: Target) -> Translated {
    let translator =
        Translator { code, recorder: Recorder::new(target), scalar: target.scalar, positions: runs::positions(code) };
    Translated {
        parts: Part::ALL.map(|part| translator.part(code.parts.of(part))),
        frame: translator.recorder.into_frame(),
    }
}

impl Translator<'_> {
    fn part(&self, Range { start: mut at, end }: Range<usize>) -> Vec<Step> {
        let labels: BTreeSet<_> = self.code.instructions[at..end].iter().filter_map(Instruction::jump).collect();
        loop {
            self.recorder.drop_temporaries_from(0);
            if labels.contains(&at) {
                self.recorder.push(Step::Label(at));
            }
            if at == end {
                return self.recorder.steps.take();
            }
            if let Some(run) = self.find_run(at, labels.range(at + 1..).next().copied().unwrap_or(end)) {
                self.run(&run, at);
                at = run.end;
                continue;
            }
            self.instruction(&self.code.instructions[at]).unwrap_or_else(|| self.interpret(at));
            at += 1;
        }
    }

    /// A register's row, as it holds values of this type.
    fn row(&self, register: Register, kind: Type) -> Value {
        let target = self.recorder.target;
        let count = if kind == Type::Int { 8 * target.width() / target.vector_bytes() } else { target.vectors };
        Value { first: Place::Row(register.at), count: (register.step > 0).then_some(count) }
    }

    fn read(&self, register: Register, kind: Type) -> Value {
        if !register.is_uniform || register.step == 0 {
            return self.row(register, kind);
        }
        let value = self.recorder.temporary(None);
        self.recorder.push(Step::Broadcast { to: value.first, scalar: Place::Row(register.at) });
        value
    }

    fn real(&self, register: Register) -> Value {
        self.read(register, Type::Real)
    }

    fn write(&self, to: Register, kind: Type, value: Value) {
        self.recorder.assign(self.row(to, kind), value);
    }

    /// Gives `None`, having recorded nothing, for an instruction that is left to the interpreter.
    fn instruction(&self, instruction: &Instruction) -> Option<()> {
        let (recorder, scalar) = (&self.recorder, |register: Register| Place::Row(register.at));
        match *instruction {
            Instruction::Apply { op, to, from } if to.is_uniform => {
                recorder.push(Step::Scalar { op: Some(op), to: scalar(to), from: from.map(scalar) });
            }
            Instruction::Copy { to, from, .. } if to.is_uniform => {
                recorder.push(Step::Scalar { op: None, to: scalar(to), from: [scalar(from); 3] });
            }
            // The fault flags change in memory, behind the back of the registers.
            Instruction::Apply { from, .. } if from.contains(&self.code.interface.faulted) => return None,
            Instruction::Apply { op, to, from } => self.write(to, op.result(), self.apply(op, from)?),
            Instruction::Copy { kind, to, from } => self.write(to, kind, self.read(from, kind)),
            Instruction::Pair { form, to, from, signs } => self.write(to, Type::Real, self.pair(form, from, signs)),
            Instruction::Combine { to, ref sum } => self.write(to, Type::Real, self.combine(sum)),
            Instruction::Load { array, to, index, mask } => {
                self.access(Access { array, value: to, index, mask }, false)?
            }
            Instruction::Store { array, value, index, mask } => {
                self.access(Access { array, value, index, mask }, true)?
            }
            Instruction::Enter { to, mask, condition, end } => {
                let both = [mask, condition].map(|register| self.read(register, Type::Bool));
                self.write(to, Type::Bool, recorder.apply(VectorOp::And, both));
                self.jump_if_none(self.row(to, Type::Bool), end);
            }
            Instruction::Branch { condition, end } => {
                recorder.push(Step::JumpUnless { scalar: scalar(condition), label: end });
            }
            Instruction::Repeat { start } => recorder.push(Step::Jump(start)),
        }
        Some(())
    }

    fn jump_if_none(&self, mask: Value, label: Label) {
        let vectors = self.recorder.vectors(mask).map(|first| Value { first, count: None });
        let any = vectors.reduce(|any, mask| self.recorder.apply(VectorOp::Or, [any, mask]));
        self.recorder.push(Step::JumpIfNone { mask: any.expect("a row has a vector").first, label });
    }

    fn interpret(&self, at: usize) {
        let (recorder, mut instruction) = (&self.recorder, self.code.instructions[at].clone());
        // Whatever its type, a value lies within the vectors that integers take.
        let places = |register: Register| recorder.vectors(self.row(register, Type::Int));
        let mut reads = Vec::new();
        instruction.for_each_source(|&mut register| {
            if register.is_uniform && register.step > 0 {
                self.write(register, Type::Int, self.read(register, Type::Int));
            }
            reads.extend(places(register));
        });
        let writes = instruction.written().into_iter().flat_map(places).collect();
        recorder.push(Step::Interpret { instructions: at..at + 1, reads, writes });
    }

    fn multiply_add(&self, operands: [Value; 3], product_sign: f32, term_sign: f32) -> Value {
        let (negates_product, negates_term) = (product_sign < 0.0, term_sign < 0.0);
        self.recorder.apply(VectorOp::MulAdd { scalar: self.scalar, negates_product, negates_term }, operands)
    }

    fn abs(&self, x: Value) -> Value {
        let all_but_signs = if self.scalar == ScalarKind::F32 { 0x7fff_ffff_7fff_ffff } else { u64::MAX >> 1 };
        self.recorder.apply(VectorOp::And, [x, self.recorder.bits(all_but_signs)])
    }

    fn compare(&self, predicate: Predicate, x: Value, y: Value) -> Value {
        self.recorder.apply(VectorOp::Compare(self.scalar, predicate), [x, y])
    }

    fn apply(&self, op: Op, [a, b, c]: [Register; 3]) -> Option<Value> {
        use VectorOp::*;
        let (recorder, scalar) = (&self.recorder, self.scalar);
        let (real, int) = (|register| self.real(register), |register| self.read(register, Type::Int));
        let mask = |register| self.read(register, Type::Bool);
        let in_f64 = |function: &dyn Fn(Value) -> Value| {
            recorder.narrowed(NarrowReal, function(recorder.widened(WidenReal, real(a))))
        };
        Some(match op {
            Op::Neg => recorder.apply(Xor, [real(a), recorder.real(scalar, -0.0)]),
            Op::Abs => self.abs(real(a)),
            Op::Sqrt => recorder.apply(Sqrt(scalar), [real(a)]),
            Op::Floor => recorder.apply(Floor(scalar), [real(a)]),
            Op::Exp if scalar == ScalarKind::F32 => math::exp_f32(recorder.floats(real(a))).value,
            Op::Exp => math::exp(recorder.floats(real(a))).value,
            Op::RoughRecip => recorder.apply(Div(scalar), [recorder.real(scalar, 1.0), real(a)]),
            Op::RoughLog2 => in_f64(&|x| math::rough_log2(recorder.floats(x)).value),
            Op::RoughExp2 => in_f64(&|x| math::rough_exp2(recorder.floats(x)).value),
            Op::Add => recorder.apply(Add(scalar), [real(a), real(b)]),
            Op::Sub => recorder.apply(Sub(scalar), [real(a), real(b)]),
            Op::Mul => recorder.apply(Mul(scalar), [real(a), real(b)]),
            Op::Div => recorder.apply(Div(scalar), [real(a), real(b)]),
            Op::MulOrZero => {
                let [x, y] = [a, b].map(|x| self.compare(Predicate::NotEqual, real(x), recorder.bits(0)));
                recorder.apply(And, [recorder.apply(And, [x, y]), recorder.apply(Mul(scalar), [real(a), real(b)])])
            }
            Op::Min | Op::Max => {
                let chosen = recorder.apply(if op == Op::Min { Min(scalar) } else { Max(scalar) }, [real(a), real(b)]);
                recorder.apply(Blend, [self.compare(Predicate::Unordered, real(a), real(a)), real(a), chosen])
            }
            Op::MulAdd => self.multiply_add([a, b, c].map(real), 1.0, 1.0),
            Op::MulSub => self.multiply_add([a, b, c].map(real), 1.0, -1.0),
            Op::NegMulAdd => self.multiply_add([a, b, c].map(real), -1.0, 1.0),
            Op::Less => self.compare(Predicate::Less, real(a), real(b)),
            Op::LessEqual => self.compare(Predicate::LessEqual, real(a), real(b)),
            Op::Equal => self.compare(Predicate::Equal, real(a), real(b)),
            // The interpreter also selects truth values with this.
            Op::Select => recorder.apply(Blend, [a, b, c].map(mask)),
            Op::And => recorder.apply(And, [mask(a), mask(b)]),
            Op::Or => recorder.apply(Or, [mask(a), mask(b)]),
            Op::Not => recorder.apply(Xor, [mask(a), recorder.bits(u64::MAX)]),
            Op::IntAdd => recorder.apply(IntAdd(INTEGER), [int(a), int(b)]),
            Op::IntSub => recorder.apply(IntSub(INTEGER), [int(a), int(b)]),
            Op::IntMul => {
                let (i, j) = (int(a), int(b));
                let crossed =
                    |high, low| recorder.apply(MulLow, [recorder.apply(ShiftRight(INTEGER, 32), [high]), low]);
                let middle = recorder.apply(IntAdd(INTEGER), [crossed(i, j), crossed(j, i)]);
                let middle = recorder.apply(ShiftLeft(INTEGER, 32), [middle]);
                recorder.apply(IntAdd(INTEGER), [recorder.apply(MulLow, [i, j]), middle])
            }
            Op::IntLess => recorder.narrowed(NarrowMask, recorder.apply(IntGreater, [int(b), int(a)])),
            Op::IntEqual => recorder.narrowed(NarrowMask, recorder.apply(IntEqual, [int(a), int(b)])),
            Op::IntSelect => recorder.apply(Blend, [recorder.widened(WidenMask, mask(a)), int(b), int(c)]),
            _ => return None,
        })
    }

    fn pair(&self, form: Form, from: [Register; 4], signs: Signs) -> Value {
        let (recorder, scalar, [a, b, c, d]) = (&self.recorder, self.scalar, from.map(|register| self.real(register)));
        let sum =
            || recorder.apply(if signs.inner < 0.0 { VectorOp::Sub(scalar) } else { VectorOp::Add(scalar) }, [a, b]);
        let product = |x, y| recorder.apply(VectorOp::Mul(scalar), [x, y]);
        match form {
            Form::ScaledSum => product(sum(), c),
            Form::ScaledSumPlus => self.multiply_add([sum(), c, d], signs.product, signs.term),
            Form::Products => self.multiply_add([a, b, product(c, d)], signs.product, signs.term),
            Form::Sizes => recorder.apply(VectorOp::Add(scalar), [self.abs(a), self.abs(b)]),
        }
    }

    fn combine(&self, sum: &Combination) -> Value {
        let mut total = sum.start.map(|start| self.real(start));
        for term in &sum.terms {
            let (weight, value) = (self.real(term.weight), self.real(term.value));
            total = Some(match total {
                Some(total) => self.multiply_add([weight, value, total], 1.0, 1.0),
                None => self.recorder.apply(VectorOp::Mul(self.scalar), [weight, value]),
            });
        }
        let total = total.expect("a combination has a term");
        let finish = |Finish { scale, base }| self.multiply_add([self.real(scale), total, self.real(base)], 1.0, 1.0);
        sum.finish.map_or(total, finish)
    }
}
