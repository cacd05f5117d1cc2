//! The evaluator's inner loop. Each instruction is a plain loop over chunks, which the compiler
//! vectorises for the instruction set chosen at run time. No slot's result depends on another's.

use std::ops::Range;

use la_core::program::ir::{Op, Type};
use pulp::{Arch, Simd, WithSimd};

use super::access::{Access, Extent};
use super::bytecode::{CHUNK, Combination, Finish, Form, Index, Instruction, Register, Signs, Term};
use super::tile::{Real, Registers, Tile};
use super::{math, special};

const HALF_CHUNK: usize = CHUNK / 2;

/// Runs some of a tile's bytecode.
///
/// # Safety
/// `part` is one of the bytecode's own, or straight code within one that has run up to there. The tile's occupied slots meet the contract of [`Tile::transfer`]
/// for each array that it uses.
pub(super) unsafe fn execute<T: Real>(arch: Arch, tile: &mut Tile<'_, T>, part: Range<usize>, extents: &[Extent]) {
    // A few workers are one narrow chunk, so that an instruction has no loop.
    match tile.count() {
        0 => {}
        1 => arch.dispatch(Execute::<T, 1> { tile, part, extents }),
        // Only machine code has tiles this narrow: one AVX2 vector of `f64`.
        #[cfg(target_arch = "x86_64")]
        _ if const { size_of::<T>() == 8 } && tile.code.width < HALF_CHUNK => {
            let Arch::V3(simd) = arch else { unreachable!("the tile was laid out for AVX2") };
            Simd::vectorize(simd, Execute::<T, { HALF_CHUNK / 2 }> { tile, part, extents });
        }
        2..=HALF_CHUNK => arch.dispatch(Execute::<T, HALF_CHUNK> { tile, part, extents }),
        _ => arch.dispatch(Execute::<T, CHUNK> { tile, part, extents }),
    }
}

struct Execute<'a, 'b, T, const W: usize> {
    tile: &'a mut Tile<'b, T>,
    part: Range<usize>,
    extents: &'a [Extent],
}

impl<T: Real, const W: usize> WithSimd for Execute<'_, '_, T, W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { tile, part, extents } = self;
        let (registers, chunks) = (tile.registers::<W>(), tile.chunks::<W>());
        let instructions = &tile.code.instructions[..part.end];
        let mut next = part.start;
        while let Some(instruction) = instructions.get(next) {
            next += 1;
            // SAFETY: the instructions are the tile's own, its count is within its width, and
            // `execute`'s caller vouches for the arrays.
            unsafe {
                match *instruction {
                    Instruction::Apply { op, to, from } => apply::<T, S, W>(simd, registers, chunks, op, to, from),
                    Instruction::Pair { form, to, from, signs } => {
                        pair::<T, S, W>(registers, chunks, form, to, from, signs)
                    }
                    Instruction::Combine { to, ref sum } => match sum.terms.len() {
                        1 => combine::<T, S, W, 1>(registers, chunks, to, sum),
                        2 => combine::<T, S, W, 2>(registers, chunks, to, sum),
                        3 => combine::<T, S, W, 3>(registers, chunks, to, sum),
                        4 => combine::<T, S, W, 4>(registers, chunks, to, sum),
                        5 => combine::<T, S, W, 5>(registers, chunks, to, sum),
                        6 => combine::<T, S, W, 6>(registers, chunks, to, sum),
                        7 => combine::<T, S, W, 7>(registers, chunks, to, sum),
                        _ => combine::<T, S, W, 8>(registers, chunks, to, sum),
                    },
                    Instruction::Copy { kind: Type::Int, to, from } => {
                        (0..chunks).for_each(|c| registers.set::<i64>(to, c, registers.get(from, c)));
                    }
                    Instruction::Copy { to, from, .. } => {
                        (0..chunks).for_each(|c| registers.set::<T::Mask>(to, c, registers.get(from, c)));
                    }
                    Instruction::Load { array, to, index: Index::Fixed(index), .. }
                        if W < CHUNK && index < extents[array].direct_len =>
                    {
                        tile.load_direct::<W>(array, index, to);
                    }
                    Instruction::Store { array, value, index: Index::Fixed(index), mask }
                        if W < CHUNK && index < extents[array].direct_len =>
                    {
                        tile.store_direct::<W>(array, index, value, mask);
                    }
                    Instruction::Load { array, to, index, mask } => {
                        let access = Access { array, value: to, index, mask };
                        tile.transfer::<W, false>(access, extents[array]);
                    }
                    Instruction::Store { array, value, index, mask } => {
                        tile.transfer::<W, true>(Access { array, value, index, mask }, extents[array]);
                    }
                    Instruction::Enter { to, mask, condition, end } => {
                        if !narrow_mask::<T, W>(registers, chunks, to, mask, condition) {
                            next = end;
                        }
                    }
                    Instruction::Branch { condition, end } => {
                        if !T::holds(*registers.start(condition)) {
                            next = end;
                        }
                    }
                    Instruction::Repeat { start } => next = start,
                }
            }
        }
    }
}

