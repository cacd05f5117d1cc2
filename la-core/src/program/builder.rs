//! Variables, arrays and control flow: what a solver writes its program with.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use super::expr::{Condition, Expr};
use super::finish;
use super::int::Int;
use super::ir::{ArrayId, ArrayInfo, Cell, Code, Loop, Node, Statement, Storage, Type, UniformInfo, VarId};
use super::trace::{self, Recorder, Value};
use crate::{Result, Status};

/// The most scratch elements that one worker may have.
const MAX_SCRATCH: usize = 1 << 20;

/// A finished program. It fits either scalar type, and keeps what backends compile from it.
#[derive(Debug)]
pub struct Program {
    code: Code,
    prepared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Program {
    /// Records what one worker does, by running `body` once.
    pub fn build(body: impl FnOnce(&Builder)) -> Result<Self> {
        let (recorder, ()) = trace::record(|| body(&Builder(PhantomData)))?;
        let code = finish::optimise(recorder.code, recorder.contract);
        Ok(Self { code, prepared: Mutex::default() })
    }

    /// The program, for a backend to compile.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// A backend's compiled form, made on first use. There is one per type `P`.
    pub fn prepared<P: Any + Send + Sync>(&self, prepare: impl FnOnce(&Code) -> P) -> Arc<P> {
        let mut all = self.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find_map(|form| form.clone().downcast().ok()).unwrap_or_else(|| {
            let form = Arc::new(prepare(&self.code));
            all.push(form.clone());
            form
        })
    }
}

/// [`Expr`], [`Int`] or [`Condition`].
pub trait Symbol: Copy {
    /// Its type.
    const TYPE: Type;
    /// Wraps a recorded value.
    fn wrap(value: Value) -> Self;
    /// The recorded value.
    fn value(self) -> Value;
}

macro_rules! symbols {
    ($($symbol:ident => $kind:ident),*) => {$(
        impl Symbol for $symbol {
            const TYPE: Type = Type::$kind;
            fn wrap(value: Value) -> Self {
                Self(value)
            }
            fn value(self) -> Value {
                self.0
            }
        }
    )*};
}
symbols!(Expr => Real, Int => Int, Condition => Bool);

fn recording<R>(action: impl FnOnce(&mut Recorder) -> R) -> R {
    trace::with(action).expect("builder handles are used inside `Program::build`")
}

/// A variable, visible to the end of the block that declared it.
#[derive(Clone, Copy, Debug)]
pub struct Var<S = Expr>(VarId, PhantomData<*const S>);

impl<S: Symbol> Var<S> {
    /// The value that it has now.
    pub fn get(self) -> S {
        S::wrap(trace::value(|recorder| recorder.read(self.0)))
    }

    /// Gives it a new value. Values got earlier do not change.
    pub fn set(self, value: impl Into<S>) {
        let value = value.into().value();
        recording(|recorder| {
            let id = recorder.id(value);
            recorder.assign(self.0, id);
        });
    }
}

/// The worker's slice of an array of reals or integers.
#[derive(Clone, Copy, Debug)]
pub struct Array<S = Expr>(ArrayId, PhantomData<*const S>);

impl<S: Symbol> Array<S> {
    /// How many elements the slice has.
    pub fn length(self) -> Int {
        Int(trace::value(|recorder| match recorder.code.arrays[self.0].storage {
            Storage::Scratch(len) => recorder.intern(Node::Int(len as i64)),
            _ => recorder.intern(Node::Length(self.0)),
        }))
    }

    /// Loads an element. Out of range it is NaN or 0, and the worker gets a status.
    pub fn get(self, index: impl Into<Int>) -> S {
        let index = index.into().0;
        S::wrap(trace::value(|recorder| {
            let index = recorder.id(index);
            recorder.load(self.0, index)
        }))
    }

    /// Loads the first `count` elements.
    pub fn first(self, count: usize) -> Vec<S> {
        (0..count).map(|index| self.get(index)).collect()
    }

    /// Stores an element. Out of range nothing is written, and the worker gets a status.
    pub fn set(self, index: impl Into<Int>, value: impl Into<S>) {
        let (index, value) = (index.into().0, value.into().value());
        recording(|recorder| {
            if recorder.code.arrays[self.0].storage == Storage::Input {
                recorder.fail("a program stores to an input");
            }
            let (index, value) = (recorder.id(index), recorder.id(value));
            recorder.push(Statement::Store { array: self.0, index, value });
        });
    }

