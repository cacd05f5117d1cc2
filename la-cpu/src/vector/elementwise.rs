//! Elementwise arithmetic.

use la_core::Result;
use la_core::backend::{Checked, Elementwise, Formula};
use pulp::{Simd, WithSimd};

use super::pieces::{PIECE, Piece, split};
use super::reader::{Reader, TILE, Tiler};
use crate::Cpu;
use crate::simd::{Pack, Real};

/// Lanes shorter than this are joined into runs, rather than each ending in a partial register.
const SHORT: usize = 32;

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

pub(super) fn run<T: Real>(cpu: &Cpu, call: Checked<Elementwise<'_, T, Cpu>>) -> Result<()> {
    let zero = T::zero();
    let (kernel, alpha, beta): (fn(&Cpu, Piece<'_, T>, Inputs<'_, T>), _, _) = match call.formula {
        Formula::Fill(value) => (dispatch::<T, FILL>, value, zero),
        Formula::Scale(alpha) => (dispatch::<T, SCALE>, alpha, zero),
        Formula::DivideBy(divisor) => (dispatch::<T, DIVIDE_BY>, divisor, zero),
        Formula::Axpby(alpha, beta) => (dispatch::<T, AXPBY>, alpha, beta),
        Formula::Multiply => (dispatch::<T, MULTIPLY>, zero, zero),
        Formula::Divide => (dispatch::<T, DIVIDE>, zero, zero),
        _ => return call.portable(),
    };
    let Elementwise { out, x, y, lane_alpha, .. } = call.into_inner();
    let layout = out.layout();
    let count = layout.len * layout.lanes;
    let flat = layout.is_flat() && lane_alpha.is_none() && [x, y].iter().flatten().all(|x| x.layout().is_flat());
    let operands = [x, y, lane_alpha].map(|x| x.map(Reader::new).map(|x| if flat { x.joined() } else { x }));
    let shape = if flat { (count, 1, count) } else { (layout.len, layout.lanes, layout.stride) };
    let pieces = split(&mut out.into_storage()[layout.span()], shape, PIECE);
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
        if len < SHORT && len == self.piece.stride && lanes.len() > 1 {
            let (mut tilers, together) = (operands.map(|reader| reader.map(Tiler::new)), TILE / len);
            for (first, out) in lanes.step_by(together).zip(self.piece.out.chunks_mut(together * len)) {
                let mut runs = [None; 3];
                for (run, tiler) in runs.iter_mut().zip(&mut tilers) {
                    if let Some(tiler) = tiler {
                        *run = Some(tiler.run(simd, first..first + out.len() / len, len));
                    }
                }
                Run::<T, S, FORMULA>::new(simd, runs, alpha, beta).apply(out);
            }
        } else {
            let [x, y, lane_alpha] = operands;
            for (lane, out) in self.piece.lanes() {
                let alpha = lane_alpha.map_or(alpha, |alpha| alpha.lane(lane)[0]);
                let (x, y) = (x.map(|x| &x.lane(lane)[elements.start..]), y.map(|y| &y.lane(lane)[elements.start..]));
                let runs = [x, y, None];
                Run::<T, S, FORMULA>::new(simd, runs, alpha, beta).apply(out);
            }
        }
    }
}

/// The formula over contiguous elements. A missing `x` or `y` is the output itself.
struct Run<'a, T: Real, S: Simd, const FORMULA: u8> {
    operands: [Option<&'a [T]>; 3],
    alpha: Pack<T, S>,
    beta: Pack<T, S>,
}

impl<'a, T: Real, S: Simd, const FORMULA: u8> Run<'a, T, S, FORMULA> {
    #[inline(always)]
    fn new(simd: S, operands: [Option<&'a [T]>; 3], alpha: T, beta: T) -> Self {
        Self { operands, alpha: Pack::splat(simd, alpha), beta: Pack::splat(simd, beta) }
    }

    #[inline(always)]
    fn apply(&self, out: &mut [T]) {
        let width = Pack::<T, S>::WIDTH;
        // In a long run, a short first step keeps the stores from straddling cache lines.
        let mut at = if out.len() < 16 * width { 0 } else { out.as_ptr().align_offset(width * size_of::<T>()) % width };
        if at > 0 {
            self.value::<false>(out, 0).store_partial(&mut out[..at]);
        }
        while at + width <= out.len() {
            self.value::<true>(out, at).store(&mut out[at..]);
            at += width;
        }
        if at < out.len() {
            self.value::<false>(out, at).store_partial(&mut out[at..]);
        }
    }

    #[inline(always)]
    fn value<const WHOLE: bool>(&self, out: &[T], at: usize) -> Pack<T, S> {
        if FORMULA == FILL {
            return self.alpha;
        }
        let [x, y, lane_alpha] = self.operands;
        let x = self.load::<WHOLE>(x.unwrap_or(out), at);
        let alpha = match lane_alpha {
            Some(alpha) if FORMULA == SCALE || FORMULA == AXPBY => self.load::<WHOLE>(alpha, at),
            _ => self.alpha,
        };
        match FORMULA {
            SCALE => alpha * x,
            DIVIDE_BY => x / alpha,
            AXPBY => alpha.mul_add(x, self.beta * self.load::<WHOLE>(y.unwrap_or(out), at)),
            MULTIPLY => x * self.load::<WHOLE>(y.unwrap_or(out), at),
            _ => x / self.load::<WHOLE>(y.unwrap_or(out), at),
        }
    }

    #[inline(always)]
    fn load<const WHOLE: bool>(&self, from: &[T], at: usize) -> Pack<T, S> {
        if WHOLE { Pack::load(self.alpha.simd, &from[at..]) } else { Pack::load_partial(self.alpha.simd, &from[at..]) }
    }
}
