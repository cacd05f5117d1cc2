//! Sizes past 32-bit indices, and running out of device memory. These need 40 GB on the GPU.

use la_core::{Error, Matrix, Result, Vector};
use la_cuda::Cuda;

/// One test, so that the parts never hold their memory at the same time.
#[test]
#[ignore = "needs a GPU with 40 GB"]
fn sizes_past_32_bits_and_a_full_device() -> Result<()> {
    let cuda = Cuda::new(0)?;
    a_vector_of_more_than_two_to_the_32_elements(&cuda)?;
    a_product_over_more_than_two_to_the_31_entries(&cuda)?;
    work_goes_on_after_memory_runs_out(&cuda)
}

fn a_vector_of_more_than_two_to_the_32_elements(cuda: &Cuda) -> Result<()> {
    let lanes = (1 << 26) + 1;
    let (len, last) = (64 * lanes, 64 * lanes - 1);
    let (mut x, mut y) = (Vector::constant(cuda, len, 1, 1.5_f32)?, Vector::constant(cuda, len, 1, -1.5)?);
    x.set(0, last, 5.5)?;
    x.set(0, 1 << 32, 4.5)?;
    y.try_add_assign(&x)?;
    // Only two elements are left, so one that was missed, or reached twice, shows in every result.
    assert_eq!([y.get(0, 0)?, y.get(0, 1 << 32)?, y.get(0, last)?], [0.0, 3.0, 4.0]);
    assert_eq!([y.sum().max()?, y.norm_l1().max()?, y.norm_l2().max()?, y.norm_max().max()?], [7.0, 7.0, 5.0, 4.0]);
    assert!((f64::from(x.sum().max()?) / (1.5 * len as f64) - 1.0).abs() < 1e-6);

    // The same elements as short lanes take the strided kernel and the narrow reductions.
    let mut y = y.reshape(64, lanes)?;
    y.try_add_assign(&Vector::constant(cuda, 64, 1, 1.0)?)?;
    let sums = y.sum().per_lane()?;
    assert_eq!([sums.get(0, 0)?, sums.get(lanes - 2, 0)?, sums.get(lanes - 1, 0)?], [64.0, 64.0, 71.0]);
    assert_eq!(y.norm_max().max()?, 5.0);
    Ok(())
}

fn a_product_over_more_than_two_to_the_31_entries(cuda: &Cuda) -> Result<()> {
    let lanes = (1 << 25) + 1;
    let mut a = Matrix::constant(cuda, 8, 8, lanes, 1.0_f32)?;
    a.set(lanes - 1, 7, 7, 3.0)?;
    let square = a.try_mul(&a)?;
    let corners = [(0, 7, 7), (lanes - 1, 0, 0), (lanes - 1, 0, 7), (lanes - 1, 7, 7)];
    let found = corners.map(|(lane, row, col)| square.get(lane, row, col));
    assert_eq!(found, [8.0, 8.0, 10.0, 16.0].map(Ok));
    Ok(())
}

fn work_goes_on_after_memory_runs_out(cuda: &Cuda) -> Result<()> {
    let third = cuda.info().memory / 3 / size_of::<f32>();
    let attempts: Vec<_> = (0..4).map(|_| Vector::<f32, _>::scratch(cuda, third, 1)).collect();
    assert!(attempts[0].is_ok() && matches!(attempts[3], Err(Error::Allocation { .. })), "{attempts:?}");
    drop(attempts);
    assert_eq!(Vector::constant(cuda, 2 * third, 1, 2.0_f32)?.norm_max().max()?, 2.0);
    Ok(())
}