    /// Stores consecutive elements from `start`.
    pub fn set_from(self, start: impl Into<Int>, values: &[S]) {
        let start = start.into();
        values.iter().enumerate().for_each(|(k, &value)| self.set(start + k, value));
    }
}

/// Records a program. Rust's own loops unroll; those here run on the backend.
///
/// A value is visible to the end of the block that made it, so results leave a block through a
/// [`Var`] or an [`Array`]. Repeated arithmetic is shared, unused arithmetic is dropped, and
/// arithmetic on values made outside a loop is lifted out of it.
#[derive(Debug)]
pub struct Builder(PhantomData<*const ()>);

impl Builder {
    /// Lets a product that feeds only a sum be fused with it, and so rounded once.
    pub fn fuse_multiply_add(&self) {
        recording(|recorder| recorder.contract = true);
    }

    /// The worker's lane.
    pub fn lane(&self) -> Int {
        Int(trace::value(|recorder| recorder.intern(Node::Lane)))
    }

    /// The worker's position in its lane, when a launch has several items a lane.
    pub fn item(&self) -> Int {
        Int(trace::value(|recorder| recorder.intern(Node::Item)))
    }

    /// A value that is set at launch, so that changing it compiles nothing.
    pub fn uniform<S: Symbol>(&self, name: &'static str) -> S {
        S::wrap(trace::value(|recorder| {
            let uniforms = &mut recorder.code.uniforms;
            let index = uniforms.iter().position(|&known| known == UniformInfo { name, kind: S::TYPE });
            let index = index.unwrap_or_else(|| {
                uniforms.push(UniformInfo { name, kind: S::TYPE });
                uniforms.len() - 1
            });
            recorder.intern(Node::Uniform(index))
        }))
    }

    fn array<S>(&self, name: &'static str, cell: Cell, storage: Storage) -> Array<S> {
        recording(|recorder| {
            recorder.code.arrays.push(ArrayInfo { name, cell, storage });
            let size = |array: &ArrayInfo| match array.storage {
                Storage::Scratch(len) => len,
                _ => 0,
            };
            let scratch = recorder.code.arrays.iter().map(size).fold(0, usize::saturating_add);
            recorder.exceeds("the scratch of a lane", MAX_SCRATCH, scratch);
            Array(recorder.code.arrays.len() - 1, PhantomData)
        })
    }

    /// Reals to read. Arrays with one name are bound in the order declared.
    pub fn input(&self, name: &'static str) -> Array {
        self.array(name, Cell::Real, Storage::Input)
    }

    /// Reals to read and write.
    pub fn output(&self, name: &'static str) -> Array {
        self.array(name, Cell::Real, Storage::Output)
    }

    /// `i32`s to read.
    pub fn input_i32(&self, name: &'static str) -> Array<Int> {
        self.array(name, Cell::I32, Storage::Input)
    }

    /// `i32`s to read and write.
    pub fn output_i32(&self, name: &'static str) -> Array<Int> {
        self.array(name, Cell::I32, Storage::Output)
    }

    /// `u32`s to read.
    pub fn input_u32(&self, name: &'static str) -> Array<Int> {
        self.array(name, Cell::U32, Storage::Input)
    }

    /// `u32`s to read and write, such as status codes.
    pub fn output_u32(&self, name: &'static str) -> Array<Int> {
        self.array(name, Cell::U32, Storage::Output)
    }

    /// `i64`s to read.
    pub fn input_i64(&self, name: &'static str) -> Array<Int> {
        self.array(name, Cell::I64, Storage::Input)
    }

    /// `i64`s to read and write.
    pub fn output_i64(&self, name: &'static str) -> Array<Int> {
        self.array(name, Cell::I64, Storage::Output)
    }

    /// Truth values to read, from bytes: any but 0 is true.
    pub fn input_mask(&self, name: &'static str) -> Array<Condition> {
        self.array(name, Cell::Mask, Storage::Input)
    }

    /// Truth values to read and write, in bytes. A store writes 0 or 1.
    pub fn output_mask(&self, name: &'static str) -> Array<Condition> {
        self.array(name, Cell::Mask, Storage::Output)
    }

    /// Private reals, zero at the start. Unlike variables they can be indexed at run time.
    pub fn scratch(&self, len: usize) -> Array {
        self.array("scratch", Cell::Real, Storage::Scratch(len))
    }

    /// Private integers, zero at the start.
    pub fn scratch_int(&self, len: usize) -> Array<Int> {
        self.array("scratch", Cell::I64, Storage::Scratch(len))
    }

