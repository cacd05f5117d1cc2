//! The portable bodies serve a backend that opts in to borrowed host memory and to row-major matrices.

use la_conformance::solver::row_major;
use la_core::backend::*;
use la_core::{Access, Buffer, Context, Element, Result};

#[derive(Clone, Debug, Default)]
struct Portable {
    meter: Meter,
}

impl VectorKernels for Portable {}
impl MatrixKernels for Portable {}
impl ProgramKernels for Portable {}
impl DictionaryKernels for Portable {}

impl SolverKernels for Portable {
    const READS_ROW_MAJOR: bool = true;
}

impl Context for Portable {
    type Storage<E: Element> = Vec<E>;

    // SAFETY: this backend has no kernels of its own.
    const HOST_BORROWING: HostBorrowing = unsafe { HostBorrowing::in_place() };

    fn name(&self) -> &'static str {
        "portable"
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
        host.copy_from_slice(&storage[offset..][..host.len()]);
        Ok(())
    }

    fn write<E: Element>(&self, storage: &mut Vec<E>, offset: usize, host: &[E]) -> Result<()> {
        storage[offset..][..host.len()].copy_from_slice(host);
        Ok(())
    }
}

la_conformance::suite!(portable, context: Result::<_>::Ok(Portable::default()), scalars: [f64], areas: [memory_cases]);

#[test]
fn slices_are_borrowed_in_place() -> Result<()> {
    assert_eq!(Buffer::borrow_slice(&Portable::default(), &[1.0])?.borrowed(), Some(Access::ReadOnly));
    Ok(())
}

#[test]
fn row_major_matrices_give_the_same_bits() {
    la_conformance::harness::run(Portable::default(), false, row_major::matrices_give_the_same_bits::<f64, _>);
}
