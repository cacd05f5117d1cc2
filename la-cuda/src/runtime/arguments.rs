//! The host's side of the structs in `common.cuh`.

use la_core::backend::{Operand, Target};
use la_core::{Buffer, Element};

use crate::Cuda;

pub(crate) fn address<E: Element>(buffer: &Buffer<E, Cuda>) -> u64 {
    buffer.storage().address(0)
}

/// A divisor with its reciprocal, because 64-bit division is slow on a GPU.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Divisor {
    value: u64,
    reciprocal: u64,
}

impl Divisor {
    pub(crate) fn new(value: usize) -> Self {
        let value = value.max(1) as u64;
        Self { value, reciprocal: u64::MAX / value }
    }
}

/// Strided, broadcast lanes. The default is a null pointer.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Lanes {
    pub(crate) address: u64,
    pub(crate) stride: u64,
    repeat: Divisor,
}

impl Lanes {
    pub(crate) fn new(address: u64, stride: usize) -> Self {
        Self { address, stride: stride as u64, repeat: Divisor::new(1) }
    }

    /// Lets `repeat` consecutive lanes of the operation read each lane.
    pub(crate) fn repeated(self, repeat: usize) -> Self {
        Self { repeat: Divisor::new(repeat), ..self }
    }

    /// One lane that all share gets a stride of 0, which needs no division.
    pub(crate) fn of<E: Element>(operand: &Operand<'_, E, Cuda>) -> Self {
        let layout = operand.layout();
        let address = operand.storage().address(layout.offset);
        match layout.lanes {
            1 => Self::new(address, 0),
            _ => Self { repeat: Divisor::new(layout.repeat), ..Self::new(address, layout.stride) },
        }
    }

    pub(crate) fn of_target<E: Element>(target: &Target<'_, E, Cuda>) -> Self {
        Self::of(&target.as_operand())
    }
}
