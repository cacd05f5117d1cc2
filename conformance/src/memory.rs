//! Borrowed memory, whether the backend works in it or takes a copy.

use std::sync::Arc;

use la_core::dictionary::{DictionaryShape, Objective, Selection, TrainingState, TrainingWeights};
use la_core::program::map_elements;
use la_core::{Access, Buffer, Context, Error, Indices, Matrix, Result, Scalar, Vector};
use la_sae::DictionaryBuilder;
use la_solve::arrow::{ArrowBatch, ArrowShape};
use la_solve::dense::{self, Factors, Method};
use la_solve::newton::Newton;

use crate::dictionary::step::{adam, topk_step};
use crate::harness::Outcome;
use crate::support::{rng, uniform};
use crate::vector::refused;

/// Every case's buffers hold `LANES` matrices of order `N`.
const N: usize = 4;
const LANES: usize = 40;
const LEN: usize = N * N * LANES;

/// Makes a buffer of some values, owned or borrowed.
pub type Source<'a, C> = &'a dyn Fn(&[f32]) -> Result<Buffer<f32, C>>;

/// Something done with a buffer, which gives values to compare.
type Use<C> = fn(Buffer<f32, C>) -> Result<Vec<f32>>;

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

fn other_matrices<C: Context>(context: &C) -> Result<Matrix<f32, C>> {
    Matrix::from_vec(context, N, N, LANES, uniform(&mut rng(1), LEN))
}

fn matrices<C: Context>(buffer: Buffer<f32, C>) -> Result<Matrix<f32, C>> {
    Vector::from_buffer(N * N, LANES, buffer)?.into_matrix(N, N)
}

/// The values that `change` leaves in a buffer's matrices. It is also given others of that size.
fn changed<C: Context>(
    buffer: Buffer<f32, C>,
    change: impl FnOnce(&mut Matrix<f32, C>, &Matrix<f32, C>) -> Result<()>,
) -> Result<Vec<f32>> {
    let (other, mut a) = (other_matrices(buffer.context())?, matrices(buffer)?);
    change(&mut a, &other)?;
    a.to_vec()
}

/// One step of training, which writes its weights. It gives the encoder and then the decoder.
fn trained<C: Context>(encoder: Buffer<f32, C>, decoder: Buffer<f32, C>) -> Result<Vec<f32>> {
    let context = encoder.context().clone();
    let objective = Objective::plain(LEN / N, N);
    let state = TrainingState::new(&objective, decoder, Buffer::zeros(&context, N)?)?;
    let mut weights = TrainingWeights::new(objective, encoder, Buffer::zeros(&context, LEN / N)?, state)?;
    topk_step(&mut weights, other_matrices(&context)?.as_buffer(), 2, adam(1, 0.1, 0.1, 1.0))?;
    Ok([weights.encoder().values().to_vec()?, weights.state().decoder.to_vec()?].concat())
}

/// A use for each way in which a caller's buffer can be written.
fn writes<C: Context>() -> Vec<(&'static str, Use<C>)> {
    vec![
        ("write", |mut x| x.write(3, &[7.0]).and_then(|()| x.to_vec())),
        ("copy", |mut x| x.copy_from(3, &Buffer::zeros(x.context(), 2)?, 0, 2).and_then(|()| x.to_vec())),
        ("elementwise", |x| changed(x, |a, other| a.lane_mut(1)?.axpby(2.0, other.lane(0)?, 3.0))),
        ("indexed", |x| changed(x, |a, other| a.set_diagonal(other.column(0)?))),
        ("reduce", |x| changed(x, |a, other| other.as_vector().sum().write_to(a.column_mut(1)?.elements_mut(..1)?))),
        ("product", |x| changed(x, |a, other| a.gemm(1.0, other, other, 1.0))),
        ("mix", |x| changed(x, |a, other| a.mix_columns_per_lane(other))),
        ("transpose", |x| changed(x, |a, other| a.transpose_from(other))),
        ("differences", |x| changed(x, |a, other| a.update_differences(1, other.column(0)?))),
        ("substitute", |x| changed(x, |a, other| Factors::new(Method::Lu, other)?.solve_in_place(a))),
        ("solve", |x| {
            let other = other_matrices(x.context())?;
            let b = Vector::constant(x.context(), N, N * LANES, 1.0)?;
            let mut solution = dense::solve(Method::Lu, &other, &b)?;
            *solution.x_mut() = Vector::from_buffer(N, N * LANES, x)?;
            dense::solve_into(Method::Lu, &other, &b, &mut solution)?;
            solution.x().to_vec()
        }),
        ("program", |x| {
            changed(x, |a, other| map_elements([a.as_vector_mut()], [other.as_vector()], |_, [x], [y]| *y *= x))
        }),
        ("accumulate", |mut sums| {
            let (context, shape) = (sums.context().clone(), DictionaryShape::of(LEN, N, 1)?);
            let (atoms, indices) = (Buffer::zeros(&context, LEN)?, Buffer::from_slice(&context, &[5])?);
            let (row, code) = (Buffer::from_slice(&context, &[1.0; N])?, Buffer::from_slice(&context, &[2.0])?);
            Selection::new(shape, &atoms, &indices, 1)?.accumulate(&row, &code, &mut sums)?;
            sums.to_vec()
        }),
        ("train the encoder", |x| x.try_clone().and_then(|decoder| trained(x, decoder))),
        ("train the decoder", |x| trained(x.try_clone()?, x).map(|weights| weights[LEN..].to_vec())),
    ]
}

