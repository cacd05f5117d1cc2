//! Stands in for `native` where no machine code is generated. There is no target, so the rest is never reached.

use std::ops::Range;

use la_core::ScalarKind;

use super::access::Extent;
use super::bytecode::{Bytecode, Part};
use crate::SimdLevel;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {}

impl Target {
    pub fn new(_: SimdLevel, _: ScalarKind) -> Option<Self> {
        None
    }

    pub fn with_vectors(self, _: usize) -> Self {
        self
    }

    pub fn suited_to(self, _: &Bytecode, _: usize) -> Self {
        self
    }
}

pub(super) struct Native {
    pub code: Bytecode,
    target: Target,
}

impl Native {
    pub fn compile(_: &Bytecode, target: Target) -> Option<Self> {
        match target {}
    }

    pub fn frame(&self, _: &[Extent]) -> Target {
        self.target
    }

    pub unsafe fn run(&self, _: Part, _: *mut u8, frame: &mut Target, _: &mut dyn FnMut(Range<usize>)) {
        match *frame {}
    }
}
