//! Elementwise arithmetic.

use la_core::Result;
use la_core::backend::{Arithmetic, Checked, Elementwise};
use pulp::{Simd, WithSimd};

use super::pieces::{PIECE, Piece, split};
use super::reader::{Reader, TILE, Tiler};
use crate::Cpu;
use crate::memory;
use crate::simd::{Pack, Real};

const FILL: u8 = 0;
const SCALE: u8 = 1;
const DIVIDE_BY: u8 = 2;
const AXPBY: u8 = 3;
const MULTIPLY: u8 = 4;
const DIVIDE: u8 = 5;

/// The operands `x`, `y` and the per-lane `α`, and the formula's two constants.
#[derive(Clone, Copy)]
struct Inputs<'a, T> {
    operands: [Option<Reader<'a, T>>; 3],
    alpha: T,
    beta: T,
}

type Kernel<T> = fn(&Cpu, Piece<'_, T>, Inputs<'_, T>);

pub(super) fn run<T: Real>(cpu: &Cpu, call: Checked<Elementwise<'_, T, Cpu>>) -> Result<()> {
    let zero = T::zero();
    let (kernel, alpha, beta): (Kernel<T>, _, _) = match call.formula {
        Arithmetic::Fill(value) => (dispatch::<T, FILL>, value, zero),
        Arithmetic::Scale(alpha) => (dispatch::<T, SCALE>, alpha, zero),
        Arithmetic::DivideBy(divisor) => (dispatch::<T, DIVIDE_BY>, divisor, zero),
        Arithmetic::Axpby(alpha, beta) => (dispatch::<T, AXPBY>, alpha, beta),
        Arithmetic::Multiply => (dispatch::<T, MULTIPLY>, zero, zero),
        Arithmetic::Divide => (dispatch::<T, DIVIDE>, zero, zero),
        _ => return call.portable(),
    };
    let Elementwise { out, x, y, lane_alpha, .. } = call.into_inner();
    let layout = out.layout();
    let count = layout.len * layout.lanes;
    let flat = layout.is_flat() && lane_alpha.is_none() && [x, y].iter().flatten().all(|x| x.layout().is_flat());
    let operands = [x, y, lane_alpha].map(|x| x.map(Reader::new).map(|x| if flat { x.joined() } else { x }));
    let shape = if flat { (count, 1, count) } else { (layout.len, layout.lanes, layout.stride) };
    let pieces = split(&mut memory::target_array(out)[layout.span()], shape, PIECE);
    cpu.for_each(count, pieces, |piece| kernel(cpu, piece, Inputs { operands, alpha, beta }));
    Ok(())
}

fn dispatch<T: Real, const FORMULA: u8>(cpu: &Cpu, piece: Piece<'_, T>, inputs: Inputs<'_, T>) {
    cpu.arch().dispatch(Task::<T, FORMULA> { piece, inputs });
}

struct Task<'a, T, const FORMULA: u8> {
    piece: Piece<'a, T>,
    inputs: Inputs<'a, T>,
}

impl<T: Real, const FORMULA: u8> WithSimd for Task<'_, T, FORMULA> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let Inputs { operands, alpha, beta } = self.inputs;
        let (lanes, elements) = (self.piece.cut.lanes.clone(), self.piece.cut.elements.clone());
        let len = elements.len();
        // Lanes shorter than a register are joined into runs.
        if len < Pack::<T, S>::WIDTH && len == self.piece.stride && lanes.len() > 1 {
            let (mut tilers, together) = (operands.map(|reader| reader.map(Tiler::new)), TILE / len);
            for (first, out) in lanes.step_by(together).zip(self.piece.out.chunks_mut(together * len)) {
                let mut runs = [None; 3];
                for (run, tiler) in runs.iter_mut().zip(&mut tilers) {
                    if let Some(tiler) = tiler {
                        *run = Some(tiler.run(simd, first..first + out.len() / len, len));
                    }
                }
                apply::<T, S, FORMULA>(simd, out, runs, alpha, beta);
            }
        } else {
            let [x, y, lane_alpha] = operands;
            let (x, y) = (x.map(|x| x.part(elements.clone())), y.map(|y| y.part(elements)));
            for (lane, out) in self.piece.lanes() {
                let alpha = lane_alpha.map_or(alpha, |alpha| alpha.lane(lane)[0]);
                let runs = [x.map(|x| x.lane(lane)), y.map(|y| y.lane(lane)), None];
                apply::<T, S, FORMULA>(simd, out, runs, alpha, beta);
            }
        }
    }
}

