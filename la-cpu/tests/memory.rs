//! The CPU works in borrowed memory itself, and lends its own.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use la_conformance::harness::Outcome;
use la_conformance::memory::check_borrower;
use la_core::{Access, Buffer, Matrix, Result, Traffic, Vector};
use la_cpu::Cpu;
use manylane::Context;

/// Floats that their owner can change while a buffer borrows them, as NumPy's can.
#[derive(Clone, Default)]
struct Shared(Arc<[AtomicU32]>);

impl Shared {
    fn new(values: &[f32]) -> Self {
        Self(values.iter().map(|value| AtomicU32::new(value.to_bits())).collect())
    }

    fn start(&self) -> *mut f32 {
        self.0.as_ptr().cast_mut().cast()
    }

    fn to_vec(&self) -> Vec<f32> {
        self.0.iter().map(|bits| f32::from_bits(bits.load(Relaxed))).collect()
    }

    fn lend(&self, cpu: &Cpu, access: Access) -> Result<Buffer<f32, Cpu>> {
        // SAFETY: the clone keeps the floats alive, and the tests touch them only between calls.
        unsafe { Buffer::from_raw_parts(cpu, self.start(), self.0.len(), access, self.clone()) }
    }
}

#[test]
fn borrowed_input_is_not_copied() -> Result<()> {
    let (cpu, shared) = (Cpu::with_threads(1)?, Shared::new(&[1.0, 2.0, 3.0, 4.0]));
    let x = Vector::from_buffer(4, 1, shared.lend(&cpu, Access::ReadOnly)?)?;
    assert_eq!(x.as_slice().map(<[f32]>::as_ptr), Some(shared.start().cast_const()));
    assert_eq!(x.sum().per_lane()?.as_slice(), Some(&[10.0][..]));
    shared.0[3].store(40.0_f32.to_bits(), Relaxed);
    assert_eq!(x.sum().per_lane()?.as_slice(), Some(&[46.0][..]));

    let (values, owner) = ([1.0; 4], Arc::<[f64]>::from([1.0; 4]));
    assert!(std::ptr::eq(Matrix::borrow_slice(&cpu, 2, 2, 1, &values)?.as_slice().unwrap(), &values));
    assert!(std::ptr::eq(Buffer::from_owner(&cpu, Arc::clone(&owner))?.as_slice().unwrap(), &*owner));
    assert_eq!(cpu.traffic(), Traffic::default());
    Ok(())
}

#[test]
fn every_kernel_works_in_borrowed_memory() -> Outcome {
    let (cpu, latest) = (Cpu::with_threads(2)?, RefCell::new(Shared::default()));
    for access in [Access::ReadOnly, Access::ReadWrite] {
        let borrow = |values: &[f32]| {
            latest.replace(Shared::new(values));
            latest.borrow().lend(&cpu, access)
        };
        check_borrower(&cpu, access, &borrow, &|| latest.borrow().to_vec())?;
    }
    Ok(())
}

#[test]
fn the_owner_lives_as_long_as_its_memory_is_used() -> Result<()> {
    let (cpu, owner) = (Cpu::with_threads(1)?, Arc::<[f32]>::from([1.0, 2.0]));
    let (dropped, mut written) =
        (Buffer::from_owner(&cpu, Arc::clone(&owner))?, Buffer::from_owner(&cpu, Arc::clone(&owner))?);
    assert_eq!((Arc::strong_count(&owner), written.borrowed()), (3, Some(Access::ReadOnly)));
    assert!(written.as_mut_slice().is_none());
    drop(dropped);
    assert_eq!(Arc::strong_count(&owner), 2);
    written.write(0, &[5.0])?;
    assert_eq!((Arc::strong_count(&owner), written.borrowed(), written.to_vec()?), (1, None, vec![5.0, 2.0]));
    Ok(())
}

#[test]
fn vectors_and_matrices_lend_their_elements() -> Result<()> {
    let (cpu, values) = (Cpu::with_threads(1)?, vec![1.0, 2.0, 3.0, 4.0]);
    let start = values.as_ptr();
    let mut a = Matrix::from_vec(&cpu, 1, 2, 2, values)?;
    a.lane_mut(1)?.as_mut_slice().unwrap()[0] = 7.0;
    assert_eq!((a.as_slice().unwrap().as_ptr(), a.get(1, 0, 0)?), (start, 7.0));
    assert_eq!(a.lane(1)?.as_slice(), Some(&[7.0, 4.0][..]));
    assert!(a.column(0)?.as_slice().is_none() && a.column_mut(0)?.as_mut_slice().is_none());
    assert_eq!(a.into_vector().into_buffer().as_slice().unwrap().as_ptr(), start);
    Ok(())
}

#[test]
fn code_that_asks_for_a_vec_gets_a_copy() -> Result<()> {
    let (cpu, shared) = (Cpu::with_threads(1)?, Shared::new(&[1.0, 2.0]));
    let mut buffer = shared.lend(&cpu, Access::ReadWrite)?;
    assert_eq!((buffer.storage(), cpu.traffic().uploaded), (&vec![1.0, 2.0], 8));
    buffer.write(0, &[3.0])?;
    assert_eq!(buffer.storage(), &[3.0, 2.0]);
    buffer.storage_mut().push(4.0);
    assert_eq!((buffer.borrowed(), buffer.to_vec()?, shared.to_vec()), (None, vec![3.0, 2.0, 4.0], vec![3.0, 2.0]));
    Ok(())
}