/// Without a vector instruction set there may be no fused multiply-add either.
#[inline(always)]
fn multiply_add<T: Real, S: Simd>(a: T, b: T, c: T) -> T {
    if S::IS_SCALAR { a * b + c } else { a.mul_add(b, c) }
}

/// Sets `to = mask & condition`, and says whether that holds in any slot.
///
/// # Safety
/// Here and below, as for [`Registers::get`] with every register and chunk given.
#[inline(always)]
unsafe fn narrow_mask<T: Real, const W: usize>(
    registers: Registers<W>,
    chunks: usize,
    to: Register,
    mask: Register,
    condition: Register,
) -> bool {
    let mut seen = [T::mask(false); W];
    for chunk in 0..chunks {
        // SAFETY: the caller's promise.
        unsafe {
            let mut active: [T::Mask; W] = registers.get(mask, chunk);
            let holds: [T::Mask; W] = registers.get(condition, chunk);
            for k in 0..W {
                active[k] = active[k] & holds[k];
                seen[k] = seen[k] | active[k];
            }
            registers.set(to, chunk, active);
        }
    }
    let mut any = T::mask(false);
    for mask in seen {
        any = any | mask;
    }
    T::holds(any)
}

#[inline(always)]
unsafe fn combine<T: Real, S: Simd, const W: usize, const N: usize>(
    registers: Registers<W>,
    chunks: usize,
    to: Register,
    sum: &Combination,
) {
    let (terms, start, finish) = (&sum.terms[..N], sum.start, sum.finish);
    // SAFETY: the caller's promise.
    unsafe {
        let (mut weights, mut values, mut steps) = ([T::zero(); N], [std::ptr::null_mut::<[T; W]>(); N], 0);
        for (term, &Term { weight, value }) in terms.iter().enumerate() {
            (weights[term], values[term]) = (*registers.start(weight), registers.start(value));
            steps |= weight.step | (value.step ^ 1);
        }
        macro_rules! chain {
            (|$chunk:ident, $term:ident| $weight:expr, $value:expr) => {
                for $chunk in 0..chunks {
                    // Adding −0 changes no product.
                    let mut total = [T::neg_zero(); W];
                    if let Some(start) = start {
                        total = registers.get(start, $chunk);
                    }
                    for $term in 0..N {
                        let (weight, value): ([T; W], [T; W]) = ($weight, $value);
                        for k in 0..W {
                            total[k] = multiply_add::<T, S>(weight[k], value[k], total[k]);
                        }
                    }
                    if let Some(Finish { scale, base }) = finish {
                        let (scale, base) = (registers.get(scale, $chunk), registers.get(base, $chunk));
                        for k in 0..W {
                            total[k] = multiply_add::<T, S>(scale[k], total[k], base[k]);
                        }
                    }
                    registers.set(to, $chunk, total);
                }
            };
        }
        // `steps` is 0 if every weight is shared and no value is. The weights then stay in registers.
        if steps == 0 && W > 1 {
            chain!(|chunk, term| [weights[term]; W], *values[term].add(chunk));
        } else {
            chain!(|chunk, term| registers.get(terms[term].weight, chunk), registers.get(terms[term].value, chunk));
        }
    }
}

/// Sets each slot of `to` from the same slot of some registers.
macro_rules! each_slot {
    ($registers:ident, $chunks:ident, $to:ident, |$($x:ident: $kind:ty = $from:ident),*| $value:expr) => {
        for chunk in 0..$chunks {
            // SAFETY: the caller's promise.
            let ($($x,)*) = unsafe { ($($registers.get::<$kind>($from, chunk),)*) };
            let mut results = [Default::default(); W];
            for (k, result) in results.iter_mut().enumerate() {
                let ($($x,)*) = ($($x[k],)*);
                *result = $value;
            }
            // SAFETY: the caller's promise.
            unsafe { $registers.set($to, chunk, results) };
        }
    };
}