/// A use for each family of kernels that reads a caller's buffer, and for the operators that could reuse it.
fn reads<C: Context>() -> Vec<(&'static str, Use<C>)> {
    vec![
        ("clone", |x| x.try_clone()?.to_vec()),
        ("operator with a view", |x| (other_matrices(x.context())?.view() - matrices(x)?).to_vec()),
        ("operator with a scalar", |x| (matrices(x)? * 2.0).to_vec()),
        ("gather", |x| {
            let mut picked = Vector::zeros(x.context(), 2, LANES)?;
            picked.gather(x.as_vector(N * N, LANES)?, &Indices::new(x.context(), N * N, &[7, 2])?)?;
            picked.to_vec()
        }),
        ("reduce", |x| x.as_vector(N * N, LANES)?.norm_l2().per_lane()?.to_vec()),
        ("roots", |x| matrices(x).and_then(|a| a.column(0)?.roots(a.column(1)?)?.fractions().to_vec())),
        ("product", |x| matrices(x).and_then(|a| a.try_mul(&a)?.to_vec())),
        ("transpose", |x| matrices(x)?.transpose()?.to_vec()),
        ("solve", |x| matrices(x).and_then(|a| dense::solve(Method::Lu, &a, &a.column(1)?)?.x().to_vec())),
        ("factor", |x| matrices(x).and_then(|a| Factors::new(Method::Qr, &a)?.solve(&a)?.x().to_vec())),
        ("arrow", |x| {
            let mut batch = ArrowBatch::zeros(x.context(), &[ArrowShape { rows: LEN, d: 1, k: 0 }])?;
            batch.inputs_mut().row_gradients = x;
            batch.set_ridges(0, 2.0, 0.0)?;
            batch.solve()?;
            batch.outputs().row_steps.to_vec()
        }),
        ("program", |x| {
            let x = x.as_vector(1, LEN)?;
            Newton::new(1, 1, |x, c| [x[0] * x[0] * x[0] + x[0] - c[0]])?.solve(x, x)?.x().to_vec()
        }),
        ("route rows", |rows| {
            let dictionary = DictionaryBuilder::new(N).build(rows.context(), uniform::<f32>(&mut rng(2), LEN))?;
            dictionary.route_resident(&rows, 3)?.codes().to_vec()
        }),
        ("route and decode with atoms", |atoms| {
            let rows = other_matrices(atoms.context())?;
            let dictionary = DictionaryBuilder::new(N).build_resident(atoms)?;
            dictionary.decode_resident(&dictionary.route_resident(rows.as_buffer(), 3)?)?.to_vec()
        }),
    ]
}

