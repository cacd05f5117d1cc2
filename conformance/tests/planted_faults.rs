//! The suite can fail: a backend with one planted fault is caught, and passes without it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use la_conformance::harness::{Outcome, run};
use la_conformance::{matrix, vector};
use la_core::backend::*;
use la_core::{Context, Element, Result, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    ModuloBroadcasting,
    DroppedNan,
    ReadsYWhenBetaIsZero,
    IgnoredStride,
}

#[derive(Clone, Debug)]
struct Planted {
    fault: Option<Fault>,
    meter: Meter,
}

impl Planted {
    fn lane<'a, T: Scalar>(&self, operand: Operand<'a, T, Self>, lane: usize) -> &'a [T] {
        let layout = operand.layout();
        let start = match self.fault {
            Some(Fault::ModuloBroadcasting) => layout.offset + lane % layout.lanes * layout.stride,
            Some(Fault::IgnoredStride) => layout.offset + lane / layout.repeat * layout.len,
            _ => layout.lane(lane).start,
        };
        &operand.storage()[start..][..layout.len]
    }
}

impl VectorKernels for Planted {
    fn elementwise<T: Scalar>(&self, call: Checked<Elementwise<'_, T, Self>>) -> Result<()> {
        let (alpha, beta, x) = match (call.formula, call.x, call.y, call.lane_alpha) {
            (Arithmetic::Scale(alpha), Some(x), None, None) => (alpha, T::zero(), x),
            (Arithmetic::Axpby(alpha, beta), Some(x), None, None) => (alpha, beta, x),
            _ => return call.portable(),
        };
        let reads_y = beta != T::zero() || self.fault == Some(Fault::ReadsYWhenBetaIsZero);
        let mut out = call.into_inner().out;
        let layout = out.layout();
        for lane in 0..layout.lanes {
            for (y, &x) in out.storage_mut()[layout.lane(lane)].iter_mut().zip(self.lane(x, lane)) {
                *y = if reads_y { alpha * x + beta * *y } else { alpha * x };
            }
        }
        Ok(())
    }

    fn reduce_max<T: Scalar>(&self, call: Checked<Terms<'_, T, Self>>) -> Result<T> {
        let of_lane =
            |lane| call.fold.of_lane(self.lane(call.x, lane), self.lane(call.y, lane), self.lane(call.atol, lane));
        let larger = if self.fault == Some(Fault::DroppedNan) { T::max } else { T::max_or_nan };
        Ok((0..call.lanes).map(of_lane).fold(T::neg_infinity(), larger))
    }
}

impl MatrixKernels for Planted {}
impl SolverKernels for Planted {}
impl ProgramKernels for Planted {}
impl DictionaryKernels for Planted {}

impl Context for Planted {
    type Storage<E: Element> = Vec<E>;

    fn name(&self) -> &'static str {
        "planted"
    }

    fn meter(&self) -> &Meter {
        &self.meter
    }

    fn allocate<E: Element>(&self, len: usize) -> Result<Vec<E>> {
        host_zeros(len)
    }

    fn storage_len<E: Element>(storage: &Vec<E>) -> usize {
        storage.len()
    }

    fn read<E: Element>(&self, storage: &Vec<E>, offset: usize, host: &mut [E]) -> Result<()> {
        host.copy_from_slice(&storage[offset..offset + host.len()]);
        Ok(())
    }

    fn write<E: Element>(&self, storage: &mut Vec<E>, offset: usize, host: &[E]) -> Result<()> {
        storage[offset..offset + host.len()].copy_from_slice(host);
        Ok(())
    }
}

type Case = fn(&Planted) -> Outcome;

fn passes(fault: Option<Fault>, tuned: bool, case: Case) -> bool {
    catch_unwind(AssertUnwindSafe(|| run(Planted { fault, meter: Meter::default() }, tuned, case))).is_ok()
}

fn is_caught(fault: Fault, cases: &[Case]) {
    for (index, &case) in cases.iter().enumerate() {
        assert!(passes(None, false, case), "case {index} fails without the fault");
        assert!(!passes(Some(fault), false, case), "case {index} misses {fault:?}");
    }
}

#[test]
fn modulo_broadcasting_is_caught() {
    is_caught(
        Fault::ModuloBroadcasting,
        &[vector::broadcasting_is_grouped::<f32, _>, vector::axpby::<f32, _>, vector::dot::<f32, _>],
    );
}

#[test]
fn a_dropped_nan_is_caught() {
    is_caught(Fault::DroppedNan, &[vector::reductions_keep_nan::<f32, _>]);
}

#[test]
fn reading_y_when_beta_is_zero_is_caught() {
    is_caught(Fault::ReadsYWhenBetaIsZero, &[vector::zero_beta_does_not_read::<f32, _>]);
}

#[test]
fn an_ignored_stride_is_caught() {
    is_caught(Fault::IgnoredStride, &[vector::axpby::<f32, _>, matrix::column_views::<f32, _>]);
}

#[test]
fn a_portable_body_is_caught_where_the_backend_claims_to_be_tuned() {
    assert!(passes(None, true, vector::broadcasting_is_grouped::<f32, _>));
    assert!(!passes(None, true, vector::zero_beta_does_not_read::<f32, _>));
}
