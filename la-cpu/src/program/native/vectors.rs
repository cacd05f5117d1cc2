//! Values that span a tile's row, with operations that record a step for each of their vectors.
//!
//! The vectors of a row take turns step by step, so that each fills the others' latency.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ops::{Add, Mul, Sub};

use foldhash::HashMap;
use la_core::{Scalar, ScalarKind};

use super::Target;
use super::step::{Constant, Place, Step, VectorOp};
use crate::program::floats::Floats;

/// The scalar type's NaN, which is always the first constant.
pub(super) const NAN: Place = Place::Constant(0);

/// Consecutive vectors, or one vector that stands for any number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Value {
    pub first: Place,
    /// `None` for one that stands for all.
    pub count: Option<usize>,
}

pub(super) struct Recorder {
    pub target: Target,
    pub steps: RefCell<Vec<Step>>,
    constants: RefCell<HashMap<Constant, usize>>,
    temporaries: Cell<usize>,
    most_temporaries: Cell<usize>,
    sink_len: Cell<usize>,
}

/// What a frame holds, in this order.
pub(super) struct FrameLayout {
    pub constants: Vec<Constant>,
    pub temporaries: usize,
    /// The reals at [`Constant::AddressOfSink`].
    pub sink_len: usize,
}

impl Recorder {
    pub fn new(target: Target) -> Self {
        let this = Self {
            target,
            steps: RefCell::default(),
            constants: RefCell::default(),
            temporaries: Cell::new(0),
            most_temporaries: Cell::new(0),
            sink_len: Cell::new(0),
        };
        assert_eq!(this.real(target.scalar, f64::NAN).first, NAN);
        this
    }

    pub fn into_frame(self) -> FrameLayout {
        let mut constants: Vec<_> = self.constants.into_inner().into_iter().collect();
        constants.sort_unstable_by_key(|&(_, position)| position);
        let constants = constants.into_iter().map(|(constant, _)| constant).collect();
        FrameLayout { constants, temporaries: self.most_temporaries.get(), sink_len: self.sink_len.get() }
    }

    pub fn push(&self, step: Step) {
        self.steps.borrow_mut().push(step);
    }

    pub fn constant(&self, constant: Constant) -> Value {
        let mut constants = self.constants.borrow_mut();
        let next = constants.len();
        Value { first: Place::Constant(*constants.entry(constant).or_insert(next) as u32), count: None }
    }

    /// The address of at least `len` reals that nothing depends on.
    pub fn sink(&self, len: usize) -> Value {
        self.sink_len.update(|longest| longest.max(len));
        self.constant(Constant::AddressOfSink)
    }

    pub fn bits(&self, bits: u64) -> Value {
        self.constant(Constant::Bits(bits))
    }

    pub fn real(&self, scalar: ScalarKind, value: f64) -> Value {
        let twice = |bits: u32| u64::from(bits) << 32 | u64::from(bits);
        self.bits(if scalar == ScalarKind::F32 { twice((value as f32).to_bits()) } else { value.to_bits() })
    }

    pub fn temporary(&self, count: Option<usize>) -> Value {
        let first = self.temporaries.get();
        self.temporaries.set(first + count.unwrap_or(1));
        self.most_temporaries.update(|most| most.max(self.temporaries.get()));
        Value { first: Place::Temporary(first as u32), count }
    }

    /// How many temporaries are in use.
    pub fn temporaries(&self) -> usize {
        self.temporaries.get()
    }

    /// Makes all but the first `count` free for other uses.
    pub fn drop_temporaries_from(&self, count: usize) {
        self.temporaries.set(count);
    }

    pub fn one_of(&self, value: Value, position: usize) -> Value {
        Value { first: self.vector(value, position), count: None }
    }

    pub fn vector(&self, value: Value, position: usize) -> Place {
        let position = if value.count.is_some() { position as u32 } else { 0 };
        match value.first {
            Place::Row(offset) => Place::Row(offset + position * self.target.vector_bytes() as u32),
            Place::Temporary(first) => Place::Temporary(first + position),
            constant @ Place::Constant(_) => constant,
        }
    }

    pub fn vectors(&self, value: Value) -> impl Iterator<Item = Place> {
        (0..value.count.unwrap_or(1)).map(move |position| self.vector(value, position))
    }

    fn push_vector(&self, op: VectorOp, to: Place, operands: &[Place]) {
        self.push(Step::Vector { op, to, from: [0, 1, 2].map(|k| operands[k.min(operands.len() - 1)]) });
    }