#[inline(always)]
unsafe fn pair<T: Real, S: Simd, const W: usize>(
    registers: Registers<W>,
    chunks: usize,
    form: Form,
    to: Register,
    [a, b, c, d]: [Register; 4],
    signs: Signs,
) {
    let (r, s, t) = (T::of(signs.inner.into()), T::of(signs.product.into()), T::of(signs.term.into()));
    match form {
        Form::ScaledSum => {
            each_slot!(registers, chunks, to, |a: T = a, b: T = b, c: T = c| multiply_add::<T, S>(r, b, a) * c)
        }
        Form::ScaledSumPlus => each_slot!(registers, chunks, to, |a: T = a, b: T = b, c: T = c, d: T = d| {
            multiply_add::<T, S>(multiply_add::<T, S>(r, b, a), s * c, t * d)
        }),
        Form::Products => each_slot!(registers, chunks, to, |a: T = a, b: T = b, c: T = c, d: T = d| {
            multiply_add::<T, S>(s * a, b, t * (c * d))
        }),
        Form::Sizes => each_slot!(registers, chunks, to, |a: T = a, b: T = b| a.abs() + b.abs()),
    }
}

/// Whether [`apply`] computes this operation. A program with any other goes to the portable body.
#[rustfmt::skip]
pub(super) fn implements(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Neg | Abs | Sqrt | Floor | Exp | ExpM1 | Log | Log1p | Sin | Cos | Tan | Atan | Tanh | Pow
            | Log2 | Log10 | Asin | Acos | Atan2 | Sinh | Cosh | Asinh | Acosh | Atanh | Erf | Erfc | Gamma | LogGamma
            | RoughRecip | RoughLog2 | RoughExp2
            | Add | Sub | Mul | MulOrZero | Div | Min | Max | MulAdd | MulSub | NegMulAdd
            | Less | LessEqual | Equal | Select | And | Or | Not
            | IntAdd | IntSub | IntMul | IntDiv | IntLess | IntEqual | IntSelect | ToReal | ToInt
    )
}

