//! What programs are given at launch, declared as typed handles.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Input, Int, Output, Stored, Symbol};
use crate::program::ir::{Node, UniformInfo};
use crate::program::trace::{self, Port};
use crate::program::{Condition, Expr};

/// Declares the arrays and uniforms of one or more programs.
///
/// Each method returns a handle, which a program computes with and a [`Launch`](super::Launch) binds
/// data to. A launch needs only the handles that its program touches, and accepts the others. A name
/// serves error messages alone, and never reaches generated source.
#[derive(Debug)]
pub struct Interface {
    pub(super) serial: u64,
    ports: usize,
}

impl Default for Interface {
    fn default() -> Self {
        Self::new()
    }
}

impl Interface {
    /// An interface with nothing in it.
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { serial: NEXT.fetch_add(1, Ordering::Relaxed), ports: 0 }
    }

    fn port(&mut self, name: &'static str) -> Port {
        self.ports += 1;
        Port { interface: self.serial, index: self.ports - 1, name }
    }

    /// Reals to read.
    pub fn input(&mut self, name: &'static str) -> Input {
        self.input_of(name)
    }

    /// Reals to read and write.
    pub fn output(&mut self, name: &'static str) -> Output {
        self.output_of(name)
    }

    /// Integers or a mask to read.
    pub fn input_of<E: Stored>(&mut self, name: &'static str) -> Input<E> {
        Input::new(self.port(name))
    }

    /// Integers or a mask to read and write. Status codes are `u32`.
    pub fn output_of<E: Stored>(&mut self, name: &'static str) -> Output<E> {
        Output::new(self.port(name))
    }

    /// A real that is the same in all lanes.
    pub fn uniform(&mut self, name: &'static str) -> Uniform {
        Uniform { port: self.port(name), symbol: PhantomData }
    }

    /// An integer that is the same in all lanes.
    pub fn uniform_int(&mut self, name: &'static str) -> Uniform<Int> {
        Uniform { port: self.port(name), symbol: PhantomData }
    }

    /// A truth value that is the same in all lanes.
    pub fn uniform_bool(&mut self, name: &'static str) -> Uniform<Condition> {
        Uniform { port: self.port(name), symbol: PhantomData }
    }
}

/// A value that is set at launch, so that changing it compiles nothing.
#[derive(Clone, Copy, Debug)]
pub struct Uniform<S: Symbol = Expr> {
    pub(super) port: Port,
    symbol: PhantomData<S>,
}

impl<S: Symbol> Uniform<S> {
    /// Its value, inside a program of its interface.
    pub fn get(self) -> S {
        S::wrap(trace::try_value(|recorder| {
            let position = recorder.position_of(self.port, |code| {
                code.uniforms.push(UniformInfo { name: self.port.name, kind: S::TYPE });
                code.uniforms.len() - 1
            })?;
            Some(recorder.intern(Node::Uniform(position)))
        }))
    }
}
