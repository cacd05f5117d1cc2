//! Elementwise arithmetic.

use la_core::backend::{Arithmetic, Checked, Elementwise};
use la_core::{Result, Scalar};

use super::{THREADS, unit};
use crate::Cuda;
use crate::runtime::{Divisor, Grid, Lanes, Source};

/// The bytes that a thread of the flat kernel loads at once.
const PACKET: usize = 16;
/// The elements of each thread of the strided kernel.
const BATCH: usize = 4;

fn source<T: Scalar>(formula: &str) -> Source {
    unit::<T>("vector/elementwise.cu", include_str!("elementwise.cu")).define("FORMULA", formula).define("BATCH", BATCH)
}

pub(super) fn run<T: Scalar>(cuda: &Cuda, call: Checked<Elementwise<'_, T, Cuda>>) -> Result<()> {
    let zero = T::zero();
    let (formula, alpha, beta) = match call.formula {
        Arithmetic::Fill(value) => ("FILL", value, zero),
        Arithmetic::Scale(alpha) => ("SCALE", alpha, zero),
        Arithmetic::DivideBy(divisor) => ("DIVIDE_BY", divisor, zero),
        Arithmetic::Axpby(alpha, beta) => ("AXPBY", alpha, beta),
        Arithmetic::Multiply => ("MULTIPLY", zero, zero),
        Arithmetic::Divide => ("DIVIDE", zero, zero),
        _ => return call.portable(),
    };
    let (source, own) = (source::<T>(formula), call.out.as_operand());
    let (len, count) = (own.layout().len, own.layout().len * own.layout().lanes);
    let operands = [own, call.x.unwrap_or(own), call.y.unwrap_or(own)];
    let [out, x, y] = operands.each_ref().map(Lanes::of);
    let flat = call.lane_alpha.is_none()
        && operands.iter().all(|operand| operand.layout().is_flat())
        && [out, x, y].iter().all(|lanes| lanes.address.is_multiple_of(PACKET as u64));
    if flat {
        let grid = Grid::covering(count.div_ceil(PACKET / size_of::<T>()), THREADS);
        // SAFETY: the arguments match the kernel's, and each array is aligned and holds `count` elements.
        unsafe {
            cuda.kernel(&source, "flat")?.launch(grid, &[&out.address, &x.address, &y.address, &alpha, &beta, &count])
        }
    } else {
        let lane_alpha = call.lane_alpha.as_ref().map_or_else(Lanes::default, Lanes::of);
        let grid = Grid::covering(count.div_ceil(BATCH), THREADS);
        // SAFETY: the arguments match the kernel's, and la-core checked every operand's lanes.
        unsafe {
            cuda.kernel(&source, "strided")?
                .launch(grid, &[&out, &x, &y, &lane_alpha, &alpha, &beta, &Divisor::new(len), &count])
        }
    }
}

#[cfg(test)]
pub(super) fn variants<T: Scalar>() -> Vec<Source> {
    ["FILL", "SCALE", "DIVIDE_BY", "AXPBY", "MULTIPLY", "DIVIDE"].map(source::<T>).into()
}