#[inline(always)]
unsafe fn apply<T: Real, S: Simd, const W: usize>(
    simd: S,
    registers: Registers<W>,
    chunks: usize,
    op: Op,
    to: Register,
    [a, b, c]: [Register; 3],
) {
    macro_rules! slots {
        ($($closure:tt)*) => {
            each_slot!(registers, chunks, to, $($closure)*)
        };
    }
    /// Uses a function from `math` in the slots that it covers, and `standard` in the others.
    macro_rules! partial {
        (|$($x:ident = $from:ident),*| $ours:ident if $covers:ident else $standard:ident) => {
            for chunk in 0..chunks {
                // SAFETY: the caller's promise.
                let ($($x,)*) = unsafe { ($(registers.get::<T>($from, chunk),)*) };
                let (mut results, mut all_covered) = ([T::zero(); W], !S::IS_SCALAR);
                for k in 0..if S::IS_SCALAR { 0 } else { W } {
                    results[k] = T::of(math::$ours($($x[k].widen()),*));
                    all_covered &= math::$covers($($x[k].widen()),*);
                }
                for k in 0..if all_covered { 0 } else { W } {
                    if S::IS_SCALAR || !math::$covers($($x[k].widen()),*) {
                        results[k] = T::$standard($($x[k]),*);
                    }
                }
                // SAFETY: the caller's promise.
                unsafe { registers.set(to, chunk, results) };
            }
        };
    }
    /// A function from `math`, or the standard library's when nothing vectorises.
    macro_rules! elementary {
        ($x:ident, $ours:ident, $standard:ident) => {
            if S::IS_SCALAR { $x.$standard() } else { T::of(math::$ours($x.widen())) }
        };
    }
    match op {
        Op::Neg => slots!(|x: T = a| -x),
        Op::Abs => slots!(|x: T = a| x.abs()),
        Op::Sqrt => slots!(|x: T = a| x.sqrt()),
        Op::Floor => slots!(|x: T = a| x.floor()),
        Op::Exp => slots!(|x: T = a| if S::IS_SCALAR { x.exp() } else { x.vector_exp() }),
        Op::ExpM1 => slots!(|x: T = a| elementary!(x, exp_m1, exp_m1)),
        Op::Log => slots!(|x: T = a| elementary!(x, log, ln)),
        Op::Log1p => slots!(|x: T = a| elementary!(x, log_1p, ln_1p)),
        Op::Sin => partial!(|x = a| sin if trigonometry_covers else sin),
        Op::Cos => partial!(|x = a| cos if trigonometry_covers else cos),
        Op::Tan => partial!(|x = a| tan if trigonometry_covers else tan),
        Op::Atan => slots!(|x: T = a| elementary!(x, atan, atan)),
        Op::Tanh => slots!(|x: T = a| elementary!(x, tanh, tanh)),
        Op::RoughRecip => slots!(|x: T = a| x.recip()),
        Op::RoughLog2 => slots!(|x: T = a| elementary!(x, rough_log2, log2)),
        Op::RoughExp2 => slots!(|x: T = a| elementary!(x, rough_exp2, exp2)),
        Op::Add => slots!(|x: T = a, y: T = b| x + y),
        Op::Sub => slots!(|x: T = a, y: T = b| x - y),
        Op::Mul => slots!(|x: T = a, y: T = b| x * y),
        Op::MulOrZero => slots!(|x: T = a, y: T = b| if x.is_zero() | y.is_zero() { T::zero() } else { x * y }),
        Op::Div => slots!(|x: T = a, y: T = b| x / y),
        Op::Pow => partial!(|x = a, y = b| pow if pow_covers else powf),
        Op::Min => slots!(|x: T = a, y: T = b| if (x < y) | x.is_nan() { x } else { y }),
        Op::Max => slots!(|x: T = a, y: T = b| if (x > y) | x.is_nan() { x } else { y }),
        Op::MulAdd => slots!(|x: T = a, y: T = b, z: T = c| multiply_add::<T, S>(x, y, z)),
        Op::MulSub => slots!(|x: T = a, y: T = b, z: T = c| multiply_add::<T, S>(x, y, -z)),
        Op::NegMulAdd => slots!(|x: T = a, y: T = b, z: T = c| multiply_add::<T, S>(-x, y, z)),
        Op::Less => slots!(|x: T = a, y: T = b| T::mask(x < y)),
        Op::LessEqual => slots!(|x: T = a, y: T = b| T::mask(x <= y)),
        Op::Equal => slots!(|x: T = a, y: T = b| T::mask(x == y)),
        Op::Select => slots!(|m: T::Mask = a, x: T::Mask = b, y: T::Mask = c| (m & x) | (!m & y)),
        Op::IntAdd => slots!(|i: i64 = a, j: i64 = b| i.wrapping_add(j)),
        Op::IntSub => slots!(|i: i64 = a, j: i64 = b| i.wrapping_sub(j)),
        Op::IntMul => slots!(|i: i64 = a, j: i64 = b| i.wrapping_mul(j)),
        Op::IntDiv => slots!(|i: i64 = a, j: i64 = b| if j > 0 { i / j } else { 0 }),
        Op::IntLess => slots!(|i: i64 = a, j: i64 = b| T::mask(i < j)),
        Op::IntEqual => slots!(|i: i64 = a, j: i64 = b| T::mask(i == j)),
        Op::IntSelect => slots!(|m: T::Mask = a, i: i64 = b, j: i64 = c| if T::holds(m) { i } else { j }),
        Op::ToReal => slots!(|i: i64 = a| T::from_int(i)),
        Op::ToInt => slots!(|x: T = a| x.widen() as i64),
        Op::And => slots!(|m: T::Mask = a, n: T::Mask = b| m & n),
        Op::Or => slots!(|m: T::Mask = a, n: T::Mask = b| m | n),
        Op::Not => slots!(|m: T::Mask = a| !m),
        // The rest of what `implements` lists: the less common functions of one or two reals.
        _ => {
            for chunk in 0..chunks {
                // SAFETY: the caller's promise.
                let (x, y) = unsafe { (registers.get::<T>(a, chunk), registers.get::<T>(b, chunk)) };
                let mut values = x.map(T::widen);
                special::apply(simd, op, &mut values, &y.map(T::widen));
                // SAFETY: the caller's promise.
                unsafe { registers.set(to, chunk, values.map(T::of)) };
            }
        }
    }
}
