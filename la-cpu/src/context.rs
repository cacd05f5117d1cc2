//! The context, and its memory.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use la_core::backend::{HostBorrowing, Meter, host_zeros};
use la_core::{Context, Element, Result};

use crate::threads::Threads;
use crate::{Engine, SimdLevel, memory};

/// The CPU, with a number of threads and a SIMD level.
///
/// ```
/// use manylane::prelude::*;
///
/// let cpu = Cpu::with_threads(2)?;
/// println!("{} threads, {}", cpu.threads(), cpu.simd());
/// assert_eq!(Vector::constant(&cpu, 4, 1000, 0.5)?.norm_l2().max()?, 1.0);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cpu(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    threads: Threads,
    arch: pulp::Arch,
    engine: Engine,
    meter: Meter,
}

impl Cpu {
    /// A context with a thread for each core that the process may use.
    pub fn new() -> Result<Self> {
        Self::with_threads(std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// A context with this many threads, the caller's included: from 1 to 4,096.
    pub fn with_threads(threads: usize) -> Result<Self> {
        Self::with_simd(threads, SimdLevel::Avx512)
    }

    /// Like [`with_threads`](Self::with_threads), with manylane's own kernels held to `limit`.
    pub fn with_simd(threads: usize, limit: SimdLevel) -> Result<Self> {
        Self::with_engine(threads, limit, Engine::Fastest)
    }

    #[doc(hidden)]
    pub fn with_engine(threads: usize, limit: SimdLevel, engine: Engine) -> Result<Self> {
        let (threads, arch) = (Threads::new(threads)?, limit.best_arch());
        Ok(Self(Arc::new(Inner { threads, arch, engine, meter: Meter::default() })))
    }

    /// The number of threads that a kernel may use.
    pub fn threads(&self) -> usize {
        self.0.threads.count()
    }

    /// The instructions that kernels use.
    pub fn simd(&self) -> SimdLevel {
        SimdLevel::of(self.0.arch)
    }

    pub(crate) fn arch(&self) -> pulp::Arch {
        self.0.arch
    }

    pub(crate) fn engine(&self) -> Engine {
        self.0.engine
    }

    pub(crate) fn pool(&self) -> &Threads {
        &self.0.threads
    }
}

impl Context for Cpu {
    type Storage<E: Element> = Vec<E>;

    // SAFETY: kernels only take slices from the buffers that they are given.
    const HOST_BORROWING: HostBorrowing = unsafe { HostBorrowing::in_place() };

    fn name(&self) -> &'static str {
        "cpu"
    }

    fn meter(&self) -> &Meter {
        &self.0.meter
    }

    fn allocate<E: Element>(&self, len: usize) -> Result<Vec<E>> {
        host_zeros(len)
    }

    fn storage_len<E: Element>(storage: &Vec<E>) -> usize {
        storage.len()
    }

    fn read<E: Element>(&self, storage: &Vec<E>, offset: usize, host: &mut [E]) -> Result<()> {
        let values = &storage[offset..][..host.len()];
        memory::copy(self, cast_slice_mut(host), cast_slice(values));
        Ok(())
    }

    fn write<E: Element>(&self, storage: &mut Vec<E>, offset: usize, host: &[E]) -> Result<()> {
        memory::copy(self, cast_slice_mut(&mut storage[offset..][..host.len()]), cast_slice(host));
        Ok(())
    }

    fn adopt<E: Element>(&self, host: Vec<E>) -> Result<Vec<E>> {
        Ok(host)
    }

    fn copy<E: Element>(
        &self,
        destination: &mut Vec<E>,
        to: usize,
        source: &Vec<E>,
        from: usize,
        len: usize,
    ) -> Result<()> {
        self.write(destination, to, &source[from..][..len])
    }

    fn as_host<E: Element>(storage: &Vec<E>) -> Option<&[E]> {
        Some(storage)
    }

    fn as_host_mut<E: Element>(storage: &mut Vec<E>) -> Option<&mut [E]> {
        Some(storage)
    }
}