/// Checks that each use gives the same bits, and uploads as much, with a buffer from `borrow` as with one of the
/// context's own. Afterwards `check` is given the use's name, the original values and the results.
fn compare<C: Context>(
    context: &C,
    uses: Vec<(&'static str, Use<C>)>,
    borrow: Source<'_, C>,
    check: impl Fn(&str, &[f32], &[f32]) -> Outcome,
) -> Outcome {
    let values = uniform(&mut rng(0), LEN);
    for (name, work) in uses {
        let measured = |buffer| -> Result<_> {
            let start = context.traffic();
            Ok((work(buffer)?, context.traffic().since(start).uploaded))
        };
        let (expected, expected_upload) = measured(Buffer::from_slice(context, &values)?)?;
        let (found, upload) = measured(borrow(&values)?)?;
        assert!(bits(&found) == bits(&expected), "{name}: borrowed memory gives other results");
        assert_eq!(upload, expected_upload, "{name}: the bytes uploaded");
        check(name, &values, &found)?;
    }
    Ok(())
}

/// Checks buffers that `borrow` makes with this `access`. `outside` reads the memory behind the latest of them.
pub fn check_borrower<C: Context>(
    context: &C,
    access: Access,
    borrow: Source<'_, C>,
    outside: &dyn Fn() -> Vec<f32>,
) -> Outcome {
    compare(context, reads(), borrow, |name, original, _| {
        assert!(outside() == original, "{name}: reading changed borrowed memory");
        Ok(())
    })?;
    compare(context, writes(), borrow, |name, original, results| {
        assert!(results[..LEN] != *original, "{name} wrote nothing");
        let expected = if access == Access::ReadOnly { original } else { &results[..LEN] };
        assert!(bits(&outside()) == bits(expected), "{name}: the wrong values are in {access:?} memory");
        Ok(())
    })
}

pub fn an_owners_memory_is_read_and_never_written<C: Context>(context: &C) -> Outcome {
    let latest = std::cell::RefCell::new(Arc::<[f32]>::from([]));
    let borrow = |values: &[f32]| {
        latest.replace(values.into());
        Buffer::from_owner(context, Arc::clone(&latest.borrow()))
    };
    check_borrower(context, Access::ReadOnly, &borrow, &|| latest.borrow().to_vec())?;
    context.synchronize()?;
    assert_eq!(Arc::strong_count(&latest.borrow()), 1);
    Ok(())
}

pub fn slices_are_read_and_get_their_results<T: Scalar, C: Context>(context: &C) -> Outcome {
    let numbers = |values: [f64; 4]| values.map(T::of);
    let (a, mut x, mut y) = (numbers([0.0, 1.0, -1.0, 0.0]), numbers([1.0, 2.0, 4.0, 3.0]), numbers([9.0; 4]));
    let in_place = Buffer::borrow_slice(context, &a)?.borrowed().is_some();
    let start = context.traffic();

    let mut product = Vector::borrow_slice_mut(context, 2, 2, &mut y)?;
    let (turn, operand) = (Matrix::borrow_slice(context, 2, 2, 1, &a)?, Vector::borrow_slice(context, 2, 2, &x)?);
    product.gemv(T::one(), &turn, &operand, T::one())?;
    product.finish()?;
    assert_eq!(y, numbers([7.0, 10.0, 6.0, 13.0]));

    // Dropping brings the results back too.
    Matrix::borrow_slice_mut(context, 2, 2, 1, &mut x)?.column_mut(1)?.fill(T::zero())?;
    assert_eq!(x, numbers([1.0, 2.0, 0.0, 0.0]));

    let (moved, each) = (context.traffic().since(start), if in_place { 0 } else { size_of_val(&a) as u64 });
    assert_eq!((moved.uploaded, moved.downloaded), (4 * each, 2 * each));
    Ok(())
}

pub fn borrowed_buffers_copy_between_each_other<C: Context>(context: &C) -> Outcome {
    let mut values = [0_u32; 5];
    let mut buffer = Buffer::borrow_slice_mut(context, &mut values)?;
    buffer.copy_from(0, &*Buffer::borrow_slice(context, &[9, 1, 2])?, 1, 2)?;
    buffer.copy_from(2, &Buffer::from_slice(context, &[9, 9, 3])?, 2, 1)?;
    buffer.write(4, &[5])?;
    refused!(Error::Index { .. }, buffer.write(4, &[1, 2]));
    let mut tail = [0; 3];
    buffer.read(2, &mut tail)?;
    buffer.finish()?;
    assert_eq!((values, tail), ([1, 2, 3, 0, 5], [3, 0, 5]));
    Ok(())
}

pub fn raw_memory_is_checked<C: Context>(context: &C) -> Outcome {
    let mut words = [0_u32; 3];
    bytemuck::cast_slice_mut::<_, u8>(&mut words)[1..9].copy_from_slice(bytemuck::cast_slice(&[1.5_f32, -2.0]));
    let aligned = words.as_mut_ptr().cast::<f32>();
    let odd = aligned.wrapping_byte_add(1);
    // SAFETY: each call either is refused, or is given memory within `words`, which outlives the buffer.
    let borrow = |start, len, access| unsafe { Buffer::from_raw_parts(context, start, len, access, ()) };

    let copy = borrow(odd, 2, Access::ReadOnly)?;
    assert_eq!((copy.borrowed(), copy.to_vec()?), (None, vec![1.5, -2.0]));
    assert!(borrow(std::ptr::null_mut(), 0, Access::ReadWrite)?.is_empty());
    refused!(
        Error::Invalid { .. },
        borrow(odd, 2, Access::ReadWrite),
        borrow(std::ptr::null_mut(), 2, Access::ReadOnly)
    );
    refused!(Error::Limit { .. }, borrow(aligned, usize::MAX / 2, Access::ReadOnly));

    // Writable memory is used in place or refused, and never copied.
    let in_place = borrow(aligned, 3, Access::ReadOnly)?.borrowed().is_some();
    let writable = borrow(aligned, 3, Access::ReadWrite).ok().map(|buffer| buffer.borrowed());
    assert_eq!(writable, in_place.then_some(Some(Access::ReadWrite)));

    refused!(
        Error::Shape { expected: 4, found: 3, .. },
        Vector::borrow_slice(context, 2, 2, &[0.0; 3]),
        Vector::borrow_slice_mut(context, 2, 2, &mut [0.0; 3]),
        Matrix::borrow_slice(context, 2, 2, 1, &[0.0; 3]),
        Matrix::borrow_slice_mut(context, 2, 2, 1, &mut [0.0; 3]),
    );
    Ok(())
}

#[doc(hidden)]
#[macro_export]
macro_rules! memory_cases {
    ($settings:tt) => {
        $crate::cases!(
            $settings, memory = $crate::memory,
            per_scalar: [slices_are_read_and_get_their_results],
            once: [
                an_owners_memory_is_read_and_never_written, borrowed_buffers_copy_between_each_other,
                raw_memory_is_checked,
            ],
        );
    };
}
