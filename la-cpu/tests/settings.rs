//! What the thread count and the SIMD level may and may not change.

use la_conformance::harness::{Outcome, run};
use la_conformance::{matrix, vector};
use la_core::{Matrix, Result, Vector};
use la_cpu::{Cpu, SimdLevel};

#[test]
fn the_narrower_instruction_sets_conform_too() -> Result<()> {
    let cases: [fn(&Cpu) -> Outcome; 8] = [
        vector::axpby_per_lane::<f32, _>,
        vector::component_products::<f32, _>,
        vector::error_norm::<f32, _>,
        vector::reductions_keep_nan::<f64, _>,
        vector::norms_of_extreme_values::<f64, _>,
        matrix::gemv::<f32, _>,
        matrix::mix_columns::<f32, _>,
        matrix::update_differences::<f32, _>,
    ];
    for limit in [SimdLevel::Scalar, SimdLevel::Avx2] {
        let cpu = Cpu::with_simd(2, limit)?;
        assert_ne!(cpu.simd(), SimdLevel::Avx512);
        cases.into_iter().for_each(|case| run(cpu.clone(), true, case));
    }
    Ok(())
}

#[test]
fn the_thread_count_changes_no_bit() -> Result<()> {
    let results = |threads| -> Result<Vec<f32>> {
        let cpu = Cpu::with_threads(threads)?;
        let x = Vector::from_fn(&cpu, 1_000_000, 1, |_, index| (index as f32).sin())?;
        let a: Matrix<_, _> = x.elements(..360_000)?.to_vector()?.into_matrix(600, 600)?;
        let short = x.view().reshape(100, 10_000)?.norm_l2().per_lane()?;
        Ok([vec![x.sum().max()?, x.norm_l2().max()?], short.to_vec()?, a.try_mul(&a)?.to_vec()?].concat())
    };
    let one = results(1)?;
    assert!(one == results(2)? && one == results(7)?);
    Ok(())
}

#[test]
fn a_thread_count_out_of_range_is_refused() {
    assert!(Cpu::with_threads(0).unwrap_err().to_string().contains("at least 1"));
    assert!(Cpu::with_threads(1 << 20).unwrap_err().to_string().contains("limit of 4096"));
}