    pub fn apply<const N: usize>(&self, op: VectorOp, operands: [Value; N]) -> Value {
        let result = self.temporary(operands.iter().find_map(|operand| operand.count));
        for (position, to) in self.vectors(result).enumerate() {
            self.push_vector(op, to, &operands.map(|operand| self.vector(operand, position)));
        }
        result
    }

    pub fn assign(&self, to: Value, value: Value) {
        for (position, to) in self.vectors(to).enumerate() {
            self.push_vector(VectorOp::Move, to, &[self.vector(value, position)]);
        }
    }

    fn single(&self, op: VectorOp, operand: Place) -> Place {
        self.apply(op, [Value { first: operand, count: None }]).first
    }

    /// Reals or masks at 64 bits a slot, by an operation that widens half a vector.
    pub fn widened(&self, op: VectorOp, value: Value) -> Value {
        if self.target.scalar != ScalarKind::F32 {
            return value;
        }
        let result = self.temporary(value.count.map(|count| 2 * count));
        for (position, to) in self.vectors(result).enumerate() {
            let whole = self.vector(value, position / 2);
            self.push_vector(
                op,
                to,
                &[if position % 2 == 0 { whole } else { self.single(VectorOp::UpperHalf, whole) }],
            );
        }
        result
    }

    /// The reverse, by an operation that narrows a vector to half of one.
    pub fn narrowed(&self, op: VectorOp, value: Value) -> Value {
        if self.target.scalar != ScalarKind::F32 {
            return value;
        }
        let result = self.temporary(value.count.map(|count| count / 2));
        for (position, to) in self.vectors(result).enumerate() {
            let halves = [0, 1].map(|half| self.single(op, self.vector(value, 2 * position + half)));
            self.push_vector(VectorOp::Join, to, &halves);
        }
        result
    }

    /// A value as the functions of [`math`](crate::program::math) take it.
    pub fn floats<T>(&self, value: Value) -> Recorded<'_, T> {
        Recorded { recorder: self, value, scalar: PhantomData }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Recorded<'a, T> {
    recorder: &'a Recorder,
    pub value: Value,
    scalar: PhantomData<T>,
}

impl<T: Scalar> Recorded<'_, T> {
    fn with(self, op: VectorOp, other: Self) -> Self {
        Self { value: self.recorder.apply(op, [self.value, other.value]), ..self }
    }

    fn alone(self, op: VectorOp) -> Self {
        Self { value: self.recorder.apply(op, [self.value]), ..self }
    }
}

impl<T: Scalar> Add for Recorded<'_, T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        // Adding −0 changes nothing.
        if other.value == self.constant(T::neg_zero()).value { self } else { self.with(VectorOp::Add(T::KIND), other) }
    }
}

impl<T: Scalar> Sub for Recorded<'_, T> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(VectorOp::Sub(T::KIND), other)
    }
}

impl<T: Scalar> Mul for Recorded<'_, T> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.with(VectorOp::Mul(T::KIND), other)
    }
}

impl<T: Scalar> Floats<T> for Recorded<'_, T> {
    fn constant(self, value: T) -> Self {
        let repeated = [value; 2];
        let bits = bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&repeated)[..8]);
        Self { value: self.recorder.bits(bits), ..self }
    }

    fn multiply_add(self, factor: Self, term: Self) -> Self {
        let op = VectorOp::MulAdd { scalar: T::KIND, negates_product: false, negates_term: false };
        Self { value: self.recorder.apply(op, [self.value, factor.value, term.value]), ..self }
    }

    fn limited(self, low: T, high: T) -> Self {
        let raised = self.constant(low).with(VectorOp::Max(T::KIND), self);
        self.constant(high).with(VectorOp::Min(T::KIND), raised)
    }

    fn add_bits(self, other: Self) -> Self {
        self.with(VectorOp::IntAdd(T::KIND), other)
    }

    fn subtract_bits(self, other: Self) -> Self {
        self.with(VectorOp::IntSub(T::KIND), other)
    }

    fn and_bits(self, other: Self) -> Self {
        self.with(VectorOp::And, other)
    }

    fn shift_left(self, count: u8) -> Self {
        self.alone(VectorOp::ShiftLeft(T::KIND, count))
    }

    fn shift_right(self, count: u8) -> Self {
        self.alone(VectorOp::ShiftRight(T::KIND, count))
    }
}
