//! Device memory and streams that are shared with another library.

mod library;

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use cudarc::driver::result;
use la_conformance::harness::Outcome;
use la_conformance::memory::check_borrower;
use la_core::{Access, Buffer, Context, Error, Result, Traffic, Vector};
use la_cuda::Cuda;
use library::{Stream, Tensor, call_from, stall};
use manylane::sae::Dictionary;

const LEN: usize = 1024;

/// A context whose kernels for filling and scaling are loaded, since loading one can wait for other streams.
fn open() -> Result<Cuda> {
    let cuda = Cuda::new(0)?;
    Vector::constant(&cuda, LEN, 1, 1.0_f32)?.scaled(2.0)?.to_vec()?;
    Ok(cuda)
}

#[test]
#[ignore = "needs a GPU"]
fn borrowed_input_is_not_copied() -> Result<()> {
    let (cuda, theirs) = (open()?, Stream::new());
    let (tensor, start) = (Tensor::new(&[1.0; LEN]), cuda.traffic());
    let x = Vector::from_buffer(LEN, 1, tensor.lend(&cuda, 0, Access::ReadOnly)?)?;
    assert_eq!(x.as_buffer().borrowed(), Some(Access::ReadOnly));
    assert_eq!(cuda.lend(x.as_buffer(), theirs.handle())?.address(), tensor.address());
    let before = x.scaled(2.0)?;

    cuda.signal(theirs.handle())?;
    // SAFETY: the tensor outlives the download below, which waits for this.
    unsafe { theirs.fill(tensor.address(), LEN, 5.0) };
    cuda.wait_for(theirs.handle())?;
    let after = x.scaled(2.0)?;

    assert_eq!(cuda.traffic().since(start), Traffic::default());
    assert_eq!((before.to_vec()?, after.to_vec()?), (vec![2.0; LEN], vec![10.0; LEN]));
    assert!(x.as_slice().is_none());
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn every_kernel_works_in_borrowed_memory() -> Outcome {
    let (cuda, latest) = (open()?, RefCell::new(Tensor::new(&[0.0])));
    // The floats that come before the borrowed ones: 4 leave just the alignment that kernels need, and 1 too little.
    for (access, skipped) in [(Access::ReadOnly, 4), (Access::ReadWrite, 4), (Access::ReadOnly, 1)] {
        let borrow = |values: &[f32]| {
            latest.replace(Tensor::new(&[&vec![0.0; skipped], values].concat()));
            latest.borrow().lend(&cuda, skipped, access)
        };
        check_borrower(&cuda, access, &borrow, &|| latest.borrow().to_vec().split_off(skipped))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn misaligned_memory_is_copied_or_refused() -> Result<()> {
    let cuda = open()?;
    let dictionary = Dictionary::new(&cuda, &[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0], 4)?;
    for skipped in 1..4 {
        let tensor = Tensor::new(&[&vec![9.0; skipped][..], &[3.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, -2.0]].concat());
        let rows = tensor.lend(&cuda, skipped, Access::ReadOnly)?;
        assert_eq!(rows.borrowed(), None);
        assert_eq!(dictionary.route_resident(&rows, 1)?.codes().to_vec()?, [3.0, -2.0]);
        let refusal = tensor.lend(&cuda, skipped, Access::ReadWrite).unwrap_err();
        assert!(refusal.to_string().contains("aligned to 16 bytes"), "{refusal}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn memory_that_is_not_this_devices_is_refused() -> Result<()> {
    let (cuda, tensor, host) = (open()?, Tensor::new(&[1.0; 4]), vec![0.0_f32; 4]);
    let refuses = |address, len, cause: &str| {
        // SAFETY: the call is refused before it touches the memory.
        let refusal = unsafe { cuda.borrow_address::<f32>(address, len, Access::ReadOnly, ()) }.unwrap_err();
        assert!(matches!(refusal, Error::Invalid { .. }) && refusal.to_string().contains(cause), "{refusal}");
    };
    refuses(host.as_ptr() as u64, 4, "not in device memory");
    refuses(0, 4, "not in device memory");
    refuses(tensor.address(), 1 << 46, "the last byte");
    refuses(tensor.address(), usize::MAX, "do not fit");
    // SAFETY: the pinned memory is freed once, after its only use.
    unsafe {
        let pinned = result::malloc_host(16, 0).unwrap();
        refuses(pinned as u64, 4, "pinned host memory");
        result::free_host(pinned).unwrap();
    }
    for ordinal in 1..Cuda::count()? {
        let other = Cuda::new(ordinal)?;
        let loan = other.lend(Buffer::<f32, _>::zeros(&other, 4)?, other.stream())?;
        refuses(loan.address(), 4, &format!("is on GPU {ordinal}"));
    }
    let stranger = Buffer::<f32, _>::zeros(&Cuda::new(0)?, 4)?;
    assert!(matches!(cuda.lend(stranger, cuda.stream()), Err(Error::ContextMismatch { .. })));
    assert_eq!(tensor.lend(&cuda, 0, Access::ReadOnly)?.to_vec()?, [1.0; 4]);
    Ok(())
}

/// An owner that notes, when it is dropped, whether the work on its memory had ended.
#[derive(Default)]
struct Witness {
    work_has_ended: Arc<AtomicBool>,
    dropped_after_work: Arc<OnceLock<bool>>,
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.dropped_after_work.get_or_init(|| self.work_has_ended.load(SeqCst));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_owner_is_dropped_after_queued_work_and_not_before() -> Result<()> {
    /// Something that waits for the work, and gives the context back unless it closed it.
    type Ending = fn(Cuda) -> Result<Option<Cuda>>;
    let endings: [Ending; 3] = [
        |cuda| cuda.synchronize().map(|()| Some(cuda)),
        |cuda| Buffer::<f32, _>::zeros(&cuda, 1)?.to_vec().map(|_| Some(cuda)),
        |_closed| Ok(None),
    ];
    for ending in endings {
        let (cuda, tensor, witness) = (open()?, Tensor::new(&[1.0; LEN]), Witness::default());
        let (work_has_ended, verdict) = (Arc::clone(&witness.work_has_ended), Arc::clone(&witness.dropped_after_work));
        // SAFETY: `tensor` outlives the context's work, and nothing else uses it meanwhile.
        let mut buffer = unsafe { cuda.borrow_address::<f32>(tensor.address(), LEN, Access::ReadWrite, witness) }?;
        cuda.synchronize()?;
        assert_eq!(verdict.get(), None);

        stall(cuda.stream());
        buffer.as_vector_mut(LEN, 1)?.fill(3.0)?;
        call_from(cuda.stream(), move || work_has_ended.store(true, SeqCst));
        drop(buffer);
        let _still_open = ending(cuda)?;
        assert_eq!(verdict.get(), Some(&true));
        assert_eq!(tensor.to_vec(), [3.0; LEN]);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn our_work_waits_for_another_stream() -> Result<()> {
    let (cuda, theirs, tensor) = (open()?, Stream::new(), Tensor::new(&[1.0; LEN]));
    stall(theirs.handle());
    // SAFETY: the buffer keeps the tensor until its work, which waits for this, has ended.
    unsafe { theirs.fill(tensor.address(), LEN, 5.0) };
    cuda.wait_for(theirs.handle())?;
    assert_eq!(tensor.lend(&cuda, 0, Access::ReadOnly)?.as_vector(LEN, 1)?.scaled(2.0)?.to_vec()?, [10.0; LEN]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn another_stream_waits_for_our_work() -> Result<()> {
    let (cuda, theirs) = (open()?, Stream::new());
    let (tensor, copy) = (Tensor::new(&[1.0; LEN]), Tensor::new(&[0.0; LEN]));
    let mut buffer = tensor.lend(&cuda, 0, Access::ReadWrite)?;
    stall(cuda.stream());
    buffer.as_vector_mut(LEN, 1)?.fill(3.0)?;
    cuda.signal(theirs.handle())?;
    // SAFETY: both tensors outlive `to_vec`, which waits for this.
    unsafe { theirs.copy(&copy, tensor.address()) };
    assert_eq!(copy.to_vec(), [3.0; LEN]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_loan_carries_results_out_and_writes_back_in() -> Result<()> {
    let (cuda, theirs, copy) = (open()?, Stream::new(), Tensor::new(&[0.0; LEN]));
    stall(cuda.stream());
    let loan = cuda.lend(Vector::constant(&cuda, LEN, 1, 3.0_f32)?.into_buffer(), theirs.handle())?;
    // SAFETY: the loan keeps the buffer for this work, and `copy` outlives `to_vec`.
    unsafe {
        theirs.copy(&copy, loan.address());
        stall(theirs.handle());
        theirs.fill(loan.address(), loan.holder().len(), 7.0);
    }
    assert_eq!(loan.end()?.to_vec()?, [7.0; LEN]);
    assert_eq!(copy.to_vec(), [3.0; LEN]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn lent_memory_is_not_reused_while_the_borrower_reads_it() -> Result<()> {
    for outlives_stream in [false, true] {
        let (cuda, theirs, copy) = (open()?, Stream::new(), Tensor::new(&[0.0; LEN]));
        let loan = cuda.lend(Vector::constant(&cuda, LEN, 1, 3.0_f32)?.into_buffer(), theirs.handle())?;
        let address = loan.address();
        stall(theirs.handle());
        // SAFETY: the loan keeps the buffer for this work, and `copy` outlives `to_vec`.
        unsafe { theirs.copy(&copy, address) };
        if outlives_stream {
            let loan = loan.for_any_stream();
            drop(theirs);
            drop(loan);
        } else {
            drop(loan);
        }

        let next = Vector::constant(&cuda, LEN, 1, -1.0_f32)?;
        assert_eq!(cuda.lend(next.as_buffer(), cuda.stream())?.address(), address, "the block was not reused");
        assert_eq!(copy.to_vec(), [3.0; LEN]);
    }
    Ok(())
}