/// The formula over contiguous elements. A missing `x` or `y` is the output itself.
#[inline(always)]
fn apply<T: Real, S: Simd, const FORMULA: u8>(simd: S, out: &mut [T], runs: [Option<&[T]>; 3], alpha: T, beta: T) {
    let (len, width, [x, y, alphas]) = (out.len(), Pack::<T, S>::WIDTH, runs);
    let (alpha, beta) = (Pack::splat(simd, alpha), Pack::splat(simd, beta));
    if len < width {
        let (x, y) = (Pack::load_partial(simd, x.unwrap_or(out)), Pack::load_partial(simd, y.unwrap_or(out)));
        let alpha = if let Some(alphas) = alphas { Pack::load_partial(simd, alphas) } else { alpha };
        return formula::<T, S, FORMULA>(alpha, x, beta, y).store_partial(out);
    }
    // Pointers let one loop serve whether or not an operand is the output.
    let out = out.as_mut_ptr();
    let [x, y] = [x, y].map(|run| run.map_or(out.cast_const(), |run| run[..len].as_ptr()));
    let run = Run::<T, S, FORMULA> { x, y, alphas: alphas.map(|run| run[..len].as_ptr()), alpha, beta };
    // The first and last registers may overlap the others, so they are computed before any store.
    // That lets the stores between them be aligned, and none be partial.
    // SAFETY: each pointer has `len` elements, and every offset is at most `len - width`.
    unsafe {
        let (first, last) = (run.value(0), run.value(len - width));
        let mut at = if len < 16 * width { width } else { out.align_offset(width * size_of::<T>()) % width };
        while at + width < len {
            out.add(at).cast::<T::Raw<S>>().write_unaligned(run.value(at));
            at += width;
        }
        out.cast::<T::Raw<S>>().write_unaligned(first);
        out.add(len - width).cast::<T::Raw<S>>().write_unaligned(last);
    }
}

#[inline(always)]
fn formula<T: Real, S: Simd, const FORMULA: u8>(
    alpha: Pack<T, S>,
    x: Pack<T, S>,
    beta: Pack<T, S>,
    y: Pack<T, S>,
) -> Pack<T, S> {
    match FORMULA {
        FILL => alpha,
        SCALE => alpha * x,
        DIVIDE_BY => x / alpha,
        AXPBY => alpha.mul_add(x, beta * y),
        MULTIPLY => x * y,
        _ => x / y,
    }
}

struct Run<T: Real, S: Simd, const FORMULA: u8> {
    x: *const T,
    y: *const T,
    alphas: Option<*const T>,
    alpha: Pack<T, S>,
    beta: Pack<T, S>,
}

impl<T: Real, S: Simd, const FORMULA: u8> Run<T, S, FORMULA> {
    /// # Safety
    /// Each pointer has a whole register of elements from `at` on.
    #[inline(always)]
    unsafe fn value(&self, at: usize) -> T::Raw<S> {
        let simd = self.alpha.simd;
        // SAFETY: by the caller's promise.
        let load = |from: *const T| Pack { raw: unsafe { from.add(at).cast::<T::Raw<S>>().read_unaligned() }, simd };
        formula::<T, S, FORMULA>(self.alphas.map_or(self.alpha, load), load(self.x), self.beta, load(self.y)).raw
    }
}