    /// `status`, or [`Status::IndexOutOfRange`] if this worker has used a bad index so far.
    /// A program that computes indices ends by storing this.
    pub fn checked_status(&self, status: impl Into<Int>) -> Int {
        let faulted = Condition(trace::value(|recorder| recorder.define(Node::Faulted)));
        Int::select(faulted, Status::IndexOutOfRange, status)
    }

    fn variable<S: Symbol>(&self, initial: S) -> Var<S> {
        let variable = Var(recording(|recorder| recorder.declare(S::TYPE)), PhantomData);
        variable.set(initial);
        variable
    }

    /// A real variable.
    pub fn var(&self, initial: impl Into<Expr>) -> Var {
        self.variable(initial.into())
    }

    /// One real variable for each value.
    pub fn vars(&self, initial: &[Expr]) -> Vec<Var> {
        initial.iter().map(|value| self.var(value)).collect()
    }

    /// An integer variable.
    pub fn var_int(&self, initial: impl Into<Int>) -> Var<Int> {
        self.variable(initial.into())
    }

    /// A variable that is true or false.
    pub fn var_bool(&self, initial: impl Into<Condition>) -> Var<Condition> {
        self.variable(initial.into())
    }

    /// Runs `body` where `condition` holds. On the CPU a tile pays for it if any lane does.
    pub fn when(&self, condition: Condition, body: impl FnOnce()) {
        if let Value::Constant(known) = condition.0 {
            if known.is_true() {
                body();
            }
            return;
        }
        let id = recording(|recorder| recorder.id(condition.0));
        let block = self.block(false, body);
        recording(|recorder| recorder.push(Statement::If(id, block)));
    }

    /// Runs one body where `condition` holds and the other elsewhere.
    pub fn branch(&self, condition: Condition, then: impl FnOnce(), otherwise: impl FnOnce()) {
        self.when(condition, then);
        self.when(!condition, otherwise);
    }

    fn block(&self, is_loop: bool, body: impl FnOnce()) -> Vec<Statement> {
        recording(|recorder| recorder.open(is_loop));
        body();
        recording(Recorder::close)
    }

    fn bounded_loop(
        &self,
        rounds: std::ops::Range<Int>,
        condition: impl Fn() -> Condition,
        body: impl FnOnce(Int),
    ) -> (Loop, Var<Condition>) {
        let (round, wanted) = (self.var_int(rounds.start), self.var_bool(condition()));
        let flag = self.var_bool(wanted.get() & rounds.start.lt(rounds.end));
        let body = self.block(true, || {
            body(round.get());
            round.set(round.get() + 1);
            wanted.set(condition());
            flag.set(wanted.get() & round.get().lt(rounds.end));
        });
        (Loop { flag: flag.0, body }, wanted)
    }

    /// Runs `body` for each integer from `start` up to, but not including, `end`.
    pub fn for_range(&self, start: impl Into<Int>, end: impl Into<Int>, body: impl FnOnce(Int)) {
        let (repeat, _) = self.bounded_loop(start.into()..end.into(), || true.into(), body);
        recording(|recorder| recorder.push(Statement::While(repeat)));
    }

    /// Repeats `body`, which is given the round from 0, while `condition` holds and at most
    /// `limit` times. Returns whether the limit ended it.
    pub fn repeat_while(
        &self,
        limit: impl Into<Int>,
        condition: impl Fn() -> Condition,
        body: impl FnOnce(Int),
    ) -> Condition {
        let (repeat, wanted) = self.bounded_loop(0.into()..limit.into(), condition, body);
        recording(|recorder| recorder.push(Statement::While(repeat)));
        wanted.get()
    }

    /// Like [`repeat_while`](Self::repeat_while), for the program's one main loop, which must
    /// be outside any block. Between its rounds a backend hands a finished worker's place to a
    /// waiting one, reports progress and notices cancellation.
    pub fn iterate(
        &self,
        limit: impl Into<Int>,
        condition: impl Fn() -> Condition,
        body: impl FnOnce(Int),
    ) -> Condition {
        let (main, wanted) = self.bounded_loop(0.into()..limit.into(), condition, body);
        recording(|recorder| {
            if !recorder.is_outermost() || recorder.code.iteration.is_some() {
                recorder.fail("a program has one main loop, outside any block");
            }
            recorder.code.prologue = recorder.take_outermost();
            recorder.code.iteration = Some(main);
        });
        wanted.get()
    }
}
